"""The Prometheus exporter. Values are read from the latest state at scrape time."""

import platform
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import Generic, NamedTuple, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.model.alerts import PROGRAMME, Alert, AlertKind
from monitor.model.config import Config
from monitor.model.events import Owner
from monitor.model.facts import Fact
from monitor.model.mix import Transition, TransitionStatus
from monitor.model.taps import Tap
from monitor.model.words import printable
from monitor.outputs.state import PeakHold, State

# The Prometheus series that are read from the state. Their names are public API.

Values = float | None | Mapping[str, float | None]
"""One value, or one for each value of the series' label. None is unknown, and is left out."""


class Series(NamedTuple):
    name: str
    help: str
    read: Callable[[State], Values]
    label: str | None = None


def _per_tap(name: str, help: str, field: str) -> Series:
    def read(state: State) -> Values:
        return {tap.value: getattr(levels, field) for tap, levels in state.taps.items()}

    return Series(name, help, read, "tap")


def _per_port(name: str, help: str, field: str) -> Series:
    def read(state: State) -> Values:
        return {port: getattr(status, field) for port, status in state.control.ports.items()}

    return Series(name, help, read, "port")


def _last_transition(name: str, help: str, field: str, scale: float = 1) -> Series:
    def read(state: State) -> Values:
        return _scaled(getattr(state.mix.last_transition, field, None), scale)

    return Series(f"last_transition_{name}", f"{help}, for the last measured transition.", read)


def _scaled(value: float | None, scale: float) -> float | None:
    return None if value is None else value * scale


# The engine counts these from each run's start. The exporter adds the earlier runs.
RUN_COUNTERS = [
    Series(
        "takeovers",
        "Human takeovers, with any that were later withdrawn.",
        lambda s: (s.takeovers or 0) + s.control.withdrawn,
    ),
    Series(
        "withdrawn_takeovers",
        "Takeovers that proved to be a keep-alive's or a motor's doing.",
        lambda s: s.control.withdrawn,
    ),
    Series("handovers", "Planned handovers to a human.", lambda s: s.control.handovers),
    Series(
        "ai_controlled_seconds",
        "Time under the AI while a takeover could have been seen.",
        lambda s: s.control.ai_seconds,
    ),
    Series("audio_frames", "Frames of audio analysed.", lambda s: s.audio_frames),
    Series(
        "audio_missing_seconds", "Time with no audio.", lambda s: s.missing_frames / s.sample_rate
    ),
    Series("silent_seconds", "Unplanned silence on the master.", lambda s: s.silent_s),
    _per_tap("clipped_samples", "Samples at or above the ceiling.", "clipped_samples"),
    _per_tap("invalid_samples", "NaN or infinite samples.", "invalid_samples"),
    _per_port("port_messages", "MIDI or OSC messages.", "messages"),
    _per_port("port_malformed_messages", "MIDI or OSC that could not be read.", "malformed"),
    Series(
        "malformed_telemetry", "Telemetry that could not be read.", lambda s: s.malformed_telemetry
    ),
    Series("transitions", "Measured transitions.", lambda s: s.mix.totals.transitions),
    Series(
        "abandoned_transitions", "Transitions that were given up.", lambda s: s.mix.totals.abandoned
    ),
    Series(
        "beat_errors_over_threshold",
        "Transitions whose beat error was over the threshold.",
        lambda s: s.mix.totals.beat_errors_over_threshold,
    ),
    Series(
        "key_clashes", "Transitions between incompatible keys.", lambda s: s.mix.totals.key_clashes
    ),
    Series(
        "bass_overlap_seconds",
        "Time with two basses playing.",
        lambda s: s.mix.totals.bass_overlap_s,
    ),
    Series(
        "tempo_changes", "Tempo changes on an audible deck.", lambda s: s.mix.totals.tempo_changes
    ),
    Series(
        "rejected_evidence", "Declared evidence that was not used.", lambda s: s.mix.totals.rejected
    ),
    Series(
        "metric_failures",
        "Errors inside an analysis, which then goes missing.",
        lambda s: sum(s.mix.totals.failures.values()),
    ),
]

