"""A comparison in words, for the terminal and the page."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence

from monitor.experiment.comparison import Comparison, MetricComparison, SystemValues, Verdict
from monitor.experiment.pairing import LeftOut, Reason, describe
from monitor.model.words import UNKNOWN, columns, number, printable
from monitor.report.measures import MEASURES

WIDTH = 100
MAX_DIGITS = 8
MAX_ROUTINE_ROWS = 10
ROUTINE = (Reason.SUPERSEDED, Reason.UNLABELLED)
UNITS = {"tempo_change": "per run", "human_takeover": "per AI minute"}
# Where "higher" and "lower" would misread beside the metric's title.
QUANTITIES = {
    "energy_continuity": "Loudness step (energy continuity)",
    "tempo_change": "Tempo change count",
    "human_takeover": "Human takeover rate",
}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH)


def figure(name: str, value: float | None, *, signed: bool = False) -> str:
    """With at least two significant digits, so that a small number does not read as zero."""
    digits = max(1, MEASURES[name].digits)
    if value:
        digits = min(MAX_DIGITS, max(digits, 1 - math.floor(math.log10(abs(value)))))
    return number(value, digits, signed=signed) if value != 0 else "0"


def quantity(name: str) -> str:
    return QUANTITIES.get(name, MEASURES[name].title)


def unit(name: str) -> str:
    return UNITS.get(name, MEASURES[name].unit)


def spread(name: str, side: SystemValues) -> str:
    mean, low, high = (figure(name, side.distribution[key]) for key in ("mean", "min", "max"))
    return mean if low == high else f"{mean} ({low} to {high})"


def difference(name: str, metric: MetricComparison) -> str:
    mean = figure(name, metric.difference, signed=True)
    if not metric.interval or metric.interval == (0, 0):  # runs that never vary bound nothing
        return mean
    low, high = (figure(name, end, signed=True) for end in metric.interval)
    return f"{mean} [{low}, {high}]"


def verdict(metric: MetricComparison) -> str:
    if metric.interval == (0, 0):
        return "same in all pairs"
    return (
        "none found" if metric.verdict is Verdict.NONE_FOUND else metric.verdict.replace("_", " ")
    )


def headline(comparison: Comparison) -> list[str]:
    lines = []
    for name in comparison.findings:
        metric = comparison.metrics[name]
        size = figure(name, abs(metric.difference or 0))
        lines.append(
            f"{quantity(name)} is {size} {unit(name)} {metric.verdict} "
            f"in {comparison.b.name} than in {comparison.a.name}."
        )
    if not comparison.method.metrics_tested:
        least = comparison.method.min_pairs
        return [f"Too few pairs to tell: a metric needs {least} pairs with a value in both runs."]
    lines = lines or ["No difference was found. The intervals show how large one could still be."]
    untested = [n for n, m in comparison.metrics.items() if m.verdict is Verdict.TOO_FEW_PAIRS]
    if untested:
        lines.append(f"Too few pairs to tell for {', '.join(map(quantity, untested)).lower()}.")
    return lines


def scope(comparison: Comparison) -> list[str]:
    split = f" of {comparison.split} runs" if comparison.split else ""
    lines = [f"{counted(len(comparison.pairs), 'pair')}{split}."]
    if comparison.filters:
        chosen = ", ".join(f"{key} {value}" for key, value in comparison.filters.items())
        lines.append(f"Only {chosen}, which leaves out {counted(comparison.filtered_out, 'run')}.")
    systems = (comparison.a, comparison.b)
    lines += [
        f"{each.name}: {each.failed} of {counted(each.runs, 'run')} failed." for each in systems
    ]
    if any(each.failed for each in systems):
        lines.append("The figures are of the runs that finished, so weigh the failures too.")
    return lines


def method(comparison: Comparison) -> str:
    used = comparison.method
    return (
        f"Each run gives one number per metric. A difference is the mean of {comparison.b.name} "
        f"less {comparison.a.name} over the pairs. Its interval is a bootstrap over pairs of runs "
        f"(seed {used.seed}), widened for their small number and so that the intervals of the "
        f"{counted(used.metrics_tested, 'metric')} tested hold together with "
        f"{used.confidence:.0%} confidence. Whether a difference sounds better is for listeners "
        "to say: see `setwatch listen`."
    )


def gaps(comparison: Comparison, metric: MetricComparison) -> list[str]:
    """What is missing from a metric, and why."""
    lines = []
    for system, side in ((comparison.a, metric.a), (comparison.b, metric.b)):
        lacking = {"run": side.missing_runs, "transition": side.missing_transitions}
        if parts := [counted(count, noun) for noun, count in lacking.items() if count]:
            lines.append(f"{system.name} has no value for {' and '.join(parts)}.")
    return lines + metric.notes


def left_out_text(left_out: Sequence[LeftOut]) -> str:
    """Every failure, but only the latest of the routine cases."""
    rows, remaining = [], Counter(each.reason for each in left_out)
    hidden = {reason: remaining[reason] - MAX_ROUTINE_ROWS for reason in ROUTINE}
    for each in left_out:
        remaining[each.reason] -= 1
        if each.reason not in ROUTINE or remaining[each.reason] < MAX_ROUTINE_ROWS:
            rows.append([f"  {each.reason}", each.run_id, describe(each.labels), each.detail])
    more = [
        f"  and {count} older {reason} runs, which `compare --json` lists"
        for reason, count in hidden.items()
        if count > 0
    ]
    return "\n".join([f"Left out: {counted(len(left_out), 'run')}", columns(rows), *more])


def comparison_text(comparison: Comparison) -> str:
    a, b = comparison.a.name, comparison.b.name
    rows = [["Mean (range) of the runs", a, b, "Pairs", "Difference [interval]", "Verdict"]]
    missing = []
    for name, metric in comparison.metrics.items():
        title = quantity(name)
        sides = (spread(name, metric.a), spread(name, metric.b))
        size = difference(name, metric) if metric.pairs else UNKNOWN
        rows.append([f"{title}, {unit(name)}", *sides, str(metric.pairs), size, verdict(metric)])
        if lines := gaps(comparison, metric):
            missing.append(paragraph(f"{title}: {' '.join(lines)}"))
    blocks = [
        paragraph(f"{b} against {a}. {' '.join(scope(comparison))}"),
        "\n".join(map(paragraph, headline(comparison))),
        columns(rows),
        "\n".join(missing),
        left_out_text(comparison.left_out) if comparison.left_out else "",
        paragraph(method(comparison)),
    ]
    return "\n\n".join(filter(None, blocks))
