"""A grid that ticks once a beat in step with the music, though not yet on the beat.

Onsets are cut into beats and laid over one another. The better the grid, the sharper the pile.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.dsp.jit import compiled
from monitor.estimate.history import Floats
from monitor.estimate.onsets import cut

Times = NDArray[np.float64]
Spectra = NDArray[np.complex64]

_CELLS = 128
_HARMONICS = np.arange(1, 41)  # of the beat; higher ones are finer than a drummer's timing
_CRISP = np.sqrt(_HARMONICS, dtype=np.float32)  # favours sharp onsets over swells
_STEP_BEATS = 2
_DRIFTS = np.linspace(-0.06, 0.06, 25)  # beats gained over the whole window
_SEED_STEPS = 4
_SLIDE_CELLS = 6
_SLIDE_COST = 0.12  # per cell, in steps' worth of perfect agreement
_JUMP_COST = 1.2
_NEAR_SIXTEENTH_CELLS = 2
_SHARPER = 1.15  # how much better a grid must be to justify bending it


def lock_grid(onsets: Floats, guesses: list[Times]) -> Times:
    """Refine guesses at the ticks, in ms. The first is steady, and is kept unless clearly worse."""
    spectra = _spectra(onsets, guesses[0])
    best, sharpness = _straighten(spectra, guesses[0])
    needed = sharpness * _SHARPER
    for index, guess in enumerate(guesses):
        ticks, sharpness = _follow(_spectra(onsets, guess) if index else spectra, guess)
        if sharpness > needed:
            best, needed = ticks, sharpness
    return best


def beat_lengths(ticks: Times) -> Times:
    lengths = ticks[1:] - ticks[:-1]
    return np.append(lengths, lengths[-1])


def _spectra(onsets: Floats, ticks: Times) -> Spectra:
    """The pattern of each step of the grid, shaped (steps, curves, harmonics)."""
    beats = cut(onsets, ticks, _CELLS)
    patterns = beats[:-1:_STEP_BEATS] + beats[1::_STEP_BEATS]
    return np.asarray(np.fft.rfft(patterns)[..., 1 : len(_HARMONICS) + 1] * _CRISP, np.complex64)


def _straighten(spectra: Spectra, ticks: Times) -> tuple[Times, float]:
    """Correct the tempo, keeping it steady."""
    place = (np.arange(len(spectra)) + 0.5) / len(spectra) - 0.5
    sharpness = _sharpness(
        np.array([_pile(spectra, shifts) for shifts in np.outer(_DRIFTS, place)])
    )
    drift = np.interp(peak(sharpness), np.arange(len(_DRIFTS)), _DRIFTS)
    bend = drift * (np.arange(len(ticks)) / (_STEP_BEATS * len(spectra)) - 0.5)
    return ticks + bend * beat_lengths(ticks), _tightness(spectra, drift * place)


def _follow(spectra: Spectra, ticks: Times) -> tuple[Times, float]:
    """Let the grid slide and jump after the music, as a nudge, a seek or a ramp needs."""
    sums = np.cumsum(spectra, axis=0)
    seeds = sums[_SEED_STEPS:] - sums[:-_SEED_STEPS] if len(sums) > _SEED_STEPS else sums
    pattern = seeds[_sharpness(seeds).argmax()]
    for _ in range(2):
        match = np.zeros((len(spectra), _CELLS // 2 + 1), np.complex64)
        match[:, 1 : len(_HARMONICS) + 1] = np.einsum("sch,ch->sh", spectra, pattern.conj())
        agreement = np.fft.irfft(match)
        agreement /= agreement.max(axis=1).mean() + np.float32(1e-12)
        shifts = _best_path(np.asarray(agreement, np.float32)) / _CELLS
        pattern = _pile(spectra, shifts)
    centres = (np.arange(len(shifts)) + 0.5) * _STEP_BEATS
    bend = np.interp(np.arange(len(ticks)), centres, shifts)
    return ticks + bend * beat_lengths(ticks), _tightness(spectra, shifts)


def _sharpness(patterns: Spectra) -> Floats:
    return np.asarray(np.square(np.abs(patterns)).sum(axis=(-2, -1)))


def _tightness(spectra: Spectra, shifts: Times) -> float:
    """How well the sixteenth notes line up, whichever of them the pattern stresses."""
    return float(_sharpness(_pile(spectra, shifts)[:, 3::4])) / len(spectra) ** 2


def peak(values: NDArray[np.floating]) -> float:
    """Where the highest value is, between samples."""
    top = int(values.argmax())
    if not 0 < top < len(values) - 1:
        return top
    left, middle, right = values[top - 1 : top + 2].tolist()
    return float(top + (right - left) / (2 * (2 * middle - left - right)))


@compiled(fastmath=True)
def _pile(spectra: Spectra, shifts: Times) -> Spectra:
    """The sum of the steps' patterns, each moved earlier by its shift in beats."""
    total = np.zeros(spectra.shape[1:], np.complex64)
    for step in range(len(spectra)):
        turn = complex(np.cos(2 * np.pi * shifts[step]), np.sin(2 * np.pi * shifts[step]))
        rotation = turn
        for harmonic in range(spectra.shape[2]):
            for curve in range(spectra.shape[1]):
                total[curve, harmonic] += spectra[step, curve, harmonic] * np.complex64(rotation)
            rotation *= turn
    return total


@compiled()
def _best_path(agreement: Floats) -> NDArray[np.int64]:
    """Viterbi over each step's shift, in cells.

    A jump by whole sixteenth notes is barred: that is how a change of pattern looks.
    """
    steps = len(agreement)
    came_from = np.zeros((steps, _CELLS), np.int64)
    scores = np.zeros((steps + 1, _CELLS))
    leader = 0
    for step in range(steps):
        last, now = scores[step], scores[step + 1]
        for cell in range(_CELLS):
            source, best = cell, last[cell]
            for slide in range(-_SLIDE_CELLS, _SLIDE_CELLS + 1):
                near = (cell + slide) % _CELLS
                if last[near] - _SLIDE_COST * abs(slide) > best:
                    source, best = near, last[near] - _SLIDE_COST * abs(slide)
            off_grid = (cell - leader + _NEAR_SIXTEENTH_CELLS) % (_CELLS // 4)
            if off_grid > 2 * _NEAR_SIXTEENTH_CELLS and last[leader] - _JUMP_COST > best:
                source, best = leader, last[leader] - _JUMP_COST
            came_from[step, cell] = source
            now[cell] = best + agreement[step, cell]
        for cell in range(_CELLS):
            if now[cell] > now[leader]:
                leader = cell
    path = np.zeros(steps, np.int64)
    path[-1] = leader
    for step in range(steps - 1, 0, -1):
        back = came_from[step, path[step] % _CELLS] - path[step]
        path[step - 1] = path[step] + (back + _CELLS // 2) % _CELLS - _CELLS // 2
    return path
