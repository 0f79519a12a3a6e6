import { api, at, type Schema, useQuery } from "../api/client";
import { me } from "../api/queries";
import { offer } from "../kit/actions";
import { Actions, Button } from "../kit/Buttons";
import { ask, confirm } from "../kit/Form";
import { Empty, Loaded } from "../kit/Loaded";
import { Card, Page, Table } from "../kit/Page";
import { firstLine, lines } from "../kit/words";

function edit(old?: Schema["Persona-Output"]) {
  ask(old ? `Edit ${old.name}` : "New persona", {
    id: `persona ${old?.name}`,
    fields: {
      ...(!old && { name: { label: "Name", required: true } }),
      harness: { label: "Harness", initial: old?.harness },
      model: { label: "Model", initial: old?.model },
      effort: { label: "Effort", initial: old?.effort },
      permission: {
        label: "Permission",
        options: [["", "Default"], "ask", "tool", "unattended"],
        initial: old?.permission,
      },
      instructions: { label: "Instructions", kind: "area", initial: old?.instructions },
      mcp: {
        label: "MCP servers",
        kind: "area",
        rows: 2,
        initial: old?.mcp?.join("\n"),
        hint: "Their names on the hosts, one on each line.",
      },
    },
    submit: "Save",
    run({ name, mcp, ...typed }) {
      const body = {
        ...Object.fromEntries(Object.entries(typed).filter(([, value]) => value)),
        mcp: mcp.trim() ? lines(mcp) : null,
      };
      return old
        ? api.PUT("/api/personas/{name}", { ...at({ name: old.name }), body })
        : api.POST("/api/personas", { body: { ...body, name } });
    },
  });
}

export function Personas() {
  const why = me().can.create;
  const remove = (name: string, path: "/api/personas/{name}" | "/api/presets/{name}") =>
    offer(why, "Remove…", () =>
      confirm(`Remove ${name}?`, "Works that use it are not changed.", "Remove", () => api.DELETE(path, at({ name }))),
    );
  return (
    <Page
      title="Personas and presets"
      lead="Settings for one agent, and whole splits, that the team uses again."
      tools={<Button label="New persona" tone="primary" why={why} run={() => edit()} />}
    >
      <Card title="Personas">
        <Loaded
          query={useQuery("get", "/api/personas")}
          empty={<Empty title="No personas yet" text="Make one to give a harness, a model and instructions a name." />}
        >
          {(rows) => (
            <Table
              rows={rows}
              id={({ name }) => name}
              columns={{
                Name: ({ name }) => <strong>{name}</strong>,
                Settings: (each) =>
                  [each.harness, each.model, each.effort, each.permission].filter(Boolean).join(" · "),
                Instructions: ({ instructions }) => <small>{firstLine(instructions ?? "")}</small>,
                "": (each) => (
                  <Actions
                    actions={[...offer(why, "Edit…", () => edit(each)), ...remove(each.name, "/api/personas/{name}")]}
                  />
                ),
              }}
            />
          )}
        </Loaded>
      </Card>
      <Card title="Presets" tools={<small>Save one from the composer.</small>}>
        <Loaded query={useQuery("get", "/api/presets")}>
          {(rows) => (
            <Table
              rows={rows}
              id={({ name }) => name}
              columns={{
                Name: ({ name }) => <strong>{name}</strong>,
                Agents: ({ agents }) => agents.map(({ name }) => name).join(", "),
                "": ({ name, built_in }) =>
                  built_in ? <small>built in</small> : <Actions actions={remove(name, "/api/presets/{name}")} />,
              }}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
