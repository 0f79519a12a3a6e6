import { hasEnded } from "../agents/words";
import type { Schema, Work } from "../api/client";
import { Button } from "../kit/Buttons";
import { useFilters } from "../kit/filters";
import { Card } from "../kit/Page";
import { Status } from "../kit/Status";
import { firstLine } from "../kit/words";
import { Report } from "./Report";

const KINDS: Record<Schema["RoundHead"]["kind"], string> = {
  spec: "writing the spec",
  plan: "writing the plan",
  split: "the agents' work",
  hand_off: "a hand-off",
  talk: "a discussion",
  edit: "an edit",
  restore: "a restored version",
};

export function useRound(latest: number) {
  const [, set] = useFilters();
  return (number: number) =>
    set({ round: number < latest ? `${number}` : undefined, agent: undefined, attempt: undefined, file: undefined });
}

export function Rounds({ round: { number, kind, by, text }, latest }: { round: Schema["RoundHead"]; latest: number }) {
  const go = useRound(latest);
  return (
    <nav className="row rounds" aria-label="Rounds">
      <p className="grow clip" aria-live="polite">
        <b>
          Round {number} of {latest}
        </b>
        <span className="quiet">
          {" "}
          · {KINDS[kind]}
          {by && `, begun by ${by}`}
          {text && `: ${firstLine(text)}`}
        </span>
      </p>
      <Button label="Earlier" why={number > 1 ? null : "This is the first round."} run={() => void go(number - 1)} />
      <Button label="Later" why={number < latest ? null : "This is the latest."} run={() => void go(number + 1)} />
      {number < latest - 1 && <Button label="Latest" run={() => void go(latest)} />}
    </nav>
  );
}

const DECISIONS = {
  accept: ["passed", "The verifier accepts it"],
  iterate: ["changes", "The verifier asks for another iteration"],
  person: ["needs_input", "The verifier calls for a person"],
} as const;

export function Verification({ work }: { work: Work }) {
  const verifier = work.agents.find(({ duty, left_out }) => duty === "verify" && !left_out);
  if (!work.supervision || !verifier) return null;
  const { iteration, decision, criteria } = work.supervision;
  const [status, label] = decision ? DECISIONS[decision] : ["waiting", "Not judged yet"];
  return (
    <Card title={`Iteration ${iteration}`} tools={<Status of={status} label={label} />} tone="tight">
      <ul className="criteria" aria-label="Acceptance criteria">
        {criteria.map(({ text, met }, index) => (
          <li key={index}>
            <Status
              of={met === null ? "waiting" : met ? "passed" : "failed"}
              label={met === null ? "open" : met ? "met" : "not met"}
            />
            <span className="typed">{text}</span>
          </li>
        ))}
      </ul>
      {decision && work.sees_code && !hasEnded(work) && (
        <details>
          <summary>The verifier's report</summary>
          <Report agent={verifier} />
        </details>
      )}
    </Card>
  );
}
