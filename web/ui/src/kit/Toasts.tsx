import { X } from "lucide-react";
import { Message } from "./Message";
import { signal } from "./signal";

const shown = signal<string | null>(null);
let timer = 0;

export function toast(text: string) {
  shown.set(text);
  clearTimeout(timer);
  timer = setTimeout(() => shown.set(null), 4000 + 60 * text.length);
}

export function Toasts() {
  const text = shown.useValue();
  return (
    <div role="status">
      {text && (
        <p className="toast">
          <span>
            <Message text={text} />
          </span>
          <button type="button" className="plain" aria-label="Dismiss" onClick={() => shown.set(null)}>
            <X />
          </button>
        </p>
      )}
    </div>
  );
}
