"""Which twelfth of a beat is the beat: what is heard at each, and the network that chooses."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.decks.estimated.history import BANDS, PITCH_RATE, Floats, History
from monitor.decks.estimated.onsets import Times, cut
from monitor.meter.jit import compiled

# What is heard at each twelfth of a beat, so that both sixteenths and triplets have a place.

TWELFTHS = 12
LATER = (np.arange(TWELFTHS)[:, None] + np.arange(TWELFTHS)) % TWELFTHS
"""The twelfth that comes so many after another."""
SHAPE = slice(0, 2 * BANDS)
"""The cues that hold each band's amplitude."""

_FRAME = 512  # 7.8 Hz a bin
_FRAME_MS = 1000 * _FRAME / PITCH_RATE
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_BINS = _FRAME // 2
_BAND_BINS = (4, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 36, 45, 57, 72, 92, 118, 152, 197, _BINS)
_REGISTER_BINS = (4, 32, 96, _BINS, _BINS + 12)  # the last holds the pitch classes
_REGISTERS = len(_REGISTER_BINS) - 1
_SPANS = (3, 6, 12, 24, 48)  # twelfths: from a sixteenth note to a bar
_LEVEL_SPAN = 2 * TWELFTHS
_LOWEST_NOTE_BIN = 16  # below it, a bin is wider than a semitone
_PITCH_CLASSES = np.round(12 * np.log2(np.arange(1, _BINS + 1) * PITCH_RATE / _FRAME / 27.5)) % 12
_PITCH_CLASSES = _PITCH_CLASSES.astype(np.uint64)


def beat_cues(
    history: History, start_ms: int, rises: Floats, amplitudes: Floats, ticks: Times
) -> Floats:
    """A row for each twelfth from the first tick to the last. Ticks count from `start_ms`."""
    twelfths = np.arange((len(ticks) - 1) * TWELFTHS + 1) / TWELFTHS
    edges = np.interp(twelfths, np.arange(len(ticks)), ticks)
    middles = (edges[:-1] + edges[1:]) / 2
    spectra = history.spectra(start_ms + np.maximum(0, middles - _FRAME_MS / 2), _WINDOW)
    halves = np.sqrt([cut(amplitudes, edges, 2), cut(rises, edges, 2)])
    return np.hstack([*halves.reshape(2, len(middles), -1), *_pitch_cues(spectra)])


