import { X } from "lucide-react";
import type { ReactNode } from "react";
import { signal } from "./signal";
import { Toasts } from "./Toasts";

// One for the whole page, so that it outlasts the row that opened it.
const shown = signal<{ title: string; content: ReactNode; wide: boolean } | null>(null);
export const show = (title: string, content: ReactNode, wide = false) => shown.set({ title, content, wide });
export const close = () => shown.set(null);
export const current = shown.get;

function open(dialog: HTMLDialogElement) {
  const before = document.activeElement as HTMLElement | null;
  dialog.showModal();
  dialog.querySelector<HTMLElement>("textarea, input, select")?.focus();
  return () => void setTimeout(() => shown.get() || before?.focus());
}

/** It holds the toasts too, which would otherwise be behind it. */
export function Dialog() {
  const dialog = shown.useValue();
  if (!dialog) return <Toasts />;
  return (
    <dialog
      key={dialog.title}
      ref={open}
      onClose={close}
      aria-label={dialog.title}
      className={dialog.wide ? "wide" : ""}
    >
      <header className="row">
        <h2 className="grow">{dialog.title}</h2>
        <button type="button" className="plain" aria-label="Close" onClick={close}>
          <X />
        </button>
      </header>
      {dialog.content}
      <Toasts />
    </dialog>
  );
}
