import { Link, useNavigate, useParams } from "@tanstack/react-router";
import { useRef, useState } from "react";
import { hasEnded } from "../agents/words";
import { api, at, body, type Schema, type Work } from "../api/client";
import { useWork } from "../api/queries";
import { offer, useCommands } from "../kit/actions";
import { Actions, Button, Switch } from "../kit/Buttons";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { signal } from "../kit/signal";
import { cost, when } from "../kit/words";
import { workActions } from "../work/actions";
import "../work/work.css";
import { MessageBox } from "./MessageBox";
import { roomSettings, showParticipants } from "./participants";
import { RoomStatus } from "./RoomStatus";
import { Round } from "./Round";
import "./rooms.css";
import { summary } from "./settings";
import { useVersions, type Version } from "./versions";
import { Workspace } from "./Workspace";

type Room = NonNullable<Work["room"]>;
/** Rounds that are read at a time. */
const BATCH = 6;

const forBoth = matchMedia("(width >= 1100px)");
const wide = signal(forBoth.matches);
forBoth.addEventListener("change", () => wide.set(forBoth.matches));

export function RoomPage() {
  const query = useWork(useParams({ strict: false }).work);
  return (
    <div className="page work fills room">
      <Loaded query={query}>
        {(work) =>
          work.room && !hasEnded(work) ? (
            <Open key={work.id} work={work} room={work.room} />
          ) : (
            <Empty title={hasEnded(work) ? `This room is ${work.status}` : "This work is not a room"}>
              <Link to={`/works/${work.id}`} className="button">
                See the work
              </Link>
            </Empty>
          )
        }
      </Loaded>
    </div>
  );
}

function Open({ work, room }: { work: Work; room: Room }) {
  const [[filters, set], navigate, beside] = [useFilters(), useNavigate(), wide.useValue()];
  const versions = useVersions(work.id);
  const files = filters.pane ? filters.pane === "files" : beside && Number(versions.data?.length) > 1;
  async function draft() {
    const { id } = await body(api.POST("/api/rooms/{work}/draft", at({ work: work.id })));
    navigate({ to: "/new", search: { draft: id } });
  }
  const review = () => navigate({ to: `/works/${work.id}/review` });
  const publishable = !room.scratch && !!work.result.files;
  const actions = [
    { label: "Participants", run: () => showParticipants(work.id) },
    ...(publishable ? offer(null, "Review and publish", review, { key: "v" }) : []),
    ...offer(work.can.steer, "Make a draft", draft),
    ...roomSettings(work, room),
    { label: "See it as a work", key: "w", run: () => navigate({ to: `/works/${work.id}` }) },
    ...workActions(work),
  ];
  useCommands([
    ...actions,
    { label: "Show or hide the files", key: "f", run: () => set({ pane: files ? "chat" : "files" }) },
  ]);
  const [alone, both] = ["chat", beside ? "chat and files" : "files"];
  return (
    <>
      <header className="row">
        <div className="grow">
          <div className="row">
            <h1 className="clip">{room.name}</h1>
            <RoomStatus work={work} />
          </div>
          <small>
            {room.participants.map(({ name }) => `@${name}`).join(" ") || "No participants yet"} · driven by{" "}
            {work.driver}
            {work.offered_to && `, offered to ${work.offered_to}`} · cost {cost(work.usage)}
          </small>
        </div>
        <Switch
          label="Show"
          value={files ? both : alone}
          options={[alone, both]}
          set={(chosen) => set({ pane: chosen === both ? "files" : "chat" })}
        />
        <Actions actions={actions} shown={beside && publishable ? 2 : 1} of="this room" />
      </header>
      <div className="halves">
        {(beside || !files) && <Chat work={work} room={room} versions={versions.data ?? []} />}
        {files && <Loaded query={versions}>{(all) => <Workspace work={work} versions={all} />}</Loaded>}
      </div>
    </>
  );
}

function Chat({ work, room, versions }: { work: Work; room: Room; versions: Version[] }) {
  const last = work.round.text ? work.round.number : 0;
  const [first, setFirst] = useState(Math.max(last - BATCH + 1, 1));
  const scroller = useRef<HTMLElement>(null);
  return (
    <div className="column chat">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard has to be able to scroll it */}
      <section ref={scroller} className="rounds" aria-label="Rounds" tabIndex={0}>
        <div>
          {first > 1 && <Button label="Show earlier rounds" run={() => setFirst(Math.max(first - BATCH, 1))} />}
          {!last && (
            <Empty
              title="Nothing has been said yet"
              text="`@all` asks every tool that is ready, and `@name` one persona or harness. Agents of one round see nothing of each other; later rounds hear them all."
            />
          )}
          {Array.from({ length: last - first + 1 }, (_, index) => (
            <Round key={first + index} work={work} number={first + index} versions={versions} />
          ))}
          {room.suggestions.map((each) => (
            <Suggestion key={each.id} work={work} suggestion={each} />
          ))}
        </div>
      </section>
      <MessageBox work={work} sent={() => scroller.current?.scrollTo({ top: 0 })} />
    </div>
  );
}

function Suggestion({ work, suggestion }: { work: Work; suggestion: Schema["Suggestion"] }) {
  const { id, by, message } = suggestion;
  const path = at({ work: work.id, suggestion: id });
  const tags = [message.edit && "edits files", message.rivals && "rivals", summary(message.settings ?? {})];
  const actions = [
    ...offer(work.can.steer, "Send to the agents", () => api.POST("/api/rooms/{work}/suggestions/{suggestion}", path), {
      tone: "primary",
    }),
    ...offer(work.can.steer, "Decline", () => api.DELETE("/api/rooms/{work}/suggestions/{suggestion}", path)),
  ];
  return (
    <article className="note warn stack tight" aria-label={`Suggestion of ${by}`}>
      <small>
        <b>{by}</b> suggests · {[when(suggestion.at), ...tags].filter(Boolean).join(" · ")}
      </small>
      <p className="typed">{message.text}</p>
      {message.settings?.instructions && <p className="typed">Instructions: {message.settings.instructions}</p>}
      {message.settings?.mcp && <p>MCP servers: {message.settings.mcp.join(", ")}</p>}
      {work.drives ? <Actions actions={actions} /> : <small>No agent sees it unless {work.driver} sends it.</small>}
    </article>
  );
}
