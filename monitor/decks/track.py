"""A track on a deck: its name, beatgrid, key and phrases."""

import math
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.model.events import Phrase, Track
from monitor.model.metric import Evidence

Series = NDArray[np.float64]

USUAL_BPM = 120.0
OWN_MODELS = "setwatch-"
LIBRARY_PROGRAMS = ("rekordbox", "traktor", "mixxx")
MIN_CONFIDENCE = 0.5
"""A grid or a bar line that is less sure is unknown."""
TRACKER_STEP_S = 0.012
"""Beat trackers round their times to about this."""
MIN_STEADY_BEATS = 16
TEMPO_REACHES = (2, 4, 8, 16, 32)
"""In beats, on either side."""
SHORTEST_BEAT_S, LONGEST_BEAT_S = 60 / 500, 60 / 20
MAX_ODD_BEATS = 0.05
"""Real grids have a few odd beats, at edits and where two tempo regions meet."""


class Grid:
    """The track time of each beat from beat 0. Its first and last tempo run on for ever."""

    def __init__(self, beats_s: tuple[float, ...]) -> None:
        self._beats_s = np.array(beats_s)
        if len(beats_s) >= MIN_STEADY_BEATS:
            [period_s], [spread_s] = _fit_lines(self._beats_s[None])
            if spread_s <= TRACKER_STEP_S:  # steady, but for its rounding
                numbers = np.arange(len(beats_s)) - (len(beats_s) - 1) / 2
                self._beats_s = self._beats_s.mean() + period_s * numbers
        self._lengths_s = np.diff(self._beats_s)

    @classmethod
    def of(cls, track: Track) -> "Grid | None":
        if not _sure(track.grid_confidence):
            return None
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

    def bpm_at(self, position_s: float) -> float:
        return 60 / float(self._periods_s[self._beats_s[1:-1].searchsorted(position_s, "right")])

    @cached_property
    def _periods_s(self) -> Series:
        """Each beat's length, over the longest run of beats around it that keep one tempo."""
        periods_s, beats = self._lengths_s.copy(), np.arange(len(self._lengths_s))
        for reach in (reach for reach in TEMPO_REACHES if 2 * reach <= len(self._beats_s)):
            fitted_s, spreads_s = _fit_lines(sliding_window_view(self._beats_s, 2 * reach))
            steady = spreads_s <= 2 * TRACKER_STEP_S  # a tracker may be a step early or late
            run = np.clip(beats + 1 - reach, 0, len(steady) - 1)
            periods_s = np.where(steady[run], fitted_s[run], periods_s)
        return periods_s


def _fit_lines(runs_s: Series) -> tuple[Series, Series]:
    """Each row's beat length, and how far its beats spread about that steady tempo."""
    numbers = np.arange(runs_s.shape[1]) - (runs_s.shape[1] - 1) / 2
    periods_s = runs_s @ numbers / (numbers @ numbers)
    return periods_s, np.ptp(runs_s - periods_s[:, None] * numbers, axis=1)


def _sure(confidence: float | None) -> bool:
    return confidence is None or confidence >= MIN_CONFIDENCE


def is_own(model: str | None) -> bool:
    """Whether setwatch estimated the value itself, from the track's file."""
    return (model or "").startswith(OWN_MODELS)


class LoadedTrack:
    """One track's stay on a deck. Two stays of one track are two objects."""

    def __init__(self, named: Track | None) -> None:
        self.named = named
        self.grid = Grid.of(named) if named else None

    @property
    def versions(self) -> list[Track]:
        """The events that describe it, the most trusted first."""
        return [self.named] if self.named else []

    @property
    def title(self) -> str | None:
        if self.named is None:
            return None
        return self.named.title or (self.named.path or "").replace("\\", "/").split("/")[-1] or None

    @property
    def path(self) -> str | None:
        return self.named.path if self.named else None

    @property
    def grid_model(self) -> str | None:
        return self.named.grid_model if self.named and self.grid else None

    @property
    def first_downbeat(self) -> float | None:
        """Counted on the named grid. One made from beat phase has no beat 0."""
        known = self.named if self.grid else None
        return known.first_downbeat if known and _sure(known.downbeat_confidence) else None

    @property
    def downbeat_model(self) -> str | None:
        return self.named.downbeat_model if self.named else None

    @property
    def phrase_model(self) -> str | None:
        return self.named.phrase_model if self.named else None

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

    def beats_from_phrase(self, beat: float, least_confidence: float) -> float | None:
        """How far a beat is from the nearest phrase boundary that is sure enough."""
        sure = [phrase.beat for phrase in self.phrases if phrase.confidence >= least_confidence]
        nearest = min(self.phrases, key=lambda phrase: abs(phrase.beat - beat))
        # Own phrases cover the whole track. Past a doubtful one, a sure one may be minutes away.
        if is_own(self.phrase_model) and nearest.beat not in sure:
            return None
        return min((abs(beat - boundary) for boundary in sure), default=None)

    def phrase_evidence(self, of_position: Evidence) -> Evidence:
        """What a distance from its phrases rests on."""
        return Evidence.ESTIMATED if is_own(self.phrase_model) else of_position

    def bpm_at(self, position_s: float) -> float | None:
        """The track's own tempo."""
        variable = self.grid if self.named and self.named.beats_s else None
        return variable.bpm_at(position_s) if variable else self.bpm

    def octave_of(self, heard_bpm: float) -> float:
        """An estimate is good up to a factor of two. This is the factor, by the track's tempo."""
        return 2.0 ** round(math.log2(self.bpm / heard_bpm)) if self.bpm else 1.0


def tempo_distance(bpm: float, other: float) -> float:
    """Their relative difference, where half and double tempo count as the same."""
    return abs(2 ** math.remainder(math.log2(bpm / other), 1) - 1)
