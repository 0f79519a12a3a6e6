import { Link, useNavigate } from "@tanstack/react-router";
import { agentActions, guidance } from "../agents/actions";
import { statusOf, waitsOn } from "../agents/words";
import { type Agent, api, at, body, type Schema, useQuery, type Work } from "../api/client";
import { PlanNotes, PreviewGraph } from "../composer/Plan";
import { type Action, offer, useCommands } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { ask, Form } from "../kit/Form";
import { useFilters } from "../kit/filters";
import { useKept } from "../kit/kept";
import { Empty, Loaded } from "../kit/Loaded";
import { Card } from "../kit/Page";
import { Status } from "../kit/Status";
import { capital, when } from "../kit/words";
import { WorkFrame } from "../work/WorkFrame";
import { type Edit, Editing, editOf } from "./Editing";
import "./plans.css";
import { Comparison, Revision } from "./Revision";

type Shown = Schema["ShownRevision"];

export const PlanPage = () => <WorkFrame>{(work) => <Revisions key={work.id} work={work} />}</WorkFrame>;

function Revisions({ work }: { work: Work }) {
  const query = useQuery("get", "/api/works/{work}/revisions", at({ work: work.id }));
  return <Loaded query={query}>{(revisions) => <Plan work={work} revisions={revisions} />}</Loaded>;
}

function Plan({ work, revisions }: { work: Work; revisions: Shown[] }) {
  const [[filters, set], navigate] = [useFilters(), useNavigate()];
  const stage = work.planning?.stage;
  const [edit, keep] = useKept<Edit | undefined>(`revise ${work.id} ${stage}`, undefined);
  const shown = revisions[Number(filters.revision) - 1] ?? revisions.at(-1);
  const against = revisions.find((each) => each !== shown && `${each.number}` === filters.against);
  const planner = work.agents.find(({ duty }) => duty === stage && stage);
  const open = shown?.kind === stage && shown?.text ? shown : undefined;
  const choose = (revision?: Shown) =>
    set({ revision: revision === revisions.at(-1) ? undefined : revision?.number.toString(), against: undefined });

  async function approve({ number, kind }: Shown) {
    const how = { ...at({ work: work.id }), body: { revision: number } };
    const approval = () => api.POST("/api/works/{work}/plan/approval", how);
    if (kind === "spec") return approval().then(() => choose());
    const plan = await body(api.POST("/api/works/{work}/plan/preview", how));
    const intro = (
      <>
        <PreviewGraph plan={plan} />
        <PlanNotes plan={plan} />
      </>
    );
    const run = () => approval().then(() => navigate({ to: `/works/${work.id}` }));
    ask(`Approve revision ${number}`, { id: "approve", intro, submit: "Approve and start the agents", run }, true);
  }
  const actions: Action[] = edit
    ? []
    : [
        ...(open && open === revisions.at(-1)
          ? offer(work.can.approve_plan, `Approve the ${stage}${stage === "plan" ? "…" : ""}`, () => approve(open), {
              tone: "primary",
            })
          : []),
        ...offer(work.can.revise, open ? "Edit" : `Write the ${stage} yourself`, () =>
          keep(editOf(revisions.length, open)),
        ),
      ];
  useCommands(actions);

  let content = (
    <div className="card">
      <Empty title="Nothing is proposed yet" text="No agent changes a file before you have approved a plan.">
        <Actions actions={actions} />
      </Empty>
    </div>
  );
  if (shown) {
    const others = revisions.flatMap(({ number, kind }): [string, string][] =>
      number === shown.number || kind !== shown.kind ? [] : [[`${number}`, `Changes from revision ${number}`]],
    );
    const compare = others.length > 0 && (
      <Field
        label="Compare with"
        bare
        options={[["", against ? "The revision itself" : "Compare with…"], ...others]}
        value={against?.number.toString()}
        set={(against) => set({ against })}
      />
    );
    content = (
      <Card title={`${capital(shown.kind)}, revision ${shown.number}`} tools={compare}>
        {against ? (
          <Comparison work={work.id} old={against.number} new={shown.number} />
        ) : (
          <Revision revision={shown} />
        )}
      </Card>
    );
  }
  function saved() {
    keep(undefined);
    choose();
  }
  if (edit) content = <Editing work={work} edit={edit} keep={keep} saved={saved} />;
  return (
    <div className="planning">
      <div className="stack">
        {planner && planner.status !== "finished" && <Progress work={work} planner={planner} />}
        {content}
        {shown && actions.length > 0 && (
          <div className="decide">
            <Actions actions={actions} />
          </div>
        )}
      </div>
      <aside className="stack" aria-label="Revisions and the planner">
        {revisions.length > 0 && (
          <Card title="Revisions">
            <div className="revisions">
              {revisions.toReversed().map((each) => (
                <button
                  type="button"
                  key={each.number}
                  className="two-lines"
                  aria-pressed={each === shown && !edit}
                  disabled={!!edit}
                  onClick={() => choose(each)}
                >
                  <strong>
                    {each.number}. {capital(each.kind)} by {each.by}
                  </strong>
                  <small>{when(each.at)}</small>
                  {each.approved_by && <Status of="approve" label={`approved by ${each.approved_by}`} />}
                </button>
              ))}
            </div>
          </Card>
        )}
        {planner && ("guide" in planner.can || "propose" in planner.can) && (
          <Card title="Ask the planner for changes">
            <Form {...guidance(planner, work.project)} />
          </Card>
        )}
      </aside>
    </div>
  );
}

function Progress({ work, planner }: { work: Work; planner: Agent }) {
  const actions = agentActions(planner, work.project).filter(({ key }) => key !== "g");
  const news = waitsOn(planner) || planner.last_action;
  return (
    <Card title="The planner" tools={<Status of={statusOf(planner)} />}>
      {news && <p className="typed">{capital(news)}</p>}
      {planner.error && <pre className="note bad">{planner.error}</pre>}
      <div className="row">
        <Link to={`/works/${work.id}`} className={planner.asks.length ? "button primary" : "button"}>
          {planner.asks.length ? "See what it asks" : "See its activity"}
        </Link>
        <Actions actions={actions} shown={1} of="the planner" />
      </div>
    </Card>
  );
}
