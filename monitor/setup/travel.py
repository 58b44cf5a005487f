"""Tells a fader that travels from one that only wobbles."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from monitor.control.address import BEND, CC, FINE_OFFSET, Address, kind_of
from monitor.control.gestures.motion import JITTER_STEPS
from monitor.control.learn import MAX_JITTER
from monitor.control.midi import decode
from monitor.events import Midi

MIN_SWEEP_STEPS = 4
MAX_JUMP = 48


def was_swept(messages: Iterable[Midi]) -> bool:
    """Whether some control went a long way in one direction, as under a hand."""
    return any(_longest_run(values) > MAX_JITTER for values in _positions(messages))


def is_restless(messages: Iterable[Midi]) -> bool:
    """Whether some control jumped about or crept along, which no pot does by itself."""
    return any(
        max(values) - min(values) > MAX_JITTER
        or (values in (sorted(values), sorted(values)[::-1]) and len({*values}) > JITTER_STEPS)
        for values in _positions(messages)
    )


def _positions(messages: Iterable[Midi]) -> list[list[int]]:
    """Each continuous control's values, in steps of 127."""
    positions: dict[Address, list[int]] = defaultdict(list)
    for message in messages:
        for address, value in decode(message.data)[0]:
            if kind_of(address) in (CC, BEND):
                positions[address].append(value >> 7 if kind_of(address) == BEND else value)
    return [
        values
        for address, values in positions.items()
        if not (_may_be_low_byte(address) and _rests(positions.get(address - FINE_OFFSET)))
    ]


def _may_be_low_byte(address: Address) -> bool:
    return kind_of(address) == CC and FINE_OFFSET <= address & 0xFF < 2 * FINE_OFFSET


def _rests(high_bytes: list[int] | None) -> bool:
    return high_bytes is not None and max(high_bytes) - min(high_bytes) <= MAX_JITTER


def _longest_run(values: list[int]) -> int:
    """The furthest that it went by small steps without turning back."""
    longest, run = 0, [0]
    for step in (after - before for before, after in pairwise(values) if after != before):
        if abs(step) > MAX_JUMP:
            run = [0]
        elif step * run[-1] > 0:
            run.append(step)
        else:
            run = [step]
        if len(run) >= MIN_SWEEP_STEPS:
            longest = max(longest, abs(sum(run)))
    return longest
