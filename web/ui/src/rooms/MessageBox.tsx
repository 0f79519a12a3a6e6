import { X } from "lucide-react";
import { api, at, type Work } from "../api/client";
import { type Attached, Attaching, useUploading } from "../kit/Attaching";
import { useCommands } from "../kit/actions";
import { Button } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { useKept } from "../kit/kept";
import { Message } from "../kit/Message";
import { useSending } from "../kit/sending";
import { Mentioning } from "./Mentioning";
import { askSettings, type Settings, summary } from "./settings";

export function MessageBox({ work, sent }: { work: Work; sent: () => void }) {
  const id = `message ${work.id}`;
  const [text, setText] = useKept(id, "");
  const [files, setFiles] = useKept<Attached[]>(`${id} files`, []);
  // For one message only, so that no round changes files unasked.
  const [how, setHow] = useKept<{ edit?: boolean; rivals?: boolean; settings?: Settings }>(`${id} how`, {});
  const [suggests, uploading] = ["suggest" in work.can, useUploading()];
  const refusal = suggests ? work.can.suggest : work.can.ask;
  const why = refusal ?? uploading;
  useCommands([{ label: "Write a message", key: "m", run: () => document.getElementById("message")?.focus() }]);

  const [state, handlers] = useSending(why, work.id, async () => {
    const body = { ...how, text, attachments: suggests ? [] : files.map(({ id }) => id) };
    await api.POST("/api/rooms/{work}/rounds", { ...at({ work: work.id }), body });
    setText((now) => (now === text ? undefined : now));
    setHow((now) => (now === how ? undefined : now));
    setFiles((now) => (now === files ? undefined : now.filter((file) => !files.includes(file))));
    sent();
  });

  const change = () =>
    askSettings(
      "Settings for this round",
      { id: `${id} settings`, intro: "In place of the agents' own.", submit: "Use these", initial: how.settings },
      (settings) => setHow((now) => ({ ...now, settings })),
    );
  const toggle = (name: "edit" | "rivals", label: string) => (
    <Field kind="check" label={label} value={how[name] ? "yes" : ""} set={(on) => setHow({ ...how, [name]: !!on })} />
  );
  const placeholder = suggests ? `Suggest a message. ${work.driver} decides.` : "Ask @all, or one agent by @name";
  const area = <Mentioning work={work} text={text} set={setText} placeholder={refusal ?? placeholder} />;
  const settings = summary(how.settings ?? {});
  return (
    <form className="card stack tight message-box" {...handlers}>
      {state.error && (
        <p role="alert" className="note bad typed">
          <Message text={state.error} />
        </p>
      )}
      {suggests ? (
        area
      ) : (
        <Attaching project={work.project} files={files} set={setFiles}>
          {area}
        </Attaching>
      )}
      <div className="row">
        {toggle("edit", "Edit files")}
        {toggle("rivals", "Rivals")}
        {settings && (
          <span className="tag">
            {settings}
            <button
              type="button"
              className="plain"
              aria-label="Clear the settings"
              onClick={() => setHow({ ...how, settings: undefined })}
            >
              <X />
            </button>
          </span>
        )}
        <div className="row end grow">
          <Button label="Settings…" run={change} />
          <button type="submit" className="primary" aria-busy={!!state.busy} aria-disabled={!!why}>
            {suggests ? "Suggest" : "Send"}
          </button>
        </div>
      </div>
    </form>
  );
}
