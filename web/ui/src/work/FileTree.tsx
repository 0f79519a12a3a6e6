import { Folder, TriangleAlert } from "lucide-react";
import { hasEnded } from "../agents/words";
import { type Agent, at, useQuery, type Work } from "../api/client";
import { useFilters } from "../kit/filters";
import { Loaded } from "../kit/Loaded";
import { Rows } from "../kit/Rows";
import { useChanges } from "../review/changes";

interface Row {
  key: string;
  name: string;
  depth: number;
  by?: string[];
}

/** Each file under its folders, with who has changed it. */
export function tree(files: Map<string, string[]>): Row[] {
  const rows = new Map<string, Row>();
  for (const path of [...files.keys()].sort()) {
    const names = path.split("/");
    for (const [depth, name] of names.entries()) {
      const file = depth === names.length - 1;
      const key = file ? path : `${names.slice(0, depth + 1).join("/")}/`;
      rows.set(key, { key, name, depth, by: file ? files.get(path) : undefined });
    }
  }
  return [...rows.values()];
}

export function FileTree({ work, agent }: { work: Work; agent: Agent }) {
  const [, set] = useFilters();
  const claims = useQuery("get", "/api/projects/{project}/claims", at({ project: work.project }), {
    enabled: !!work.sees_code,
    refetchInterval: work.status === "running" && 3000,
  });
  const combined = useChanges(work, undefined, false).data?.files ?? [];
  const files = new Map(combined.map(({ path, agents }) => [path, agents]));
  const claimed = (claims.data ?? []).toSorted((a, b) => Number(b.work === work.id) - Number(a.work === work.id));
  const carried = work.agents.flatMap(({ name, carries }) => (carries ? name : []));
  for (const claim of claimed) {
    const name = claim.work === work.id ? claim.agent : `${claim.work}/${claim.agent}`;
    // Another work's claim matters here only on a file of this one.
    for (const path of claim.paths.filter((path) => claim.work === work.id || files.has(path))) {
      if (carried.includes(name) && files.has(path)) continue; // it would look like a second writer
      files.set(path, [...new Set([...(files.get(path) ?? []), name])]);
    }
  }
  const outside = new Set(work.warnings.flatMap(({ kind, paths }) => (kind === "out_of_bounds" && paths) || []));
  const rows = tree(files);
  const open = ({ key, by = [] }: Row) =>
    set({ view: "diff", file: key, agent: by.includes(agent.name) ? agent.name : by[0] });
  return (
    <aside className="column files" aria-label="Files">
      <h2 className="bar">Files and claims</h2>
      {agent.allowed_paths.length > 0 && (
        <p>
          <small>
            {agent.name} may change <code>{agent.allowed_paths.join(", ")}</code>
          </small>
        </p>
      )}
      {!work.sees_code && <p className="quiet">Paths are for those who may see the code.</p>}
      {work.sees_code && (
        <Loaded query={claims}>
          {() =>
            !rows.length && (
              <p className="quiet">{hasEnded(work) ? `This work is ${work.status}.` : "No file has changed yet."}</p>
            )
          }
        </Loaded>
      )}
      <Rows label="Changed files" rows={rows} height={() => 28}>
        {(row) => (
          <button
            type="button"
            className="file"
            disabled={!row.by}
            title={row.key}
            style={{ paddingLeft: 12 + row.depth * 12 }}
            onClick={() => open(row)}
          >
            {!row.by && <Folder />}
            <span className="grow clip">{row.name}</span>
            {outside.has(row.key) && (
              <TriangleAlert className="warn" role="img" aria-hidden={false} aria-label="Out of bounds" />
            )}
            {row.by && <span className={`tag clip ${row.by.length > 1 ? "warn" : ""}`}>{row.by.join(", ")}</span>}
          </button>
        )}
      </Rows>
    </aside>
  );
}
