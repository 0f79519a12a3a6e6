import { useState } from "react";
import { me } from "../api/queries";
import { toast } from "./Toasts";

const slot = (key: string) => `${me().member.id} ${key}`;
export const forget = (key: string) => localStorage.removeItem(slot(key));

function read<T>(key: string): { key: string; value?: T } {
  return { key, value: JSON.parse(localStorage.getItem(slot(key)) ?? "null") ?? undefined };
}

/** State that outlasts a reload. Setting `undefined` forgets it. */
export function useKept<T>(key: string, initial: T): [T, (value: T | undefined) => void] {
  const [state, setState] = useState(() => read<T>(key));
  if (state.key !== key) setState(read<T>(key));
  function set(value: T | undefined) {
    setState({ key, value });
    try {
      if (value === undefined) forget(key);
      else localStorage.setItem(slot(key), JSON.stringify(value));
    } catch {
      toast("This browser's storage is full, so a reload would lose what you are typing.");
    }
  }
  return [state.value ?? initial, set];
}
