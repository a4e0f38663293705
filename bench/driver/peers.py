"""The engines that run in Python. Run as a module, it serves one of them as `worker.py` describes."""

import json
import os
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# Converts a finished query's rows to Arrow, after the clock has stopped.
Answer = Callable[[], pa.Table]


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Peer(ABC):
    @abstractmethod
    def __init__(self, threads: int, scratch: Path) -> None:
        """Starts the engine, with any cache of data or results turned off."""

    @abstractmethod
    def attach(self, table: str, file: Path) -> None:
        """Makes a table that each query reads from the file."""

    @abstractmethod
    def load(self, table: str, file: Path) -> None:
        """Copies the file into a table of the engine's own form."""

    def share(self, table: str, rows: pa.Table) -> None:
        """Makes a table of the caller's rows."""
        raise NotImplementedError("this engine takes no pyarrow table")

    @abstractmethod
    def run(self, sql: str) -> Answer:
        """Runs a query to its last row."""


class DuckDB(Peer):
    def __init__(self, threads: int, scratch: Path) -> None:
        import duckdb

        self.connection = duckdb.connect(config={"threads": threads, "temp_directory": str(scratch)})
        self.connection.execute("SET enable_external_file_cache = false; SET parquet_metadata_cache = true")

    def attach(self, table: str, file: Path) -> None:
        self.connection.execute(f"CREATE VIEW {identifier(table)} AS FROM read_parquet({literal(file)})")

    def load(self, table: str, file: Path) -> None:
        self.connection.execute(f"CREATE TABLE {identifier(table)} AS FROM read_parquet({literal(file)})")

    def share(self, table: str, rows: pa.Table) -> None:
        self.connection.register(table, rows)

    def run(self, sql: str) -> Answer:
        table = self.connection.sql(sql).to_arrow_table()
        return lambda: table


class Polars(Peer):
    def __init__(self, threads: int, scratch: Path) -> None:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
        import polars

        self.polars = polars
        self.context = polars.SQLContext()

    def attach(self, table: str, file: Path) -> None:
        self.context.register(table, self.polars.scan_parquet(file))

    def load(self, table: str, file: Path) -> None:
        self.context.register(table, self.polars.read_parquet(file))

    def share(self, table: str, rows: pa.Table) -> None:
        self.context.register(table, self.polars.from_arrow(rows))

    def run(self, sql: str) -> Answer:
        frame = self.context.execute(sql).collect(engine="streaming")
        return lambda: frame.to_arrow()


class ClickHouse(Peer):
    def __init__(self, threads: int, scratch: Path) -> None:
        from chdb.session import Session

        self.session = Session(str(scratch))
        self.session.query(
            f"SET max_threads = {threads}, join_use_nulls = 1, use_query_condition_cache = 0, "
            "output_format_arrow_compression_method = 'none'"
        )

    @staticmethod
    def select(file: Path) -> str:
        return "SELECT * FROM file(" + literal(file).replace("\\", "\\\\") + ", Parquet)"

    def attach(self, table: str, file: Path) -> None:
        self.session.query(f"CREATE VIEW {identifier(table)} AS {self.select(file)}")

    def load(self, table: str, file: Path) -> None:
        self.session.query(f"CREATE TABLE {identifier(table)} ENGINE = Memory AS {self.select(file)}")

    def run(self, sql: str) -> Answer:
        result = self.session.query(sql, "ArrowStream")
        return lambda: pa.ipc.open_stream(result.bytes()).read_all()


