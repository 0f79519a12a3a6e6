import { Link, useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { asking, at, useQuery } from "../api/client";
import { useAttention } from "../api/queries";
import { useCommands } from "../kit/actions";
import { Actions, Copyable, Switch } from "../kit/Buttons";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { Page } from "../kit/Page";
import { Rows } from "../kit/Rows";
import { look } from "../kit/Status";
import { firstLine } from "../kit/words";
import "./attention.css";
import { type Entry, elsewhere, identity, settling, title } from "./entries";
import { FirstRun } from "./FirstRun";
import { Results } from "./Results";

export function Attention() {
  const [{ whose }, set] = useFilters();
  const query = useAttention(whose === "everyone");
  const anyWork = useQuery("get", "/api/works", asking({ limit: 1 }), { enabled: query.data?.length === 0 });
  // By what it is rather than where, so that a key never settles an entry that has slid under it.
  const [chosen, choose] = useState<string>();
  const rows = (query.data ?? []).map((entry) => ({ key: identity(entry), entry }));
  const index = rows.findIndex(({ key }) => key === chosen);
  useCommands([
    { label: "Next entry", key: "j", run: () => choose((rows[index + 1] ?? rows.at(-1))?.key) },
    { label: "Previous entry", key: "k", run: () => choose((rows[index - 1] ?? rows[0])?.key) },
  ]);
  if (anyWork.data?.length === 0 && !rows.length) return <FirstRun />;
  const tools = (
    <Switch label="Whose" value={whose ?? "mine"} options={["mine", "everyone"]} set={(whose) => set({ whose })} />
  );
  const none = (
    <Empty title="Nothing needs you" text="Approvals, questions, conflicts and failures show here as they come.">
      <Link to="/agents" className="button">
        See the agents
      </Link>
    </Empty>
  );
  return (
    <Page title="Attention" lead="What needs you, the most urgent first." tools={tools} fills>
      <Results />
      <Loaded query={query} empty={none}>
        {() => (
          <Rows label="Attention" rows={rows} height={() => 150}>
            {({ key, entry }) => <Item entry={entry} chosen={key === chosen} others={whose === "everyone"} />}
          </Rows>
        )}
      </Loaded>
    </Page>
  );
}

const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });

function Item({ entry, chosen, others }: { entry: Entry; chosen: boolean; others: boolean }) {
  const work = useQuery("get", "/api/works/{work}", at({ work: entry.work ?? "" }), { enabled: !!entry.work }).data;
  const navigate = useNavigate();
  const actions = work ? settling(entry, work) : [];
  const [Icon, tone] = look(entry.kind);
  const [page, invitation] = elsewhere(entry) ?? [];
  const place = { to: page ?? `/works/${entry.work}`, search: { agent: page ? undefined : entry.agent } };
  useCommands(
    chosen && entry.work ? [...actions, { label: "Open the entry", key: "o", run: () => navigate(place) }] : [],
  );
  return (
    <article
      className="card stack tight entry"
      aria-current={chosen}
      aria-label={title(entry)}
      ref={chosen ? reveal : null}
    >
      <header className="row">
        <Icon className={tone} />
        <h2 className="grow">{title(entry)}</h2>
        {others && <span className="tag">for {entry.member ?? "any editor"}</span>}
        {entry.work && (
          <Link {...place} className="clip">
            {work ? firstLine(work.request) : entry.work}
          </Link>
        )}
      </header>
      {entry.reason &&
        (entry.kind === "approval" ? <pre>{entry.reason}</pre> : <p className="typed">{entry.reason}</p>)}
      {entry.ask?.detail && <pre>{entry.ask.detail}</pre>}
      {entry.ask && !entry.reason && (
        <p className="quiet">Kind: {entry.ask.kind}. Its words need a right to the code, and its host online.</p>
      )}
      <div className="row">
        <Actions actions={actions} shown={3} of={title(entry)} />
        {page && (
          <Link {...place} className="button">
            {invitation}
          </Link>
        )}
      </div>
      {(work || !entry.work) && !actions.length && !page && <Copyable text={entry.command} />}
    </article>
  );
}
