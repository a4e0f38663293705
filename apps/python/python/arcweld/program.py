"""Programs in arcweld's IR, over NumPy arrays."""

from typing import Any

from . import _arcweld


class Program:
    """A program that is compiled once, and called like a function.

    A vector of numbers is a NumPy array, which is read in place. Other vectors are lists, a struct is a tuple, a
    dictionary is a dict and none is None. The arrays that it gives are read-only.
    """

    def __init__(self, text: str) -> None:
        self._native = _arcweld.Program(text)

    def __call__(self, *arguments: object) -> Any:  # noqa: ANN401 - the text gives the type
        return self._native.run(list(arguments))

    def __str__(self) -> str:
        """Its text, after optimizing."""
        return str(self._native)
