"""A result as text."""

import shutil
import textwrap

from monitor.evaluate import tables
from monitor.evaluate.measures import MEASURES
from monitor.evaluate.result import Result
from monitor.evaluate.verdict import Tone, findings, period
from monitor.words import columns, duration, number, printable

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
        columns(tables.tap_table(result)),
        _table("Alerts", tables.alert_table(result)),
        _table("Takeovers", tables.takeover_table(result)),
        _table("Transitions", tables.transition_table(result)),
        _performance(result),
    ]
    print("\n\n".join(filter(None, sections)))


def _metrics(result: Result) -> str:
    lines = [f"{'Metric':24}{'Evidence':13}Value"]
    for name, metric in result.metrics.items():
        lead = f"{MEASURES[name].title:24}{metric.evidence:13}"
        lines.append(_wrapped(lead, tables.metric_summary(name, metric)))
    return "\n".join(lines)


def _table(title: str, table: tables.Table) -> str:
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
