// A diff as one flat list of rows, so that any size of it scrolls alike.
import type { Schema } from "../api/client";
import type { File } from "./changes";

export interface Line {
  sign: string;
  text: string;
  old?: number;
  new?: number;
  writer?: string | null;
}

export type Row = { key: string; file: File } & (
  | { kind: "file"; read: boolean }
  | { kind: "unread"; index: number }
  | { kind: "remark"; text: string }
  | { kind: "hunk"; hunk: Schema["Hunk"]; read: boolean }
  | { kind: "lines"; lines: (Line | undefined)[] }
  | { kind: "comment"; comment: Schema["Comment"] }
);

function numbered(hunk: Schema["Hunk"]): Line[] {
  let [before, after] = [hunk.old_start, hunk.new_start];
  return hunk.lines.map((line, index) => {
    const sign = line.charAt(0);
    return {
      sign,
      text: line.slice(1),
      old: " -".includes(sign) ? before++ : undefined,
      new: " +".includes(sign) ? after++ : undefined,
      writer: hunk.writers[index],
    };
  });
}

/** Removed lines beside those that took their place. */
function paired(lines: Line[]) {
  const pairs: (Line | undefined)[][] = [];
  let unmatched = 0;
  for (const line of lines) {
    if (line.sign === "+" && unmatched) pairs.at(-unmatched--)?.splice(1, 1, line);
    else {
      pairs.push([line.sign === "+" ? undefined : line, line.sign === "-" ? undefined : line]);
      unmatched = line.sign === "-" ? unmatched + 1 : 0;
    }
  }
  return pairs;
}

export function layOut(
  files: File[],
  loaded: Map<string, File>,
  marks: Set<string>,
  comments: Schema["Comment"][],
  split: boolean,
) {
  const rows: Row[] = [];
  const byPath = Map.groupBy(comments, ({ path }) => path);
  for (const [index, listed] of files.entries()) {
    const file = loaded.get(listed.key) ?? listed;
    const remark = (text: string) => rows.push({ kind: "remark", key: `${file.path} ${text}`, file, text });
    rows.push({ kind: "file", key: file.path, file, read: marks.has(file.key) });
    if (marks.has(file.key)) continue;
    if (!loaded.has(file.key)) rows.push({ kind: "unread", key: `${file.path} unread`, file, index });
    if (file.binary) remark("A binary file.");
    if (file.mode) remark(`Its mode is now ${file.mode}.`);
    for (const hunk of file.hunks ?? []) {
      const key = `${file.path} ${hunk.old_start} ${hunk.new_start}`;
      rows.push({ kind: "hunk", key, file, hunk, read: marks.has(hunk.key) });
      if (marks.has(hunk.key)) continue;
      for (const [offset, lines] of (split ? paired(numbered(hunk)) : numbered(hunk).map((line) => [line])).entries()) {
        rows.push({ kind: "lines", key: `${key} ${offset} ${split}`, file, lines });
        for (const comment of byPath.get(file.path) ?? []) {
          // Once its line has changed, a comment is only in the list of all.
          const here = lines.some(
            (line) =>
              line?.[comment.side as "old" | "new"] === comment.line &&
              comment.quote?.trim().endsWith(line.text.trim()),
          );
          if (here) rows.push({ kind: "comment", key: `comment ${comment.number}`, file, comment });
        }
      }
    }
    if (file.cut) remark("The rest is too long for this page. `plait diff` has all of it.");
  }
  return rows;
}
