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

/** The agent changed, or with null removed, and the others still waiting for the right ones. */
export function replaced(agents: Part[], index: number, next: Part | null): Part[] {
  const old = agents[index]?.name;
  const follows = (name: string) => (name === old ? (next ? [next.name ?? ""] : []) : [name]);
  return agents.flatMap((agent, at) =>
    at === index ? (next ?? []) : { ...agent, after: agent.after?.flatMap(follows) },
  );
}

export function added(agents: Part[]): Part[] {
  let number = agents.length + 1;
  while (agents.some(({ name }) => name === `agent${number}`)) number++;
  return [...agents, { name: `agent${number}`, responsibility: "implement", brief: "", harness: agents[0]?.harness }];
}

/** As it is sent: without the blank lines that typing leaves in a list. */
export const tidied = (agents: Part[]) =>
  agents.map((agent) => ({
    ...agent,
    allowed_paths: agent.allowed_paths?.filter((path) => path.trim()),
  })) as Schema["AgentSpec-Input"][];
