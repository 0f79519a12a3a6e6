// The texts that a host keeps of an attempt.
import { type Agent, useQuery } from "../api/client";
import { Empty, Loaded } from "../kit/Loaded";
import { Markdown } from "../kit/Markdown";
import { Patch } from "../kit/Patch";

function useText(what: "report" | "prompt" | "diff", agent: Agent, attempt = agent.attempt) {
  const params = { path: { agent: agent.id }, query: { attempt } };
  return useQuery("get", `/api/agents/{agent}/${what}`, { params, parseAs: "text" });
}

export function Report({ agent }: { agent: Agent }) {
  return <Loaded query={useText("report", agent)}>{(text) => <Markdown text={text} />}</Loaded>;
}

/** A keyboard has to be able to scroll it. */
const scrolled = { className: "details", tabIndex: 0 };

export function Prompt({ agent, attempt }: { agent: Agent; attempt: number }) {
  return (
    <section {...scrolled} aria-label="Prompt">
      <Loaded query={useText("prompt", agent, attempt)}>{(text) => <pre>{text}</pre>}</Loaded>
    </section>
  );
}

/** Of a round that is over, so there is nothing to mark or to comment on. */
export function PastDiff({ agent }: { agent: Agent }) {
  return (
    <section {...scrolled} aria-label="Diff">
      <Loaded query={useText("diff", agent)}>
        {(text) => (text ? <Patch text={text} /> : <Empty title="It changed nothing" />)}
      </Loaded>
    </section>
  );
}
