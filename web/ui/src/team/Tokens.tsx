import { api, at, body, useQuery } from "../api/client";
import { Actions, Button, Copyable } from "../kit/Buttons";
import { show } from "../kit/Dialog";
import { ask, confirm } from "../kit/Form";
import { Loaded } from "../kit/Loaded";
import { Card, Table } from "../kit/Page";
import { when } from "../kit/words";

export const showOnce = (title: string, secret: string) =>
  show(
    title,
    <div className="stack">
      <Copyable text={secret} />
      <small>It is not shown again.</small>
    </div>,
  );

export function Tokens() {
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
