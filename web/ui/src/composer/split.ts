import type { Schema } from "../api/client";
import type { Attached } from "../kit/Attaching";

export const RESPONSIBILITIES = [
  "implement",
  "test",
  "docs",
  "review",
  "research",
] satisfies Schema["Responsibility"][];

export type Part = Schema["DraftAgent-Input"];

/** All that the composer holds. With no agents, the request has not been split yet. */
export interface Composition {
  project: string;
  request: string;
  branch: string;
  agents: Part[];
  files: Attached[];
  /** Of the draft that it was made from. */
  version?: number;
}

/** What others wait for each one by. While it is typed, a name can be empty or pass through another's. */
const handles = (agents: Part[]) =>
  agents.map(({ name }, at) => (name && agents.filter((each) => each.name === name).length === 1 ? name : `#${at}`));

/** The agent changed, or with null removed, and the others still waiting for the right ones. */
export function replaced(agents: Part[], index: number, next: Part | null): Part[] {
  const changed = next ? agents.with(index, next) : agents.toSpliced(index, 1);
  const [old, now] = [handles(agents).filter((_, at) => next || at !== index), handles(changed)];
  return changed.map((agent) => ({ ...agent, after: agent.after?.flatMap((name) => now[old.indexOf(name)] ?? []) }));
}

export function added(agents: Part[]): Part[] {
  let number = agents.length + 1;
  while (agents.some(({ name }) => name === `agent${number}`)) number++;
  return [...agents, { name: `agent${number}`, responsibility: "implement", brief: "", harness: agents[0]?.harness }];
}

/** As it is sent: without the blank lines and handles that typing leaves. */
export const tidied = (agents: Part[]) =>
  agents.map((agent) => ({
    ...agent,
    after: agent.after?.filter((name) => !name.startsWith("#")),
    allowed_paths: agent.allowed_paths?.filter((path) => path.trim()),
  })) as Schema["AgentSpec-Input"][];
