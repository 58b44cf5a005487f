"""Everything that the engine can state, and its present state as the live outputs show it."""

from collections.abc import Mapping

from monitor.model.alerts import Alert, AlertFact
from monitor.model.levels import Levels
from monitor.model.mix import MixFact, MixState
from monitor.model.ownership import OwnershipFact, OwnershipState
from monitor.model.schema import Record
from monitor.model.taps import Tap

Fact = AlertFact | OwnershipFact | MixFact

ANALYSIS = {"meter": 3, "alerts": 4, "control": 3, "mix": 5, "estimate": 6}
"""Pinned in every run. A part's number goes up whenever the same input could give other facts."""

_PARTS = {"clipping": ("meter",), "silence": ("meter", "alerts"), "human_takeover": ("control",)}
_MIX_PARTS = ("meter", "mix", "estimate")


def parts_of(metric: str) -> tuple[str, ...]:
    """The parts of the engine that a metric rests on."""
    return _PARTS.get(metric, _MIX_PARTS)


def metric_version(name: str, analysis: Mapping[str, int]) -> int:
    """It goes up with each part that the metric rests on, so an old run keeps its own."""
    return 1 + sum(analysis[part] - 1 for part in parts_of(name))


class Snapshot(Record, frozen=True):
    t: float
    taps: dict[Tap, Levels]
    alerts: list[Alert]
    """The active ones, most urgent first."""
    control: OwnershipState
    mix: MixState
    audio_frames: int
    missing_frames: int
    silent_s: float
    planned_silence_until_s: float | None
    malformed_telemetry: int
