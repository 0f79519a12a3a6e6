import { useNavigate, useSearch } from "@tanstack/react-router";

export type Filters = Record<string, string | undefined>;

/** The URL's query, and a way to change part of it. */
export function useFilters(): [Filters, (change: Filters) => void] {
  const navigate = useNavigate();
  const set = (change: Filters) =>
    navigate({ to: ".", search: (old: Filters) => ({ ...old, ...change }), replace: true });
  return [useSearch({ strict: false }), set];
}
