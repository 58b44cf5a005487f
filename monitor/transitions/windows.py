"""Finds transitions, declared or heard, and says when each can be measured."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from monitor.decks.estimated.estimator import SETTLE_S
from monitor.decks.levels import Presence
from monitor.model.config import MixConfig
from monitor.model.events import TransitionDeclared
from monitor.model.mix import TransitionStatus
from monitor.model.taps import READINGS_PER_S, Tap

MAX_UNHEARD_EDGE_S = 1.0
"""An edge that touches a longer gap in capture is unknown."""
FINAL_QUIET_S = 0.5
"""A deck that is quiet for this long, and until the run ends, has stayed inaudible."""
LAYER_S = 120.0
"""A deck that plays on beside another for this long is a layer, which others blend over."""
ROUNDING_S = 1e-6
HEARD_EDGE_ERROR_S = 1 / READINGS_PER_S


@dataclass
class Blend:
    """An overlap of two decks, as heard."""

    outgoing: Tap
    incoming: Tap
    start_s: float
    start_known: bool
    end_s: float | None = None
    end_known: bool = True
    completed: bool = False
    pause_s: float = 0.0
    """Of a cut: how long before it the outgoing deck fell silent."""
    error_s: float = HEARD_EDGE_ERROR_S
    unknown: bool = False
    """One side is music that is not in the pool, so its edges are only rough."""
    withdrawn: bool = False


class Blends:
    """Audible decks queue in the order they came in, each blending from the one before it. When
    the first leaves, its blend is complete; when any other does, the blend into it is abandoned."""

    def __init__(self, presence: dict[Tap, Presence], rules: MixConfig) -> None:
        self.presence = presence
        self.audible: list[Tap] = []
        """The queue."""
        self._into: dict[Tap, Blend] = {}
        self.rules = rules

    def step(self, index: int, powers: list[float]) -> list[Blend]:
        """Take each tap's reading, and return the blends that begin. They end in place."""
        changed = []
        for column, (deck, presence) in enumerate(self.presence.items(), 1):  # after the master
            if presence.step(index, powers[column], powers[0]):
                changed.append(deck)
        if not changed:
            return []
        entering = [deck for deck in changed if self.presence[deck].audible]
        self._leave([deck for deck in changed if deck not in entering])
        return [blend for deck in entering if (blend := self._enter(deck))]

    def finish(self) -> None:
        gone = [deck for deck in self.audible if self.presence[deck].quiet_s >= FINAL_QUIET_S]
        self._leave(gone)

    def _enter(self, deck: Tap) -> Blend | None:
        self.audible.append(deck)
        if len(self.audible) == 1:
            return None
        outgoing, presence = self.audible[-2], self.presence[deck]
        # Of two decks that begin together, neither was playing first.
        led = presence.since_s - self.presence[outgoing].since_s > self.rules.cut_s
        known = led and presence.unheard_before_s <= MAX_UNHEARD_EDGE_S
        error_s = HEARD_EDGE_ERROR_S + presence.hidden_s
        self._into[deck] = Blend(outgoing, deck, presence.since_s, known, error_s=error_s)
        return self._into[deck]

    def _leave(self, decks: list[Tap]) -> None:
        for deck in sorted(decks, key=lambda d: (self.presence[d].until_s, -self.audible.index(d))):
            place = self.audible.index(deck)
            self.audible.remove(deck)
            follower = self.audible[place] if place < len(self.audible) else None
            if place:
                abandoned = self._into.pop(deck)
                self._end(abandoned, self.presence[deck])
                if follower:
                    self._pass_on(abandoned, self._into[follower])
            elif follower:
                self._complete(self._into.pop(follower))

    def _pass_on(self, into: Blend, onward: Blend) -> None:
        """The deck between two blends has left."""
        if onward.start_s - into.start_s < LAYER_S:
            onward.outgoing = into.outgoing
            return
        self._complete(onward)
        # A stand-in that nobody is told of keeps the queue whole.
        self._into[onward.incoming] = Blend(into.outgoing, onward.incoming, onward.start_s, False)

    def _complete(self, blend: Blend) -> None:
        outgoing, incoming = self.presence[blend.outgoing], self.presence[blend.incoming]
        self._end(blend, outgoing)
        alone_s = incoming.until_s - max(outgoing.until_s, blend.start_s)
        blend.completed = alone_s > self.rules.cut_s or not incoming.quiet_s
        overlap_s = outgoing.until_s - blend.start_s
        if overlap_s <= self.rules.cut_s + ROUNDING_S:
            blend.end_s, blend.pause_s = blend.start_s, max(0.0, -overlap_s)

    @staticmethod
    def _end(blend: Blend, leaving: Presence) -> None:
        blend.end_s = leaving.until_s
        blend.end_known = leaving.unheard_after_s <= MAX_UNHEARD_EDGE_S + ROUNDING_S


