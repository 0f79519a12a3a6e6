import { type KeyboardEvent, useId, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { useQuery, type Work } from "../api/client";
import { useHosts } from "../api/queries";
import { readyHarnesses } from "./settings";

/** Each name that can follow an @, with what it is. */
function useNames({ room }: Work) {
  const [personas, hosts] = [useQuery("get", "/api/personas").data ?? [], useHosts().data ?? []];
  const names = [
    ...(room?.participants ?? []).map(({ name }) => ({ name, what: "in this room" })),
    { name: "all", what: "everyone" },
    ...personas.map(({ name }) => ({ name, what: "persona" })),
    ...readyHarnesses(hosts).map(({ name }) => ({ name, what: "harness" })),
  ];
  return names.filter(
    ({ name }, at) => names.findIndex((each) => each.name.toLowerCase() === name.toLowerCase()) === at,
  );
}

/** A text area that completes @names. */
export function Mentioning(props: { work: Work; placeholder: string; text: string; set: (text: string) => void }) {
  const { text, set } = props;
  const [id, area, names] = [useId(), useRef<HTMLTextAreaElement>(null), useNames(props.work)];
  const [caret, setCaret] = useState(0);
  const [moved, setMoved] = useState(0);
  const typed = text.slice(0, caret).match(/(?<=(?:^|[\s(])@)[\w-]*$/)?.[0];
  const found =
    typed === undefined ? [] : names.filter(({ name }) => name.toLowerCase().startsWith(typed.toLowerCase()));
  const index = found.length && ((moved % found.length) + found.length) % found.length;

  function complete(name: string) {
    const head = `${text.slice(0, caret - (typed?.length ?? 0))}${name} `;
    flushSync(() => set(head + text.slice(caret).replace(/^[\w-]* ?/, "")));
    area.current?.setSelectionRange(head.length, head.length);
    setCaret(head.length);
  }

  function steer(event: KeyboardEvent) {
    const chosen = found[index];
    if (!chosen || event.ctrlKey || event.metaKey || event.shiftKey || event.nativeEvent.isComposing) return;
    if (event.key === "Enter" || event.key === "Tab") complete(chosen.name);
    else if (event.key === "ArrowDown" || event.key === "ArrowUp") setMoved(index + (event.key === "ArrowUp" ? -1 : 1));
    else if (event.key === "Escape") setCaret(0);
    else return;
    event.preventDefault();
  }

  return (
    <div className="field mentioning">
      {found.length > 0 && (
        <div id={id} role="listbox" aria-label="Names" className="menu" tabIndex={-1}>
          {found.map(({ name, what }, at) => (
            <div
              key={name}
              id={`${id}${at}`}
              role="option"
              tabIndex={-1}
              aria-selected={at === index}
              ref={at === index ? (option) => option?.scrollIntoView({ block: "nearest" }) : null}
              onMouseDown={(event) => {
                event.preventDefault(); // the text keeps the focus
                complete(name);
              }}
            >
              @{name} <small>{what}</small>
            </div>
          ))}
        </div>
      )}
      <textarea
        ref={area}
        id="message"
        aria-label="Message"
        aria-autocomplete="list"
        aria-controls={found.length ? id : undefined}
        aria-activedescendant={found.length ? `${id}${index}` : undefined}
        required
        rows={2}
        placeholder={props.placeholder}
        value={text}
        onChange={({ target }) => {
          set(target.value);
          setCaret(target.selectionStart);
          setMoved(0);
        }}
        onSelect={({ currentTarget }) => currentTarget.selectionStart !== caret && setCaret(0)}
        onBlur={() => setCaret(0)}
        onKeyDown={steer}
      />
    </div>
  );
}
