"""What the engine says of the mix."""

from enum import auto

from msgspec import field

from monitor.model.metric import Evidence
from monitor.model.recognition import Played
from monitor.model.schema import Choice, Record
from monitor.model.taps import Tap


class MixMetric(Choice):
    BEAT_ERROR = auto()
    PHRASE_ERROR = auto()
    BASS_OVERLAP = auto()
    ENERGY_CONTINUITY = auto()
    HARMONIC_COMPATIBILITY = auto()
    TEMPO_CHANGE = auto()
    TRANSITION_DURATION = auto()


class Part(Choice):
    """What can fail without being a metric."""

    ESTIMATOR = auto()
    RECOGNITION = auto()
    FADER_RECOVERY = auto()
    DECLARATIONS = auto()
    WINDOWS = auto()
    TEMPO = auto()
    SUM_PEAK = auto()
    TRACE = auto()


class TransitionStatus(Choice):
    STARTED = auto()
    MEASURED = auto()
    ABANDONED = auto()  # the incoming deck left again
    UNFINISHED = auto()  # the run ended first, or it passed `max_transition_s`
    PARTIAL = auto()  # an edge fell before the run or in a gap in capture
    MERGED = auto()  # it turned out to be part of a declared window, or of one play


class MissingReason(Choice):
    """Why a transition has no value for a metric."""

    CUT = auto()
    NO_ANCHORS = auto()
    NO_DECK_AUDIO = auto()
    NO_GRID = auto()
    NO_POSITION = auto()
    NO_PHRASES = auto()
    UNSURE_PHRASES = auto()
    UNKNOWN_KEY = auto()
    NOT_CONFIDENT = auto()
    POSITIONS_DISAGREE = auto()
    NOT_HEARD = auto()
    UNKNOWN_TRACK = auto()
    SILENT_WINDOW = auto()
    FAILED = auto()


class RejectionReason(Choice):
    """Why something that was declared is not used."""

    IMPOSSIBLE_GRID = auto()
    UNKNOWN_KEY_SPELLING = auto()
    LOOKUP_FAILED = auto()
    STOPPED_WHILE_AUDIBLE = auto()
    PLAYHEAD_DISAGREES_WITH_RATE = auto()
    TEMPO_DISAGREES_WITH_AUDIO = auto()
    PHASE_DISAGREES_WITH_AUDIO = auto()
    END_WITHOUT_START = auto()
    TOO_MANY_WINDOWS = auto()


class _MixFact(Record, frozen=True, kw_only=True, tag_field="fact"):
    t: float
    """When it was decided."""


class Transition(_MixFact, frozen=True, kw_only=True, tag="transition"):
    """Stated at its start, and again with its outcome. The last statement of an `id` holds."""

    id: int
    status: TransitionStatus
    outgoing: Tap = field(name="from")
    incoming: Tap = field(name="to")
    start_s: float
    end_s: float | None = None
    duration_frames: int | None = None
    duration_s: float | None = None
    title_from: str | None = None
    title_to: str | None = None
    path_from: str | None = None
    path_to: str | None = None
    beat_error_ms: float | None = None
    beat_offset_ms: float | None = None
    """Signed: above zero, the incoming deck is late."""
    beat_anchors: int | None = None
    beat_error_audio_ms: float | None = None
    """The estimate from deck audio, also where declared positions gave `beat_error_ms`."""
    bar_error_beats: int | None = None
    """How many whole beats apart the two tracks' bar lines are."""
    downbeat_model: str | None = None
    """setwatch's own, if it estimated the bar lines of either."""
    phrase_error_beats: float | None = None
    phrase_model: str | None = None
    bass_overlap_s: float | None = None
    loudness_before_lufs: float | None = None
    loudness_after_lufs: float | None = None
    loudness_change_lu: float | None = None
    loudness_dip_lu: float | None = None
    key_from: str | None = None
    key_to: str | None = None
    key_confidence_from: float | None = None
    key_confidence_to: float | None = None
    key_model_from: str | None = None
    key_model_to: str | None = None
    harmonic_compatible: bool | None = None
    bpm_from: float | None = None
    bpm_to: float | None = None
    evidence: dict[MixMetric, Evidence] = field(default_factory=dict)
    uncertainty: dict[MixMetric, float] = field(default_factory=dict)
    """One standard error from timing: ms for beat error, beats for phrase error, else seconds."""
    missing: dict[MixMetric, MissingReason] = field(default_factory=dict)


