import { useEffect, useEffectEvent, useId } from "react";
import type { Failure } from "../api/client";
import { reread } from "../api/live";
import { signal } from "./signal";
import { toast } from "./Toasts";

/** Something that a person can do: as a button, in a menu, from the palette or by its key. */
export interface Action {
  label: string;
  run: () => unknown;
  /** Why this member may not. */
  why?: string | null;
  tone?: "primary" | "danger";
  key?: string;
}

/** The action, if the API lists it. Whether it applies, and who may take it, is the coordinator's to say. */
export function offer(why: string | null | undefined, label: string, run: () => unknown, more?: Partial<Action>) {
  return why === undefined ? [] : [{ label, run, why, ...more } satisfies Action as Action];
}

export const explain = (error: unknown) => `${(error as Error).message} ${(error as Failure).hint ?? ""}`.trim();

export async function take({ why, run }: Action) {
  if (why) return toast(why);
  try {
    const running = run();
    if (running instanceof Promise) await running.finally(() => reread(null));
  } catch (error) {
    toast(explain(error));
  }
}

export const commands = signal<Record<string, Action[]>>({});

/** Puts actions in the palette, and binds their keys, for as long as the component is shown. */
export function useCommands(actions: Action[]) {
  const id = useId();
  const latest = useEffectEvent((index: number) => actions[index]?.run());
  const shape = JSON.stringify(actions);
  useEffect(() => {
    const bound = (JSON.parse(shape) as Action[]).map((action, index) => ({ ...action, run: () => latest(index) }));
    commands.set({ ...commands.get(), [id]: bound });
    return () => {
      const { [id]: _, ...others } = commands.get();
      commands.set(others);
    };
  }, [id, shape]);
}

addEventListener("keydown", (event) => {
  const typing = (event.target as Element).closest("input:not([type=checkbox]), textarea, select, dialog, [role=menu]");
  if (typing || event.metaKey || event.ctrlKey || event.altKey) return;
  const action = Object.values(commands.get())
    .flat()
    .findLast(({ key }) => key === event.key);
  // A key that is held down only moves.
  if (!action || (event.repeat && !"jkn[]".includes(event.key))) return;
  event.preventDefault();
  take(action);
});
