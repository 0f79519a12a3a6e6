import { type Schema, useQuery } from "../api/client";
import { useHosts, useProjects } from "../api/queries";

export type Choice = Schema["Choice-Input"];

/** What a project's agents can run on and with. `who` has harnesses, and personas as `@name`. */
export function useChoices(project: string) {
  const linked = useProjects().data?.find(({ id }) => id === project)?.hosts ?? [];
  const hosts = (useHosts().data ?? []).filter(({ id }) => linked.includes(id));
  const personas = (useQuery("get", "/api/personas").data ?? []).map(({ name }) => name);
  const ready = hosts.flatMap(({ offer }) => offer.harnesses.filter(({ ready }) => ready));
  const harnesses: (string | [string, string])[] = [["", "Default"], ...new Set(ready.map(({ name }) => name))];
  return {
    hosts: hosts.map(({ name }) => name),
    personas,
    harnesses,
    who: [...harnesses, ...personas.map((name) => `@${name}`)],
    models: (harness?: string | null) => [
      ...new Set(ready.flatMap(({ name, models }) => (name === harness ? models : []))),
    ],
  };
}
export type Choices = ReturnType<typeof useChoices>;

export const whoOf = ({ persona, harness }: Choice) => (persona ? `@${persona}` : (harness ?? ""));
export const chosen = (who: string, model?: string | null): Choice => ({
  harness: who.startsWith("@") ? null : who || null,
  persona: who.startsWith("@") ? who.slice(1) : null,
  model: model || null,
});
