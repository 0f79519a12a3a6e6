import { type Schema, useQuery } from "../api/client";
import { whoOf } from "../composer/choices";
import { Overlaps } from "../composer/Plan";
import type { Part } from "../composer/split";
import { Empty, Loaded } from "../kit/Loaded";
import { Markdown } from "../kit/Markdown";
import { Patch } from "../kit/Patch";
import { Graph } from "../work/Graph";

export function SplitGraph({ agents, overlaps }: { agents: Part[]; overlaps?: Schema["Overlap"][] }) {
  const nodes = agents.map(({ name = "", after = [], responsibility }) => ({
    name,
    after,
    detail: <small>{responsibility}</small>,
  }));
  return <Graph nodes={nodes} clashes={overlaps?.map(({ agents }) => agents)} />;
}

export function Revision({ revision: { text, agents, overlaps } }: { revision: Schema["ShownRevision"] }) {
  if (!text)
    return <Empty title="It cannot be read" text="No host that holds it is online, or you may not see the code." />;
  if (!agents) return <Markdown text={text} />;
  return (
    <>
      <SplitGraph agents={agents} overlaps={overlaps} />
      <Overlaps overlaps={overlaps} />
      {agents.map((agent) => (
        <div key={agent.name} className="part stack tight">
          <div className="row">
            <h3>{agent.name}</h3>
            <span className="tag">{agent.responsibility}</span>
            <small>{settings(agent)}</small>
          </div>
          <p className="typed">{agent.brief}</p>
          {agent.allowed_paths.length > 0 && (
            <small>
              May change <code>{agent.allowed_paths.join(", ")}</code>
            </small>
          )}
        </div>
      ))}
    </>
  );
}

const named = (choice: Parameters<typeof whoOf>[0]) => [whoOf(choice), choice.model].filter(Boolean).join(" ");
const settings = ({ after, host, permission, rivals, ...choice }: Schema["AgentSpec-Output"]) =>
  [
    named(choice),
    host && `on ${host}`,
    permission,
    rivals.length > 0 && `rivals: ${rivals.map((rival) => named(rival) || "default").join(", ")}`,
    after.length > 0 && `waits for ${after.join(", ")}`,
  ]
    .filter(Boolean)
    .join(" · ");

export function Comparison({ work, ...query }: { work: string; old: number; new: number }) {
  return (
    <Loaded query={useQuery("get", "/api/works/{work}/revisions/diff", { params: { path: { work }, query } })}>
      {({ diff }) => (diff ? <Patch text={diff} /> : <Empty title="They are the same" />)}
    </Loaded>
  );
}
