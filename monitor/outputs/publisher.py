"""Publishes and logs facts once they are on the disk, or have waited for it long enough."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import msgspec
import structlog
import zmq
from msgspec.structs import replace

from monitor.model.alerts import ALERTS, Alert, Severity
from monitor.model.facts import Fact
from monitor.model.mix import MetricFailed, Rejected, Transition, TransitionStatus
from monitor.model.ownership import Cause, OwnerChange
from monitor.outputs.state import State

log = structlog.get_logger()

DISK_PATIENCE_S = 0.02
MAX_WAITING = 10_000
TOPICS: dict[type, str] = {Alert: "alert", OwnerChange: "ownership", Transition: "transition"}


class Output(Protocol):
    """Called in order, on the publisher's thread or the loop's. It must not wait for anything.

    It hears of an alert twice, at its raising and its recovery, however many runs that spans.
    """

    def on_fact(self, fact: Fact) -> None: ...

    def on_state(self, state: State) -> None: ...


AwaitCommit = Callable[[float], bool]
"""Waits at most so many seconds, and says if the facts are on the disk."""


class Publisher:
    """A state queues behind any facts, so that none shows a fact before it is announced."""

    def __init__(
        self, publisher: "zmq.Socket[bytes]", outputs: Sequence[Output], displays: Sequence[Output]
    ) -> None:
        """Only the `displays` are told of a state in which just the time and the levels are new."""
        self.dropped = 0
        self.undurable = 0
        self._added = self._done = 0  # each has one writer
        self._publisher = publisher
        self._outputs, self._displays = (*outputs, *displays), displays
        self._sent: Counter[str] = Counter()
        self._active: dict[object, Severity] = {}
        self._waiting: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="publisher", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def __len__(self) -> int:
        return self._waiting.qsize()

    def announce(self, run_id: str, facts: Sequence[Fact], await_commit: AwaitCommit) -> None:
        deadline = time.monotonic() + DISK_PATIENCE_S
        self._add(partial(self._announce, run_id, facts, await_commit, deadline))

    def publish(self, state: State, *, only_levels: bool = False) -> None:
        outputs = self._displays if only_levels else self._outputs
        if self._done == self._added:
            self._publish(state, outputs)  # waking the thread would cost more than this
        else:
            self._add(partial(self._publish, state, outputs))

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(timeout=2)

    def _add(self, job: Callable[[], None]) -> None:
        if len(self) < MAX_WAITING:
            self._added += 1
            self._waiting.put(job)
        else:
            self.dropped += 1

    def _work(self) -> None:
        while (job := self._waiting.get()) is not None:
            job()
            self._done += 1
        self._publisher.close()

    def _publish(self, state: State, outputs: Sequence[Output]) -> None:
        state = replace(state, **self._numbers("state"))
        self._send("state", state)
        _tell(outputs, "on_state", state)

    def _announce(
        self, run_id: str, facts: Sequence[Fact], await_commit: AwaitCommit, deadline: float
    ) -> None:
        durable = await_commit(deadline - time.monotonic())
        for fact in facts:
            if topic := TOPICS.get(type(fact)):
                self.undurable += not durable
                heading = {"run_id": run_id, **self._numbers(topic), "durable": durable}
                self._send(topic, heading | message_of(fact))
            if not (isinstance(fact, Alert) and self._is_restated(fact)):
                _tell(self._outputs, "on_fact", fact)

    def _is_restated(self, alert: Alert) -> bool:
        """Turning severe is news."""
        before = self._active.pop(alert.subject, None)
        if alert.active:
            self._active[alert.subject] = alert.severity
        return alert.active and before is alert.severity

    def _numbers(self, topic: str) -> dict[str, int]:
        self._sent[topic] += 1
        return {"seq": self._sent.total(), "topic_seq": self._sent[topic]}

    def _send(self, topic: str, body: object) -> None:
        # A publisher never blocks. `send_multipart` would cost more than the rest of a state.
        payload = msgspec.json.encode(body)
        self._publisher.send(topic.encode(), zmq.SNDMORE)
        self._publisher.send(payload)


def _tell(outputs: Sequence[Output], method: str, item: Fact | State) -> None:
    for output in outputs:
        try:
            getattr(output, method)(item)
        except Exception:  # a bug in one output must not silence the others
            log.exception("an output failed", output=type(output).__name__)


def message_of(fact: Fact) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(fact)
    del fields["fact"]
    if isinstance(fact, Alert):
        fields |= {"t": fact.t, "active": fact.active}
    return fields


TRANSITION_FIELDS = (
    "from",
    "to",
    "start_s",
    "duration_s",
    "beat_error_ms",
    "phrase_error_beats",
    "bass_overlap_s",
    "loudness_change_lu",
    "harmonic_compatible",
)


class FactLogger:
    def __init__(self) -> None:
        self._error: str | None = None

    def on_fact(self, fact: Fact) -> None:
        match fact:
            case Alert(end_s=None):
                fields = _known(
                    fact, "kind", "severity", "owner", "tap", "port", "start_s", "detail"
                )
                write = log.warning if fact.severe else log.info
                write("alert", **fields, remedy=ALERTS[fact.kind].remedy)
            case Alert(end_s=float(end_s)):
                fields = _known(fact, "kind", "tap", "port")
                log.info("recovered", **fields, duration_s=round(end_s - fact.start_s, 2))
            case OwnerChange(cause=Cause.TAKEOVER):
                log.warning("takeover", **_known(fact))
            case OwnerChange():
                log.info("owner", **_known(fact))
            case Transition(status=status) if status is not TransitionStatus.MERGED:
                log.info(f"transition {status}", **_known(fact, *TRANSITION_FIELDS))
            case Rejected():
                log.warning("declared evidence is not used", **_known(fact))
            case MetricFailed():
                log.error("a metric failed, and is missing", **_known(fact))

    def on_state(self, state: State) -> None:
        if state.mix.error not in (None, self._error):
            log.error("a part of the live state failed, and is blank", error=state.mix.error)
        self._error = state.mix.error


def _known(fact: Fact, *names: str) -> dict[str, Any]:
    fields = message_of(fact)
    return {
        name: round(value, 3) if isinstance(value, float) else value
        for name in names or fields
        if (value := fields[name]) is not None
    }
