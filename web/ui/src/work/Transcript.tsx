import { memo, useEffect, useState } from "react";
import { send } from "../api/client";
import { sleep } from "../api/live";
import { explain } from "../kit/actions";
import { Button } from "../kit/Buttons";
import { Empty } from "../kit/Loaded";
import { Markdown } from "../kit/Markdown";
import { Rows } from "../kit/Rows";
import { hidden } from "../kit/signal";
import { capital, firstLine } from "../kit/words";
import { type Block, gather } from "./blocks";
import "./transcript.css";

const TAIL = 100_000;

/** After a break it is read afresh, so it has no gap and no repeat. */
async function read(url: string, signal: AbortSignal, show: (blocks: Block[]) => void) {
  const text = (await send(new Request(url, { signal }))).body?.pipeThrough(new TextDecoderStream()).getReader();
  const blocks: Block[] = [];
  let [pending, frame] = ["", 0];
  function draw() {
    if (frame) return;
    frame = requestAnimationFrame(() => {
      frame = 0;
      if (!signal.aborted) show([...blocks]);
    });
  }
  for (let next = await text?.read(); next && !next.done; next = await text?.read()) {
    const lines = (pending + next.value).split("\n");
    pending = lines.pop() ?? "";
    for (const line of lines) gather(blocks, JSON.parse(line));
    draw();
  }
  draw();
}

export function Transcript({ url }: { url: string }) {
  const [{ blocks, error }, setState] = useState<{ blocks?: Block[]; error?: string }>({});
  const [tail, setTail] = useState(TAIL);
  const away = hidden.useValue();
  useEffect(() => {
    const stop = new AbortController();
    async function keepReading() {
      while (!away && !stop.signal.aborted) {
        try {
          return await read(`${url}&tail=${tail}`, stop.signal, (blocks) => setState({ blocks }));
        } catch (error) {
          if (!stop.signal.aborted) setState((state) => ({ ...state, error: explain(error) }));
          await sleep(2000);
        }
      }
    }
    keepReading();
    // Not even the headers come before its first words.
    const quiet = setTimeout(() => setState((state) => ({ blocks: [], ...state })), 1500);
    return () => {
      clearTimeout(quiet);
      stop.abort();
    };
  }, [url, tail, away]);
  if (error && !blocks?.length) return <Empty title="This cannot be shown yet" text={error} />;
  if (!blocks)
    return (
      <p className="loading" role="status">
        Loading…
      </p>
    );
  if (!blocks.length) return <Empty title="It has said nothing" text="What it says and does shows here as it comes." />;
  return (
    <>
      {error && (
        <p className="note warn" role="status">
          This is out of date. {error}
        </p>
      )}
      <Rows
        key={blocks[0]?.kind}
        label="Transcript"
        className="transcript"
        rows={blocks}
        height={({ lines }) => 10 + 19 * Math.max(lines, 1)}
        follows
      >
        {(block) =>
          block.kind === "earlier" ? (
            <Button label="Show all that came before" run={() => setTail(0)} />
          ) : (
            <Shown block={block} />
          )
        }
      </Rows>
    </>
  );
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colours would only be clutter
const COLOURS = /\x1b\[[0-9;]*m/g;

const Shown = memo(({ block: { kind, result, ...block } }: { block: Block }) => {
  const text = block.text.replace(COLOURS, "");
  if (kind === "text") return <Markdown text={text} />;
  if (kind === "stdout" || kind === "stderr") return <pre className={kind}>{text}</pre>;
  if (kind === "notice") return <p className="quiet typed">{text}</p>;
  if (kind === "thinking" || kind === "tool" || kind === "result") {
    return (
      <details>
        <summary className="clip">
          <b>{capital(kind)}</b> {firstLine(text)}
        </summary>
        <pre>{text}</pre>
        {result && <pre>{result.replace(COLOURS, "")}</pre>}
      </details>
    );
  }
  return (
    <p className={kind === "guidance" ? "note busy typed" : "typed"}>
      <b>{capital(kind)}:</b> {text}
    </p>
  );
});
