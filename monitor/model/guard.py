"""The fault boundary: a bug in one analysis is reported, and does not reach the others."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from monitor.model.schema import MAX_TEXT
from monitor.model.words import printable

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Guard:
    def __init__(self, report: Callable[[str, str], None]) -> None:
        """`report` takes the name of what failed, and the error in words."""
        self._report = report
        self.down: set[str] = set()

    def attempt(
        self, name: str, work: Callable[[*Arguments], Result], *args: *Arguments
    ) -> Result | None:
        """For work that changes nothing, which may succeed next time."""
        try:
            return work(*args)
        except Exception as error:
            self._report(str(name), _in_words(error))
            return None

    def run(
        self, name: str, work: Callable[[*Arguments], Result], *args: *Arguments
    ) -> Result | None:
        """For work that keeps state, which cannot be trusted again once it has raised."""
        if name in self.down:
            return None
        try:
            return work(*args)
        except Exception as error:
            self.down.add(name)
            self._report(str(name), _in_words(error))
            return None


def _in_words(error: Exception) -> str:
    return printable(f"{type(error).__name__}: {error}"[:MAX_TEXT])
