"""What `setwatch check` has to say, and which metrics a config supports."""

from collections.abc import Mapping
from enum import auto

from monitor.model.config import Config, ControlRole, Limiter, MidiPort, OscPort, Role
from monitor.model.metric import Evidence
from monitor.model.mix import MixMetric
from monitor.model.ownership import ControlMap
from monitor.model.schema import Choice, Record
from monitor.model.taps import Tap
from monitor.ownership.ports import WatchedPort
from monitor.transitions.summary import DEFINITIONS


class CheckStatus(Choice):
    OK = auto()
    NOTE = auto()
    CANNOT_TELL = auto()
    WARNING = auto()
    FAULT = auto()


class Topic(Choice):
    CONFIG = auto()
    DEVICE = auto()
    LEVEL = auto()
    NOISE_FLOOR = auto()
    DEAD_CHANNEL = auto()
    OVERLOAD = auto()
    SWAP = auto()
    FADER = auto()
    LATENCY = auto()
    PORT = auto()
    CHATTER = auto()
    MAPPING = auto()
    UNSEEN = auto()
    NOTIFY = auto()


class Finding(Record, frozen=True):
    status: CheckStatus
    topic: Topic
    subject: str | None
    """The tap, port or receiver."""
    text: str
    advice: str | None = None


class CheckedLevels(Record, frozen=True, kw_only=True):
    channels: tuple[int, ...]
    """Empty for a master that is the sum of the decks."""
    peak_dbfs: float | None
    loudness_lufs: float | None
    noise_floor_lufs: float | None
    """None unless the tap was at rest for a while."""


class Support(Record, frozen=True):
    evidence: Evidence
    unlock: str | None = None
    """What would make the metric available, or its evidence better."""


class Checkup(Record, frozen=True, kw_only=True):
    ok: bool
    listened_s: float
    taps: dict[Tap, CheckedLevels]
    findings: list[Finding]
    metrics: dict[str, Support]


DECLARE = "Declared by `track` and `transport` events, or by Mixxx's telemetry mapping."
WITH_TRACKS = {
    MixMetric.ENERGY_CONTINUITY: Evidence.MEASURED,
    MixMetric.HARMONIC_COMPATIBILITY: Evidence.ESTIMATED,
    MixMetric.PHRASE_ERROR: Evidence.ESTIMATED,
}


def can_speak_for(role: ControlRole, port: MidiPort | OscPort, controls: ControlMap) -> bool:
    watched = WatchedPort(port)
    watched.use(controls)
    return role in watched.roles


def supported_metrics(config: Config, mappings: Mapping[str, ControlMap]) -> dict[str, Support]:
    taps = config.taps
    unlimited = taps.master and taps.master.limiter is Limiter.PRE
    limiter = 'A limiter hides overloads: tap the master before it, and set limiter = "pre".'
    return {
        "human_takeover": _takeover(config, mappings),
        "silence": Support(Evidence.MEASURED),
        "clipping": Support(Evidence.MEASURED, None if unlimited else limiter),
    } | {name.value: _mix(name, config) for name in MixMetric}


def _mix(name: MixMetric, config: Config) -> Support:
    decks = len(config.taps.decks)
    telemetry = any(port.role is Role.TELEMETRY for port in config.midi)
    from_decks = Support(Evidence.DECLARED) if telemetry else Support(Evidence.ESTIMATED, DECLARE)
    match name:
        case MixMetric.TEMPO_CHANGE if decks or telemetry:
            return from_decks
        case MixMetric.BEAT_ERROR | MixMetric.HARMONIC_COMPATIBILITY if decks >= 2:
            return from_decks
        case MixMetric.ENERGY_CONTINUITY if decks >= 2:
            return Support(Evidence.MEASURED)
        case MixMetric.BASS_OVERLAP | MixMetric.TRANSITION_DURATION if decks >= 2:
            if config.taps.pre_fader:
                return Support(Evidence.ESTIMATED, "Measured with the decks tapped post-fader.")
            return Support(Evidence.MEASURED)
    if config.library.tracks:
        return Support(WITH_TRACKS.get(name, Evidence.RECOGNISED))
    return Support(Evidence.UNAVAILABLE, DEFINITIONS[name].needs)


def _takeover(config: Config, mappings: Mapping[str, ControlMap]) -> Support:
    def heard(role: ControlRole) -> bool:
        return any(
            can_speak_for(role, port, mappings.get(port.port, ControlMap()))
            for port in config.ports
        )

    telemetry = any(port.role is Role.TELEMETRY for port in config.midi)
    if not heard(ControlRole.HUMAN) and not (
        telemetry and config.ownership.watch_mixxx is not False
    ):
        if config.ownership.self_reported:
            return Support(Evidence.DECLARED, 'Measured with a port that has role = "human".')
        needs = 'Needs a port with role = "human", or `owner` events and self_reported = true.'
        return Support(Evidence.UNAVAILABLE, needs)
    if heard(ControlRole.AI) or telemetry:
        return Support(Evidence.MEASURED)
    needs = 'With no port that has role = "ai", only `owner` or `autopilot` events give the AI '
    return Support(Evidence.MEASURED, needs + "the set, or give it back after a takeover.")
