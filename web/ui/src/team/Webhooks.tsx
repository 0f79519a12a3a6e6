import { api, at, body, useQuery } from "../api/client";
import { me } from "../api/queries";
import { Actions, Button } from "../kit/Buttons";
import { ask, confirm } from "../kit/Form";
import { Empty, Loaded } from "../kit/Loaded";
import { Card, Table } from "../kit/Page";
import { Status } from "../kit/Status";
import { when } from "../kit/words";
import { showOnce } from "./Tokens";

export function Webhooks() {
  const why = me().can.administer;
  const query = useQuery("get", "/api/webhooks", {}, { enabled: !why });
  const add = () =>
    ask("New webhook", {
      id: "webhook",
      fields: {
        url: { label: "URL", required: true },
        format: {
          label: "Format",
          options: [
            ["json", "Plain JSON"],
            ["slack", "Slack"],
          ],
          initial: "json",
        },
      },
      submit: "Add",
      run: async ({ url, format }) =>
        showOnce(
          "Its signing secret",
          (await body(api.POST("/api/webhooks", { body: { url, format: format as "json" } }))).secret,
        ),
    });
  const actions = (webhook: string) => [
    { label: "Send a test", run: () => api.POST("/api/webhooks/{webhook}/test", at({ webhook })) },
    {
      label: "Remove…",
      run: () =>
        confirm("Remove this webhook?", "Its secret goes with it.", "Remove", () =>
          api.DELETE("/api/webhooks/{webhook}", at({ webhook })),
        ),
    },
  ];
  return (
    <Card title="The team's webhooks" tools={<Button label="New webhook" why={why} run={add} />}>
      {why ? (
        <p className="quiet">{why}</p>
      ) : (
        <Loaded
          query={query}
          empty={
            <Empty
              title="No webhooks yet"
              text="Add one to hear in Slack, or in your own service, of all that comes to Attention. It is sent no code."
            />
          }
        >
          {(rows) => (
            <Table
              rows={rows}
              id={({ id }) => id}
              columns={{
                To: ({ url }) => url,
                Format: ({ format }) => format,
                "Last delivery": ({ last }) =>
                  last ? (
                    <Status of={last.ok ? "passed" : "failed"} label={last.reason ?? when(last.at)} />
                  ) : (
                    "none yet"
                  ),
                "": ({ id }) => <Actions actions={actions(id)} />,
              }}
            />
          )}
        </Loaded>
      )}
    </Card>
  );
}
