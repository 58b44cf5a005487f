"""The clipping and silence metrics, from a run's readings and facts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.meter.summary import DIGITS, ReadingStats, peak_dbfs
from monitor.model.alerts import Alert, AlertFact, AlertKind, Pause, PlannedWindow
from monitor.model.config import Config, DeckTap, Limiter
from monitor.model.metric import Evidence, Metric
from monitor.model.taps import Tap

CLIPPING_DEFINITION = (
    "The fraction of a tap's samples at or above the ceiling, and its highest sample. It shows "
    "overload best at a tap ahead of the limiter."
)
SILENCE_DEFINITION = (
    "The time for which the master is below the loudness threshold, in pauses of at least the "
    "stated length, less planned silence and gaps in capture."
)
NO_AUDIO = "No audio was heard on the master. Check the device and the tap's channels."


def clipping_metric(stats: ReadingStats, config: Config) -> Metric:
    taps = {
        tap.value: _tap_clipping(stats, index, len(columns)) | _placement(tap, config)
        for index, (tap, columns) in enumerate(stats.layout.columns.items())
    }
    master = taps[Tap.MASTER]
    heard = master["samples"] > 0
    return Metric(
        evidence=Evidence.MEASURED if heard else Evidence.UNAVAILABLE,
        value=master | {"taps": taps} if heard else None,
        units={"fraction": "share of samples", "peak_dbfs": "dBFS", "clipped_samples": "samples"},
        thresholds={"ceiling_dbfs": config.clipping.ceiling_dbfs},
        eligible={"samples": master["samples"]},
        exclusions={"invalid_samples": int(stats.totals["invalid"][0])},
        missing={"gap_s": stats.gap_s},
        definition=CLIPPING_DEFINITION,
        reason=None if heard else NO_AUDIO,
    )


def _tap_clipping(stats: ReadingStats, tap: int, channels: int) -> dict[str, Any]:
    samples = int(stats.totals["frames"][tap]) * channels
    clipped = int(stats.totals["clipped"][tap])
    return {
        "fraction": clipped / samples if samples else None,
        "peak_dbfs": peak_dbfs(stats, tap),
        "clipped_samples": clipped,
        "samples": samples,
    }


def _placement(tap: Tap, config: Config) -> dict[str, Any]:
    wired = config.taps.wired
    wiring = wired.get(tap)
    placement: dict[str, Any] = {"limiter": (wiring.limiter if wiring else Limiter.UNKNOWN).value}
    if isinstance(wiring, DeckTap):
        placement["fader"] = wiring.fader.value
    if tap is Tap.MASTER:
        placement["sum_of_decks"] = bool(wired) and wiring is None
    return placement


def silence_metric(
    facts: Sequence[AlertFact], stats: ReadingStats, config: Config, duration_s: float
) -> Metric:
    # A later statement of a pause or a window replaces the earlier one.
    pauses = {
        fact.start_s: (fact.start_s, duration_s if fact.end_s is None else fact.end_s)
        for fact in facts
        if isinstance(fact, Pause)
    }
    windows = {
        (fact.producer, fact.source, fact.start_s): (fact.start_s, fact.end_s)
        for fact in facts
        if isinstance(fact, PlannedWindow)
    }
    alerts = {f.start_s for f in facts if isinstance(f, Alert) and f.kind is AlertKind.SILENCE}
    dropped = sum(fact.dropped for fact in facts if isinstance(fact, PlannedWindow))

    # Cut the run at every edge, so that each piece is wholly in or out of each span.
    paused, planned = (np.array([*spans.values()]).reshape(-1, 2) for spans in (pauses, windows))
    edges = np.unique(np.r_[0, duration_s, paused.ravel(), planned.ravel()])
    heard_s = np.diff(stats.heard_by(edges, duration_s))
    in_pause, in_plan = _covered(edges[:-1], paused), _covered(edges[:-1], planned)
    silent_by = np.r_[0, np.cumsum(heard_s * (in_pause & ~in_plan))]
    lengths = np.diff(silent_by[edges.searchsorted(paused)]).ravel().round(DIGITS)

    heard, planned_s = float(heard_s.sum()), float(heard_s[in_plan].sum())
    value = {
        "seconds": round(float(silent_by[-1]), DIGITS),
        "pauses": int(np.count_nonzero(lengths)),
        "longest_s": float(lengths.max(initial=0)),
        "alerts": len(alerts),
    }
    return Metric(
        evidence=Evidence.MEASURED if heard else Evidence.UNAVAILABLE,
        value=value if heard else None,
        units={"seconds": "s", "pauses": "count", "longest_s": "s", "alerts": "count"},
        thresholds={
            "below_lufs": config.silence.below_lufs,
            "hold_s": config.silence.hold_s,
            "min_pause_s": config.silence.min_pause_s,
        },
        eligible={"seconds": round(max(heard - planned_s, 0.0), DIGITS)},
        exclusions={"planned_s": round(planned_s, DIGITS)},
        missing={"gap_s": round(max(duration_s - heard, 0.0), DIGITS)}
        | ({"dropped_windows": dropped} if dropped else {}),
        definition=SILENCE_DEFINITION,
        reason=None if heard else NO_AUDIO,
    )


def _covered(times: NDArray[np.float64], spans: NDArray[np.float64]) -> NDArray[np.bool_]:
    begun, ended = (np.sort(edge).searchsorted(times, "right") for edge in spans.T)
    return np.asarray(begun > ended)
