import { api, at, type Schema, type Work } from "../api/client";
import { RESPONSIBILITIES } from "../composer/split";
import { offer } from "../kit/actions";
import { ask } from "../kit/Form";
import { lines } from "../kit/words";

export const addAgent = (work: Work) =>
  offer(work.can.steer, "Add an agent…", () =>
    ask("Add an agent", {
      id: `add ${work.id}`,
      fields: {
        name: { label: "Name", required: true },
        responsibility: { label: "Responsibility", options: RESPONSIBILITIES, initial: "implement" },
        brief: { label: "Brief", kind: "area", required: true },
        harness: { label: "Harness", initial: work.agents.find(({ harness }) => harness)?.harness },
        after: { label: "Waits for", kind: "area", rows: 2, hint: "Agents' names, one on each line." },
      },
      submit: "Add",
      run({ name, brief, harness, after, responsibility }) {
        const agent = {
          name,
          brief,
          harness: harness || null,
          after: lines(after),
          responsibility: responsibility as Schema["Responsibility"],
        };
        return api.POST("/api/works/{work}/agents", { ...at({ work: work.id }), body: { team: { agents: [agent] } } });
      },
    }),
  );
