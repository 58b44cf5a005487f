"""Runs recognition beside the loop: in step with a replay, and in its own thread when live."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from monitor.decks.recognised.finder import Finder
from monitor.decks.recognised.recogniser import Recogniser
from monitor.decks.recognised.reference import ReferenceTrack
from monitor.model.config import Config
from monitor.model.inputs import Gap
from monitor.model.recognition import Recognised
from monitor.model.taps import Block

NAME = "recognition"
BATCH_S = 0.2
BACKLOG_S = 20.0
"""Audio that would put the thread further behind than this is a gap to it."""
REINDEX_S = 15.0
"""While a pool is being analysed it changes often, and each change costs a new index."""
FINISH_S = 0.25

kept_finder = lru_cache(1)(Finder)
"""A batch or a training loop scores many mixes of one pool, which is then indexed once."""


class ReplayRecognition:
    name = NAME

    def __init__(self, config: Config, finder: Finder) -> None:
        self._taps, self._finder = config.taps, finder

    def begin(self, rate: int) -> list[Recognised]:
        self._recogniser = Recogniser(self._taps.layout(rate), self._finder)
        self._rate, self._frames, self._held = rate, 0, list[Recognised]()
        return []

    def hear(self, audio: Block | Gap) -> list[Recognised]:
        self._held += _hear(self._recogniser, audio)
        self._frames += _length(audio)
        return [] if self._frames % self._rate else self._take()

    def finish(self) -> list[Recognised]:
        self._held += self._recogniser.finish()
        return self._take()

    def _take(self) -> list[Recognised]:
        taken, self._held = self._held, []
        return [replace(each, t=self._frames / self._rate) for each in taken]


class LiveRecognition:
    """The loop only hands over audio and picks up answers. `tracks` gives the pool as it now is,
    and the same object until that changes."""

    name = NAME

    def __init__(self, config: Config, tracks: Callable[[], Sequence[ReferenceTrack]]) -> None:
        self._taps, self._tracks = config.taps, tracks
        self._finder: Finder | None = None
        self._indexed_at = 0.0
        self._run: _Run | None = None

    def begin(self, rate: int) -> list[Recognised]:
        if self._run:
            self._run.work.put(None)
        self._run = run = _Run(rate)
        run.thread = threading.Thread(target=self._listen, args=(run,), name=NAME, daemon=True)
        run.thread.start()
        return []

    def hear(self, audio: Block | Gap) -> list[Recognised]:
        run = self._run
        assert run
        behind = run.frames - run.frames_done > BACKLOG_S * run.rate
        run.batch.append(Gap(_length(audio)) if behind else audio)
        run.frames += _length(audio)
        if run.frames - run.frames_sent >= BATCH_S * run.rate:
            run.send()
        return [] if run.answers.empty() else list(run.take())

    def finish(self) -> list[Recognised]:
        run, self._run = self._run, None
        assert run
        run.send()
        run.work.put(None)
        run.thread.join(FINISH_S)
        return list(run.take())

    def _listen(self, run: "_Run") -> None:
        try:
            recogniser = Recogniser(self._taps.layout(run.rate), self._current_finder())
            while (batch := run.work.get()) is not None:
                recogniser.finder = self._current_finder()
                if all(isinstance(each, np.ndarray) for each in batch) and batch:
                    batch = [np.concatenate(batch)]  # type: ignore[arg-type]
                for audio in batch:
                    for answer in _hear(recogniser, audio):
                        run.answers.put(answer)
                    run.frames_done += _length(audio)
            for answer in recogniser.finish():
                run.answers.put(answer)
        except Exception as error:  # the loop raises it, behind its own fault boundary
            run.answers.put(error)

    def _current_finder(self) -> Finder:
        tracks, finder = self._tracks(), self._finder
        due = not (finder and finder.tracks) or time.monotonic() > self._indexed_at + REINDEX_S
        if finder is None or (due and tracks is not finder.tracks):
            self._finder = finder = Finder(tracks)
            self._indexed_at = time.monotonic()
        return finder


class _Run:
    """What the loop and the thread share. Each counter has one writer."""

    thread: threading.Thread

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.frames = self.frames_sent = self.frames_done = 0
        self.batch: list[Block | Gap] = []
        self.work: queue.SimpleQueue[list[Block | Gap] | None] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[Recognised | Exception] = queue.SimpleQueue()

    def send(self) -> None:
        self.work.put(self.batch)
        self.batch, self.frames_sent = [], self.frames

    def take(self) -> Iterator[Recognised]:
        with suppress(queue.Empty):
            while not isinstance(answer := self.answers.get_nowait(), Exception):
                yield replace(answer, t=self.frames / self.rate)
            raise answer


def _hear(recogniser: Recogniser, audio: Block | Gap) -> list[Recognised]:
    return recogniser.skip(audio.frames) if isinstance(audio, Gap) else recogniser.feed(audio)


def _length(audio: Block | Gap) -> int:
    return audio.frames if isinstance(audio, Gap) else len(audio)
