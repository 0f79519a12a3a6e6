import { api, at, type Schema, type Work } from "../api/client";
import { reread } from "../api/live";
import { AgentEditors } from "../composer/AgentEditor";
import { type Part, tidied } from "../composer/split";
import { offer } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { Field, type FieldSpec } from "../kit/Field";
import { Card } from "../kit/Page";
import { lines, points } from "../kit/words";
import { SplitGraph } from "./Revision";

const LIST = "One on each line.";
const SPEC = {
  goals: { label: "Goals", hint: LIST },
  scope: { label: "Scope" },
  criteria: { label: "Acceptance criteria", hint: LIST },
  impact: { label: "Impact" },
  breakdown: { label: "Breakdown", hint: LIST },
} satisfies Record<keyof Schema["Spec"], FieldSpec>;
type Section = keyof typeof SPEC;
const SECTIONS = Object.keys(SPEC) as Section[];

/** `seen` is the latest revision when the edit began. */
export interface Edit {
  seen: number;
  spec: Record<Section, string>;
  agents: Part[];
}

export function editOf(seen: number, from?: Schema["ShownRevision"]): Edit {
  const text = (part: string | string[] = "") =>
    typeof part === "string" ? part : part.map((point) => lines(point).join(" ")).join("\n");
  const spec = Object.fromEntries(SECTIONS.map((name) => [name, text(from?.spec?.[name])]));
  return { seen, spec: spec as Edit["spec"], agents: from?.agents ?? [] };
}

export function Editing(props: { work: Work; edit: Edit; keep: (edit?: Edit) => void; saved: () => void }) {
  const { work, edit, keep } = props;
  const { stage, revisions } = work.planning as Schema["Planning"];
  const overtaken = revisions > edit.seen;
  async function save() {
    const { goals, criteria, breakdown, ...prose } = edit.spec;
    const spec = { ...prose, goals: points(goals), criteria: points(criteria), breakdown: points(breakdown) };
    const content = stage === "spec" ? { spec } : { agents: tidied(edit.agents) };
    await api.POST("/api/works/{work}/revisions", { ...at({ work: work.id }), body: { seen: revisions, ...content } });
    keep({ ...edit, seen: revisions + 1 });
    await reread(work.id); // or the old revision would show for a moment, with its button to approve
    props.saved();
  }
  const bare = stage === "spec" && !(edit.spec.goals.trim() && edit.spec.criteria.trim());
  const lacks = bare ? "A spec needs a goal and an acceptance criterion." : null;
  const why = "revise" in work.can ? (work.can.revise ?? lacks) : "The planner is at work.";
  const actions = [
    ...offer(why, overtaken ? "Save mine after it" : "Save as a new revision", save, { tone: "primary" }),
    { label: "Drop my edits", run: () => keep() },
  ];
  return (
    <div className="composer stack">
      {overtaken && (
        <p className="note warn" role="alert">
          Revision {revisions} came while you were editing.
        </p>
      )}
      {stage === "spec" ? (
        <Card title="Edit the spec">
          {SECTIONS.map((name) => (
            <Field
              key={name}
              {...SPEC[name]}
              kind="area"
              value={edit.spec[name]}
              set={(text) => keep({ ...edit, spec: { ...edit.spec, [name]: text } })}
            />
          ))}
        </Card>
      ) : (
        <>
          <Card title="Edit the plan">
            <SplitGraph agents={edit.agents} />
          </Card>
          <AgentEditors project={work.project} agents={edit.agents} set={(agents) => keep({ ...edit, agents })} />
        </>
      )}
      <div className="decide">
        <Actions actions={actions} />
      </div>
    </div>
  );
}
