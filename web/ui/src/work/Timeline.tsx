import { useEffect, useState } from "react";
import type { Agent, Work } from "../api/client";
import { look } from "../kit/Status";
import { duration, spaced } from "../kit/words";

interface Span {
  what: string;
  tone: string;
  from: number;
  to: number;
}

function spans(agent: Agent, work: Work, now: number): Span[] {
  const span = (what: string, tone: string, from: string, to: string | null) => ({
    what,
    tone,
    from: Date.parse(from),
    to: to ? Date.parse(to) : now,
  });
  const checks = agent.responsibility === "integration" ? work.result.checks : agent.checks;
  const runs = new Map(
    checks.flatMap(({ run, started_at, ended_at }) =>
      started_at ? [[run, span("checks", "checks", started_at, ended_at)]] : [],
    ),
  );
  const attempts = agent.attempts.map(({ number, status, started_at, ended_at }) =>
    span(`attempt ${number}, ${spaced(status)}`, look(status)[1], started_at, ended_at),
  );
  return [...attempts, ...runs.values()];
}

/** Where the time went. A gap is time spent waiting. */
export function Timeline({ work }: { work: Work }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const lanes = work.agents.flatMap((agent) =>
    agent.carries ? [] : { name: agent.name, spans: spans(agent, work, now) },
  );
  const start = Date.parse(work.round.at);
  const whole = Math.max(start + 1, ...lanes.flatMap((lane) => lane.spans.map(({ to }) => to))) - start;
  const share = (ms: number) => `${(100 * Math.max(ms, 0)) / whole}%`;
  return (
    <section className="timeline" aria-label="Timeline">
      {lanes.map(({ name, spans }) => (
        <div key={name} title={name}>
          <span className="clip">{name}</span>
          <div>
            {spans.map(({ what, tone, from, to }) => {
              const label = `${what}: ${duration(to - from)}`;
              return (
                <i
                  key={`${what} ${from}`}
                  role="img"
                  aria-label={label}
                  title={label}
                  className={tone}
                  style={{ left: share(from - start), width: share(to - from) }}
                />
              );
            })}
          </div>
          <small>{spans.length ? duration(spans.reduce((sum, { from, to }) => sum + to - from, 0)) : ""}</small>
        </div>
      ))}
      <small>{duration(whole)} in all. Solid: attempts. Striped: checks. Gaps: waiting.</small>
    </section>
  );
}
