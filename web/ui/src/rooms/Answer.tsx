import { type ReactNode, useEffect, useState } from "react";
import { Asks } from "../agents/Asks";
import { agentActions } from "../agents/actions";
import { isLive, waitsOn } from "../agents/words";
import { type Agent, api, at, type Work } from "../api/client";
import { type Action, offer } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { show } from "../kit/Dialog";
import { Field } from "../kit/Field";
import { Loaded } from "../kit/Loaded";
import { Markdown } from "../kit/Markdown";
import { Status } from "../kit/Status";
import { capital, cost, counted, duration, spaced } from "../kit/words";
import { showLog } from "../review/Checks";
import { NoCode } from "../work/NoCode";
import { Transcript } from "../work/Transcript";
import "./answers.css";
import { Patch } from "./Patch";
import { useText } from "./reading";

type Attempt = Agent["attempts"][number];
/** A browser has six connections for all its tabs. Further answers are read every few seconds. */
const STREAMS = 2;

export const counting = (agent: Agent) => agent.attempts[(agent.counts ?? agent.attempt) - 1];

export const took = (attempt?: Attempt) =>
  attempt?.ended_at && duration(Date.parse(attempt.ended_at) - Date.parse(attempt.started_at));

export const Change = ({ agent, attempt }: { agent: Agent; attempt: Attempt }) => (
  <Patch
    label={`Diff of ${agent.name}`}
    url={`/api/agents/${agent.id}/diff?attempt=${attempt.number}`}
    state={attempt.checkpoint}
  />
);

function answerActions(work: Work, agent: Agent, shown?: Attempt): Action[] {
  const { can, id, name } = agent;
  const path = at({ agent: id });
  const start = (fresh: boolean) => () => api.POST("/api/agents/{agent}/start", { ...path, body: { fresh } });
  const readable = shown && work.sees_code ? null : undefined;
  const transcript = () => showLog(name, `/api/agents/${id}/transcript?attempt=${shown?.number}&follow=true`);
  const changes = () =>
    show(
      `Changes of ${name}`,
      <div className="column log">{shown && <Change agent={agent} attempt={shown} />}</div>,
      true,
    );
  const dropping =
    agent.left_out || agent.unheard
      ? offer(work.can.steer, "Undo the drop", () => api.DELETE("/api/agents/{agent}/dropped", path))
      : offer(work.can.steer, "Drop this answer", () => api.PUT("/api/agents/{agent}/dropped", path));
  return [
    ...offer(can.stop, "Stop", () => api.POST("/api/agents/{agent}/stop", path)),
    ...offer(can.start, "Retry", start(true)),
    ...(agent.status === "finished" ? [] : offer(can.start, "Go on from where it stopped", start(false))),
    ...offer(readable, "See its transcript", transcript),
    ...(agent.files ? offer(readable, "See its changes", changes) : []),
    ...(work.room ? dropping : []),
    ...agentActions(agent, work.project).filter(({ label }) => label !== "Stop" && label !== "Start Again"),
  ];
}

export function Answer(props: {
  work: Work;
  agent: Agent;
  /** Beside its name. */
  badge?: ReactNode;
  /** Above its words. */
  facts?: ReactNode;
  /** Its changes, in place of its words. */
  diff?: boolean;
  children?: ReactNode;
}) {
  const { work, agent } = props;
  // A new attempt, or a new choice, takes the place of the one that was being looked at.
  const [looking, look] = useState<{ at: string; since: string }>();
  const [counts, since] = [counting(agent), `${agent.attempt} ${agent.counts}`];
  const shown = looking?.since === since ? agent.attempts[Number(looking.at) - 1] : counts;
  const status = shown && shown !== counts ? shown.status : agent.status;
  const dropped = agent.left_out || agent.unheard;
  const actions = answerActions(work, agent, shown);
  const prefer = () =>
    api.POST("/api/agents/{agent}/prefer", { ...at({ agent: agent.id }), body: { attempt: shown?.number ?? 0 } });
  const about = [
    agent.harness !== agent.name && agent.harness,
    shown?.setup?.model ?? agent.model,
    shown && `on ${shown.host}`,
  ];
  const spent = [
    took(shown),
    shown?.ended_at && `cost ${cost(agent.usage)}`,
    agent.files && `changed ${counted(agent.files, "file")}`,
  ];
  const why = status !== "finished" && !agent.left_out && (shown === counts ? waitsOn(agent) : shown?.reason);

  let words = shown && <Report agent={agent} attempt={shown} />;
  if (shown && !shown.ended_at) {
    const place = work.agents.filter((each) => each.responsibility !== "integration" && isLive(each)).indexOf(agent);
    words = <Live url={`/api/agents/${agent.id}/transcript?attempt=${shown.number}`} streams={place < STREAMS} />;
  }
  if (shown && props.diff) {
    words = (
      <div className="column window">
        <Change agent={agent} attempt={shown} />
      </div>
    );
  }
  if (!work.sees_code) words = <NoCode files={agent.files} more={agent.last_action} />;
  return (
    <article className={`card answer ${dropped ? "dropped" : ""}`} aria-label={`Answer of ${agent.name}`}>
      <header className="row">
        <h3 className="clip">{agent.name}</h3>
        {props.badge || (dropped && <span className="tag">{agent.contest ? "left out" : "dropped"}</span>)}
        <span className="grow row">{status !== "finished" && <Status of={status} />}</span>
        <Actions actions={actions} shown={Number("stop" in agent.can || "start" in agent.can)} of={agent.name} />
      </header>
      {agent.attempts.length > 1 && (
        <div className="row">
          <Field
            label={`Attempt of ${agent.name}`}
            bare
            options={agent.attempts.map((each): [string, string] => [
              String(each.number),
              `Attempt ${each.number}: ${each === counts && each.status === "finished" ? "counts" : spaced(each.status)}`,
            ])}
            value={String(shown?.number)}
            set={(at) => look({ at, since })}
          />
          {shown !== counts && status === "finished" && (
            <Actions actions={offer(work.can.steer, "Make this one count", prefer)} />
          )}
        </div>
      )}
      {props.facts}
      {agent.routed && (
        <small>
          Why {agent.name}: {agent.routed}.
        </small>
      )}
      {why && <p className={status === "failed" || status === "lost" ? "note bad" : "quiet"}>{capital(why)}</p>}
      {agent.error && shown === counts && <pre className="note">{agent.error}</pre>}
      {words}
      <Asks agent={agent} />
      <footer className="row">
        <small className="grow">{[...about, ...(props.facts ? [] : spent)].filter(Boolean).join(" · ")}</small>
        {props.children}
      </footer>
    </article>
  );
}

function Report({ agent, attempt }: { agent: Agent; attempt: Attempt }) {
  const known = attempt === counting(agent) ? agent.report : null;
  const query = useText(`/api/agents/${agent.id}/report?attempt=${attempt.number}`, attempt.status, known);
  const finished = attempt.status === "finished";
  if (!finished && !query.data) return null;
  return (
    <Loaded query={query}>
      {(text) => (text.trim() ? <Markdown text={text} /> : <p className="quiet">It said nothing.</p>)}
    </Loaded>
  );
}

function Live({ url, streams }: { url: string; streams: boolean }) {
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    const timer = streams ? 0 : setInterval(() => setTurn((turn) => turn + 1), 2500);
    return () => clearInterval(timer);
  }, [streams]);
  return (
    <div className="column window">
      <Transcript url={`${url}&${streams ? "follow=true" : `turn=${turn}`}`} />
    </div>
  );
}
