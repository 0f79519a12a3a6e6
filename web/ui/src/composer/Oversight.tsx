import { at, useQuery } from "../api/client";
import { Field } from "../kit/Field";
import { useKept } from "../kit/kept";
import { points } from "../kit/words";
import { LimitFields } from "../limits/LimitFields";
import { type Typed, withTyped } from "../limits/measures";
import { ChoiceFields } from "./ChoiceFields";
import { type Choice, useChoices } from "./choices";

const NONE = { supervised: "", verifier: {} as Choice, criteria: "", limits: {} as Typed };

/** A draft has no place for a verifier or limits, so they are kept apart, and outlast saving one. */
export function useOversight() {
  const [now, keep] = useKept("oversight", NONE);
  const supervision = now.supervised ? { verifier: now.verifier, criteria: points(now.criteria) } : null;
  return { now, keep, supervision, sent: () => ({ supervision, limits: withTyped({}, now.limits) }) };
}

export function Oversight({ project }: { project: string }) {
  const [{ now, keep }, choices] = [useOversight(), useChoices(project)];
  const set = (change: Partial<typeof NONE>) => keep({ ...now, ...change });
  const policy = useQuery("get", "/api/projects/{project}/policy", at({ project })).data?.policy;
  const limited = Object.values(now.limits).filter((text) => text.trim()).length;
  return (
    <div className="card stack">
      <Field
        kind="check"
        label="Supervise"
        hint="A verifier judges the combined result. It accepts it, has the writers try again, or calls you."
        value={now.supervised}
        set={(supervised) => set({ supervised })}
      />
      {now.supervised && (
        <>
          <ChoiceFields label="Verifier" choices={choices} value={now.verifier} set={(verifier) => set({ verifier })} />
          <Field
            label="Acceptance criteria"
            kind="area"
            rows={2}
            hint="One on each line, beside those of a spec. With neither, the request is the one."
            value={now.criteria}
            set={(criteria) => set({ criteria })}
          />
        </>
      )}
      <details>
        <summary>Limits{limited > 0 && `: ${limited} set`}</summary>
        <LimitFields scopes={["work", "agent"]} caps={policy} typed={now.limits} set={(limits) => set({ limits })} />
      </details>
    </div>
  );
}
