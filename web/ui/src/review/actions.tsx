import { api, at, body, type Schema, type Work } from "../api/client";
import { ownHost } from "../api/queries";
import { type Action, offer } from "../kit/actions";
import { ask } from "../kit/Form";
import { toast } from "../kit/Toasts";
import { counted, lines } from "../kit/words";

export function resolveActions(work: Work): Action[] {
  const { can, result } = work;
  const writer = result.conflict?.agent;
  const resolve = (body: Schema["Resolution"]) =>
    api.POST("/api/works/{work}/resolution", { ...at({ work: work.id }), body });
  const reorder = () =>
    ask("Change the order", {
      id: `order ${work.id}`,
      fields: {
        order: { label: "Writers, one on each line", kind: "area", rows: 8, initial: result.order.join("\n") },
      },
      submit: "Combine again",
      run: ({ order }) => resolve({ order: lines(order) }),
    });
  return [
    ...offer(can.regenerate, "Regenerate the lock files", () => resolve({ regenerate: true }), { tone: "primary" }),
    ...offer(can.resolve, `Have ${writer} redo it`, () => resolve({ redo: writer })),
    ...offer(can.resolve, `Leave ${writer} out`, () => resolve({ skip: writer })),
    ...offer(can.resolve, "Change the order…", reorder),
  ];
}

export function fixActions({ id, can }: Work): Action[] {
  const path = at({ work: id });
  return [
    ...offer(can.fix, "Send to the writers to fix", () => api.POST("/api/works/{work}/fix", path), { tone: "primary" }),
    ...offer(can.retry, "Run again what failed", () => api.POST("/api/works/{work}/checks", path)),
  ];
}

export function markSeen(work: string, { start, commit }: Schema["Changes"], agent?: string) {
  return api.PUT("/api/works/{work}/looked", { ...at({ work }), body: { agent, start, commit } });
}

/** Of the diff that is on the page. The coordinator refuses it if there is a newer one. */
export function approveActions({ id, can }: Work, shown?: Schema["Changes"]): Action[] {
  const path = at({ work: id });
  async function approve() {
    if (!shown) return;
    await markSeen(id, shown);
    await api.PUT("/api/works/{work}/approval", { ...path, body: { commit: shown.commit } });
  }
  const why = can.approve === null && !shown ? "The diff is not on the page." : can.approve;
  return [
    ...offer(why, "Approve", approve, { tone: "primary" }),
    ...offer(can.unapprove, "Withdraw approval", () => api.DELETE("/api/works/{work}/approval", path)),
  ];
}

function acceptActions({ id, can, review, result }: Work): Action[] {
  const accept = (override?: string) =>
    api.PUT("/api/works/{work}/acceptance", { ...at({ work: id }), body: { commit: result.commit ?? "", override } });
  const overriding = () =>
    ask("Accept all the same?", {
      id: `override ${id}`,
      intro: (
        <ul>
          {review.objections.map((each) => (
            <li key={each}>{each}</li>
          ))}
        </ul>
      ),
      fields: {
        reason: { label: "Why", kind: "area", required: true, hint: "It goes on record, and in the pull request." },
      },
      submit: "Override and accept",
      tone: "danger",
      run: ({ reason }) => accept(reason),
    });
  const why = can.accept === null ? (review.unready[0] ?? review.lacks) : can.accept;
  return offer(why, "Accept", review.objections.length ? overriding : accept, { tone: "primary" });
}

export function publishActions(work: Work): Action[] {
  const label = work.publication ? "Publish again…" : "Publish…";
  const tone = work.publication && !work.publication.outdated ? undefined : "primary";
  return [...acceptActions(work), ...offer(work.can.publish, label, () => publish(work), { tone })];
}

export const hostFor = async (work: Work) => (await ownHost(work.project))[0]?.id ?? "";

async function publish(work: Work) {
  const [path, host, commit] = [at({ work: work.id }), await hostFor(work), work.result.commit];
  const plan = await body(api.POST("/api/works/{work}/publication/plan", { ...path, body: { host } }));
  const unpushed = `Also push ${counted(plan.unpushed.length, "commit")} of the base that the remote lacks`;
  ask("Publish as one pull request", {
    id: `publish ${work.id} ${commit}`,
    intro: (
      <>
        <p>
          Your host pushes <code>{plan.branch}</code> to <b>{plan.head_repository}</b> as{" "}
          <b>{plan.account ?? "git's own account"}</b>, for <code>{plan.target}</code> of {plan.repository}.
        </p>
        {plan.behind > 0 && (
          <p className="note warn">
            The target has gained {counted(plan.behind, "commit")}, and conflicts in{" "}
            {counted(plan.conflicts.length, "file")}.
          </p>
        )}
      </>
    ),
    fields: {
      title: { label: "Title", initial: plan.title, required: true },
      text: { label: "Description", kind: "area", rows: 9, initial: plan.body },
      draft: { label: "As a draft", kind: "check" },
      ...(plan.unpushed.length > 0 && {
        unpushed: {
          label: unpushed,
          kind: "check",
          required: true,
          hint: plan.unpushed.slice(0, 20).join("\n"),
        } as const,
      }),
    },
    submit: "Publish",
    async run({ title, text, draft, unpushed }) {
      const how = {
        host,
        commit,
        title,
        body: text === plan.body ? null : text,
        draft: draft ? true : null,
        with_unpushed: !!unpushed,
      };
      toast((await body(api.PUT("/api/works/{work}/publication", { ...path, body: how }))).todo || "It is published.");
    },
  });
}
