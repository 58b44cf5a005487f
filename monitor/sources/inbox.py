"""Where live events wait for the loop. Any thread may add to it, and none ever waits."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from monitor.model.event_json import parse_live_event
from monitor.model.events import Osc, OwnerDeclared, Track, TransitionDeclared, Transport
from monitor.model.inputs import Input
from monitor.model.taps import Tap

log = structlog.get_logger()

MAX_AGE_S = 600
MAX_AHEAD_S = 2
# Each lane has its own allowance, so that a flood in one cannot crowd out a takeover.
BYTES_PER_S = 300_000
BURST_S = 5
EVENT_COST_BYTES = 200
MAX_WAITING = 20_000
LOG_REFUSALS_EVERY_S = 5


class EventRefused(Exception):
    """The message is for the sender."""


class Overloaded(EventRefused):
    pass


class ReceivedEvent(NamedTuple):
    event: Input
    true_at: float
    """On the monotonic clock."""
    arrived_at: float


class Inbox:
    def __init__(self, decks: Collection[Tap]) -> None:
        self.accepted = 0
        self.refused = Counter({"invalid": 0, "overload": 0})
        self._decks = decks
        self.waiting: deque[ReceivedEvent] = deque()
        self._paid_until: dict[object, float] = {}
        self._closed = False
        self._logged_at = float("-inf")
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.waiting)

    def submit(self, text: bytes) -> None:
        """Take one event as JSON, or raise Refused."""
        now, unix = time.monotonic(), time.time()
        try:
            event = parse_live_event(text, self._decks)
            age_s = 0 if event.at is None else unix - event.at
            if not -MAX_AHEAD_S <= age_s <= MAX_AGE_S:
                raise ValueError(
                    f"`at` is {abs(age_s):.1f} s in the {'past' if age_s > 0 else 'future'}; "
                    "give Unix time in seconds, from a clock that agrees with the monitor's"
                )
        except ValueError as error:
            raise self.refuse(str(error)) from error
        self._admit(ReceivedEvent(event, now - age_s, now), len(text))

    def submit_osc(self, event: Osc, size: int) -> None:
        now = time.monotonic()
        self._admit(ReceivedEvent(event, now, now), size)

    def put(self, event: Input) -> None:
        """Add an input that the daemon made itself."""
        now = time.monotonic()
        self.waiting.append(ReceivedEvent(event, now, now))

    def refuse(self, cause: str, kind: type[EventRefused] = EventRefused) -> EventRefused:
        with self._lock:
            self.refused["overload" if kind is Overloaded else "invalid"] += 1
            if time.monotonic() - self._logged_at >= LOG_REFUSALS_EVERY_S:
                self._logged_at = time.monotonic()
                log.warning("event refused", cause=cause[:300], so_far=self.refused.total())
        return kind(cause[:300])

    def drain(self, time_at: Callable[[float], float]) -> list[Input]:
        """The waiting events, stamped. `time_at` turns monotonic time into the run's."""
        events = []
        for _ in range(len(self.waiting)):
            event, true_at, arrived_at = self.waiting.popleft()
            if not isinstance(event, Track | Transport | TransitionDeclared):
                true_at = min(true_at, arrived_at)  # only a playhead can be known in advance
            events.append(replace(event, t=time_at(true_at), on_arrival=event.at is None))
        return events

    def close(self) -> None:
        """Refuse all that comes from now on, as nobody would read it."""
        self._closed = True

    def _admit(self, arrival: ReceivedEvent, size: int) -> None:
        if self._closed:
            raise self.refuse("setwatch is stopping", Overloaded)
        lane, now = _lane(arrival.event), arrival.arrived_at
        owed_until = max(now, self._paid_until.get(lane, now))
        if owed_until - now > BURST_S or len(self.waiting) >= MAX_WAITING:
            raise self.refuse("too many events of this type; send under 1000 a second", Overloaded)
        self._paid_until[lane] = owed_until + max(size, EVENT_COST_BYTES) / BYTES_PER_S
        self.accepted += 1
        self.waiting.append(arrival)


def _lane(event: Input) -> object:
    if isinstance(event, Osc):
        return Osc, event.port
    return (OwnerDeclared, event.owner) if isinstance(event, OwnerDeclared) else type(event)
