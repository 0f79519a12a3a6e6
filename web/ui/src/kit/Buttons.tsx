import * as Menu from "@radix-ui/react-dropdown-menu";
import { Copy, Ellipsis } from "lucide-react";
import { useState } from "react";
import { type Action, take } from "./actions";
import { toast } from "./Toasts";

/** One that is refused stays in reach, so that pressing it can say why. */
export function Button(action: Action) {
  const [busy, setBusy] = useState(false);
  async function press() {
    if (busy) return;
    setBusy(true);
    await take(action);
    setBusy(false);
  }
  return (
    <button
      type="button"
      className={action.tone}
      aria-disabled={!!action.why}
      aria-busy={busy}
      title={action.why ?? undefined}
      onClick={press}
    >
      {action.label}
    </button>
  );
}

/** The first `shown` as buttons, and the rest in a menu. */
export function Actions({ actions, shown = 9, of }: { actions: Action[]; shown?: number; of?: string }) {
  return (
    <div className="row actions">
      {actions.slice(0, shown).map(({ key: _, ...action }) => (
        <Button key={action.label} {...action} />
      ))}
      {actions.length > shown && (
        <Menu.Root modal={false}>
          <Menu.Trigger aria-label={`More for ${of}`} className="icon">
            <Ellipsis />
          </Menu.Trigger>
          <Menu.Portal>
            <Menu.Content className="menu" align="end" sideOffset={4} collisionPadding={8}>
              {actions.slice(shown).map((action) => (
                <Menu.Item
                  key={action.label}
                  className={action.tone}
                  disabled={!!action.why}
                  onSelect={() => take(action)}
                >
                  {action.label}
                  {action.why && <small>{action.why}</small>}
                </Menu.Item>
              ))}
            </Menu.Content>
          </Menu.Portal>
        </Menu.Root>
      )}
    </div>
  );
}

export function Copyable({ text }: { text: string }) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  return (
    <div className="copyable">
      <code>{text}</code>
      <button type="button" className="plain" aria-label="Copy" onClick={copy}>
        <Copy />
      </button>
    </div>
  );
}

/** A choice of one among a few. */
export function Switch<T extends string>(props: { label: string; value: T; options: T[]; set: (value: T) => void }) {
  return (
    <fieldset className="switch" aria-label={props.label}>
      {props.options.map((option) => (
        <button type="button" key={option} aria-pressed={option === props.value} onClick={() => props.set(option)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}
