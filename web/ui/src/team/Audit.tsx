import { Link } from "@tanstack/react-router";
import { asking, useQuery } from "../api/client";
import { Button } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { Page, Table } from "../kit/Page";
import { when } from "../kit/words";

const PAGE = 100;

export function Audit() {
  const [{ member, before }, set] = useFilters();
  const query = useQuery(
    "get",
    "/api/audit",
    asking({ member, before: before ? Number(before) : undefined, limit: PAGE }),
  );
  const members = (useQuery("get", "/api/members").data ?? []).map(({ name }) => name);
  const tools = (
    <Field
      label="Member"
      bare
      options={[["", "Everyone"], ...members]}
      value={member}
      set={(member) => set({ member: member || undefined, before: undefined })}
    />
  );
  const details = (data: object) =>
    Object.entries(data).flatMap(([name, value]) =>
      value === null ? [] : `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
    );
  return (
    <Page title="Audit" lead="What members did, newest first." tools={tools}>
      <Loaded query={query} empty={<Empty title="Nothing is on record" text="Choose another member." />}>
        {(rows) => (
          <div className="card">
            <Table
              rows={rows}
              id={({ cursor }) => cursor}
              columns={{
                When: ({ at }) => <small className="clip">{when(at)}</small>,
                Who: ({ actor }) => actor,
                What: ({ kind }) => <code className="clip">{kind}</code>,
                Work: ({ work }) =>
                  work && (
                    <Link to={`/works/${work}`} className="clip">
                      {work}
                    </Link>
                  ),
                Details: ({ data }) => <small>{details(data).join(" · ").slice(0, 300)}</small>,
              }}
            />
          </div>
        )}
      </Loaded>
      <div className="row end">
        {before && <Button label="Newest" run={() => set({ before: undefined })} />}
        {query.data?.length === PAGE && (
          <Button label="Older" run={() => set({ before: String(query.data?.at(-1)?.cursor) })} />
        )}
      </div>
    </Page>
  );
}
