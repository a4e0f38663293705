"""Times arcweld beside stock DataFusion, DuckDB, Polars, ClickHouse and Hyper, and prints Markdown."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from . import chart, data, report
from .peers import IN_PYTHON, PACKAGE
from .trial import BACKENDS, STOCK, Outcome, Trial
from .worker import Failure

SUITES = ["tpch", "tpcds", "expr", "groupby"]
MODES = ["parquet", "memory", "arrow", "pyarrow"]


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    engines = [*BACKENDS, *IN_PYTHON]
    add("--binary", type=Path, required=True, help="the arcweld-bench program")
    add("--data-root", type=Path, required=True, help="where generated tables are kept")
    add("--suite", type=some_of(SUITES), default="tpch,expr,groupby", help="suites to run")
    add("--mode", type=some_of(MODES), default="parquet,memory,arrow", help="modes to run")
    add(
        "--engine",
        type=some_of(engines),
        default="arcweld,duckdb,polars,clickhouse,hyper",
        help=f"any of {engines}",
    )
    add("--query", help="queries to run, by name; all if none is given")
    add("--scale", type=float, default=1, help="the TPC scale factor, or tens of millions of rows")
    add("--seed", type=int, default=1, help="seed of the expr and groupby tables")
    add("--scattered", action="store_true", help="shuffle TPC-H's rows and spread its keys over 64 bits")
    add("--chart", type=Path, help="an SVG file to draw the geometric means in")
    add("--threads", type=count, default=2, help="threads for each engine")
    add("--runs", type=count, default=3, help="hot runs after the first")
    add("--timeout", type=float, default=120, help="seconds for all the runs of one query")
    return parser.parse_args()


def select_queries(options: argparse.Namespace) -> dict[str, dict[str, str]]:
    """The text of each chosen query, by suite and name."""
    suites = {
        suite: dict(json.loads(subprocess.check_output([options.binary, "queries", suite])))
        for suite in options.suite
    }
    if options.query is None:
        return suites
    wanted = set(options.query.split(","))
    if unknown := wanted.difference(*suites.values()):
        sys.exit(f"no such query in {', '.join(suites)}: {', '.join(sorted(unknown))}")
    return {
        suite: {name: sql for name, sql in queries.items() if name in wanted}
        for suite, queries in suites.items()
        if wanted & queries.keys()
    }


def main() -> int:
    """Fails if arcweld fails a query; a peer's failure is only reported."""
    options = parse_arguments()
    status = 0
    panels: list[dict[str, dict[str, Outcome]]] = []
    for suite, queries in select_queries(options).items():
        folder = data.ensure(
            options.data_root, suite, options.scale, options.seed, scattered=options.scattered
        )
        panels.append({})
        for mode in options.mode:
            with tempfile.TemporaryDirectory() as scratch:
                trial = Trial(
                    binary=options.binary,
                    data=folder,
                    mode=mode,
                    queries=queries,
                    threads=options.threads,
                    hot_runs=options.runs,
                    timeout_s=options.timeout,
                    scratch=Path(scratch),
                )
                outcomes = trial.run(options.engine)
            print(report.render(f"{folder.name}, {options.threads} threads", mode, outcomes), flush=True)
            panels[-1][f"{suite}, {mode}"] = outcomes
            ours = [outcome for name, outcome in outcomes.items() if name in {*BACKENDS, PACKAGE} - {STOCK}]
            if any(isinstance(result, Failure) for outcome in ours for result in outcome.queries.values()):
                status = 1
    if options.chart:
        chart.draw(panels, options.chart)
    return status


if __name__ == "__main__":
    sys.exit(main())
