"""Two systems, metric by metric, over their paired runs."""

from collections import Counter
from collections.abc import Sequence
from enum import auto
from statistics import fmean
from typing import Any

from monitor.errors import InputError
from monitor.evaluate.measures import MEASURES
from monitor.experiment.attempts import Attempt
from monitor.experiment.fairness import metric_differences, run_differences
from monitor.experiment.pairing import LeftOut, Pair, Pairing, Reason
from monitor.experiment.statistics import ALPHA, MIN_PAIRS, RESAMPLES, paired_interval
from monitor.metric import Evidence, distribution
from monitor.schema import Choice, Record
from monitor.words import printable

FORMAT = 1
DIGITS = 9  # one clipped sample in an hour still shows
TOTALS = ("silence", "tempo_change")
MAX_LENGTH_RATIO = 1.05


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


class Side(Record, frozen=True):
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
    a: Side
    b: Side
    pairs: int
    difference: float | None
    """The mean over the pairs of B less A."""
    interval: tuple[float, float] | None
    verdict: Verdict
    notes: list[str]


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


def _verdict(interval: tuple[float, float] | None) -> Verdict:
    if interval is None:
        return Verdict.TOO_FEW_PAIRS
    if interval[0] > 0:
        return Verdict.HIGHER
    return Verdict.LOWER if interval[1] < 0 else Verdict.NONE_FOUND


def _side(name: str, runs: Sequence[Attempt], complete: Sequence[int]) -> Side:
    values = [run.number(name) for run in runs]
    known = {n: value for n, value in enumerate(values) if value is not None}
    field = MEASURES[name].per_transition
    blends = [blend for run in runs for blend in run.result.transitions]
    return Side(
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
    lengths = (sorted(run.result.performance.audio_s for run in pair) for pair in pairs)
    uneven = sum(longer > shorter * MAX_LENGTH_RATIO for shorter, longer in lengths)
    if uneven and name in TOTALS:
        notes.append(f"This is a total, and the runs differ in length in {uneven} of the pairs.")
    return list(dict.fromkeys(notes))
