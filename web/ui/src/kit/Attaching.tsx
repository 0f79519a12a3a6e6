import { Paperclip, X } from "lucide-react";
import { type ReactNode, type SyntheticEvent, useState } from "react";
import { send } from "../api/client";
import { explain } from "./actions";

export interface Attached {
  id: string;
  name: string;
}

/** Takes the files that are pasted into its fields, dropped on them or chosen. */
export function Attaching(props: {
  project: string;
  files: Attached[];
  set: (files: Attached[]) => void;
  children: ReactNode;
}) {
  const [note, setNote] = useState("");

  async function add(event: SyntheticEvent, chosen: FileList | null) {
    if (!chosen?.length) return;
    event.preventDefault();
    const files = [...props.files];
    try {
      for (const file of [...chosen]) {
        setNote(`Attaching ${file.name}…`);
        const url = `/api/projects/${props.project}/attachments?${new URLSearchParams({ name: file.name })}`;
        files.push(await (await send(new Request(url, { method: "POST", body: file }))).json());
        props.set([...files]);
      }
      setNote("");
    } catch (error) {
      setNote(explain(error));
    }
  }

  return (
    <fieldset
      className="stack tight"
      onPaste={(event) => add(event, event.clipboardData.files)}
      onDrop={(event) => add(event, event.dataTransfer.files)}
      onDragOver={(event) => event.preventDefault()}
    >
      {props.children}
      <div className="row">
        <label className="attach">
          <Paperclip /> Attach or paste files
          <input
            type="file"
            multiple
            className="unseen"
            value=""
            onChange={(event) => add(event, event.target.files)}
          />
        </label>
        {props.files.map((file) => (
          <span className="tag" key={file.id}>
            {file.name}
            <button
              type="button"
              className="plain"
              aria-label={`Remove ${file.name}`}
              onClick={() => props.set(props.files.filter(({ id }) => id !== file.id))}
            >
              <X />
            </button>
          </span>
        ))}
        <small role="status">{note}</small>
      </div>
    </fieldset>
  );
}
