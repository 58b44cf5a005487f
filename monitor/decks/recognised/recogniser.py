"""Audio in, observations out. It is pure, but runs outside the engine, which it must not delay."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.decks.recognised.bands import band_power, mix_down, reach
from monitor.decks.recognised.finder import Finder
from monitor.decks.recognised.listener import Listener
from monitor.decks.recognised.matching import STEP
from monitor.decks.recognised.reference import reference_features
from monitor.decks.recognised.reporter import Reporter
from monitor.model.events import Track
from monitor.model.recognition import Recognised
from monitor.model.taps import Block, Layout, Tap


class Recogniser:
    """Listens to each deck that has a tap, or else to the master. How the audio is cut into
    blocks changes nothing. `finder` may be replaced at any time."""

    def __init__(self, layout: Layout, finder: Finder) -> None:
        self.finder = finder
        self._rate, self._reach = layout.rate, reach(layout.rate)
        self._columns = [list(layout.columns[tap]) for tap in layout.decks or [Tap.MASTER]]
        numbers = itertools.count(1)
        self._listeners = [Listener(finder) for _ in self._columns]
        self._reporters = [
            Reporter(tap, len(layout.columns[tap]), listener.mixture, numbers)
            for tap, listener in zip(layout.decks or [Tap.MASTER], self._listeners, strict=True)
        ]
        # A step's last column is centred short of the second, which its window just passes.
        self._needed = (STEP - 1) * self._rate // STEP + 2 * self._reach + 1
        self._audio = [np.zeros((self._needed, len(each)), np.float32) for each in self._columns]
        self._filled = self._reach
        self._step = self._frames = 0
        self._missing = 0

    def feed(self, block: Block) -> list[Recognised]:
        self._frames += len(block)
        taps = [block[:, columns[0] : columns[-1] + 1] for columns in self._columns]
        return self._take(taps, False)

    def skip(self, frames: int) -> list[Recognised]:
        self._frames += frames
        return self._take([np.broadcast_to(np.float32(0), (frames, 1))] * len(self._audio), True)

    def finish(self) -> list[Recognised]:
        end_s = self._frames / self._rate
        for audio in self._audio:
            audio[self._filled :] = 0
        return [self._listen(end_s)]

    def _take(self, taps: Sequence[NDArray[np.float32]], missing: bool) -> list[Recognised]:
        results, taken = [], 0
        while taken < len(taps[0]):
            count = min(len(taps[0]) - taken, self._needed - self._filled)
            for audio, tap in zip(self._audio, taps, strict=True):
                audio[self._filled : self._filled + count] = tap[taken : taken + count]
            self._filled, taken = self._filled + count, taken + count
            self._missing += count * missing
            if self._filled == self._needed:
                results.append(self._listen(None))
                self._filled -= self._rate
                for audio in self._audio:
                    audio[: self._filled] = audio[self._rate :]
        return [each for each in results if each.plays]

    def _listen(self, end_s: float | None) -> Recognised:
        captured, self._missing = self._missing < self._rate / 2, 0
        news = []
        for audio, listener, reporter in zip(
            self._audio, self._listeners, self._reporters, strict=True
        ):
            listener.mixture.finder = self.finder
            mono, cancelled = mix_down(audio)
            listener.hear(self._step, band_power(mono, self._rate, STEP), captured, cancelled)
            if end_s is not None:
                listener.finish()
            news += reporter.news(self._step, end_s)
        self._step += 1
        return Recognised(heard_s=self._step if end_s is None else end_s, plays=tuple(news))


@dataclass
class HeldTrack:
    """A recording whose arrays are in memory."""

    id: str
    track: Track
    arrays: dict[str, NDArray[Any]]

    def features(self, name: str) -> NDArray[Any]:
        return self.arrays[name]


def warm_up() -> None:
    """Calls every kernel, by recognising some notes with a jump in them."""
    rate, random = 8000, np.random.default_rng(0)
    t = np.arange(rate // 8) / rate
    notes = np.sin(2 * np.pi * random.uniform(200, 3000, (96, 1)) * t) * np.exp(-20 * t) / 2
    audio = notes.astype(np.float32).reshape(-1, 1)
    finder = Finder([HeldTrack("", Track(Tap.DECK1), reference_features(audio, rate))])
    recogniser = Recogniser(Layout(rate, {Tap.MASTER: (0,)}), finder)
    recogniser.feed(np.concatenate([audio[: 8 * rate], audio[: 2 * rate]]))
    recogniser.finish()
