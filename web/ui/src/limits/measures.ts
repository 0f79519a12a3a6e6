import { Failure, type Schema, type Work } from "../api/client";

export type Measure = Schema["Limit"]["measure"];
export type Scope = Schema["Limit"]["scope"];
export type Amounts = Partial<Record<Scope, Partial<Record<Measure, number | null>>>>;
/** What a person has typed over the stored limits, by `scope.measure`. */
export type Typed = Record<string, string>;

export const MEASURES: Record<Measure, string> = {
  cost_usd: "Dollars",
  tokens: "Tokens",
  attempts: "Attempts",
  minutes: "Minutes",
  iterations: "Iterations",
};

/** Those that count against the work's own limit. */
export const minutesOf = ({ room, round, created_at }: Work) =>
  Math.max(Math.floor((Date.now() - Date.parse((room && round.at) || created_at)) / 60_000), 0);

/** An empty field lifts a limit. One that is no number must not, as it would by becoming JSON's null. */
export function withTyped<T extends Amounts>(stored: T, typed: Typed): T {
  const limits: Amounts = { ...stored };
  for (const [key, text] of Object.entries(typed)) {
    const [scope, measure] = key.split(".") as [Scope, Measure];
    if (!Number.isFinite(Number(text)))
      throw new Failure(`${MEASURES[measure]}: “${text}” is not a number.`, "Write it as 20000 or 2.5.");
    if (text.trim() && Number(text) <= 0)
      throw new Failure(`${MEASURES[measure]}: a limit must be above 0.`, "To lift it, empty the field.");
    limits[scope] = { ...limits[scope], [measure]: text.trim() ? Number(text) : null };
  }
  return limits as T;
}
