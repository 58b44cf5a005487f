"""Recovers each deck's share of the master, for taps that sit before the fader.

The master's spectrum is fitted, band by band, as a sum of the decks' spectra. The gains are
complex, which takes in EQ and small delays; a larger delay is found and taken out first. A deck
is in the mix only while it explains something that the others cannot.

Throughout, tap 0 is the master.
"""

import math

import numpy as np
from numpy.typing import NDArray

from monitor.decks.aligner import TINY, Aligner, Spectra
from monitor.decks.track import Series
from monitor.meter.jit import compiled
from monitor.model.taps import READINGS_PER_S, Block, Layout

BAND_EDGES_HZ = (
    *(20, 90, 160, 240, 330, 430, 550, 700, 900, 1150, 1450, 1800),
    *(2200, 2700, 3300, 4000, 4800, 5700, 6800, 8000, 10_000),
)
LOW_BANDS = 2
K_WEIGHTING_DB = {40: -5.6, 100: -1.1, 300: 0.0, 1000: 0.7, 2000: 3.1, 4000: 4.0}
"""By Hz. Loudness counts the bass for less, so a deck loses less of it when its bass is cut."""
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

Edges = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Shares:
    def __init__(self, layout: Layout) -> None:
        edges = np.array([hz // READINGS_PER_S for hz in BAND_EDGES_HZ if hz < layout.rate / 2])
        self._edges, self._bins = edges, slice(edges[0], edges[-1])
        self._aligner = Aligner(layout, self._bins)
        taps, bands = len(layout.taps), len(edges) - 1
        self._products = np.zeros((EVIDENCE_READINGS, bands, taps, taps), complex)
        """Of every two taps' spectra, the latest reading first."""
        self._kept = 0
        self._powers = np.zeros((bands, taps))
        self._gains = np.zeros((bands, taps), complex)
        self._present = np.zeros(taps, bool)
        self._shares = np.zeros((2, taps))
        middles_hz = (edges[:-1] + edges[1:]) / 2 * READINGS_PER_S
        weights_db = np.interp(middles_hz, list(K_WEIGHTING_DB), list(K_WEIGHTING_DB.values()))
        self._weights = np.array([10 ** (weights_db / 10), np.arange(bands) < LOW_BANDS])
        """What each band counts for: in loudness, and in the low band."""

    def of(self, audio: Block) -> list[list[float]]:
        """Take one reading's audio. Returns, by tap, the share of each deck's loudness that reaches
        the master; and then the same of its low band. The master's is what no deck explains."""
        spectra = self._aligner.spectra(audio)
        self._kept = min(self._kept + 1, EVIDENCE_READINGS)
        state = self._products, self._powers, self._present, self._gains
        _fit(spectra, self._edges, self._weights, self._kept, *state, self._shares)
        if self._aligner.wants_search(self._powers[0, 1:] > 0):
            master, decks = spectra[0, self._bins], spectra[1:, self._bins]
            parts = self._gains.T[1:].repeat(np.diff(self._edges), axis=1) * decks
            if self._aligner.search(decks, master - parts.sum(axis=0) + parts, self._present[1:]):
                self._kept = 1
        shares: list[list[float]] = self._shares.tolist()
        return shares


@compiled()
def _fit(
    spectra: Spectra,
    edges: Edges,
    weights: Series,
    kept: int,
    products: Spectra,
    powers: Series,
    present: Mask,
    gains: Spectra,
    shares: Series,
) -> None:
    flat, size = products.reshape(-1), products[0].size
    for index in range(len(flat) - 1, size - 1, -1):  # each reading moves back by one
        flat[index] = flat[index - size]
    _multiply(spectra, edges, products[0], powers)
    _choose(products[:kept], edges, present, gains)
    _share(products[: min(kept, GAIN_READINGS)], edges, weights, present, powers, shares)


@compiled()
def _multiply(spectra: Spectra, edges: Edges, products: Spectra, powers: Series) -> None:
    """Each band's powers, and its products of every two taps. Those are whitened, so that one
    loud partial does not pass for a whole band's evidence."""
    taps = len(spectra)
    products[:] = 0
    powers[:] = 0
    for band in range(len(edges) - 1):
        for line in range(edges[band], edges[band + 1]):
            total = TINY
            for tap in range(taps):
                power = spectra[tap, line].real ** 2 + spectra[tap, line].imag ** 2
                powers[band, tap] += power
                total += power
            for tap in range(taps):
                whitened = spectra[tap, line].conjugate() * (1 / total)
                for other in range(taps):
                    products[band, tap, other] += whitened * spectra[other, line]


@compiled()
def _solve(products: Spectra, band: int, decks: Mask, fit: Spectra) -> float:
    """Least squares over some readings of one band, by Gauss-Jordan elimination. It leaves a
    deck's gain in `fit[deck, 0]`, and in `fit[deck, deck]` the power that only it explains.
    Returns the power that none explains."""
    taps = len(decks)
    for row in range(taps):
        for column in range(taps):
            fit[row, column] = 0
            for reading in range(len(products)):
                fit[row, column] += products[reading, band, row, column]
        fit[row, row] += RIDGE * fit[row, row].real * (row > 0) + TINY
    master = fit[0, 0].real
    for deck in range(1, taps):
        if decks[deck]:
            scale = 1 / max(fit[deck, deck].real, TINY)
            fit[deck, deck] = 1
            for column in range(taps):
                fit[deck, column] *= scale
            for row in range(taps):
                if row != deck:
                    factor, fit[row, deck] = fit[row, deck], 0j
                    for column in range(taps):
                        fit[row, column] -= factor * fit[deck, column]
    for deck in range(1, taps):
        explained = fit[deck, 0].real ** 2 + fit[deck, 0].imag ** 2
        fit[deck, deck] = explained / max(fit[deck, deck].real, TINY) if decks[deck] else 0
    return float(max(fit[0, 0].real, MODEL_FLOOR * master))


@compiled()
def _choose(products: Spectra, edges: Edges, present: Mask, gains: Spectra) -> None:
    """Drop the deck that adds least, until each that is left adds something of its own. Updates
    `present`, and gives those decks' gains in this reading.

    Two beat-matched drums can look alike by chance, but not twice with the same phase. So a band
    counts only as far as this reading and the ones before it agree.
    """
    taps, count = len(present), 0
    now, before = np.empty((taps, taps), np.complex128), np.empty((taps, taps), np.complex128)
    needed, evidence = np.empty(taps), np.empty(taps)
    for deck in range(1, taps):
        needed[deck] = TO_STAY if present[deck] else TO_ENTER
        present[deck] = products[0, 0, deck, deck].real > 0
        count += present[deck]
    while True:
        evidence[:] = 0
        for band in range(len(edges) - 1):
            rest_now = _solve(products[:1], band, present, now)
            rest_before = _solve(products[1:], band, present, before)
            # The window halves the independent values in a band.
            freedom = min(max((edges[band + 1] - edges[band]) / 2 - count, 1.0), MAX_FREEDOM)
            for deck in range(1, taps):
                gains[band, deck] = now[deck, 0] if present[deck] else 0
                own = min(now[deck, deck].real / rest_now, before[deck, deck].real / rest_before)
                nats = max(freedom * math.log1p(own) - CHANCE, 0.0)
                turn = now[deck, 0] * before[deck, 0].conjugate()
                evidence[deck] += nats * turn.real / (abs(turn) + TINY)
        weakest, least = 0, 0.0
        for deck in range(1, taps):
            if present[deck] and evidence[deck] - needed[deck] < least:
                weakest, least = deck, evidence[deck] - needed[deck]
        if not weakest:
            return
        present[weakest] = False
        count -= 1


@compiled()
def _share(
    products: Spectra, edges: Edges, weights: Series, present: Mask, powers: Series, shares: Series
) -> None:
    """Each deck's gain, less what the unexplained part of the master would add by chance, and
    averaged by the deck's power under each of the two weightings."""
    taps = len(present)
    fit, totals = np.empty((taps, taps), np.complex128), np.zeros((2, taps))
    shares[:] = 0
    for band in range(len(edges) - 1):
        rest = _solve(products, band, present, fit)
        by_chance = 4 * rest / ((edges[band + 1] - edges[band]) * len(products))
        whole, power = products[:, band, 0, 0].sum().real, powers[band, 0] * weights[0, band]
        shares[0, 0] += min(rest / (whole + TINY), 1.0) * power
        totals[0, 0] += power
        for deck in range(1, taps):
            sure = max(1 - by_chance / (fit[deck, deck].real + TINY), 0.0) * present[deck]
            for row in range(2):
                power = powers[band, deck] * weights[row, band]
                shares[row, deck] += abs(fit[deck, 0]) ** 2 * sure * power
                totals[row, deck] += power
    for row in range(2):
        for deck in range(taps):
            shares[row, deck] /= totals[row, deck] + TINY
