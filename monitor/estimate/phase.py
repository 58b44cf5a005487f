"""Which twelfth of a beat is the beat.

The loudest onset is often an off-beat bass note or hi-hat, so a network weighs many cues together:
the kick and the snare fall on the beat, the snare on every other one, and bars begin there.
"""

from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from monitor.estimate.cues import LATER, TWELFTHS
from monitor.estimate.history import Floats
from monitor.estimate.network import BAR, beat_scores, through_passage

_COPY_WEIGHT, _COPY_POWER = 4, 12

with files(__package__).joinpath("weights.npz").open("rb") as _file:
    # Each array's first axis runs over networks that were fitted apart. One alone has whims.
    _WEIGHTS = {name: np.float32(values) for name, values in np.load(_file).items()}


def beat_chances(cues: Floats) -> NDArray[np.float64]:
    """On a grid at the wrong tempo, every twelfth is as likely as the next."""
    heard = through_passage(np, _WEIGHTS, cues[: len(cues) // BAR * BAR])
    scores = beat_scores(np, _WEIGHTS, heard).mean(axis=0, dtype=np.float64)
    odds = np.exp(scores - scores.max())
    return np.asarray((odds[:TWELFTHS] + odds[TWELFTHS] / TWELFTHS) / odds.sum())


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
