"""Cuts a small clip of each transition of a live run, which may keep no recording."""

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from monitor.model.facts import Fact
from monitor.model.mix import Transition, TransitionStatus
from monitor.model.taps import Block, Layout, Tap, with_master
from monitor.store.format import CLIPS, Clip

INCIDENT = "transition"
HISTORY_S = 200  # a transition is stated well after its end, and later still if it is recognised
MARGIN_S = 4.0
MAX_CLIP_S = 70.0
MIN_RATE = 20_000
UNSETTLED = TransitionStatus.STARTED, TransitionStatus.MERGED

Samples = NDArray[np.int16]


class TransitionClip(NamedTuple):
    clip: Clip
    rate: int
    samples: Samples

    def encode(self) -> bytes:
        file = io.BytesIO()
        soundfile.write(file, self.samples, self.rate, format="FLAC", compression_level=0.125)
        return file.getvalue()


class TransitionBuffer:
    """Holds the master in mono at a reduced rate: it is for listening to, not for measuring."""

    def __init__(self, layout: Layout) -> None:
        from monitor.store.downmix import downmix  # numba, which a reader of runs is spared

        self._layout, self._downmix = layout, downmix
        self._step = max(1, layout.rate // MIN_RATE)
        self._history = np.zeros(HISTORY_S * layout.rate // self._step, np.int16)
        self._rest = np.zeros(1)
        self._end = self._count = 0

    def hear(self, frame: int, block: Block) -> None:
        history, step, columns = self._history, self._step, self._layout.columns[Tap.MASTER]
        if frame != self._end:  # a gap is kept as silence, so that what follows stays in its place
            first = max(self._end // step, frame // step - len(history))
            history[np.arange(first, frame // step) % len(history)] = self._rest[0] = 0
        block = np.ascontiguousarray(with_master(block, self._layout))
        self._downmix(history, frame, block, columns[0], columns[-1], step, self._rest)
        self._end = frame + len(block)

    def cuts(self, facts: Iterable[Fact]) -> Iterator[TransitionClip]:
        settled = [f for f in facts if isinstance(f, Transition) and f.status not in UNSETTLED]
        return filter(None, map(self._cut, settled))

    def _cut(self, transition: Transition) -> TransitionClip | None:
        reduced = self._end // self._step
        rate, start_s = self._layout.rate / self._step, transition.start_s
        end_s = transition.t if transition.end_s is None else transition.end_s
        first = max(0, reduced - len(self._history), round((start_s - MARGIN_S) * rate))
        end = min(reduced, round((end_s + MARGIN_S) * rate), first + round(MAX_CLIP_S * rate))
        if end <= first:
            return None
        self._count += 1
        file = f"{CLIPS}/{INCIDENT}-{self._count:04d}.flac"
        clip = Clip(file, INCIDENT, start_s, Tap.MASTER, first / rate, end / rate)
        wrapped = first % len(self._history)
        head = self._history[wrapped : wrapped + end - first]
        samples = np.concatenate([head, self._history[: end - first - len(head)]])
        return TransitionClip(clip, round(rate), samples)
