"""Joins the results of runs that followed each other into one result, on one clock."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from monitor.meter.summary import TapResult
from monitor.model.alerts import AlertKind
from monitor.model.metric import Metric, joint_evidence
from monitor.model.mix import MixMetric
from monitor.model.schema import Record
from monitor.model.taps import Tap
from monitor.ownership.summary import takeover_value
from monitor.report.result import Closed, Incident, Lack, Result, Unwatched, local_time
from monitor.store.folders import MIN_DOWN_S
from monitor.store.format import Clip
from monitor.store.run import RunStatus
from monitor.transitions.summary import tempo_value, transition_value

TIMES = frozenset({"t", "at_s", "start_s", "end_s", "raised_s", "severe_s", "cleared_s"})
HIGHEST = frozenset(
    {"peak_dbfs", "true_peak_dbtp", "max_momentary_lufs", "max_short_term_lufs", "longest_s"}
)
UNKNOWN_END = "the run ended first, so it may have lasted longer"

T = TypeVar("T")


class RunSpan(Record, frozen=True):
    run_id: str
    start_s: float
    end_s: float
    cut_short: str | None


def join(results: Sequence[Result]) -> tuple[Result, list[RunSpan]]:
    """Times count from the first run's start. The id, the hashes and the like are the last's."""
    spans, down = _places(results)
    runs = [_shifted(result, span.start_s) for result, span in zip(results, spans, strict=True)]
    last = runs[-1]

    def all_of(field: Callable[[Result], Iterable[T]]) -> list[T]:
        return list(chain.from_iterable(map(field, runs)))

    joined = replace(
        last,
        taps={tap: _tap(runs, tap) for tap in Tap if any(tap in run.taps for run in runs)},
        sum_peak_dbfs=_highest(run.sum_peak_dbfs for run in runs),
        alerts=_alerts(runs, spans),
        ownership=all_of(lambda run: run.ownership),
        takeovers=all_of(lambda run: run.takeovers),
        transitions=all_of(lambda run: run.transitions),
        abandoned=all_of(lambda run: run.abandoned),
        tracklist=all_of(lambda run: run.tracklist or ()),
        unwatched=all_of(lambda run: run.unwatched) + down,
        closed=_closed(runs, spans),
        clips=all_of(_clips),
        run=replace(
            last.run,
            created_at=runs[0].run.created_at,
            clock=all_of(lambda run: run.run.clock),
            duration_s=spans[-1].end_s,
            cut_short=spans[-1].cut_short,
            reloads_s=[
                span.start_s + t
                for result, span in zip(results, spans, strict=True)
                for t in result.run.reloads_s
            ],
            notes=sum(run.run.notes for run in runs),
            lost_entries=sum(run.run.lost_entries for run in runs),
            analysis={p: min(r.run.analysis.get(p, 0) for r in runs) for p in last.run.analysis},
        ),
        performance=replace(
            last.performance,
            **_added([asdict(run.performance) for run in runs]) | {"times_real_time": None},
        ),
    )
    metrics = {name: _metric(name, runs, joined) for name in last.metrics}
    return replace(joined, metrics=metrics), spans


def _places(results: Sequence[Result]) -> tuple[list[RunSpan], list[Unwatched]]:
    """End to end, with the time between them, so none overlap even if the clock was set back."""
    spans, down, t, ended = [], [], 0.0, None
    for result in results:
        run = result.run
        began = local_time(run.clock, 0)
        if began and ended and (away_s := (began - ended).total_seconds()) >= MIN_DOWN_S:
            down.append(Unwatched(Lack.MONITOR, t, t := t + away_s))
        spans.append(RunSpan(result.run_id, t, t := t + run.duration_s, _cut_short(result)))
        ended = local_time(run.clock, run.duration_s) or ended
    return spans, down


def _cut_short(result: Result) -> str | None:
    """A machine may well be switched off at the wall once the venue has closed."""
    run = result.run
    closed = any(each.start_s <= run.duration_s < each.end_s for each in result.closed)
    return None if closed and run.status is RunStatus.KILLED else run.cut_short


def _closed(runs: Sequence[Result], spans: Sequence[RunSpan]) -> list[Closed]:
    """A run's word holds until the next one starts, which may have other hours."""
    limits_s = [*(span.start_s for span in spans[1:]), math.inf]
    return [
        Closed(each.start_s, min(each.end_s, limit_s))
        for run, limit_s in zip(runs, limits_s, strict=True)
        for each in run.closed
        if each.start_s < limit_s
    ]


