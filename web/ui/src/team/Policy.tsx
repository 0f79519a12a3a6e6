import { useState } from "react";
import { api, at, cache, queryOptions, type Schema, useQuery } from "../api/client";
import { me, useProjects } from "../api/queries";
import { Field } from "../kit/Field";
import { Form } from "../kit/Form";
import { useFilters } from "../kit/filters";
import { useKept } from "../kit/kept";
import { Loaded } from "../kit/Loaded";
import { Card } from "../kit/Page";
import { toast } from "../kit/Toasts";
import { LimitFields } from "../limits/LimitFields";
import { type Typed, withTyped } from "../limits/measures";

const ROUTINGS: [Schema["Routing"]["how"] | "", string][] = [
  ["", "The host's default harness"],
  ["fixed", "The first of these"],
  ["fallback", "The first of these that is available"],
  ["fan-out", "All of these, in a room"],
];
const names = (text: string) => text.split(",").flatMap((name) => name.trim() || []);

export function Policy() {
  const [projects, [filters], [chosen, choose]] = [useProjects().data ?? [], useFilters(), useState<string>()];
  const project = chosen ?? filters.project ?? projects[0]?.id;
  if (!project) return null;
  const options = projects.map(({ id, name }): [string, string] => [id, name]);
  return (
    <Card title="Policy" tools={<Field label="Policy of" bare options={options} value={project} set={choose} />}>
      <Terms key={project} project={project} />
    </Card>
  );
}

function Terms({ project }: { project: string }) {
  const path = at({ project });
  const [typed, setTyped] = useKept<Typed>(`policy limits ${project}`, {});
  const allowed = (what: string, now?: string[]) => ({
    label: `Allowed ${what}`,
    initial: now?.join(", "),
    placeholder: "Any",
  });
  return (
    <Loaded query={useQuery("get", "/api/projects/{project}/policy", path)}>
      {({ policy, spent }) => (
        <Form
          id={`policy ${project}`}
          intro={
            <>
              <p className="quiet">
                A work can lower these limits, but not raise them. Months are UTC. Put commas between names; * is a
                wildcard.
              </p>
              <LimitFields
                scopes={["project", "work", "agent"]}
                stored={policy}
                spent={spent}
                typed={typed}
                set={setTyped}
              />
            </>
          }
          fields={{
            harnesses: allowed("harnesses", policy.harnesses),
            models: allowed("models", policy.models),
            hosts: allowed("hosts", policy.hosts),
            how: { label: "A task that names nobody goes to", options: ROUTINGS, initial: policy.routing?.how },
            agents: { label: "These personas or harnesses", initial: policy.routing?.agents.join(", ") },
          }}
          why={me().can.administer}
          submit="Save the policy"
          run={async ({ harnesses, models, hosts, how, agents }) => {
            const body = {
              ...withTyped(policy, typed),
              harnesses: names(harnesses),
              models: names(models),
              hosts: names(hosts),
              routing: how ? { how: how as Schema["Routing"]["how"], agents: names(agents) } : null,
            };
            const { data } = await api.PUT("/api/projects/{project}/policy", { ...path, body });
            cache.setQueryData(queryOptions("get", "/api/projects/{project}/policy", path).queryKey, data);
            setTyped(undefined);
            toast("The policy is saved.");
          }}
        />
      )}
    </Loaded>
  );
}
