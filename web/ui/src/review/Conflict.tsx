import { api, at, type Schema, useQuery, type Work } from "../api/client";
import { Actions, Button, Switch } from "../kit/Buttons";
import { Field } from "../kit/Field";
import { useFilters } from "../kit/filters";
import { useKept } from "../kit/kept";
import { Loaded } from "../kit/Loaded";
import { Card } from "../kit/Page";
import { counted } from "../kit/words";
import { resolveActions } from "./actions";
import { highlight } from "./highlight";

type Resolved = Schema["ResolvedFile"];
const MOST_SHOWN = 20_000;
// Git may put the base's lines between the two sides.
const BLOCK = /^<{7} .*\r?\n([\s\S]*?)(?:^\|{7} .*\r?\n[\s\S]*?)?^={7}\r?\n([\s\S]*?)^>{7} .*\r?\n?/gm;

export function Conflict({ work, conflict }: { work: Work; conflict: Schema["Conflict"] }) {
  const [{ file }, set] = useFilters();
  const [resolved, setResolved] = useKept<Resolved[]>(`conflict ${conflict.id}`, []);
  const paths = conflict.paths ?? [];
  const path = paths.find((each) => each === file) ?? paths[0];
  const done = resolved.filter(({ take, text }) => take !== "text" || !text?.match(BLOCK)).map(({ path }) => path);
  const left = paths.length - done.length;
  async function finish() {
    await api.POST("/api/works/{work}/conflict", {
      ...at({ work: work.id }),
      body: { conflict: conflict.id, files: resolved },
    });
    setResolved(undefined);
  }
  const why = work.can.resolve ?? (left ? `${counted(left, "file")} still to resolve.` : null);
  return (
    <Card
      title={`${conflict.agent} conflicts with ${conflict.against.join(", ") || "the base"} in ${counted(conflict.count, "file")}`}
    >
      <p className="quiet">
        Integration has stopped, and nothing is lost. Choose a way on, or resolve it by hand below.
      </p>
      <Actions actions={resolveActions(work)} />
      {path === undefined ? (
        <p className="note">Its files are shown to those who may see the code, while a host that has them is online.</p>
      ) : (
        <>
          {paths.length > 1 ? (
            <Field
              label="File"
              value={path}
              set={(file) => set({ file })}
              options={paths.map((each) => [each, done.includes(each) ? `${each} (resolved)` : each])}
            />
          ) : (
            <h3>
              <code>{path}</code>
            </h3>
          )}
          <ConflictedFile
            key={conflict.id + path}
            work={work.id}
            conflict={conflict}
            path={path}
            resolved={resolved.find((each) => each.path === path)}
            set={(one) => setResolved([...resolved.filter((each) => each.path !== path), one])}
          />
          <div className="row end">
            <small>{why}</small>
            <Button label="Resolve by hand and go on" tone="primary" why={why} run={finish} />
          </div>
        </>
      )}
    </Card>
  );
}

function ConflictedFile(props: {
  work: string;
  conflict: Schema["Conflict"];
  path: string;
  resolved?: Resolved;
  set: (file: Resolved) => void;
}) {
  const { work, conflict, path, resolved, set } = props;
  const query = useQuery(
    "get",
    "/api/works/{work}/conflict",
    // The id only keys the cache: the next conflict may be in the same file.
    { params: { path: { work }, query: { path } }, conflict: conflict.id },
    { gcTime: 0 },
  );
  const names = [conflict.against.join(", ") || "the base", conflict.agent];
  return (
    <Loaded query={query}>
      {({ marked, ours, theirs }) => {
        const text = resolved?.text ?? marked;
        // A text area gives every line the ending LF.
        const edit = (text: string) =>
          set({ path, take: "text", text: marked?.includes("\r\n") ? text.replace(/\r?\n/g, "\r\n") : text });
        const blocks = [...(text ?? "").matchAll(BLOCK)];
        const take =
          (block: RegExpExecArray, chosen = "") =>
          () =>
            set({
              path,
              take: "text",
              text: block.input.slice(0, block.index) + chosen + block.input.slice(block.index + block[0].length),
            });
        const whole = { ours: `All from ${names[0]}`, theirs: `All from ${names[1]}`, text: "Edited" };
        return (
          <>
            {blocks.slice(0, 50).map((block) => (
              <div key={block.index} className="stack tight">
                <Sides path={path} names={names} texts={[block[1], block[2]]} />
                <Actions
                  actions={[
                    { label: "Take the left", run: take(block, block[1]) },
                    { label: "Take the right", run: take(block, block[2]) },
                    { label: "Take both", run: take(block, `${block[1]}${block[2]}`) },
                  ]}
                />
              </div>
            ))}
            {!marked?.match(BLOCK) && <Sides path={path} names={names} texts={[ours, theirs]} />}
            <Switch
              label="What the file becomes"
              value={resolved ? whole[resolved.take] : ""}
              options={[whole.ours, whole.theirs, ...(marked === null ? [] : [whole.text])]}
              set={(chosen) =>
                chosen === whole.text
                  ? edit(text ?? "")
                  : set({ ...resolved, path, take: chosen === whole.ours ? "ours" : "theirs" })
              }
            />
            {text !== null && (resolved?.take ?? "text") === "text" && (
              <div className="editor">
                <Field label="The whole file" kind="area" rows={14} value={text} set={edit} />
              </div>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Sides({ path, names, texts }: { path: string; names: string[]; texts: (string | null | undefined)[] }) {
  return (
    <div className="sides">
      {names.map((name, side) => (
        <figure key={name}>
          <figcaption>{side ? name : `So far: ${name}`}</figcaption>
          <pre>
            {texts[side] == null ? (
              <i>Deleted, or not text that this page can show.</i>
            ) : (
              highlight(path, texts[side].slice(0, MOST_SHOWN))
            )}
            {Number(texts[side]?.length) > MOST_SHOWN && <i>… The rest is not shown.</i>}
          </pre>
        </figure>
      ))}
    </div>
  );
}
