import { Trash2 } from "lucide-react";
import { type Schema, useQuery } from "../api/client";
import { Field } from "../kit/Field";
import { type Part, RESPONSIBILITIES } from "./split";

export function AgentEditor(props: {
  agent: Part;
  others: string[];
  hosts: Schema["ListedHost"][];
  set: (agent: Part | null) => void;
}) {
  const { agent, hosts, set } = props;
  const personas = useQuery("get", "/api/personas").data ?? [];
  const harnesses = hosts.flatMap(({ offer }) => offer.harnesses.filter(({ ready }) => ready));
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
        <Field
          label="Harness"
          options={[["", "Default"], ...new Set(harnesses.map(({ name }) => name))]}
          {...optional("harness")}
        />
        <Field
          label="Model"
          placeholder="Default"
          suggestions={[...new Set(harnesses.flatMap(({ name, models }) => (name === agent.harness ? models : [])))]}
          {...optional("model")}
        />
        <Field label="Host" options={[["", "Any"], ...hosts.map(({ name }) => name)]} {...optional("host")} />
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
          <Field
            label="Persona"
            options={[["", "None"], ...personas.map(({ name }) => name)]}
            {...optional("persona")}
          />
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
    </fieldset>
  );
}
