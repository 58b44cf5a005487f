"""Where notes start in each band, and a grid that ticks in step with them."""

import numpy as np
from numpy.typing import NDArray

from monitor.decks.estimated.history import BANDS, Floats
from monitor.meter.jit import compiled

# Power is compared across each moment. A low band needs longer, to span a cycle.
_AFTER_MS = (16, 10, 6, 5, 4, 4)
_BEFORE_MS = (32, 24, 16, 12, 12, 12)
_MARGIN_MS = 32
_STRIDE_MS = 100
_LEVEL_STRIDES = 8  # on either side
_BAND_FLOOR = 0.2  # rises well under a band's usual power hardly count,
_MIX_FLOOR = 1e-4  # nor do those in a band that is all but empty


def smooth(curve: Floats, width: int) -> Floats:
    """A centred moving average."""
    return np.convolve(curve, np.full(width, 1 / width, np.float32), "same").astype(np.float32)


@compiled(fastmath=True, error_model="numpy")
def find_onsets(power: Floats) -> tuple[Floats, Floats]:
    """Each band's rise from 0 to 1, and its amplitude against that of the seconds around it."""
    length = power.shape[1]
    usual = _usual_power(power)
    rises, amplitudes = np.zeros_like(power), np.zeros_like(power)
    before, after = np.empty(_STRIDE_MS, np.float32), np.empty(_STRIDE_MS, np.float32)
    for band in range(BANDS):
        for stride in range(usual.shape[1]):
            start = max(stride * _STRIDE_MS, _MARGIN_MS)
            count = min((stride + 1) * _STRIDE_MS, length - _MARGIN_MS) - start
            _average(power[band][start - _BEFORE_MS[band] :], _BEFORE_MS[band], before, count)
            _average(power[band][start:], _AFTER_MS[band], after, count)
            level = usual[band, stride]
            floor = np.float32(_BAND_FLOOR) * level
            rise, amplitude = rises[band][start:], amplitudes[band][start:]
            for at in range(count):
                change = (after[at] - before[at]) / (after[at] + before[at] + floor)
                rise[at] = max(np.float32(0), change)
                amplitude[at] = np.sqrt(after[at] / level)
    return rises, amplitudes


@compiled(fastmath=True)
def _average(power: Floats, width: int, means: Floats, count: int) -> None:
    weight = np.float32(1 / width)
    for at in range(count):
        means[at] = 0
    for step in range(width):
        for at in range(count):
            means[at] += weight * power[np.uint64(at + step)]


@compiled(fastmath=True)
def _usual_power(power: Floats) -> Floats:
    strides = power.shape[1] // _STRIDE_MS
    means = np.zeros((BANDS, strides), np.float32)
    for band in range(BANDS):
        for stride in range(strides):
            total = np.float32(0)
            for at in range(_STRIDE_MS):
                total += power[band, np.uint64(stride * _STRIDE_MS + at)]
            means[band, stride] = total / _STRIDE_MS
    usual = np.zeros_like(means)
    for stride in range(strides):
        first, end = max(0, stride - _LEVEL_STRIDES), min(strides, stride + _LEVEL_STRIDES + 1)
        mix = 0.0
        for band in range(BANDS):
            for near in range(first, end):
                usual[band, stride] += means[band, near] / (end - first)
            mix += usual[band, stride]
        for band in range(BANDS):
            usual[band, stride] += _MIX_FLOOR * mix + 1e-14
    return usual


@compiled(fastmath=True)
def cut(curves: Floats, edges_ms: NDArray[np.float64], cells: int) -> Floats:
    """Lay curves out as (spans between edges, curves, cells), each cell the mean of its part."""
    spans = len(edges_ms) - 1
    table = np.zeros((spans, len(curves), cells), np.float32)
    for span in range(spans):
        width = (edges_ms[span + 1] - edges_ms[span]) / cells
        taken = max(1, round(width))
        for cell in range(cells):
            first = round(edges_ms[span] + cell * width - (taken - 1) / 2)
            if first < 0 or first + taken > curves.shape[1]:
                continue
            for curve in range(len(curves)):
                total = np.float32(0)
                for at in range(taken):
                    total += curves[curve, np.uint64(first + at)]
                table[span, curve, cell] = total / np.float32(taken)
    return table


# A grid that ticks once a beat in step with the music, though not yet on the beat.
# Onsets are cut into beats and laid over one another. The better the grid, the sharper the pile.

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
    spectra = step_patterns(onsets, guesses[0])
    best, sharpness = straighten(spectra, guesses[0], _DRIFTS)
    needed = sharpness * _SHARPER
    for index, guess in enumerate(guesses):
        ticks, sharpness = follow(step_patterns(onsets, guess) if index else spectra, guess)
        if sharpness > needed:
            best, needed = ticks, sharpness
    return best


def beat_lengths(ticks: Times) -> Times:
    lengths = ticks[1:] - ticks[:-1]
    return np.append(lengths, lengths[-1])


def step_patterns(onsets: Floats, ticks: Times) -> Spectra:
    """The pattern of each step of the grid, shaped (steps, curves, harmonics)."""
    beats = cut(onsets, ticks, _CELLS)
    patterns = beats[:-1:_STEP_BEATS] + beats[1::_STEP_BEATS]
    spectra = np.fft.rfft(patterns, norm="forward")  # with no `norm`, it is in double precision
    return np.asarray(spectra[..., 1 : len(_HARMONICS) + 1] * (_CELLS * _CRISP), np.complex64)


def straighten(spectra: Spectra, ticks: Times, drifts: Times) -> tuple[Times, float]:
    """Correct the tempo, keeping it steady."""
    place = (np.arange(len(spectra)) + 0.5) / len(spectra) - 0.5
    sharpness = _sharpness(np.array([_pile(spectra, shifts) for shifts in np.outer(drifts, place)]))
    drift = np.interp(peak(sharpness), np.arange(len(drifts)), drifts)
    bend = drift * (np.arange(len(ticks)) / (_STEP_BEATS * len(spectra)) - 0.5)
    return ticks + bend * beat_lengths(ticks), _tightness(spectra, drift * place)


def follow(spectra: Spectra, ticks: Times) -> tuple[Times, float]:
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
