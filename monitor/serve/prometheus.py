"""The Prometheus exporter. Values are read from the latest state at scrape time."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.alerts.facts import Alert, AlertKind
from monitor.config import Config
from monitor.facts import Fact
from monitor.mix.facts import Status, Transition
from monitor.serve.series import DAEMON_COUNTERS, GAUGES, RUN_COUNTERS, Series
from monitor.serve.state import State
from monitor.taps import Tap

PREFIX = "setwatch"
BLOCK_BUCKETS_S = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
BEAT_ERROR_BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16)
DURATION_BUCKETS_S = (0, 4, 8, 16, 32, 64, 128)
PER_TAP = (AlertKind.CLIPPING, AlertKind.FLAT_TOPS, AlertKind.DEAD_CHANNEL)

Earlier = Counter[tuple[str, str]]


class Exporter(Collector):
    def __init__(self, config: Config) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(namespace=PREFIX, registry=self.registry)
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
        self._raised = Counter(dict.fromkeys(_subjects(config), 0))
        # One tuple, so that a scrape never sees a new run beside the totals from before it.
        self._view: tuple[State, Earlier] | None = None

    def on_fact(self, fact: Fact) -> None:
        if isinstance(fact, Alert) and fact.active and fact.raised_s >= 0:
            self._raised[fact.kind, fact.tap] += 1
        elif isinstance(fact, Transition) and fact.status is Status.MEASURED:
            if fact.duration_s is not None:
                self._durations.observe(fact.duration_s)
            if fact.beat_error_ms is not None:
                self._beat_errors.observe(fact.beat_error_ms / 1000)

    def on_state(self, state: State) -> None:
        last, earlier = self._view or (state, Earlier())
        if last.run_id != state.run_id:
            earlier = earlier.copy()
            for series in RUN_COUNTERS:
                for label, value in _samples(series, last):
                    earlier[series.name, label] += value  # type: ignore[assignment]
        self._view = state, earlier

    def collect(self) -> Iterator[Metric]:
        if self._view is None:
            return
        state, earlier = self._view
        for series in (*RUN_COUNTERS, *DAEMON_COUNTERS, *self.extras):
            yield _family(CounterMetricFamily, series, state, earlier)
        for series in (*GAUGES, *self.gauges):
            yield _family(GaugeMetricFamily, series, state, earlier)
        yield from self._alerts(state)
        yield from self._queues(state, earlier)

    def _alerts(self, state: State) -> Iterator[Metric]:
        labels = ["kind", "tap"]
        active = GaugeMetricFamily(f"{PREFIX}_alert_active", "1 during an alert.", labels=labels)
        raised = CounterMetricFamily(f"{PREFIX}_alerts", "Alerts raised.", labels=labels)
        now = {(alert.kind, alert.tap) for alert in state.alerts}
        for (kind, tap), count in list(self._raised.items()):
            active.add_metric([kind, tap or ""], (kind, tap) in now)
            raised.add_metric([kind, tap or ""], count)
        yield from (active, raised)

    def _queues(self, state: State, earlier: Earlier) -> Iterator[Metric]:
        depths = {name: read() for name, read in self.queues.items()}
        depths |= {"journal": state.health.journal_waiting}
        drops = {name: read() for name, read in self.drops.items()}
        depth = Series("queue_depth", "Items waiting in a queue.", lambda _: depths, "queue")
        dropped = Series("queue_drops", "Items that a full queue lost.", lambda _: drops, "queue")
        yield _family(GaugeMetricFamily, depth, state, earlier)
        yield _family(CounterMetricFamily, dropped, state, earlier)

    def _histogram(self, name: str, help: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(name, help, namespace=PREFIX, buckets=buckets, registry=self.registry)


def _subjects(config: Config) -> Iterator[tuple[AlertKind, Tap | None]]:
    for kind in AlertKind:
        if kind in PER_TAP:
            yield from ((kind, tap) for tap in (Tap.MASTER, *config.taps.decks))
        else:
            yield kind, Tap.MASTER if kind is AlertKind.SILENCE else None


def _samples(series: Series, state: State) -> list[tuple[str, float]]:
    values = series.read(state)
    pairs = values.items() if isinstance(values, Mapping) else [("", values)]
    return [(label, float(value)) for label, value in pairs if value is not None]


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    series: Series,
    state: State,
    earlier: Earlier,
) -> Metric:
    family = kind(f"{PREFIX}_{series.name}", series.help, labels=[series.label or ""])
    for label, value in _samples(series, state):
        family.add_metric([label] if series.label else [], value + earlier[series.name, label])
    return family