MATCH_S = 2.0
"""A declared window and a heard one that come this close are the same transition."""
REPEAT_S = 1.0
"""A second `start` within this long repeats the first."""
END_GRACE_S = 20.0
"""How long to wait for a declared `end` once the audio has shown one."""
MAX_PENDING = 64
CLOSED_KEPT = 16


@dataclass(eq=False)
class Window:
    """One transition. Each edge is declared if it can be, and else heard."""

    id: int
    heard: Blend | None = None
    opened: TransitionDeclared | None = None
    closed: TransitionDeclared | None = None
    superseded_s: float | None = None
    """When another `start` for its decks came, with this one not ended."""

    @property
    def superseded(self) -> bool:
        return self.superseded_s is not None

    @property
    def decks(self) -> tuple[Tap, Tap]:
        """Outgoing and incoming."""
        source = self.opened or self.heard
        assert source
        return source.outgoing, source.incoming

    @property
    def start_s(self) -> float:
        if self.opened:
            return self.opened.t
        assert self.heard
        return self.heard.start_s

    @property
    def end_s(self) -> float | None:
        heard_s = self.heard.end_s if self.heard else None
        end_s = self.closed.t if self.closed else heard_s
        return None if end_s is None else max(end_s, self.start_s)

    @property
    def awaits_end(self) -> bool:
        return bool(self.opened and not self.closed and not self.superseded)

    def covers(self, other: "Window") -> bool:
        """Whether a window that was only heard is a piece of this declared one."""
        if not self.opened or self.superseded or other.opened or other.end_s is None:
            return False
        related = other.decks[::-1] == self.decks or other.decks[1] is self.decks[1]
        middle_s = (other.start_s + other.end_s) / 2
        return related and self.start_s <= middle_s <= (self.closed.t if self.closed else math.inf)


