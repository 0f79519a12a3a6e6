import { Trash2 } from "lucide-react";
import { Button } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { ChoiceFields } from "./ChoiceFields";
import { type Choice, type Choices, useChoices } from "./choices";
import "./composer.css";
import { added, type Part, RESPONSIBILITIES, replaced } from "./split";

export function AgentEditors({
  project,
  agents,
  set,
}: {
  project: string;
  agents: Part[];
  set: (all: Part[]) => void;
}) {
  const choices = useChoices(project);
  return (
    <>
      {agents.map((agent, index) => (
        <AgentEditor
          key={index}
          agent={agent}
          choices={choices}
          others={agents.flatMap((other) => (other === agent ? [] : other.name || []))}
          set={(next) => set(replaced(agents, index, next))}
        />
      ))}
      <div className="row">
        <Button label="Add an agent" run={() => set(added(agents))} />
      </div>
    </>
  );
}

function AgentEditor(props: { agent: Part; others: string[]; choices: Choices; set: (agent: Part | null) => void }) {
  const { agent, choices, set } = props;
  const bound = (name: "name" | "brief" | "responsibility") => ({
    value: agent[name],
    set: (value: string) => set({ ...agent, [name]: value }),
  });
  const optional = (name: "harness" | "model" | "host" | "persona" | "effort" | "permission") => ({
    value: agent[name],
    set: (value: string) => set({ ...agent, [name]: value || null }),
  });
  const after = agent.after ?? [];
  return (
    <fieldset className="card stack" aria-label={`Agent ${agent.name}`}>
      <div className="fields">
        <Field label="Name" {...bound("name")} />
        <Field label="Responsibility" options={RESPONSIBILITIES} {...bound("responsibility")} />
        <Field label="Harness" options={choices.harnesses} {...optional("harness")} />
        <Field label="Model" placeholder="Default" suggestions={choices.models(agent.harness)} {...optional("model")} />
        <Field label="Host" options={[["", "Any"], ...choices.hosts]} {...optional("host")} />
      </div>
      <Field label="Brief" kind="area" rows={2} {...bound("brief")} />
      <div className="row">
        <fieldset className="row grow" aria-label="Waits for">
          {props.others.length > 0 && <small>Waits for</small>}
          {[...new Set(props.others)].map((name) => (
            <Field
              key={name}
              kind="check"
              label={name}
              value={after.includes(name) ? "yes" : ""}
              set={(on) => set({ ...agent, after: on ? [...after, name] : after.filter((each) => each !== name) })}
            />
          ))}
        </fieldset>
        <button type="button" className="plain" aria-label={`Remove ${agent.name}`} onClick={() => set(null)}>
          <Trash2 />
        </button>
      </div>
      <details>
        <summary>Persona, permission and bounds</summary>
        <div className="fields">
          <Field label="Persona" options={[["", "None"], ...choices.personas]} {...optional("persona")} />
          <Field
            label="Permission"
            options={[["", "Default"], "ask", "tool", "unattended"]}
            {...optional("permission")}
          />
          <Field label="Effort" placeholder="Default" {...optional("effort")} />
        </div>
        <Field
          label="Allowed paths"
          kind="area"
          rows={2}
          hint="Gitignore patterns, one on each line."
          value={agent.allowed_paths?.join("\n")}
          set={(text) => set({ ...agent, allowed_paths: text.split("\n") })}
        />
      </details>
      <Rivals rivals={agent.rivals ?? []} choices={choices} set={(rivals) => set({ ...agent, rivals })} />
    </fieldset>
  );
}

/** One alone is no contest, so the first two come and go together. */
function Rivals({ rivals, choices, set }: { rivals: Choice[]; choices: Choices; set: (rivals: Choice[]) => void }) {
  return (
    <details>
      <summary>Rivals{rivals.length > 0 && `: ${rivals.length}`}</summary>
      {rivals.map((rival, index) => (
        <div key={index} className="row rival">
          <ChoiceFields
            label={`Rival ${index + 1}`}
            value={rival}
            choices={choices}
            set={(next) => set(rivals.with(index, next))}
          />
          <button
            type="button"
            className="plain"
            aria-label={`Remove rival ${index + 1}`}
            onClick={() => set(rivals.length > 2 ? rivals.toSpliced(index, 1) : [])}
          >
            <Trash2 />
          </button>
        </div>
      ))}
      <div className="row rival">
        <Button
          label={rivals.length ? "Add a rival" : "Add rivals"}
          run={() => set([...(rivals.length ? rivals : [{}]), {}])}
        />
        <small>Each of 2 to 8 does this step, and you choose one.</small>
      </div>
    </details>
  );
}
