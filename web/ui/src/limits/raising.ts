import { api, at, body, type Schema, type Work } from "../api/client";
import { me } from "../api/queries";
import { offer } from "../kit/actions";
import { ask } from "../kit/Form";
import { toast } from "../kit/Toasts";
import { capital } from "../kit/words";
import { MEASURES, minutesOf, withTyped } from "./measures";

const WHOSE = { agent: "for each agent", work: "for the work", project: "for the project, each month" };

export function raiseActions(work: Work, { scope, limit, unknown, text, by_policy, ...reached }: Schema["Limit"]) {
  // No amount of money settles a cost that is unknown.
  const measure = unknown ? "tokens" : reached.measure;
  async function run({ amount }: { amount: string }) {
    const [typed, path] = [{ [`${scope}.${measure}`]: amount }, at({ work: work.id })];
    const { limits, project } = await body(api.GET("/api/works/{work}/limits", path));
    const policy = project.policy ?? {};
    if (by_policy)
      return api.PUT("/api/projects/{project}/policy", {
        ...at({ project: work.project }),
        body: withTyped(policy, typed),
      });
    const now = await body(api.PUT("/api/works/{work}/limits", { ...path, body: withTyped(limits, typed) }));
    const still = now.reached.find((each) => each.scope === scope && each.measure === reached.measure);
    if (still) toast(`It cannot go on yet: ${still.text}.`);
  }
  const title = unknown ? "Limit the tokens" : "Raise the limit";
  const field = {
    label: `${MEASURES[measure]} ${WHOSE[scope]}`,
    initial: unknown ? "" : `${limit + 1}`,
    required: true,
  };
  if (!unknown && measure !== "iterations") field.initial = `${2 * limit}`;
  // The clock has run on while the work waited, so twice the limit may be past too.
  if (measure === "minutes" && scope === "work") field.initial = `${Math.ceil(minutesOf(work) + limit) + 1}`;
  const intro = `${capital(text)}. Nothing is lost, and the work goes on from where it is.`;
  return offer(
    by_policy ? me().can.administer : work.can.limit,
    `${title}…`,
    () => ask(title, { id: `raise ${work.id} ${text}`, intro, fields: { amount: field }, submit: "Go on", run }),
    { tone: "primary" },
  );
}
