"""The audio estimator, behind the guard: when it fails, declared evidence is still measured."""

from collections.abc import Callable

from monitor.config import Config
from monitor.estimate.estimator import Estimator
from monitor.guard import Arguments, Guard, Result
from monitor.mix.facts import Part
from monitor.taps import Layout


class Ear:
    def __init__(self, layout: Layout, config: Config, guard: Guard) -> None:
        self._guard = guard
        self._estimator = guard.run(Part.ESTIMATOR, Estimator, layout, config)

    @property
    def estimator(self) -> Estimator | None:
        """None once it has failed."""
        return None if Part.ESTIMATOR in self._guard.down else self._estimator

    def tell(
        self, method: Callable[[Estimator, *Arguments], Result], *args: *Arguments
    ) -> Result | None:
        """For what changes the estimator, so that a bug in it ends its work."""
        estimator = self.estimator
        return self._guard.run(Part.ESTIMATOR, method, estimator, *args) if estimator else None

    def ask(
        self, method: Callable[[Estimator, *Arguments], Result], *args: *Arguments
    ) -> Result | None:
        estimator = self.estimator
        return self._guard.attempt(Part.ESTIMATOR, method, estimator, *args) if estimator else None
