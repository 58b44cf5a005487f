"""Puts the facts that people care about in the log."""

from typing import Any

import structlog

from monitor.alerts.facts import Alert
from monitor.alerts.table import ALERTS
from monitor.control.facts import Cause, OwnerChange
from monitor.facts import Fact
from monitor.mix.facts import MetricFailed, Rejected, Status, Transition
from monitor.serve.announcer import message_of
from monitor.serve.state import State

log = structlog.get_logger()

TRANSITION_FIELDS = (
    "from",
    "to",
    "start_s",
    "duration_s",
    "beat_error_ms",
    "phrase_error_beats",
    "bass_overlap_s",
    "loudness_change_lu",
    "harmonic_compatible",
)


class Narrator:
    def on_fact(self, fact: Fact) -> None:
        match fact:
            case Alert(end_s=None):
                fields = _known(fact, "kind", "tap", "port", "start_s", "detail")
                log.warning("alert", **fields, remedy=ALERTS[fact.kind].remedy)
            case Alert(end_s=float(end_s)):
                fields = _known(fact, "kind", "tap", "port")
                log.info("recovered", **fields, duration_s=round(end_s - fact.start_s, 2))
            case OwnerChange(cause=Cause.TAKEOVER):
                log.warning("takeover", **_known(fact))
            case OwnerChange():
                log.info("owner", **_known(fact))
            case Transition(status=status) if status is not Status.MERGED:
                log.info(f"transition {status}", **_known(fact, *TRANSITION_FIELDS))
            case Rejected():
                log.warning("declared evidence is not used", **_known(fact))
            case MetricFailed():
                log.error("a metric failed, and is missing", **_known(fact))

    def on_state(self, state: State) -> None:
        pass


def _known(fact: Fact, *names: str) -> dict[str, Any]:
    fields = message_of(fact)
    return {
        name: round(value, 3) if isinstance(value, float) else value
        for name in names or fields
        if (value := fields[name]) is not None
    }
