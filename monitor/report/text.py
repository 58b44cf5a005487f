"""A result as text: its tables, which the page shows too, and the terminal's report."""

import shutil
from collections.abc import Sequence
from typing import Any, Self

from monitor.model.alerts import ALERTS
from monitor.model.metric import Metric
from monitor.model.mix import MixMetric, Transition
from monitor.model.words import UNKNOWN, columns, counted, duration, number, wrapped
from monitor.ownership.summary import Takeover
from monitor.report.coverage import AlertTimes, faults
from monitor.report.measures import MEASURES
from monitor.report.nights import Nights, run_id_at
from monitor.report.ranking import UNKNOWN_TRACK_NAME, track_names, why_missing, worst_first
from monitor.report.result import Result, when
from monitor.report.verdict import OWNERS, Statement, Tone, findings, period

MAX_ROWS = 40
MAX_RANKED = 5
MARKS = {Tone.GOOD: "ok ", Tone.WARN: " ? ", Tone.BAD: " ! "}

Table = list[list[str]]
"""The first row is the heading."""


class Cell(str):
    """Text that sorts by a number. With none, it sorts last."""

    key: float | None

    def __new__(cls, text: str, key: float | None) -> Self:
        cell = super().__new__(cls, text)
        cell.key = key
        return cell


def tables(result: Result) -> dict[str, Table]:
    """Those that have rows, by their titles."""
    every = {
        "Nights": night_table(result) if isinstance(result, Nights) else [],
        "Alerts": alert_table(result),
        "Takeovers": takeover_table(result),
        "Transitions": transition_table(result),
        "Abandoned transitions": abandoned_table(result),
        "Tempo changes": tempo_table(result),
        "Tracks": track_table(result),
        "Levels": tap_table(result),
    }
    return {title: table for title, table in every.items() if len(table) > 1}


def night_table(report: Nights) -> Table:
    heading = ["Night of", "Watched", "Unwatched", "Dead air", "Severe alerts"]
    return [[*heading, "Takeovers per AI minute"]] + [
        [
            Cell(f"{night.date:%a %d %b}", night.date.toordinal()),
            _length(night.watched_s)
            if night.runs
            else Cell("closed" if night.needed_no_run else "no run", 0),
            _length(night.unwatched_s),
            _length(night.dead_air_s),
            _number(night.severe_alerts, 0),
            _number(night.takeovers_per_ai_minute, 3),
        ]
        for night in report.nights
    ]


def tap_table(result: Result) -> Table:
    heading = ["Tap", "Peak (dBFS)", "True peak (dBTP)", "Loudness (LUFS)", "Range (LU)"]
    rows = [[*heading, "Clipped samples"]]
    for name, tap in result.taps.items():
        levels = tap.peak_dbfs, tap.true_peak_dbtp, tap.integrated_lufs, tap.lra_lu
        clipped = tap.clipped_samples if tap.heard_s else None
        rows.append([name, *map(_number, levels), _number(clipped, 0)])
    if result.sum_peak_dbfs is not None:
        rows.append(["decks' sum", _number(result.sum_peak_dbfs), "", "", "", ""])
    return rows


def alert_table(result: Result) -> Table:
    lasted_s, counts = AlertTimes(result).lasted_s, set(faults(result))
    return [["Time", "Alert", "Severity", "Where", "Lasted", "In control", "Detail"]] + [
        [
            _time(result, alert.start_s),
            ALERTS[alert.kind].title,
            alert.severity + ", while closed" * (alert not in counts),
            alert.tap or alert.port or "",
            _length(lasted_s([alert]), ", not over" * (alert.end_s is None)),
            OWNERS[alert.owner] if alert.owner else UNKNOWN,
            alert.detail or "",
        ]
        for alert in result.alerts
    ]


def takeover_table(result: Result) -> Table:
    return [["No.", "Time", "Held", "Contested", "Controls", "Just before", "Notes"]] + [
        [
            Cell(f"{takeover.number}{_of_run(result, takeover.start_s)}", takeover.start_s),
            _time(result, takeover.start_s),
            _length(takeover.held_s),
            _length(takeover.contested_s),
            ", ".join(takeover.controls) or "declared",
            _just_before(takeover),
            _remarks(takeover),
        ]
        for takeover in result.takeovers
    ]


def transition_table(result: Result) -> Table:
    heading = ["Time", "Tracks", "Length (s)", "Beat error (ms)", "Bar error (beats)"]
    heading += ["Phrase error (beats)", "Both basses (s)", "Level step (LU)", "Tempo (BPM)", "Keys"]
    return [heading] + [
        [
            _time(result, blend.start_s),
            track_names(blend),
            _number(blend.duration_s),
            _measured(blend, MixMetric.BEAT_ERROR, blend.beat_error_ms),
            _bars(blend),
            _measured(blend, MixMetric.PHRASE_ERROR, blend.phrase_error_beats),
            _measured(blend, MixMetric.BASS_OVERLAP, blend.bass_overlap_s),
            _measured(blend, MixMetric.ENERGY_CONTINUITY, blend.loudness_change_lu),
            Cell(f"{number(blend.bpm_from)} > {number(blend.bpm_to)}", blend.bpm_from),
            _keys(blend),
        ]
        for blend in result.transitions
    ]


def abandoned_table(result: Result) -> Table:
    return [["Time", "Tracks", "Given up after"]] + [
        [
            _time(result, blend.start_s),
            track_names(blend),
            _length(None if blend.end_s is None else blend.end_s - blend.start_s),
        ]
        for blend in result.abandoned
    ]


