"""Tempo, beat offset and key from deck audio alone."""

import math

import numpy as np

from monitor.config import Config
from monitor.estimate.changes import ChangeFinder
from monitor.estimate.history import HISTORY_S, History
from monitor.estimate.key import estimate_key
from monitor.estimate.results import KEY_MODEL, SETTLE_S, BeatOffset, KeyEstimate, TempoChange
from monitor.estimate.tempo import LONG_COMB, SHORT_COMB, Repetition, strongest_pulse
from monitor.taps import READINGS_PER_S, Block, Layout, Tap

__all__ = ["KEY_MODEL", "SETTLE_S", "Estimator"]

LONGEST_WINDOW_S = 120


class _Deck:
    def __init__(self, tap: Tap, layout: Layout) -> None:
        self.history = History(layout.rate, layout.columns[tap])
        self.repetition = Repetition(self.history)
        self.changes = ChangeFinder(tap)
        self.bpm: float | None = None
        self.tracked_s = 0.0


class Estimator:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._layout = layout
        self._decks = {tap: _Deck(tap, layout) for tap in layout.decks}
        self._readings = 0
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._gates = config.estimate

    def feed(self, audio: Block) -> list[TempoChange]:
        changes = []
        frame = self._layout.reading_frame
        left = round(len(audio) * READINGS_PER_S / self._layout.rate)
        while left:
            count = min(left, READINGS_PER_S - self._readings % READINGS_PER_S)
            for deck in self._decks.values():
                deck.history.add(audio, self._readings, count)
            audio = audio[frame(self._readings + count) - frame(self._readings) :]
            self._readings += count
            left -= count
            if self._readings % READINGS_PER_S == 0:
                now = self._readings // READINGS_PER_S
                for deck in self._decks.values():
                    deck.bpm = None
                    if not deck.repetition.add(now - 1):
                        deck.changes.reset()
                        continue
                    pulse = strongest_pulse(deck.repetition.over(now - 4, now), SHORT_COMB)
                    if pulse.strength >= self._gates.min_pulse:
                        deck.bpm = pulse.bpm
                        deck.tracked_s += 1
                        changes += deck.changes.add(
                            now, pulse.bpm, self._gates.min_tempo_change_bpm
                        )
        return changes

    def finish(self) -> list[TempoChange]:
        return []

    def tracked_s(self, deck: Tap) -> float:
        return self._decks[deck].tracked_s

    def current_tempo(self, deck: Tap) -> float | None:
        return self._decks[deck].bpm

    def tempo(self, deck: Tap, start_s: float, end_s: float) -> float | None:
        start_s, end_s = self._clip(start_s, end_s)
        if end_s - start_s < 3:
            return None
        correlation = self._decks[deck].repetition.over(math.ceil(start_s), int(end_s))
        pulse = strongest_pulse(correlation, LONG_COMB)
        return pulse.bpm if pulse.strength >= self._gates.min_pulse else None

    def beat_offset(
        self,
        outgoing: Tap,
        incoming: Tap,
        start_s: float,
        end_s: float,
        context_s: tuple[float, float],
    ) -> BeatOffset | None:
        start_s, end_s = self._clip(start_s, end_s)
        tempos = [self.tempo(deck, start_s, end_s) for deck in (outgoing, incoming)]
        if tempos[0] is None or tempos[1] is None or abs(tempos[0] - tempos[1]) > 0.1:
            return None
        period = 60_000 / tempos[0]
        peaks = []
        for deck in (outgoing, incoming):
            power = self._decks[deck].history.power(int(start_s * 1000), int(end_s * 1000))
            level = np.log(power + 0.1 * power.mean(axis=1, keepdims=True) + 1e-12).sum(axis=0)
            rise = np.convolve(level, [1] * 8 + [-1] * 8, "valid")
            peaks.append(np.bincount((np.arange(len(rise)) % period).astype(int), rise).argmax())
        offset = float((peaks[1] - peaks[0] + period / 2) % period - period / 2)
        return BeatOffset(abs(offset), offset, int((end_s - start_s) * 1000 / period), 0.7)

    def live_offset(self, outgoing: Tap, incoming: Tap, now_s: float) -> float | None:
        offset = self.beat_offset(outgoing, incoming, now_s - 5, now_s, (now_s - 5, now_s))
        return None if offset is None else offset.offset_ms

    def key(self, deck: Tap, start_s: float, end_s: float) -> KeyEstimate | None:
        return estimate_key(self._decks[deck].history, *self._clip(start_s, end_s))

    def _clip(self, start_s: float, end_s: float) -> tuple[float, float]:
        fed_s = self._readings / READINGS_PER_S
        end_s = min(end_s, fed_s)
        return max(start_s, end_s - LONGEST_WINDOW_S, fed_s - HISTORY_S, 0), end_s