Trace = tuple[float | None, ...]


class BlendTrace(_MixFact, frozen=True, kw_only=True, tag="blend_trace"):
    """How a measured transition went, for drawing. The last statement of an `id` holds."""

    id: int
    start_s: float
    step_s: float
    """Point n is the mean over the step that begins at `start_s + n * step_s`."""
    level_from_db: Trace
    """Each deck's loudness in the mix, in LUFS. Silence is -70."""
    level_to_db: Trace
    bass_from_db: Trace
    """Each deck's low band, in dBFS."""
    bass_to_db: Trace
    beat_offset_ms: Trace
    """Above zero, the incoming deck is late."""


class TempoChanged(_MixFact, frozen=True, kw_only=True, tag="tempo_change"):
    deck: Tap
    start_s: float
    end_s: float
    change_percent: float
    bpm_from: float | None
    bpm_to: float | None
    change_bpm: float | None
    bpm_per_s: float | None
    """Unknown for a step, which takes no time."""
    evidence: Evidence
    audible: bool
    """Only changes on an audible deck count. One is stated again, as not audible, if a declared
    window later shows that its deck, which has no tap, was still being cued."""


class DeckTime(_MixFact, frozen=True, kw_only=True, tag="deck_time"):
    """Seconds of audible deck so far, by how a tempo change in them would have been seen."""

    declared_s: float
    estimated_s: float
    unwatched_s: float
    recognised_s: float = 0.0


NO_TIME = DeckTime(t=0, declared_s=0, estimated_s=0, unwatched_s=0)


class SumPeak(_MixFact, frozen=True, kw_only=True, tag="sum_peak"):
    """A new highest peak of the decks' sum, at the master's gain."""

    peak_dbfs: float
    master_gain_db: float


class Rejected(_MixFact, frozen=True, kw_only=True, tag="rejected"):
    deck: Tap
    flaw: RejectionReason
    detail: str | None = None


class Titled(_MixFact, frozen=True, kw_only=True, tag="titled"):
    """From `t`, the stream gives its music this title."""

    title: str


class MetricFailed(_MixFact, frozen=True, kw_only=True, tag="metric_failed"):
    metric: str
    """A `MixMetric` or a `Part`."""
    error: str


MixFact = (
    Transition
    | BlendTrace
    | Played
    | Titled
    | TempoChanged
    | DeckTime
    | SumPeak
    | Rejected
    | MetricFailed
)


class DeckState(Record, frozen=True, kw_only=True):
    title: str | None = None
    bpm: float | None = None
    key: str | None = None
    playing: bool | None = None
    audible: bool | None = None


class MixTotals(Record, frozen=True, kw_only=True):
    """Since the run's start."""

    transitions: int = 0
    abandoned: int = 0
    beat_errors_over_threshold: int = 0
    key_clashes: int = 0
    bass_overlap_s: float = 0.0
    tempo_changes: int = 0
    rejected: int = 0
    failures: dict[str, int] = field(default_factory=dict)


class MixState(Record, frozen=True, kw_only=True):
    beat_offset_ms: float | None = None
    """While two decks overlap. Above zero, the incoming deck is late."""
    beat_offset_evidence: Evidence | None = None
    transition: Transition | None = None
    """The one in progress."""
    last_transition: Transition | None = None
    """The last that was measured."""
    decks: dict[Tap, DeckState] = field(default_factory=dict)
    totals: MixTotals = MixTotals()
    error: str | None = None
    """The run's first bug in making this state, which left a part of it blank."""
    stream_title: str | None = None
