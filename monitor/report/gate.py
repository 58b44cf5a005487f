"""Rules such as `beat_error.p95<=20`, and whether a result meets them."""

import difflib
import operator
import re
from collections.abc import Callable
from enum import auto
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import fields

from monitor.meter.summary import TapResult
from monitor.model.alerts import AlertKind, Severity
from monitor.model.errors import InputError
from monitor.model.metric import distribution
from monitor.model.mix import MissingReason, MixMetric, Transition
from monitor.model.schema import Choice
from monitor.model.taps import Tap
from monitor.model.words import duration, printable
from monitor.report.coverage import NEGLIGIBLE_S, faults, why_unwatched
from monitor.report.measures import MEASURES
from monitor.report.result import Result

RULE = re.compile(
    r"([\w.]{1,100})\s*(<=|>=|==|!=|<|>|=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
)
OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
STATISTICS = tuple(distribution([]))
NUMBERS = {
    "beat_error": (*STATISTICS, "share_over_threshold", "share_bars_apart", "anchors"),
    "phrase_error": STATISTICS,
    "clipping": ("fraction", "peak_dbfs", "clipped_samples", "samples"),
    "bass_overlap": (*STATISTICS, "total_s"),
    "silence": ("seconds", "pauses", "longest_s", "alerts"),
    "energy_continuity": (*STATISTICS, "median_abs_lu", "max_dip_lu"),
    "harmonic_compatibility": ("count", "compatible", "share_compatible"),
    "tempo_change": (*STATISTICS, "max_change_bpm", "max_bpm_per_s"),
    "transition_duration": (*STATISTICS, "median_frames", "cuts"),
    "human_takeover": (
        *("count", "ai_minutes", "per_ai_minute"),
        *("on_unknown_controls", "held_s", "contested_s"),
    ),
}
"""Listed, since a metric that was not measured has no value to show that a rule is misspelt."""
TOTALS = ("count", "anchors", "compatible", "cuts", "total_s")
"""Those that add up over the transitions."""


class RuleStatus(Choice):
    PASSED = auto()
    FAILED = auto()
    NOT_MEASURED = auto()


class Checked(NamedTuple):
    status: RuleStatus
    rule: str
    detail: str

    def __str__(self) -> str:
        return printable(f"{self.status.replace('_', ' '):14}{self.rule}: {self.detail}")


class Quantity(NamedTuple):
    value: float | None
    remark: str = ""
    partial: bool = False
    """A part of it is missing, so it can fail a rule but never pass one."""


class GateRule(NamedTuple):
    name: str
    relation: str
    limit: float

    def check(self, result: Result) -> Checked:
        found = _quantities()[self.name](result)
        rule = f"{self.name} {self.relation} {self.limit:g}"
        if found.value is None:
            return Checked(RuleStatus.NOT_MEASURED, rule, found.remark or "it has no value")
        detail = f"it is {found.value:g}" + f" ({found.remark})" * bool(found.remark)
        if not OPERATORS[self.relation](found.value, self.limit):
            return Checked(RuleStatus.FAILED, rule, detail)
        return Checked(
            RuleStatus.NOT_MEASURED if found.partial else RuleStatus.PASSED, rule, detail
        )


def parse_rule(text: str) -> GateRule:
    parts = RULE.fullmatch(text.strip().lower())
    if not parts:
        raise InputError(
            f"--require {text[:200]!r}: write a name, a comparison and a number, in quotes, "
            "such as 'beat_error.p95<=20'"
        )
    if parts[1] not in _quantities():
        close = difflib.get_close_matches(parts[1], _quantities())
        advice = f"try {', '.join(close or ('alerts.severe', *MEASURES))}"
        raise InputError(f"--require: nothing is called {parts[1]}; {advice}")
    return GateRule(parts[1], parts[2], float(parts[3]))


@cache
def _quantities() -> dict[str, Callable[[Result], Quantity]]:
    found: dict[str, Callable[[Result], Quantity]] = {}
    for name, measure in MEASURES.items():
        found[name] = partial(_metric, name, measure.key)
        found |= {f"{name}.{key}": partial(_metric, name, key) for key in NUMBERS[name]}
    for kind in (None, *AlertKind):
        for severity in (None, *Severity):
            name = ".".join(filter(None, ("alerts", kind, severity)))
            found[name] = partial(_alerts, kind, severity)
    for field in _numeric_fields(Transition):
        found |= {f"transitions.{field}.{s}": partial(_transitions, field, s) for s in STATISTICS}
    for field in _numeric_fields(TapResult):
        found |= {f"taps.{tap}.{field}": partial(_tap, tap, field) for tap in Tap}
    return found


def _numeric_fields(record: type[Transition | TapResult]) -> list[str]:
    return [
        each.name for each in fields(record) if each.type in (float, int, float | None, int | None)
    ]


def _metric(name: str, key: str, result: Result) -> Quantity:
    metric = result.metrics[name]
    if metric.value is None or not any(metric.eligible.values()):
        return Quantity(None, metric.reason or "there was nothing to measure")
    value = metric.value.get(key)
    if not MEASURES[name].per_transition:
        unseen = why_unwatched(result, name)
        return Quantity(value, unseen or "", partial=bool(unseen))
    found = _of_transitions(result, key, value, metric.value["count"])
    reasons = {each.missing.get(MixMetric(name)) for each in result.transitions}
    if key == "total_s" and reasons - {None, MissingReason.CUT}:  # a cut has none to add
        return found._replace(partial=True)
    return found


def _transitions(field: str, statistic: str, result: Result) -> Quantity:
    values = [value for each in result.transitions if (value := getattr(each, field)) is not None]
    return _of_transitions(result, statistic, distribution(values)[statistic], len(values))


def _of_transitions(result: Result, key: str, value: float | None, count: int) -> Quantity:
    unseen = (
        why_unwatched(result, MixMetric.TRANSITION_DURATION) if key in TOTALS else result.left_out()
    )
    remark = unseen or f"measured on {count} of {len(result.transitions)} transitions"
    return Quantity(value if count else None, remark, partial=bool(unseen))


def _alerts(kind: AlertKind | None, severity: Severity | None, result: Result) -> Quantity:
    count = sum(kind in (None, a.kind) and severity in (None, a.severity) for a in faults(result))
    unseen = why_unwatched(result, kind)
    return Quantity(count, unseen or "", partial=bool(unseen))


def _tap(tap: Tap, field: str, result: Result) -> Quantity:
    levels = result.taps.get(tap)
    if levels is None or not levels.heard_s:
        return Quantity(None, f"nothing was heard from {tap}")
    unseen = why_unwatched(result, "clipping")  # levels lack what it lacks
    if (lost_s := result.taps[Tap.MASTER].heard_s - levels.heard_s) >= NEGLIGIBLE_S:
        unseen = unseen or f"{tap} had no audio for {duration(lost_s)}"
    return Quantity(getattr(levels, field), unseen or "", partial=bool(unseen))
