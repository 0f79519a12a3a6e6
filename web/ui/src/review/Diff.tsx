import { useEffect, useEffectEvent, useMemo, useRef } from "react";
import { type Agent, api, at, type Schema, type Work } from "../api/client";
import { me } from "../api/queries";
import { explain, offer, useCommands } from "../kit/actions";
import { Actions, Switch } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { useFilters } from "../kit/filters";
import { useKept } from "../kit/kept";
import { Empty, Loaded } from "../kit/Loaded";
import { Rows, type Scroller } from "../kit/Rows";
import { counted, matches } from "../kit/words";
import { useComments } from "../work/Discussion";
import { markSeen } from "./actions";
import { useChanges, useLines, useReadMarks } from "./changes";
import { DiffRow, keysOf, unreadHeight } from "./DiffRows";
import "./diff.css";
import { layOut, type Row } from "./layout";

/** An agent's own change or, with no agent, the combined result. */
export function Diff({ work, agent }: { work: Work; agent?: Agent }) {
  const [{ since }] = useFilters();
  const query = useChanges(work, agent, !!since);
  return (
    <Loaded query={query}>
      {(changes) => <Files key={since} work={work} agent={agent?.name} changes={changes} />}
    </Loaded>
  );
}

const HEIGHTS = { file: 45, hunk: 28, lines: 20, remark: 28, comment: 70 };
const height = (row: Row) => (row.kind === "unread" ? unreadHeight(row.file) : HEIGHTS[row.kind]);

function Files({ work, agent, changes }: { work: Work; agent?: string; changes: Schema["Changes"] }) {
  const [{ since, path, file }, set] = useFilters();
  const [layout, setLayout] = useKept<"unified" | "split">("layout", "unified");
  const files = useMemo(() => changes.files.filter((each) => matches(path, each.path)), [changes, path]);
  const { loaded, error, want } = useLines(work.id, agent, !!since, files);
  const [[marked, mark], comments] = [useReadMarks(work.id), useComments(work.id).data];
  const marks = useMemo(() => new Set(marked), [marked]);
  const rows = useMemo(
    () => layOut(files, loaded, marks, comments ?? [], layout === "split"),
    [files, loaded, marks, comments, layout],
  );

  const scroller = useRef<Scroller>(null);
  const top = () => scroller.current?.getVirtualItemForOffset((scroller.current.scrollOffset ?? 0) + 2)?.index ?? 0;
  const go = (index: number) => index >= 0 && scroller.current?.scrollToIndex(index, { align: "start" });
  const next = (kind: Row["kind"]) => go(rows.findIndex((row, index) => row.kind === kind && index > top()));
  const previous = (kind: Row["kind"]) => go(rows.slice(0, top()).findLastIndex((row) => row.kind === kind));
  const reveal = useEffectEvent((file: string) => go(rows.findIndex(({ key }) => key === file)));
  useEffect(() => void (file && reveal(file)), [file]);
  function markRead() {
    const from = top();
    const index = rows.findIndex((row, at) => at >= from && !marks.has(row.file.key));
    const unread = rows[index]?.file;
    if (!unread) return;
    // What is below it moves up as it folds, and must not pass by unseen.
    const seen = loaded.has(unread.key) && index <= (scroller.current?.range?.endIndex ?? 0);
    go(rows.findIndex(({ key }) => key === unread.path));
    return seen && mark(keysOf(unread), true);
  }
  useCommands([
    { label: "Next file", key: "j", run: () => next("file") },
    { label: "Previous file", key: "k", run: () => previous("file") },
    { label: "Next hunk", key: "n", run: () => next("hunk") },
    { label: "Mark the first unread file in view as read", key: "r", run: markRead },
    {
      label: "Switch between split and unified",
      key: "s",
      run: () => setLayout(layout === "split" ? "unified" : "split"),
    },
  ]);

  const of = at({ work: work.id });
  const unsent = (comments ?? []).filter(({ anchor, sent, by }) => anchor && !sent && by === me().member.name).length;
  const actions = [
    ...(unsent
      ? offer(
          work.can.comment,
          `Send ${counted(unsent, "comment")}`,
          () => api.POST("/api/works/{work}/comments/send", of),
          { tone: "primary" },
        )
      : []),
    ...(changes.seen === "all" ? [] : offer(null, "Done looking", () => markSeen(work.id, changes, agent))),
  ];
  return (
    <div className="column diff">
      <div className="row bar">
        <small className="grow">
          {counted(files.length, "file")}, {files.filter(({ key }) => marks.has(key)).length} read
        </small>
        {(since || changes.seen === "earlier") && (
          <Field kind="check" label="Only what is new since I looked" value={since} set={(since) => set({ since })} />
        )}
        <Field label="Filter by path" bare placeholder="Filter by path" value={path} set={(path) => set({ path })} />
        <Switch label="Layout" value={layout} options={["unified", "split"]} set={setLayout} />
        <Actions actions={actions} />
      </div>
      {!!error && (
        <p role="alert" className="note bad">
          {explain(error)}
        </p>
      )}
      {!files.length && (
        <Empty title={path ? "No path matches" : since ? "Nothing is new since you looked" : "No file has changed"} />
      )}
      <Rows ref={scroller} label="Diff" rows={rows} height={height}>
        {(row) => <DiffRow row={row} work={work.id} agent={agent} why={work.can.comment} mark={mark} want={want} />}
      </Rows>
    </div>
  );
}
