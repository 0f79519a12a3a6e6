"""What the benchmarks found, as a table and as JSON."""

import json
import statistics
from dataclasses import dataclass, field

PEERS = "ags", "Vibe Kanban"
FASTEST = "the fastest peer"


@dataclass
class Row:
    """The median of `subject`'s samples, over that of `against` if there is one, should be at most `goal`."""

    name: str
    samples: dict[str, list[float]]
    subject: str = "Plait"
    against: str | None = None
    goal: float | None = None
    unit: str = "ms"

    def judged(self):
        medians = {name: statistics.median(each) for name, each in self.samples.items() if each}
        against, figure, ratio = self.against, medians[self.subject], None
        if against == FASTEST:
            against = min(medians.keys() & PEERS, key=medians.get, default=FASTEST)
        if against:
            figure = ratio = figure / medians[against] if medians.get(against) else None
        met = None if None in (figure, self.goal) else figure <= self.goal
        return vars(self) | {"medians": medians, "against": against, "ratio": ratio, "met": met}


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)
    absent: dict[str, str] = field(default_factory=dict)  # peers and parts that could not be run, and why
    verdicts: dict[str, bool] = field(default_factory=dict)  # of the parts that print tables of their own

    def add(self, *args, **options):
        self.rows.append(Row(*args, **options))

    @property
    def met(self):
        return all(self.verdicts.values()) and all(row.judged()["met"] is not False for row in self.rows)

    def json(self):
        return json.dumps(vars(self) | {"rows": [row.judged() for row in self.rows], "met": self.met}, indent=2)

    def table(self):
        lines = [("medians", "Plait", "against", "ratio", "goal", "", "others")] * bool(self.rows)
        lines += [_cells(row.judged()) for row in self.rows]
        lines += [(part, "", "", "", "", _VERDICTS[met], "") for part, met in self.verdicts.items()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join(text + [f"Without {name}: {why}" for name, why in self.absent.items()])


_VERDICTS = {True: "met", False: "MISSED", None: "not judged"}


def _cells(row):
    shown = {name: f"{value:,.{0 if value >= 10 else 2}f}" for name, value in row["medians"].items()}
    against, goal = row["against"], row["goal"]
    return (
        row["name"],
        f"{shown.pop(row['subject'])} {row['unit']}",
        f"{against} {shown.pop(against, '(absent)')}" if against else "",
        "" if row["ratio"] is None else f"{row['ratio']:.3f}",
        "" if goal is None else str(goal),
        "" if goal is None else _VERDICTS[row["met"]],
        ", ".join(f"{name} {value}" for name, value in shown.items()),
    )
