"""How much of one tap is in another, and whether a tap is at rest."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from monitor.model.levels import power_to_db_array, to_lufs_array
from monitor.model.taps import READINGS_PER_S, Block, Layout, Tap

# How much of one tap is in another, half a second at a time.
# Everything is compared band by band after the taps are lined up, so that a master's gain, EQ,
# limiter and latency change nothing.

Series = NDArray[np.float64]
Flags = NDArray[np.bool_]
Spectra = NDArray[np.complex64]

WINDOW_S = 0.5
STEPS_PER_WINDOW = 24
BAND_EDGES_HZ = (120, 300, 500, 700, 950, 1200, 1500, 1850, 2250, 2700, 3200, 3800, 4500, 5300)
TOP_HZ = 6200
MAX_LAG_S = 1.0
LAG_PROMINENCE = 12.0
SOUNDING_DBFS = -60.0
SHARED, APART = 0.05, 0.025
"""Phase locking over the first means the same music, and under the second different music."""
NOTICEABLE = 10.0
"""A deck counts in a band only if it would stand this far above what the fit leaves over."""
MIN_BANDS = 5
MAX_SAMPLE = 1e3
RIDGE = 1e-6
TINY = 1e-20


class Likeness:
    def __init__(self, audio: Block, layout: Layout) -> None:
        """`audio` has the layout's full width, and lasts at least two windows."""
        audio = np.where(np.abs(audio) < MAX_SAMPLE, audio, 0)
        mono = {tap: audio[:, columns].mean(axis=1) for tap, columns in layout.columns.items()}
        mono = {tap: signal - signal.mean() for tap, signal in mono.items()}
        lags, self.traced = _line_up(mono, layout.rate)
        """The decks of which the whole recording shows some trace in the master."""
        self.lag_s = {tap: lag / layout.rate for tap, lag in lags.items()}
        """How far the master is behind each tap."""
        latest, length = max(lags.values()), len(audio) - int(np.ptp([*lags.values()]))
        self._step = round(WINDOW_S * layout.rate / STEPS_PER_WINDOW)
        self._windows = (length - self._step) // (self._step * STEPS_PER_WINDOW)
        hz = np.fft.rfftfreq(2 * self._step, 1 / layout.rate)
        edges = np.searchsorted(hz, [edge for edge in (*BAND_EDGES_HZ, TOP_HZ) if edge < hz[-1]])
        self._bins, self._bands = slice(edges[0], edges[-1]), edges[:-1] - edges[0]
        aligned = {tap: signal[latest - lags[tap] :][:length] for tap, signal in mono.items()}
        self._spectra = {tap: self._transform(signal) for tap, signal in aligned.items()}
        self.level_db = {tap: self._level_db(signal) for tap, signal in aligned.items()}
        self.sounding = {tap: level > SOUNDING_DBFS for tap, level in self.level_db.items()}

    def shared(self, one: Tap, other: Tap) -> Flags:
        return (self._locking(one, other) > SHARED) & self.sounding[one] & self.sounding[other]

    def apart(self, one: Tap, other: Tap) -> Flags:
        return (self._locking(one, other) < APART) | ~self.sounding[one] | ~self.sounding[other]

    def gain_db(self, deck: Tap, beside: Tap) -> Series:
        """How much more of `deck` reaches the master than of `beside`. NaN where that is unsure."""
        others = [tap for tap in self._spectra if tap not in (Tap.MASTER, deck, beside)]
        spectra = np.array([self._spectra[tap] for tap in (Tap.MASTER, deck, beside, *others)])
        # Whitened, so that one loud partial does not speak for its whole band.
        spectra /= np.sqrt((np.abs(spectra[1:]) ** 2).sum(axis=0) + TINY)
        outer = np.einsum("iwsf,jwsf->wfij", spectra.conj(), spectra).astype(complex)
        products = np.add.reduceat(outer, self._bands, axis=1)
        gram, target = products[..., 1:, 1:], products[..., 1:, 0]
        inverse = np.linalg.inv(gram + (RIDGE * gram.real + TINY) * np.eye(len(spectra) - 1))
        gains = np.einsum("...ij,...j->...i", inverse, target)
        master = products[..., 0, 0].real
        rest = np.maximum(master - (gains.conj() * target).real.sum(axis=-1), RIDGE * master)
        powers = np.abs(gains) ** 2 + TINY
        own = 1 / np.diagonal(inverse, axis1=-2, axis2=-1).real
        sure = powers[..., 1] * own[..., :2].min(axis=-1) > NOTICEABLE * rest + TINY
        ratios = 10 * np.log10(powers[..., 0] / powers[..., 1])
        usable = (sure.sum(axis=1) >= MIN_BANDS) & self.sounding[deck] & self.sounding[beside]
        medians = np.full(self._windows, np.nan)
        medians[usable] = np.nanmedian(np.where(sure, ratios, np.nan)[usable], axis=1)
        return medians

    def _transform(self, signal: Block) -> Spectra:
        """Shaped (windows, steps, bins)."""
        frames = np.lib.stride_tricks.sliding_window_view(signal, 2 * self._step)[:: self._step]
        frames = frames[: self._windows * STEPS_PER_WINDOW]
        spectra = np.fft.rfft(frames * np.hanning(2 * self._step))[:, self._bins]
        return spectra.reshape(self._windows, STEPS_PER_WINDOW, -1).astype(np.complex64)

    def _level_db(self, signal: Block) -> Series:
        windows = signal[: self._windows * STEPS_PER_WINDOW * self._step].reshape(self._windows, -1)
        return power_to_db_array(windows.var(axis=1))

    def _locking(self, one: Tap, other: Tap) -> Series:
        """From 0 to 1: how well the two keep the same phase difference within each band."""
        cross = self._spectra[one] * self._spectra[other].conj()
        turns = (cross / (np.abs(cross) + TINY)).mean(axis=1)
        widths = np.diff(self._bands, append=turns.shape[1])
        bands = np.add.reduceat(turns, self._bands, axis=1) / widths
        return np.asarray((np.abs(bands) ** 2).mean(axis=1), np.float64)


