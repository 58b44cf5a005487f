"""One thread for one receiver, so that a dead one delays nobody else."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import Protocol

import structlog

from monitor.notify.message import Message

log = structlog.get_logger()

MAX_WAITING = 100
RETRY_WAITS_S = (1, 3, 9, 27, 60)


class NotDelivered(Exception):
    """The text is safe to log."""

    def __init__(self, cause: str, *, retry: bool = True) -> None:
        super().__init__(cause)
        self.retry = retry


class Receiver(Protocol):
    label: str
    """Its place in the config, which gives no secret away."""

    def deliver(self, message: Message) -> None:
        """May take long. Raises NotDelivered."""


class Counts:
    """By receiver. They outlive a reload."""

    def __init__(self) -> None:
        self.sent: Counter[str] = Counter()
        self.retried: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        self.dropped = 0


class Courier:
    """Delivers in order. When too many are waiting, the oldest goes."""

    def __init__(
        self, receiver: Receiver, counts: Counts, wanted: Callable[[Message], bool] = lambda _: True
    ) -> None:
        self.receiver = receiver
        self.retries = 0
        self.busy = False
        self.failing = False
        """The last attempt failed."""
        self._counts = counts
        self._wanted = wanted
        self._waiting: deque[Message] = deque(maxlen=MAX_WAITING)
        self._work_to_do = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="courier", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._waiting)

    def send(self, message: Message) -> None:
        with self._work_to_do:
            self._counts.dropped += len(self) == MAX_WAITING
            self._waiting.append(message)
            self.busy = True
            self._work_to_do.notify()

    def close(self) -> None:
        """What is waiting gets one more attempt."""
        with self._work_to_do:
            self._closing.set()
            self._work_to_do.notify()

    def join(self, seconds: float) -> None:
        self._thread.join(max(seconds, 0))

    def _work(self) -> None:
        while True:
            with self._work_to_do:
                self.busy = bool(self._waiting)
                self._work_to_do.wait_for(lambda: self._waiting or self._closing.is_set())
                if not self._waiting:
                    return
                message = self._waiting.popleft()
            self._deliver(message)

    def _deliver(self, message: Message) -> None:
        label = self.receiver.label
        about = {"receiver": label, "title": message.title}
        for attempt in range(self.retries + 1):
            if not self._wanted(message):
                return
            failure = attempt_delivery(self.receiver, message)
            self.failing = failure is not None
            if failure is None:
                self._counts.sent[label] += 1
                return
            if attempt == self.retries or not failure.retry or self._closing.is_set():
                log.error("a notification failed", **about, cause=str(failure), tries=attempt + 1)
                self._counts.failed[label] += 1
                return
            log.warning("a notification will be tried again", **about, cause=str(failure))
            self._counts.retried[label] += 1
            self._closing.wait(RETRY_WAITS_S[min(attempt, len(RETRY_WAITS_S) - 1)])


def attempt_delivery(receiver: Receiver, message: Message) -> NotDelivered | None:
    try:
        receiver.deliver(message)
    except NotDelivered as failure:
        return failure
    except Exception as error:  # only its type: the text may quote a URL
        return NotDelivered(type(error).__name__)
    return None
