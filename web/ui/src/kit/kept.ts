import { me } from "../api/queries";
import { signal } from "./signal";
import { toast } from "./Toasts";

// One value for a key, so that two forms or two tabs never write over each other's text.
const values = new Map<string, ReturnType<typeof signal<unknown>>>();
const read = (slot: string) => JSON.parse(localStorage.getItem(slot) ?? "null");
addEventListener("storage", ({ key }) => key && values.get(key)?.set(read(key)));

/** After an `await`, give a function: the person may have typed on. */
type Change<T> = T | undefined | ((now: T) => T | undefined);

/** State that outlasts a reload. Setting `undefined` forgets it. */
export function useKept<T>(key: string, initial: T): [T, (change: Change<T>) => void] {
  const slot = `${me().member.id} ${key}`;
  const kept = values.get(slot) ?? signal<unknown>(read(slot));
  values.set(slot, kept);
  function set(change: Change<T>) {
    const value = change instanceof Function ? change((kept.get() ?? initial) as T) : change;
    kept.set(value);
    try {
      if (value === undefined) localStorage.removeItem(slot);
      else localStorage.setItem(slot, JSON.stringify(value));
    } catch {
      toast("This browser's storage is full, so a reload would lose what you are typing.");
    }
  }
  return [(kept.useValue() ?? initial) as T, set];
}
