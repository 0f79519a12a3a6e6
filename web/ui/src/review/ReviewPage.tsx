import { Link } from "@tanstack/react-router";
import { hasEnded, statusOf, waitsOn } from "../agents/words";
import { type Agent, api, at, type Schema, type Work } from "../api/client";
import { offer, useCommands } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { ask } from "../kit/Form";
import { useFilters } from "../kit/filters";
import { Empty } from "../kit/Loaded";
import { Outside } from "../kit/Markdown";
import { Card } from "../kit/Page";
import { Status } from "../kit/Status";
import { counted, spaced } from "../kit/words";
import { NoCode } from "../work/NoCode";
import { Report } from "../work/Report";
import { Verification } from "../work/Rounds";
import { Warnings } from "../work/Warnings";
import { WorkFrame } from "../work/WorkFrame";
import { approveActions, fixActions, publishActions } from "./actions";
import { Checks } from "./Checks";
import { Conflict } from "./Conflict";
import { useChanges } from "./changes";
import { Diff } from "./Diff";
import { previewActions } from "./previewing";
import "./review.css";

export const ReviewPage = () => <WorkFrame>{(work) => <Review work={work} />}</WorkFrame>;

function Review({ work }: { work: Work }) {
  const { result } = work;
  let content = (
    <div className="card flush column">
      <Diff work={work} />
    </div>
  );
  if (!work.sees_code) content = <NoCode files={result.files} />;
  if (!result.commit) {
    content = (
      <Empty
        title="There is no combined result yet"
        text={result.error ?? result.reason ?? "It comes once every writer has finished."}
      >
        <Link to={`/works/${work.id}`} className="button">
          See each agent's diff
        </Link>
      </Empty>
    );
  }
  if (result.conflict) content = <Conflict work={work} conflict={result.conflict} />;
  if (hasEnded(work))
    content = <Empty title={`This work is ${work.status}`} text="Its hosts no longer hold its code." />;
  return (
    <>
      <Warnings work={work} />
      <div className="review">
        <aside className="stack" aria-label="Progress">
          <Decision work={work} />
          <Verification work={work} />
          <Writers work={work} />
          {result.checks.length > 0 && (
            <Card title="Checks">
              <Checks checks={result.checks} />
            </Card>
          )}
          {work.agents
            .filter(({ verdict, left_out, duty }) => verdict && !left_out && duty !== "verify")
            .map((agent) => (
              <Findings key={agent.id} agent={agent} visible={!!work.sees_code && !hasEnded(work)} />
            ))}
        </aside>
        {content}
      </div>
    </>
  );
}

function verdicts({ id, name, can, attempt }: Agent) {
  const judge = (body: Schema["NewVerdict"]) =>
    api.POST("/api/agents/{agent}/verdict", { ...at({ agent: id }), body: { ...body, attempt } });
  const sendBack = () =>
    ask(`Send ${name} back`, {
      id: `back ${id}`,
      fields: { text: { label: "What to change", kind: "area", required: true } },
      submit: "Send back",
      run: ({ text }) => judge({ verdict: "send_back", text }),
    });
  return [
    ...offer(can.judge, `Approve ${name}'s part`, () => judge({ verdict: "approve" })),
    ...offer(can.judge, "Send back…", sendBack),
    ...offer(can.judge, "Reject", () => judge({ verdict: "reject" }), { tone: "danger" }),
  ];
}

function Writers({ work: { id, agents, result } }: { work: Work }) {
  const writers = [
    ...result.order.flatMap((name) => agents.filter((agent) => agent.name === name)),
    ...agents.filter(({ name, left_out }) => left_out && !result.order.includes(name)),
  ];
  const standing = (agent: Agent) =>
    result.combined.includes(agent.name)
      ? "combined"
      : result.conflict?.agent === agent.name
        ? "conflict"
        : statusOf(agent);
  return (
    <Card title="Writers, in order">
      {writers.map((agent) => (
        <div key={agent.id} className="row">
          <Link to={`/works/${id}`} search={{ agent: agent.name, view: "diff" }} className="grow two-lines">
            <strong>{agent.name}</strong>
            <small>
              {agent.carries && `${waitsOn(agent)} `}
              {agent.verdicts
                .filter(({ attempt }) => attempt === agent.attempt)
                .map(({ by, verdict }) => `${by}: ${spaced(verdict)}`)
                .join(", ")}
            </small>
          </Link>
          <Status of={standing(agent)} />
          <Actions actions={verdicts(agent)} shown={0} of={agent.name} />
        </div>
      ))}
    </Card>
  );
}

function Findings({ agent, visible }: { agent: Agent; visible: boolean }) {
  return (
    <Card title={`Findings of ${agent.name}`} tools={<Status of={agent.verdict ?? ""} />}>
      {visible && <Report agent={agent} />}
    </Card>
  );
}

function Decision({ work }: { work: Work }) {
  const { review, publication, result } = work;
  const [{ since }] = useFilters();
  const shown = useChanges(work, undefined, !!since).data;
  const steps = [...approveActions(work, shown), ...publishActions(work)];
  const actions = [
    ...steps.map((step) => ({
      ...step,
      tone: step === steps.find(({ why, tone }) => tone && !why) ? step.tone : undefined,
    })),
    ...fixActions(work),
    ...(result.commit ? previewActions(work) : []),
  ];
  useCommands(actions);
  const approvers = review.approvals.filter(({ outdated }) => !outdated).map(({ by }) => by);
  const accepted = review.acceptance?.outdated ? null : review.acceptance;
  const published = publication?.outdated === false;
  return (
    <Card title="Decision">
      <ol className="steps">
        <li>
          <Status
            of={approvers.length && !review.lacks ? "passed" : "waiting"}
            label={approvers.length ? `Approved by ${approvers.join(", ")}` : "Not approved yet"}
          />
        </li>
        <li>
          <Status
            of={accepted ? "passed" : "waiting"}
            label={accepted ? `Accepted by ${accepted.by}` : "Not accepted yet"}
          />
        </li>
        <li>
          <Status
            of={published ? "passed" : "waiting"}
            label={
              published
                ? `Published to ${publication.branch}`
                : publication
                  ? "An earlier result is published"
                  : "Not published yet"
            }
          />
        </li>
      </ol>
      {publication?.url && (
        <p>
          <Outside url={publication.url}>Pull request {publication.number}</Outside> is {publication.state}
          {publication.failing + publication.comments > 0 &&
            `, with ${counted(publication.failing, "failing check")} and ${counted(publication.comments, "comment")}`}
          .
        </p>
      )}
      {!accepted &&
        [...review.unready, ...review.objections, ...(approvers.length && review.lacks ? [review.lacks] : [])].map(
          (text) => <small key={text}>{text}</small>,
        )}
      {accepted?.override && <small>Overridden: {accepted.override}</small>}
      {actions.length > 0 && <Actions actions={actions} />}
      {result.commit && !result.applied && !hasEnded(work) && (
        <small>
          To try it in your checkout:
          <br />
          <code>plait apply {work.id}</code>
        </small>
      )}
    </Card>
  );
}
