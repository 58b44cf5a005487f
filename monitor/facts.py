"""Everything that the engine can state."""

from monitor.alerts.facts import AlertFact
from monitor.control.facts import ControlFact
from monitor.mix.facts import MixFact

Fact = AlertFact | ControlFact | MixFact

ANALYSIS = {"meter": 1, "alerts": 1, "control": 1, "mix": 1, "estimate": 1}
"""Pinned in every run. A part's number goes up whenever the same input could give other facts."""
