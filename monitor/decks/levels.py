"""Each tap's recent level, and when a deck is audible."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import islice
from statistics import median

import numpy as np
from numpy.typing import NDArray

from monitor.decks.evidence import Answer, BandLevels, EvidenceSource, Reply, Span
from monitor.decks.shares import Shares
from monitor.model.config import Config, MixConfig
from monitor.model.guard import Guard
from monitor.model.levels import from_lufs
from monitor.model.metric import Evidence
from monitor.model.mix import MixMetric, Part
from monitor.model.taps import READINGS_PER_S, Block, Layout, Readings, Tap

HISTORY_S = 1800
CAPACITY = HISTORY_S * READINGS_PER_S


class LevelHistory:
    """Loudness power and low-band power, one value per reading; NaN where nothing was heard."""

    def __init__(self, taps: list[Tap]) -> None:
        self._taps = taps
        self._ring = np.empty((2, CAPACITY + READINGS_PER_S, len(taps)), np.float32)
        self.count = 0
        """The readings that may be read."""

    def room(self, readings: int) -> NDArray[np.float32]:
        """For the next readings, up to the second's end: (power or low band, readings, taps)."""
        first = self.count % self._ring.shape[1]
        return self._ring[:, first : first + readings]

    def between(self, tap: Tap, start_s: float, end_s: float) -> BandLevels:
        index = np.arange(round(start_s * READINGS_PER_S), round(end_s * READINGS_PER_S))
        kept = (index >= max(0, self.count - CAPACITY)) & (index < self.count)
        values = self._ring[:, index % self._ring.shape[1], self._taps.index(tap)]
        return BandLevels(*np.where(kept, values, np.nan).astype(float, order="C"))


MOMENTARY_READINGS = 4
SPANS_KEPT = 64
AFTER_GAP = 5
"""A deck that is first heard within this many readings of a gap may have come in during it. It
can be between two notes, and before the fader it takes a moment to be found again."""
MASKING_READINGS, FINDING_S = 20, 0.3
FADE_S_PER_DB = 0.1  # at the quiet end of a slow fade

MAX_FLOOR, USUAL_FLOOR = from_lufs(-28), from_lufs(-42)
UNDER_MUSIC = 0.1
"""Between those two, a noise floor lies 10 dB or more under the loudest of the master."""
OVER_FLOOR = 2.5
"""4 dB, which no reading of the noise itself reaches."""
STEADY_READINGS, RISEN_READINGS, KEPT_READINGS = 30, 100, 400
"""How long a level must hold to be the floor; and how long if the tap has been quieter."""
STEADY_SWING, STEADY_DRIFT = 2.0, 1.12
"""The most that the power of noise varies: between readings, and between seconds."""


class NoiseFloor:
    """A tap's hiss or hum: a quiet level that holds steadier than music does."""

    def __init__(self) -> None:
        self.power = 0.0
        self.recent: deque[tuple[int, float]] = deque(maxlen=KEPT_READINGS)
        self._lowest = math.inf
        self._ceiling = USUAL_FLOOR

    @property
    def undecided(self) -> bool:
        """The run has just begun, with what may turn out to be the floor."""
        return len(self.recent) < STEADY_READINGS and bool(self._steady(len(self.recent)))

    def add(self, index: int, power: float, master: float) -> None:
        self.recent.append((index, power))
        if power < self._lowest:
            self._lowest = power
        if power * OVER_FLOOR < self.power:
            self.power, self._lowest = 0.0, math.inf
        if master * UNDER_MUSIC > self._ceiling:
            self._ceiling = min(master * UNDER_MUSIC, MAX_FLOOR)
        due = index % READINGS_PER_S == 0 or len(self.recent) == STEADY_READINGS
        if due and self.power * STEADY_SWING < power < self._ceiling * STEADY_SWING:
            risen = power > self._lowest * STEADY_SWING
            self.power = self._steady(RISEN_READINGS if risen else STEADY_READINGS) or self.power

    def _steady(self, readings: int) -> float | None:
        """The mean of the last readings, if they are all there, and could be noise."""
        powers = [power for _, power in islice(reversed(self.recent), readings)]
        if len(powers) < readings or max(powers) > min(powers) * STEADY_SWING:
            return None
        seconds = range(0, readings - READINGS_PER_S + 1, READINGS_PER_S)
        sums = [sum(powers[first : first + READINGS_PER_S]) for first in seconds] or [0.0]
        mean = sum(powers) / readings
        return mean if max(sums) <= min(sums) * STEADY_DRIFT and mean < self._ceiling else None


