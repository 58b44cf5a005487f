"""Keeps a bug in one metric from reaching the others."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from monitor.mix.facts import MetricFailed, MixMetric, Part
from monitor.schema import MAX_TEXT

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Guard:
    def __init__(self, clock: Callable[[], float], report: Callable[[MetricFailed], None]) -> None:
        self._clock = clock
        self._report = report
        self.down: set[MixMetric | Part] = set()

    def attempt(
        self,
        name: MixMetric | Part,
        work: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result | None:
        """For work that changes nothing, which may succeed next time."""
        try:
            return work(*args, **kwargs)
        except Exception as error:
            self._failed(name, error)
            return None

    def run(
        self,
        name: MixMetric | Part,
        work: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result | None:
        """For work that keeps state, which cannot be trusted again once it has raised."""
        if name in self.down:
            return None
        try:
            return work(*args, **kwargs)
        except Exception as error:
            self.down.add(name)
            self._failed(name, error)
            return None

    def _failed(self, name: MixMetric | Part, error: Exception) -> None:
        text = f"{type(error).__name__}: {error}"[:MAX_TEXT]
        self._report(MetricFailed(t=self._clock(), metric=name.value, error=text))