def _line_up(mono: dict[Tap, Block], rate: int) -> tuple[dict[Tap, int], set[Tap]]:
    """Each tap's lead over the master in frames, by way of the pairs that are most alike, and the
    decks for which there was such a way."""
    length = len(mono[Tap.MASTER])
    reach, size = min(round(MAX_LAG_S * rate), length // 5), 1 << (length * 5 // 4).bit_length()
    # Faded at both ends, or the edges that all taps share would line them up.
    fade = np.minimum(np.minimum(np.arange(length), np.arange(length)[::-1]) / reach, 1)
    top = TOP_HZ * size // rate
    spectra = {tap: np.fft.rfft(signal * fade, size)[:top] for tap, signal in mono.items()}
    pairs = []
    for one, other in combinations(mono, 2):
        cross = spectra[one] * spectra[other].conj()
        fit = np.abs(np.roll(np.fft.irfft(cross / (np.abs(cross) + TINY), size), reach))
        fit = fit[: 2 * reach]
        prominence = fit.max() / (np.sqrt((fit**2).mean()) + TINY)
        if prominence > LAG_PROMINENCE:
            pairs.append((prominence, one, other, int(fit.argmax()) - reach))
    lags = dict.fromkeys(mono, 0)
    groups = {tap: {tap} for tap in mono}
    for _, one, other, lead in sorted(pairs, reverse=True):
        if other not in groups[one]:
            shift, joined = lags[one] + lead - lags[other], groups[one] | groups[other]
            lags |= {tap: lags[tap] + shift for tap in groups[other]}
            groups |= dict.fromkeys(joined, joined)
    # A deck that is not in the master is likely to be as early as those that are.
    traced = groups[Tap.MASTER] - {Tap.MASTER}
    lags |= {tap: lags[min(traced)] for tap in mono if traced and len(groups[tap]) == 1}
    leads = {tap: max(-reach, min(reach, lag - lags[Tap.MASTER])) for tap, lag in lags.items()}
    return leads, traced


# Tells a tap at rest, which has only hum and hiss on it, from one that plays.

REST_READINGS = 15
STEADY_DB = 2.0
"""Noise keeps its loudness within this. So does dense music, but its bands move."""
BAND_STEADY_DB = 3.0
NOISE_EDGES_HZ = (400, 1200, 2000, 3000, 4500, 7000, 10_000)
NEGLIGIBLE = 1e-3
"""A band with less than this share of the power may do as it likes."""
FAINT_LUFS = -70.0
MAX_PAUSE_LUFS = -40.0
HUM_HZ = 200
TONE_SHARE = 0.1


def power_spectra(signal: Block, rate: int) -> Series:
    """One row for each reading."""
    size = rate // READINGS_PER_S
    frames = signal[: len(signal) // size * size].reshape(-1, size)
    frames = np.nan_to_num(frames, posinf=0, neginf=0).astype(float)
    return np.abs(np.fft.rfft(frames * np.hanning(size))) ** 2


def noise_floor(powers: Series, spectra: Series) -> float | None:
    """The loudness of the quietest stretch of readings, if it is at rest. Music hides the floor."""
    if len(powers) < REST_READINGS:
        return None
    lufs = to_lufs_array(powers)
    stretches = np.lib.stride_tricks.sliding_window_view(lufs, REST_READINGS)
    first = int(stretches.mean(axis=1).argmin())
    low, middle, high = np.percentile(stretches[first], [10, 50, 90])
    steady = high - low < STEADY_DB and _steady_bands(spectra[first : first + REST_READINGS])
    # A held note in the middle of louder music is steady too.
    alone = np.percentile(lufs, 90) - middle < STEADY_DB
    at_rest = high < FAINT_LUFS or (steady and (alone or middle < MAX_PAUSE_LUFS))
    return float(middle) if at_rest else None


def is_tone(spectra: Series) -> bool:
    """A note or a test tone, as against hiss or the mains."""
    powers = spectra.sum(axis=0)
    return bool(powers[HUM_HZ // READINGS_PER_S :].max() > TONE_SHARE * powers.sum())


def _steady_bands(spectra: Series) -> bool:
    edges = [hz // READINGS_PER_S for hz in NOISE_EDGES_HZ]
    bands = np.add.reduceat(spectra, [edge for edge in edges if edge < spectra.shape[1]], axis=1)
    least = NEGLIGIBLE * np.median(spectra.sum(axis=1)) + TINY
    low, high = np.percentile(10 * np.log10(bands + least), [10, 90], axis=0)
    return bool((high - low).max() < BAND_STEADY_DB)