DAEMON_COUNTERS = [
    Series(
        "dropped_frames",
        "Frames lost while the device was open.",
        lambda s: s.health.dropped_frames,
    ),
    Series("underruns", "Overflows that the audio driver flagged.", lambda s: s.health.underruns),
    Series("dropped_midi_messages", "MIDI lost to a full queue.", lambda s: s.health.dropped_midi),
    Series("driver_restarts", "Restarts of a capture process.", lambda s: s.health.driver_restarts),
    Series("journal_errors", "Commits that the disk refused.", lambda s: s.health.journal_errors),
    Series(
        "lost_journal_entries",
        "Entries dropped because the disk was too far behind.",
        lambda s: s.health.lost_journal_entries,
    ),
    Series("dropped_clips", "Clips that were not kept.", lambda s: s.health.dropped_clips),
]

GAUGES = [
    Series("run_info", "1 for the run being written.", lambda s: {s.run_id: 1}, "run_id"),
    Series("sample_rate_hertz", "The run's sample rate.", lambda s: s.sample_rate),
    Series(
        "owner",
        "1 for whoever has the set.",
        lambda s: {owner.value: s.owner is owner for owner in Owner},
        "owner",
    ),
    Series("takeovers_watched", "1 while a takeover could be seen.", lambda s: s.control.watched),
    Series(
        "takeovers_configured",
        "1 if the config gives any way to see a takeover.",
        lambda s: s.takeovers is not None,
    ),
    Series(
        "planned_silence",
        "1 while silence is intended.",
        lambda s: s.planned_silence_until_s is not None,
    ),
    _per_port("port_connected", "1 while the port is there.", "connected"),
    _per_tap("peak_dbfs", "The latest sample peak.", "peak_dbfs"),
    _per_tap("true_peak_dbtp", "The latest true peak.", "true_peak_dbtp"),
    _per_tap("momentary_lufs", "Loudness over 400 ms.", "momentary_lufs"),
    _per_tap("short_term_lufs", "Loudness over 3 s.", "short_term_lufs"),
    _per_tap("integrated_lufs", "Gated loudness of the run.", "integrated_lufs"),
    _per_tap("loudness_range_lu", "Loudness range of the run.", "lra_lu"),
    _per_tap("low_band_dbfs", "Level of the bass.", "low_band_dbfs"),
    Series(
        "tempo_bpm",
        "A deck's tempo.",
        lambda s: {deck.value: state.bpm for deck, state in s.mix.decks.items()},
        "tap",
    ),
    Series(
        "beat_offset_seconds",
        "How late the incoming deck's beat is, during a transition.",
        lambda s: _scaled(s.beat_offset_ms, 1e-3),
    ),
    _last_transition("duration_seconds", "Duration", "duration_s"),
    _last_transition("beat_error_seconds", "Beat error", "beat_error_ms", 1e-3),
    _last_transition("phrase_error_beats", "Phrase error", "phrase_error_beats"),
    _last_transition("bass_overlap_seconds", "Bass overlap", "bass_overlap_s"),
    _last_transition("loudness_change_lu", "Loudness after less before", "loudness_change_lu"),
    _last_transition("harmonic_compatible", "1 if the keys fit", "harmonic_compatible"),
    Series(
        "lag_seconds",
        "How old the newest audio was when the loop got it.",
        lambda s: s.health.lag_s,
    ),
    Series(
        "recording_backlog_seconds",
        "Audio waiting to be written to the recording.",
        lambda s: s.health.recording_waiting_s,
    ),
    Series("state_timestamp_seconds", "When the loop last made progress.", lambda s: s.unix),
]


# What the exporter remembers between scrapes, and from one run to the next.

Key = TypeVar("Key")
Place = tuple[AlertKind, Tap | None]


class TotalsAcrossRuns(Generic[Key]):
    """Adds up counts that start again with each run. No total ever goes down."""

    def __init__(self) -> None:
        self.now: Mapping[Key, float] = {}
        self._earlier: Mapping[Key, float] = {}

    def next_run(self) -> None:
        self._earlier = self.now

    def update(self, counts: Mapping[Key, float]) -> None:
        totals = dict(self.now)
        for key, count in counts.items():
            # Prometheus would take the smallest dip for a restart, and count everything again.
            totals[key] = max(totals.get(key, 0), self._earlier.get(key, 0) + count)
        self.now = totals


