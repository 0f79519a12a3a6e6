import { keepPreviousData } from "@tanstack/react-query";
import { Link } from "@tanstack/react-router";
import { TriangleAlert } from "lucide-react";
import { type Agent, asking, useQuery } from "../api/client";
import { Actions } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { Page } from "../kit/Page";
import { Rows } from "../kit/Rows";
import { Status } from "../kit/Status";
import { cost, counted, matches, spaced } from "../kit/words";
import { agentActions } from "./actions";
import "./agents.css";
import { statusOf, waitsOn } from "./words";

const FIRST = 10;

/** The newest works' come first and at once. The rest are read again only when one of them changes. */
function useAgents(project?: string) {
  const newest = useQuery("get", "/api/agents", asking({ project, limit: FIRST }));
  const works = [...new Set(newest.data?.map(({ work }) => work))];
  const before = works[FIRST - 1];
  const older = useQuery("get", "/api/agents", asking({ project, before, limit: 1000 }), {
    enabled: !!before,
    meta: { lists: true },
    placeholderData: keepPreviousData,
  });
  const rest =
    (before &&
      older.data?.filter((agent) => !works.includes(agent.work) && (project ?? agent.project) === agent.project)) ||
    [];
  return { ...newest, data: newest.data && [...newest.data, ...rest], partial: !!before && !older.data };
}

export function Agents() {
  const [filters, set] = useFilters();
  const query = useAgents(filters.project);
  const all = query.data ?? [];
  const rows = all
    .filter((agent) => (filters.status ?? agent.status) === agent.status && (filters.host ?? agent.host) === agent.host)
    .filter((agent) => matches(filters.q, agent.name, agent.work, agent.title, agent.harness))
    .map((agent) => ({ key: agent.id, agent }));
  const among = (name: "status" | "host", any: string) => {
    const known = [...new Set(all.flatMap((agent) => agent[name] ?? []))].sort();
    const options = known.map((each): [string, string] => [each, name === "status" ? spaced(each) : each]);
    return (
      <Field
        label={name}
        bare
        options={[["", any], ...options]}
        value={filters[name]}
        set={(value) => set({ [name]: value || undefined })}
      />
    );
  };
  const tools = (
    <div className="row">
      <Field label="Search agents" bare placeholder="Search" value={filters.q} set={(q) => set({ q })} />
      {among("status", "Any status")}
      {among("host", "Any host")}
    </div>
  );
  const none = (
    <Empty title="No agent is at work" text="The agents of every open work show here.">
      <Link to="/new" className="button primary">
        New work
      </Link>
    </Empty>
  );
  return (
    <Page
      title="Agents"
      lead={query.data && `${counted(rows.length, "agent")} ${query.partial ? "so far…" : "in open works"}`}
      tools={tools}
      fills
    >
      <Loaded query={query} empty={none}>
        {() => (
          <div className="card flush column">
            <div className="agent-row heading" aria-hidden>
              {["Agent and work", "Status", "Host", "Last action", "Cost", ""].map((name) => (
                <span key={name}>{name}</span>
              ))}
            </div>
            {!rows.length && !query.partial && <Empty title="No agent matches" text="Change the filters above." />}
            <Rows label="Agents" rows={rows} height={() => 57}>
              {({ agent }) => <AgentRow agent={agent} />}
            </Rows>
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function AgentRow({ agent }: { agent: Agent }) {
  return (
    <article className="agent-row" aria-label={agent.name}>
      <Link to={`/works/${agent.work}`} search={{ agent: agent.name }} className="two-lines">
        <strong>{agent.name}</strong>
        <small>{agent.title}</small>
      </Link>
      <div className="two-lines">
        <Status of={statusOf(agent)} />
        {agent.warnings > 0 && (
          <small className="status warn">
            <TriangleAlert />
            {counted(agent.warnings, "warning")}
          </small>
        )}
      </div>
      <div className="two-lines">
        <span>{agent.host ?? "no host yet"}</span>
        <small>{agent.harness}</small>
      </div>
      <div className="two-lines" title={waitsOn(agent)}>
        <span>{agent.last_action}</span>
        <small>{waitsOn(agent)}</small>
      </div>
      <small>{agent.attempt ? cost(agent.usage) : ""}</small>
      <Actions actions={agentActions(agent, agent.project)} shown={1} of={agent.name} />
    </article>
  );
}
