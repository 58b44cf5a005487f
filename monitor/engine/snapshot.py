"""The engine's present state, as the live outputs show it."""

from monitor.alerts.facts import Alert
from monitor.control.facts import ControlState
from monitor.dsp.levels import Levels
from monitor.mix.facts import MixState
from monitor.schema import Record
from monitor.taps import Tap


class Snapshot(Record, frozen=True):
    t: float
    taps: dict[Tap, Levels]
    alerts: list[Alert]
    """The active ones, most urgent first."""
    control: ControlState
    mix: MixState
    audio_frames: int
    missing_frames: int
    silent_s: float
    planned_silence_until_s: float | None
    malformed_telemetry: int
