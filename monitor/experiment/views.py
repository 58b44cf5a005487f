"""A comparison in words, for the terminal and the page."""

import math
from collections import Counter
from collections.abc import Sequence

from monitor.experiment.comparison import (
    AlertComparison,
    Comparison,
    MetricComparison,
    SystemValues,
    Verdict,
)
from monitor.experiment.pairing import LeftOut, Reason, describe
from monitor.model.alerts import ALERTS
from monitor.model.words import UNKNOWN, columns, counted, number, wrapped
from monitor.report.gate import Checked, RuleStatus
from monitor.report.measures import MEASURES

WIDTH = 100
MAX_DIGITS = 8
FAR_WORSE = 2  # times; alike systems often differ one way in five pairs, but seldom by this
MAX_ROUTINE_ROWS = 10
ROUTINE = (Reason.SUPERSEDED, Reason.UNLABELLED)
UNITS = {"tempo_change": "per run", "human_takeover": "per AI minute"}
# Where "higher" and "lower" would misread beside the metric's title.
QUANTITIES = {
    "energy_continuity": "Loudness step (energy continuity)",
    "tempo_change": "Tempo change count",
    "human_takeover": "Human takeover rate",
}
# A longer blend or another change of tempo is a choice, and no regression.
WORSE = dict.fromkeys(MEASURES.keys() - {"tempo_change", "transition_duration"}, Verdict.HIGHER)
WORSE["harmonic_compatibility"] = Verdict.LOWER


def paragraph(text: str) -> str:
    return wrapped(text, WIDTH)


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


def verdict(metric: MetricComparison | AlertComparison) -> str:
    if metric.interval == (0, 0):
        return "same in all pairs"
    return (
        "none found" if metric.verdict is Verdict.NONE_FOUND else metric.verdict.replace("_", " ")
    )


def headline(comparison: Comparison) -> list[str]:
    """What was measured comes first, as "no difference" says nothing of the rest."""
    metrics = comparison.metrics

    def named(*verdicts: Verdict) -> list[str]:
        return [name for name, metric in metrics.items() if metric.verdict in verdicts]

    unmeasured, untested = named(Verdict.NOT_MEASURED), named(Verdict.TOO_FEW_PAIRS)
    measured = f"{len(metrics) - len(unmeasured)} of {counted(len(metrics), 'metric')}"
    lines = [f"{measured} could be measured in both systems."]
    if unmeasured:
        lines[0] += f" Nothing is known of {_titles(unmeasured)}."
    if untested:
        lines.append(
            f"Too few pairs to tell for {_titles(untested)}: a metric needs "
            f"{comparison.method.min_pairs} pairs with a value in both runs."
        )
    for name in comparison.findings:
        metric = metrics[name]
        low, high = sorted(map(abs, metric.interval or ()))
        lines.append(
            f"{quantity(name)} is {figure(name, abs(metric.difference or 0))} {unit(name)} "
            f"{metric.verdict} in {comparison.b.name} than in {comparison.a.name} "
            f"(interval: {figure(name, low)} to {figure(name, high)})."
        )
    lines.append(alerts_text(comparison))
    leaning = {name: way for name in named(Verdict.NONE_FOUND) if (way := _way(metrics[name]))}
    for name, way in leaning.items():
        lines.append(
            f"{quantity(name)} is {way} in {comparison.b.name} in all {metrics[name].pairs} pairs, "
            f"but its interval ({_bound(name, metrics[name])}) includes zero: try more pairs."
        )
    if level := [name for name in named(Verdict.NONE_FOUND) if name not in leaning]:
        bounds = ", ".join(f"{_titles([name])} ({_bound(name, metrics[name])})" for name in level)
        lines.append(f"No difference was found in {bounds}.")
    return lines


