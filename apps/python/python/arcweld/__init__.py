"""SQL over Arrow tables, data frames and files, compiled to machine code.

>>> import arcweld
>>> arcweld.sql("select sum(value) as total from range(5)").to_arrow().to_pylist()
[{'total': 10}]
"""

from ._arcweld import VERSION as __version__
from .connection import Connection, connect, sql
from .errors import Error, ExecutionError, FileError, MemoryLimitError, ProgramError, SqlError
from .program import Program
from .projector import Filter, Projector
from .result import Result

__all__ = [
    "Connection",
    "Error",
    "ExecutionError",
    "FileError",
    "Filter",
    "MemoryLimitError",
    "Program",
    "ProgramError",
    "Projector",
    "Result",
    "SqlError",
    "__version__",
    "connect",
    "sql",
]
