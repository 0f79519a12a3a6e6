import { Link } from "@tanstack/react-router";
import { asking, useQuery } from "../api/client";
import { me } from "../api/queries";
import { useFilters } from "../kit/filters";
import { Status } from "../kit/Status";
import { firstLine } from "../kit/words";

/** The member's newest results that nobody has taken up. They hold nothing back, so they are no entries. */
export function Results() {
  const [{ project }] = useFilters();
  const works = useQuery("get", "/api/works", asking({ project, status: ["combined"], limit: 10 })).data ?? [];
  const fresh = works.filter(
    ({ driver, result, review }) =>
      driver === me().member.name && result.files && !result.applied && !review.approvals.length,
  );
  return (
    fresh.length > 0 && (
      <nav className="note row results" aria-label="Results to review">
        <Status of="combined" label="Ready for your review" />
        {fresh.slice(0, 3).map(({ id, request }) => (
          <Link key={id} to={`/works/${id}/review`} className="clip">
            {firstLine(request)}
          </Link>
        ))}
        {fresh.length > 3 && (
          <Link to="/works" search={{ show: "done" }}>
            More…
          </Link>
        )}
      </nav>
    )
  );
}
