"""Cuts the audio around each alert and takeover out of a rolling history."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config
from monitor.model.facts import Fact
from monitor.model.ownership import Cause, OwnerChange
from monitor.model.taps import Block, Layout, Tap, with_master
from monitor.store.format import CLIPS, Clip

BEFORE_S = AFTER_S = 10
# An incident is known this long after it began, at most: a hold, or a slow gesture.
MIN_DELAY_S, MAX_DELAY_S = 12, 60
# Incidents of one kind this close together share a clip, which bounds how many can be waiting.
SAME_CLIP_S = 1.0


@dataclass(frozen=True)
class PendingClip:
    """A clip whose audio is in hand. Assembling it is left to whoever writes it."""

    clip: Clip
    layout: Layout
    first: int
    frames: int
    blocks: list[tuple[int, Block]]

    @property
    def size(self) -> int:
        return self.frames * len(self.layout.columns[self.clip.tap]) * np.float32().itemsize

    def audio(self) -> Block:
        columns = self.layout.columns[self.clip.tap]
        audio = np.zeros((self.frames, len(columns)), np.float32)
        for frame, block in self.blocks:
            skip = max(0, self.first - frame)
            part = block[skip : self.first + self.frames - frame]
            place = frame + skip - self.first
            source = with_master(part, self.layout)
            for channel, column in enumerate(columns):
                audio[place : place + len(part), channel] = source[:, column]
        return audio


def held_bytes(cuts: Iterable[PendingClip]) -> int:
    """The memory behind these cuts. Those that overlap share their blocks."""
    return sum({frame: block.nbytes for cut in cuts for frame, block in cut.blocks}.values())


class ClipBuffer:
    def __init__(self, config: Config, layout: Layout) -> None:
        self._layout = layout
        self._history: deque[tuple[int, Block]] = deque()
        self._incidents: list[tuple[float, str, Tap]] = []
        self._latest_s: dict[tuple[str, Tap], float] = {}
        self._count = 0
        self.configure(config)

    def configure(self, config: Config) -> None:
        hold_s = max(config.silence.hold_s, config.dead_channel.hold_s) + 1
        self._keep = (BEFORE_S + min(max(hold_s, MIN_DELAY_S), MAX_DELAY_S)) * self._layout.rate

    def hear(self, frame: int, block: Block) -> None:
        self._history.append((frame, block))
        while self._history[0][0] + len(self._history[0][1]) < frame - self._keep:
            self._history.popleft()

    def mark(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            match fact:
                case Alert(active=True) if fact.kind != AlertKind.STORAGE:
                    self._note(fact.start_s, fact.kind.value, fact.tap or Tap.MASTER)
                case OwnerChange(cause=Cause.TAKEOVER):
                    self._note(fact.t, fact.cause.value, Tap.MASTER)

    def cuts(self, frame: int, *, last: bool = False) -> Iterator[PendingClip]:
        """The clips that are complete at `frame`, or all that are left at the run's end."""
        rate = self._layout.rate
        for incident in [i for i in self._incidents if last or (i[0] + AFTER_S) * rate <= frame]:
            self._incidents.remove(incident)
            at_s, name, tap = incident
            first = max(0, round((at_s - BEFORE_S) * rate))
            end = min(frame, round((at_s + AFTER_S) * rate))
            # Known too late, or begun in the run before: keep the latest instead.
            if first < frame - self._keep - rate or end <= 0:
                first, end = max(0, frame - (BEFORE_S + AFTER_S) * rate), frame
            blocks = [(f, b) for f, b in self._history if f < end and f + len(b) > first]
            if blocks:
                self._count += 1
                file = f"{CLIPS}/{self._count:04d}-{name}-{tap}.wav"
                clip = Clip(file, name, at_s, tap, first / rate, end / rate)
                yield PendingClip(clip, self._layout, first, end - first, blocks)

    def _note(self, at_s: float, name: str, tap: Tap) -> None:
        if abs(at_s - self._latest_s.get((name, tap), -math.inf)) >= SAME_CLIP_S:
            self._latest_s[name, tap] = at_s
            self._incidents.append((at_s, name, tap))
