// What hosts hold does not change once it is made, so no event reads it again.
import { useQuery } from "@tanstack/react-query";
import { send } from "../api/client";

/** Their host may come back. */
export const SETTLED = {
  staleTime: Infinity,
  refetchInterval: ({ state }: { state: { error: unknown } }) => !!state.error && 5000,
};

const MOST = 2_000_000;

async function read(url: string, signal: AbortSignal) {
  const chunks = (await send(new Request(url, { signal }))).body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let next = await chunks?.read(); next && !next.done; next = await chunks?.read()) {
    text += next.value;
    if (text.length <= MOST) continue;
    await chunks?.cancel();
    return `${text.slice(0, MOST)}\n… The rest is too long for this page.`;
  }
  return text;
}

/** `state` tells apart what one address can hold at different times. */
export const useText = (url: string, state?: string | null, known?: string | null) =>
  useQuery({
    queryKey: ["text", url, state],
    queryFn: ({ signal }) => read(url, signal),
    initialData: known ?? undefined,
    ...SETTLED,
  });
