"""Draws the hot geometric means of some trials as bars."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib import rc_context
from matplotlib.figure import Figure

from .report import answered
from .trial import Outcome

NAMES = {
    "datafusion": "DataFusion",
    "duckdb": "DuckDB",
    "polars": "Polars",
    "clickhouse": "ClickHouse",
    "hyper": "Hyper",
}
OURS, THEIRS = "#d9480f", "#868e96"


def means(outcomes: dict[str, Outcome]) -> dict[str, float]:
    """Over the queries that all engines answered, leaving out an engine that answered none. The slowest is first."""
    times = {engine: answered(outcome, list(outcome.queries)) for engine, outcome in outcomes.items()}
    times = {engine: own for engine, own in times.items() if own}
    shared = [name for name in next(iter(times.values()), {}) if all(name in own for own in times.values())]
    found = {
        engine: geometric_mean(own[name].hot_ms for name in shared) for engine, own in times.items() if shared
    }
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def draw(trials: list[dict[str, dict[str, Outcome]]], path: Path) -> None:
    """Each of `trials` is a column of panels, by their titles."""
    rows = max(map(len, trials))
    figure = Figure(figsize=(3.4 * len(trials), 1.9 * rows + 0.3), layout="constrained")
    panels = figure.subplots(rows, len(trials), squeeze=False)
    for column, titled in enumerate(trials):
        for row, (title, outcomes) in enumerate(titled.items()):
            panel, times = panels[row][column], means(outcomes)
            colours = [OURS if engine not in NAMES else THEIRS for engine in times]
            bars = panel.barh([NAMES.get(engine, engine) for engine in times], times.values(), color=colours)
            panel.bar_label(bars, fmt="%.0f", padding=3)
            panel.set(title=title, xticks=[], xmargin=0.15, frame_on=False)
            panel.tick_params(length=0)
    figure.supxlabel("Milliseconds a query, as the geometric mean of hot runs", size="medium")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "arcweld"}):
        figure.savefig(path, metadata={"Date": None})
