import { statusOf, waitsOn } from "../agents/words";
import { type Agent, useQuery, type Work } from "../api/client";
import { useCommands } from "../kit/actions";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { Status } from "../kit/Status";
import { AgentPane } from "./AgentPane";
import { FileTree } from "./FileTree";
import { Graph } from "./Graph";
import { Rounds, Verification } from "./Rounds";
import { Timeline } from "./Timeline";
import { Warnings } from "./Warnings";
import { WorkFrame } from "./WorkFrame";

export const WorkPage = () => <WorkFrame>{(work) => <Round latest={work} />}</WorkFrame>;

function Round({ latest }: { latest: Work }) {
  const round = Number(useFilters()[0].round);
  const past = round < latest.round.number;
  const params = { path: { work: latest.id }, query: { round } };
  const placeholderData = (before?: Work) => before ?? latest; // so that the buttons keep their focus
  const earlier = useQuery("get", "/api/works/{work}", { params }, { enabled: past, placeholderData });
  return (
    <Loaded query={past ? earlier : { ...earlier, data: latest, error: null }}>
      {(found) => {
        const work = { ...found, sees_code: latest.sees_code };
        return (
          <>
            {latest.round.number > 1 && <Rounds round={work.round} latest={latest.round.number} />}
            <Verification work={work} />
            {work.agents.length ? (
              <Panes work={work} past={work.round.number < latest.round.number} />
            ) : (
              <Empty title="No agent has been asked yet" />
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Panes({ work, past }: { work: Work; past: boolean }) {
  const [filters, set] = useFilters();
  const named = work.agents.findIndex(({ name }) => name === filters.agent);
  const index =
    named < 0
      ? Math.max(
          0,
          work.agents.findIndex(({ carries }) => !carries),
        )
      : named;
  const chosen = work.agents[index] as Agent;
  const choose = (agent?: string) => agent && set({ agent, attempt: undefined, file: undefined });
  useCommands([
    { label: "Next agent", key: "]", run: () => choose(work.agents[index + 1]?.name) },
    { label: "Previous agent", key: "[", run: () => choose(work.agents[index - 1]?.name) },
  ]);
  const nodes = work.agents.map((agent) => ({ ...agent, detail: <Status of={statusOf(agent)} /> }));
  return (
    <>
      <div className="overview card">
        <Graph nodes={nodes} clashes={work.warnings.map(({ agents }) => agents)} chosen={chosen.name} choose={choose} />
        <Timeline work={work} />
      </div>
      <Warnings work={work} />
      <div className="panes card flush">
        <nav aria-label="The work's agents" className="roster">
          {work.agents.map((agent) => (
            <button
              type="button"
              key={agent.id}
              title={agent.name}
              className="two-lines"
              aria-pressed={agent === chosen}
              onClick={() => choose(agent.name)}
            >
              <strong>{agent.name}</strong>
              <Status of={statusOf(agent)} />
              <small>
                {agent.proposals.some(({ state }) => state === "proposed")
                  ? "guidance is proposed"
                  : waitsOn(agent) || agent.last_action}
              </small>
            </button>
          ))}
        </nav>
        <AgentPane key={chosen.id} work={work} agent={chosen} past={past} />
        {!past && <FileTree work={work} agent={chosen} />}
      </div>
    </>
  );
}
