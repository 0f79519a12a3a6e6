import { Link, useNavigate } from "@tanstack/react-router";
import { api, asking, body, useQuery } from "../api/client";
import { me, ownHost, useProjects } from "../api/queries";
import { offer, useCommands } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { ask } from "../kit/Form";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { Page, Table } from "../kit/Page";
import { cost, firstLine, when } from "../kit/words";
import { RoomStatus } from "./RoomStatus";

export function Rooms() {
  const [[{ project }], navigate] = [useFilters(), useNavigate()];
  const [rooms, projects] = [useQuery("get", "/api/rooms", asking({ project })), useProjects().data ?? []];
  const create = () =>
    ask("New room", {
      id: "room",
      fields: {
        name: { label: "Name", required: true, placeholder: "landing-page" },
        project: {
          label: "In the project",
          options: [["", "None: begin with no files"], ...projects.map(({ id, name }): [string, string] => [id, name])],
          initial: project,
          hint: "With a project, agents read its code, and what they make can be reviewed and published.",
        },
      },
      submit: "Create",
      async run({ name, project }) {
        const where = project ? { project, host: (await ownHost(project))[0]?.id } : {};
        const { id } = await body(api.POST("/api/rooms", { body: { name, ...where } }));
        navigate({ to: `/rooms/${id}` });
      },
    });
  const actions = offer(me().can.create, "New room…", create, { tone: "primary" });
  useCommands(actions);
  const none = (
    <Empty
      title="No rooms here"
      text="Ask several agents at once, have one criticise another, or let them take turns on the same files."
    />
  );
  return (
    <Page title="Rooms" lead="Talk with several agents, round by round." tools={<Actions actions={actions} />}>
      <Loaded query={rooms} empty={none}>
        {(rows) => (
          <div className="card">
            <Table
              rows={rows}
              id={({ id }) => id}
              columns={{
                Room: ({ id, room, round }) => (
                  <Link to={`/rooms/${id}`} className="two-lines">
                    <strong>{room?.name}</strong>
                    <small>{firstLine(round.text ?? "Nothing has been said yet.")}</small>
                  </Link>
                ),
                Status: (work) => <RoomStatus work={work} />,
                Participants: ({ room }) => room?.participants.map(({ name }) => name).join(", "),
                Project: (work) => (work.room?.scratch ? "none" : projects.find(({ id }) => id === work.project)?.name),
                Driver: ({ driver }) => driver,
                Cost: ({ usage }) => <small>{cost(usage)}</small>,
                "Last message": ({ round }) => <small>{when(round.at)}</small>,
              }}
            />
          </div>
        )}
      </Loaded>
    </Page>
  );
}
