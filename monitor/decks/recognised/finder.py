"""A pool's tracks, indexed: which may be in some sound, and which are versions of one another."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.decks.recognised.hashes import Attacks
from monitor.decks.recognised.index import Candidate, Index, Overlap
from monitor.decks.recognised.matching import STEP, Template, correlation, detail
from monitor.decks.recognised.reference import ReferenceTrack

CANDIDATES = 4
SAME_MUSIC = 0.5
"""The match between two versions of a track, where they share a passage."""
COMPARED = 5


class Version(NamedTuple):
    """A track that shares passages with another: a copy, an edit, a remaster or an instrumental."""

    track: ReferenceTrack
    shift: float
    """How many columns later most of those passages are in it."""


class Finder:
    def __init__(self, tracks: Sequence[ReferenceTrack]) -> None:
        self.tracks = tracks
        self._index = Index([partial(track.features, "hashes") for track in tracks])
        self._versions: dict[str, dict[str, Version]] = {}

    def search(self, found: Attacks, column: float) -> list[tuple[ReferenceTrack, Candidate]]:
        candidates = self._index.search(found, column, CANDIDATES)
        return [(self.tracks[each.track], each) for each in candidates]

    def versions(self, track: ReferenceTrack) -> dict[str, Version]:
        """The track's other versions, by their ids."""
        if track.id not in self._versions:
            self._versions[track.id] = {
                other.id: Version(other, overlap.shift)
                for overlap in self._index.overlaps(track.features("hashes"))
                if (other := self.tracks[overlap.track]).id != track.id
                and _match(track, other, overlap) > SAME_MUSIC
            }
        return self._versions[track.id]


def _match(track: ReferenceTrack, other: ReferenceTrack, overlap: Overlap) -> float:
    """Tracks with the same drums share hashes too, but little else."""
    ours, theirs = (Template(each.features("bands")) for each in (track, other))
    firsts = np.quantile(overlap.columns, (np.arange(COMPARED) + 0.5) / COMPARED, method="lower")
    matches = [
        correlation(detail(ours.power(path, 1)), detail(theirs.power(path + overlap.shift, 1)))
        for path in np.add.outer(firsts, np.arange(STEP, dtype=float))
    ]
    return float(np.median(matches))