class Presence:
    """Momentary loudness decides whether a deck is audible, and the single readings inside its
    400 ms say from when and until when. Gaps in capture count neither way. The threshold stays
    above the tap's noise."""

    def __init__(self, rules: MixConfig) -> None:
        self.audible = False
        self.since_s = self.until_s = 0.0
        self.unheard_before_s = self.unheard_after_s = 0.0
        """The gaps in capture that touch those two edges."""
        self._earlier: deque[tuple[float, float]] = deque(maxlen=SPANS_KEPT)
        self._recent: deque[float] = deque(maxlen=MOMENTARY_READINGS)
        self.floor = NoiseFloor()
        self._held_from: int | None = None
        self._last_loud = 0
        self._quiet = 0
        # All that came before the run is one long gap.
        self._gap, self._gap_end = math.inf, 0
        self.masking: deque[float] = deque(maxlen=MASKING_READINGS)
        """Before a fader: the master's latest power that no deck explains."""
        self.configure(rules)

    def configure(self, rules: MixConfig) -> None:
        self._least = from_lufs(rules.audible_lufs)
        self._threshold = max(self._least, self.floor.power * OVER_FLOOR)
        self._bridge = rules.bridge_s * READINGS_PER_S

    @property
    def quiet_s(self) -> float:
        return self._quiet / READINGS_PER_S

    @property
    def hidden_s(self) -> float:
        """How much of a fade could lie under that, as under a limiter's distortion or a voice."""
        if not self.masking:
            return 0.0
        over = max(median(self.masking) / self._threshold, 1.0)
        return FINDING_S + FADE_S_PER_DB * 10 * math.log10(over)

    def step(self, index: int, power: float, master: float) -> bool:
        """Take one reading. True if `audible` changed."""
        if power != power:
            self._miss(index)
            return False
        self._recent.append(power)
        noise = self.floor.power
        self.floor.add(index, power, master)
        if self.floor.power != noise:
            self._follow_floor(index)
        if power > self._threshold:
            self._last_loud = index
        if sum(self._recent) > self._threshold * MOMENTARY_READINGS:
            if not self.audible and self.floor.undecided:
                self._held_from = self.floor.recent[0][0]
                return False
            self._quiet = index - self._last_loud
            self.until_s = (self._last_loud + 1) / READINGS_PER_S
            self.unheard_after_s = 0.0
            if self.audible:
                return False
            self._enter(index)
            return True
        self._quiet += 1
        self._held_from = None
        if self.audible and self._quiet >= self._bridge:
            self.audible = False
            self._earlier.append((self.since_s, self.until_s))
            return True
        return False

    def spans(self) -> list[Span]:
        return [*self._earlier, (self.since_s, self.until_s)] if self.until_s else []

    def _follow_floor(self, index: int) -> None:
        """What was taken for the deck's sound may have been its noise."""
        self._threshold = max(self._least, self.floor.power * OVER_FLOOR)
        if self.audible:
            loud = (at for at, power in reversed(self.floor.recent) if power > self._threshold)
            self._last_loud = next(loud, self.floor.recent[0][0])
            self.until_s = max(self.since_s, (self._last_loud + 1) / READINGS_PER_S)
            self._quiet = index - self._last_loud - 1

    def _enter(self, index: int) -> None:
        loud = [power > self._threshold for power in self._recent]
        first = index + 1 - len(loud) + loud.index(True)
        first, self._held_from = first if self._held_from is None else self._held_from, None
        self.audible = True
        self.since_s = first / READINGS_PER_S
        after_gap = first <= self._gap_end + AFTER_GAP
        self.unheard_before_s = self._gap / READINGS_PER_S if after_gap else 0.0

    def _miss(self, index: int) -> None:
        self._recent.clear()
        self._gap = self._gap + 1 if index == self._gap_end else 1
        self._gap_end = index + 1
        if self._quiet < MOMENTARY_READINGS:
            self.unheard_after_s += 1 / READINGS_PER_S


SHARE_ERROR_DB = 1.0
LISTENING = MixMetric.TRANSITION_DURATION
"""Following which decks are audible is that metric's work."""


class TapLevels(EvidenceSource):
    """Measured after a fader. Before one, a deck's level is its estimated share of the master."""

    evidence = Evidence.MEASURED

    def __init__(self, layout: Layout, config: Config, guard: Guard) -> None:
        self.presence = {deck: Presence(config.mix) for deck in layout.decks}
        self._layout, self._taps = layout, layout.taps
        self._guard = guard
        self._history = LevelHistory(layout.taps)
        self._half_reading = layout.reading_frame(1) // 2
        self._pre_fader = {deck: layout.taps.index(deck) for deck in config.taps.pre_fader}
        self._shares = Shares(layout) if self._pre_fader else None

    def configure(self, config: Config) -> None:
        for presence in self.presence.values():
            presence.configure(config.mix)

    def add(self, readings: Readings, audio: Block) -> Iterator[list[float]]:
        """Take readings of one second in turn, giving each tap's power, which is NaN in a gap."""
        history, first = self._history, self._history.count
        levels = history.room(len(readings))
        levels[0], levels[1] = readings["power"], readings["low_power"]
        if min(readings["frames"].ravel().tolist()) <= self._half_reading:
            levels[:, readings["frames"] <= self._half_reading] = np.nan
        for row, powers in enumerate(levels[0].tolist()):
            if self._shares:
                sound = self._layout.of_reading(audio, first, first + row)
                found = self._guard.run(Part.FADER_RECOVERY, self._shares.of, sound)
                for deck, tap in self._pre_fader.items():
                    if found and powers[0] >= 0:
                        self.presence[deck].masking.append(powers[0] * found[0][0])
                    powers[tap] *= found[0][tap] if found else math.nan
                    levels[0, row, tap] = powers[tap]
                    levels[1, row, tap] *= found[1][tap] if found else math.nan
            history.count += 1
            yield powers

    def levels(self, deck: Tap, start_s: float, end_s: float) -> Reply[BandLevels]:
        if deck not in self._taps:
            return None
        levels = self._history.between(deck, start_s, end_s)
        if deck in self.presence:
            noise = levels.power < self.presence[deck].floor.power * OVER_FLOOR
            levels.power[noise] = levels.low[noise] = 0
        if deck in self._pre_fader:
            return Answer(levels, Evidence.ESTIMATED, SHARE_ERROR_DB)
        return Answer(levels, self.evidence)

    def audible(self, deck: Tap) -> bool | None:
        presence = self._working(deck)
        return presence.audible if presence else None

    def audible_spans(self, deck: Tap) -> list[Span] | None:
        presence = self._working(deck)
        return presence.spans() if presence else None

    def _working(self, deck: Tap) -> Presence | None:
        return None if LISTENING in self._guard.down else self.presence.get(deck)
