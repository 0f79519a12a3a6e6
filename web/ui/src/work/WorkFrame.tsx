import { Link, useNavigate, useParams } from "@tanstack/react-router";
import type { ReactNode } from "react";
import type { Work } from "../api/client";
import { useWork } from "../api/queries";
import { useCommands } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { show } from "../kit/Dialog";
import { Loaded } from "../kit/Loaded";
import { Status } from "../kit/Status";
import { cost, firstLine } from "../kit/words";
import { workActions } from "./actions";
import { addAgent } from "./adding";
import { Discussion } from "./Discussion";
import "./work.css";

export function WorkFrame({ children }: { children: (work: Work) => ReactNode }) {
  const query = useWork(useParams({ strict: false }).work);
  return (
    <div className="page work">
      <Loaded query={query}>
        {(work) => (
          <>
            <Heading work={work} />
            {children(work)}
          </>
        )}
      </Loaded>
    </div>
  );
}

function Heading({ work }: { work: Work }) {
  const [navigate, to] = [useNavigate(), `/works/${work.id}`];
  const discuss = () => show("Request and comments", <Discussion id={work.id} />);
  const actions = [{ label: "Request and comments", run: discuss }, ...addAgent(work), ...workActions(work)];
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
        <Actions actions={actions} shown={1} of="this work" />
      </div>
      <div className="row tabs">
        <nav aria-label="This work">
          <Link to={to} activeOptions={exact}>
            Agents
          </Link>
          <Link to={`${to}/review`} activeOptions={exact}>
            Integration and review
          </Link>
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
