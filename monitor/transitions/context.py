"""What finding transitions, counting tempo changes and the live state all work from."""

from monitor.decks.declared.source import Declared
from monitor.decks.estimated.source import Estimated
from monitor.decks.levels import TapLevels
from monitor.decks.recognised.source import Recognition
from monitor.decks.resolver import Resolver
from monitor.model.config import Config
from monitor.model.guard import Guard, weakly
from monitor.model.mix import MetricFailed, MixFact, Rejected, RejectionReason
from monitor.model.taps import READINGS_PER_S, Layout, Tap
from monitor.transitions.windows import Windows


class MixContext:
    def __init__(self, layout: Layout, config: Config) -> None:
        self.layout = layout
        self.readings = 0
        self.facts: list[MixFact] = []
        """Stated, and not yet handed on."""
        self.guard = Guard(self._failed)
        self.windows = Windows(config.mix)
        # Only what feeds the sources touches them. Everything else asks `decks`.
        self.declared = Declared(config)
        self.taps = TapLevels(layout, config, self.guard)
        self.estimated = Estimated(layout, config, self.guard)
        self.recognition = Recognition(config)
        sources = [self.declared, self.recognition, self.taps, self.estimated]
        self.decks = Resolver(sources, config, weakly(self.reject))

    @property
    def now_s(self) -> float:
        return self.readings / READINGS_PER_S

    def audible(self, deck: Tap, start_s: float, end_s: float) -> bool:
        """Whether a playing deck could be heard in a span. If nothing listens to it, it could,
        unless declared windows have it out of the mix."""
        spans = self.decks.audible_spans(deck)
        if spans is None:
            return any(self.windows.on_air(deck, t) for t in (start_s, end_s))
        return any(since < end_s and until > start_s for since, until in spans)

    def reject(self, deck: Tap, reason: RejectionReason, detail: str | None = None) -> None:
        self.facts.append(Rejected(t=self.now_s, deck=deck, flaw=reason, detail=detail))

    def _failed(self, name: str, error: str) -> None:
        self.facts.append(MetricFailed(t=self.now_s, metric=name, error=error))
