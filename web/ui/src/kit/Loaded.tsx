import type { ReactNode } from "react";
import { explain } from "./actions";
import { Button } from "./Buttons";
import { Message } from "./Message";

interface Query<T> {
  data: T | undefined;
  error: unknown;
  refetch: () => unknown;
}

/** What has been read stays on the page when reading it again fails: the banner says that it is out of date. */
export function Loaded<T>({
  query,
  empty,
  children,
}: {
  query: Query<T>;
  empty?: ReactNode;
  children: (data: T) => ReactNode;
}) {
  if (query.data !== undefined)
    return empty && Array.isArray(query.data) && !query.data.length ? empty : children(query.data);
  if (!query.error)
    return (
      <p className="loading" role="status">
        Loading…
      </p>
    );
  return (
    <Empty title="This cannot be shown" text={explain(query.error)}>
      <Button label="Try again" run={query.refetch} />
    </Empty>
  );
}

export function Empty({ title, text, children }: { title: string; text?: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {text && (
        <p>
          <Message text={text} />
        </p>
      )}
      {children}
    </div>
  );
}
