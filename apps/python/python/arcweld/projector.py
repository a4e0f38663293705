"""Expressions and conditions that are compiled once, and then run on many tables with no query around them."""

from collections.abc import Sequence
from typing import Self

from . import _arcweld
from .protocols import ArrowSchema, ArrowStream
from .result import Result


class Projector:
    """Computes a column for each SQL expression, on the calling thread. Any number of threads can share one.

    With no expressions it gives each column as it is, for `reading_rows` or `writing_rows` to convert.
    """

    def __init__(self, schema: ArrowSchema, expressions: str | Sequence[str] | None = None) -> None:
        self._native = _arcweld.Projector(schema, None if expressions is None else listed(expressions))

    @classmethod
    def _of(cls, native: _arcweld.Projector) -> Self:
        projector = cls.__new__(cls)
        projector._native = native
        return projector

    def evaluate(self, data: ArrowStream) -> Result:
        """The columns for a table or a record batch that has the schema's types, in its order."""
        return Result(self._native.evaluate(data))

    def reading_rows(self) -> Self:
        """The same projector, for one binary column of Spark's UnsafeRows."""
        return self._of(self._native.reading_rows())

    def writing_rows(self) -> Self:
        """The same projector, but it gives one binary column of Spark's UnsafeRows."""
        return self._of(self._native.writing_rows())

    @property
    def delegated(self) -> list[str]:
        """The parts that DataFusion evaluates. It is empty if everything is compiled."""
        return self._native.delegated()

    def __arrow_c_schema__(self) -> object:
        """The schema of what it gives, as `pyarrow.schema(projector)` reads it."""
        return self._native.schema()


class Filter:
    """Finds the rows where a SQL condition is true, on the calling thread."""

    def __init__(self, schema: ArrowSchema, condition: str) -> None:
        self._native = _arcweld.Filter(schema, condition)

    def evaluate(self, data: ArrowStream) -> Result:
        """The rows that pass, with all their columns."""
        return Result(self._native.evaluate(data))

    def select(self, data: ArrowStream) -> Result:
        """The numbers of the rows that pass, as the column `row`."""
        return Result(self._native.select(data))

    def project(self, expressions: str | Sequence[str]) -> Projector:
        """A projector that filters and computes in one loop. Its expressions run only on the rows that pass."""
        return Projector._of(self._native.project(listed(expressions)))

    @property
    def delegated(self) -> list[str]:
        """As `Projector.delegated`."""
        return self._native.delegated()


def listed(expressions: str | Sequence[str]) -> list[str]:
    return [expressions] if isinstance(expressions, str) else list(expressions)
