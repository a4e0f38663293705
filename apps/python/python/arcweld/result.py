"""The rows that a statement or a projector gave."""

import html
from typing import TYPE_CHECKING

from . import _arcweld

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 20
SHOWN_CHARACTERS = 60


class Result:
    """A table in memory. Libraries that take Arrow streams read it with no copy, and so does `sql`."""

    def __init__(self, native: _arcweld.Table) -> None:
        self._native = native

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return self._native.names()

    def __len__(self) -> int:
        return len(self._native)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def to_arrow(self) -> "pyarrow.Table":
        import pyarrow

        return pyarrow.table(self)

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self)

    def to_pandas(self) -> "pandas.DataFrame":
        """Needs pyarrow too, and converts as it does."""
        return self.to_arrow().to_pandas()

    def __repr__(self) -> str:
        lines = [[shorten(cell) for cell in row] for row in self._shown()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([*filter(None, padded), f"({self._count()})"])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(shorten(cell))}</{tag}>" for cell in cells) + "</tr>"
            )

        names, *rows = self._shown()
        body = "".join(line("td", row) for row in rows)
        return f"<table><thead>{line('th', names)}</thead><tbody>{body}</tbody></table><p>{self._count()}</p>"

    def _shown(self) -> list[list[str]]:
        return [self.columns, *self._native.cells(SHOWN_ROWS)]

    def _count(self) -> str:
        count = f"{len(self):,} row{'' if len(self) == 1 else 's'}"
        return count if len(self) <= SHOWN_ROWS else f"the first {SHOWN_ROWS} of {count}"


def shorten(cell: str) -> str:
    short = cell if len(cell) <= SHOWN_CHARACTERS else cell[: SHOWN_CHARACTERS - 1] + "…"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in short)
