import { TriangleAlert } from "lucide-react";
import type { Schema, Work } from "../api/client";
import { counted } from "../kit/words";

const WORDS: Record<Schema["WorkWarning"]["kind"], string> = {
  would_conflict: "would conflict",
  checks_fail: "fail checks together",
  out_of_bounds: "has changed files outside its allowed paths",
  migrations: "add migrations to one sequence",
  dependencies: "change the same dependencies",
  same_branch: "are headed for the same branch",
  same_files: "change the same files",
  unknown: "could not be checked",
};

export function Warnings({ work }: { work: Work }) {
  if (!work.warnings.length) return null;
  return (
    <ul className="note warn warnings" aria-label="Warnings">
      {work.warnings.map(({ id, kind, agents, count, paths, reason }) => (
        <li key={id}>
          <TriangleAlert /> <b>{agents.join(" and ")}</b> {WORDS[kind]}
          {paths?.length ? (
            <>
              : <code>{paths.slice(0, 3).join(", ")}</code>
              {count > 3 && ` and ${count - 3} more`}
            </>
          ) : (
            count > 0 && kind !== "same_branch" && ` (${counted(count, kind === "checks_fail" ? "check" : "file")})`
          )}
          {reason && `: ${reason}`}
        </li>
      ))}
    </ul>
  );
}
