import type { ReactNode } from "react";
import { connection } from "../api/live";
import { explain } from "./actions";
import { Button } from "./Buttons";
import { Message } from "./Message";

interface Query<T> {
  data: T | undefined;
  error: unknown;
  refetch: () => unknown;
}

/** What has been read stays on the page when reading it again fails, and is said to be out of date. */
export function Loaded<T>({
  query,
  empty,
  children,
}: {
  query: Query<T>;
  empty?: ReactNode;
  children: (data: T) => ReactNode;
}) {
  const live = connection.useValue() === "live"; // otherwise the banner says so
  if (query.data !== undefined)
    return (
      <>
        {live && !!query.error && (
          <p className="note warn" role="status">
            This is out of date. <Message text={explain(query.error)} />
          </p>
        )}
        {empty && Array.isArray(query.data) && !query.data.length ? empty : children(query.data)}
      </>
    );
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