def _shifted(value: T, by_s: float) -> T:
    """Every time in it, however deep."""
    shifted: Any = value
    if isinstance(value, msgspec.Struct):
        shifted = replace(value, **_shifted(asdict(value), by_s))
    elif isinstance(value, dict):
        shifted = {
            key: item + by_s if key in TIMES and item is not None else _shifted(item, by_s)
            for key, item in value.items()
        }
    elif isinstance(value, list | tuple):
        shifted = type(value)(_shifted(item, by_s) for item in value)
    return shifted  # type: ignore[no-any-return]


def _clips(run: Result) -> list[Clip]:
    return [replace(clip, file=f"{run.run_id}/{clip.file}") for clip in run.clips]


def _alerts(runs: Sequence[Result], spans: Sequence[RunSpan]) -> list[Incident]:
    """An alert that one run handed to the next is one alert."""
    alerts: list[Incident] = []
    unended: dict[object, Incident] = {}
    ended_s = 0.0
    for run, span in zip(runs, spans, strict=True):
        before, unended = unended, {}
        for alert in run.alerts:
            subject = alert.kind, alert.tap, alert.port
            if alert.raised_s <= span.start_s and (first := before.pop(subject, None)):
                alert = replace(
                    alert, start_s=first.start_s, raised_s=first.raised_s, owner=first.owner
                )
            if alert.end_s is None:
                unended[subject] = alert
            else:
                alerts.append(alert)
        alerts += [replace(each, end_s=ended_s, detail=UNKNOWN_END) for each in before.values()]
        ended_s = span.end_s
    return sorted([*alerts, *unended.values()], key=lambda alert: alert.start_s)


def _tap(runs: Sequence[Result], tap: Tap) -> TapResult:
    """Gated loudness cannot be added up, so over several runs it is unknown."""
    own = [run.taps[tap] for run in runs if tap in run.taps]
    if len(own) == 1:
        return own[0]
    fields = _added([asdict(each) for each in own]) | {"integrated_lufs": None, "lra_lu": None}
    return replace(own[-1], **fields)


def _metric(name: str, runs: Sequence[Result], joined: Result) -> Metric:
    every = [run.metrics[name] for run in runs]
    known = [metric for metric in every if metric.value is not None]
    latest = (known or every)[-1]
    differing = {"differ_between_runs": True} if _differ(known) else {}
    return replace(
        latest,
        evidence=joint_evidence(metric.evidence for metric in known),
        value=_value(name, known, joined) if known else None,
        thresholds=latest.thresholds | differing,
        eligible=_added([metric.eligible for metric in known or every]),
        exclusions=_added([metric.exclusions for metric in every]),
        missing=_added([metric.missing for metric in every]) | {"runs": len(every) - len(known)},
    )


def _differ(metrics: Sequence[Metric]) -> bool:
    rules = [(metric.version, metric.thresholds) for metric in metrics]
    return any(each != rules[0] for each in rules)


def _value(name: str, known: Sequence[Metric], joined: Result) -> dict[str, Any]:
    values = [metric.value or {} for metric in known]
    match name:
        case "clipping":
            taps = {tap: None for value in values for tap in value["taps"]}
            by_tap = {t: _clipping([v["taps"][t] for v in values if t in v["taps"]]) for t in taps}
            return _clipping(values) | {"taps": by_tap}
        case "silence":
            return _added(values) | {
                "alerts": [a.kind for a in joined.alerts].count(AlertKind.SILENCE)
            }
        case "human_takeover":
            counted = [each for each in joined.takeovers if each.watched and not each.planned]
            return values[-1] | takeover_value(counted, sum(each["ai_minutes"] for each in values))
        case "tempo_change":
            return tempo_value([change for value in values for change in value["changes"]])
    limit_ms = known[-1].thresholds.get("beat_error_ms", 0)
    return transition_value(MixMetric(name), joined.transitions, limit_ms)


def _clipping(values: Sequence[dict[str, Any]]) -> dict[str, Any]:
    total = _added(values)
    fraction = total["clipped_samples"] / total["samples"] if total["samples"] else None
    return total | {"fraction": fraction}


def _added(tables: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Counts and times are added, peaks are the highest, and anything else is the latest."""
    total = {}
    for key in dict.fromkeys(chain.from_iterable(tables)):
        values = [table[key] for table in tables if table.get(key) is not None]
        if key in HIGHEST:
            total[key] = _highest(values)
        elif values and type(values[-1]) in (int, float):
            total[key] = round(sum(values), 6)
        else:
            total[key] = values[-1] if values else None
    return total


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
