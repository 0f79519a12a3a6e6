import type { ReactNode } from "react";
import { type Attached, Attaching, useUploading } from "./Attaching";
import { close, current, show } from "./Dialog";
import { Field, type FieldSpec } from "./Field";
import { useKept } from "./kept";
import { Message } from "./Message";
import { useSending } from "./sending";

interface FormSpec<Name extends string> {
  /** Under which the typed text is kept until it has been sent. */
  id: string;
  fields?: Partial<Record<Name, FieldSpec>>;
  submit: string;
  run: (values: Record<Name, string>, attachments: string[]) => Promise<unknown>;
  intro?: ReactNode;
  tone?: "danger";
  /** The project to which files can be attached. */
  attach?: string;
  why?: string | null;
}

export function Form<Name extends string>(spec: FormSpec<Name>) {
  const fields = Object.entries(spec.fields ?? {}) as [Name, FieldSpec][];
  const [typed, setTyped] = useKept<Record<string, string>>(spec.id, {});
  const [files, setFiles] = useKept<Attached[]>(`${spec.id} files`, []);
  const uploading = useUploading();
  const why = spec.why ?? (spec.attach && uploading);
  const values = Object.fromEntries(fields.map(([name, field]) => [name, typed[name] ?? field.initial ?? ""]));

  const [state, handlers] = useSending(why, null, async () => {
    await spec.run(
      values as Record<Name, string>,
      files.map(({ id }) => id),
    );
    setTyped((now) => (now === typed ? undefined : now));
    setFiles((now) => (now === files ? undefined : now.filter((file) => !files.includes(file))));
  });

  const controls = fields.map(([name, field]) => (
    <Field key={name} {...field} value={values[name]} set={(value) => setTyped({ ...typed, [name]: value })} />
  ));
  return (
    <form className="stack" {...handlers}>
      {typeof spec.intro === "string" ? <p>{spec.intro}</p> : spec.intro}
      {spec.attach ? (
        <Attaching project={spec.attach} files={files} set={setFiles}>
          {controls}
        </Attaching>
      ) : (
        controls
      )}
      {state.error && (
        <p role="alert" className="note bad">
          <Message text={state.error} />
        </p>
      )}
      <div className="row end">
        {spec.why && <small className="grow">{spec.why}</small>}
        <button type="submit" className={spec.tone ?? "primary"} aria-busy={!!state.busy} aria-disabled={!!why}>
          {spec.submit}
        </button>
      </div>
    </form>
  );
}

/** A form in a dialog, which closes once it has been taken, unless it has opened another. */
export function ask<Name extends string>(title: string, spec: FormSpec<Name>, wide = false) {
  async function run(values: Record<Name, string>, attachments: string[]) {
    const mine = current();
    await spec.run(values, attachments);
    if (current() === mine) close();
  }
  show(title, <Form {...spec} run={run} />, wide);
}

export function confirm(title: string, intro: ReactNode, submit: string, run: () => Promise<unknown>) {
  ask(title, { id: title, intro, submit, run, tone: "danger" });
}
