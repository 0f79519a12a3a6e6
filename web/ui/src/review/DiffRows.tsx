import { memo, useEffect } from "react";
import { api, at } from "../api/client";
import { take } from "../kit/actions";
import { Field } from "../kit/Field";
import { ask } from "../kit/Form";
import { Comment } from "../work/Discussion";
import type { File } from "./changes";
import { highlight } from "./highlight";
import type { Line, Row } from "./layout";

interface Subject {
  work: string;
  agent?: string;
  /** Why the member may not comment. */
  why?: string | null;
}

export const keysOf = (file: File) => [file.key, ...(file.hunks ?? []).map(({ key }) => key)];

export function DiffRow(
  props: Subject & { row: Row; mark: (keys: string[], read: boolean) => unknown; want: (index: number) => void },
) {
  const { row, mark, want, ...subject } = props;
  const { file } = row;
  const readMark = (read: boolean, keys: string[]) => (
    <Field
      kind="check"
      label="Read"
      value={read ? "yes" : ""}
      set={() => take({ label: "", run: () => mark(keys, !read) })}
    />
  );
  switch (row.kind) {
    case "file":
      return (
        <div className="diff-file">
          <h3 className="grow">
            {file.old_path && `${file.old_path} → `}
            {file.path}
          </h3>
          {file.status !== "modified" && <span className="tag">{file.status}</span>}
          <small>
            <span className="good">+{file.added}</span> <span className="bad">−{file.removed}</span>
          </small>
          {readMark(row.read, keysOf(file))}
        </div>
      );
    case "hunk":
      return (
        <div className="diff-hunk">
          {row.hunk.agents.map((name) => (
            <span key={name} className="tag busy">
              {name}
            </span>
          ))}
          <span className="grow clip">
            line {row.hunk.new_start || row.hunk.old_start} {row.hunk.heading}
          </span>
          {(row.read || Number(file.hunks?.length) > 1) && readMark(row.read, [row.hunk.key])}
        </div>
      );
    case "lines":
      return <Lines {...subject} path={file.path} lines={row.lines} />;
    case "comment":
      return (
        <div className="diff-comment">
          <Comment comment={row.comment} />
        </div>
      );
    case "remark":
      return <div className="diff-hunk">{row.text}</div>;
    case "unread":
      return <Unread file={file} ask={() => want(row.index)} />;
  }
}

export const unreadHeight = (file: File) => 28 + 20 * Math.min(file.added + file.removed + 3, 60);

function Unread({ file, ask }: { file: File; ask: () => void }) {
  useEffect(ask);
  return (
    <div className="loading" style={{ height: unreadHeight(file) }}>
      Loading…
    </div>
  );
}

function comment({ work, agent }: Subject, path: string, line: Line) {
  const place = { path, line: line.new ?? line.old ?? 0, side: line.new ? "new" : "old" } as const;
  ask(`Comment on ${path}:${place.line}`, {
    id: `line ${work} ${agent} ${JSON.stringify(place)}`,
    intro: <pre className="note">{line.text}</pre>,
    fields: {
      text: {
        label: "Comment",
        kind: "area",
        required: true,
        hint: "It waits until you send your comments to the writers.",
      },
    },
    submit: "Add comment",
    run: ({ text }) =>
      api.POST("/api/works/{work}/comments", {
        ...at({ work }),
        body: { text, agent, at: { ...place, quote: line.sign + line.text } },
      }),
  });
}

const TONES: Record<string, string> = { "+": "added", "-": "removed" };

const Lines = memo(({ path, lines, ...subject }: Subject & { path: string; lines: (Line | undefined)[] }) => (
  <div className="diff-lines">
    {lines.map((line, column) => {
      const side = lines.length === 2 && !column ? "old" : "new";
      if (!line) return <div key={side} className="absent" />;
      const number = line[side] ?? line.old;
      return (
        <div key={side} className={TONES[line.sign]} title={line.writer ? `By ${line.writer}` : undefined}>
          <button
            type="button"
            disabled={!number}
            aria-label={`Comment on line ${number}`}
            onClick={() => take({ label: "", why: subject.why, run: () => comment(subject, path, line) })}
          >
            {number}
          </button>
          <span>{line.sign}</span>
          <code>{highlight(path, line.text)}</code>
        </div>
      );
    })}
  </div>
));
