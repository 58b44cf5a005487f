"""Everything that the engine can state."""

from collections.abc import Mapping

from monitor.alerts.facts import AlertFact
from monitor.control.facts import ControlFact
from monitor.mix.facts import MixFact

Fact = AlertFact | ControlFact | MixFact

ANALYSIS = {"meter": 1, "alerts": 2, "control": 2, "mix": 3, "estimate": 3}
"""Pinned in every run. A part's number goes up whenever the same input could give other facts."""

_PARTS = {"clipping": ("meter",), "silence": ("meter", "alerts"), "human_takeover": ("control",)}
_MIX_PARTS = ("meter", "mix", "estimate")


def parts_of(metric: str) -> tuple[str, ...]:
    """The parts of the engine that a metric rests on."""
    return _PARTS.get(metric, _MIX_PARTS)


def metric_version(name: str, analysis: Mapping[str, int]) -> int:
    """It goes up with each part that the metric rests on, so an old run keeps its own."""
    return 1 + sum(analysis[part] - 1 for part in parts_of(name))
