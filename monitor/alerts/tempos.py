"""Finds tempos, in beats a second, as families of lines in the spectrum of the flux."""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.alerts.seconds import FAINT, Values
from monitor.meter.hops import HOPS_PER_S

Pair = tuple[float, ...]

WINDOW_S, EVERY_S = 32, 16
JUDGED, KEPT = 4, 8  # windows
FFT_HOPS = 8192
BEATS_HZ = np.geomspace(80 / 60, 160 / 60, 700, endpoint=False)  # other octaves share their lines
HARMONICS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 12])
WEIGHTS = np.array([0.7, 1, 0.5, 1, 0.3, 0.7, 0.3, 1, 0.5, 1], np.float32) / 7
GROUP_BINS, GROUPS = 40, 66  # a line is measured against the five groups around it
# A family's height is the mean log of its lines over their surroundings.
CHANCE, BEAT, CLEAR_BEAT = 0.66, 1.0, 1.15
STANDS_OUT = 0.4  # over any third family, and more if that is high itself
SLACK = 0.3  # by which a known tempo may fall short of the best, in one window
NEARLY_BEST = 0.8
GROWTH = 0.2  # a height goes about as this power of the time heard
LINE_HZ = 0.04
# One rhythm has lines at these ratios of its tempo, and their octaves: triplets and dotted notes.
RELATED = np.log2([1, 3 / 2, 4 / 3, 2])
SAME_TEMPO = 0.008  # octaves
CLOSE = 0.02
LEAST_S = 6

_HERTZ = np.arange(GROUPS * GROUP_BINS, dtype=np.float32) * HOPS_PER_S / FFT_HOPS
_ALL = _HERTZ >= 0
_BINS = np.rint(np.outer(BEATS_HZ, HARMONICS) * FFT_HOPS / HOPS_PER_S).astype(int)
_AROUND = (abs(np.subtract.outer(range(GROUPS), range(GROUPS))) <= 2).astype(np.float32)
_WINDOW = (np.hanning(WINDOW_S * HOPS_PER_S) ** 0.6).astype(np.float32)


class TwoBeats:
    """Looks for two unrelated tempos in the latest windows of the flux."""

    def __init__(self) -> None:
        self._powers: deque[Values] = deque(maxlen=KEPT)
        self._heights: deque[Values] = deque(maxlen=JUDGED)

    def add(self, flux: Values) -> None:
        """Every EVERY_S."""
        self._powers.append(_powers(flux))
        self._heights.append(_heights(self._powers[-1], _ALL))

    def find(self) -> Pair:
        """Both, or none. Chance does not favour one tempo in window after window."""
        if len(self._heights) < JUDGED:
            return ()
        heights = np.array(self._heights)
        strongest = heights.sum(axis=0).argmax()
        if heights[:, strongest].min() < BEAT:
            return ()
        first = float(BEATS_HZ[strongest])
        heights = _heights(np.array(list(self._powers)[-JUDGED:]), _apart_from(first))
        lasting = (heights.sum(axis=0) - heights.max(axis=0)) / (JUDGED - 1)
        lasting[related(BEATS_HZ, first)] = 0
        second = float(BEATS_HZ[lasting.argmax()])
        if heights[:, lasting.argmax()].min() < BEAT:  # one track has followed another
            return ()
        # One rhythm in five or seven, or with dotted notes, has many such families.
        third = lasting[~related(BEATS_HZ, second)].max()
        needed = max(STANDS_OUT, (third - CHANCE) * 0.75)
        octaves = np.log2(second / first)
        if abs(octaves - round(octaves)) < CLOSE:  # the loops within one track may drift so
            needed *= 1.5
        return (first, second) if lasting.max() - third >= needed else ()

    def heard(self, pair: Pair, back: int = 0, least: float = BEAT) -> bool:
        """Whether each is the best of what the other leaves, in the latest window but `back`."""
        for one, other in zip(pair, reversed(pair), strict=True):
            heights = _heights(self._powers[-1 - back], _apart_from(other))
            own = heights[abs(BEATS_HZ / one - 1) < 0.002].max()
            if own < max(least, heights[~related(BEATS_HZ, other)].max() - SLACK):
                return False
        return True

    def began_s(self, flux: Values, pair: Pair) -> int:
        """How long ago both began to be heard."""
        earliest = 0
        for back in range(len(self._powers)):
            if back <= max(earliest + 2, JUDGED - 1) and self.heard(pair, back):
                earliest = back
        ago_s = earliest * EVERY_S
        lines = _lines(flux[:, : flux.shape[1] - ago_s * HOPS_PER_S], pair, WINDOW_S + EVERY_S)
        return ago_s + min(_best_length(each[::-1]) for each in lines)


