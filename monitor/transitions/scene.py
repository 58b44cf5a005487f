"""What a metric is given of one finished transition, and what it hands back."""

from dataclasses import dataclass, field
from typing import Any

from monitor.decks.declared.deck import Deck
from monitor.decks.declared.tracks import Load
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason, RejectionReason
from monitor.model.taps import READINGS_PER_S, Tap
from monitor.transitions.booth import Booth
from monitor.transitions.windows import Window

HEARD_EDGE_ERROR_S = 1 / READINGS_PER_S
JUST_BEFORE_S = 1e-3
AFTER_CUT_S = 0.5
"""The events of a deck that is cut in may follow its sound."""


@dataclass
class Side:
    """One of the two decks."""

    tap: Tap
    deck: Deck
    load: Load | None
    t: float
    """A moment of the transition at which this deck was playing its track."""
    heard_s: tuple[float, float] | None
    """The stretch of its audio around the transition. None if it has no tap."""
    doubted: bool = False
    """Its declared positions are not to be believed."""


class Scene:
    def __init__(self, booth: Booth, window: Window) -> None:
        assert window.end_s is not None
        self.levels, self.ear, self.rules = booth.levels, booth.ear, booth.rules
        self.start_s, self.end_s = start_s, end_s = window.start_s, window.end_s
        self.is_cut = end_s == start_s
        self.start_declared = window.opened is not None
        self.start_error_s = HEARD_EDGE_ERROR_S
        if window.opened:
            self.start_error_s = window.opened.on_arrival * booth.rules.arrival_jitter_s
        pause_s = window.heard.pause_s if window.heard and not window.opened else 0.0
        self.left_s = start_s - pause_s
        """The start; or, where a pause comes before a cut, when the outgoing deck fell silent."""
        recovered = any(deck in booth.pre_fader for deck in window.decks)
        self.level_evidence = Evidence.ESTIMATED if recovered else Evidence.MEASURED
        self.tapped = all(deck in booth.layout.columns for deck in window.decks)

        def side(tap: Tap, t: float, heard_s: tuple[float, float]) -> Side:
            deck = booth.decks[tap]
            load = deck.tracks.at(t) or deck.tracks.at(end_s - JUST_BEFORE_S)
            return Side(tap, deck, load, t, heard_s if tap in booth.layout.columns else None)

        outgoing, incoming = window.decks
        presence = booth.presence(outgoing)
        since_s = presence.audible_since(self.left_s) if presence else None
        self.outgoing = side(
            outgoing,
            # A cut deck may be stopped, and loaded again, a moment before the cut is seen.
            max(0.0, self.left_s - HEARD_EDGE_ERROR_S * self.is_cut),
            (start_s if since_s is None else since_s, end_s - pause_s),
        )
        self.incoming = side(
            incoming,
            end_s + AFTER_CUT_S if self.is_cut else end_s - JUST_BEFORE_S,
            (start_s, min(booth.now_s, end_s + booth.windows.settle_s)),
        )
        self.sides = self.outgoing, self.incoming


@dataclass(frozen=True)
class Measurement:
    """Fields of the `Transition`, and either their evidence or why the main one is missing."""

    outcome: Evidence | MissingReason
    fields: dict[str, Any] = field(default_factory=dict)
    uncertainty: float | None = None
    flaw: RejectionReason | None = None
    """What it found wrong with the two decks' declarations, taken together."""
