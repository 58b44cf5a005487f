"""Two systems, metric by metric, over their paired runs."""

import math
from collections import Counter
from collections.abc import Sequence
from enum import auto
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

from monitor.experiment.pairing import (
    Attempt,
    LeftOut,
    Pair,
    Pairing,
    Reason,
    metric_differences,
    run_differences,
)
from monitor.model.alerts import AlertKind, Severity
from monitor.model.errors import InputError
from monitor.model.metric import Evidence, distribution
from monitor.model.schema import Choice, Record
from monitor.model.taps import Tap
from monitor.model.words import printable
from monitor.report.coverage import why_unwatched
from monitor.report.measures import MEASURES
from monitor.report.result import Result

ALPHA = 0.05
MIN_PAIRS = 5
"""With fewer, a count or a share often differs by the same amount in every pair by chance."""
RESAMPLES = 4000
RESAMPLES_AT_ONCE = 250


def paired_interval(
    differences: Sequence[float], seed: int, tests: int = 1
) -> tuple[float, float] | None:
    """A bootstrap interval for the mean, so wide that `tests` of them all hold 95% of the time.

    Resampling a few runs cannot reach the far tails, and understates the spread. So the percentile
    interval's arms are stretched from the normal quantile to Student's, at Bonferroni's level, and
    neither may be shorter than Student's own.
    """
    count = len(differences)
    if count < MIN_PAIRS:
        return None
    from scipy.special import stdtrit

    values = np.asarray(differences, np.float64)
    mean, rng = float(values.mean()), np.random.default_rng(seed)
    means = [
        rng.choice(values, (RESAMPLES_AT_ONCE, count)).mean(axis=1)
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE)
    ]
    low, high = np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2])
    student = stdtrit(count - 1, 1 - ALPHA / 2 / tests)
    stretch = math.sqrt(count / (count - 1)) * student / NormalDist().inv_cdf(1 - ALPHA / 2)
    least = student * values.std(ddof=1) / math.sqrt(count)
    below, above = (float(max(arm * stretch, least)) for arm in (mean - low, high - mean))
    return mean - below, mean + above


def sign_test(wins: int, losses: int) -> float | None:
    """The exact two-sided p of so uneven a split of fair coins. None with no coins."""
    count = wins + losses
    if not count:
        return None
    tail = sum(math.comb(count, k) for k in range(min(wins, losses) + 1))
    return float(min(1, 2 * tail / 2**count))


def least_signs(tests: int = 1) -> int:
    """The fewest pairs with which the sign test can find anything."""
    return math.ceil(math.log2(2 * tests / ALPHA))


FORMAT = 1
DIGITS = 9  # one clipped sample in an hour still shows
TOTALS = ("silence", "tempo_change")
MAX_LENGTH_RATIO = 1.05
MONITOR_TROUBLE = (AlertKind.STORAGE, AlertKind.ANALYSIS_FAILED)  # no fault of either system


class Verdict(Choice):
    """Where B stands against A. Whether that is better is for listeners to say."""

    HIGHER = auto()
    LOWER = auto()
    NONE_FOUND = auto()
    TOO_FEW_PAIRS = auto()
    NOT_MEASURED = auto()


class System(Record, frozen=True):
    name: str
    runs: int
    failed: int
    """Failed or killed."""


class PairedRuns(Record, frozen=True):
    scenario: str | None
    seed: int | None
    track_pool: str | None
    starting_conditions: str | None
    a: str
    b: str


class SystemValues(Record, frozen=True):
    values: list[float | None]
    """One for each pair of runs."""
    distribution: dict[str, float | None]
    """Over the pairs in which both have a value, or over its own values if there are none."""
    missing_runs: int
    missing_transitions: int | None
    evidence: list[Evidence]


class MetricComparison(Record, frozen=True):
    unit: str
    statistic: str
    definition: str | None
    version: int | None
    thresholds: dict[str, Any] | None
    a: SystemValues
    b: SystemValues
    pairs: int
    difference: float | None
    """The mean over the pairs of B less A."""
    interval: tuple[float, float] | None
    verdict: Verdict
    notes: list[str]


class AlertComparison(Record, frozen=True):
    """Severe alerts per run."""

    a: list[int | None]
    """One for each pair of runs. Unknown where a run has none, but was not all watched."""
    b: list[int | None]
    runs_by_kind: dict[AlertKind, tuple[int, int]]
    """How many of A's runs, and of B's, have a severe alert of that kind."""
    pairs: int
    difference: float | None
    interval: tuple[float, float] | None
    verdict: Verdict


class Method(Record, frozen=True):
    confidence: float
    metrics_tested: int
    resamples: int
    seed: int
    min_pairs: int


class Comparison(Record, frozen=True):
    format: int
    a: System
    b: System
    split: str | None
    filters: dict[str, Any]
    filtered_out: int
    analysis: dict[str, int] | None
    method: Method
    findings: list[str]
    metrics: dict[str, MetricComparison]
    severe_alerts: AlertComparison
    pairs: list[PairedRuns]
    left_out: list[LeftOut]


