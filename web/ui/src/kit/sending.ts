import { type KeyboardEvent, type SyntheticEvent, useState } from "react";
import { reread } from "../api/live";
import { explain } from "./actions";

/** A form's handlers. It sends once at a time, or shows `why` it cannot. `work` is read again afterwards. */
export function useSending(why: string | null | undefined, work: string | null, send: () => Promise<void>) {
  const [state, setState] = useState<{ busy?: true; error?: string }>({});

  async function onSubmit(event: SyntheticEvent) {
    event.preventDefault();
    if (state.busy) return;
    if (why) return setState({ error: why });
    setState({ busy: true });
    try {
      await send();
      setState({});
    } catch (error) {
      setState({ error: explain(error) });
    }
    reread(work);
  }

  function onKeyDown(event: KeyboardEvent<HTMLFormElement>) {
    if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.currentTarget.requestSubmit();
  }

  return [state, { onSubmit, onKeyDown }] as const;
}
