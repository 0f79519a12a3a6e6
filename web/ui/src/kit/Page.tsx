import type { ReactNode } from "react";

/** With `fills`, the page does not scroll: its last part does. */
export function Page(props: { title: string; lead?: string; tools?: ReactNode; fills?: boolean; children: ReactNode }) {
  return (
    <div className={props.fills ? "page fills" : "page"}>
      <header className="row">
        <div className="grow">
          <h1>{props.title}</h1>
          {props.lead && <p className="quiet">{props.lead}</p>}
        </div>
        {props.tools}
      </header>
      {props.children}
    </div>
  );
}

export function Card(props: { title: ReactNode; tools?: ReactNode; children?: ReactNode; tone?: string }) {
  return (
    <section className={`card stack ${props.tone ?? ""}`}>
      <header className="row">
        <h2 className="grow">{props.title}</h2>
        {props.tools}
      </header>
      {props.children}
    </section>
  );
}

/** On a narrow screen each row becomes a card. A heading that is empty stands over the row's actions. */
export function Table<T>(props: {
  rows: T[];
  id: (row: T) => string | number;
  columns: Record<string, (row: T) => ReactNode>;
}) {
  const columns = Object.entries(props.columns);
  return (
    <table>
      <thead>
        <tr>
          {columns.map(([name]) => (
            <th key={name}>{name || <span className="unseen">Actions</span>}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {props.rows.map((row) => (
          <tr key={props.id(row)}>
            {columns.map(([name, cell]) => (
              <td key={name} data-label={name}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
