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
HISTORY_S = 300  # a transition is stated well after its end, and later still if it is recognised
MARGIN_S = 4.0
MAX_CLIP_S = 70.0
MIN_RATE = 20_000
BITS = 14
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
        self._layout = layout
        self._step = max(1, layout.rate // MIN_RATE)
        self._history = np.zeros(HISTORY_S * layout.rate // self._step, np.int16)
        self._reduced = 0  # samples, from the run's start
        self._blocks: list[Block] = []
        self._first = self._end = 0  # the frames that the blocks span
        self._count = 0

    def hear(self, frame: int, block: Block) -> None:
        if frame != self._end:
            self._skip_to(frame, block.shape[1])
        self._blocks.append(block)
        self._end += len(block)
        if self._end - self._first >= self._layout.rate:
            self._reduce()

    def cuts(self, facts: Iterable[Fact]) -> Iterator[TransitionClip]:
        settled = [f for f in facts if isinstance(f, Transition) and f.status not in UNSETTLED]
        return filter(None, map(self._cut, settled))

    def _cut(self, transition: Transition) -> TransitionClip | None:
        self._reduce()
        rate, start_s = self._layout.rate / self._step, transition.start_s
        end_s = transition.t if transition.end_s is None else transition.end_s
        first = max(0, self._reduced - len(self._history), round((start_s - MARGIN_S) * rate))
        end = min(self._reduced, round((end_s + MARGIN_S) * rate), first + round(MAX_CLIP_S * rate))
        if end <= first:
            return None
        self._count += 1
        file = f"{CLIPS}/{INCIDENT}-{self._count:04d}.flac"
        clip = Clip(file, INCIDENT, start_s, Tap.MASTER, first / rate, end / rate)
        wrapped = first % len(self._history)
        head = self._history[wrapped : wrapped + end - first]
        samples = np.concatenate([head, self._history[: end - first - len(head)]])
        return TransitionClip(clip, round(rate), samples)

    def _reduce(self) -> None:
        if not self._blocks:
            return
        audio, step = np.concatenate(self._blocks), self._step
        whole = len(audio) // step * step
        self._blocks = [audio[whole:]]
        self._first += whole
        columns = self._layout.columns[Tap.MASTER]
        master = with_master(audio[:whole], self._layout)
        level = np.zeros(whole // step, np.float32)
        with np.errstate(all="ignore"):
            for column in columns:
                for offset in range(step):
                    level += master[offset::step, column]
            top = 2 ** (BITS - 1) - 1
            level = np.nan_to_num(level * np.float32(top / step / len(columns))).clip(-top, top)
        self._append(level.round().astype(np.int16) << (16 - BITS))

    def _skip_to(self, frame: int, width: int) -> None:
        """A gap is kept as silence, so that what follows it stays in its place."""
        self._reduce()
        self._blocks.clear()
        missing = frame // self._step - self._reduced
        kept = min(missing, len(self._history))
        self._reduced += missing - kept
        self._append(np.zeros(kept, np.int16))
        self._first, self._end = self._reduced * self._step, frame
        self._blocks.append(np.zeros((frame - self._first, width), np.float32))

    def _append(self, samples: Samples) -> None:
        place = self._reduced % len(self._history)
        head, rest = np.split(samples, [len(self._history) - place])
        self._history[place : place + len(head)] = head
        self._history[: len(rest)] = rest
        self._reduced += len(samples)
