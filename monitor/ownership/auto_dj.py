"""What Mixxx's Auto DJ does by itself.

It starts the next deck near the end of a track, moves the crossfader across at a steady pace, stops
the old deck, and loads and cues the next track on it.
"""

from dataclasses import dataclass
from math import inf

from monitor.decks.telemetry import DECKS, Change, ChangeReport, MixxxControl

LONGEST_FADE_S = 100.0
"""Mixxx's limit on the length of a transition."""
END_S = 0.5
SETTLE_S = 2.0
"""Auto DJ goes on setting things this long after it is switched on, or a track ends."""
LONGEST_LOAD_S = 60.0
FADE_START_S = 1.0
"""A deck that Auto DJ starts is faded to within this time."""
PACE_S = (1.0, 3.0)
"""The part of a fade over which its pace is measured."""
PACE_MARGIN, CROSSFADER_MARGIN = 1.25, 0.1


@dataclass(slots=True)
class Fade:
    outgoing: int
    until_end_s: float
    """How much of the outgoing track was left when it began."""
    origin: float | None = None
    position: float = 0.5
    direction: int = 0
    pace: float = 0.0

    def follows(self, change: Change, until_end_s: float) -> bool:
        direction = 1 if change.after > change.before else -1
        if self.origin is None:
            self.origin, self.direction = change.before, direction
        self.position = change.after
        elapsed_s, travel = self.until_end_s - until_end_s, abs(change.after - self.origin)
        if elapsed_s >= PACE_S[0] and (elapsed_s <= PACE_S[1] or not self.pace):
            self.pace = max(self.pace, travel / elapsed_s)
        steady = not self.pace or travel <= PACE_MARGIN * self.pace * elapsed_s + CROSSFADER_MARGIN
        return change.after == change.before or (steady and direction == self.direction)

    @property
    def done(self) -> bool:
        return self.direction * (self.position - 0.5) >= 0.5 - CROSSFADER_MARGIN


class AutoDj:
    def __init__(self) -> None:
        self.on = False
        self.unconfirmed: tuple[float, Change] | None = None
        """A deck has started as if for a fade, but the crossfader has not moved yet."""
        self._fade: Fade | None = None
        self._settling_s = self._asked_s = -inf
        self._loads: dict[int, float] = {}  # per deck, until when a load is due

    def explains(self, t: float, change: Change, report: ChangeReport) -> bool:
        control, deck = change.control, change.number
        if control is MixxxControl.AUTO_DJ and change.after:
            self.on, self._settling_s = True, t
            self._loads = dict.fromkeys(DECKS, t + LONGEST_LOAD_S)
            return True
        if not self.on:
            return False
        settling = t - self._settling_s <= SETTLE_S
        if control is MixxxControl.LOAD:
            due = t <= self._loads.get(deck, -inf)
            if due and change.after:
                self._loads[deck] = t + SETTLE_S
            return due or t - self._asked_s <= SETTLE_S
        if control is MixxxControl.SEEK:
            return not report.deck(deck).playing
        if control is MixxxControl.PLAY:
            return self._start(t, change, report) if change.after else self._stop(t, deck, report)
        if control is MixxxControl.CROSSFADER and (self._fades(change, report) or settling):
            return True
        crossed = control is MixxxControl.CROSSFADER and change.after in (0, 1)
        if crossed or control is MixxxControl.AUTO_DJ_SKIP:
            self._asked_s = t  # whoever did that has asked it to move on, which it now does
        # It switches itself off when its queue is empty.
        return control is MixxxControl.AUTO_DJ and settling

    def _start(self, t: float, change: Change, report: ChangeReport) -> bool:
        if t - self._settling_s <= SETTLE_S:
            return True
        if t - self._asked_s <= SETTLE_S:
            self._fade = self._begin(report, change.number, within_s=inf)
            return True
        self._fade = self._begin(report, change.number)
        if self._fade and report.deck(self._fade.outgoing).playing:
            self.unconfirmed = t, change
        return self._fade is not None

    def _stop(self, t: float, deck: int, report: ChangeReport) -> bool:
        fade = self._fade
        faded = fade and fade.outgoing == deck and (fade.done or not fade.direction)
        if not (faded or has_ended(deck, report) or t - self._asked_s <= SETTLE_S):
            return False
        self._settling_s, self._loads[deck] = t, t + LONGEST_LOAD_S
        self._fade = self.unconfirmed = None
        return True

    def _fades(self, change: Change, report: ChangeReport) -> bool:
        both_play = sum(deck.playing for deck in report.decks.values()) > 1
        if not self._fade and both_play and abs(change.after - change.before) < CROSSFADER_MARGIN:
            self._fade = self._begin(report)  # the start was a hand's, or came before this run
        fade, self._fade = self._fade, None
        if fade and fade.follows(change, report.deck(fade.outgoing).until_end_s):
            self._fade, self.unconfirmed = fade, None
        return self._fade is not None

    def _begin(
        self, report: ChangeReport, incoming: int | None = None, within_s: float = LONGEST_FADE_S
    ) -> Fade | None:
        stopping = {change.number for change in report.changes if change.stops}
        ending = [
            (deck.until_outro_s, number)
            for number, deck in report.decks.items()
            if number != incoming
            and (deck.playing or number in stopping)
            and deck.until_outro_s <= within_s
        ]
        if not ending:
            return None
        outgoing = min(ending)[1]
        return Fade(outgoing, report.deck(outgoing).until_end_s)

    def overdue(self, t: float) -> tuple[float, Change] | None:
        start = self.unconfirmed
        if start is None or t - start[0] <= FADE_START_S:
            return None
        self._fade = self.unconfirmed = None
        return start


def has_ended(number: int, report: ChangeReport) -> bool:
    """The playhead may already be back at the start, for the next track."""
    deck = report.deck(number)
    rewound = [
        c.before - c.after for c in report.changes if c.target == (number, MixxxControl.SEEK)
    ]
    return deck.until_end_s <= END_S or any(by >= deck.until_end_s - END_S for by in rewound)
