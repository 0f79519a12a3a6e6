import { useSyncExternalStore } from "react";

/** A value outside React that components can follow. */
export function signal<T>(value: T) {
  const listeners = new Set<() => void>();
  const get = () => value;
  const subscribe = (listener: () => void) => {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  };
  const set = (next: T) => {
    value = next;
    for (const listener of listeners) listener();
  };
  const useValue = () => useSyncExternalStore(subscribe, get);
  return { get, set, useValue };
}

export const hidden = signal(document.hidden);
addEventListener("visibilitychange", () => hidden.set(document.hidden));