class Hyper(Peer):
    def __init__(self, threads: int, scratch: Path) -> None:
        from tableauhyperapi import Connection, HyperProcess, Telemetry

        settings = {"log_config": "", "hard_concurrent_query_thread_limit": str(threads)}
        self.process = HyperProcess(Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=settings)
        self.connection = Connection(self.process.endpoint)
        self.export = scratch / "answer.arrows"

    def attach(self, table: str, file: Path) -> None:
        self.connection.execute_command(f"CREATE TEMP EXTERNAL TABLE {identifier(table)} FOR {literal(file)}")

    def load(self, table: str, file: Path) -> None:
        select = f"SELECT * FROM external({literal(file)})"
        self.connection.execute_command(f"CREATE TEMP TABLE {identifier(table)} AS {select}")

    def run(self, sql: str) -> Answer:
        # Reading rows through Hyper's Python client would time the client. So the timed run drops its rows,
        # and the answer comes from another.
        self.connection.execute_command(sql)

        def answer() -> pa.Table:
            target = f"{literal(self.export)} WITH (FORMAT arrowstream)"
            self.connection.execute_command(f"COPY ({sql}) TO {target}")
            return pa.ipc.open_stream(self.export.read_bytes()).read_all()

        return answer


class DataFusion(Peer):
    def __init__(self, threads: int, scratch: Path) -> None:
        from datafusion import SessionConfig, SessionContext

        self.threads = threads
        self.context = SessionContext(SessionConfig().with_target_partitions(threads))

    def attach(self, table: str, file: Path) -> None:
        self.context.register_parquet(table, file)

    def load(self, table: str, file: Path) -> None:
        self.share(table, pq.read_table(file))

    def share(self, table: str, rows: pa.Table) -> None:
        batches = rows.to_batches()
        self.context.register_record_batches(table, [batches[n :: self.threads] for n in range(self.threads)])

    def run(self, sql: str) -> Answer:
        table = self.context.sql(sql).to_arrow_table()
        return lambda: table


class Arcweld(Peer):
    def __init__(self, threads: int, scratch: Path) -> None:
        import arcweld

        self.connection = arcweld.connect(threads=threads)

    def attach(self, table: str, file: Path) -> None:
        self.connection.register(table, file)

    def load(self, table: str, file: Path) -> None:
        self.connection.sql(f"CREATE TABLE {identifier(table)} AS SELECT * FROM loading", loading=file)

    def share(self, table: str, rows: pa.Table) -> None:
        self.connection.register(table, rows)

    def run(self, sql: str) -> Answer:
        table = self.connection.sql(sql).to_arrow()
        return lambda: table


PEERS: dict[str, type[Peer]] = {
    "duckdb": DuckDB,
    "polars": Polars,
    "clickhouse": ClickHouse,
    "hyper": Hyper,
    "datafusion-python": DataFusion,
}
# arcweld's own Python package.
PACKAGE = "python"
IN_PYTHON = PEERS | {PACKAGE: Arcweld}


def measure(peer: Peer, sql: str, hot_runs: int, answer_files: list[str]) -> list[float]:
    """The time of each run in ms. Saves the first and the last answer."""
    times: list[float] = []
    answers: list[Answer] = []
    for _ in range(1 + hot_runs):
        del answers[1:]
        start = time.perf_counter()
        answers.append(peer.run(sql))
        times.append((time.perf_counter() - start) * 1000)
    for answer, file in zip(answers, answer_files, strict=True):
        table = answer()
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    return times


def serve(peer: Peer, mode: str, data: Path) -> None:
    start = time.perf_counter()
    for file in sorted(data.glob("*.parquet")):
        if mode == "pyarrow":
            peer.share(file.stem, pq.read_table(file))
        else:
            (peer.load if mode == "memory" else peer.attach)(file.stem, file)
    print(json.dumps({"load_ms": (time.perf_counter() - start) * 1000}), flush=True)
    for line in sys.stdin:
        try:
            reply = json.dumps({"times_ms": measure(peer, **json.loads(line))})
        except Exception as error:  # noqa: BLE001 - each peer has exceptions of its own
            reply = json.dumps({"error": str(error)})
        print(reply, flush=True)


if __name__ == "__main__":
    name, mode, data, threads = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        serve(IN_PYTHON[name](int(threads), Path(scratch)), mode, Path(data))
