import type { Agent, Work } from "../api/client";

export const hasEnded = ({ status }: Work) => status === "closed" || status === "discarded";
export const statusOf = (agent: Agent) => (agent.left_out ? "left_out" : agent.carries ? "carried" : agent.status);
export const isLive = (agent: Agent) => agent.attempts.at(-1)?.ended_at === null;

export function waitsOn({ waiting_on, reason, carries }: Agent) {
  if (carries) return `from round ${carries}`;
  return reason ?? (waiting_on.length ? `waits for ${waiting_on.join(", ")}` : "");
}
