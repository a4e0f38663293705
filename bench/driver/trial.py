"""One suite in one mode: runs each engine in turn, and checks its answers."""

import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from .peers import IN_PYTHON, PEERS
from .worker import Failure, Worker

STOCK = "datafusion"
# The engines that the Rust binary serves, and the backend of each.
BACKENDS = {STOCK: "off", "arcweld": "auto", "cranelift": "cranelift", "llvm": "llvm", "interp": "interp"}
# A load may take as long as this many queries.
LOAD_TIMEOUTS = 5


@dataclass(frozen=True)
class Times:
    first_ms: float
    hot_ms: float


@dataclass
class Outcome:
    """What one engine did."""

    load_ms: float | None = None
    queries: dict[str, Times | Failure] = field(default_factory=dict)


@dataclass
class Trial:
    binary: Path
    data: Path
    mode: str
    queries: dict[str, str]
    threads: int
    hot_runs: int
    timeout_s: float
    scratch: Path
    # For each query, the engine whose answer the others must give.
    referees: dict[str, str] = field(default_factory=dict)

    def run(self, engines: list[str]) -> dict[str, Outcome]:
        """Stock DataFusion goes first and is the referee. Where it has no answer, the first peer with one is."""
        order = {"arrow": [*BACKENDS], "pyarrow": [STOCK, *IN_PYTHON]}.get(
            self.mode, [STOCK, *IN_PYTHON, *BACKENDS]
        )
        chosen = [engine for engine in dict.fromkeys(order) if engine in engines or engine == STOCK]
        return {engine: self.run_engine(engine) for engine in chosen}

    def command(self, engine: str) -> list[str]:
        data, threads = str(self.data), str(self.threads)
        if engine in IN_PYTHON:
            return [sys.executable, "-m", "driver.peers", engine, self.mode, data, threads]
        options = [
            "--mode",
            "arrow" if self.mode == "pyarrow" else self.mode,
            "--data",
            data,
            "--threads",
            threads,
        ]
        return [str(self.binary), "serve", BACKENDS[engine], *options]

    def run_engine(self, engine: str) -> Outcome:
        print(f"{self.data.name}, {self.mode}: {engine}", file=sys.stderr)
        outcome = Outcome()
        while pending := [name for name in self.queries if name not in outcome.queries]:
            worker = Worker(self.command(engine), self.threads, self.scratch)
            try:
                outcome.load_ms = worker.receive(self.timeout_s * LOAD_TIMEOUTS)["load_ms"]
                for name in pending:
                    outcome.queries[name] = self.run_query(worker, engine, name)
                    if worker.stopped:
                        break
            except Failure as failure:
                outcome.queries |= dict.fromkeys(pending, Failure("not loaded", str(failure)))
            finally:
                worker.stop()
        return outcome

    def run_query(self, worker: Worker, engine: str, name: str) -> Times | Failure:
        answers = [self.scratch / "first.arrows", self.scratch / "last.arrows"]
        files = [str(answer) for answer in answers]
        worker.send({"sql": self.queries[name], "hot_runs": self.hot_runs, "answer_files": files})
        try:
            first_ms, *hot_ms = worker.receive(self.timeout_s)["times_ms"]
            for answer in answers:
                self.check(engine, name, answer)
        except Failure as failure:
            return failure
        return Times(first_ms, statistics.median(hot_ms))

    def check(self, engine: str, name: str, answer: Path) -> None:
        expected = self.scratch / f"expected-{name}.arrows"
        if name not in self.referees:
            if engine != STOCK and engine not in PEERS:
                raise Failure("unchecked", "no other engine gave an answer")
            self.referees[name] = engine
            answer.rename(expected)
            return
        referee = self.referees[name]
        likeness = "strict" if engine in BACKENDS and referee in BACKENDS else "loose"
        command = [str(self.binary), "compare", likeness, self.queries[name], str(expected), str(answer)]
        verdict = subprocess.run(command, capture_output=True, text=True, check=False)
        if verdict.returncode != 0:
            difference = verdict.stderr.removeprefix("Error: ").partition("\n")[0]
            raise Failure("wrong answer", f"against {referee}, {difference}")
