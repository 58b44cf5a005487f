"""What a run did not watch. Every all-clear, in a report or a gate, is derived from this."""

from bisect import bisect_left
from collections.abc import Sequence

from monitor.model.alerts import (
    DEAD_AIR,
    DEAD_AIR_WEIGHT,
    PROGRAMME,
    PROGRAMME_SINCE,
    SWITCHED_OFF,
    AlertKind,
)
from monitor.model.events import Owner
from monitor.model.taps import Tap
from monitor.model.words import duration
from monitor.report.intervals import Interval, overlap_s, total_s, union, without
from monitor.report.result import Incident, Lack, Result

NEGLIGIBLE_S = 0.05
CLOSING_S = 1.0
PORTS_OPEN_S = 1.0  # a run's ports report a moment after its first frame
FROM_PORTS = ("human_takeover", AlertKind.MIDI_LOST)
NEEDS_THE_AI = ("human_takeover", AlertKind.AI_LOST)
NEEDS_NO_AUDIO = (*FROM_PORTS, AlertKind.AI_LOST, AlertKind.AUDIO_LOST, AlertKind.STORAGE)


def why_unwatched(result: Result, subject: str | None) -> str | None:
    """Why a metric or a kind of alert may have missed something. None stands for any alert."""
    if result.run.cut_short:
        return "the run was cut short"
    if result.run.lost_entries:
        return f"{result.run.lost_entries} journal entries were lost"
    if any(alert.kind is AlertKind.ANALYSIS_FAILED for alert in result.alerts):
        return "an analysis failed"
    if down_s := total_s(missed(result, Lack.MONITOR)):
        return f"the monitor was down for {duration(down_s)}"
    if left_out := result.left_out():
        return left_out
    if subject in (None, *PROGRAMME) and result.run.analysis["alerts"] < PROGRAMME_SINCE:
        return "the version that scored it did not watch for every kind of alert"
    if subject in FROM_PORTS and (unwatched_s := unwatched_ports_s(result)):
        return f"a takeover could not have been seen for {duration(unwatched_s)}"
    if subject in NEEDS_THE_AI and all(span.owner is not Owner.AI for span in result.ownership):
        return "the AI was never seen to have the set"
    if subject in NEEDS_NO_AUDIO:
        return None
    if not result.taps[Tap.MASTER].heard_s:
        return "there was no audio"
    return f"there was no audio for {duration(lost_s)}" if (lost_s := unheard_s(result)) else None


def unwatched(result: Result, *lacks: Lack) -> list[Interval]:
    return union((each.start_s, each.end_s) for each in result.unwatched if each.lack in lacks)


def missed(result: Result, *lacks: Lack) -> list[Interval]:
    """What went unwatched while the venue was open."""
    return _while_open(result, unwatched(result, *lacks))


def was_closed(result: Result, interval: Interval) -> bool:
    """Throughout, but for the moment by which two clocks may differ."""
    start, end = (max(t, 0) for t in interval)  # what came before is in another report
    open_s = total_s(_while_open(result, [(start, end)]))
    return open_s < CLOSING_S and any(c.start_s <= end and c.end_s >= start for c in result.closed)


def faults(result: Result) -> list[Incident]:
    """The alerts, less those of a booth that was switched off while the venue was closed."""
    return [
        alert
        for alert in result.alerts
        if not (alert.kind in SWITCHED_OFF and was_closed(result, interval_of(result, alert)))
    ]


def _while_open(result: Result, intervals: list[Interval]) -> list[Interval]:
    return without(intervals, ((each.start_s, each.end_s) for each in result.closed))


def unheard_s(result: Result) -> float:
    seconds = total_s(missed(result, Lack.AUDIO))
    return seconds if seconds >= NEGLIGIBLE_S else 0.0


def unwatched_ports_s(result: Result) -> float:
    seconds = total_s(missed(result, Lack.TAKEOVERS))
    return seconds if seconds >= min(PORTS_OPEN_S, result.run.duration_s) else 0.0


def interval_of(result: Result, alert: Incident) -> Interval:
    return alert.start_s, result.run.duration_s if alert.end_s is None else alert.end_s


class AlertTimes:
    """What was not heard is not known to be a fault of the sound."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._unheard = unwatched(result, Lack.AUDIO, Lack.MONITOR)

    def lasted_s(self, alerts: Sequence[Incident]) -> float:
        """The time under any of them."""
        spans = union(interval_of(self._result, alert) for alert in alerts)
        if any(alert.kind in NEEDS_NO_AUDIO for alert in alerts):
            return total_s(spans)
        return sum(self._heard_s(*span) for span in spans)

    def harm_s(self, alerts: Sequence[Incident]) -> float:
        dead_air = any(alert.kind in DEAD_AIR for alert in alerts)
        return self.lasted_s(alerts) * (DEAD_AIR_WEIGHT if dead_air else 1)

    def _heard_s(self, start_s: float, end_s: float) -> float:
        first, end = (bisect_left(self._unheard, (t,)) for t in (start_s, end_s))
        near = self._unheard[max(first - 1, 0) : end]
        return end_s - start_s - overlap_s(near, start_s, end_s)
