import { useMemo } from "react";
import { Empty, Loaded } from "../kit/Loaded";
import { Rows } from "../kit/Rows";
import "../review/diff.css";
import { highlight } from "../review/highlight";
import { useText } from "./reading";

interface Row {
  key: number;
  kind: "file" | "remark" | "line";
  path: string;
  text: string;
  sign?: string;
  number?: number;
}

const TONES: Record<string, string> = { "+": "added", "-": "removed" };

/** A name can hold " b/" itself, but unless it was renamed, git gives it twice. */
function pathOf(header: string) {
  const name = header.match(/^diff --git "?a\/(.*) "?b\/\1$/)?.[1] ?? header.replace(/^.*? "?b\//, "");
  return name.endsWith('"') ? name.slice(0, -1).replace(/\\(["\\])/g, "$1") : name;
}

function ofPatch(patch: string) {
  const rows: Row[] = [];
  let [path, before, after, inHunk] = ["", 0, 0, false];
  for (const [key, text] of patch.split("\n").entries()) {
    const [hunk, sign] = [text.match(/^@@ -(\d+)\S* \+(\d+)\S* @@(.*)/), text.charAt(0)];
    if (text.startsWith("diff --git ")) {
      [path, inHunk] = [pathOf(text), false];
      rows.push({ key, kind: "file", path, text: path });
    } else if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      rows.push({ key, kind: "remark", path, text: `line ${after || before}${hunk[3]}` });
    } else if (inHunk && /^[ +-]/.test(text)) {
      rows.push({ key, kind: "line", path, sign, text: text.slice(1), number: sign === "-" ? before : after });
      before += Number(sign !== "+");
      after += Number(sign !== "-");
    } else if (text && !/^(index|---|\+\+\+|new file mode 100644)/.test(text)) {
      rows.push({ key, kind: "remark", path, text });
    }
  }
  return rows;
}

function Lines({ label, rows }: { label: string; rows: Row[] }) {
  return (
    <Rows label={label} rows={rows} height={({ kind }) => ({ file: 45, remark: 28, line: 20 })[kind]}>
      {({ kind, path, text, sign = "", number }) =>
        kind === "line" ? (
          <div className="diff-lines">
            <div className={TONES[sign]}>
              <span className="number">{number}</span>
              <span>{sign}</span>
              <code>{highlight(path, text.slice(0, 2000))}</code>
              {text.length > 2000 && "…"}
            </div>
          </div>
        ) : (
          <div className={kind === "file" ? "diff-file" : "diff-hunk"}>{kind === "file" ? <h3>{text}</h3> : text}</div>
        )
      }
    </Rows>
  );
}

/** A diff that is only to be read: the review's, with its marks and comments, is of the latest round alone. */
export function Patch({ label, url, state }: { label: string; url: string; state?: string | null }) {
  const query = useText(url, state);
  const rows = useMemo(() => ofPatch(query.data ?? ""), [query.data]);
  return (
    <Loaded query={query}>
      {() => (rows.length ? <Lines label={label} rows={rows} /> : <Empty title="No file has changed" />)}
    </Loaded>
  );
}

export function Source({ path, text }: { path: string; text: string }) {
  const rows = useMemo(
    () =>
      text
        .replace(/\n$/, "")
        .split("\n")
        .map((text, key): Row => ({ key, kind: "line", path, text, number: key + 1 })),
    [path, text],
  );
  return text.includes("\0") ? <Empty title="A binary file" /> : <Lines label={path} rows={rows} />;
}
