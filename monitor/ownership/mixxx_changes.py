"""Finds the mouse, the keyboard and HID controllers in the changes that Mixxx reports.

Mixxx does not say who changed a control. A change is a hand's if nothing else explains it: a
message on a port, Auto DJ, the end of a track, or another change that was itself explained.
"""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from monitor.decks.telemetry import DECKS, Change, ChangeReport, MixxxControl, Target
from monitor.model.ownership import NoEffect, Touch
from monitor.ownership.auto_dj import AutoDj, has_ended
from monitor.ownership.commands import (
    KNOWN_LAG_S,
    LAG_S,
    LEAD_S,
    LOAD_LAG_S,
    STALL_S,
    STEPS,
    Commands,
    PortAddress,
)
from monitor.ownership.detectors import Fader

REACTION_S, RESET_S = 0.25, 1.5
"""How soon Mixxx reacts to a change, and how long it takes over a load."""
CONTINUES_S = 0.3
"""A mapping's script can carry a move on, one way and without a pause."""
CAUSES = {
    MixxxControl.SEEK: (
        MixxxControl.PLAY,
        MixxxControl.SYNC,
        MixxxControl.LOOP,
        MixxxControl.LOOP_POINTS,
        MixxxControl.SCRATCH,
    ),
    MixxxControl.LOOP: (MixxxControl.SEEK, MixxxControl.LOOP_POINTS),
    MixxxControl.LOOP_POINTS: (MixxxControl.SEEK, MixxxControl.LOOP, MixxxControl.PLAY),
    MixxxControl.RATE: (MixxxControl.SYNC,),
    MixxxControl.PITCH: (MixxxControl.RATE,),
}
"""On the same deck. A load can reset anything there."""
SYNC_CAUSES = {
    MixxxControl.RATE: (
        MixxxControl.RATE,
        MixxxControl.SYNC,
        MixxxControl.PLAY,
        MixxxControl.LOAD,
        MixxxControl.ANALYSIS,
    ),
    MixxxControl.SEEK: (MixxxControl.SEEK, MixxxControl.SYNC, MixxxControl.PLAY),
}
"""On another deck, for one that is under sync."""
FIRST = [
    MixxxControl.AUTO_DJ,
    MixxxControl.ANALYSIS,
    MixxxControl.LOAD,
    MixxxControl.PLAY,
    MixxxControl.SYNC,
    MixxxControl.LOOP,
]
"""Within one report, causes are judged before what they bring about."""
MAX_MOVES = 256


class Explained(NamedTuple):
    t: float
    change: Change
    follows: bool
    """It came of another change, or of the playhead's, so it cannot carry on by itself."""


