import { Link, useLocation, useNavigate, useParams } from "@tanstack/react-router";
import type { ReactNode } from "react";
import type { Work } from "../api/client";
import { useWork } from "../api/queries";
import { useChoices } from "../composer/choices";
import { useCommands } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { show } from "../kit/Dialog";
import { Loaded } from "../kit/Loaded";
import { Status } from "../kit/Status";
import { capital, cost, firstLine } from "../kit/words";
import { Limits } from "../limits/Limits";
import { raiseActions } from "../limits/raising";
import { workActions } from "./actions";
import { addAgent } from "./adding";
import { Discussion } from "./Discussion";
import { evidenceActions, handOffActions } from "./ending";
import "./work.css";

export function WorkFrame({ children }: { children: (work: Work) => ReactNode }) {
  const query = useWork(useParams({ strict: false }).work);
  return (
    <div className="page work">
      <Loaded query={query}>
        {(work) => (
          <>
            <Heading work={work} />
            <Holdups work={work} />
            {children(work)}
          </>
        )}
      </Loaded>
    </div>
  );
}

function Holdups({ work }: { work: Work }) {
  const plan = `/works/${work.id}/plan`;
  const onPlan = useLocation().pathname === plan;
  return (
    <>
      {work.reached.map((limit) => (
        <div key={limit.text} className="note warn row holdup">
          <span className="grow">{capital(limit.text)}.</span>
          <Actions actions={raiseActions(work, limit)} />
        </div>
      ))}
      {work.planning?.awaited && !onPlan && (
        <div className="note warn row holdup">
          <span className="grow">The {work.planning.stage} awaits approval.</span>
          <Link to={plan} className="button primary">
            Read the {work.planning.stage}
          </Link>
        </div>
      )}
    </>
  );
}

function Heading({ work }: { work: Work }) {
  const [navigate, to] = [useNavigate(), `/works/${work.id}`];
  const discuss = () => show("Request and comments", <Discussion id={work.id} />);
  const actions = [
    { label: "Request and comments", run: discuss },
    { label: "Limits", run: () => show("Limits", <Limits id={work.id} />) },
    ...handOffActions(work, useChoices(work.project)),
    ...evidenceActions(work),
    ...addAgent(work),
    ...workActions(work),
  ];
  useCommands([
    { label: "See the work's agents", key: "w", run: () => navigate({ to }) },
    { label: "Review the result", key: "v", run: () => navigate({ to: `${to}/review` }) },
    ...actions,
  ]);
  const exact = { exact: true, includeSearch: false };
  return (
    <header className="stack tight">
      <div className="row">
        <h1 className="grow clip">{firstLine(work.request)}</h1>
        <Actions actions={actions} shown={2} of="this work" />
      </div>
      <div className="row tabs">
        <nav aria-label="This work">
          {work.room && <Link to={`/rooms/${work.id}`}>Room</Link>}
          {work.planning && (
            <Link to={`${to}/plan`} activeOptions={exact}>
              Plan
            </Link>
          )}
          <Link to={to} activeOptions={exact}>
            Agents
          </Link>
          {work.contests.length > 0 && (
            <Link to={`${to}/rivals`} activeOptions={exact}>
              Rivals
            </Link>
          )}
          <Link to={`${to}/review`} activeOptions={exact}>
            Integration and review
          </Link>
          {work.can.evidence === null && (
            <a href={`/api${to}/evidence/page`} target="_blank" rel="noreferrer">
              Evidence
            </a>
          )}
        </nav>
        <Status of={work.status} />
        <small>
          {work.id} · driven by {work.driver}
          {work.offered_to && `, offered to ${work.offered_to}`} · cost {cost(work.usage)}
        </small>
      </div>
    </header>
  );
}
