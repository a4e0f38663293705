"""Sessions, and the one that `arcweld.sql` uses."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from . import _arcweld
from .errors import SqlError
from .parameters import Parameters, encode_all
from .protocols import ArrowStream
from .result import Result

# A table in memory, or the path of a file, a folder or a glob.
Data: TypeAlias = ArrowStream | str | os.PathLike[str]


class Connection:
    """A session with tables and settings of its own, which any number of threads can share. See `connect`."""

    def __init__(self, native: _arcweld.Connection) -> None:
        self._native = native

    def sql(self, query: str, /, params: Parameters | None = None, **tables: Data) -> Result:
        """Runs one statement to its end.

        `params` has the values of `$1`, `$2` and so on, or of `$name`. Each other keyword names a table that only
        this statement sees.
        """
        named = [(name, source(data)) for name, data in tables.items()]
        return Result(self._native.sql(query, encode_all(params), named))

    def register(self, name: str, data: Data) -> None:
        """Names a table for later statements, and replaces any that had the name."""
        self._native.register(name, source(data))

    def unregister(self, name: str) -> None:
        """Takes a table's name away. Its data is not touched."""
        if not self._native.unregister(name):
            raise SqlError(f"there is no table {name!r}")


def source(data: Data) -> ArrowStream | str:
    return os.fspath(data) if isinstance(data, os.PathLike) else data


def connect(
    *,
    backend: Literal["auto", "cranelift", "off"] = "auto",
    threads: int | None = None,
    memory_limit: int | str | None = None,
    input_format: Literal["parquet", "csv", "json", "arrow"] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    null: str | Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    pad_rows: bool = False,
) -> Connection:
    """A new session.

    `threads` is all cores by default, and `memory_limit` is in bytes or like "4GB". The options from `input_format`
    on say how files are read, as those of the `arcweld` program do: `pad_rows` is its `--pad-rows`.
    """
    options = [
        ("input-format", input_format),
        ("encoding", encoding),
        ("separator", separator),
        ("quote", quote),
        ("header", None if header is None else str(header).lower()),
        ("skip", skip),
        ("decimal", decimal),
        ("date-format", date_format),
        *(("null", text) for text in ([null] if isinstance(null, str) else null)),
        *(("type", f"{column}={kind}") for column, kind in (types or {}).items()),
    ]
    arguments = [f"--{name}={value}" for name, value in options if value is not None]
    if pad_rows:
        arguments.append("--pad-rows")
    limit = None if memory_limit is None else str(memory_limit)
    return Connection(_arcweld.Connection(backend, threads, limit, arguments))


default_connection = functools.cache(connect)


def sql(query: str, /, params: Parameters | None = None, **tables: Data) -> Result:
    """As `Connection.sql`, in a session that the whole process shares."""
    return default_connection().sql(query, params, **tables)
