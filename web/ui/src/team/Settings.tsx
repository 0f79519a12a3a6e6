import { useState } from "react";
import { api, at, body, useQuery } from "../api/client";
import { me } from "../api/queries";
import { Actions, Button, Copyable, Switch } from "../kit/Buttons";
import { show } from "../kit/Dialog";
import { ask, confirm } from "../kit/Form";
import { Empty, Loaded } from "../kit/Loaded";
import { Card, Page, Table } from "../kit/Page";
import { Status } from "../kit/Status";
import { when } from "../kit/words";
import { setTheme, theme } from "../shell/theme";
import { signInElsewhere } from "./inviting";

const showOnce = (title: string, secret: string) =>
  show(
    title,
    <div className="stack">
      <Copyable text={secret} />
      <small>It is not shown again.</small>
    </div>,
  );

export function Settings() {
  return (
    <Page
      title="Settings"
      lead={`You are ${me().member.name}, ${me().member.role} in the team ${me().team.name}.`}
      tools={
        <form method="post" action="/sign-in/out">
          <button type="submit">Sign out</button>
        </form>
      }
    >
      <Browser />
      <Tokens />
      <Webhooks />
    </Page>
  );
}

function Browser() {
  const [, redraw] = useState<unknown>();
  const permission = window.Notification?.permission ?? "denied";
  const refused =
    permission === "denied" ? "This browser does not allow them. Change that in its site settings." : null;
  return (
    <Card title="This browser">
      <div className="row">
        <span className="grow">Appearance</span>
        <Switch
          label="Appearance"
          value={theme()}
          options={["system", "light", "dark"]}
          set={(chosen) => {
            setTheme(chosen);
            redraw(chosen);
          }}
        />
      </div>
      <div className="row">
        <span className="grow">Notifications when something needs you</span>
        {permission === "granted" ? (
          <Status of="ready" label="on" />
        ) : (
          <Button label="Turn on" why={refused} run={() => Notification.requestPermission().then(redraw)} />
        )}
      </div>
      <div className="row">
        <span className="grow">Your phone, or another browser</span>
        <Button label="Show a QR code" run={() => signInElsewhere()} />
      </div>
    </Card>
  );
}

function Tokens() {
  const add = () =>
    ask("New token", {
      id: "token",
      fields: {
        name: { label: "Name", required: true },
        days: {
          label: "Ends",
          options: [
            ["30", "In 30 days"],
            ["365", "In a year"],
            ["", "When it is revoked"],
          ],
          initial: "30",
        },
      },
      submit: "Make it",
      run: async ({ name, days }) =>
        showOnce(
          "Your token",
          (await body(api.POST("/api/tokens", { body: { name, days: Number(days) || null } }))).token,
        ),
    });
  const revoke = (token: string, name: string) =>
    confirm(`Revoke “${name || token}”?`, "Whatever uses it is signed out at once.", "Revoke", () =>
      api.DELETE("/api/tokens/{token}", at({ token })),
    );
  return (
    <Card title="Your tokens and sessions" tools={<Button label="New token" run={add} />}>
      <Loaded query={useQuery("get", "/api/tokens")}>
        {(rows) => (
          <Table
            rows={rows}
            id={({ id }) => id}
            columns={{
              Name: ({ name, id }) => name || id,
              Kind: ({ purpose }) => purpose,
              Made: ({ created_at }) => <small>{when(created_at)}</small>,
              Ends: ({ expires_at }) => <small>{expires_at ? when(expires_at) : "when revoked"}</small>,
              "": ({ id, name }) => <Actions actions={[{ label: "Revoke…", run: () => revoke(id, name) }]} />,
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}

function Webhooks() {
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