def _way(metric: MetricComparison) -> Verdict | None:
    """The way in which every pair differs, if they agree."""
    pairs = zip(metric.a.values, metric.b.values, strict=True)
    differences = [b - a for a, b in pairs if a is not None and b is not None]
    if min(differences) > 0:
        return Verdict.HIGHER
    return Verdict.LOWER if max(differences) < 0 else None


def _titles(names: Sequence[str]) -> str:
    return ", ".join(map(quantity, names)).lower()


def _bound(name: str, metric: MetricComparison) -> str:
    if not metric.interval or metric.interval == (0, 0):
        return verdict(metric)
    low, high = (figure(name, end, signed=True) for end in metric.interval)
    return f"{low} to {high} {unit(name)}"


def alerts_text(comparison: Comparison) -> str:
    alerts, a, b = comparison.severe_alerts, comparison.a.name, comparison.b.name
    runs = len(comparison.pairs)
    sentences = [
        f"{ALERTS[kind].title}: a severe alert in {in_a} of {counted(runs, 'run')} of {a}, "
        f"and in {in_b} of {runs} of {b}."
        for kind, (in_a, in_b) in alerts.runs_by_kind.items()
    ]
    if alerts.interval and alerts.interval != (0, 0):
        low, high = (number(end, signed=True) for end in alerts.interval)
        sentences.append(
            f"Severe alerts per run differ by {number(alerts.difference, signed=True)} in {b} "
            f"(interval: {low} to {high})."
        )
    if unknown := [*alerts.a, *alerts.b].count(None):
        sentences.append(
            f"Severe alerts are unknown for {counted(unknown, 'run')} not all watched."
        )
    return " ".join(sentences) or f"No severe alert was raised in {counted(runs, 'pair')}."


def regressions(comparison: Comparison, *, chosen: bool) -> list[Checked]:
    """Unless the metrics were `chosen`, one that A never had is no part of the gate."""
    a, b, alerts = comparison.a, comparison.b, comparison.severe_alerts
    checks = [
        _no_worse(quantity(name), metric, WORSE[name], f"{difference(name, metric)} {unit(name)}")
        for name, metric in comparison.metrics.items()
        if name in WORSE and (chosen or metric.a.distribution["count"])
    ]
    severe = _no_worse("Severe alerts", alerts, Verdict.HIGHER, alerts_text(comparison))
    # A fault of its own in every run is worse, whatever other faults A has.
    always = (0, max(len(comparison.pairs), comparison.method.min_pairs))
    new_fault = always in alerts.runs_by_kind.values()
    checks.append(severe._replace(status=RuleStatus.FAILED) if new_fault else severe)
    status = RuleStatus.FAILED if b.failed > a.failed else RuleStatus.PASSED
    return [*checks, Checked(status, "No more runs fail", f"{b.failed} against {a.failed}")]


def _no_worse(
    title: str, compared: MetricComparison | AlertComparison, worse: Verdict, detail: str
) -> Checked:
    rule = f"{title}, not {worse}"
    if compared.interval is None:
        return Checked(RuleStatus.NOT_MEASURED, rule, f"{counted(compared.pairs, 'pair')} had it")
    if compared.verdict is worse:
        return Checked(RuleStatus.FAILED, rule, detail)
    a, b = (s.values if isinstance(s, SystemValues) else s for s in (compared.a, compared.b))
    if _far_above(b, a) if worse is Verdict.HIGHER else _far_above(a, b):
        advice = f"{worse} in every pair, but too uneven to be sure; try more pairs"
        return Checked(RuleStatus.NOT_MEASURED, rule, f"{detail}: {advice}")
    return Checked(RuleStatus.PASSED, rule, detail)


def _far_above(these: Sequence[float | None], those: Sequence[float | None]) -> bool:
    """An erratic system widens its own interval, which must not get it through the gate."""
    pairs = [(x, y) for x, y in zip(these, those, strict=True) if x is not None and y is not None]
    high, low = map(sum, zip(*pairs, strict=True))
    return all(x > y for x, y in pairs) and high > FAR_WORSE * low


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
