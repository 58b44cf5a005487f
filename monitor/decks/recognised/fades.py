"""Fits fader curves to the gains of the plays in a blend.

The quiet end of a long fade cannot be heard under another track, so the curves are fitted to the
part that can be heard, and followed down to nothing. A blend's two fades are fitted together: they
often have one shape, and a limiter, or the ducking under a voice, turns both down alike.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from monitor.decks.recognised.bands import Doubles

STEP_ERROR, NOISE_DRIFT = 0.75, 0.55
"""Of a gain's noise: its error in one step, and the error that lasts."""
READS_LOW = 0.5
"""Of its noise. The blur in the fit of the gains takes some of a quiet track's sound."""
SCALE_ERROR, OWN_DRIFT, SHARED_DRIFT, SHARED_ERROR = 0.1, 0.07, 0.22, 0.15
"""In proportion to an amplitude: throughout, lasting, lasting in both plays, and in one step."""
DRIFT_S = 3.5
ASSUMED_STEPS = 20
"""The errors above count for so many steps, against what the gains show of their own."""
TAILS = 4
"""Student's degrees of freedom. A step in which a play was lost is far out."""
REWEIGHTINGS, ROUNDS = 3, 6

_X = np.linspace(0, 1, 201)
_SINE = np.sin(np.pi / 2 * _X)
_SHAPES = (
    (_X, 0.25),
    (_SINE, 0.25),
    (1 - (1 - _X) ** 2, 0.13),
    (_SINE**1.5, 0.13),
    (_SINE**2, 0.08),
    (_X**2, 0.08),
    (_X**0.5, 0.08),
)
"""Amplitude against the fader's travel, and how common that is."""
_POWERS = np.square([shape for shape, _ in _SHAPES])

# A blend has six parameters. For each fade they are its start, the log of the share of the blend
# that it takes, and the log of a power to which its shape is raised.
_LONGEST_MOVE = np.repeat([4, 0.5, 0.3], 2)
"""Of each parameter, in one round."""
_START_ERROR_S = 10


class _Kind(NamedTuple):
    """A prior. Each pair of errors is what the two fades have in common, and what each adds."""

    chance: float
    share: float
    share_errors: tuple[float, float]
    power_errors: tuple[float, float]

    @property
    def precision(self) -> Doubles:
        pairs = (0, _START_ERROR_S), self.share_errors, self.power_errors
        blocks = (both**2 + each**2 * np.eye(2) for both, each in pairs)
        return np.linalg.inv(linalg.block_diag(*blocks))


_KINDS = (
    _Kind(0.4, 0.0, (0, 0.03), (0, 0.02)),  # a crossfade
    _Kind(0.3, -0.8, (0.5, 0.03), (0, 0.02)),  # two faders that move alike
    _Kind(0.1, -0.5, (0.5, 0.03), (0.25, 0.02)),  # the same, in a shape that is not listed
    _Kind(0.2, -0.7, (0.5, 0.9), (0, 0.25)),  # unrelated moves
)
# Each shape is tried with each kind.
_SHAPE_OF = np.arange(len(_SHAPES)).repeat(len(_KINDS))[:, None]
_CHANCES = np.array([common * kind.chance for _, common in _SHAPES for kind in _KINDS])
_MEANS = np.array([[0, 0, kind.share, kind.share, 0, 0] for kind in _KINDS] * len(_SHAPES))
_PRECISIONS = np.array([kind.precision for kind in _KINDS] * len(_SHAPES))


class Fade(NamedTuple):
    """One end of a play. Time runs into the play, so that of a fade out is negated."""

    times_s: Doubles
    gain: Doubles
    """As a share of the power with the fader open."""
    noise: Doubles
    rough_s: tuple[float, float]
    """A first guess at the start and the end of the fader's move."""


def move(fade: Fade, other: Fade | None = None) -> tuple[float, float]:
    """The start and the end of a fader's move: the means of all that fit, by their likelihood.
    `other` is the fade at the blend's other edge."""
    start_s, end_s = fade.rough_s
    # A fade by itself is taken as half of a blend, of whose other half nothing is known.
    blend = _Blend([fade, other] if other else [fade])
    rough_s = np.array([fade.rough_s, other.rough_s if other else (start_s - 2 * end_s, -end_s)])
    means = _MEANS + np.pad(rough_s[:, 0], (0, 4))
    shares = np.log(np.diff(rough_s)[:, 0] / _span_s(means[:1])[0])
    guess = np.pad(shares, 2) - _MEANS
    values = means + _solve(_PRECISIONS + 25 * np.eye(6), 25 * guess)
    chances, outlying = _CHANCES, np.ones(len(blend.seen))
    for _ in range(REWEIGHTINGS):
        expected = chances @ blend.curves(values)[0]
        weights = blend.weights(expected, outlying)
        values, chances, trust = _descend(blend, weights, means, values)
        misses = (blend.seen - chances @ blend.curves(values)[0]) @ weights
        squares = trust * outlying * np.square(misses) / np.diag(weights)
        outlying = np.maximum((TAILS + squares) / (TAILS + 1), 1)
    start_s = float(chances @ values[:, 0])
    return start_s, start_s + float(np.exp(chances @ (values[:, 2] + np.log(_span_s(values)))))


