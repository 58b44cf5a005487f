"""Turns the plan into sound: one channel strip for each track's time on a deck."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from monitor.simulate.plan import Slot
from monitor.simulate.synth import Samples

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