def compare(pairing: Pairing, names: Sequence[str], seed: int) -> Comparison:
    """Raises InputError, naming the differences, if the runs were not scored alike."""
    pairs = pairing.pairs
    _refuse_unfair(pairs, names)
    tested = sum(len(_differences(name, pairs)) >= MIN_PAIRS for name in names)
    metrics = {name: _metric(name, pairs, seed, tested) for name in names}
    failed = Counter(
        each.labels.system
        for each in pairing.left_out
        if each.reason in (Reason.FAILED, Reason.KILLED)
    )
    a, b = (System(name, pairing.runs[name], failed[name]) for name in pairing.systems)
    return Comparison(
        format=FORMAT,
        a=a,
        b=b,
        split=pairs[0].a.labels.split if pairs else None,
        filters=dict(pairing.filters),
        filtered_out=pairing.filtered_out,
        analysis=pairs[0].a.result.run.analysis if pairs else None,
        method=Method(1 - ALPHA, tested, RESAMPLES, seed, MIN_PAIRS),
        findings=[n for n in names if metrics[n].verdict in (Verdict.HIGHER, Verdict.LOWER)],
        metrics=metrics,
        severe_alerts=_alerts(pairs, seed, tested + 1),
        pairs=[_paired(pair) for pair in pairs],
        left_out=pairing.left_out,
    )


def _refuse_unfair(pairs: Sequence[Pair], names: Sequence[str]) -> None:
    overall = run_differences(pairs)
    by_metric = {name: metric_differences(name, pairs) for name in names}
    lines = overall + [line for found in by_metric.values() for line in found]
    if not lines:
        return
    advice = "Score them again with one version, one config and the same kinds of events"
    if not overall and not all(by_metric.values()):
        advice += ", or choose other metrics with --metric"
    listed = "".join(f"\n  {printable(line)}" for line in lines)
    raise InputError(f"these runs cannot be compared:{listed}\n{advice}.")


def _paired(pair: Pair) -> PairedRuns:
    labels = pair.a.labels
    ids = (attempt.result.run_id for attempt in pair)
    return PairedRuns(
        labels.scenario, labels.seed, labels.track_pool, labels.starting_conditions, *ids
    )


def _differences(name: str, pairs: Sequence[Pair]) -> dict[int, float]:
    """By the pair's place. Rounded, so that the last bit of a float is never a finding."""
    values = ((a.number(name), b.number(name)) for a, b in pairs)
    return {
        n: round(b - a, DIGITS) for n, (a, b) in enumerate(values) if not (a is None or b is None)
    }


def _metric(name: str, pairs: Sequence[Pair], seed: int, tested: int) -> MetricComparison:
    by_pair = _differences(name, pairs)
    differences = list(by_pair.values())
    interval = paired_interval(differences, seed, tested)
    interval = interval and (round(interval[0], DIGITS), round(interval[1], DIGITS))
    stated = pairs[0].a.result.metrics[name] if pairs else None
    return MetricComparison(
        unit=MEASURES[name].unit,
        statistic=MEASURES[name].statistic,
        definition=stated.definition if stated else None,
        version=stated.version if stated else None,
        thresholds=stated.thresholds if stated else None,
        a=_side(name, [pair.a for pair in pairs], list(by_pair)),
        b=_side(name, [pair.b for pair in pairs], list(by_pair)),
        pairs=len(differences),
        difference=round(fmean(differences), DIGITS) if differences else None,
        interval=interval,
        verdict=_verdict(interval) if differences else Verdict.NOT_MEASURED,
        notes=_notes(name, pairs),
    )


def _alerts(pairs: Sequence[Pair], seed: int, tested: int) -> AlertComparison:
    sides = [pair.a.result for pair in pairs], [pair.b.result for pair in pairs]
    a, b = (
        [len(_severe(run)) or (None if why_unwatched(run, None) else 0) for run in runs]
        for runs in sides
    )
    in_a, in_b = (Counter(kind for run in runs for kind in set(_severe(run))) for runs in sides)
    differences = [y - x for x, y in zip(a, b, strict=True) if x is not None and y is not None]
    interval = paired_interval(differences, seed, tested)
    return AlertComparison(
        a=a,
        b=b,
        runs_by_kind={kind: (in_a[kind], in_b[kind]) for kind in AlertKind if kind in in_a + in_b},
        pairs=len(differences),
        difference=fmean(differences) if differences else None,
        interval=interval,
        verdict=_verdict(interval) if differences else Verdict.NOT_MEASURED,
    )


def _severe(result: Result) -> list[AlertKind]:
    kinds = (alert.kind for alert in result.alerts if alert.severity is Severity.SEVERE)
    return [kind for kind in kinds if kind not in MONITOR_TROUBLE]


def _verdict(interval: tuple[float, float] | None) -> Verdict:
    if interval is None:
        return Verdict.TOO_FEW_PAIRS
    if interval[0] > 0:
        return Verdict.HIGHER
    return Verdict.LOWER if interval[1] < 0 else Verdict.NONE_FOUND


def _side(name: str, runs: Sequence[Attempt], complete: Sequence[int]) -> SystemValues:
    values = [run.number(name) for run in runs]
    known = {n: value for n, value in enumerate(values) if value is not None}
    field = MEASURES[name].per_transition
    blends = [blend for run in runs for blend in run.result.transitions]
    return SystemValues(
        values=values,
        distribution=distribution([known[n] for n in complete or known], DIGITS),
        missing_runs=len(values) - len(known),
        missing_transitions=sum(getattr(b, field) is None for b in blends) if field else None,
        evidence=sorted({runs[n].result.metrics[name].evidence for n in known}),
    )


def _notes(name: str, pairs: Sequence[Pair]) -> list[str]:
    notes = [
        reason for pair in pairs for run in pair if (reason := run.result.metrics[name].reason)
    ]
    lengths = (sorted(run.result.taps[Tap.MASTER].heard_s for run in pair) for pair in pairs)
    uneven = sum(longer > shorter * MAX_LENGTH_RATIO for shorter, longer in lengths)
    if uneven and name in TOTALS:
        notes.append(f"This is a total, and the runs differ in length in {uneven} of the pairs.")
    return list(dict.fromkeys(notes))
