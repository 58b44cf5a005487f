"""Recovers each deck's share of the master, for taps that sit before the fader.

The master's spectrum is fitted, band by band, as a sum of the decks' spectra. The gains are
complex, which takes in EQ and small delays; a larger delay is found and taken out first. A deck
is in the mix only while it explains something that the others cannot.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from monitor.mix.history import Series
from monitor.taps import READINGS_PER_S, Block, Layout

Spectra = NDArray[np.complex128]

BAND_EDGES_HZ = (
    *(20, 90, 160, 240, 330, 430, 550, 700, 900, 1150, 1450, 1800),
    *(2200, 2700, 3300, 4000, 4800, 5700, 6800, 8000, 10_000),
)
LOW_BANDS = 2
MAX_LEAD_S, MAX_LAG_S = 0.01, 0.05
"""How far the master may be ahead of the decks, and behind them."""
LAG_EVERY = 5
LAG_MEMORY = 0.85
LAG_PROMINENCE = 10.0
GAIN_READINGS, EVIDENCE_READINGS = 3, 6
MAX_FREEDOM = 60
"""A drum hit fills a wide band with far fewer independent values than noise would."""
RIDGE = 1e-7
MODEL_FLOOR = 1e-7
"""No fit is trusted to explain the master more closely than this share of its power."""
CHANCE = 1.0
"""A band's evidence, in nats, for a deck outside the mix, on average."""
TO_ENTER, TO_STAY = 10.0, 2.5
"""The evidence beyond chance, over all bands, that puts a deck in the mix and keeps it there."""
TINY = 1e-30


