import { statusOf, waitsOn } from "../agents/words";
import type { Agent, Work } from "../api/client";
import { useCommands } from "../kit/actions";
import { useFilters } from "../kit/filters";
import { Status } from "../kit/Status";
import { AgentPane } from "./AgentPane";
import { FileTree } from "./FileTree";
import { Graph } from "./Graph";
import { Timeline } from "./Timeline";
import { Warnings } from "./Warnings";
import { WorkFrame } from "./WorkFrame";

export const WorkPage = () => <WorkFrame>{(work) => <Panes work={work} />}</WorkFrame>;

function Panes({ work }: { work: Work }) {
  const [filters, set] = useFilters();
  const index = Math.max(
    0,
    work.agents.findIndex(({ name }) => name === filters.agent),
  );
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
        <AgentPane key={chosen.id} work={work} agent={chosen} />
        <FileTree work={work} agent={chosen} />
      </div>
    </>
  );
}
