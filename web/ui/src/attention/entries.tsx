import { agentActions, askActions, guidance, proposalActions } from "../agents/actions";
import { type Agent, api, at, cache, type Schema, type Work } from "../api/client";
import { hostsQuery } from "../api/queries";
import { type Action, offer } from "../kit/actions";
import { ask, confirm } from "../kit/Form";
import { raiseActions } from "../limits/raising";
import { fixActions, publishActions, resolveActions } from "../review/actions";
import { handOverActions } from "../work/actions";

export type Entry = Schema["Attention"];

const TITLES: Record<Entry["kind"], string> = {
  approval: "@ asks for approval",
  question: "@ has a question",
  consent: "May @ run on your host?",
  identity: "A host's identity has changed",
  offer: "You are asked to drive a work",
  budget: "A limit is reached",
  spec: "A spec awaits approval",
  plan: "A plan awaits approval",
  choice: "A rival is to be chosen",
  suggestion: "A question is suggested in a room",
  conflict: "Integration stopped at @",
  would_conflict: "A conflict is coming",
  out_of_bounds: "@ is out of bounds",
  failed: "@ failed",
  check: "A check fails",
  changes: "@ asks for changes",
  forge: "The pull request has feedback",
  lost: "@ was lost",
  stranded: "No host can run @",
  proposal: "Guidance is proposed for @",
  stalled: "@ has stalled",
  unreachable: "@ cannot reach its model",
  limit: "@ has reached a usage limit",
  undelivered: "Guidance did not reach @",
  open: "The files of @ are open",
  paused: "@ is paused",
  stopped: "@ is stopped",
  review: "A result awaits review",
  publish: "A result is ready to go on",
  forgotten: "A result is still waiting",
};

export const title = ({ kind, agent }: Entry) => TITLES[kind].split("@").join(agent ?? "");
export const identity = ({ work, kind, agent, about, command, reason }: Entry) =>
  [work, kind, agent, about, command, kind === "budget" && reason].join(" ");

const IN_REVIEW = ["check", "changes", "forge", "review", "publish", "forgotten"];

/** The page on which it is settled, if that is not the work's own, and the words that lead there. */
export function elsewhere({ kind, work }: Entry): [string, string] | undefined {
  if (kind === "spec" || kind === "plan") return [`/works/${work}/plan`, `Read the ${kind}`];
  if (kind === "choice") return [`/works/${work}/rivals`, "Compare the rivals"];
  if (kind === "suggestion") return [`/rooms/${work}`, "Open the room"];
  if (kind === "conflict") return [`/works/${work}/review`, "See both sides"];
  return IN_REVIEW.includes(kind) ? [`/works/${work}/review`, "Review"] : undefined;
}

/** What settles the entry without leaving the page. */
export function settling(entry: Entry, work: Work): Action[] {
  const agent = work.agents.find(({ name }) => name === entry.agent);
  const asked = agent?.asks.find(({ id }) => id === entry.about);
  const proposal = agent?.proposals.find(({ id }) => id === entry.about);
  if (agent && asked) return askActions(agent, asked);
  if (proposal) return proposalActions(proposal, work.can.steer);
  if (entry.choices.length) return entry.choices.flatMap((choice) => chosen(choice, work));
  switch (entry.kind) {
    case "consent":
      return (agent?.asked ?? []).filter(({ host }) => host === entry.about).flatMap((host) => consenting(work, host));
    case "budget":
      return work.reached.filter(({ text }) => text === entry.reason).flatMap((limit) => raiseActions(work, limit));
    case "offer":
      return handOverActions(work);
    case "conflict":
      return resolveActions(work);
    case "check":
    case "changes":
    case "forge":
      return fixActions(work);
    case "publish":
      return publishActions(work);
    // The entry can be ahead of its work, and Stop must not stand where Allow is about to.
    case "approval":
    case "question":
    case "proposal":
    case "spec":
    case "plan":
    case "choice":
    case "suggestion":
    case "review":
    case "forgotten":
    case "open":
      return [];
    default:
      // Guidance is the way on only where some did not arrive.
      return (agent ? agentActions(agent, work.project) : []).filter(
        ({ key }) => key !== "g" || entry.kind === "undelivered",
      );
  }
}

function chosen({ action, after, agent: id }: Schema["WayOn"], work: Work): Action[] {
  const agent = work.agents.find((each) => each.id === id) as Agent;
  const path = at({ agent: id });
  if (action === "guide")
    return offer(work.can.steer, `Guide ${agent.name}`, () =>
      ask(`Guide ${agent.name}`, guidance(agent, work.project)),
    );
  if (action === "pause")
    return offer(agent.can.pause, `Pause ${agent.name}`, () => api.POST("/api/agents/{agent}/pause", path));
  const defer = () => api.POST("/api/agents/{agent}/defer", { ...path, body: { after: after ?? "" } });
  return offer(work.can.steer, `Make ${agent.name} wait for ${after}`, defer);
}

function consenting(work: Work, { host, confined }: Schema["Asked"]): Action[] {
  async function say(body: Schema["ConsentChange"]) {
    const named = (await cache.fetchQuery(hostsQuery)).find(({ name, revoked }) => name === host && !revoked);
    await api.POST("/api/hosts/{host}/consent", { ...at({ host: named?.id ?? host }), body });
  }
  const warning = `${host} cannot confine agents. Those of ${work.driver} could read and change all that you can there.`;
  const agree = (body: Partial<Schema["ConsentChange"]>) => () =>
    confined
      ? say({ agree: true, ...body })
      : confirm("Run it unconfined?", warning, "Agree", () => say({ agree: true, unconfined: true, ...body }));
  return [
    { label: "Agree for this work", tone: "primary", run: agree({ work: work.id }) },
    { label: "Refuse", run: () => say({ agree: false, work: work.id }) },
    { label: `Always for ${work.driver} in this project`, run: agree({ member: work.driver, project: work.project }) },
  ];
}
