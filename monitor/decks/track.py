"""A track on a deck: its name, beatgrid, key and phrases."""

import math
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from monitor.model.events import Phrase, Track

Series = NDArray[np.float64]

USUAL_BPM = 120.0
SHORTEST_BEAT_S, LONGEST_BEAT_S = 60 / 500, 60 / 20
MAX_ODD_BEATS = 0.05
"""Real grids have a few odd beats, at edits and where two tempo regions meet."""


class Grid:
    """The track time of each beat from beat 0. Its first and last tempo run on for ever."""

    def __init__(self, beats_s: tuple[float, ...]) -> None:
        self._beats_s = np.array(beats_s)
        self._lengths_s = np.diff(self._beats_s)

    @classmethod
    def of(cls, track: Track) -> "Grid | None":
        if track.beats_s:
            return cls(track.beats_s)
        if track.bpm is None or track.first_beat_s is None:
            return None
        return cls((track.first_beat_s, track.first_beat_s + 60 / track.bpm))

    @property
    def possible(self) -> bool:
        odd = (self._lengths_s < SHORTEST_BEAT_S * 0.99) | (self._lengths_s > LONGEST_BEAT_S * 1.01)
        return bool(odd.mean() <= MAX_ODD_BEATS)

    def locate(self, positions_s: Series) -> tuple[Series, Series]:
        """The beat number at each position, with its fraction, and that beat's length."""
        index = self._beats_s[1:-1].searchsorted(positions_s, "right")
        lengths_s = self._lengths_s[index]
        return index + (positions_s - self._beats_s[index]) / lengths_s, lengths_s


class LoadedTrack:
    """One track's stay on a deck. Two stays of one track are two objects."""

    def __init__(self, named: Track | None) -> None:
        self.named = named
        self.grid = Grid.of(named) if named else None

    @property
    def versions(self) -> list[Track]:
        """What is known of it, the better word first."""
        return [self.named] if self.named else []

    @property
    def title(self) -> str | None:
        if self.named is None:
            return None
        return self.named.title or (self.named.path or "").replace("\\", "/").split("/")[-1] or None

    @property
    def bpm(self) -> float | None:
        return next((track.bpm for track in self.versions if track.bpm), None)

    @property
    def keyed(self) -> Track | None:
        return next((track for track in self.versions if track.key), None)

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return self.named.phrases if self.named else ()

    @property
    def has_grid(self) -> bool:
        return self.grid is not None

    def locate(self, times_s: Series, positions_s: Series) -> tuple[Series, Series]:
        """Beat numbers and beat lengths, under the grid in force at each time."""
        assert self.grid
        return self.grid.locate(positions_s)

    def bpm_at(self, position_s: float) -> float | None:
        """The track's own tempo."""
        beats_s = self.named.beats_s if self.named else None
        if not beats_s:
            return self.bpm
        after = bisect_right(beats_s, position_s, 1, len(beats_s) - 1)
        return 60 / (beats_s[after] - beats_s[after - 1])

    def octave_of(self, heard_bpm: float) -> float:
        """An estimate is good up to a factor of two. This is the factor, by the track's tempo."""
        return 2.0 ** round(math.log2(self.bpm / heard_bpm)) if self.bpm else 1.0


def tempo_distance(bpm: float, other: float) -> float:
    """Their relative difference, where half and double tempo count as the same."""
    return abs(2 ** math.remainder(math.log2(bpm / other), 1) - 1)
