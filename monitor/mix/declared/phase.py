"""The phase between two decks' beats, from their grids and declared positions."""

import math
from dataclasses import dataclass

import numpy as np

from monitor.events import Transport
from monitor.mix.declared.deck import Deck
from monitor.mix.declared.jitter import MIN_EVENTS
from monitor.mix.declared.motion import Motion
from monitor.mix.declared.playhead import paired
from monitor.mix.declared.tracks import Load
from monitor.mix.facts import Why
from monitor.mix.heard.history import Series

SEARCH_STEP_S = 0.01
JUST_AFTER_S = 1e-6
UNEVEN_JITTER = 2.0
CONTEXT_S = 8.0
"""How far back to look for more events, when a span holds too few to filter their jitter."""


@dataclass(frozen=True)
class Beats:
    """A deck's way through its beatgrid."""

    load: Load
    motion: Motion

    def at(self, times_s: Series) -> tuple[Series, Series]:
        """Beat numbers, and how long a beat lasts as played. NaN unless it plays forwards."""
        positions_s, speeds = self.motion.at(times_s)
        beats, lengths_s = self.load.locate(times_s, positions_s)
        speeds = np.where(speeds > 0, speeds, np.nan)
        return np.where(np.isnan(speeds), np.nan, beats), lengths_s / speeds

    def anchors(self, start_s: float, end_s: float) -> Series:
        """When its beats sounded. A seek past a beat does not sound it; a loop onto one does."""
        times_s = np.arange(start_s, end_s + SEARCH_STEP_S, SEARCH_STEP_S) + JUST_AFTER_S
        beats, periods_s = self.at(times_s)
        since_beat_s = beats % 1 * periods_s
        anchors_s = (times_s - since_beat_s)[since_beat_s < SEARCH_STEP_S * 1.5]
        anchors_s = anchors_s[np.diff(anchors_s, prepend=-np.inf) > 2 * SEARCH_STEP_S]
        inside = (anchors_s > start_s - JUST_AFTER_S) & (anchors_s < end_s + JUST_AFTER_S)
        return np.asarray(anchors_s[inside] + 2 * JUST_AFTER_S)


@dataclass(frozen=True)
class Pair:
    outgoing: Beats
    incoming: Beats

    def offsets_ms(self, times_s: Series) -> Series:
        """How late the incoming deck is at each of the times when both play. The slower of two
        decks at half and double tempo is counted in half beats."""
        ours, our_periods_s = self.outgoing.at(times_s)
        theirs, their_periods_s = self.incoming.at(times_s)
        ratios = 2 ** np.round(np.log2(their_periods_s / our_periods_s))
        our_parts, their_parts = np.maximum(1 / ratios, 1), np.maximum(ratios, 1)
        apart = ours * our_parts - theirs * their_parts
        offsets_ms = (apart - np.round(apart)) * their_periods_s / their_parts * 1000
        return np.asarray(offsets_ms[~np.isnan(offsets_ms)])

    def error_ms(self, times_s: Series) -> float:
        """The standard error of those offsets."""
        motions = self.outgoing.motion, self.incoming.motion
        less_s, more_s = sorted(motion.jitter_s for motion in motions)
        # The usual delay cancels between two decks only if their events are delayed alike.
        uneven_s = more_s - less_s if more_s > UNEVEN_JITTER * less_s else 0.0
        return 1000 * math.hypot(uneven_s, *(motion.error_s(times_s) for motion in motions))


def events_over(deck: Deck, load: Load | None, start_s: float, end_s: float) -> list[Transport]:
    events = deck.transports(load, start_s, end_s)
    if len(events) < 2 * MIN_EVENTS and any(event.on_arrival for event in events):
        return deck.transports(load, start_s - CONTEXT_S, end_s)
    return events


def pair_over(
    decks: list[tuple[Deck, Load | None]], start_s: float, end_s: float, jitter_s: float
) -> Pair | Why:
    """The outgoing and the incoming deck over a span, or what is lacking."""
    loads = [load for _, load in decks if load and load.has_grid]
    if len(loads) < len(decks):
        return Why.NO_GRID
    ours, theirs = (events_over(deck, load, start_s, end_s) for deck, load in decks)
    if not (ours and theirs):
        return Why.NO_POSITION
    together = paired(ours, theirs)
    motions = [
        Motion(events, None if together else jitter_s) for events in together or (ours, theirs)
    ]
    return Pair(*map(Beats, loads, motions))
