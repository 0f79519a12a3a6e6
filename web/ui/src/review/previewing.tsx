import { useQuery } from "@tanstack/react-query";
import { api, at, body, type Work } from "../api/client";
import { offer } from "../kit/actions";
import { Actions } from "../kit/Buttons";
import { close, show } from "../kit/Dialog";
import { Loaded } from "../kit/Loaded";
import { Outside } from "../kit/Markdown";
import { Status } from "../kit/Status";
import { showLog } from "./Checks";

export const previewActions = (work: Work, agent?: string) =>
  offer(work.can.preview, "Preview", async () => {
    const { id } = await body(api.POST("/api/works/{work}/previews", { ...at({ work: work.id }), body: { agent } }));
    show(`Preview of ${agent ?? "the result"}`, <Preview id={id} />);
  });

function Preview({ id }: { id: string }) {
  const path = at({ preview: id });
  async function queryFn() {
    const preview = await body(
      api.GET("/api/previews/{preview}", { params: { ...path.params, query: { wait: true } } }),
    );
    return {
      ...preview,
      ticket: preview.state === "running" ? await body(api.POST("/api/previews/{preview}/tickets", path)) : null,
    };
  }
  const query = useQuery({ queryKey: ["preview", id], queryFn, gcTime: 0 });
  const actions = [
    { label: "See its log", run: () => showLog("The preview's log", `/api/previews/${id}/log?`) },
    { label: "Stop it", run: () => api.DELETE("/api/previews/{preview}", path).then(close) },
  ];
  return (
    <div className="stack">
      <Loaded query={query}>
        {({ state, host, reason, ticket }) => (
          <>
            <p>
              <Status of={state} /> on {host}. {reason}
            </p>
            {ticket && (
              <p>
                <Outside url={ticket.url}>Open it in a new tab</Outside>
                {ticket.through && `. It opens only on the machine of ${ticket.through}.`}
              </p>
            )}
          </>
        )}
      </Loaded>
      <Actions actions={actions} />
    </div>
  );
}
