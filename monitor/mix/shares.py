"""Recovers each deck's share of the master, for taps that sit before the fader.

The master's spectrum is fitted, band by band, as a sum of the decks' spectra. The gains are
complex, which takes in EQ and small delays; a larger delay is found and taken out first. A deck
is in the mix only while it explains something that the others cannot.
"""

from collections import deque

import numpy as np

from monitor.mix.aligner import TINY, Aligner, Spectra
from monitor.mix.history import Series
from monitor.taps import READINGS_PER_S, Block, Layout

BAND_EDGES_HZ = (
    *(20, 90, 160, 240, 330, 430, 550, 700, 900, 1150, 1450, 1800),
    *(2200, 2700, 3300, 4000, 4800, 5700, 6800, 8000, 10_000),
)
LOW_BANDS = 2
GAIN_READINGS, EVIDENCE_READINGS = 3, 6
MAX_FREEDOM = 60
"""A drum hit fills a wide band with far fewer independent values than noise would."""
RIDGE = 1e-7
MODEL_FLOOR = 1e-6
"""No fit is trusted to explain the master more closely than this share of its power."""
CHANCE = 1.0
"""A band's evidence, in nats, for a deck outside the mix, on average."""
TO_ENTER, TO_STAY = 10.0, 2.5
"""The evidence beyond chance, over all bands, that puts a deck in the mix and keeps it there."""


class Shares:
    def __init__(self, layout: Layout) -> None:
        edges = np.array([hz // READINGS_PER_S for hz in BAND_EDGES_HZ if hz < layout.rate / 2])
        self._starts, self._widths = edges[:-1] - edges[0], np.diff(edges)
        self._aligner = Aligner(layout, slice(edges[0], edges[-1]))
        self._decks = len(layout.decks)
        self._products: deque[Spectra] = deque(maxlen=EVIDENCE_READINGS)
        self._present: list[int] = []

    def step(self, audio: Block) -> tuple[Series, Series]:
        """Take one reading's audio. Returns the share of each deck's power, and of its low band's,
        that reaches the master."""
        spectra = self._aligner.spectra(audio)
        powers = spectra.real**2 + spectra.imag**2
        # Whitened, so that one loud partial does not pass for a whole band's evidence.
        whitened = spectra / np.sqrt(powers.sum(axis=0) + TINY)
        outer = whitened.conj()[:, None] * whitened[None]
        self._products.append(np.add.reduceat(outer, self._starts, axis=2).transpose(2, 0, 1))
        self._present, gains = self._in_the_mix()
        parts = np.zeros_like(spectra[1:])
        power_gains = np.zeros((self._decks, len(self._widths)))
        if self._present:
            parts[self._present] = gains.T.repeat(self._widths, axis=1) * spectra[1:][self._present]
            power_gains[self._present] = self._power_gains(self._present).T
        if self._aligner.follow(spectra[1:], spectra[0] - parts.sum(axis=0) + parts, self._present):
            self._products = deque(list(self._products)[-1:], maxlen=EVIDENCE_READINGS)
        bands = np.add.reduceat(powers[1:], self._starts, axis=1)
        heard, low = power_gains * bands, slice(LOW_BANDS)
        return (
            heard.sum(axis=1) / (bands.sum(axis=1) + TINY),
            heard[:, low].sum(axis=1) / (bands[:, low].sum(axis=1) + TINY),
        )

    def _in_the_mix(self) -> tuple[list[int], Spectra]:
        """Drop the deck that adds least, until each that is left adds something of its own.
        Returns those decks, and their gains in this reading."""
        *before, now = self._products
        both = np.array([now, sum(before, np.zeros_like(now))])
        decks = [deck for deck in range(self._decks) if now[:, deck + 1, deck + 1].any()]
        while decks:
            gains, own, rest = _fit(both, decks)
            evidence = self._evidence(gains, own, rest)
            evidence -= [TO_STAY if deck in self._present else TO_ENTER for deck in decks]
            weakest = int(evidence.argmin())
            if evidence[weakest] >= 0:
                return decks, gains[0]
            del decks[weakest]
        return [], np.zeros(0, complex)

    def _evidence(self, gains: Spectra, own: Series, rest: Series) -> Series:
        """Two beat-matched drums can look alike by chance, but not twice with the same phase. So
        a band counts only as far as this reading and the ones before it agree."""
        # The window halves the independent values in a band.
        freedom = np.clip(self._widths / 2 - gains.shape[-1], 1, MAX_FREEDOM)[:, None]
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
