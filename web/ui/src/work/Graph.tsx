import type { ReactNode } from "react";
import "./graph.css";

interface Node {
  name: string;
  after: string[];
  detail: ReactNode;
}

const [WIDTH, HEIGHT, ACROSS, DOWN] = [168, 54, 228, 70];

/** Each agent stands one column after the last that it waits for. A plan that is being edited can have a cycle. */
function place(nodes: Node[]) {
  const before = (name: string, path: string[]) =>
    nodes.find((node) => node.name === name)?.after.filter((each) => !path.includes(each)) ?? [];
  const depth = (name: string, path: string[] = []): number =>
    Math.max(-1, ...before(name, path).map((each) => depth(each, [...path, name]))) + 1;
  const columns = Object.values(Object.groupBy(nodes, ({ name }) => depth(name))) as Node[][];
  const tallest = Math.max(...columns.map(({ length }) => length));
  const spots = columns.flatMap((column, x) =>
    column.map(({ name }, y) => [name, { x: x * ACROSS, y: 14 + (y + (tallest - column.length) / 2) * DOWN }] as const),
  );
  const reaches = (name: string, other: string, path: string[] = []): boolean =>
    before(name, path).some((each) => each === other || reaches(each, other, [...path, name]));
  // An edge that follows from others would only run behind them.
  const edges = nodes.flatMap(({ name, after }) =>
    after.filter((from) => !after.some((other) => reaches(other, from))).map((from) => [from, name] as const),
  );
  return {
    spots: new Map(spots),
    edges,
    width: (columns.length - 1) * ACROSS + WIDTH + 30,
    height: tallest * DOWN + 6,
  };
}

/** `clashes` are pairs of agents that a warning is about. */
export function Graph(props: {
  nodes: Node[];
  clashes?: string[][];
  chosen?: string;
  choose?: (name: string) => void;
}) {
  if (!props.nodes.length) return null;
  const { spots, edges, width, height } = place(props.nodes);
  const clashes = new Map(
    props.clashes?.map((names) => [names.toSorted().join(" and "), names.flatMap((name) => spots.get(name) ?? [])]),
  );
  return (
    <section className="graph" aria-label="Dependency graph">
      <div style={{ width, height }}>
        <svg
          width={width}
          height={height}
          role="img"
          aria-label={edges.map(([from, to]) => `${to} waits for ${from}`).join(", ") || "No agent waits"}
        >
          {edges.map(([from, to]) => {
            const [a, b] = [spots.get(from), spots.get(to)];
            if (!a || !b) return null;
            const [x1, y1, x2, y2] = [a.x + WIDTH, a.y + HEIGHT / 2, b.x - 2, b.y + HEIGHT / 2];
            return (
              <path
                key={`${from} ${to}`}
                d={`M${x1} ${y1}H${x2 - 58}C${x2 - 28} ${y1} ${x2 - 36} ${y2} ${x2} ${y2}m-6 -4l6 4l-6 4`}
              />
            );
          })}
          {[...clashes].map(([names, [a, b]]) => {
            if (!a || !b) return null;
            // Between neighbours it bows out to the side, and between columns over the top.
            const side = a.x === b.x;
            const [dx, dy] = side ? [WIDTH, HEIGHT / 2 + 10] : [WIDTH / 2, 0];
            const [x, y] = side
              ? [a.x + WIDTH + 40, (a.y + b.y) / 2 + dy]
              : [(a.x + b.x) / 2 + dx, Math.min(a.y, b.y) - 12];
            return (
              <g key={names} className="clash">
                <title>{`A warning about ${names}`}</title>
                <path d={`M${a.x + dx} ${a.y + dy}Q${x} ${y} ${b.x + dx} ${b.y + dy}`} />
                <g transform={`translate(${(a.x + b.x + 2 * dx + 2 * x) / 4} ${(a.y + b.y + 2 * dy + 2 * y) / 4})`}>
                  <circle r="8" />
                  <text y="4">!</text>
                </g>
              </g>
            );
          })}
        </svg>
        {props.nodes.map(({ name, detail }, index) => (
          <button
            type="button"
            key={index}
            title={name}
            className="two-lines"
            aria-pressed={name === props.chosen}
            onClick={() => props.choose?.(name)}
            style={{ left: spots.get(name)?.x, top: spots.get(name)?.y, width: WIDTH, height: HEIGHT }}
          >
            <strong>{name}</strong>
            {detail}
          </button>
        ))}
      </div>
    </section>
  );
}
