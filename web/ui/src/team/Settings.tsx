import { useState } from "react";
import { me } from "../api/queries";
import { Button, Switch } from "../kit/Buttons";
import { Card, Page } from "../kit/Page";
import { Status } from "../kit/Status";
import { setTheme, theme } from "../shell/theme";
import { signInElsewhere } from "./inviting";
import { Policy } from "./Policy";
import { Tokens } from "./Tokens";
import { Webhooks } from "./Webhooks";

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
      <Policy />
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