class Windows:
    def __init__(self, rules: MixConfig) -> None:
        self.rules = rules
        self.pending: list[Window] = []
        self._done: deque[Window] = deque(maxlen=CLOSED_KEPT)
        self._count = 0

    @property
    def full(self) -> bool:
        return len(self.pending) >= MAX_PENDING

    @property
    def _recent(self) -> list[Window]:
        return [*self._done, *self.pending]

    @property
    def declared(self) -> list[Window]:
        """The recent ones."""
        return [window for window in self._recent if window.opened]

    @property
    def settle_s(self) -> float:
        return max(self.rules.energy_window_s, SETTLE_S)

    def in_progress(self, now_s: float) -> Window | None:
        """The first declared one, else the first that was heard."""
        heard = None
        for window in self.pending:
            if not window.superseded and ((end_s := window.end_s) is None or end_s > now_s):
                if window.opened:
                    return window
                heard = heard or window
        return heard

    def hear(self, blend: Blend) -> Window | None:
        """Returns the window if it is a new one."""
        for window in self.pending:
            same = window.decks == (blend.outgoing, blend.incoming)
            reach_s = 0.0 if window.heard else MATCH_S
            ended = window.closed and blend.start_s <= window.closed.t + reach_s
            if same and (window.awaits_end or ended):
                window.heard = blend
                return None
        # Recognition can hear of a declared transition after that has been measured.
        for window in self._done:
            same = window.decks == (blend.outgoing, blend.incoming) and not window.heard
            if same and window.closed and blend.start_s <= window.closed.t + MATCH_S:
                window.heard = blend
                self._reopen(window)
                return None
        return self._add(blend, None)

    def open(self, event: TransitionDeclared) -> Window | None:
        """Returns the window if its start is news."""
        decks = event.outgoing, event.incoming
        still_heard = None
        for window in self.pending:
            if window.awaits_end and set(window.decks) == set(decks):
                if window.decks == decks and abs(event.t - window.start_s) <= REPEAT_S:
                    return None
                window.superseded_s = event.t
                if window.heard and window.heard.end_s is None:
                    still_heard = window.heard if window.decks == decks else None
                    window.heard = None
        for window in self._recent:
            if not window.opened and window.decks == decks and self._heard_at(window, event.t):
                moved = window.end_s is None and abs(event.t - window.start_s) > MATCH_S
                window.opened = event
                self._reopen(window)
                return window if moved else None
        return self._add(still_heard, event)

    def close(self, event: TransitionDeclared) -> bool:
        """False if nothing had started that this could end."""
        for window in reversed(self._recent):
            fits = window.decks == (event.outgoing, event.incoming) and window.start_s <= event.t
            # The next transition's `start` may have been sent just ahead of this `end`.
            in_time = window.superseded_s is None or event.t <= window.superseded_s + REPEAT_S
            unended = in_time and not window.closed
            if fits and unended and (window.opened or self._heard_at(window, event.t)):
                window.closed, window.superseded_s = event, None
                self._reopen(window)
                return True
        return False

    def take_due(self, now_s: float) -> list[tuple[Window, TransitionStatus]]:
        due = [(w, self._status(w)) for w in self.pending if self._is_due(w, now_s)]
        for window, _ in due:
            self.pending.remove(window)
            self._done.append(window)
        return due

    def unmeasured(self) -> Iterable[tuple[tuple[Tap, Tap], float]]:
        """Each pair of decks that a pending window has, with its earliest start."""
        latest_first = sorted(self.pending, key=lambda window: -window.start_s)
        return {window.decks: window.start_s for window in latest_first}.items()

    def naming(self, deck: Tap) -> list[Window]:
        """The recent declared windows that a deck is in."""
        return [window for window in self.declared if deck in window.decks]

    def on_air(self, deck: Tap, t: float) -> bool:
        """False if declared windows show that a deck had gone out by `t`, or was yet to come in."""
        naming = self.naming(deck)
        if begun := [window for window in naming if window.start_s <= t]:
            last = max(begun, key=lambda window: window.start_s)
            return deck is last.decks[1] or last.end_s is None or t <= last.end_s
        return not naming or deck is naming[0].decks[0]

    def _add(self, heard: Blend | None, opened: TransitionDeclared | None) -> Window:
        self._count += 1
        self.pending.append(Window(self._count, heard, opened))
        return self.pending[-1]

    def _reopen(self, window: Window) -> None:
        """A declaration that comes late has its transition measured again."""
        if window in self._done:
            self._done.remove(window)
            self.pending.append(window)

    def _heard_at(self, window: Window, t: float) -> bool:
        assert window.heard
        if window.heard.end_s is None:
            return window in self.pending
        return t <= window.heard.end_s + MATCH_S * window.heard.completed

    def _is_due(self, window: Window, now_s: float) -> bool:
        end_s = window.end_s
        if end_s is None or end_s > window.start_s + self.rules.max_transition_s:
            return window.superseded or now_s > window.start_s + self.rules.max_transition_s
        if now_s < end_s + self.settle_s + END_GRACE_S * window.awaits_end:
            return False
        return now_s == math.inf or not any(
            other.awaits_end and other.covers(window) for other in self.pending
        )

    def _status(self, window: Window) -> TransitionStatus:
        if any(other.closed and other.covers(window) for other in self._recent):
            return TransitionStatus.MERGED
        if window.heard and window.heard.withdrawn and not window.opened:
            return TransitionStatus.MERGED
        if window.end_s is None:
            return TransitionStatus.ABANDONED if window.superseded else TransitionStatus.UNFINISHED
        if heard := window.heard:
            if not (window.opened or heard.start_known) or not (window.closed or heard.end_known):
                return TransitionStatus.PARTIAL
            if not (window.closed or heard.completed):
                return TransitionStatus.ABANDONED
        too_long = window.end_s - window.start_s > self.rules.max_transition_s
        return TransitionStatus.UNFINISHED if too_long else TransitionStatus.MEASURED
