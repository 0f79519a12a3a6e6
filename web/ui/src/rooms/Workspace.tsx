import { useQuery } from "@tanstack/react-query";
import { Download, Folder } from "lucide-react";
import { useMemo, useState } from "react";
import { api, body, type Work } from "../api/client";
import { offer } from "../kit/actions";
import { Actions, Switch } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { Markdown } from "../kit/Markdown";
import { Rows } from "../kit/Rows";
import { matches } from "../kit/words";
import { tree } from "../work/FileTree";
import { NoCode } from "../work/NoCode";
import { Patch, Source } from "./Patch";
import { SETTLED, useText } from "./reading";
import { restore, type Version } from "./versions";

const [PAGE, PROSE, IMAGE] = [/\.html?$/i, /\.(md|markdown)$/i, /\.(png|jpe?g|gif|webp|avif|svg|ico|bmp)$/i];
const ROW = 28;

export function Workspace({ work, versions }: { work: Work; versions: Version[] }) {
  const [{ version, against, view = "browse" }, set] = useFilters();
  const latest = versions.at(-1) as Version;
  const shown = versions[Number(version)] ?? latest;
  const old = versions[Number(against)] ?? versions[shown.number - 1] ?? shown;
  const options = versions
    .map(({ number, by }): [string, string] => [String(number), `Version ${number}: ${by.join(", ") || "the start"}`])
    .reverse();
  async function goBack() {
    await restore(work, shown);
    set({ version: undefined, against: undefined });
  }
  let content = <Files work={work.id} version={shown} />;
  if (view === "compare") {
    const url = `/api/rooms/${work.id}/diff?old=${old.number}&new=${shown.number}`;
    content = (
      <>
        <div className="row bar">
          <small>Changes since</small>
          <Field
            label="Compare with"
            bare
            options={options}
            value={String(old.number)}
            set={(against) => set({ against })}
          />
        </div>
        <Patch label="Diff" url={url} state={old.commit + shown.commit} />
      </>
    );
  }
  return (
    <aside className="card flush column workspace" aria-label="Workspace">
      <div className="row bar">
        <Field
          label="Version"
          bare
          options={options}
          value={String(shown.number)}
          // With none chosen, it follows the latest.
          set={(number) => set({ version: number === String(latest.number) ? undefined : number, against: undefined })}
        />
        {shown !== latest && <Actions actions={offer(work.can.steer, "Restore", goBack)} />}
        <Switch label="Workspace view" value={view} options={["browse", "compare"]} set={(view) => set({ view })} />
      </div>
      {work.sees_code ? content : <NoCode files={work.result.files} />}
    </aside>
  );
}

function Files({ work, version }: { work: string; version: Version }) {
  const [{ doc }, set] = useFilters();
  const [filter, setFilter] = useState("");
  const params = { path: { work }, query: { version: version.number } };
  const query = useQuery({
    queryKey: ["files", work, version.commit],
    queryFn: () => body(api.GET("/api/rooms/{work}/files", { params })),
    ...SETTLED,
  });
  const paths = useMemo(() => query.data?.flatMap(({ path, size }) => (size === null ? [] : path)) ?? [], [query.data]);
  const rows = useMemo(
    () => tree(new Map(paths.filter((path) => matches(filter, path)).map((path) => [path, []]))),
    [paths, filter],
  );
  const top = paths.filter((path) => !path.includes("/"));
  const path =
    paths.find((each) => each === doc) ??
    top.find((each) => PAGE.test(each)) ??
    top.find((each) => PROSE.test(each)) ??
    paths[0];
  const none = (
    <Empty title="No files yet" text="Tick Edit files, and what the agents make is kept here, version by version." />
  );
  return (
    <Loaded query={query} empty={none}>
      {() => (
        <>
          {(paths.length > 6 || filter) && (
            <div className="bar">
              <Field label="Filter by path" bare placeholder="Filter by path" value={filter} set={setFilter} />
            </div>
          )}
          <div className="column listing" style={{ height: Math.min(rows.length, 6.5) * ROW + 1 }}>
            <Rows label="Files" rows={rows} height={() => ROW}>
              {(row) => (
                <button
                  type="button"
                  className="file"
                  disabled={!row.by}
                  aria-current={row.key === path}
                  style={{ paddingLeft: 12 + row.depth * 12 }}
                  onClick={() => set({ doc: row.key })}
                >
                  {!row.by && <Folder />}
                  <span className="grow clip">{row.name}</span>
                </button>
              )}
            </Rows>
          </div>
          {path && <Viewer key={path + version.commit} work={work} version={version} path={path} />}
        </>
      )}
    </Loaded>
  );
}

function Viewer({ work, version, path }: { work: string; version: Version; path: string }) {
  const [view, setView] = useState<"rendered" | "source">("rendered");
  // The commit keeps the browser from showing an image that the latest version held before a retry.
  const query = new URLSearchParams({ path, version: String(version.number), commit: version.commit });
  const url = `/api/rooms/${work}/file?${query}`;
  const [rendered, hasSource] = [view === "rendered", PAGE.test(path) || PROSE.test(path) || /\.svg$/i.test(path)];
  let content = <Text url={url} path={path} prose={rendered && PROSE.test(path)} />;
  // Without allow-same-origin, the page has an origin of its own.
  if (rendered && PAGE.test(path)) content = <iframe title={path} src={url} sandbox="allow-scripts" />;
  if (rendered && IMAGE.test(path)) content = <img alt={path} src={url} />;
  return (
    <>
      <div className="row bar">
        <code className="grow clip">{path}</code>
        {hasSource && <Switch label="Show" value={view} options={["rendered", "source"]} set={setView} />}
        <a className="button" href={url} download={path.split("/").at(-1)} aria-label="Download" title="Download">
          <Download />
        </a>
      </div>
      {content}
    </>
  );
}

function Text({ url, path, prose }: { url: string; path: string; prose: boolean }) {
  return (
    <Loaded query={useText(url)}>
      {(text) =>
        // Markdown is drawn whole, and so only if it is of a size for that.
        prose && text.length < 200_000 ? (
          // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard has to be able to scroll it
          <section className="prose" aria-label={path} tabIndex={0}>
            <Markdown text={text} />
          </section>
        ) : (
          <Source path={path} text={text} />
        )
      }
    </Loaded>
  );
}
