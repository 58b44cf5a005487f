"""A small convolutional network that hears where the beat is in a passage's cues.

It steps through the sixteenth notes, then lays the bars over one another and looks again. `xp` is
numpy, or PyTorch while it is being fitted.
"""

from collections.abc import Mapping
from typing import Any

from monitor.estimate.cues import TWELFTHS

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
        now = _unit(steps)
        around = xp.concatenate([xp.roll(now, reach, -2), now, xp.roll(now, -reach, -2)], -1)
        found = around @ weights[f"{stage}{index}"] + weights[f"{stage}{index}_bias"]
        steps = steps + found.clip(min=0) @ weights[f"{stage}{index}_out"]
    return _unit(steps)


def _fold(steps: Any, period: int) -> Any:
    return steps.reshape(*steps.shape[:-2], -1, period, steps.shape[-1]).mean(-3)


def _unit(steps: Any) -> Any:
    return steps * ((steps * steps).mean(-1)[..., None] + 1e-3) ** -0.5
