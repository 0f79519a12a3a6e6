import { useQuery } from "@tanstack/react-query";
import { Link } from "@tanstack/react-router";
import { History } from "lucide-react";
import { useRef } from "react";
import { api, body, type Schema, type Work } from "../api/client";
import { offer } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { Loaded } from "../kit/Loaded";
import { Status } from "../kit/Status";
import { counted, when } from "../kit/words";
import { raiseActions } from "../limits/raising";
import { fixActions } from "../review/actions";
import { Checks } from "../review/Checks";
import { Conflict } from "../review/Conflict";
import "../review/review.css";
import { Contest } from "../rivals/Contest";
import { Answer } from "./Answer";
import { SETTLED } from "./reading";
import { restore, type Version } from "./versions";

type Shown = Schema["RoundHead"] & Pick<Work, "agents" | "contests">;

/** The latest is part of the work. An earlier one is read once, and again only if live.ts sees a person change it. */
export function Round({ work, number, versions }: { work: Work; number: number; versions: Version[] }) {
  const latest = number === work.round.number;
  const params = { path: { work: work.id }, query: { before: number + 1, limit: 1 } };
  const query = useQuery({
    queryKey: ["round", work.id, number],
    queryFn: async () => (await body(api.GET("/api/works/{work}/rounds", { params })))[0] ?? null,
    enabled: !latest,
    ...SETTLED,
  });
  // It stays on the page while it is read as an earlier one.
  const seen = useRef<Shown>(undefined);
  if (latest) seen.current = { ...work.round, agents: work.agents, contests: work.contests };
  const made = versions.find(({ round }) => round === number);
  return (
    <section className="round stack" aria-label={`Round ${number}`}>
      <Loaded<Shown | null> query={{ ...query, data: query.data === undefined ? seen.current : query.data }}>
        {(round) => round && <Exchange work={work} round={round} />}
      </Loaded>
      {latest && <Outcome work={work} kept={versions.at(-1)} />}
      {made && (
        <small className="row made">
          <History />
          <Link to="." search={{ pane: "files", version: String(made.number) }}>
            The files are now version {made.number}
          </Link>
        </small>
      )}
    </section>
  );
}

function Exchange({ work, round }: { work: Work; round: Shown }) {
  const { agents, since } = round;
  const speakers = agents.filter((each) => !each.person && !each.contest && each.responsibility !== "integration");
  return (
    <>
      <div className="said">
        <small className="row">
          <b>{round.by}</b> {when(round.at)} · round {round.number}
          {round.kind === "edit" && <span className="tag busy">edits files</span>}
        </small>
        <p className="typed">{round.text}</p>
        {round.attachments.map(({ id, name }) => (
          <a key={id} href={`/api/attachments/${id}`} target="_blank" rel="noreferrer" className="tag">
            {name}
          </a>
        ))}
      </div>
      {since > 1 && speakers.length + round.contests.length > 0 && (
        <small className="cut">
          The history was cut to its budget: they heard nothing of the first {counted(since - 1, "round")}.
        </small>
      )}
      {speakers.length > 0 && (
        <div className="answers">
          {speakers.map((agent) => (
            <Answer key={agent.id} work={work} agent={agent} />
          ))}
        </div>
      )}
      {round.contests.map((contest) => (
        <Contest key={contest.name} work={work} agents={agents} contest={contest} />
      ))}
    </>
  );
}

/** What stands between the latest round's changes and a new version. */
function Outcome({ work, kept }: { work: Work; kept?: Version }) {
  const { result } = work;
  const undecided = result.conflict || result.failed || work.contests.some(({ awaited }) => awaited);
  const failing = result.checks.filter(({ state }) => state === "failed");
  const fixes = fixActions(work);
  return (
    <>
      {work.reached.map((limit) => (
        <div key={limit.text} className="note warn row">
          <p className="grow">This round is held up: {limit.text}.</p>
          <Actions actions={raiseActions(work, limit)} />
        </div>
      ))}
      {result.status === "combining" && <Status of="combining" />}
      {result.failed && <p className="note bad typed">{result.error ?? result.reason}</p>}
      {result.conflict && <Conflict work={work} conflict={result.conflict} />}
      {undecided && kept && (
        <div className="note warn row">
          <p className="grow">The room's files stay at version {kept.number} until this is settled.</p>
          <Actions actions={offer(work.can.steer, "Keep the room's version", () => restore(work, kept))} />
        </div>
      )}
      {failing.length + fixes.length > 0 && (
        <div className="card stack tight">
          <Checks checks={failing} />
          <Actions actions={fixes} />
        </div>
      )}
    </>
  );
}
