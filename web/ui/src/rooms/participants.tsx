import { api, at, type Schema, type Work } from "../api/client";
import { useWork } from "../api/queries";
import { offer } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { show } from "../kit/Dialog";
import { ask } from "../kit/Form";
import { spaced } from "../kit/words";
import { askSettings, summary } from "./settings";

type Room = NonNullable<Work["room"]>;

export const showParticipants = (work: string) => show("Participants", <Participants id={work} />);

function seat(work: string, who?: Room["participants"][number]) {
  const spec = who
    ? { intro: "For the rounds to come. What you leave empty stays as it is.", submit: "Save", initial: who }
    : {
        intro: "Name a persona or a harness. Or give a name of your own, and choose its harness.",
        submit: "Add",
        name: { label: "Name", required: true },
      };
  const title = who ? `Change ${who.name}` : "Add a participant";
  return askSettings(title, { id: `${title} ${work}`, ...spec }, (body, name) =>
    api.PUT("/api/rooms/{work}/participants/{name}", {
      ...at({ work, name: who?.name ?? name.trim().replace(/^@/, "") }),
      body,
    }),
  );
}

function route(work: string, { routing, participants }: Room) {
  ask("Who answers when nobody is named", {
    id: `routing ${work}`,
    fields: {
      how: {
        label: "Routing",
        initial: routing?.how,
        options: [
          ["", "The project's rule, or else whoever answered last"],
          ["fixed", "Fixed: the first of these"],
          ["fallback", "Fallback: the first that is signed in and not limited"],
          ["fan-out", "Fan out: all of these"],
        ],
      },
      agents: {
        label: "Agents, in order",
        initial: (routing?.agents ?? participants.map(({ name }) => name)).join(" "),
        hint: "Participants, personas or harnesses, with spaces between them.",
      },
    },
    submit: "Save",
    run({ how, agents }) {
      const routing = how ? ({ how, agents: agents.match(/[^\s,@]+/g) ?? [] } as Schema["Routing"]) : null;
      return api.PUT("/api/rooms/{work}/routing", { ...at({ work }), body: { routing } });
    },
  });
}

export const roomSettings = ({ id, can }: Work, room: Room) => [
  ...offer(can.steer, "Add a participant…", () => seat(id)),
  ...offer(can.steer, "Routing…", () => route(id, room)),
];

function Participants({ id }: { id: string }) {
  const work = useWork(id).data;
  if (!work?.room) return null;
  const { participants, routing } = work.room;
  const remove = (name: string) => api.DELETE("/api/rooms/{work}/participants/{name}", at({ work: id, name }));
  return (
    <div className="stack">
      {!participants.length && <p className="quiet">Nobody yet. Whoever a message names joins the room.</p>}
      {participants.map((who) => (
        <fieldset key={who.name} className="row" aria-label={who.name}>
          <span className="grow two-lines">
            <strong>@{who.name}</strong>
            <small>{summary(who)}</small>
          </span>
          <Actions
            actions={[
              ...offer(work.can.steer, "Change…", () => seat(id, who)),
              ...offer(work.can.steer, "Remove", () => remove(who.name), { tone: "danger" }),
            ]}
          />
        </fieldset>
      ))}
      {routing && (
        <p className="note">
          When nobody is named: {spaced(routing.how)}, of {routing.agents.join(", ")}.
        </p>
      )}
      <Actions actions={roomSettings(work, work.room)} />
    </div>
  );
}