class Shares:
    def __init__(self, layout: Layout) -> None:
        self._columns = list(layout.columns.values())
        self._size = layout.rate // READINGS_PER_S
        self._lead, self._max_lag = (round(s * layout.rate) for s in (MAX_LEAD_S, MAX_LAG_S))
        self._mono = np.zeros((len(self._columns), self._size + self._lead + self._max_lag))
        self._window = np.hanning(self._size)
        edges = np.array([hz // READINGS_PER_S for hz in BAND_EDGES_HZ if hz < layout.rate / 2])
        self._bins = slice(edges[0], edges[-1])
        self._starts, self._widths = edges[:-1] - edges[0], np.diff(edges)
        decks = len(layout.decks)
        self._lags = np.zeros(decks, int)
        self._locked = np.zeros(decks, bool)
        self._cross = np.zeros((decks, self._size // 2 + 1), complex)
        self._products: deque[Spectra] = deque(maxlen=EVIDENCE_READINGS)
        self._present: list[int] = []
        self._count = 0

    def step(self, audio: Block) -> tuple[Series, Series]:
        """Take one reading's audio. Returns the share of each deck's power, and of its low band's,
        that reaches the master."""
        spectra = self._spectra(audio)
        self._follow_lags(spectra)
        spectra = spectra[:, self._bins]
        powers = spectra.real**2 + spectra.imag**2
        # Whitened, so that one loud partial does not pass for a whole band's evidence.
        whitened = spectra / np.sqrt(powers[0] + powers[1:].sum(axis=0) + TINY)
        outer = whitened.conj()[:, None] * whitened[None]
        products = np.add.reduceat(outer, self._starts, axis=2).transpose(2, 0, 1)
        self._products.append(products)
        self._present = self._in_the_mix()
        gains = np.zeros((len(self._lags), len(self._widths)))
        if self._present:
            gains[self._present] = self._power_gains(self._present).T
        bands = np.add.reduceat(powers[1:], self._starts, axis=1)
        heard = gains * bands
        low = slice(LOW_BANDS)
        return (
            heard.sum(axis=1) / (bands.sum(axis=1) + TINY),
            heard[:, low].sum(axis=1) / (bands[:, low].sum(axis=1) + TINY),
        )

    def _spectra(self, audio: Block) -> Spectra:
        frames = len(audio)
        self._mono[:, :-frames] = self._mono[:, frames:]
        for mono, columns in zip(self._mono, self._columns, strict=True):
            np.add(audio[:, columns[0]], audio[:, columns[-1]], out=mono[-frames:], dtype=float)
        fresh = self._mono[:, -frames:]
        fresh[~np.isfinite(fresh)] = 0
        starts = [self._max_lag, *(self._max_lag - self._lags)]
        aligned = [
            mono[start : start + self._size] for mono, start in zip(self._mono, starts, strict=True)
        ]
        return np.fft.rfft(aligned * self._window)

    def _follow_lags(self, spectra: Spectra) -> None:
        """Each deck's delay, by the phase of its cross-spectrum with the master."""
        cross = spectra[0] * spectra[1:].conj()
        self._cross = LAG_MEMORY * self._cross + cross / (np.abs(cross) + TINY)
        self._count += 1
        if self._count % LAG_EVERY:
            return
        likeness = np.abs(np.fft.irfft(self._cross, self._size))
        shifts = (likeness.argmax(axis=1) + self._size // 2) % self._size - self._size // 2
        lags = self._lags + shifts
        clear = likeness.max(axis=1) > LAG_PROMINENCE * np.sqrt((likeness**2).mean(axis=1))
        clear &= (lags >= -self._lead) & (lags <= self._max_lag)
        self._locked |= clear
        lags = np.where(clear, lags, self._lags)
        if clear.any():  # a deck not yet heard in the master is likely to be as late as the others
            lags[~self._locked] = lags[clear][0]
        if (moved := lags != self._lags).any():
            self._cross[moved] = 0
            self._products.clear()
            self._lags = lags

    def _in_the_mix(self) -> list[int]:
        """Drop the deck that adds least, until each that is left adds something of its own."""
        *before, now = self._products
        if not before:
            return []
        both = np.array([now, sum(before)])
        decks = [deck for deck in range(len(self._lags)) if now[:, deck + 1, deck + 1].any()]
        while decks:
            evidence = self._evidence(both, decks)
            evidence -= [TO_STAY if deck in self._present else TO_ENTER for deck in decks]
            weakest = int(evidence.argmin())
            if evidence[weakest] >= 0:
                break
            del decks[weakest]
        return decks

    def _evidence(self, both: Spectra, decks: list[int]) -> Series:
        """Two beat-matched drums can look alike by chance, but not twice with the same phase. So
        a band counts only as far as this reading and the ones before it agree."""
        gains, own, rest = _fit(both, decks)
        # The window halves the independent values in a band.
        freedom = np.clip(self._widths / 2 - len(decks), 1, MAX_FREEDOM)[:, None]
        nats = np.maximum(freedom * np.log1p(own / rest).min(axis=0) - CHANCE, 0)
        turns = gains[0] * gains[1].conj()
        return np.asarray((nats * turns.real / (np.abs(turns) + TINY)).sum(axis=0))

    def _power_gains(self, decks: list[int]) -> Series:
        """Per band and deck, less what the unexplained part of the master would add by chance."""
        latest = list(self._products)[-GAIN_READINGS:]
        gains, own, rest = _fit(np.sum(latest, axis=0), decks)
        by_chance = 2 * rest / (self._widths[:, None] * len(latest) / 2)
        return np.asarray(np.abs(gains) ** 2 * np.maximum(1 - by_chance / (own + TINY), 0))


def _fit(products: Spectra, decks: list[int]) -> tuple[Spectra, Series, Series]:
    """Least squares in each band: the decks' gains, the power that only each of them explains,
    and the power that none does."""
    rows, identity = np.array(decks) + 1, np.eye(len(decks))
    gram, target = products[..., rows[:, None], rows], products[..., rows, 0]
    master = products[..., 0, :1].real
    inverse = np.linalg.inv(gram + (RIDGE * gram.real + TINY) * identity)
    gains = (inverse * target[..., None, :]).sum(axis=-1)
    rest = master - (gains.conj() * target).real.sum(axis=-1, keepdims=True)
    own = np.abs(gains) ** 2 / np.diagonal(inverse, axis1=-2, axis2=-1).real
    return gains, own, np.maximum(rest, MODEL_FLOOR * master) + TINY
