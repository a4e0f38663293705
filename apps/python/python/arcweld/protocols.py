"""The parts of the Arrow PyCapsule interface that arcweld reads."""

from typing import Protocol


class ArrowStream(Protocol):
    """A table of pyarrow, Polars, pandas or any other library that exports one."""

    def __arrow_c_stream__(self) -> object: ...


class ArrowSchema(Protocol):
    """A schema of pyarrow, Polars or any other library that exports one."""

    def __arrow_c_schema__(self) -> object: ...
