"""The latest state and the recent past, as the booth page shows them, for other threads."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from monitor.alerts.episodes import MAX_WINDOWS
from monitor.model.alerts import ALERTS, SWITCHED_OFF, Alert, PlannedWindow, urgency
from monitor.model.config import Config
from monitor.model.events import Owner
from monitor.model.facts import Fact
from monitor.model.ownership import Cause, OwnerChange
from monitor.model.taps import Tap
from monitor.outputs.notify.notifier import ActiveAlert, Notifier
from monitor.outputs.notify.policy import booth_name, is_minor_for_now
from monitor.outputs.state import PeakHold, State
from monitor.outputs.web.tonight import LISTED

SECONDS = 600
PRIORITIES = {text.title: text.priority for text in ALERTS.values()}


class Second(msgspec.Struct, array_like=True):
    """It is dated on the daemon's own clock, which a new run does not set back."""

    at: int
    lufs: float | None = None
    owner: Owner = Owner.NONE
    alert: str | None = None
    """The title of the most urgent."""
    blend: bool = False
    planned: bool = False
    takeover: bool = False
    severe: bool = False


class RecentSeconds:
    """Its clock starts at 0, with the first state."""

    def __init__(self) -> None:
        self.past: deque[Second] = deque(maxlen=SECONDS)
        self.present = Second(0)

    def see(self, state: State, at: float) -> None:
        second = self.second(at)
        second.owner = state.owner
        second.blend |= state.mix.transition is not None
        second.planned |= state.planned_silence_until_s is not None
        master = state.taps.get(Tap.MASTER)
        lufs = master.momentary_lufs if master else None
        if lufs is not None and (second.lufs is None or lufs > second.lufs):
            second.lufs = round(lufs, 1)
        for alert in state.alerts:
            self.mark(alert, at)

    def mark(self, alert: Alert, at: float) -> None:
        if is_minor_for_now(alert):  # a hot master would fill the timeline
            return
        second, kind = self.second(at), alert.kind
        if second.alert is None or ALERTS[kind].priority > PRIORITIES[second.alert]:
            second.alert, second.severe = ALERTS[kind].title, alert.severe

    def give_back(self, owner: Owner, since: float) -> None:
        """Undo a takeover that was withdrawn."""
        for second in (*self.past, self.present):
            if second.at >= int(since):
                second.owner, second.takeover = owner, False

    def second(self, at: float) -> Second:
        if int(at) != self.present.at:
            self.past.append(self.present)
            self.present = Second(int(at), owner=self.present.owner)
        return self.present


PEAK_HOLD_S = 3.0
ENDING_S = 0.2  # a window that was just ended may reach a little past the audio


class EncodedState(NamedTuple):
    """Encoded once, for every page."""

    frame: bytes
    """The present, and the timeline's last two seconds."""
    second: int
    revision: int
    """Goes up when the history changes other than by growing a second."""


