"""The geometry of the report's drawings. The templates draw it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.model.alerts import ALERTS, AlertKind
from monitor.model.levels import to_lufs_array
from monitor.model.mix import BlendTrace, Transition
from monitor.model.taps import READINGS_PER_S, Readings
from monitor.model.words import duration
from monitor.report.coverage import NEEDS_NO_AUDIO, NEGLIGIBLE_S, interval_of, unwatched
from monitor.report.ranking import track_names
from monitor.report.result import Incident, Lack, Result, local_time, when
from monitor.report.verdict import OWNERS

# Places are percentages of a drawing's width and height, so that it fits any screen and paper.
FULL = 100
LOUDNESS_RANGE_LU = 60
COLUMNS = 500
MAX_TICKS = 6
TICK_STEPS_S = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 86_400)
BINS = 12
BLEND_RANGE_DB = 40
MIN_OFFSET_RANGE_MS = 25
LACKS = {
    Lack.MONITOR: "monitor down",
    Lack.AUDIO: "no audio",
    Lack.TAKEOVERS: "not watched",
}

Powers = NDArray[np.float32]


class Bar(NamedTuple):
    x: float
    width: float
    kind: str
    title: str
    label: str = ""
    link: str | None = None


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


class Plot(NamedTuple):
    title: str
    top: str
    bottom: str
    lines: dict[str, str]
    """SVG paths by their style."""


class BlendChart(NamedTuple):
    x: float
    width: float
    """Of the transition itself."""
    plots: list[Plot]


def master_powers(readings: Readings) -> Powers:
    """Momentary, but for just after the start or a gap, where its 400 ms are not yet full."""
    master = readings[:, 0]
    return np.where(np.isnan(master["momentary"]), master["power"], master["momentary"])


def timeline(
    result: Result,
    powers: Mapping[float, Powers],
    links: Mapping[tuple[str, float], str],
    start_s: float,
    end_s: float,
) -> TimelineChart:
    """`powers` are by their run's start, and `links` by an incident's kind and start."""
    scale, clock = FULL / max(end_s - start_s, 1e-9), result.run.clock

    def bars(spans: Iterable[tuple[float, float, str, str, str, str]]) -> list[Bar]:
        return [
            Bar(
                x := round((max(first, start_s) - start_s) * scale, 2),
                round((min(last, end_s) - start_s) * scale - x, 2),
                style,
                f"{when(clock, first)} {text}, {duration(last - first)}",
                label,
                links.get((kind, first)),
            )
            for first, last, style, text, label, kind in spans
            if first <= end_s and last >= start_s
        ]

    lacking = {
        lack: bars(
            (first, last, "gap", words, words, "")
            for first, last in unwatched(result, lack)
            if last - first >= NEGLIGIBLE_S
        )
        for lack, words in LACKS.items()
    }

    def gaps(*lacks: Lack) -> list[Bar]:
        return [bar for lack in (Lack.MONITOR, *lacks) for bar in lacking[lack]]

    def alerts(kind: AlertKind, own: Iterable[Incident]) -> list[Bar]:
        title = ALERTS[kind].title
        drawn = bars((*interval_of(result, a), a.severity, title, "", kind) for a in own)
        return drawn + (gaps() if kind in NEEDS_NO_AUDIO else gaps(Lack.AUDIO))

    owners = bars(
        (s.start_s, s.end_s, s.owner, f"{OWNERS[s.owner]} ({s.cause})", s.owner.upper(), "")
        for s in result.ownership
    )
    takeovers = bars(
        (t.start_s, t.start_s + t.held_s, "human", "takeover", "", "takeover")
        for t in result.takeovers
    )
    blends = bars(
        (b.start_s, b.end_s or b.start_s, "blend", track_names(b), "", "transition")
        for b in result.transitions
    )
    no_blends = result.metrics["transition_duration"].value is None
    lanes = {
        "Control": owners + gaps(),
        "Takeovers": takeovers + gaps(Lack.TAKEOVERS),
        "Transitions": [Bar(0, FULL, "gap", "Not watched", "not watched")]
        if no_blends
        else blends + gaps(Lack.AUDIO),
    }
    for kind in sorted(AlertKind, key=lambda kind: -ALERTS[kind].priority):
        own = [alert for alert in result.alerts if alert.kind is kind]
        if own or kind is AlertKind.SILENCE:
            lanes[ALERTS[kind].title] = alerts(kind, own)
    ticks = _ticks(result, start_s, end_s)
    return TimelineChart(ticks, _loudness(powers, start_s, end_s), gaps(Lack.AUDIO), lanes)


def blend_chart(blend: Transition, trace: BlendTrace) -> BlendChart:
    span_s = max(trace.step_s * (len(trace.level_from_db) - 1), 1e-9)
    plots = []
    for title, sides in (
        ("Level", (trace.level_from_db, trace.level_to_db)),
        ("Bass", (trace.bass_from_db, trace.bass_to_db)),
    ):
        if known := [db for side in sides for db in side if db is not None]:
            top = math.ceil(max(known))
            paths = (_line(side, top, top - BLEND_RANGE_DB) for side in sides)
            lines = dict(zip(("outgoing", "incoming"), paths, strict=True))
            plots.append(Plot(title, f"{top} dB", f"{top - BLEND_RANGE_DB} dB", lines))
    if offsets := [abs(ms) for ms in trace.beat_offset_ms if ms is not None]:
        reach = max(math.ceil(1.2 * max(offsets)), MIN_OFFSET_RANGE_MS)
        lines = {"zero": "M0,50H100", "incoming": _line(trace.beat_offset_ms, reach, -reach)}
        plots.append(Plot("Beat offset", f"{reach} ms late", f"{reach} ms early", lines))
    x = (blend.start_s - trace.start_s - trace.step_s / 2) / span_s * FULL
    return BlendChart(round(x, 1), round((blend.duration_s or 0) / span_s * FULL, 1), plots)


def _line(values: Sequence[float | None], top: float, bottom: float) -> str:
    """It breaks where a value is unknown."""
    step = FULL / max(len(values) - 1, 1)
    return "".join(
        f"{'M' if before is None else 'L'}{n * step:.1f},"
        f"{min((top - value) / (top - bottom), 1) * FULL:.1f}h0"
        for n, (before, value) in enumerate(pairwise([None, *values]))
        if value is not None
    )


def histogram(values: Sequence[float]) -> Histogram:
    low = min(0.0, *values)
    counts, edges = np.histogram(values, BINS, (low, max(*values, low + 1)))
    return Histogram(edges[0], edges[-1], counts.tolist())


def _ticks(result: Result, start_s: float, end_s: float) -> list[tuple[float, str]]:
    span_s, clock = end_s - start_s, result.run.clock
    step = next(
        (s for s in TICK_STEPS_S if span_s / s <= MAX_TICKS),
        math.ceil(span_s / MAX_TICKS / 86_400) * 86_400,
    )
    local = local_time(clock, start_s)
    shown_s = local.replace(tzinfo=UTC).timestamp() if local else start_s
    times = np.arange(start_s + -shown_s % step, end_s, step).tolist()
    # Half a second on, so that rounding cannot label a tick with the second before.
    form = "%a %d" if step >= 86_400 else "%H:%M" if step >= 60 else "%H:%M:%S"
    labels = (when(clock, t + 0.5, form) for t in times)
    return [
        (round((t - start_s) / span_s * FULL, 2), label)
        for t, label in zip(times, labels, strict=True)
    ]


def _loudness(powers: Mapping[float, Powers], start_s: float, end_s: float) -> str:
    columns = max(1, min(COLUMNS, int((end_s - start_s) * READINGS_PER_S)))
    times = np.linspace(start_s, end_s, columns + 1)
    extremes = np.full((2, columns), np.nan, np.float32)
    for offset_s, own in powers.items():
        edges = np.clip(((times - offset_s) * READINGS_PER_S).round().astype(int), 0, len(own))
        if len(held := np.flatnonzero(np.diff(edges))):
            for row, pick in zip(extremes, (np.fmin, np.fmax), strict=True):
                row[held] = pick(row[held], pick.reduceat(own[: edges[-1]], edges[held]))
    low, high = np.clip(-to_lufs_array(extremes) / LOUDNESS_RANGE_LU, 0, 1) * FULL
    x = np.linspace(0, FULL, columns + 1).round(2).tolist()
    path = []
    for unknown, group in groupby(range(columns), key=np.isnan(low).tolist().__getitem__):
        if not unknown:
            run = list(group)
            top = " ".join(f"{x[i]},{high[i]:.1f}" for i in run)
            bottom = " ".join(f"{x[i]},{low[i]:.1f}" for i in reversed(run))
            path.append(f"M{top} H{x[run[-1] + 1]} V{low[run[-1]]:.1f} L{bottom}Z")
    return "".join(path)
