"""The exceptions that arcweld raises. An argument of the wrong kind gives Python's own TypeError or ValueError."""


class Error(Exception):
    """The base of all the others."""


class SqlError(Error):
    """A statement or an expression that does not parse or make sense, such as one with an unknown column."""


class ProgramError(Error):
    """A program in the IR that does not parse or check."""


class FileError(Error):
    """A file that cannot be read or written."""


class ExecutionError(Error):
    """A failure on some value, such as a division by zero or a bad cast."""


class MemoryLimitError(ExecutionError):
    """Work that does not fit in the memory limit."""