class PageState:
    state: State

    def __init__(self, config: Config, notifier: Notifier) -> None:
        self.config = config
        self.on_news: Callable[[], None] = lambda: None
        self._notifier = notifier
        self._lock = threading.Lock()
        self._started: float | None = None
        self._state_at = 0.0
        self._timeline = RecentSeconds()
        self._peaks = PeakHold(PEAK_HOLD_S)
        self._news = 0
        self._revision = 0
        self._owner_since: float | None = None
        self._last_owner_since: float | None = None
        self._changed_at = 0.0
        self._planned_until: dict[str | None, float] = {}

    def on_fact(self, fact: Fact) -> None:
        now = self._now()
        with self._lock:
            self._news += isinstance(fact, LISTED)
            match fact:
                case Alert(end_s=None):
                    self._timeline.mark(fact, now)
                case OwnerChange(cause=Cause.WITHDRAWN):
                    self._owner_since = self._last_owner_since
                    self._timeline.give_back(fact.owner, self._changed_at)
                    self._revision += 1
                case OwnerChange():
                    self._last_owner_since, self._changed_at = self._owner_since, now
                    self._timeline.second(now).takeover |= fact.cause is Cause.TAKEOVER
                    carried_over = fact.cause is Cause.START and fact.t == 0
                    if not carried_over or (self._owner_since is None and not fact.reason):
                        self._owner_since = now - (fact.decided_s - fact.t)
                case PlannedWindow(producer=None):
                    self._planned_until[fact.source] = now + fact.end_s - fact.t
                    if len(self._planned_until) > MAX_WINDOWS:
                        first_over = min(self._planned_until, key=self._planned_until.__getitem__)
                        del self._planned_until[first_over]

    def on_state(self, state: State) -> None:
        now = self._now()
        with self._lock:
            self.state, self._state_at = state, now
            self._timeline.see(state, now)
            self._peaks.add(now, state.taps)
        self.on_news()

    def encoded_state(self) -> EncodedState:
        with self._lock:
            timeline = self._timeline
            seconds = [*([timeline.past[-1]] if timeline.past else []), timeline.present]
            frame = msgspec.json.encode(self._frame() | {"seconds": seconds})
            return EncodedState(frame, timeline.present.at, self._revision)

    def history(self) -> bytes:
        with self._lock:
            seconds = list(self._timeline.past)
        return msgspec.json.encode({"history": {"seconds": seconds}})

    def _now(self) -> float:
        now = time.monotonic()
        self._started = self._started or now
        return now - self._started

    def _frame(self) -> dict[str, Any]:
        state, config, notifier, now = self.state, self.config, self._notifier, self._state_at
        control, until_s = state.control, state.planned_silence_until_s
        ending, held = now + ENDING_S, self._peaks.highest("peak_dbfs")
        opens_at = notifier.opening_hours.opens_at
        # The notifier keeps none of these, so none is acknowledged.
        minor = filter(is_minor_for_now, state.alerts)
        active = [ActiveAlert(alert, 0, state.t - alert.start_s, False) for alert in minor]
        active = sorted(active + notifier.active_alerts(), key=lambda each: urgency(each.alert))
        return {
            "at": now,
            "unix": state.unix,
            "news": self._news,
            "name": booth_name(config.notify),
            "owner": state.owner,
            "cause": control.cause,
            "owner_s": None if self._owner_since is None else now - self._owner_since,
            "takeovers": state.takeovers,
            "per_ai_minute": control.per_ai_minute,
            "ai_s": control.ai_seconds,
            "watched": control.watched,
            "watching": control.watching,
            "ports": {name: port.connected for name, port in control.ports.items()},
            "alerts": [_alert(each, closed=opens_at is not None) for each in active],
            "meters": [self._meter(tap, held.get(tap)) for tap in state.taps],
            "ceiling_dbfs": config.clipping.ceiling_dbfs,
            "playing": _playing(state),
            "blend": _blend(state),
            "beat_limit_ms": config.mix.beat_error_ms,
            "failed_metrics": list(state.mix.totals.failures),
            "planned_s": None if until_s is None else until_s - state.t,
            "planned_by": [source for source, end in self._planned_until.items() if end > ending],
            "opens_at": opens_at,
            "muted_s": notifier.muted_s,
            "receivers": {each.receiver.label: not each.failing for each in notifier.deliveries},
        }

    def _meter(self, tap: Tap, held_dbfs: float | None) -> dict[str, Any]:
        levels, deck = self.state.taps[tap], self.state.mix.decks.get(tap)
        return {
            "tap": tap,
            "peak_dbfs": levels.peak_dbfs,
            "held_dbfs": held_dbfs,
            "lufs": levels.momentary_lufs,
            "deck": deck,
        }


def _alert(active: ActiveAlert, *, closed: bool) -> dict[str, Any]:
    alert, text = active.alert, ALERTS[active.alert.kind]
    return {
        "number": active.number,
        "kind": alert.kind,
        "title": text.title,
        "tap": alert.tap,
        "port": alert.port,
        "detail": alert.detail,
        "remedy": text.remedy,
        "severity": alert.severity,
        "owner": alert.owner,
        "notice": not alert.severe,
        "excused": closed and alert.kind in SWITCHED_OFF,
        "duration_s": active.duration_s,
        "acknowledged": active.acknowledged,
    }


def _playing(state: State) -> list[str]:
    """What the master holds. A deck with a tap has its title under its own meter."""
    decks = (deck for tap, deck in state.mix.decks.items() if tap not in state.taps)
    titles = [deck.title for deck in decks if deck.audible and deck.title]
    return titles or [*filter(None, [state.mix.stream_title])]


def _blend(state: State) -> dict[str, Any] | None:
    transition = state.mix.transition
    if transition is None and state.beat_offset_ms is None:
        return None
    return {
        "from": transition and transition.outgoing,
        "to": transition and transition.incoming,
        "offset_ms": state.beat_offset_ms,
        "evidence": state.mix.beat_offset_evidence,
    }
