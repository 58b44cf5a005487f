"""Sorts a stretch of MIDI by control, for `setwatch learn`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from monitor.control.address import BEND, CC, NOTE, PROGRAM, SYSEX, kind_of
from monitor.control.controls import ControlMap
from monitor.control.gestures.surface import WAIT_S, Heard, Surface
from monitor.control.gestures.wheels import AT_REST, ONE_TICK, TICKS, side_of
from monitor.control.midi import decode
from monitor.events import Midi

REPEAT_SHARE = 0.25
"""A pot seldom repeats a value, and a wheel at a steady speed mostly does."""


@dataclass
class Trace:
    """All that one control sent."""

    message_kind: int | None
    values: list[int] = field(default_factory=list)
    gestures: int = 0
    low_byte_of: str | None = None

    @property
    def spread(self) -> int:
        return max(self.values) - min(self.values)

    @property
    def is_button(self) -> bool:
        return self.message_kind in (NOTE, PROGRAM) or (
            self.message_kind == CC and len({*self.values}) == 2 and 0 in self.values
        )

    @property
    def is_encoder(self) -> bool:
        repeats = sum(before == after for before, after in pairwise(self.values))
        ticks = sum(value in TICKS for value in self.values)
        if self.message_kind != CC or AT_REST & {*self.values} or 2 * ticks < len(self.values):
            return False
        return {*self.values} <= ONE_TICK or repeats >= REPEAT_SHARE * len(self.values)

    @property
    def longest_turn(self) -> int:
        """The most ticks in a row that went one way."""
        sides = (side_of(value) for value in self.values if value not in AT_REST)
        return max((len(list(run)) for _, run in groupby(sides)), default=0)


def read_traces(events: Iterable[Midi], controls: ControlMap) -> dict[str, Trace]:
    """Puts the messages through the real gesture detector."""
    surface = Surface(controls)
    judged: list[tuple[Heard, bool]] = []
    heard: list[Heard] = []

    def judge_before(t: float) -> None:
        while len(judged) < len(heard) and (next_one := heard[len(judged)]).t + WAIT_S < t:
            gesture = surface.judge(next_one) is not None and not next_one.tracker.pause_s
            judged.append((next_one, gesture))

    for event in events:
        judge_before(event.t)
        for address, value in decode(event.data)[0]:
            if kind_of(address) != SYSEX and (one := surface.hear(event.t, address, value)):
                heard.append(one)
    judge_before(float("inf"))
    traces: dict[str, Trace] = {}
    for one, gesture in judged:
        tracker = one.tracker
        if one.selects or (tracker.partner and tracker.low and "nrpn" in tracker.place):
            continue
        trace = traces.setdefault(tracker.place, Trace(tracker.message_kind))
        trace.values.append(one.value >> 7 if tracker.message_kind == BEND else one.value)
        trace.gestures += gesture
        if tracker.low and tracker.partner and tracker.pairing > 0:
            trace.low_byte_of = tracker.partner.place
    return traces
