import { Paperclip, X } from "lucide-react";
import { type ReactNode, type SyntheticEvent, useState } from "react";
import { send } from "../api/client";
import { explain } from "./actions";
import { signal } from "./signal";

export interface Attached {
  id: string;
  name: string;
}

const uploads = signal(0);
/** Why nothing can be sent yet. */
export const useUploading = () => (uploads.useValue() ? "A file is still being attached." : null);

/** Takes the files that are pasted into its fields, dropped on them or chosen. */
export function Attaching(props: {
  project: string;
  files: Attached[];
  set: (change: (files: Attached[]) => Attached[]) => void;
  children: ReactNode;
}) {
  const [note, setNote] = useState("");

  async function add(event: SyntheticEvent, chosen: FileList | null) {
    if (!chosen?.length) return;
    event.preventDefault();
    uploads.set(uploads.get() + 1);
    try {
      for (const file of [...chosen]) {
        setNote(`Attaching ${file.name}…`);
        const url = `/api/projects/${props.project}/attachments?${new URLSearchParams({ name: file.name })}`;
        const added = await (await send(new Request(url, { method: "POST", body: file }))).json();
        props.set((files) => [...files, added]);
      }
      setNote("");
    } catch (error) {
      setNote(explain(error));
    }
    uploads.set(uploads.get() - 1);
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
              onClick={() => props.set((files) => files.filter(({ id }) => id !== file.id))}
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