class AlertTally:
    """Counts an alert when it becomes active, however often it is stated after that."""

    def __init__(self, places: Iterable[Place]) -> None:
        self._raised = Counter(dict.fromkeys(places, 0))
        self._active: set[tuple[AlertKind, Tap | None, str | None]] = set()
        self._lock = threading.Lock()

    def hear(self, alert: Alert) -> None:
        with self._lock:
            if not alert.active:
                self._active.discard(alert.subject)
            elif alert.subject not in self._active:
                self._active.add(alert.subject)
                self._raised[alert.kind, alert.tap] += 1

    def see(self, active: list[Alert]) -> None:
        """A state has the last word, in case an announcement was dropped."""
        for alert in active:
            self.hear(alert)
        with self._lock:
            self._active = {alert.subject for alert in active}

    def read(self) -> list[tuple[Place, bool, int]]:
        """For each place, whether an alert is active and how many were raised."""
        with self._lock:
            active = {(kind, tap) for kind, tap, _ in self._active}
            return [(place, place in active, count) for place, count in self._raised.items()]


# The exporter.

PREFIX = "setwatch"
BLOCK_BUCKETS_S = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
BEAT_ERROR_BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16)
DURATION_BUCKETS_S = (0, 4, 8, 16, 32, 64, 128)
PEAK_HOLD_S = 65  # Prometheus scrapes once a minute unless it is told otherwise
PER_TAP = (AlertKind.CLIPPING, AlertKind.FLAT_TOPS, AlertKind.DEAD_CHANNEL, AlertKind.AUDIO_LOST)
TAPLESS = (
    AlertKind.AUDIO_LOST,
    AlertKind.MIDI_LOST,
    AlertKind.AI_LOST,
    AlertKind.STORAGE,
    AlertKind.ANALYSIS_FAILED,
)


