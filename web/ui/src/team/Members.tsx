import { api, at, type Schema, useQuery } from "../api/client";
import { me, useProjects } from "../api/queries";
import { offer } from "../kit/actions";
import { Actions, Button } from "../kit/Buttons";
import type { FieldSpec } from "../kit/Field";
import { ask, confirm } from "../kit/Form";
import { Loaded } from "../kit/Loaded";
import { Page, Table } from "../kit/Page";
import { invite, signInElsewhere } from "./inviting";

const ROLES: [Schema["Role"], string][] = [
  ["viewer", "viewer: watches"],
  ["commenter", "commenter: comments and proposes guidance"],
  ["editor", "editor: creates and approves work"],
  ["admin", "admin: manages the team"],
];

const fields = (old?: Schema["Member"]): Record<"role" | "email", FieldSpec> => ({
  role: { label: "Role", options: ROLES, initial: old?.role ?? "editor" },
  email: { label: "Email", initial: old?.email, hint: "Only for signing in with OpenID Connect." },
});

const add = () =>
  ask("Add a member", {
    id: "member",
    fields: { name: { label: "Name", required: true }, ...fields() },
    submit: "Add",
    run: ({ name, role, email }) =>
      api
        .POST("/api/members", { body: { name, role: role as Schema["Role"], email: email || null } })
        .then(() => signInElsewhere(name)),
  });

function memberActions(member: Schema["Member"], projects: Schema["Project"][]) {
  const [why, { name }] = [me().can.administer, member];
  const path = at({ member: name });
  const edit = () =>
    ask(`Edit ${name}`, {
      id: `member ${name}`,
      fields: fields(member),
      submit: "Save",
      run: ({ role, email }) =>
        api.PATCH("/api/members/{member}", { ...path, body: { role: role as Schema["Role"], email } }),
    });
  const remove = () =>
    confirm(
      `Remove ${name}?`,
      "Their tokens and hosts are revoked, and the agents of works that they drive are stopped.",
      "Remove",
      () => api.DELETE("/api/members/{member}", path),
    );
  return [
    ...offer(why, "Edit…", edit),
    ...offer(why, "Make a sign-in link", () => signInElsewhere(name)),
    ...offer(why, "Add a machine of theirs", () => invite({ member: name })),
    ...projects.flatMap(({ id, name: project }) => {
      const allowed = member.allowed.includes(id);
      const change = () =>
        (allowed ? api.DELETE : api.PUT)("/api/members/{member}/code/{project}", at({ member: name, project: id }));
      return allowed || !member.linked.includes(id)
        ? offer(why, `${allowed ? "Stop showing" : "Show"} them the code of ${project}`, change)
        : [];
    }),
    ...offer(why, "Remove…", remove, { tone: "danger" }),
  ];
}

export function Members() {
  const projects = useProjects().data ?? [];
  return (
    <Page
      title="Members"
      lead={`The team ${me().team.name}.`}
      tools={<Button label="Add a member" tone="primary" why={me().can.administer} run={add} />}
    >
      <Loaded query={useQuery("get", "/api/members")}>
        {(rows) => (
          <div className="card">
            <Table
              rows={rows.filter(({ removed }) => !removed)}
              id={({ id }) => id}
              columns={{
                Member: ({ name, email }) => (
                  <span className="two-lines">
                    <strong>{name}</strong>
                    <small>{email}</small>
                  </span>
                ),
                Role: ({ role }) => role,
                "Sees the code of": ({ allowed, linked }) =>
                  projects.flatMap(({ id, name }) => ([...allowed, ...linked].includes(id) ? name : [])).join(", ") ||
                  "no project",
                "": (member) => <Actions actions={memberActions(member, projects)} shown={1} of={member.name} />,
              }}
            />
          </div>
        )}
      </Loaded>
    </Page>
  );
}
