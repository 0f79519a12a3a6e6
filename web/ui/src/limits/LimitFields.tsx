import type { Schema } from "../api/client";
import { Field } from "../kit/Field";
import { cost } from "../kit/words";
import "./limits.css";
import { type Amounts, MEASURES, type Measure, type Scope, type Typed } from "./measures";

const SCOPES: Record<Scope, { title: string; lacks: Measure[] }> = {
  project: { title: "Each month", lacks: ["minutes", "iterations"] },
  work: { title: "Whole work", lacks: [] },
  agent: { title: "Each agent", lacks: ["iterations"] },
};

type Spent = Schema["Spent"] & { iterations?: number; minutes?: number };

function spentOf(spent: Spent, measure: Measure) {
  if (measure === "tokens" && spent.attempts && !spent.tokens) return "unknown";
  if (measure !== "cost_usd") return spent[measure]?.toLocaleString("en");
  const known = spent.cost_usd || (spent.attempts ? null : 0);
  return cost({ cost_usd: known, partial: spent.unpriced ? ["cost_usd"] : [] });
}

/** A measure in each row, and a scope in each column. `caps` hold where they are lower. */
export function LimitFields(props: {
  scopes: Scope[];
  stored?: Amounts;
  caps?: Amounts;
  spent?: Spent;
  typed: Typed;
  set: (typed: Typed) => void;
}) {
  const { scopes, spent, typed } = props;
  function field(scope: Scope, measure: Measure) {
    const [key, cap] = [`${scope}.${measure}`, props.caps?.[scope]?.[measure]];
    if (SCOPES[scope].lacks.includes(measure)) return <span key={key} />;
    return (
      <Field
        key={key}
        bare
        label={`${MEASURES[measure]}, ${SCOPES[scope].title.toLowerCase()}`}
        placeholder={measure === "iterations" ? "Default" : "None"}
        hint={cap ? `Policy: ${cap.toLocaleString("en")}` : undefined}
        value={typed[key] ?? props.stored?.[scope]?.[measure]?.toString()}
        set={(text) => props.set({ ...typed, [key]: text })}
      />
    );
  }
  return (
    <fieldset className="limits" aria-label="Limits">
      <div aria-hidden>
        <span />
        {spent && <small>Spent</small>}
        {scopes.map((scope) => (
          <small key={scope}>{SCOPES[scope].title}</small>
        ))}
      </div>
      {(Object.keys(MEASURES) as Measure[]).map((measure) => (
        <div key={measure}>
          <b>{MEASURES[measure]}</b>
          {spent && (
            <span>
              {spentOf(spent, measure) && <span className="unseen">spent: </span>}
              {spentOf(spent, measure)}
            </span>
          )}
          {scopes.map((scope) => field(scope, measure))}
        </div>
      ))}
    </fieldset>
  );
}