@compiled(fastmath=True, error_model="numpy")
def _pitch_cues(magnitudes: Floats) -> tuple[Floats, Floats, Floats]:
    """The level of each band, and for each span and register, what is new and how far it turns.

    A span of whole beats holds the same drums wherever it starts, so syncopation cannot move its
    turns. What is left is new chords and new parts, and those come on a beat.
    """
    count = len(magnitudes)
    spectra, sums = _soften(magnitudes)
    bands = np.zeros((count, len(_BAND_BINS) - 1), np.float32)
    gains = np.zeros((count, len(_SPANS) * _REGISTERS), np.float32)
    turns = np.zeros_like(gains)
    for at in range(count):
        for band in range(bands.shape[1]):
            bands[at, band] = _gain(spectra[at], sums[0], _BAND_BINS[band], _BAND_BINS[band + 1])
        for cue in range(gains.shape[1]):
            span = _SPANS[cue // _REGISTERS]
            low, high = _REGISTER_BINS[cue % _REGISTERS], _REGISTER_BINS[cue % _REGISTERS + 1]
            if span <= at:
                gains[at, cue] = np.sqrt(_gain(spectra[at], spectra[at - span], low, high))
            if span <= at < count - span:
                turns[at, cue] = _turn(sums[at - span], sums[at], sums[at + span], low, high)
    return bands, gains, turns


@compiled(fastmath=True, error_model="numpy")
def _soften(magnitudes: Floats) -> tuple[Floats, Floats]:
    """Undo fades, take the root and add pitch classes. Also the running sums, from a row of 0."""
    count = len(magnitudes)
    levels = np.zeros(count + 1)
    for at in range(count):
        total = np.float32(0)
        for index in range(_BINS):
            total += magnitudes[at, index]
        levels[at + 1] = levels[at] + total / _BINS
    spectra = np.zeros((count, _REGISTER_BINS[-1]), np.float32)
    sums = np.zeros((count + 1, _REGISTER_BINS[-1]), np.float32)
    for at in range(count):
        first, end = max(0, at - _LEVEL_SPAN), min(count, at + _LEVEL_SPAN)
        scale = np.float32((end - first) / (levels[end] - levels[first] + 1e-12))
        now, before, after = spectra[at], sums[at], sums[at + 1]
        for index in range(_BINS):
            now[index] = np.sqrt(magnitudes[at, index] * scale)
        for index in range(_LOWEST_NOTE_BIN, _BINS - 2):
            peak = now[index] - max(now[index - 2], now[index + 2])
            now[_BINS + _PITCH_CLASSES[index - 1]] += max(np.float32(0), peak)
        for index in range(len(now)):
            after[index] = before[index] + now[index]
    return spectra, sums


@compiled(fastmath=True, inline="always")
def _gain(now: Floats, before: Floats, low: int, high: int) -> float:
    total = np.float32(0)
    for index in range(np.uint64(low), np.uint64(high)):
        total += max(np.float32(0), now[index] - before[index])
    return float(total / (high - low))


@compiled(fastmath=True, inline="always")
def _turn(first: Floats, middle: Floats, last: Floats, low: int, high: int) -> float:
    """The angle, roughly, between the spectra on either side of the middle running sum."""
    both = old = new = np.float32(1e-6)
    for index in range(np.uint64(low), np.uint64(high)):
        before, after = middle[index] - first[index], last[index] - middle[index]
        both += before * after
        old += before * before
        new += after * after
    return float(np.sqrt(max(0.0, 1 - both / np.sqrt(float(old) * new))))


# A small convolutional network that hears where the beat is in a passage's cues.
# It steps through the sixteenth notes, then lays the bars over one another and looks again. `xp` is
# numpy, or PyTorch while it is being fitted.

STEP = TWELFTHS // 4
BAR = 4 * TWELFTHS
REACHES = {"passage": (1, 2, 4, 8), "bar": (1, 2, 4, 6)}
"""How many steps each layer looks back and ahead."""


def through_passage(xp: Any, weights: Mapping[str, Any], cues: Any) -> Any:
    """From (..., twelfths, cues), in whole bars, to what is heard at each step."""
    steps = (cues - weights["usual"]) / weights["spread"]
    steps = xp.roll(steps, 1, -2).reshape(*steps.shape[:-2], -1, STEP * cues.shape[-1])
    return _layers(xp, weights, "passage", steps @ weights["steps"])


def beat_scores(xp: Any, weights: Mapping[str, Any], heard: Any) -> Any:
    """The log odds that each twelfth is the beat, and last that the grid has the wrong tempo."""
    bar = _fold(heard, BAR // STEP)
    votes = _fold(_layers(xp, weights, "bar", bar), 4) @ weights["votes"]
    places = sum(xp.roll(votes[..., step, :TWELFTHS], STEP * step, -1) for step in range(4))
    return xp.concatenate([places, votes[..., TWELFTHS:].sum(-2)], -1)


def _layers(xp: Any, weights: Mapping[str, Any], stage: str, steps: Any) -> Any:
    for index, reach in enumerate(REACHES[stage]):
        now = _unit(xp, steps)
        ring = xp.concatenate([now[..., -reach:, :], now, now[..., :reach, :]], -2)
        around = xp.concatenate([ring[..., : -2 * reach, :], now, ring[..., 2 * reach :, :]], -1)
        found = around @ weights[f"{stage}{index}"] + weights[f"{stage}{index}_bias"]
        steps = steps + found.clip(min=0) @ weights[f"{stage}{index}_out"]
    return _unit(xp, steps)


def _fold(steps: Any, period: int) -> Any:
    return steps.reshape(*steps.shape[:-2], -1, period, steps.shape[-1]).mean(-3)


def _unit(xp: Any, steps: Any) -> Any:
    powers = xp.einsum("...i,...i->...", steps, steps) / steps.shape[-1]
    return steps * ((powers + 1e-3) ** -0.5)[..., None]


# Which twelfth of a beat is the beat.
# The loudest onset is often an off-beat bass note or hi-hat, so a network weighs many cues
# together: the kick and the snare fall on the beat, the snare on every other one, and bars begin
# there.

_COPY_WEIGHT, _COPY_POWER = 4, 12

with files(__package__).joinpath("weights.npz").open("rb") as _file:
    # Each array's first axis runs over networks that were fitted apart, whose scores are averaged.
    _WEIGHTS = {name: np.float32(values) for name, values in np.load(_file).items()}


def beat_chances(cues: Floats) -> NDArray[np.float64]:
    """On a grid at the wrong tempo, every twelfth is as likely as the next."""
    chances = twelfth_chances(cues)
    return np.asarray(chances[:TWELFTHS] + chances[TWELFTHS] / TWELFTHS)


def twelfth_chances(cues: Floats) -> NDArray[np.float64]:
    """That each twelfth is the beat, and last that the grid has the wrong tempo."""
    heard = through_passage(np, _WEIGHTS, cues[: len(cues) // BAR * BAR])
    scores = beat_scores(np, _WEIGHTS, heard).mean(axis=0, dtype=np.float64)
    odds = np.exp(scores - scores.max())
    return np.asarray(odds / odds.sum())


def groove_odds(ours: Floats, theirs: Floats) -> NDArray[np.float64]:
    """In favour of their beat being 0 to 11 twelfths later, going by how alike the two sound.

    Only a near copy counts, such as the same track on both decks.
    """
    likeness = np.take_along_axis(_apart(ours) @ _apart(theirs).T, LATER, axis=1).sum(axis=0)
    return np.asarray(np.exp(_COPY_WEIGHT * np.maximum(0, likeness) ** _COPY_POWER), np.float64)


def _apart(groove: Floats) -> Floats:
    """What sets each twelfth apart from the others, at unit length."""
    apart = groove - groove.mean(axis=0)
    return np.asarray(apart / (np.linalg.norm(apart) + 1e-9), np.float32)
