import type { Schema } from "../api/client";

export const spaced = (name: string) => name.replaceAll("_", " ");
export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
export const counted = (count: number, noun: string) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const firstLine = (text: string) => text.trim().split("\n", 1)[0]?.slice(0, 200) ?? "";
export const lines = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);
/** A list as people paste it, without its bullets and numbers. */
export const points = (text: string) => lines(text).map((line) => line.replace(/^([-*•]|\d{1,2}[.)])\s+/, ""));
export const matches = (search: string | undefined, ...texts: (string | null | undefined)[]) =>
  texts
    .join(" ")
    .toLowerCase()
    .includes((search ?? "").trim().toLowerCase());

export function duration(ms: number) {
  const seconds = Math.max(ms, 0) / 1000;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 3600 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const when = (time: string) => dates.format(new Date(time));

/** A cost that no tool reported is unknown, never zero. */
export function cost({ cost_usd, partial }: Pick<Schema["Total"], "cost_usd" | "partial">) {
  return cost_usd === null ? "unknown" : `${partial.includes("cost_usd") ? "≥ " : ""}$${cost_usd.toFixed(2)}`;
}
