// A transcript's events, gathered into the blocks that are shown.

export interface Block {
  key: number;
  kind: string;
  text: string;
  lines: number;
  result?: string;
}

const FLOWING = ["text", "thinking", "stdout", "stderr"];
const count = (text: string, what: string) => text.split(what).length - 1;

/** A block is drawn whole, so it must stay small. Markdown is cut between paragraphs where it can be. */
function full({ kind, text, lines }: Block) {
  if (lines >= (kind === "text" ? 400 : 40) || text.length > 20_000) return true;
  return kind === "text" && lines >= 40 && text.endsWith("\n\n") && count(text, "```") % 2 === 0;
}

export function gather(blocks: Block[], { kind, text }: { kind: string; text: string }) {
  const add = (text: string) => blocks.push({ key: blocks.length, kind, text, lines: count(text, "\n") });
  const amend = (change: Partial<Block>) => blocks.push({ ...(blocks.pop() as Block), ...change });
  if (FLOWING.includes(kind)) {
    for (const line of text.split(/(?<=\n)/)) {
      const last = blocks.at(-1);
      if (last?.kind === kind && !full(last)) amend({ text: last.text + line, lines: last.lines + 1 });
      else add(line);
    }
  } else if (kind === "result" && blocks.at(-1)?.kind === "tool" && blocks.at(-1)?.result === undefined) {
    amend({ result: text });
  } else if (kind !== "usage" && kind !== "report") {
    add(text); // usage is summed up elsewhere, and the report repeats the last words
  }
}