def stopped_s(flux: Values, pair: Pair) -> int:
    """How long ago one of two tempos that the latest window has was last heard."""
    return max(len(each) - _best_length(each) for each in _lines(flux, pair, WINDOW_S))


def tempos_before(flux: Values, ago_s: float) -> NDArray[np.float64]:
    """All that the beat may have been then, or since, if the run is not much older."""
    before = flux[:, : max(flux.shape[1] - round(ago_s * HOPS_PER_S), 0)]
    heard = before if before.shape[1] >= LEAST_S * HOPS_PER_S else flux
    heights = _heights(_powers(heard), _ALL)
    # Early in a run the lines have had less time to grow, so a lower one may be the beat.
    grown = min(heard.shape[1] / len(_WINDOW), 1) ** GROWTH
    return np.asarray(BEATS_HZ[heights >= max(grown * BEAT, NEARLY_BEST * heights.max())])


def has_beat(flux: Values, span_s: int) -> bool:
    return bool(_heights(_powers(flux[:, -span_s * HOPS_PER_S :]), _ALL).max() > CLEAR_BEAT)


def related(one: ArrayLike, other: float) -> NDArray[np.bool_]:
    octaves = np.log2(np.divide(one, other)) % 1
    return np.asarray(np.abs(np.subtract.outer(RELATED, octaves)).min(axis=0) < SAME_TEMPO)


def _powers(flux: Values) -> Values:
    latest = flux[:, -len(_WINDOW) :]
    # With no `norm`, numpy works in double precision.
    spectra = np.fft.rfft(latest * _WINDOW[-latest.shape[1] :], FFT_HOPS, norm="forward")
    return np.asarray(np.square(np.abs(spectra[:, : len(_HERTZ)]) * FFT_HOPS), np.float32)


def _apart_from(tempo: float) -> NDArray[np.bool_]:
    """The bins that hold none of its lines."""
    turns = _HERTZ * (2 / tempo)
    return np.asarray(abs(turns - turns.round()) * (tempo / 2) > LINE_HZ + _HERTZ / 1400)


def _heights(powers: Values, kept: NDArray[np.bool_]) -> Values:
    """Of each tempo's family of lines in the bins that are kept, for one window or several."""
    groups = (powers * kept).reshape(*powers.shape[:-1], GROUPS, GROUP_BINS)
    counts = kept.reshape(GROUPS, GROUP_BINS).sum(axis=1, dtype=np.float32) @ _AROUND
    scales = counts / (groups.sum(axis=-1) @ _AROUND + FAINT)
    ratios = (groups * scales[..., None]).mean(axis=-3).reshape(*powers.shape[:-2], -1)
    return np.asarray(np.where(kept, np.log(1 + ratios), CHANCE).take(_BINS, axis=-1) @ WEIGHTS)


def _lines(flux: Values, pair: Pair, span_s: int) -> list[NDArray[np.complex128]]:
    """For each tempo, what each of the latest seconds adds to the lines that are its alone."""
    span_s = min(span_s, flux.shape[1] // HOPS_PER_S)
    seconds = flux[:, -span_s * HOPS_PER_S :].reshape(len(flux), span_s, HOPS_PER_S)
    lines = []
    for one, other in zip(pair, reversed(pair), strict=True):
        hertz = one * HARMONICS[HARMONICS <= 8]
        shared = abs((hertz + other / 2) % other - other / 2) < LINE_HZ
        turns = -2j * np.pi * (hertz if shared.all() else hertz[~shared])
        within = seconds @ np.exp(np.outer(np.arange(HOPS_PER_S) / HOPS_PER_S, turns))
        within /= np.sqrt((abs(within) ** 2).mean(axis=1, keepdims=True) + FAINT)
        lines.append(np.hstack(within * np.exp(np.outer(range(span_s), turns))))
    return lines


def _best_length(lines: NDArray[np.complex128]) -> int:
    """The number of leading seconds over which the lines add up best."""
    powers = (np.abs(lines.cumsum(axis=0)) ** 2).sum(axis=1)
    return int((powers / np.arange(1, len(lines) + 1)).argmax()) + 1
