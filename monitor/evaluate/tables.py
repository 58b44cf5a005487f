"""A result's tables as text, for the terminal and the page alike. The first row is the heading."""

from typing import Any

from monitor.alerts.table import ALERTS
from monitor.control.summary import Takeover
from monitor.evaluate.local_time import when
from monitor.evaluate.measures import MEASURES
from monitor.evaluate.result import Result
from monitor.evaluate.verdict import lasted_s
from monitor.metric import Metric
from monitor.mix.facts import Transition
from monitor.words import duration, number

Table = list[list[str]]


def tap_table(result: Result) -> Table:
    rows = [["Tap", "Peak dBFS", "True peak dBTP", "Loudness LUFS", "Range LU", "Clipped samples"]]
    for name, tap in result.taps.items():
        levels = tap.peak_dbfs, tap.true_peak_dbtp, tap.integrated_lufs, tap.lra_lu
        rows.append(
            [name, *map(number, levels), number(tap.clipped_samples if tap.heard_s else None, 0)]
        )
    if result.sum_peak_dbfs is not None:
        rows.append(["decks' sum", number(result.sum_peak_dbfs), "", "", "", ""])
    return rows


def alert_table(result: Result) -> Table:
    return [["Time", "Alert", "Where", "Lasted", "Detail"]] + [
        [
            when(result.run.clock, alert.start_s),
            ALERTS[alert.kind].title,
            alert.tap or alert.port or "",
            duration(lasted_s(result, alert)) + ", not over" * (alert.end_s is None),
            alert.detail or "",
        ]
        for alert in result.alerts
    ]


def takeover_table(result: Result) -> Table:
    return [["No.", "Time", "Held", "Contested", "Controls", "Just before", "Notes"]] + [
        [
            str(takeover.number),
            when(result.run.clock, takeover.start_s),
            duration(takeover.held_s),
            duration(takeover.contested_s),
            ", ".join(takeover.controls) or "declared",
            _just_before(takeover),
            _remarks(takeover),
        ]
        for takeover in result.takeovers
    ]


def transition_table(result: Result) -> Table:
    heading = [
        "Time",
        "Decks",
        "Length s",
        "Beat ms",
        "Phrase",
        "Bass s",
        "Level LU",
        "BPM",
        "Keys",
    ]
    return [heading] + [
        [
            when(result.run.clock, blend.start_s),
            f"{blend.outgoing} > {blend.incoming}",
            number(blend.duration_s),
            number(blend.beat_error_ms),
            number(blend.phrase_error_beats, 2),
            number(blend.bass_overlap_s),
            number(blend.loudness_change_lu, signed=True),
            f"{number(blend.bpm_from)} > {number(blend.bpm_to)}",
            _keys(blend),
        ]
        for blend in result.transitions
    ]


def metric_summary(name: str, metric: Metric) -> str:
    """The headline number with what it rests on, or why there is none."""
    value, measure = metric.value, MEASURES[name]
    if value is None:
        return metric.reason or ""
    if name == "human_takeover":
        return _takeover_summary(value)
    headline = measure.headline(metric)
    if headline is None:
        return "nothing to measure"
    text = f"{measure.show(headline)} {measure.statistic}"
    if measure.per_transition:
        text += f", from {value['count']} transition{'s' * (value['count'] != 1)}"
    return text


def _takeover_summary(value: dict[str, Any]) -> str:
    text = f"{value['count']} in {value['ai_minutes']:.1f} AI minutes"
    if value["per_ai_minute"] is None:
        return text
    low, high = value["interval_95"]
    return f"{text}: {value['per_ai_minute']:.3f} a minute (95%: {low:.3f} to {high:.3f})"


def _just_before(takeover: Takeover) -> str:
    events = [*dict.fromkeys(ALERTS[alert.kind].title.lower() for alert in takeover.alerts)]
    return ", ".join(events + ["a transition"] * bool(takeover.transition))


def _remarks(takeover: Takeover) -> str:
    flags = ["marked planned"] * takeover.planned + ["unwatched"] * (not takeover.watched)
    return "; ".join(filter(None, [*flags, takeover.reason, *(n.text for n in takeover.notes)]))


def _keys(blend: Transition) -> str:
    fit = {True: ", compatible", False: ", not compatible", None: ""}[blend.harmonic_compatible]
    return f"{blend.key_from or '?'} > {blend.key_to or '?'}{fit}"
