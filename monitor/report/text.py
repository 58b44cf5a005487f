"""A result as text: its tables, which the page shows too, and the terminal's report."""

import shutil
import textwrap
from typing import Any

from monitor.model.alerts import ALERTS
from monitor.model.metric import Metric
from monitor.model.mix import Transition
from monitor.model.words import columns, duration, number, printable
from monitor.ownership.summary import Takeover
from monitor.report.measures import MEASURES
from monitor.report.result import Result, when
from monitor.report.verdict import Tone, findings, lasted_s, period

# A result's tables as text, for the terminal and the page alike. The first row is the heading.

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
        return f"{_takeover_summary(value)}; mouse and keyboard {_mouse_watch(metric)}"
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


def _mouse_watch(metric: Metric) -> str:
    if not metric.eligible.get("mouse_watched_ai_s"):
        return "not watched"
    blind_s = metric.missing["mouse_unwatched_ai_s"]
    return "watched" + f" except for {duration(blind_s)}" * (blind_s >= 1)


def _just_before(takeover: Takeover) -> str:
    events = [*dict.fromkeys(ALERTS[alert.kind].title.lower() for alert in takeover.alerts)]
    return ", ".join(events + ["a transition"] * bool(takeover.transition))


def _remarks(takeover: Takeover) -> str:
    flags = ["marked planned"] * takeover.planned + ["unwatched"] * (not takeover.watched)
    flags += [f"{control} had no effect" for control in takeover.no_effect]
    return "; ".join(filter(None, [*flags, takeover.reason, *(n.text for n in takeover.notes)]))


def _keys(blend: Transition) -> str:
    fit = {True: ", compatible", False: ", not compatible", None: ""}[blend.harmonic_compatible]
    return f"{blend.key_from or '?'} > {blend.key_to or '?'}{fit}"


# A result as text.

MAX_ROWS = 40
MARKS = {Tone.GOOD: "ok ", Tone.WARN: " ? ", Tone.BAD: " ! "}


def print_result(result: Result) -> None:
    sections = [
        f"Run {result.run_id} ({result.run.origin.mode}, {result.run.status})\n{period(result)}",
        "\n".join(
            _wrapped(f"{MARKS[finding.tone]} ", f"{finding.headline} {finding.detail}")
            for finding in findings(result)
        ),
        _metrics(result),
        columns(tap_table(result)),
        _table("Alerts", alert_table(result)),
        _table("Takeovers", takeover_table(result)),
        _table("Transitions", transition_table(result)),
        _performance(result),
    ]
    print("\n\n".join(filter(None, sections)))


def _metrics(result: Result) -> str:
    lines = [f"{'Metric':24}{'Evidence':13}Value"]
    for name, metric in result.metrics.items():
        lead = f"{MEASURES[name].title:24}{metric.evidence:13}"
        lines.append(_wrapped(lead, metric_summary(name, metric)))
    return "\n".join(lines)


def _table(title: str, table: Table) -> str:
    count = len(table) - 1
    more = f"\nand {count - MAX_ROWS} more: see --html, --csv or --json" * (count > MAX_ROWS)
    return f"{title}\n{columns(table[: MAX_ROWS + 1])}{more}" if count else ""


def _performance(result: Result) -> str:
    performance = result.performance
    return (
        f"{duration(performance.audio_s)} of audio in {duration(performance.wall_s)} "
        f"({number(performance.times_real_time)} times real time); "
        f"underruns: {performance.underruns}, dropped frames: {performance.dropped_frames}"
    )


def _wrapped(lead: str, text: str) -> str:
    width = max(60, shutil.get_terminal_size((100, 24)).columns)
    return textwrap.fill(
        printable(text), width, initial_indent=lead, subsequent_indent=" " * len(lead)
    )
