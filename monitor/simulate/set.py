"""An endless, seeded DJ set that knows its own ground truth."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from operator import attrgetter

import numpy as np

from monitor.model.config import (
    AudioConfig,
    Config,
    DeckTap,
    FaderPoint,
    Limiter,
    MasterTap,
    MidiPort,
    Role,
    Taps,
)
from monitor.model.events import FileEvent, Heartbeat, Port
from monitor.model.taps import Block
from monitor.simulate.plan import DECKS, Plan, Scenario, Slot
from monitor.simulate.synth import Samples
from monitor.simulate.truth import AI_PORT, HUMAN_PORT, Truth, script, truth_of

CUT_FRAMES = 96  # even a cut takes a moment, or it would click
FADER_FLOOR = 0.3  # a blend opens and closes at this gain, so that its edges are plain to hear
OVERLOAD_GAIN = 6.0


class Curve:
    """A control's value over time: straight lines between (frame, value) points."""

    def __init__(self, points: Sequence[tuple[int, float]]) -> None:
        self._frames = [frame for frame, _ in points]
        self._values = [value for _, value in points]

    def over(self, start: int, end: int) -> np.float32 | Samples:
        """The value at each frame, or just one number where it does not move."""
        first = max(0, bisect_right(self._frames, start) - 1)
        values = set(self._values[first : bisect_right(self._frames, end) + 1])
        if len(values) == 1:
            return np.float32(values.pop())
        return np.interp(np.arange(start, end), self._frames, self._values).astype(np.float32)


class Strip:
    """A track from the blend that brings it in to the one that takes it out."""

    def __init__(self, slot: Slot, following: Slot) -> None:
        self.slot = slot
        self.start, self.end = slot.blend[0], following.blend[1]
        fade_in = [*_cut(self.start, 0, FADER_FLOOR), (slot.swap, 1.0)] if slot.index else []
        dropout = (
            [*_cut(slot.silence[0], 1, 0), *_cut(slot.silence[1], 0, 1)] if slot.silence else []
        )
        fade_out = [(following.swap, 1.0), *_cut(self.end - CUT_FRAMES, FADER_FLOOR, 0)]
        self._fader = Curve(fade_in + dropout + fade_out)
        self._low_eq = Curve(
            _cut(slot.swap - CUT_FRAMES, 0 if slot.bass_swap else 1, 1)
            + _cut(following.swap - CUT_FRAMES, 1, 0 if following.bass_swap else 1)
        )

    def render(self, start: int, end: int) -> Samples:
        """The deck's output after its fader, shaped (2, frames)."""
        low = self._read(self.slot.loop.low, start, end) * self._low_eq.over(start, end)
        return (self._read(self.slot.loop.high, start, end) + low) * self._fader.over(start, end)

    def _read(self, stem: Samples, start: int, end: int) -> Samples:
        slot, length = self.slot, stem.shape[-1]
        first = (start - slot.origin) % length
        if (slot.ramp is None or end <= slot.ramp.start) and first + end - start <= length:
            return stem[..., first : first + end - start]
        playhead = slot.playhead(np.arange(start, end))
        whole = np.floor(playhead)
        index = whole.astype(np.intp) - int(whole[0]) // length * length
        before, after = (stem.take(index + step, axis=-1, mode="wrap") for step in (0, 1))
        between: Samples = before + (after - before) * (playhead - whole).astype(np.float32)
        return between


def overdrive(master: Samples) -> None:
    """Turn the master up, in place, until it clips hard."""
    np.clip(master * np.float32(OVERLOAD_GAIN), -1, 1, out=master)


def _cut(frame: int, before: float, after: float) -> list[tuple[int, float]]:
    return [(frame, before), (frame + CUT_FRAMES, after)]


CHUNK_FRAMES = 8192  # small enough to stay in the processor's cache
CACHED_SLOTS = 4

_time = attrgetter("t")


class SimulatedSet:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.config = _config(scenario)
        plan = self._plan = Plan(scenario)
        cached = lru_cache(CACHED_SLOTS)
        self._strip = cached(lambda index: Strip(plan.slot(index), plan.slot(index + 1)))
        self._script = cached(
            lambda index: script(plan.slot(index), plan.slot(index + 1), scenario)
        )

    def render(self, start_frame: int, frames: int) -> Block:
        """Any stretch of the set: the master's two columns, then two for each deck."""
        block = np.zeros((frames, 2 + 2 * self.scenario.decks), np.float32)
        for offset in range(0, frames, CHUNK_FRAMES):
            self._mix(block[offset : offset + CHUNK_FRAMES], start_frame + offset)
        return block

    def events(self, start_s: float, end_s: float) -> list[FileEvent]:
        """The events with `start_s <= t < end_s`, in time order."""
        events: list[FileEvent] = []
        if start_s <= 0 < end_s:
            events += [Port(port.port, connected=True) for port in self.config.midi]
        first, last = (self._plan.index_at(int(t * self.scenario.rate)) for t in (start_s, end_s))
        for index in range(max(0, first - 1), last + 2):
            sent = self._script(index)
            begin, end = (bisect_left(sent, t, key=_time) for t in (start_s, end_s))
            events += sent[begin:end]
        if self.scenario.declared:
            events += [Heartbeat(t=float(t)) for t in range(max(0, ceil(start_s)), ceil(end_s))]
        return sorted(events, key=_time)

    def truth(self, until_s: float) -> Truth:
        return truth_of(self._plan, self.scenario.rate, until_s)

    def _mix(self, chunk: Block, start: int) -> None:
        end = start + len(chunk)
        master = np.zeros((2, len(chunk)), np.float32)
        for index in range(max(0, self._plan.index_at(start) - 1), self._plan.index_at(end) + 1):
            strip = self._strip(index)
            first, last = max(start, strip.start), min(end, strip.end)
            if first >= last:
                continue
            sound, rows = strip.render(first, last), slice(first - start, last - start)
            column = 2 + 2 * DECKS.index(strip.slot.deck)
            chunk[rows, column], chunk[rows, column + 1] = sound[0], sound[1]
            master[:, rows] += sound
            if overload := strip.slot.overload:
                overdrive(master[:, max(0, overload[0] - start) : max(0, overload[1] - start)])
        chunk[:, 0], chunk[:, 1] = master[0], master[1]


def _config(scenario: Scenario) -> Config:
    decks = {
        deck.value: DeckTap((3 + 2 * number, 4 + 2 * number), FaderPoint.POST, Limiter.PRE)
        for number, deck in enumerate(DECKS[: scenario.decks])
    }
    return Config(
        audio=AudioConfig(sample_rate=scenario.rate),
        taps=Taps(MasterTap((1, 2), Limiter.PRE), **decks),
        midi=(MidiPort(AI_PORT, Role.AI), MidiPort(HUMAN_PORT, Role.HUMAN)),
    )
