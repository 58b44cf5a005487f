"""The shape that all ten metrics share, and the arithmetic that several need."""

from collections.abc import Iterable, Sequence
from enum import auto
from typing import Any

import numpy as np

from monitor.model.schema import Choice, Record


class Evidence(Choice):
    MEASURED = auto()
    DECLARED = auto()
    RECOGNISED = auto()
    ESTIMATED = auto()
    MIXED = auto()
    UNAVAILABLE = auto()


class Metric(Record, frozen=True, kw_only=True):
    evidence: Evidence
    value: dict[str, Any] | None
    units: dict[str, str]
    thresholds: dict[str, Any]
    eligible: dict[str, float]
    exclusions: dict[str, float]
    missing: dict[str, float]
    definition: str
    """The definition in a sentence or two, as reports show it."""
    version: int = 1
    """Goes up whenever the same input could give another value."""
    reason: str | None = None
    """For an unavailable metric, what would make it available."""


def joint_evidence(evidence: Iterable[Evidence]) -> Evidence:
    """Of a value that rests on several answers. With none, it is unavailable."""
    kinds = set(evidence)
    return Evidence.MIXED if len(kinds) > 1 else next(iter(kinds), Evidence.UNAVAILABLE)


def distribution(values: Sequence[float], digits: int = 3) -> dict[str, float | None]:
    """The count and the usual quantiles. With no values, the quantiles are unknown."""
    shares = {"min": 0, "p25": 25, "median": 50, "p75": 75, "p95": 95, "max": 100}
    if not len(values):
        return {"count": 0, "mean": None} | dict.fromkeys(shares)
    quantiles = np.percentile(values, list(shares.values())).round(digits).tolist()
    mean = round(float(np.mean(values)), digits)
    return {"count": len(values), "mean": mean} | dict(zip(shares, quantiles, strict=True))
