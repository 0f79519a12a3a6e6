import { useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { api, at, body, cache, queryOptions, type Schema, useQuery } from "../api/client";
import { me, ownHost, useProjects } from "../api/queries";
import { Attaching, useUploading } from "../kit/Attaching";
import { type Action, offer, useCommands } from "../kit/actions";
import { Actions, Button, Copyable } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { ask, confirm } from "../kit/Form";
import { useFilters } from "../kit/filters";
import { useKept } from "../kit/kept";
import { Empty, Loaded } from "../kit/Loaded";
import { Card, Page } from "../kit/Page";
import { toast } from "../kit/Toasts";
import { when } from "../kit/words";
import { AgentEditors } from "./AgentEditor";
import { chosen, useChoices } from "./choices";
import { Oversight, useOversight } from "./Oversight";
import "./composer.css";
import { PlanGraph, PlanNotes, usePlan } from "./Plan";
import { type Composition, tidied } from "./split";

export function Composer() {
  const [{ draft: id }] = useFilters();
  const draft = useQuery("get", "/api/drafts/{draft}", at({ draft: id ?? "" }), { enabled: !!id });
  const none = (
    <Empty title="No project is linked yet" text="Run this in a checkout of your repository.">
      <Copyable text="plait link" />
    </Empty>
  );
  return (
    <Page title={id ? "Draft" : "New work"} lead="Nothing exists or runs before you create it.">
      <Loaded query={useProjects()} empty={none}>
        {(projects) =>
          id ? (
            <Loaded query={draft}>{(draft) => <Editor projects={projects} draft={draft} />}</Loaded>
          ) : (
            <Editor projects={projects} />
          )
        }
      </Loaded>
    </Page>
  );
}

const presetsQuery = queryOptions("get", "/api/presets");

function Editor({ projects, draft }: { projects: Schema["Project"][]; draft?: Schema["Draft"] }) {
  const [[filters, setFilters], navigate] = [useFilters(), useNavigate()];
  const saved: Composition = draft
    ? { ...draft, branch: draft.branch ?? "", files: draft.attachments }
    : { project: filters.project ?? projects[0]?.id ?? "", request: "", branch: "", agents: [], files: [] };
  const [now, keep] = useKept(`compose ${draft?.id ?? "new"}`, saved);
  const set = (change: Partial<Composition>) => keep((now) => ({ ...now, ...change }));
  const { project, request, agents } = now;
  const [choices, oversight] = [useChoices(project), useOversight()];
  const presets = useQuery("get", "/api/presets").data ?? [];

  const shared = { project, request, branch: now.branch || null, attachments: now.files.map(({ id }) => id) };
  // Words do not change the graph, so it is drawn before they are written.
  const plan = usePlan(
    {
      project,
      request: "…",
      branch: shared.branch,
      supervision: oversight.supervision && { verifier: oversight.supervision.verifier },
      team: { agents: tidied(agents).map((agent) => ({ ...agent, brief: "…" })) },
    },
    agents.length > 0,
  );
  const [key] = useState(() => crypto.randomUUID());

  async function startFrom(name: string) {
    set({ agents: (await cache.fetchQuery(presetsQuery)).find((preset) => preset.name === name)?.agents ?? [] });
  }
  async function create(split: Partial<Schema["NewWork"]>) {
    const work = { ...shared, ...split, ...oversight.sent(), draft: draft?.id };
    const { id } = await body(api.POST("/api/works", { body: work, headers: { "Idempotency-Key": key } }));
    await navigate({ to: `/works/${id}${split.plan ? "/plan" : ""}` });
    keep(undefined);
    oversight.keep(undefined);
  }
  const run = () =>
    create({ base: plan.data?.base, project_file: plan.data?.project_file, team: { agents: tidied(agents) } });
  const propose = () =>
    ask("Propose a split", {
      id: "propose",
      intro: `A planner reads the repository and proposes agents${agents.length ? ", in place of those here" : ""}. None of them starts before you approve.`,
      fields: {
        planner: { label: "Planner", options: choices.who },
        model: { label: "Planner's model", placeholder: "Default" },
        workers: { label: "The planned agents run with", options: choices.who },
        spec: {
          label: "Write a spec first",
          kind: "check",
          hint: "Goals, scope and criteria, with an approval of their own.",
        },
      },
      submit: "Start the planner",
      run: ({ planner, model, workers, spec }) =>
        create({ ...chosen(workers), plan: { planner: chosen(planner, model), spec: !!spec } }),
    });
  async function save(version = now.version) {
    const content = { ...shared, agents };
    const kept = await body(
      draft
        ? api.PUT("/api/drafts/{draft}", { ...at({ draft: draft.id }), body: { ...content, version: version ?? 0 } })
        : api.POST("/api/drafts", { body: content }),
    );
    cache.setQueryData(queryOptions("get", "/api/drafts/{draft}", at({ draft: kept.id })).queryKey, kept);
    keep((latest) => (latest === now || !draft ? undefined : { ...latest, version: kept.version }));
    setFilters({ draft: kept.id });
    toast("The draft is saved. Teammates can edit it.");
  }
  const savePreset = () =>
    ask("Save the split as a preset", {
      id: "preset",
      fields: { name: { label: "Name", required: true } },
      submit: "Save",
      run: (path) => api.PUT("/api/presets/{name}", { ...at(path), body: { agents: tidied(agents) } }),
    });
  const fromIssue = () =>
    ask("Start from an issue", {
      id: "issue",
      fields: { url: { label: "The issue's URL", required: true } },
      submit: "Read it",
      async run({ url }) {
        const found = await body(
          api.POST("/api/projects/{project}/issue", {
            ...at({ project }),
            body: { url, host: (await ownHost(project))[0]?.id ?? "" },
          }),
        );
        set({ request: `${request}\n\n${found.request}`.trim() });
      },
    });
  const remove = (id: string) => () =>
    confirm("Delete this draft?", "It goes for the whole team.", "Delete", () =>
      api.DELETE("/api/drafts/{draft}", at({ draft: id })).then(() => navigate({ to: "/works" })),
    );

  const uploading = useUploading();
  const may = me().can.create ?? uploading;
  const unplanned = plan.error
    ? "The split cannot run as it is."
    : plan.isPlaceholderData || !plan.data
      ? "The split is still being checked."
      : null;
  const unwritten = request.trim() ? null : "Write the request first.";
  const proposing = offer(may ?? unwritten, "Propose a split…", propose);
  const actions: Action[] = [
    ...(agents.length
      ? offer(may ?? unwritten ?? unplanned, "Create Work and Agents", run, {
          tone: "primary",
        })
      : [
          ...offer(may, "Run as Several Agents…", () => startFrom("implement-test-review"), { tone: "primary" }),
          ...offer(may, "Run as One Agent…", () => startFrom("solo")),
          ...proposing,
        ]),
    ...offer(may, "Save as Draft", () => save()),
    ...(agents.length ? [...offer(may, "Save as Preset…", savePreset), ...proposing] : []),
    ...offer(may, "Start from an issue…", fromIssue),
    ...(draft ? offer(may, "Delete the draft…", remove(draft.id), { tone: "danger" }) : []),
  ];
  useCommands(actions);
  return (
    <div className="composer stack">
      {draft && draft.version !== now.version && (
        <div className="note warn row" role="alert">
          <span className="grow">
            {draft.edited_by} saved this draft at {when(draft.updated_at)}, while you were editing.
          </span>
          <Button label="Use theirs" run={() => keep(undefined)} />
          <Button label="Save mine over it" run={() => save(draft.version)} />
        </div>
      )}
      <div className="card stack">
        <Attaching
          project={project}
          files={now.files}
          set={(change) => keep((now) => ({ ...now, files: change(now.files) }))}
        >
          <Field
            label="Request"
            kind="area"
            rows={agents.length ? 3 : 7}
            placeholder="What should be done?"
            value={request}
            set={(request) => set({ request })}
          />
        </Attaching>
        <div className="fields">
          <Field
            label="In the project"
            options={projects.map(({ id, name }) => [id, name])}
            value={project}
            set={(project) => set({ project, files: [] })}
          />
          <Field label="Branch" placeholder="Automatic" value={now.branch} set={(branch) => set({ branch })} />
          {agents.length > 0 && (
            <Field
              label="Start over from a preset"
              options={[["", "Choose…"], ...presets.map(({ name }) => name)]}
              set={startFrom}
            />
          )}
        </div>
      </div>
      {agents.length > 0 && (
        <div className="card plan">
          <PlanGraph plan={plan} />
        </div>
      )}
      {agents.length > 0 && <AgentEditors project={project} agents={agents} set={(agents) => set({ agents })} />}
      <Oversight project={project} />
      {agents.length > 0 && plan.data && (
        <Card title="Before you create it">
          <PlanNotes plan={plan.data} />
        </Card>
      )}
      <div className="decide">
        <Actions actions={actions} shown={agents.length ? 3 : 4} of="this request" />
      </div>
    </div>
  );
}
