"""The questions that every source of evidence answers about a deck, and their answers' shape."""

from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from monitor.decks.keys import Key
from monitor.decks.track import LoadedTrack, Series
from monitor.model.config import Config
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason, RejectionReason
from monitor.model.taps import Tap

DECKS: list[Tap] = [tap for tap in Tap if tap is not Tap.MASTER]

Value = TypeVar("Value")
Span = tuple[float, float]


@dataclass(frozen=True)
class Answer(Generic[Value]):
    value: Value
    evidence: Evidence
    error: float = 0.0
    """One standard error, in the unit that the question names. The smallest wins."""


Reply = Answer[Value] | MissingReason | None
"""An answer; or why there is none; or None from a source that has nothing to say."""


@dataclass
class Passage:
    """What a question is about: one deck playing one track, over a span of the run."""

    deck: Tap
    t: float
    """A moment at which the deck was playing that track."""
    start_s: float
    end_s: float
    context_s: Span
    """The longer span in which the deck's sound is of the same track."""
    live: bool = False
    """It is one moment, asked about several times a second: answer cheaply."""
    tracks: dict[Evidence, LoadedTrack] = field(default_factory=dict)
    """What each source takes the track to be, the best source first."""
    set_aside: set[Evidence] = field(default_factory=set)
    """The sources whose playhead is contradicted here."""

    @property
    def title(self) -> str | None:
        return next((track.title for track in self.tracks.values() if track.title), None)

    @property
    def path(self) -> str | None:
        return next((track.path for track in self.tracks.values() if track.path), None)


class Playhead(Protocol):
    def at(self, times_s: Series) -> tuple[Series, Series]:
        """Positions in the track, and speeds. NaN where they are unknown."""

    def error_s(self, times_s: Series) -> float:
        """The standard error of the timing at these times."""


class BandLevels(NamedTuple):
    """A deck's part of the mix, one value per reading; NaN where nothing was heard."""

    power: Series
    low: Series


class PlayedKey(NamedTuple):
    original: Key
    shift: int = 0
    """In semitones, from the rate or a shift of key."""
    shift_assumed: bool = False
    """Nothing says whether key lock is on."""
    confidence: float | None = None
    model: str | None = None

    @property
    def key(self) -> Key:
        return self.original.transposed(self.shift)


class BeatOffset(NamedTuple):
    error_ms: float
    """The median distance from the outgoing deck's beats to the incoming deck's nearest."""
    offset_ms: float
    """The same with its sign: positive when the incoming deck is late."""
    anchors: int
    confidence: float = 1.0
    by_beat: tuple[tuple[float, float], ...] = ()
    """Each anchor's time in seconds, and its offset."""
    bar_beats: int | None = None
    """How many whole beats apart the two tracks' bar lines are."""
    bar_model: str | None = None
    """setwatch's own, if it estimated the bar lines of either."""
    from_audio: bool = False
    """It rests on no grid, so it may have taken an off-beat for the beat."""
    beat_parts: int = 1
    """It is known only to within this part of a beat: 4 if notes start on the sixteenths."""
    foreign_grid: bool = False
    """Another program's decoder timed a grid, so it may be an MP3 frame out."""


class Position(NamedTuple):
    position_s: float
    speed: float


class TempoMove(NamedTuple):
    """From one steady rate to another, as a step or as a ramp."""

    deck: Tap
    start_s: float
    end_s: float
    rate_from: float
    rate_to: float
    rate_per_s: float | None
    bpm_at_rate_one: float | None
    from_audio: bool = False
    """Its source knows no track, so it may be an octave out, or a change of track."""


class EvidenceSource:
    """One kind of evidence. It overrides the questions that it can answer.

    Questions come well after the time that they are about, so a source may revise the past.
    """

    evidence: Evidence
    listens = True
    """It rests on the audio. What any other source claims is checked against those that do."""

    def configure(self, config: Config) -> None:
        pass

    def track(self, deck: Tap, t: float) -> LoadedTrack | None:
        return None

    def playing(self, deck: Tap, t: float) -> bool | None:
        """None unless it follows the deck's playhead."""
        return None

    def playhead(self, passage: Passage) -> Playhead | None:
        return None

    def inconsistency(self, passage: Passage) -> RejectionReason | None:
        """What its own positions show to be wrong with its playhead."""
        return None

    def tempo(self, passage: Passage) -> Reply[float]:
        """As played. The error is a share of it."""
        return None

    def tempo_moves(self, until_s: float) -> list[TempoMove]:
        """Those that are settled by then, each once."""
        return []

    def tracked_s(self, deck: Tap) -> float:
        """For how long it has known a deck's tempo without a playhead."""
        return 0.0

    def key(self, passage: Passage) -> Reply[PlayedKey]:
        """The error is the chance that it is wrong."""
        return None

    def beat_offset(self, outgoing: Passage, incoming: Passage) -> Reply[BeatOffset]:
        """The error is in ms."""
        return None

    def own_levels(self, deck: Tap, start_s: float, end_s: float) -> BandLevels | None:
        """Those of the deck's track itself, before any fader or EQ."""
        return None

    def levels(self, deck: Tap, start_s: float, end_s: float) -> Reply[BandLevels]:
        """The error is in dB."""
        return None

    def audible(self, deck: Tap) -> bool | None:
        """Now, and through short rests. None if it cannot hear the deck."""
        return None

    def audible_spans(self, deck: Tap) -> list[Span] | None:
        """The recent ones, in order. None if it cannot hear the deck."""
        return None
