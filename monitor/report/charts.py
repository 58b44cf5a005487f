"""The geometry of the report's timeline and histograms. The templates draw it."""

import math
from collections.abc import Sequence
from datetime import UTC
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.model.alerts import ALERTS
from monitor.model.levels import to_lufs_array
from monitor.model.taps import READINGS_PER_S, Readings
from monitor.model.words import duration, number
from monitor.report.result import Result, local_time, when
from monitor.report.verdict import OWNERS, lasted_s

WIDTH = 1000
LOUDNESS_HEIGHT = 100
LOUDNESS_RANGE_LU = 60
COLUMNS = 500
MAX_TICKS = 9
TICK_STEPS_S = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 86_400)
BINS = 12

Powers = NDArray[np.float32]


class Bar(NamedTuple):
    x: float
    width: float
    kind: str
    title: str
    label: str = ""


class TimelineChart(NamedTuple):
    ticks: list[tuple[float, str]]
    loudness: str
    """An SVG path round the quietest and the loudest of each column."""
    gaps: list[Bar]
    lanes: dict[str, list[Bar]]


class Histogram(NamedTuple):
    low: float
    high: float
    counts: list[int]


def master_powers(readings: Readings) -> Powers:
    """Momentary, but for just after the start or a gap, where its 400 ms are not yet full."""
    master = readings[:, 0]
    return np.where(np.isnan(master["momentary"]), master["power"], master["momentary"])


def timeline(result: Result, powers: Powers, start_s: float, end_s: float) -> TimelineChart:
    scale, clock = WIDTH / max(end_s - start_s, 1e-9), result.run.clock

    def bars(spans: Sequence[tuple[float, float, str, str, str]]) -> list[Bar]:
        return [
            Bar(
                x := round((max(first, start_s) - start_s) * scale, 1),
                round((min(last, end_s) - start_s) * scale - x, 1),
                kind,
                f"{when(clock, first)} {text}, {duration(last - first)}",
                label,
            )
            for first, last, kind, text, label in spans
            if first <= end_s and last >= start_s
        ]

    lanes = {
        "Control": [
            (s.start_s, s.end_s, s.owner.value, f"{OWNERS[s.owner]} ({s.cause})", s.owner.upper())
            for s in result.ownership
        ],
        "Takeovers": [
            (t.start_s, t.start_s + t.held_s, "human", f"takeover {t.number}", "")
            for t in result.takeovers
        ],
        "Transitions": [
            (
                blend.start_s,
                blend.end_s or blend.start_s,
                "blend",
                f"{blend.outgoing} to {blend.incoming}, beat error "
                f"{number(blend.beat_error_ms, unit='ms')}",
                "",
            )
            for blend in result.transitions
        ],
    }
    for alert in result.alerts:
        title, last = ALERTS[alert.kind].title, alert.start_s + lasted_s(result, alert)
        kind = "alert" if ALERTS[alert.kind].notifies else "notice"
        lanes.setdefault(title, []).append((alert.start_s, last, kind, title, ""))
    first, last_reading = round(start_s * READINGS_PER_S), math.ceil(end_s * READINGS_PER_S)
    path, gaps = _loudness(powers[first:last_reading])
    drawn = {name: bars(spans) for name, spans in lanes.items()}
    return TimelineChart(_ticks(result, start_s, end_s), path, gaps, drawn)


def histogram(values: Sequence[float]) -> Histogram:
    low = min(0.0, *values)
    counts, edges = np.histogram(values, BINS, (low, max(*values, low + 1)))
    return Histogram(edges[0], edges[-1], counts.tolist())


def _ticks(result: Result, start_s: float, end_s: float) -> list[tuple[float, str]]:
    span_s, clock = end_s - start_s, result.run.clock
    step = next((s for s in TICK_STEPS_S if span_s / s <= MAX_TICKS), math.ceil(span_s / MAX_TICKS))
    local = local_time(clock, start_s)
    shown_s = local.replace(tzinfo=UTC).timestamp() if local else start_s
    times = np.arange(start_s + -shown_s % step, end_s, step).tolist()
    # Half a second on, so that rounding cannot label a tick with the second before.
    labels = (when(clock, t + 0.5) for t in times)
    return [
        (round((t - start_s) / span_s * WIDTH, 1), label[:-3] if local and step >= 60 else label)
        for t, label in zip(times, labels, strict=True)
    ]


def _loudness(powers: Powers) -> tuple[str, list[Bar]]:
    if not len(powers):
        return "", []
    starts = np.unique(np.linspace(0, len(powers), COLUMNS, endpoint=False).astype(int))
    edges = (np.append(starts, len(powers)) * WIDTH / len(powers)).round(1).tolist()
    low, high = (
        np.clip(-to_lufs_array(pick.reduceat(powers, starts)) / LOUDNESS_RANGE_LU, 0, 1)
        * LOUDNESS_HEIGHT
        for pick in (np.fmin, np.fmax)
    )
    path, gaps = [], []
    for unknown, group in groupby(range(len(starts)), key=np.isnan(low).tolist().__getitem__):
        run = list(group)
        left, right = edges[run[0]], edges[run[-1] + 1]
        if unknown:
            gaps.append(Bar(left, right - left, "gap", "No audio"))
            continue
        top = " ".join(f"{edges[i]},{high[i]:.1f}" for i in run)
        bottom = " ".join(f"{edges[i]},{low[i]:.1f}" for i in reversed(run))
        path.append(f"M{top} H{right} V{low[run[-1]]:.1f} L{bottom}Z")
    return "".join(path), gaps
