"""The fault boundary: a bug in one analysis is reported, and does not reach the others."""

from collections.abc import Callable
from inspect import ismethod
from typing import ParamSpec, TypeVar, TypeVarTuple
from weakref import WeakMethod

from monitor.model.schema import MAX_TEXT
from monitor.model.words import printable

Arguments = TypeVarTuple("Arguments")
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def weakly(method: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a part to call its owner. A cycle would hold each run's megabytes until Python's next
    full collection, which a large program may put off for thousands of runs."""
    reference = WeakMethod(method)

    def call(*args: Parameters.args, **options: Parameters.kwargs) -> Result:
        bound = reference()
        assert bound
        return bound(*args, **options)

    return call


class Guard:
    def __init__(self, report: Callable[[str, str], None]) -> None:
        """`report` takes the name of what failed, and the error in words."""
        self._report = weakly(report) if ismethod(report) else report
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
