import { cache, queryOptions, type Schema } from "../api/client";
import { hostsQuery } from "../api/queries";
import type { FieldSpec } from "../kit/Field";
import { ask } from "../kit/Form";

const NAMES = ["persona", "harness", "model", "effort", "permission", "instructions"] as const;
export type Settings = Partial<Pick<Schema["Agent"], (typeof NAMES)[number]>>;

export const readyHarnesses = (hosts: Schema["ListedHost"][]) =>
  hosts.flatMap(({ offer, revoked }) => (revoked ? [] : offer.harnesses.filter(({ ready }) => ready)));

export const summary = ({ persona, harness, model, effort, permission, instructions }: Settings) =>
  [persona, harness, model, effort, permission, instructions && "instructions"].filter(Boolean).join(" · ");

/** A dialog for how an agent is to run. With `name`, it asks for one too. */
export async function askSettings(
  title: string,
  spec: { id: string; intro: string; submit: string; initial?: Settings; name?: FieldSpec },
  run: (settings: Settings, name: string) => unknown,
) {
  const [hosts, personas] = await Promise.all([
    cache.fetchQuery(hostsQuery),
    cache.fetchQuery(queryOptions("get", "/api/personas")),
  ]);
  const harnesses = readyHarnesses(hosts);
  const fields: Record<keyof Settings, FieldSpec> = {
    persona: { label: "Persona", options: [["", "None"], ...personas.map(({ name }) => name)] },
    harness: { label: "Harness", options: [["", "Default"], ...new Set(harnesses.map(({ name }) => name))] },
    model: { label: "Model", placeholder: "Default", suggestions: [...new Set(harnesses.flatMap((h) => h.models))] },
    effort: { label: "Effort", placeholder: "Default" },
    permission: { label: "Permission", options: [["", "Default"], "ask", "tool", "unattended"] },
    instructions: { label: "Instructions", kind: "area", rows: 2 },
  };
  for (const name of NAMES) fields[name].initial = spec.initial?.[name];
  ask(title, {
    ...spec,
    fields: { ...(spec.name && { name: spec.name }), ...fields },
    run: async ({ name, ...given }) => run(Object.fromEntries(Object.entries(given).filter(([, set]) => set)), name),
  });
}
