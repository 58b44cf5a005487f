"""The result of a run, computed from its journal and from nothing else."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from monitor.alerts.facts import Alert, AlertFact, AlertKind
from monitor.alerts.summary import clipping_metric, silence_metric
from monitor.config import Config
from monitor.config.runs import Labels
from monitor.control.facts import ControlFact, Note
from monitor.control.summary import Span, Takeover, ownership_spans, takeover_metric, takeovers
from monitor.dsp.digest import Digest
from monitor.dsp.summary import TapResult, summarise_taps
from monitor.evaluate.local_time import ClockReading, clock_readings
from monitor.evaluate.measures import MEASURES
from monitor.facts import Fact, metric_version, parts_of
from monitor.metric import Evidence, Metric
from monitor.mix.facts import MetricFailed, MixFact, Transition
from monitor.mix.summary import mix_metrics, sum_peak_dbfs, transitions
from monitor.schema import Record
from monitor.store.format import FORMAT_VERSION, Clip, Origin
from monitor.store.notes import read_notes
from monitor.store.run import Run, Status
from monitor.taps import Tap


class Incident(Record, frozen=True):
    """An alert from its start to its end."""

    kind: AlertKind
    tap: Tap | None
    start_s: float
    raised_s: float
    end_s: float | None
    port: str | None
    detail: str | None


class Performance(Record, frozen=True):
    audio_s: float
    wall_s: float
    times_real_time: float | None
    underruns: int
    dropped_frames: int
    machine: dict[str, Any]


class Provenance(Record, frozen=True):
    format: int
    status: Status
    failure: str | None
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
    metrics: dict[str, Metric]
    clips: list[Clip]
    performance: Performance
    run: Provenance


def compute_result(run: Run) -> Result:
    digest = Digest(run.layout, run.readings())
    facts = _Sorted(run.facts())
    notes = read_notes(run.folder)
    duration_s = run.progress.duration_s
    alerts = _latest_statements(facts.audio)
    blends = transitions(facts.mix)
    windows = [(t.outgoing, t.incoming, t.start_s, t.end_s) for t in blends]

    metrics = _metrics(run, run.config, facts, digest, notes)
    reloads = run.reloads()
    for reload in reloads:
        for name, later in _metrics(run, reload.config, facts, digest, notes).items():
            metrics[name] = _with_change(metrics[name], later, reload.t)

    return Result(
        run_id=run.header.run_id,
        taps=summarise_taps(digest),
        sum_peak_dbfs=sum_peak_dbfs(facts.mix),
        alerts=[msgspec.convert(alert, Incident, from_attributes=True) for alert in alerts],
        ownership=ownership_spans(facts.control, duration_s),
        takeovers=takeovers(facts.control, duration_s, alerts, windows, notes),
        transitions=blends,
        metrics=metrics,
        clips=run.clips(),
        performance=_performance(run),
        run=_provenance(run, [reload.t for reload in reloads], len(notes)),
    )


class _Sorted:
    """The facts, by the part of the engine that summarises them."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self.audio = [fact for fact in facts if isinstance(fact, AlertFact)]
        self.control = [fact for fact in facts if isinstance(fact, ControlFact)]
        self.mix = [fact for fact in facts if isinstance(fact, MixFact)]


def _metrics(
    run: Run, config: Config, facts: _Sorted, digest: Digest, notes: Sequence[Note]
) -> dict[str, Metric]:
    duration_s = run.progress.duration_s
    metrics = mix_metrics(facts.mix, digest, config) | {
        "clipping": clipping_metric(digest, config),
        "silence": silence_metric(facts.audio, digest, config, duration_s),
        "human_takeover": takeover_metric(facts.control, duration_s, config, notes),
    }
    for failure in (fact for fact in facts.mix if isinstance(fact, MetricFailed)):
        reason = f"A bug in {failure.metric} stopped it ({failure.error}); please report that."
        for name, metric in metrics.items():
            if failure.metric in parts_of(name):
                metrics[name] = replace(
                    metric, evidence=Evidence.UNAVAILABLE, value=None, reason=reason
                )
    return {
        name: replace(metrics[name], version=metric_version(name, run.header.analysis))
        for name in MEASURES
    }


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


def _provenance(run: Run, reloads_s: list[float], notes: int) -> Provenance:
    config_hash = blake3(msgspec.json.encode(run.config)).hexdigest()
    return Provenance(
        format=FORMAT_VERSION,
        status=run.status,
        failure=run.ending.failure if run.ending else None,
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