class Exporter(Collector):
    def __init__(self, config: Config) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(namespace=PREFIX, registry=self.registry)
        build = Info("build", "The software's versions.", namespace=PREFIX, registry=self.registry)
        build.info({"version": version("setwatch"), "python": platform.python_version()})
        self.block_seconds = self._histogram(
            "block_seconds", "Time that the engine took over a block of audio.", BLOCK_BUCKETS_S
        )
        self._beat_errors = self._histogram(
            "beat_error_seconds", "Beat error per transition.", BEAT_ERROR_BUCKETS_S
        )
        self._durations = self._histogram(
            "transition_duration_seconds", "Duration per transition.", DURATION_BUCKETS_S
        )
        self.queues: dict[str, Callable[[], float]] = {}
        """The depth of each queue outside the run."""
        self.drops: dict[str, Callable[[], float]] = {}
        """What each has dropped."""
        self.extras: list[Series] = []
        """Counters that other outputs keep."""
        self.gauges: list[Series] = []
        """And their gauges."""

        taps = (Tap.MASTER, *config.taps.decks)
        self._alerts = AlertTally(_places(taps))
        self._severe_alerts = AlertTally(_places(taps))
        self._totals = TotalsAcrossRuns[tuple[str, str]]()
        self._peaks = PeakHold(PEAK_HOLD_S)
        self._measured: set[int] = set()  # this run's transitions
        self._state: State | None = None
        self._lock = threading.Lock()  # so that no scrape adds one run's counts to the next one's

    def on_fact(self, fact: Fact) -> None:
        if isinstance(fact, Alert):
            self._alerts.hear(fact)
            if fact.severe:
                self._severe_alerts.hear(fact)
        elif isinstance(fact, Transition) and fact.status is TransitionStatus.MEASURED:
            self._observe(fact)

    def on_state(self, state: State) -> None:
        if not self._state or state.alerts is not self._state.alerts:
            self._alerts.see(state.alerts)
            self._severe_alerts.see([alert for alert in state.alerts if alert.severe])
        self._peaks.add(time.monotonic(), state.taps)
        with self._lock:
            if self._state and self._state.run_id != state.run_id:
                self._add_up()
                self._totals.next_run()
                self._measured.clear()
            self._state = state

    def collect(self) -> Iterator[Metric]:
        if (state := self._state) is None:
            return
        yield from self._run_counters()
        for series in (*DAEMON_COUNTERS, *self.extras, self._queue_drops()):
            yield _family(CounterMetricFamily, series, _samples(series, state))
        for series in (*GAUGES, *self.gauges, *self._recent_peaks(), self._queue_depths(state)):
            yield _family(GaugeMetricFamily, series, _samples(series, state))
        yield from self._alert_families(self._alerts, "alert", "an alert")
        yield from self._alert_families(self._severe_alerts, "severe_alert", "a severe alert")

    def _observe(self, transition: Transition) -> None:
        if transition.id in self._measured:
            return
        self._measured.add(transition.id)
        if transition.duration_s is not None:
            self._durations.observe(transition.duration_s)
        if transition.beat_error_ms is not None:
            self._beat_errors.observe(transition.beat_error_ms / 1000)

    def _add_up(self) -> Mapping[tuple[str, str], float]:
        """The totals over all runs, up to the latest state."""
        if state := self._state:
            self._totals.update(
                {
                    (series.name, label): count
                    for series in RUN_COUNTERS
                    for label, count in _samples(series, state)
                }
            )
        return self._totals.now

    def _run_counters(self) -> Iterator[Metric]:
        with self._lock:
            totals = self._add_up()
        samples: dict[str, list[tuple[str, float]]] = {series.name: [] for series in RUN_COUNTERS}
        for (name, label), total in totals.items():
            samples[name].append((label, total))
        for series in RUN_COUNTERS:
            yield _family(CounterMetricFamily, series, samples[series.name])

    def _alert_families(self, tally: AlertTally, name: str, what: str) -> Iterator[Metric]:
        labels = ["kind", "tap"]
        active = GaugeMetricFamily(f"{PREFIX}_{name}_active", f"1 during {what}.", labels=labels)
        raised = CounterMetricFamily(
            f"{PREFIX}_{name}s", f"Times {what} was raised.", labels=labels
        )
        for (kind, tap), is_active, count in tally.read():
            place = [kind.value, tap.value if tap else ""]
            active.add_metric(place, is_active)
            raised.add_metric(place, count)
        yield from (active, raised)

    def _recent_peaks(self) -> Iterator[Series]:
        yield self._held("peak_dbfs", "sample peak")
        yield self._held("true_peak_dbtp", "true peak")

    def _held(self, level: str, what: str) -> Series:
        peaks = {tap.value: peak for tap, peak in self._peaks.highest(level).items()}
        help = f"The highest {what} of the last {PEAK_HOLD_S} s."
        return Series(f"recent_{level}", help, lambda _: peaks, "tap")

    def _queue_depths(self, state: State) -> Series:
        depths = {name: read() for name, read in self.queues.items()}
        depths |= {"journal": state.health.journal_waiting}
        return Series("queue_depth", "Items waiting in a queue.", lambda _: depths, "queue")

    def _queue_drops(self) -> Series:
        drops = {name: read() for name, read in self.drops.items()}
        return Series("queue_drops", "Items that a full queue lost.", lambda _: drops, "queue")

    def _histogram(self, name: str, help: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(name, help, namespace=PREFIX, buckets=buckets, registry=self.registry)


def _places(taps: tuple[Tap, ...]) -> Iterator[Place]:
    """Wherever an alert can arise, since Prometheus cannot see a counter's first step."""
    yield from ((kind, Tap.MASTER) for kind in (AlertKind.SILENCE, *PROGRAMME))
    yield from ((kind, None) for kind in TAPLESS)
    yield from ((kind, tap) for kind in PER_TAP for tap in taps)


def _samples(series: Series, state: State) -> list[tuple[str, float]]:
    values = series.read(state)
    pairs = values.items() if isinstance(values, Mapping) else [("", values)]
    return [(label, float(value)) for label, value in pairs if value is not None]


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    series: Series,
    samples: list[tuple[str, float]],
) -> Metric:
    family = kind(f"{PREFIX}_{series.name}", series.help, labels=[series.label or ""])
    for label, value in samples:
        family.add_metric([printable(label)] if series.label else [], value)
    return family
