"""The result of a run, computed from its journal and from nothing else."""

import contextlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone
from enum import auto
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from blake3 import blake3
from msgspec.structs import replace

from monitor.alerts.owners import Owners
from monitor.alerts.summary import clipping_metric, silence_metric
from monitor.meter.summary import ReadingStats, TapResult, summarise_taps
from monitor.model import words
from monitor.model.alerts import Alert, AlertFact, AlertKind, Pause, PlannedWindow, Severity
from monitor.model.config import Config, Labels
from monitor.model.events import DAY_S, Owner, Producer
from monitor.model.facts import ANALYSIS, Fact, metric_version, parts_of
from monitor.model.guard import Guard
from monitor.model.metric import Evidence, Metric
from monitor.model.mix import MetricFailed, MixFact, MixMetric, Transition, TransitionStatus
from monitor.model.ownership import Note, OwnershipFact, Watch
from monitor.model.schema import Choice, Record
from monitor.model.taps import READINGS_PER_S, Tap
from monitor.ownership.summary import Span, Takeover, ownership_spans, takeover_metric, takeovers
from monitor.report.intervals import Interval, union
from monitor.report.measures import MEASURES
from monitor.store.format import FORMAT_VERSION, RESULT, Anchor, Clip, Origin
from monitor.store.run import Run, RunStatus, read_notes
from monitor.transitions.summary import mix_metrics, plays, sum_peak_dbfs, transitions
from monitor.transitions.titles import with_titles

TOLERANCE = timedelta(seconds=0.5)
LAST_READING_S = 0.1


class ClockReading(Record, frozen=True):
    t: float
    local: datetime


def clock_readings(anchors: Iterable[Anchor]) -> list[ClockReading]:
    """Only the anchors that the ones before do not predict."""
    readings: list[ClockReading] = []
    for anchor in anchors:
        zone = timezone(timedelta(minutes=round(anchor.utc_offset_s / 60)))  # as RFC 3339 allows
        local = datetime.fromtimestamp(anchor.unix, zone)
        expected = local_time(readings, anchor.t)
        if not expected or abs(local - expected) > TOLERANCE or expected.tzinfo != zone:
            readings.append(ClockReading(anchor.t, local))
    return readings


def local_time(clock: Sequence[ClockReading], t: float) -> datetime | None:
    if not clock:
        return None
    reading = clock[max(0, bisect_right(clock, t, key=lambda each: each.t) - 1)]
    return reading.local + timedelta(seconds=t - reading.t)


def when(clock: Sequence[ClockReading], t: float, form: str | None = None) -> str:
    """The time of day or, for a file, the time into it."""
    local = local_time(clock, t)
    if local is None:
        return words.clock(t)
    days = clock[-1].t >= DAY_S / 2  # its last run may last a day more
    return local.strftime(form or "%a %d, " * days + "%H:%M:%S")


class Incident(Record, frozen=True):
    """An alert from its start to its end."""

    kind: AlertKind
    tap: Tap | None
    start_s: float
    raised_s: float
    end_s: float | None
    port: str | None
    detail: str | None
    severity: Severity
    owner: Owner
    """Who had the set when the fault began."""


class TracklistEntry(Record, frozen=True):
    """One play. Music that is not in the pool has no path."""

    path: str | None
    title: str | None
    start_s: float
    end_s: float | None
    position_s: float | None
    """Where in the track it started."""
    rate: float | None
    """At its start."""
    key_lock: bool | None
    deck: Tap
    other_paths: tuple[str, ...] = ()
    """Versions of the track that sound the same in all that was played."""


class Lack(Choice):
    AUDIO = auto()
    TAKEOVERS = auto()
    MONITOR = auto()


class Unwatched(Record, frozen=True):
    lack: Lack
    start_s: float
    end_s: float


class Closed(Record, frozen=True):
    """Time outside the opening hours. It may go on after the run has ended."""

    start_s: float
    end_s: float


class Performance(Record, frozen=True):
    audio_s: float
    wall_s: float
    times_real_time: float | None
    underruns: int
    dropped_frames: int
    machine: dict[str, Any]


class RunDetails(Record, frozen=True):
    format: int
    status: RunStatus
    failure: str | None
    cut_short: str | None
    """Why it, or the run that it replays, ended early: `killed`, or the failure."""
    ended_silent_s: float
    created_at: str
    clock: list[ClockReading]
    """The booth's clock at the start and after each jump. Empty for a file."""
    duration_s: float
    sample_rate: int
    labels: Labels
    origin: Origin
    hashes: dict[str, str]
    analysis: dict[str, int]
    software: dict[str, str]
    reloads_s: list[float]
    lost_entries: int
    notes: int


