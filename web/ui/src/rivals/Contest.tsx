import { useState } from "react";
import { type Agent, api, at, type Schema, type Work } from "../api/client";
import { offer } from "../kit/actions";
import { Actions, Switch } from "../kit/Buttons";
import { cost, counted } from "../kit/words";
import { Checks } from "../review/Checks";
import { Answer, counting, took } from "../rooms/Answer";
import { askSettings } from "../rooms/settings";
import "./rivals.css";

const WEIGHINGS = [
  ["Judge", "judge", "An agent ranks them, with their names hidden and their order shuffled. It chooses nothing."],
  ["Merge", "merge", "An agent makes one of their best parts, and that is the one that counts."],
] as const;

/** The rivals for one task, of the round that these agents are in. */
export function Contest({ work, agents, contest }: { work: Work; agents: Agent[]; contest: Schema["Contest"] }) {
  const [view, setView] = useState<"answers" | "diffs">("answers");
  const { name, winner, ranking, letters } = contest;
  const own = agents.filter((agent) => agent.contest === name);
  const rivals = own.filter((agent) => contest.rivals.includes(agent.name));
  const judge = own.findLast(({ duty }) => duty === "judge");
  const letter = (rival: string) => Object.keys(letters).find((key) => letters[key] === rival);
  const actions = WEIGHINGS.flatMap(([submit, duty, intro]) =>
    offer(agents === work.agents ? work.can.weigh : undefined, `${submit}…`, () =>
      askSettings(`${submit} the rivals`, { id: `${duty} ${work.id}`, intro, submit }, (settings) =>
        api.POST(`/api/works/{work}/${duty}`, { ...at({ work: work.id }), body: { ...settings, contest: name } }),
      ),
    ),
  );
  const badge = ({ name }: Agent) =>
    (name === winner && <span className="tag chosen">chosen</span>) ||
    (!winner && name === ranking[0] && <span className="tag busy">ranked first</span>);
  const choose = ({ id, can }: Agent) =>
    offer(can.choose, "Use this one", () => api.POST("/api/agents/{agent}/choose", at({ agent: id })), {
      tone: winner ? undefined : "primary",
    });
  return (
    <section className="contest stack" aria-label={work.room ? "Rivals" : `Rivals for ${name}`}>
      <header className="row">
        <div className="grow">
          <h2>{work.room ? counted(rivals.length, "rival") : `Rivals for ${name}`}</h2>
          <small>{winner ? `${winner} is the one that counts.` : "Only the one that is chosen will count."}</small>
        </div>
        {rivals.some(({ files }) => files) && (
          <Switch label="Compare" value={view} options={["answers", "diffs"]} set={setView} />
        )}
        <Actions actions={actions} />
      </header>
      <div className="answers">
        {rivals.map((agent) => (
          <Answer
            key={agent.id}
            work={work}
            agent={agent}
            badge={badge(agent)}
            facts={<Facts agent={agent} />}
            diff={view === "diffs"}
          >
            <Actions actions={choose(agent)} />
          </Answer>
        ))}
      </div>
      {judge && (
        <Answer
          work={work}
          agent={judge}
          facts={
            ranking.length > 0 && (
              <ol aria-label="Ranking">
                {ranking.map((rival) => (
                  <li key={rival}>
                    <b>{rival}</b> <small>which it knew as {letter(rival)}</small>
                  </li>
                ))}
              </ol>
            )
          }
        />
      )}
    </section>
  );
}

function Facts({ agent }: { agent: Agent }) {
  const passed = agent.checks.filter(({ state }) => state === "passed").length;
  const facts = {
    Time: took(counting(agent)) || "–",
    Cost: cost(agent.usage),
    Changes: agent.files === null ? "–" : counted(agent.files, "file"),
    Checks: agent.checks.length ? `${passed} of ${agent.checks.length} pass` : "none",
  };
  return (
    <>
      <dl className="facts">
        {Object.entries(facts).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <Checks checks={agent.checks} />
    </>
  );
}
