// A diff is read as a list of files first, and their lines as they come into view.

import { useQueries } from "@tanstack/react-query";
import { useMemo, useRef, useState } from "react";
import { isLive } from "../agents/words";
import {
  type Agent,
  api,
  at,
  body,
  cache,
  Failure,
  queryOptions,
  type Schema,
  useQuery,
  type Work,
} from "../api/client";
import { reread } from "../api/live";
import { explain } from "../kit/actions";
import { toast } from "../kit/Toasts";

export type File = Schema["FileChange"];
const BATCH = 20;

export function useChanges(work: Work, agent: Agent | undefined, new_only: boolean) {
  const params = { path: { work: work.id }, query: { agent: agent?.name, new_only } };
  return useQuery(
    "get",
    "/api/works/{work}/changes",
    { params },
    {
      enabled: !!work.sees_code && !!(agent ?? work.result.commit),
      // A rolling checkpoint is no event of the ledger.
      refetchInterval: !!agent && isLive(agent) && 2000,
    },
  );
}

/** The files whose lines have been read, and a way to ask for those of the file at an index. */
export function useLines(work: string, agent: string | undefined, new_only: boolean, files: File[]) {
  const [batches, setBatches] = useState([0]);
  const queries = batches.map((number) => {
    const batch = files.slice(number * BATCH, (number + 1) * BATCH);
    async function queryFn() {
      const query = { agent, new_only, hunks: true, path: batch.map(({ path }) => path) };
      const found = (await body(api.GET("/api/works/{work}/changes", { params: { path: { work }, query } }))).files;
      const keys = new Set(found.map(({ key }) => key));
      if (batch.some(({ key }) => !keys.has(key))) throw new Failure("These files have just changed.");
      return found;
    }
    const queryKey = ["lines", work, agent, new_only, batch.map(({ key, agents }) => key + agents).join()];
    // No event reads lines again, and their host may come back.
    const refetchInterval = ({ state }: { state: { error: unknown } }) => !!state.error && 3000;
    return { queryKey, queryFn, enabled: batch.length > 0, staleTime: Infinity, retry: 2, refetchInterval };
  });
  const want = (index: number) => {
    const number = Math.floor(index / BATCH);
    setBatches((known) => (known.includes(number) ? known : [...known, number]));
  };
  const { read, error } = useQueries({ queries, combine });
  // One changed file has its whole batch read again. The others stay, so that the reader keeps their place.
  const before = useRef(new Map<string, File>());
  const loaded = useMemo(() => {
    const known = new Map([...before.current, ...read.map((file) => [file.key, file] as const)]);
    const listed = new Set(files.map(({ key }) => key));
    before.current = new Map([...known].filter(([key]) => listed.has(key)));
    return before.current;
  }, [files, read]);
  return { loaded, error, want };
}

function combine(results: { data?: File[]; error: unknown }[]) {
  return { read: results.flatMap(({ data }) => data ?? []), error: results.find(({ error }) => error)?.error };
}

export function useReadMarks(work: string) {
  const { data } = useQuery("get", "/api/works/{work}/read", at({ work }));
  const { queryKey } = queryOptions("get", "/api/works/{work}/read", at({ work }));
  // Shown at once, and not read back: an older answer would undo the marks that came after it.
  function mark(keys: string[], read: boolean) {
    cache.setQueryData(queryKey, (old: string[] = []) =>
      read ? [...old, ...keys] : old.filter((key) => !keys.includes(key)),
    );
    api.PATCH("/api/works/{work}/read", { ...at({ work }), body: { keys, read } }).catch((error) => {
      toast(explain(error));
      reread(work);
    });
  }
  return [data, mark] as const;
}