class Result(Record, frozen=True):
    run_id: str
    taps: dict[Tap, TapResult]
    sum_peak_dbfs: float | None
    """The peak of the decks' sum, before the master's clamp or limiter."""
    alerts: list[Incident]
    ownership: list[Span]
    takeovers: list[Takeover]
    transitions: list[Transition]
    abandoned: list[Transition]
    unwatched: list[Unwatched]
    closed: list[Closed]
    tracklist: list[TracklistEntry]
    """Empty unless the run was given the music."""
    metrics: dict[str, Metric]
    clips: list[Clip]
    performance: Performance
    run: RunDetails

    def left_out(self) -> str | None:
        """What was asked for, and is not in it. One run is all there."""
        return None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])


def compute_result(run: Run) -> Result:
    stats = ReadingStats(run.layout, run.readings())
    facts = _Sorted(run.facts())
    notes = read_notes(run.folder)
    duration_s = run.progress.duration_s
    alerts = list(map(Owners(facts.ownership).name, _latest_statements(facts.audio)))
    blends = transitions(facts.mix)
    windows = [(t.outgoing, t.incoming, t.start_s, t.end_s) for t in blends]

    metrics = _metrics(run, run.config, facts, stats, notes)
    reloads = run.reloads()
    for reload in reloads:
        for name, later in _metrics(run, reload.config, facts, stats, notes).items():
            metrics[name] = _with_change(metrics[name], later, reload.t)

    return Result(
        run_id=run.header.run_id,
        taps=summarise_taps(stats),
        sum_peak_dbfs=sum_peak_dbfs(facts.mix),
        alerts=[msgspec.convert(alert, Incident, from_attributes=True) for alert in alerts],
        ownership=ownership_spans(facts.ownership, duration_s),
        takeovers=takeovers(facts.ownership, duration_s, alerts, windows, notes),
        transitions=blends,
        tracklist=msgspec.convert(
            with_titles(plays(facts.mix), facts.mix), list[TracklistEntry], from_attributes=True
        ),
        abandoned=transitions(facts.mix, TransitionStatus.ABANDONED),
        unwatched=_unwatched(run, stats, facts.ownership),
        closed=_closed(facts.audio),
        metrics=metrics,
        clips=run.clips(),
        performance=_performance(run),
        run=_details(run, facts, [reload.t for reload in reloads], len(notes)),
    )


class _Sorted:
    """The facts, by the part of the engine that summarises them."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self.audio = [fact for fact in facts if isinstance(fact, AlertFact)]
        self.ownership = [fact for fact in facts if isinstance(fact, OwnershipFact)]
        self.mix = [fact for fact in facts if isinstance(fact, MixFact)]


def _metrics(
    run: Run, config: Config, facts: _Sorted, stats: ReadingStats, notes: Sequence[Note]
) -> dict[str, Metric]:
    duration_s = run.progress.duration_s
    metrics: dict[str, Metric] = {}

    def failed(what: str, error: str) -> None:
        """A night's alerts must not be lost to a bug in one summary."""
        for name in [what] if what in MEASURES else MixMetric:
            metrics[str(name)] = Metric(
                evidence=Evidence.UNAVAILABLE,
                value=None,
                units={},
                thresholds={},
                eligible={},
                exclusions={},
                missing={},
                definition="",
                reason=_bug(f"summing up {what}", error),
            )

    attempt = Guard(failed).attempt
    found = {
        "clipping": attempt("clipping", clipping_metric, stats, config),
        "silence": attempt("silence", silence_metric, facts.audio, stats, config, duration_s),
        "human_takeover": attempt(
            "human_takeover", takeover_metric, facts.ownership, duration_s, config, notes
        ),
    }
    metrics |= {name: metric for name, metric in found.items() if metric}
    metrics |= attempt("the mix metrics", mix_metrics, facts.mix, stats, config) or {}
    for failure in (fact for fact in facts.mix if isinstance(fact, MetricFailed)):
        reason = _bug(failure.metric, failure.error)
        for name, metric in metrics.items():
            if failure.metric in parts_of(name):
                metrics[name] = replace(
                    metric, evidence=Evidence.UNAVAILABLE, value=None, reason=reason
                )
    return {
        name: replace(metrics[name], version=metric_version(name, run.header.analysis))
        for name in MEASURES
    }


def _bug(where: str, error: str) -> str:
    return f"A bug in {where} stopped it ({error}); please report that."


def _with_change(metric: Metric, later: Metric, t: float) -> Metric:
    """A metric whose thresholds were reloaded says so, and then compares with no other run."""
    changes = metric.thresholds.get("changes", [])
    in_force = changes[-1]["thresholds"] if changes else metric.thresholds
    if later.thresholds == in_force:
        return metric
    change = {"t": t, "thresholds": later.thresholds}
    return replace(metric, thresholds=metric.thresholds | {"changes": [*changes, change]})


