"""What a metric is given of one finished transition, and what it hands back."""

from dataclasses import dataclass, field
from typing import Any

from monitor.config.mix import Mix
from monitor.metric import Evidence
from monitor.mix.declared.deck import Deck
from monitor.mix.declared.tracks import Load
from monitor.mix.facts import Flaw, Why
from monitor.mix.heard.ear import Ear
from monitor.mix.heard.history import LevelHistory
from monitor.taps import Tap


@dataclass(frozen=True)
class Side:
    """One of the two decks."""

    tap: Tap
    deck: Deck
    load: Load | None
    t: float
    """A moment of the transition at which this deck was playing its track."""
    heard_s: tuple[float, float] | None
    """The stretch of its audio around the transition. None if it has no tap."""
    recovered: bool
    """Its level is recovered from a pre-fader tap."""


@dataclass(frozen=True)
class Scene:
    outgoing: Side
    incoming: Side
    start_s: float
    end_s: float
    pause_s: float
    start_error_s: float
    start_declared: bool
    levels: LevelHistory
    ear: Ear
    rules: Mix

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.outgoing, self.incoming

    @property
    def tapped(self) -> bool:
        return all(side.heard_s for side in self.sides)

    @property
    def is_cut(self) -> bool:
        return self.end_s == self.start_s


@dataclass(frozen=True)
class Finding:
    """Fields of the `Transition`, and either their evidence or why the main one is missing."""

    outcome: Evidence | Why
    fields: dict[str, Any] = field(default_factory=dict)
    uncertainty: float | None = None
    flaw: Flaw | None = None
    """What it found wrong with the two decks' declarations, taken together."""