class _Blend:
    """The steps of its fades in a row. Gains are compared as the roots of their sums with their
    noise, whose errors are much the same from a closed fader to an open one."""

    def __init__(self, fades: Sequence[Fade]) -> None:
        self._side = np.repeat(range(len(fades)), [len(fade.gain) for fade in fades])
        self._times_s = np.concatenate([fade.times_s for fade in fades])
        self._noise = np.concatenate([fade.noise for fade in fades])
        gain = np.concatenate([fade.gain for fade in fades]) + READS_LOW * self._noise
        self.seen = np.sqrt(np.maximum(gain + self._noise, self._noise / 4))

    def curves(self, values: Doubles) -> tuple[Doubles, Doubles]:
        """What each row of parameters would make `seen`, and its slope by each parameter."""
        side, span_s = self._side, _span_s(values)[:, None]
        length_s, power = span_s * np.exp(values[:, 2:4])[:, side], np.exp(values[:, 4:])[:, side]
        travel = (self._times_s - values[:, side]) / length_s
        place = travel.clip(0, 1 - 1e-9) * (len(_X) - 1)
        index = place.astype(int)
        below = _POWERS[_SHAPE_OF, index]
        rise = _POWERS[_SHAPE_OF, index + 1] - below
        shape = below + rise * (place - index) + 1e-12
        gain = shape**power
        curves = np.sqrt(gain + self._noise)
        by_log = gain * power / (2 * curves)
        by_travel = by_log * rise * (len(_X) - 1) / shape * ((travel > 0) & (travel < 1))
        own = np.stack([-by_travel / length_s, -by_travel * travel, by_log * np.log(shape)], axis=1)
        slopes = own.repeat(2, axis=1) * (np.arange(6)[:, None] % 2 == side)
        slopes[:, :2] += (by_travel * travel / span_s * (span_s > 1))[:, None]
        return curves, slopes

    def weights(self, expected: Doubles, outlying: Doubles) -> Doubles:
        """The inverse of the errors' covariance."""
        times_s = self._times_s * (1 - 2 * self._side)
        apart_s, same = np.abs(times_s - times_s[:, None]), self._side == self._side[:, None]
        lasting = np.exp(-apart_s / DRIFT_S)
        floor = self._noise / expected
        level = expected - floor
        relative = SHARED_DRIFT**2 * lasting + SHARED_ERROR**2 * (apart_s == 0)
        relative += same * (SCALE_ERROR**2 + OWN_DRIFT**2 * lasting)
        covariance = relative * np.outer(level, level)
        covariance += same * NOISE_DRIFT**2 * lasting * np.outer(floor, floor)
        return np.linalg.inv(covariance + np.diag(STEP_ERROR**2 * self._noise * outlying))


def _descend(
    blend: _Blend, weights: Doubles, means: Doubles, values: Doubles
) -> tuple[Doubles, Doubles, float]:
    """Gauss-Newton, for each shape and kind at once. Returns their parameters, their chances by
    Laplace's approximation, and by how much the weights understate the gains' precision."""
    steps = len(blend.seen) + ASSUMED_STEPS

    def judge(values: Doubles) -> list[Doubles]:
        curves, slopes = blend.curves(values)
        weighted = (blend.seen - curves) @ weights
        trust = steps / (ASSUMED_STEPS + (weighted * (blend.seen - curves)).sum(axis=1))
        pull = np.einsum("ijk,ik->ij", _PRECISIONS, means - values)
        cost = ((pull * (means - values)).sum(axis=1) - steps * np.log(trust)) / 2
        downhill = trust[:, None] * np.einsum("ijk,ik->ij", slopes, weighted) + pull
        bend = trust[:, None, None] * (slopes @ weights @ slopes.swapaxes(1, 2)) + _PRECISIONS
        return [values, cost, downhill, bend, trust]

    best, boldness = judge(values), np.ones((len(values), 1))
    values, cost, downhill, bend, trust = best
    for _ in range(ROUNDS):
        step = _solve(bend, downhill)
        step /= np.abs(step / _LONGEST_MOVE).max(axis=1, keepdims=True, initial=1)
        tried = judge(values + boldness * step)
        better = tried[1] < cost
        for kept, new in zip(best, tried, strict=True):
            kept[better] = new[better]
        boldness = np.minimum(boldness * np.where(better, 2, 1 / 3)[:, None], 1)
    cost += (np.linalg.slogdet(bend)[1] - np.linalg.slogdet(_PRECISIONS)[1]) / 2
    chances = _CHANCES * np.exp(cost.min() - cost)
    chances /= chances.sum()
    return values, chances, float(chances @ trust)


def _span_s(values: Doubles) -> Doubles:
    return np.maximum(-values[:, 0] - values[:, 1], 1)


def _solve(matrices: Doubles, vectors: Doubles) -> Doubles:
    return np.asarray(np.linalg.solve(matrices, vectors[..., None])[..., 0], float)
