import { QueryClient } from "@tanstack/react-query";
import createFetchClient from "openapi-fetch";
import createClient from "openapi-react-query";
import type { components, paths } from "./schema";

export type Schema = components["schemas"];
export type Work = Schema["Work"];
export type Agent = Schema["Agent"];

export class Failure extends Error {
  constructor(
    message: string,
    readonly hint = "",
    readonly kind = "unreachable",
  ) {
    super(message);
  }
}

/** Seconds in all that a request waits when it is told to slow down. */
const PATIENCE = 30;

/** A request that got a 429 was not acted on, so any method can be repeated. */
async function patiently(request: Request, waited = 0): Promise<Response> {
  const response = await fetch(request.clone());
  const pause = Math.max(Number(response.headers.get("Retry-After")) || 0, 1);
  if (response.status !== 429 || waited + pause > PATIENCE) return response;
  await new Promise((resume) => setTimeout(resume, pause * 1000));
  return patiently(request, waited + pause);
}

/** As `fetch`, but any answer other than success is thrown in the coordinator's own words. */
export async function send(request: Request): Promise<Response> {
  const response = await patiently(request).catch((cause) => {
    throw request.signal.aborted ? cause : new Failure("The coordinator does not answer.", "Check your connection.");
  });
  if (response.ok) return response;
  const body: Schema["Failure"] | null = await response.json().catch(() => null);
  throw new Failure(
    body?.error.message ?? `The server answered ${response.status}.`,
    body?.error.hint,
    body?.error.kind,
  );
}

export const api = createFetchClient<paths>({ fetch: send });
export const { useQuery, queryOptions } = createClient(api);

export const cache = new QueryClient({
  defaultOptions: {
    // The ledger says when something is stale. A coordinator on loopback answers a browser that is offline.
    queries: { retry: false, staleTime: 1000, networkMode: "always", refetchOnWindowFocus: false },
  },
});

/** The body of an answer. A failure has been thrown by then. */
export async function body<T>(answer: Promise<{ data?: T }>): Promise<T> {
  return (await answer).data as T;
}

export const at = <const Path>(path: Path) => ({ params: { path } });
export const asking = <const Query>(query: Query) => ({ params: { query } });