def _latest_statements(facts: Iterable[Fact]) -> list[Alert]:
    latest = {(fact.subject, fact.raised_s): fact for fact in facts if isinstance(fact, Alert)}
    return sorted(latest.values(), key=lambda a: (a.start_s, a.kind, a.tap or "", a.port or ""))


def _unwatched(run: Run, stats: ReadingStats, facts: Sequence[OwnershipFact]) -> list[Unwatched]:
    rate = run.layout.rate
    lost = [(first / rate, (first + frames) / rate) for first, frames in run.gaps]
    if stats.totals["invalid"][0]:
        lost += _unusable(stats, run.progress.duration_s)
    found = [Unwatched(Lack.AUDIO, *span) for span in union(lost)]
    changes = [(0.0, False), *((f.t, f.watched) for f in facts if isinstance(f, Watch))]
    for (start_s, watched), (end_s, _) in pairwise([*changes, (run.progress.duration_s, True)]):
        if not watched and end_s > max(start_s, 0):
            found.append(Unwatched(Lack.TAKEOVERS, max(start_s, 0), end_s))
    return found


def _closed(facts: Sequence[AlertFact]) -> list[Closed]:
    windows = (f for f in facts if isinstance(f, PlannedWindow) and f.producer is Producer.HOURS)
    ends_s = {window.start_s: window.end_s for window in windows}  # the last statement holds
    return [
        Closed(max(start, 0), end) for start, end in union(ends_s.items()) if end > max(start, 0)
    ]


def _unusable(stats: ReadingStats, duration_s: float) -> list[Interval]:
    """The master's readings that were mostly lost. Samples that are NaN leave no gap to go by."""
    edges = np.arange(int(duration_s * READINGS_PER_S) + 1) / READINGS_PER_S
    lost = np.diff(stats.heard_by(edges, duration_s)) < 0.5 / READINGS_PER_S
    return list(zip(edges[:-1][lost].tolist(), edges[1:][lost].tolist(), strict=True))


def _ended_silent_s(facts: Sequence[Fact], duration_s: float) -> float:
    pause = next((fact for fact in reversed(facts) if isinstance(fact, Pause)), None)
    ongoing = pause and (pause.end_s is None or pause.end_s >= duration_s - LAST_READING_S)
    return round(duration_s - pause.start_s, 3) if pause and ongoing else 0.0


def _performance(run: Run) -> Performance:
    progress = run.progress
    audio_s = run.heard_frames / run.layout.rate
    return Performance(
        audio_s=audio_s,
        wall_s=round(progress.wall_s, 3),
        times_real_time=round(audio_s / progress.wall_s, 2) if progress.wall_s else None,
        underruns=progress.underruns,
        dropped_frames=progress.dropped_frames,
        machine=run.header.machine,
    )


def _details(run: Run, facts: _Sorted, reloads_s: list[float], notes: int) -> RunDetails:
    config_hash = blake3(msgspec.json.encode(run.config)).hexdigest()
    return RunDetails(
        format=FORMAT_VERSION,
        status=run.status,
        failure=run.ending.failure if run.ending else None,
        cut_short=run.cut_short,
        ended_silent_s=_ended_silent_s(facts.audio, run.progress.duration_s),
        created_at=run.header.created_at,
        clock=clock_readings(run.anchors),
        duration_s=run.progress.duration_s,
        sample_rate=run.layout.rate,
        labels=run.config.labels,
        origin=run.header.origin,
        hashes={"config": config_hash} | (run.ending.hashes if run.ending else {}),
        analysis=run.header.analysis,
        software=run.header.software,
        reloads_s=reloads_s,
        lost_entries=run.progress.lost_entries,
        notes=notes,
    )


# A finished run keeps its result beside its journal, so that a thousand runs list quickly.

CHECKSUM = "result.checksum"
"""Of the stored result and of the version that wrote it, which alone may reuse it."""


def store_result(folder: Path) -> Result:
    with Run(folder) as run:
        result = compute_result(run)
    if result.run.status is not RunStatus.RUNNING:
        with contextlib.suppress(OSError):  # the journal is the record; this is only a copy
            data = msgspec.json.encode(result)
            (folder / RESULT).write_bytes(data)
            (folder / CHECKSUM).write_bytes(_checksum(data))
    return result


def load_result(folder: Path) -> Result:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        data = (folder / RESULT).read_bytes()
        if (folder / CHECKSUM).read_bytes() == _checksum(data):
            result = msgspec.json.decode(data, type=Result)
            if result.run.notes == len(read_notes(folder)):
                return result
    return store_result(folder)


def _checksum(data: bytes) -> bytes:
    return blake3(msgspec.json.encode([_version(), ANALYSIS]) + data).hexdigest().encode()


@cache
def _version() -> str:
    return version("setwatch")