class MixxxChanges:
    """The changes from one telemetry port, and the messages from all the others."""

    def __init__(self, port: str) -> None:
        self.port = port
        self.commands = Commands()
        self.auto_dj = AutoDj()
        self._explained: dict[Target, Explained] = {}
        self._faders: dict[Target, Fader] = {}
        self._moves: dict[tuple[PortAddress, ...], tuple[Touch, float]] = {}
        self._reported_s = inf
        self._stall = -inf, 0.0
        self._unassigned_s = -inf  # the latest change that may have been anyone's

    def keep_time(self, t: float) -> None:
        """Call it for each message from Mixxx."""
        if (gap_s := t - self._reported_s) > STALL_S:
            self._stall = t, min(gap_s, LOAD_LAG_S)
        self._reported_s = t

    def screen(self, t: float, report: ChangeReport) -> list[Change]:
        """The changes that are not explained at once. Give them to `judge` after `LEAD_S`."""
        changes = [
            change
            for change in report.changes
            if change.control is not MixxxControl.LOOP_POINTS or report.deck(change.number).playing
        ]
        # A hard cut is one report, in which the crossfader comes between the start and the stop.
        changes.sort(key=lambda one: 2 * one.stops + (one.control is MixxxControl.CROSSFADER))
        left = []
        for change in changes:
            by_itself = change.control is MixxxControl.ANALYSIS or (
                change.stops and has_ended(change.number, report)
            )
            if self.auto_dj.explains(t, change, report) or by_itself:
                follows = change.control in (MixxxControl.CROSSFADER, MixxxControl.SEEK)
                self._explain(t, change, follows)
            else:
                left.append(change)
        left.sort(key=lambda one: FIRST.index(one.control) if one.control in FIRST else len(FIRST))
        return [change for change in left if not self._expected(t, change, report)]

    def judge(self, t: float, changes: list[Change], report: ChangeReport) -> Iterator[Touch]:
        left = []
        for change in changes:
            if self._expected(t, change, report):
                continue
            if self.commands.adopt(t, change, self._stall_s(t)):
                self._explain(t, change)
            else:
                left.append(change)
        for change in left:
            if not self._expected(t, change, report):
                self._unassigned_s = t
                if (start := self._gesture_start(t, change)) is not None:
                    yield self._touch(start, change)

    def overdue(self, t: float) -> Touch | None:
        """A deck's start that proves not to have been Auto DJ's, nor any message's."""
        if start := self.auto_dj.overdue(t):
            started_s, change = start
            if not (self.commands.expect(*start, 0.0) or self.commands.adopt(*start, 0.0)):
                return self._touch(started_s, change)
        return None

    def watch_move(self, t: float, addresses: tuple[PortAddress, ...], touch: Touch) -> None:
        """A hand has moved a controller's fader, which sends on these addresses."""
        for address in addresses:
            self.commands[address].ignored = 0  # under soft takeover it may yet catch up
        if len(self._moves) < MAX_MOVES or addresses in self._moves:
            self._moves[addresses] = self._moves.get(addresses, (touch, t))[0], t

    def moves_without_effect(self, t: float) -> Iterator[NoEffect]:
        for addresses, (touch, moved_s) in list(self._moves.items()):
            if t - moved_s > KNOWN_LAG_S + self._stall_s(t):
                del self._moves[addresses]
                effects = [self.commands[address].effect_s for address in addresses]
                if max(self._unassigned_s, *effects) < touch.t - LEAD_S:
                    yield NoEffect(t=touch.t, port=touch.port, control=touch.control)

    def _stall_s(self, t: float) -> float:
        ended_s, length_s = self._stall
        return length_s if t - ended_s <= LAG_S else 0.0

    def _expected(self, t: float, change: Change, report: ChangeReport) -> bool:
        if self.commands.expect(t, change, self._stall_s(t)) or self._continues(t, change):
            self._explain(t, change)
        elif self._follows(t, change, report):
            self._explain(t, change, follows=True)
            self._unassigned_s = max(self._unassigned_s, t)
        else:
            return False
        return True

    def _continues(self, t: float, change: Change) -> bool:
        last = self._explained.get(change.target)
        if not last or last.follows or abs(t - last.t) > CONTINUES_S:
            return False
        same_way = (change.after - change.before) * (last.change.after - last.change.before) > 0
        return same_way or change.control not in STEPS

    def _follows(self, t: float, change: Change, report: ChangeReport) -> bool:
        control, number, deck = change.control, change.number, report.deck(change.number)

        def after(on: int, *controls: MixxxControl, within_s: float = REACTION_S) -> bool:
            causes = filter(None, (self._explained.get((on, one)) for one in controls))
            return any(
                -LEAD_S <= t - cause.t <= within_s + self._stall_s(t)
                for cause in causes
                # Or a load and its seek, or two decks under sync, would explain each other.
                if not (cause.follows and control in (cause.change.control, MixxxControl.LOAD))
            )

        if control in (MixxxControl.CROSSFADER, MixxxControl.PLAY) and after(
            0, MixxxControl.AUTO_DJ
        ):
            return True
        if not control.on_deck:
            return False
        if control is MixxxControl.LOAD:
            last = self._explained.get(change.target)
            if last and not last.change.after and t - last.t <= 2 * LOAD_LAG_S:
                return True  # the eject is reported first
            return not deck.playing and after(
                number, MixxxControl.LOOP, MixxxControl.SEEK, MixxxControl.PLAY, within_s=RESET_S
            )
        if after(number, MixxxControl.LOAD, within_s=RESET_S) or after(
            number, *CAUSES.get(control, ())
        ):
            return True
        if (
            control is MixxxControl.SEEK
            and not deck.playing
            and after(number, MixxxControl.ANALYSIS, within_s=RESET_S)
        ):
            return True
        causes = SYNC_CAUSES.get(control, ()) if deck.synced else ()
        return any(after(on, *causes) for on in DECKS if on != number) or (
            MixxxControl.ANALYSIS in causes and after(number, MixxxControl.ANALYSIS)
        )

    def _explain(self, t: float, change: Change, follows: bool = False) -> None:
        last = self._explained.get(change.target)
        if not last or t >= last.t:
            self._explained[change.target] = Explained(t, change, follows)
        self._faders.pop(change.target, None)

    def _gesture_start(self, t: float, change: Change) -> float | None:
        if (steps := STEPS.get(change.control)) is None:
            return t
        if (fader := self._faders.get(change.target)) is None:
            fader = self._faders[change.target] = Fader(jitter=None)
            fader.place(t, round(change.before * steps))
        return fader.move(t, round(change.after * steps))

    def _touch(self, t: float, change: Change) -> Touch:
        deck = DECKS[change.number] if change.control.on_deck else None
        return Touch(t=t, port=self.port, control=change.label, deck=deck, known=True)
