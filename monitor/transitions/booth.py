"""All that is known of the decks: what they declared, and what was heard of them."""

from collections.abc import Callable

from monitor.decks.declared.deck import Deck
from monitor.decks.estimated.estimator import Estimator
from monitor.decks.levels import LevelHistory, Presence
from monitor.model.config import Config
from monitor.model.guard import Arguments, Guard, Result
from monitor.model.mix import MetricFailed, MixFact, MixMetric, Part, Rejected, RejectionReason
from monitor.model.taps import READINGS_PER_S, Layout, Tap
from monitor.transitions.windows import Blends, Windows

# The audio estimator, behind the guard: when it fails, declared evidence is still measured.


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


# All that is known of the decks: what they declared, and what was heard of them.


class Booth:
    def __init__(self, layout: Layout, config: Config) -> None:
        self.layout = layout
        self.rules = config.mix
        self.facts: list[MixFact] = []
        """Stated, and not yet handed on."""
        self.guard = Guard(self._failed)
        self.readings = 0
        self.pre_fader = config.taps.pre_fader
        self.decks: dict[Tap, Deck] = {tap: Deck() for tap in Tap if tap is not Tap.MASTER}
        self.levels = LevelHistory(layout.taps)
        self.blends = Blends(layout.decks, self.rules)
        self.windows = Windows(self.rules)
        self.ear = Ear(layout, config, self.guard)

    @property
    def now_s(self) -> float:
        return self.readings / READINGS_PER_S

    def configure(self, config: Config) -> None:
        self.rules = self.windows.rules = config.mix
        self.blends.configure(config.mix)
        self.ear.tell(Estimator.configure, config)

    def presence(self, deck: Tap) -> Presence | None:
        """None for a deck with no tap, and after a bug in listening."""
        deaf = MixMetric.TRANSITION_DURATION in self.guard.down
        return None if deaf else self.blends.presence.get(deck)

    def audible(self, deck: Tap, start_s: float, end_s: float) -> bool:
        """Whether a playing deck could be heard in a span. With no tap, it could, unless declared
        windows have it out of the mix."""
        if presence := self.presence(deck):
            return presence.heard_between(start_s, end_s)
        return any(self.windows.on_air(deck, t) for t in (start_s, end_s))

    def reject(self, deck: Tap, flaw: RejectionReason, detail: str | None = None) -> None:
        self.facts.append(Rejected(t=self.now_s, deck=deck, flaw=flaw, detail=detail))

    def _failed(self, name: str, error: str) -> None:
        self.facts.append(MetricFailed(t=self.now_s, metric=name, error=error))
