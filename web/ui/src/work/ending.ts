// What is done with a work whose agents have ended.
import { api, at, send, type Work } from "../api/client";
import { type Choices, chosen } from "../composer/choices";
import { offer } from "../kit/actions";
import { ask } from "../kit/Form";

export const handOffActions = (work: Work, choices: Choices) =>
  offer(work.can.hand_off, "Continue with…", () =>
    ask("Continue with another agent", {
      id: `hand off ${work.id}`,
      intro: "It gets the files, the goal, the decisions and what is left, but no transcript.",
      fields: {
        text: { label: "What is to be done now", kind: "area", placeholder: "Finish the request" },
        who: { label: "Harness or persona", options: choices.who },
        model: { label: "Model", placeholder: "Default" },
      },
      submit: "Continue",
      run: ({ text, who, model }) =>
        api.POST("/api/works/{work}/hand-off", {
          ...at({ work: work.id }),
          body: { ...chosen(who, model), text: text.trim() || null },
        }),
    }),
  );

export function evidenceActions({ id, can }: Work) {
  // Read by the page, so that a refusal is shown in its own words.
  async function download() {
    const answer = await send(new Request(`/api/works/${id}/evidence`));
    const name = /filename="?([^";]+)/.exec(answer.headers.get("Content-Disposition") ?? "")?.[1];
    const href = URL.createObjectURL(await answer.blob());
    Object.assign(document.createElement("a"), { href, download: name ?? `${id}.evidence` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  return offer(can.evidence, "Download the evidence", download);
}
