import { keepPreviousData } from "@tanstack/react-query";
import { Link } from "@tanstack/react-router";
import { asking, useQuery, type Work } from "../api/client";
import { useProjects } from "../api/queries";
import { Button, Switch } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { useFilters } from "../kit/filters";
import { Empty, Loaded } from "../kit/Loaded";
import { Card, Page, Table } from "../kit/Page";
import { Status } from "../kit/Status";
import { cost, counted, firstLine, when } from "../kit/words";

const PAGE = 50;
const SHOWN: Record<string, Work["status"][]> = {
  all: [],
  running: ["running"],
  waiting: ["conflict", "changes_requested", "needs_input", "paused", "failed", "stopped"],
  done: ["combined", "published", "closed"],
};

export function Works() {
  const [{ project, q, show = "all", before }, set] = useFilters();
  const smooth = { placeholderData: keepPreviousData };
  const works = useQuery("get", "/api/works", asking({ project, q, before, status: SHOWN[show], limit: PAGE }), smooth);
  const drafts = useQuery("get", "/api/drafts", asking({ project, q }), smooth).data ?? [];
  const projects = useProjects().data ?? [];
  const named = (id: string) => !project && projects.length > 1 && projects.find((each) => each.id === id)?.name;
  const tools = (
    <div className="row">
      <Field
        label="Search works and drafts"
        bare
        placeholder="Search"
        value={q}
        set={(q) => set({ q, before: undefined })}
      />
      <Switch
        label="Which"
        value={show}
        options={Object.keys(SHOWN)}
        set={(show) => set({ show, before: undefined })}
      />
    </div>
  );
  const none = (
    <Empty
      title="No works here"
      text={
        q || show !== "all"
          ? "Try other words, or another filter."
          : "A work is one request, and the agents that answer it."
      }
    >
      <Link to="/new" className="button primary">
        New work
      </Link>
    </Empty>
  );
  return (
    <Page title="Works" tools={tools}>
      {drafts.length > 0 && show === "all" && !before && (
        <Card title="Drafts">
          <Table
            rows={drafts}
            id={({ id }) => id}
            columns={{
              Request: ({ id, request }) => (
                <Link to="/new" search={{ draft: id }}>
                  {firstLine(request) || "Untitled"}
                </Link>
              ),
              Split: ({ agents }) => counted(agents.length, "agent"),
              Edited: (draft) => (
                <small>
                  {draft.edited_by}, {when(draft.updated_at)}
                </small>
              ),
            }}
          />
        </Card>
      )}
      <Loaded query={works} empty={none}>
        {(rows) => (
          <div className="card">
            <Table
              rows={rows}
              id={({ id }) => id}
              columns={{
                Request: ({ id, request, room, project }) => (
                  <Link to={`/works/${id}`} className="two-lines">
                    <strong>{firstLine(request)}</strong>
                    <small>{[id, named(project), room && `room ${room.name}`].filter(Boolean).join(" · ")}</small>
                  </Link>
                ),
                Status: ({ status }) => <Status of={status} />,
                Agents: ({ agents }) =>
                  `${agents.filter(({ status }) => status === "finished").length} of ${agents.length} finished`,
                Driver: ({ driver }) => driver,
                Cost: ({ usage }) => <small>{cost(usage)}</small>,
                Created: ({ created_at }) => <small>{when(created_at)}</small>,
              }}
            />
          </div>
        )}
      </Loaded>
      <div className="row end">
        {before && <Button label="Newest" run={() => set({ before: undefined })} />}
        {works.data?.length === PAGE && <Button label="Older" run={() => set({ before: works.data?.at(-1)?.id })} />}
      </div>
    </Page>
  );
}
