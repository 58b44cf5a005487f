"""What recognition observed. It is journalled, so a run replays without the music."""

from bisect import bisect_right
from collections.abc import Sequence

from monitor.model.events import Stamped, Track
from monitor.model.schema import Record
from monitor.model.taps import Tap

TRACED_S = 10
"""How far beyond a play's levels its edges may lie."""


class Stretch(Record, frozen=True, array_like=True):
    """A playhead, from `start_s` until the next stretch."""

    start_s: float
    position_s: float
    rate: float
    slope: float
    """The rate's change in a second."""
    error_s: float

    def position_at(self, t: float) -> float:
        return self.position_s + (t - self.start_s) * (self.rate + self.rate_at(t)) / 2

    def rate_at(self, t: float) -> float:
        return self.rate + (t - self.start_s) * self.slope


def stretch_at(playhead: Sequence[Stretch], t: float) -> Stretch:
    return playhead[max(0, bisect_right(playhead, t, key=lambda each: each.start_s) - 1)]


class Edge(Record, frozen=True, array_like=True):
    """Where a play begins or ends."""

    t: float
    full_s: float
    """The other end of the fader's move."""
    known: bool = True
    """False if it touches a gap in capture, or an end of the run."""


class PlayLevels(Record, frozen=True, array_like=True):
    """A play's part of the master, in whole decibels, one value per reading."""

    first: int
    power_db: tuple[int, ...]
    low_db: tuple[int, ...]
    own_power_db: tuple[int, ...] = ()
    """Of the track itself, before any fader or EQ."""
    own_low_db: tuple[int, ...] = ()


class Observation(Record, frozen=True, kw_only=True, omit_defaults=True):
    """News of one play. Each part replaces what was said of its time; the rest stands."""

    play: int
    tap: Tap
    track: Track | None = None
    """Given when it is named or renamed. Music that is not in the pool never has one."""
    other_paths: tuple[str, ...] | None = None
    """The track's other versions that the play does not rule out, when they change."""
    start: Edge | None = None
    end: Edge | None = None
    playhead: tuple[Stretch, ...] = ()
    key_lock: bool | None = None
    key_shifts: tuple[tuple[int, int], ...] = ()
    """Each is a second, and by how many semitones the track is off its own key from then on. Only
    for a play whose key has been shifted apart from its rate."""
    levels: PlayLevels | None = None
    resumed: bool = False
    """It had not ended after all."""
    withdrawn: bool = False
    """Another track turned out to explain it better."""


class Recognised(Stamped, frozen=True, tag="recognised"):
    heard_s: float = 0.0
    """How far the audio has been listened to. Live, that trails `t`."""
    plays: tuple[Observation, ...] = ()


class Played(Record, frozen=True, kw_only=True, tag_field="fact", tag="play"):
    """One play of a track, stated when it is named and again when it is over. The last statement
    of an `id` holds."""

    t: float
    id: int
    deck: Tap
    path: str | None
    """None for music that is not in the pool."""
    title: str | None
    start_s: float
    end_s: float | None
    position_s: float | None
    """In the track, at `start_s`."""
    rate: float | None
    """At `start_s`."""
    key_lock: bool | None
    other_paths: tuple[str, ...] = ()
    """Versions of the track that sound the same in all that was played, so may be the true one."""
    withdrawn: bool = False
