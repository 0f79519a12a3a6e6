import { useEffect, useRef } from "react";
import { asking, useQuery } from "../api/client";
import { identity, title } from "../attention/entries";

/** How many things wait for the member, in every project. The tab shows it, and each new one is announced. */
export function useAnnounced() {
  const { data } = useQuery("get", "/api/attention", asking({ everyone: false }));
  const known = useRef<Set<string>>(null);
  useEffect(() => {
    if (!data) return;
    document.title = data.length ? `(${data.length}) Plait` : "Plait";
    for (const entry of data) {
      const fresh = known.current && !known.current.has(identity(entry));
      if (fresh && !document.hasFocus() && window.Notification?.permission === "granted") {
        // A lock screen shows it, so it says nothing of the code.
        const body = entry.work ? `Work ${entry.work}` : "";
        try {
          new Notification(title(entry), { body, tag: identity(entry) }).onclick = () => window.focus();
        } catch {
          // Chrome on Android grants the permission, yet lets only a service worker use it.
        }
      }
    }
    known.current = new Set(data.map(identity));
  }, [data]);
  return data?.length ?? 0;
}
