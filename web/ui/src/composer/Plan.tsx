import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { TriangleAlert } from "lucide-react";
import { api, body, type Schema } from "../api/client";
import { sleep } from "../api/live";
import { explain } from "../kit/actions";
import { Message } from "../kit/Message";
import { Graph } from "../work/Graph";

/** What the coordinator would make of it. Nothing is created. */
export function usePlan(work: Schema["NewWork"], enabled: boolean) {
  async function queryFn({ signal }: { signal: AbortSignal }) {
    await sleep(150); // the next key cancels it
    return body(api.POST("/api/works/preview", { body: work, signal }));
  }
  return useQuery({ queryKey: ["plan", work], queryFn, enabled, placeholderData: keepPreviousData, gcTime: 0 });
}

export function PlanGraph({ plan }: { plan: ReturnType<typeof usePlan> }) {
  if (plan.error)
    return (
      <p role="alert" className="note warn">
        <Message text={explain(plan.error)} />
      </p>
    );
  if (!plan.data)
    return (
      <p className="loading" role="status">
        Loading…
      </p>
    );
  return <PreviewGraph plan={plan.data} />;
}

export function PreviewGraph({ plan }: { plan: Schema["Preview"] }) {
  const nodes = plan.agents.map((agent) => ({
    ...agent,
    detail: <small>{agent.likely_host ? `${agent.harness} on ${agent.likely_host}` : "combines the writers"}</small>,
  }));
  return <Graph nodes={nodes} clashes={plan.overlaps.map(({ agents }) => agents)} />;
}

export function Overlaps({ overlaps }: { overlaps: Schema["Overlap"][] }) {
  if (!overlaps.length) return null;
  const bound = (pattern: string) => (pattern === "**" ? "any file" : `\`${pattern}\``);
  return (
    <ul className="note warn warnings" aria-label="Overlapping bounds">
      {overlaps.map(({ agents, patterns }) => (
        <li key={agents.join()}>
          <TriangleAlert /> <b>{agents.join(" and ")}</b> run side by side and may change the same files:{" "}
          <Message text={patterns.map((pair) => [...new Set(pair)].map(bound).join(" and ")).join("; ")} />
        </li>
      ))}
    </ul>
  );
}

export function PlanNotes({ plan: { agents, base, overlaps, project_file: file } }: { plan: Schema["Preview"] }) {
  const commands = [
    file.setup,
    ...(file.checks ?? []).map(({ run }) => run),
    file.format,
    file.regenerate,
    file.preview,
  ].filter(Boolean);
  const notes = agents.flatMap(({ name, likely_host, owner, account, needs_consent, unconfined, others, routed }) => [
    routed && `${name}: ${routed}.`,
    (owner || account) &&
      `${name} is billed to ${owner ? `${owner}'s` : "your"} account${account ? ` (${account})` : ""} on ${likely_host}.`,
    needs_consent && `${name} waits until ${owner} agrees.`,
    unconfined && `${name} runs unconfined: ${unconfined}`,
    others.length > 0 &&
      `Agents may also run on ${others.map(({ host, owner }) => `${host} (${owner} pays)`).join(", ")}.`,
  ]);
  return (
    <>
      <Overlaps overlaps={overlaps} />
      <ul className="quiet">
        <li>
          It starts from the commit <code>{base.slice(0, 10)}</code>, without uncommitted edits.
        </li>
        {commands.length > 0 && (
          <li>
            Hosts run these from <code>plait.toml</code>: <code>{commands.join(" · ")}</code>
          </li>
        )}
        {[...new Set(notes)].map((note) => note && <li key={note}>{note}</li>)}
      </ul>
    </>
  );
}
