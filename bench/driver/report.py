"""A trial's outcomes as Markdown."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean

from .peers import PEERS
from .trial import STOCK, Outcome, Times
from .worker import Failure

# The expr queries with no strings, dates or transcendental functions.
PLAIN_EXPRESSIONS = [
    "arithmetic",
    "filter",
    "repeated",
    "polynomial",
    "coalesce",
    "case",
    "guarded_division",
    "three_valued",
    "decimal",
]
NOTE_CHARS = 200

Pick = Callable[[Times], float]
RUNS: dict[str, Pick] = {"hot": lambda times: times.hot_ms, "first": lambda times: times.first_ms}


def milliseconds(value: float | None) -> str:
    return "" if value is None else f"{value:.{2 if value < 10 else 1}f}"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def cell(result: Times | Failure) -> str:
    if isinstance(result, Failure):
        return result.label
    return f"{milliseconds(result.hot_ms)} ({milliseconds(result.first_ms)})"


def answered(outcome: Outcome, names: list[str]) -> dict[str, Times]:
    return {name: times for name in names if isinstance(times := outcome.queries[name], Times)}


def speedup(ours: Outcome, theirs: Outcome, names: list[str], pick: Pick) -> float | None:
    """The geometric mean of their time over ours, on the queries that both answered."""
    mine, other = answered(ours, names), answered(theirs, names)
    ratios = [pick(other[name]) / pick(mine[name]) for name in mine if name in other]
    return geometric_mean(ratios) if ratios else None


def fastest_peer(outcomes: dict[str, Outcome], names: list[str], pick: Pick) -> str:
    """A peer that fails a query still competes on the rest, so that its failure never flatters arcweld."""
    fastest = STOCK
    for peer in PEERS.keys() & outcomes.keys():
        if (speedup(outcomes[peer], outcomes[fastest], names, pick) or 0) > 1:
            fastest = peer
    return fastest


def summary(outcomes: dict[str, Outcome], names: list[str], run: str) -> list[list[str]]:
    pick = RUNS[run]

    def partial(*compared: Outcome) -> str:
        count = len(set(names).intersection(*(answered(outcome, names) for outcome in compared)))
        return "" if count == len(names) else f" ({count} of {len(names)})"

    def mean(outcome: Outcome) -> str:
        times = [pick(times) for times in answered(outcome, names).values()]
        return milliseconds(geometric_mean(times)) + partial(outcome) if times else ""

    def ratio(outcome: Outcome, base: str) -> str:
        value = speedup(outcome, outcomes[base], names, pick)
        return "" if value is None else f"{value:.2f}x" + partial(outcome, outcomes[base])

    rows = [[f"**{run}: geometric mean**", *map(mean, outcomes.values())]]
    bases = {"stock": STOCK}
    if PEERS.keys() & outcomes.keys():
        peer = fastest_peer(outcomes, names, pick)
        bases[f"the fastest peer ({peer})"] = peer
    for label, base in bases.items():
        rows.append([f"{run}: against {label}", *(ratio(outcome, base) for outcome in outcomes.values())])
    return rows


def notes(outcomes: dict[str, Outcome]) -> list[str]:
    """A line for each failure, naming all the queries that it struck."""
    struck: dict[tuple[str, str], list[str]] = {}
    for engine, outcome in outcomes.items():
        for name, result in outcome.queries.items():
            if isinstance(result, Failure):
                struck.setdefault((engine, " ".join(str(result).split())[:NOTE_CHARS]), []).append(name)
    return [f"- {engine}, {', '.join(names)}: {why}" for (engine, why), names in struck.items()]


def render(title: str, mode: str, outcomes: dict[str, Outcome]) -> str:
    names = list(outcomes[STOCK].queries)
    rows = [[name, *(cell(outcome.queries[name]) for outcome in outcomes.values())] for name in names]
    rows += [row for run in RUNS for row in summary(outcomes, names, run)]
    if mode == "memory":
        rows.append(["load", *(milliseconds(outcome.load_ms) for outcome in outcomes.values())])
    parts = [f"## {title}, {mode}", table(["ms: hot (first)", *outcomes], rows)]
    if set(PLAIN_EXPRESSIONS) < set(names):
        parts.append(
            table(["the nine plain queries", *outcomes], summary(outcomes, PLAIN_EXPRESSIONS, "hot"))
        )
    if failures := notes(outcomes):
        parts.append("\n".join(failures))
    return "\n\n".join(parts) + "\n"
