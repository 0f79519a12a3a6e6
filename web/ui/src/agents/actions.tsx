import { type Agent, api, at, cache, type Schema } from "../api/client";
import { hostsQuery, ownHost } from "../api/queries";
import { type Action, offer } from "../kit/actions";
import { ask } from "../kit/Form";

export function guidance(agent: Agent, project: string) {
  const proposes = "propose" in agent.can;
  return {
    id: `guide ${agent.id}`,
    attach: project,
    why: proposes ? agent.can.propose : agent.can.guide,
    submit: proposes ? "Propose" : "Send",
    fields: {
      text: {
        label: `Guidance for ${agent.name}`,
        kind: "area",
        bare: true,
        required: true,
        rows: 2,
        placeholder: proposes ? `Propose guidance for ${agent.name}. The driver decides.` : `Guide ${agent.name}`,
      },
    } as const,
    run: ({ text }: { text: string }, attachments: string[]) =>
      api.POST("/api/agents/{agent}/guide", { ...at({ agent: agent.id }), body: { text, attachments } }),
  };
}

async function hostNames(but?: string | null) {
  const hosts = await cache.fetchQuery(hostsQuery);
  return hosts.filter((host) => !host.revoked && host.name !== but).map((host) => host.name);
}

export function agentActions(agent: Agent, project: string): Action[] {
  const { can, name } = agent;
  const path = at({ agent: agent.id });
  const start = (body: Schema["StartAgain"]) => api.POST("/api/agents/{agent}/start", { ...path, body });
  const guide = () => ask(`Guide ${name}`, guidance(agent, project));

  async function move() {
    const options = await hostNames(agent.host);
    ask(`Move ${name}`, {
      id: `move ${agent.id}`,
      intro: "It goes on there with its files and its conversation. If the move fails, it goes on where it is.",
      fields: { host: { label: "Host", options, initial: options[0] } },
      submit: "Move",
      run: (body) => api.POST("/api/agents/{agent}/move", { ...path, body }),
    });
  }

  async function startDifferently() {
    ask(`Start ${name} again`, {
      id: `start ${agent.id}`,
      fields: {
        host: { label: "Host", options: [["", "As before"], ...(await hostNames())] },
        harness: { label: "Harness", placeholder: agent.harness ?? "" },
        model: { label: "Model", placeholder: agent.model ?? "" },
        fresh: { label: "Without its last checkpoint and its conversation", kind: "check" },
      },
      submit: "Start Again",
      run: ({ host, harness, model, fresh }) =>
        start({ host: host || undefined, harness: harness || undefined, model: model || undefined, fresh: !!fresh }),
    });
  }

  return [
    ...offer(can.resume, "Resume", () => api.POST("/api/agents/{agent}/resume", path), { key: "p" }),
    ...offer(can.guide, "Guide", guide, { key: "g" }),
    ...offer(can.propose, "Propose guidance", guide, { key: "g" }),
    ...offer(can.start, "Start Again", () => start({})),
    ...offer(can.pause, "Pause", () => api.POST("/api/agents/{agent}/pause", path), { key: "p" }),
    ...offer(can.stop, "Stop", () => api.POST("/api/agents/{agent}/stop", path)),
    ...offer(can.start_here, "Start on my host", async () => start({ host: (await ownHost(project))[0]?.id })),
    ...offer(can.move, "Move", move),
    ...offer(can.start, "Start differently…", startDifferently),
  ];
}

export function askActions(agent: Agent, { id, kind, options, like, text }: Schema["Ask"]): Action[] {
  const path = at({ agent: agent.id });
  const answer = (text: string) => api.POST("/api/agents/{agent}/answer", { ...path, body: { id, text } });
  const allow = (always: boolean) => api.POST("/api/agents/{agent}/allow", { ...path, body: { id, always } });
  const deny = (reason = "") => api.POST("/api/agents/{agent}/deny", { ...path, body: { id, reason } });
  const inWords = (title: string, label: string, submit: string, run: (text: string) => Promise<unknown>) => () =>
    ask(title, {
      id: `ask ${agent.id} ${id}`,
      intro: text,
      submit,
      fields: { words: { label, kind: "area", required: true } },
      run: ({ words }) => run(words),
    });
  if (kind === "question") {
    return [
      ...options.flatMap((option) => offer(agent.can.answer, option, () => answer(option))),
      ...offer(agent.can.answer, "Answer…", inWords(`Answer ${agent.name}`, "Answer", "Send", answer), {
        tone: "primary",
        key: "a",
      }),
    ];
  }
  return [
    ...offer(agent.can.allow, "Allow", () => allow(false), { tone: "primary", key: "a" }),
    ...offer(agent.can.deny, "Deny", deny, { key: "d" }),
    ...offer(agent.can.deny, "Deny with a reason…", inWords(`Deny ${agent.name}`, "Reason", "Deny", deny)),
    ...(like ? offer(agent.can.always, `Always allow ${like}`, () => allow(true)) : []),
  ];
}

export function proposalActions({ id, text }: Schema["Proposal"], why: string | null | undefined): Action[] {
  const path = at({ proposal: id });
  const accept = (body: { text?: string }) => api.POST("/api/proposals/{proposal}/accept", { ...path, body });
  const edit = () =>
    ask("Edit the proposal", {
      id,
      fields: { text: { label: "Guidance", kind: "area", initial: text, required: true } },
      submit: "Accept",
      run: accept,
    });
  const decline = () =>
    ask("Decline the proposal", {
      id: `decline ${id}`,
      fields: { reason: { label: "Reason", hint: "Optional. Its author sees it." } },
      submit: "Decline",
      run: ({ reason }) => api.POST("/api/proposals/{proposal}/decline", { ...path, body: { reason: reason || null } }),
    });
  return [
    ...offer(why, "Accept", () => accept({}), { tone: "primary", key: "a" }),
    ...offer(why, "Edit…", edit),
    ...offer(why, "Decline…", decline, { key: "d" }),
  ];
}