def tempo_table(result: Result) -> Table:
    return [["Time", "Deck", "From (BPM)", "To (BPM)", "Change (%)", "Over"]] + [
        [
            _time(result, change["start_s"]),
            change["deck"],
            *(_number(change[key]) for key in ("bpm_from", "bpm_to", "change_percent")),
            _length(change["end_s"] - change["start_s"]),
        ]
        for change in (result.metrics["tempo_change"].value or {}).get("changes", ())
    ]


def track_table(result: Result) -> Table:
    return [["Time", "Track", "Played for", "From (s)", "Rate"]] + [
        [
            _time(result, play.start_s),
            (play.title or play.path or UNKNOWN_TRACK_NAME)
            + " (or another version)" * bool(play.other_paths),
            _length(None if play.end_s is None else play.end_s - play.start_s),
            _number(play.position_s),
            _number(play.rate, 3),
        ]
        for play in result.tracklist or ()
    ]


def _time(result: Result, t: float) -> Cell:
    return Cell(when(result.run.clock, t), t)


def _length(seconds: float | None, remark: str = "") -> Cell:
    return Cell(UNKNOWN if seconds is None else duration(seconds) + remark, seconds)


def _number(value: float | None, digits: int = 1) -> Cell:
    return Cell(number(value, digits), value)


def _measured(blend: Transition, metric: MixMetric, value: float | None) -> Cell:
    return Cell(why_missing(blend, metric), None) if value is None else _number(value)


def _bars(blend: Transition) -> Cell:
    if blend.bar_error_beats is None and blend.beat_error_ms is not None:
        return Cell("no bar lines", None)
    return _measured(blend, MixMetric.BEAT_ERROR, blend.bar_error_beats)


def _of_run(result: Result, t: float) -> str:
    """`setwatch note` needs it."""
    return f" of {run_id_at(result, t)}" if isinstance(result, Nights) else ""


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
        text += f", from {counted(value['count'], 'transition')}"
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
    unwatched_s = metric.missing["mouse_unwatched_ai_s"]
    return "watched" + f" except for {duration(unwatched_s)}" * (unwatched_s >= 1)


def _just_before(takeover: Takeover) -> str:
    events = [*dict.fromkeys(ALERTS[alert.kind].title.lower() for alert in takeover.alerts)]
    return ", ".join(events + ["a transition"] * bool(takeover.transition))


def _remarks(takeover: Takeover) -> str:
    flags = ["marked planned"] * takeover.planned + ["unwatched"] * (not takeover.watched)
    flags += [f"{control} had no effect" for control in takeover.no_effect]
    return "; ".join(filter(None, [*flags, takeover.reason, *(n.text for n in takeover.notes)]))


def _keys(blend: Transition) -> str:
    if not (blend.key_from or blend.key_to):
        return why_missing(blend, MixMetric.HARMONIC_COMPATIBILITY)
    fit = {True: ", compatible", False: ", not compatible", None: ""}[blend.harmonic_compatible]
    return f"{blend.key_from or '?'} > {blend.key_to or '?'}{fit}"


def subtitle(result: Result) -> str:
    run = result.run
    if isinstance(result, Nights):
        return f"{counted(len(result.runs), f'{run.origin.mode} run')}, the last {result.run_id}"
    return f"Run {result.run_id} ({run.origin.mode}, {run.status})"


def print_result(result: Result, statements: Sequence[Statement] | None = None) -> None:
    sections = [
        f"{subtitle(result)}\n{period(result)}",
        "\n".join(
            _wrapped(f"{MARKS[each.tone]} ", f"{each.headline} {each.detail}")
            for each in statements or findings(result)
        ),
        _metrics(result),
        _ranked(result),
        *(_table(title, table) for title, table in tables(result).items()),
        _performance(result),
    ]
    print("\n\n".join(filter(None, sections)))


def _ranked(result: Result) -> str:
    lines = [
        _wrapped(
            f"{when(result.run.clock, each.transition.start_s)}  ",
            f"{track_names(each.transition)}: {each.summary}",
        )
        for each in worst_first(result)[:MAX_RANKED]
        if each.remarks
    ]
    return "\n".join(["Listen to these first (pointers, not defects)", *lines]) if lines else ""


def _metrics(result: Result) -> str:
    lines = [f"{'Metric':24}{'Evidence':13}Value"]
    for name, metric in result.metrics.items():
        lead = f"{MEASURES[name].title:24}{metric.evidence:13}"
        lines.append(_wrapped(lead, metric_summary(name, metric)))
    return "\n".join(lines)


def _table(title: str, table: Table) -> str:
    count = len(table) - 1
    more = f"\nand {count - MAX_ROWS} more: see --html, --csv or --json" * (count > MAX_ROWS)
    return f"{title}\n{columns(table[: MAX_ROWS + 1])}{more}"


def _performance(result: Result) -> str:
    performance = result.performance
    speed = f" ({number(performance.times_real_time)} times real time)"
    return (
        f"{duration(performance.audio_s)} of audio in {duration(performance.wall_s)}"
        f"{speed * bool(performance.times_real_time)}; "
        f"underruns: {performance.underruns}, dropped frames: {performance.dropped_frames}"
    )


def _wrapped(lead: str, text: str) -> str:
    return wrapped(text, shutil.get_terminal_size((100, 24)).columns, lead)
