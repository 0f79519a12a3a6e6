// Keeps every query fresh, by following the ledger.
import { EventSourceParserStream } from "eventsource-parser/stream";
import { signal } from "../kit/signal";
import { api, asking, body, cache, Failure, type Schema, send } from "./client";

const SILENCE = 40_000; // the coordinator says that it is alive more often
export const connection = signal<"live" | "lost" | "signed out">("live");
export const sleep = (ms: number) => new Promise((done) => setTimeout(done, ms));

const stale = new Set<string | null>();
let refreshing = false;

/** Reads again what a change to this work, or with null to anything, can have altered. */
export function reread(...works: (string | null)[]) {
  return cache.invalidateQueries({
    predicate: ({ queryKey: [method, , init], meta, state }) => {
      const listed = !!meta?.lists && (state.data as { work: string }[] | undefined);
      if (listed) return works.includes(null) || listed.some(({ work }) => works.includes(work));
      const work = (init as { params?: { path?: { work?: string } } } | undefined)?.params?.path?.work;
      return method === "get" && (!work || works.includes(null) || works.includes(work));
    },
  });
}

/** One round of reading at a time, with a rest between, however fast events come. */
async function refresh(work: string | null) {
  stale.add(work);
  if (refreshing) return;
  refreshing = true;
  while (stale.size) {
    const [works, began] = [[...stale], performance.now()];
    // A first read is not started again, and its answer may be older than the event.
    if (!cache.isFetching({ predicate: ({ state }) => state.data === undefined })) stale.clear();
    await Promise.race([reread(...works), sleep(5000)]);
    await sleep(Math.max(100, performance.now() - began));
  }
  refreshing = false;
}

export async function follow(cursor: number) {
  function take({ cursor: seen, work }: Schema["Entry"]) {
    cursor = seen;
    refresh(work ?? null);
  }

  function connected() {
    if (connection.get() === "lost") refresh(null);
    connection.set("live");
  }

  async function stream() {
    const stop = new AbortController();
    let watchdog = setTimeout(() => stop.abort(), SILENCE);
    const alive = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => stop.abort(), SILENCE);
    };
    for (const name of ["visibilitychange", "offline"]) addEventListener(name, () => stop.abort(), stop);
    try {
      const response = await send(new Request(`/api/events/live?after=${cursor}`, stop));
      connected();
      const text = response.body?.pipeThrough(new TextDecoderStream());
      const events = text?.pipeThrough(new EventSourceParserStream({ onComment: alive })).getReader();
      for (let next = await events?.read(); next?.value; next = await events?.read()) take(JSON.parse(next.value.data));
    } finally {
      clearTimeout(watchdog);
      stop.abort();
    }
  }

  // A browser has six connections for all its tabs, so one that is out of sight holds none.
  async function poll() {
    (await body(api.GET("/api/events", asking({ after: cursor })))).forEach(take);
    connected();
    await Promise.race([
      sleep(3000),
      new Promise((done) => addEventListener("visibilitychange", done, { once: true })),
    ]);
  }

  for (;;) {
    const hidden = document.hidden;
    try {
      await (hidden ? poll() : stream());
    } catch (error) {
      if (error instanceof Failure && error.kind === "unauthorized") return connection.set("signed out");
      if (hidden === document.hidden) {
        connection.set("lost");
        await sleep(1000);
      }
    }
  }
}
