"""The Prometheus exporter. Values are read from the latest state at scrape time."""

import platform
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.alerts.facts import Alert, AlertKind
from monitor.config import Config
from monitor.facts import Fact
from monitor.mix.facts import Status, Transition
from monitor.serve.prometheus.series import DAEMON_COUNTERS, GAUGES, RUN_COUNTERS, Series
from monitor.serve.prometheus.tallies import AlertTally, PeakHold, Place, Totals
from monitor.serve.state import State
from monitor.taps import Tap
from monitor.words import printable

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
        self._totals = Totals[tuple[str, str]]()
        self._peaks = {tap: PeakHold(PEAK_HOLD_S) for tap in taps}
        self._true_peaks = {tap: PeakHold(PEAK_HOLD_S) for tap in taps}
        self._measured: set[int] = set()  # this run's transitions
        self._state: State | None = None
        self._lock = threading.Lock()  # so that no scrape adds one run's counts to the next one's

    def on_fact(self, fact: Fact) -> None:
        if isinstance(fact, Alert):
            self._alerts.hear(fact)
        elif isinstance(fact, Transition) and fact.status is Status.MEASURED:
            self._observe(fact)

    def on_state(self, state: State) -> None:
        self._alerts.see(state.alerts)
        now = time.monotonic()
        for tap, levels in state.taps.items():
            self._peaks[tap].update(levels.peak_dbfs, now)
            self._true_peaks[tap].update(levels.true_peak_dbtp, now)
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
        yield from self._alert_families()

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

    def _alert_families(self) -> Iterator[Metric]:
        labels = ["kind", "tap"]
        active = GaugeMetricFamily(f"{PREFIX}_alert_active", "1 during an alert.", labels=labels)
        raised = CounterMetricFamily(f"{PREFIX}_alerts", "Alerts raised.", labels=labels)
        for (kind, tap), is_active, count in self._alerts.read():
            place = [kind.value, tap.value if tap else ""]
            active.add_metric(place, is_active)
            raised.add_metric(place, count)
        yield from (active, raised)

    def _recent_peaks(self) -> Iterator[Series]:
        yield _held("recent_peak_dbfs", "sample peak", self._peaks)
        yield _held("recent_true_peak_dbtp", "true peak", self._true_peaks)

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
    yield AlertKind.SILENCE, Tap.MASTER
    yield from ((kind, None) for kind in TAPLESS)
    yield from ((kind, tap) for kind in PER_TAP for tap in taps)


def _held(name: str, what: str, holds: Mapping[Tap, PeakHold]) -> Series:
    levels = {tap.value: hold.level for tap, hold in holds.items()}
    return Series(name, f"The highest {what} of the last {PEAK_HOLD_S} s.", lambda _: levels, "tap")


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
