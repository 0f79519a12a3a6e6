import { Link } from "@tanstack/react-router";
import { Asks } from "../agents/Asks";
import { agentActions, guidance, proposalActions } from "../agents/actions";
import { waitsOn } from "../agents/words";
import type { Agent, Work } from "../api/client";
import { useCommands } from "../kit/actions";
import { Actions, Switch } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { Form } from "../kit/Form";
import { useFilters } from "../kit/filters";
import { Empty } from "../kit/Loaded";
import { Status } from "../kit/Status";
import { cost, counted, spaced } from "../kit/words";
import { Checks } from "../review/Checks";
import { Diff } from "../review/Diff";
import { previewActions } from "../review/previewing";
import { NoCode } from "./NoCode";
import { PastDiff, Prompt } from "./Report";
import { useRound } from "./Rounds";
import { Transcript } from "./Transcript";

export function AgentPane({ work, agent, past }: { work: Work; agent: Agent; past: boolean }) {
  const [{ view = "activity", attempt = String(agent.attempt) }, set] = useFilters();
  const actions = agentActions(agent, work.project);
  useCommands(actions.map((action) => ({ ...action, label: `${agent.name}: ${action.label}` })));
  const go = useRound(Infinity);
  const { carries } = agent;
  if (carries) {
    return (
      <Empty title={`It stands for the changes from round ${carries}`} text="The agents of this round build on them.">
        <Actions actions={[{ label: `See round ${carries}`, run: () => void go(carries) }, ...actions]} />
      </Empty>
    );
  }
  if (agent.responsibility === "integration") {
    return (
      <Empty title="The integration agent combines the writers, in order" text={waitsOn(agent)}>
        <Link to={`/works/${work.id}/review`} className="button">
          Integration and review
        </Link>
      </Empty>
    );
  }
  const attempts = agent.attempts.map(({ number, status }): [string, string] => [
    String(number),
    `Attempt ${number}: ${spaced(status)}`,
  ]);
  const url = `/api/agents/${agent.id}/transcript?attempt=${attempt}&follow=true`;
  let content = <Transcript key={url + agent.attempts[Number(attempt) - 1]?.host} url={url} />;
  if (view === "diff") content = past ? <PastDiff agent={agent} /> : <Diff work={work} agent={agent} />;
  if (view === "prompt") content = <Prompt agent={agent} attempt={Number(attempt)} />;
  if (!work.sees_code) content = <NoCode files={agent.files} more={agent.last_action} />;
  if (!agent.attempt) content = <Empty title="It has not started" text={waitsOn(agent)} />;
  if (view === "details") content = <Details agent={agent} />;
  return (
    <section className="column agent" aria-label={`Agent ${agent.name}`}>
      <header className="row bar">
        <Switch
          label="View"
          value={view}
          options={["activity", "diff", "prompt", "details"]}
          set={(view) => set({ view })}
        />
        {attempts.length > 1 && ["activity", "prompt"].includes(view) && (
          <Field label="Attempt" bare options={attempts} value={attempt} set={(attempt) => set({ attempt })} />
        )}
        <span className="grow" />
        <Actions
          actions={[...actions.filter(({ key }) => key !== "g"), ...previewActions(work, agent.name)]}
          shown={2}
          of={agent.name}
        />
      </header>
      {content}
      <footer className="stack tight">
        {agent.error && <pre className="note bad">{agent.error}</pre>}
        <Asks agent={agent} />
        {agent.proposals
          .filter(({ state }) => state === "proposed")
          .map((proposal) => (
            <div key={proposal.id} className="note warn stack tight">
              <p className="typed">
                <b>{proposal.by} proposes:</b> {proposal.text}
              </p>
              <Actions actions={proposalActions(proposal, work.can.steer)} />
            </div>
          ))}
        {agent.guidance.slice(-1).map(({ id, by, text, state }) => (
          <small key={id} className="row">
            <Status of={state ?? ""} />
            <span className="grow clip">
              {by}: {text}
            </span>
          </small>
        ))}
        {("guide" in agent.can || "propose" in agent.can) && <Form {...guidance(agent, work.project)} />}
      </footer>
    </section>
  );
}

function Details({ agent }: { agent: Agent }) {
  const setup = agent.attempts.at(-1)?.setup;
  const facts = {
    Responsibility: agent.responsibility,
    Brief: agent.brief,
    Harness: [agent.harness, setup?.version, setup?.model ?? agent.model].filter(Boolean).join(" · "),
    "Why that harness": agent.routed,
    Host:
      agent.host && `${agent.host}${agent.confined === null ? "" : agent.confined ? ", confined" : ", not confined"}`,
    Account: setup?.account,
    Permission: setup?.permission ?? agent.permission,
    Cost: cost(agent.usage),
    Changed: agent.files !== null && counted(agent.files, "file"),
    "Left out of its checkpoint": agent.omissions?.map(({ path, why }) => `${path}: ${why}`).join("\n"),
    "Last move": agent.move && `to ${agent.move.to}: ${agent.move.reason ?? agent.move.state}`,
    Guidance: agent.guidance.map(({ by, text, state }) => `${by} (${state}): ${text}`).join("\n"),
    Proposals: agent.proposals
      .map(({ by, text, state, reason }) => `${by} (${[state, reason].filter(Boolean).join(": ")}): ${text}`)
      .join("\n"),
    "To work in its copy": `plait open ${agent.work}/${agent.name}`,
  };
  return (
    <div className="details stack">
      <dl>
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd className="typed">{value}</dd>
              </div>
            ),
        )}
      </dl>
      <Checks checks={agent.checks} />
    </div>
  );
}
