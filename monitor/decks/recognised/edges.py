"""When a play's fader opened and closed.

The first of a long fade is too quiet to hear under another track, so fader curves are fitted to
the part that can be heard, and followed down to nothing.
"""

import math

import numpy as np

from monitor.decks.recognised.bands import COLUMNS_PER_S, Doubles
from monitor.decks.recognised.follower import Step
from monitor.decks.recognised.listener import LIKELY, Followed, Listener
from monitor.model.recognition import TRACED_S

FIRST_GROUP = 2
"""The bass is left out, as DJs swap it."""
LONGEST_S = 70
RELATIVE_ERROR, FLOOR_ERROR = 0.5, 1.2
LEAST_ERROR = 2e-4
"""Of a gain: in proportion, over the root of its weight, and at the least."""
STEP_PRIOR = 0.3
"""How likely the last of the curves is, which starts with a step, beside each of the others."""
INAUDIBLE = 10**-4.5
"""Of a track's usual power. Its own fade-out ends there."""
SUDDEN_S, LEVELLED = 1.8, 0.6
"""A cut is up within the first, and its first whole step has this share of the next one's gain."""

_LENGTHS_S = np.geomspace(0.7, 80, 18, dtype=np.float32)
_X = np.linspace(0, 1, 201)
_CURVES = np.square(
    [
        _X,
        np.sin(np.pi / 2 * _X),
        1 - (1 - _X) ** 2,
        _X**1.5,
        np.sin(np.pi / 2 * _X) ** 1.5,
        (_X > 0) * (1 + _X) / 2,
    ],
    dtype=np.float32,
)
"""Power against the fader's travel."""


def edge(listener: Listener, play: Followed, direction: int) -> tuple[float, float]:
    """The start (1) or the end (-1) of a play, and the time at which its fader was fully open."""
    numbers = sorted(play.steps)[::direction]
    steps = [play.steps[number] for number in numbers]
    heard = np.flatnonzero([step.heard for step in steps])
    if not len(heard):
        return numbers[0], numbers[0]
    steps = steps[: min(heard[-1] + 1, heard[0] + LONGEST_S)]
    gain, noise = fader(steps)
    # From here on, time runs into the play, and is 0 where the outermost step begins.
    own_start_s = _own_start(steps, play.template.columns, direction)
    start_s, full_s = _fit(gain, noise, int(heard[0]))
    # Through a filter or under a voice, a track can be plain to hear while its gain shows little.
    plain = _first_above(np.array([step.match for step in steps]), LIKELY)
    start_s = max(min(start_s, plain + 0.5), own_start_s)
    full_s = min(full_s, _first_above(gain, 0.8) + 2)
    if heard[0] + _first_above(gain[heard[0] :], 0.2) + 0.5 - start_s < SUDDEN_S:
        cut_s = max(_cut(listener, play, direction, start_s), own_start_s)
        # A cut may be at less than the full level, as under a voice, but it rises no further.
        after = gain[math.floor(cut_s) + 1 :][:2]
        if not len(after) or after[0] > LEVELLED * after.max():
            start_s = full_s = cut_s
    origin_s = numbers[0] + (direction < 0)
    return origin_s + direction * start_s, origin_s + direction * max(start_s, full_s)


def fader(steps: list[Step]) -> tuple[Doubles, Doubles]:
    """Each step's gain, as a share of the gain with the fader open, and its error near zero."""
    values, weights = np.array([s.gains[:2] for s in steps if s.gains]).swapaxes(0, 1)[
        ..., FIRST_GROUP:
    ]
    matches = np.array([step.match for step in steps])
    clear = matches >= 0.8 * np.sort(matches)[-min(3, len(matches))]
    full = np.maximum(np.percentile(values[clear], 60, axis=0), 0)
    full = np.maximum(full, np.median(full) / 30 + 1e-12)
    values, weights = values / full, weights * full**2 + 1e-6
    gain = np.maximum(np.median(values, axis=1), 0)
    for _ in range(3):
        errors = FLOOR_ERROR**2 / weights + (RELATIVE_ERROR * gain[:, None]) ** 2
        trust = 1 / (errors + (values - gain[:, None]) ** 2 / 4)
        mean = (values * trust).sum(axis=1) / trust.sum(axis=1)
        gain = np.maximum(mean, 0)
    return mean, FLOOR_ERROR / np.sqrt(weights.sum(axis=1)) + LEAST_ERROR


def _own_start(steps: list[Step], columns: int, direction: int) -> float:
    """When the track itself first has sound; or begins, if that is before these steps."""
    power = np.concatenate([s.power.sum(axis=1)[::direction] for s in steps if s.power is not None])
    silent = int(np.argmax(power > np.percentile(power, 75) * INAUDIBLE))
    before = steps[0].path[0] if direction > 0 else columns - steps[0].path[-1]
    return float(silent or -before / steps[0].rate) / COLUMNS_PER_S


def _fit(gain: Doubles, noise: Doubles, heard: int) -> tuple[float, float]:
    """The start and end of the fader's move: the medians of all that fit, by likelihood."""
    first_heard, up = (max(heard, _first_above(gain - 2 * noise, share)) for share in (0.03, 0.3))
    # Higher up, a limiter bends the curve.
    gain, noise = gain[: up + 4], noise[: up + 4]
    starts_s = np.arange(max(-TRACED_S, first_heard - 18), first_heard + 2, 0.25, dtype=np.float32)
    since_s = np.arange(len(gain), dtype=np.float32) + np.float32(0.5) - starts_s[:, None]
    travel = (since_s / _LENGTHS_S[:, None, None] * (len(_X) - 1)).clip(0, len(_X) - 1)
    scale = (RELATIVE_ERROR / noise).astype(np.float32)
    misses = np.arcsinh(_CURVES[:, travel.astype(np.intp)] * scale)
    misses -= np.arcsinh(gain * scale).astype(np.float32)
    misses /= RELATIVE_ERROR
    costs = np.log1p(np.square(misses) / 4).sum(axis=-1) * 3
    costs[-1] -= np.log(STEP_PRIOR)
    likelihood = np.exp(costs.min() - costs).sum(axis=0)
    start_s, length_s = (
        float(values[np.searchsorted(np.cumsum(shares), shares.sum() / 2)])
        for values, shares in (
            (starts_s, likelihood.sum(axis=0)),
            (_LENGTHS_S, likelihood.sum(axis=1)),
        )
    )
    return start_s, start_s + length_s


def _first_above(values: Doubles, least: float) -> int:
    above = values > least
    lasting = np.flatnonzero(above & (np.convolve(above, np.ones(3))[2:] >= 2))
    return int(lasting[0] if len(lasting) else values.argmax())


def _cut(listener: Listener, play: Followed, direction: int, near_s: float) -> float:
    """When the track starts to match, going by the columns of the steps around a sudden start."""
    first = round(near_s) - 2
    numbers = sorted(play.steps)[::direction][first:][:4]
    if first < 0 or len(numbers) < 4:
        return max(near_s, 0.0)
    matches = np.concatenate([listener.by_column(play, n)[::direction] for n in numbers])
    half = len(matches) // 2
    surplus = matches - (np.median(matches[:half]) + np.percentile(matches[half:], 40)) / 2
    # A column is centred on its time, half a column before the middle of its span.
    column = int(np.cumsum(np.append(0, surplus)).argmin()) - direction / 2
    return first + column / COLUMNS_PER_S
