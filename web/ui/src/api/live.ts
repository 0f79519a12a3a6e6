// Keeps every query fresh, by following the ledger.
import type { Query } from "@tanstack/react-query";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { signal } from "../kit/signal";
import { api, asking, body, cache, Failure, type Schema, send } from "./client";
import { me } from "./queries";

const SILENCE = 40_000; // the coordinator says that it is alive more often
export const connection = signal<"live" | "lost" | "signed out">("live");
export const sleep = (ms: number) => new Promise((done) => setTimeout(done, ms));

// The benchmark's dashboards follow the same rules: keep tests/rig/simulated_dashboards.py in step.
type Entry = Schema["Entry"];
type Listed = { id?: string; work?: string | null; agents?: Listed[]; usage?: unknown; last_action?: unknown };
type Init = { params?: { path?: { work?: string; agent?: string }; query?: { everyone?: boolean } } } | undefined;

const MADE_OF_WORKS = /^\/api\/(works|rooms|agents|attention|audit|drafts|projects\/)/;
const CHANGES_AN_ANSWER = /^command\.(drop|undrop|prefer)$/;
const stale = new Set<Query>();
let refreshing = false;

const reads = () => cache.getQueryCache().findAll({ queryKey: ["get"] });

/** The work that all of a query's answer is about. */
function subject({ queryKey }: Query) {
  const path = (queryKey[2] as Init)?.params?.path;
  return path?.work ?? path?.agent?.split("-")[0];
}

/** Whether the event can have changed the answer. In a large team most are about other people's works. */
function alters({ work, kind, actor, data }: Entry, query: Query) {
  const [, path, init] = query.queryKey as [string, string, Init];
  if (!work) return true;
  if (subject(query)) return subject(query) === work;
  if (!MADE_OF_WORKS.test(path)) return false;
  const listed = query.state.data as Listed[] | undefined;
  if (!Array.isArray(listed) || listed.some((each) => (each.work ?? each.id) === work)) return true;
  if (kind === "attention.raised" && path === "/api/attention") {
    return !data?.member || data.member === me().member.name || !!init?.params?.query?.everyone;
  }
  if (actor && (path === "/api/audit" || actor === me().member.name)) return true;
  return kind.startsWith("work.") && !query.meta?.lists; // it may have come into the list
}

/** A room's earlier rounds hold every report, so only the one with the agent is read again. */
function roundsOf({ work, data }: Entry) {
  const holds = ({ state }: Query) =>
    (state.data as Schema["Round"])?.agents.some(({ id }) => id === data?.agent) ?? true;
  return cache.getQueryCache().findAll({ queryKey: ["round", work], predicate: holds });
}

/** The commonest event says all that it has changed in a work or a list, which is then not read again. */
function showProgress({ work, data }: Entry, query: Query) {
  const { id, last_action, usage, work_usage } = data ?? {};
  const patch = (each: Listed): Listed =>
    each.id === id
      ? { ...each, last_action, usage }
      : each.id === work
        ? { ...each, usage: work_usage, agents: each.agents?.map(patch) }
        : each;
  const show = () => {
    const known = query.state.data as Listed | Listed[] | undefined;
    if (![known ?? []].flat().some((each) => each.id === id || each.id === work)) return;
    query.setData(Array.isArray(known) ? known.map(patch) : known && patch(known));
  };
  // An answer that is on its way may be older than the event.
  if (query.state.fetchStatus === "fetching") query.promise?.then(show, () => {});
  else show();
}

/** Reads again what is about this work, or with null everything. */
export function reread(work: string | null) {
  return cache.invalidateQueries({ queryKey: ["get"], predicate: (query) => !work || subject(query) === work });
}

/** One round of reading at a time, with a rest between, however fast events come. */
async function refresh(queries: Query[]) {
  for (const query of queries) stale.add(query);
  if (refreshing) return;
  refreshing = true;
  while (stale.size) {
    const [round, began] = [new Set(stale), performance.now()];
    for (const query of round) {
      // A first read is not started again, and its answer may be older than the event.
      if (query.state.data !== undefined || query.state.fetchStatus !== "fetching") stale.delete(query);
    }
    await Promise.race([cache.invalidateQueries({ predicate: (query) => round.has(query) }), sleep(5000)]);
    await sleep(Math.max(100, performance.now() - began));
  }
  refreshing = false;
}

export async function follow(cursor: number) {
  function take(entry: Entry) {
    cursor = entry.cursor;
    if (CHANGES_AN_ANSWER.test(entry.kind)) refresh(roundsOf(entry));
    if (entry.kind !== "agent.progressed") return void refresh(reads().filter((query) => alters(entry, query)));
    const showing = (...paths: string[]) => reads().filter(({ queryKey }) => paths.includes(queryKey[1] as string));
    for (const query of showing("/api/agents", "/api/works", "/api/works/{work}")) showProgress(entry, query);
  }

  function connected() {
    if (connection.get() === "lost") refresh(reads());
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
      for (let next = await events?.read(); next?.value; next = await events?.read()) {
        alive(); // a busy stream has no need to say so
        take(JSON.parse(next.value.data));
      }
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
