"""The alerts that the audio alone decides: the meter's hops go in, and facts come out."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from monitor.alerts import episodes
from monitor.alerts.episodes import MAX_WINDOWS
from monitor.alerts.kernel import judge
from monitor.meter.hops import Metered
from monitor.model.alerts import (
    Alert,
    AlertFact,
    AlertKind,
    AudioCarry,
    Pause,
    PlannedWindow,
    Suspicion,
)
from monitor.model.config import Config
from monitor.model.events import PlannedSilence
from monitor.model.levels import from_lufs
from monitor.model.taps import Layout, Tap

# The windows of planned silence that are still to be honoured.

KEEP_S = 1.0  # past its end, so that the hop under way still sees a window


class Plans:
    """Holds MAX_WINDOWS; past that, the one that would end first is ended at once."""

    def __init__(self, windows: Iterable[PlannedWindow] = ()) -> None:
        self.windows = list(windows)

    def add(self, event: PlannedSilence, now_s: float) -> list[PlannedWindow]:
        """The windows that the event opens or changes."""
        start_s, end_s = event.t, event.t + event.duration_s
        self.windows = [window for window in self.windows if window.end_s > now_s - KEEP_S]
        own = [w for w in self.windows if w.source == event.source and w.end_s >= start_s]
        if event.duration_s == 0:
            return [self._move_end(window, max(start_s, window.start_s), now_s) for window in own]
        for window in own:
            if window.start_s <= start_s:
                return [self._move_end(window, end_s, now_s)] if end_s > window.end_s else []

        window = PlannedWindow(t=now_s, start_s=start_s, end_s=end_s, source=event.source)
        self.windows.append(window)
        return [window, self._drop(now_s)] if len(self.windows) > MAX_WINDOWS else [window]

    def until_s(self, now_s: float) -> float | None:
        """When the planned silence that is under way ends."""
        until_s = now_s
        for window in sorted(self.windows, key=lambda window: window.start_s):
            if window.start_s <= until_s:
                until_s = max(until_s, window.end_s)
        return until_s if until_s > now_s else None

    def carry(self, t: float) -> tuple[PlannedWindow, ...]:
        return tuple(
            replace(window, t=0.0, start_s=window.start_s - t, end_s=window.end_s - t)
            for window in self.windows
            if window.end_s > t
        )

    def _drop(self, now_s: float) -> PlannedWindow:
        window = min(self.windows, key=lambda window: window.end_s)
        self.windows.remove(window)
        end_s = min(max(now_s, window.start_s), window.end_s)
        return replace(window, t=now_s, end_s=end_s, dropped=end_s < window.end_s)

    def _move_end(self, window: PlannedWindow, end_s: float, now_s: float) -> PlannedWindow:
        moved = replace(window, t=now_s, end_s=end_s)
        self.windows[self.windows.index(window)] = moved
        return moved


# The alerts that the audio alone decides: the meter's hops go in, and facts come out.

KINDS = {
    episodes.SILENCE: AlertKind.SILENCE,
    episodes.CLIPPING: AlertKind.CLIPPING,
    episodes.FLAT_TOPS: AlertKind.FLAT_TOPS,
    episodes.DEAD_CHANNEL: AlertKind.DEAD_CHANNEL,
    episodes.GARBLED: AlertKind.AUDIO_LOST,
    episodes.GAP: AlertKind.AUDIO_LOST,
}
DETAILS = {
    episodes.LEFT: "the left channel is dead",
    episodes.RIGHT: "the right channel is dead",
    episodes.CHOPPY: "the audio keeps dropping out",
    episodes.ONLY_ZEROS: (
        "the input has been exactly zero since the start; check the routing, and on macOS the "
        "microphone permission"
    ),
}
GARBLED_DETAIL = "the samples are NaN or infinite"
# When a run ends, a fault that has not shown for so long is over, without the usual wait.
OVER_AT_FINISH_S = {
    episodes.CLIPPING: 1,
    episodes.FLAT_TOPS: 1,
    episodes.GAP: 0.01,
    episodes.GARBLED: 0.01,
}

Subject = tuple[AlertKind, Tap | None]


class AudioAlerts:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._rate, self._taps = layout.rate, layout.taps
        self._now_s = 0.0
        self._gap_reason: str | None = None
        self._active: dict[Subject, Alert] = {}
        self._plans = Plans()
        self._state = np.zeros(1, episodes.WATCH)
        self._watch = watch = self._state[0]
        self._quiet = watch["quiet"]
        watch["rate"] = layout.rate
        watch["stereo"][: len(self._taps)] = [len(pair) == 2 for pair in layout.columns.values()]
        watch["episodes"]["tap"], watch["episodes"]["topic"] = np.indices(watch["episodes"].shape)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._watch["threshold"] = from_lufs(config.silence.below_lufs)
        self._watch["silence_hold_s"] = config.silence.hold_s
        self._watch["min_pause_s"] = config.silence.min_pause_s
        self._watch["dead_hold_s"] = config.dead_channel.hold_s

    @property
    def silent_s(self) -> float:
        """Unplanned silence in this run so far. It never decreases."""
        return float(self._quiet["total_s"])

    @property
    def planned_until_s(self) -> float | None:
        return self._plans.until_s(self._now_s)

    def hear(self, metered: Metered) -> list[AlertFact]:
        hops, first_hop, end_frame = metered.hops, metered.first_hop, metered.end_frame
        self._now_s = end_frame / self._rate
        facts: list[AlertFact] = []
        row = 0
        while row < len(hops):
            row, count = judge(self._state, hops, row, first_hop, end_frame)
            if count:
                facts += [self._fact(*edge) for edge in self._watch["edges"][:count].tolist()]
        return facts

    def plan_silence(self, event: PlannedSilence) -> list[AlertFact]:
        """An active silence alert ends with the next hop."""
        facts = self._plans.add(event, self._now_s)
        self._load_plans()
        return [*facts]

    def explain_gap(self, reason: str | None) -> None:
        self._gap_reason = reason

    def finish(self) -> list[AlertFact]:
        facts: list[AlertFact] = []
        for subject, episode in self._episodes():
            if self._over_at_finish(episode):
                episode["raised"], episode["score"] = False, 0
                facts.append(self._clear(subject, float(episode["last_s"]), self._now_s))
        return facts

    def carry(self, t: float) -> AudioCarry:
        """What a run that starts at time `t` of this one must know, less what `finish` ends."""
        going_on = {
            subject: episode
            for subject, episode in self._episodes()
            if episode["score"] > 0 and not self._over_at_finish(episode)
        }
        return AudioCarry(
            alerts=tuple(
                alert.carried(t) for subject, alert in self._active.items() if subject in going_on
            ),
            suspicions=tuple(
                Suspicion(
                    kind=kind,
                    tap=tap,
                    first_s=float(episode["first_s"]) - t,
                    last_s=float(episode["last_s"]) - t,
                    score=float(episode["score"]),
                    variant=int(episode["variant"]),
                )
                for (kind, tap), episode in going_on.items()
            ),
            planned=self._plans.carry(t),
            pause_start_s=float(self._quiet["start_s"]) - t if self._quiet["paused"] else None,
            heard_signal=bool(self._watch["heard_signal"]),
        )

    def resume(self, carry: AudioCarry) -> list[AlertFact]:
        """Before any audio. Restates the active alerts and the planned windows."""
        alerts = {(alert.kind, alert.tap): alert for alert in carry.alerts}
        suspicions = {(each.kind, each.tap): each for each in carry.suspicions}
        for subject, episode in self._episodes():
            if each := suspicions.get(subject):
                episode["first_s"], episode["last_s"] = each.first_s, each.last_s
                episode["score"], episode["variant"] = each.score, each.variant
                if subject in alerts:
                    episode["raised"] = True
                    self._active[subject] = alerts[subject]
        if carry.pause_start_s is not None:
            self._quiet["paused"], self._quiet["start_s"] = True, carry.pause_start_s
            self._quiet["heard_s"] = -carry.pause_start_s
        self._watch["heard_signal"] = carry.heard_signal
        self._plans = Plans(carry.planned)
        self._load_plans()
        return [*sorted(self._active.values(), key=lambda alert: alert.t), *carry.planned]

    def _over_at_finish(self, episode: Any) -> bool:
        over_s = OVER_AT_FINISH_S.get(int(episode["topic"]), math.inf)
        return bool(episode["raised"] and self._now_s - episode["last_s"] >= over_s)

    def _load_plans(self) -> None:
        self._watch["window_count"] = len(self._plans.windows)
        for index, window in enumerate(self._plans.windows):
            self._watch["windows"][index] = window.start_s, window.end_s

    def _subject(self, topic: int, tap: int) -> Subject:
        return KINDS[topic], None if topic == episodes.GAP else self._taps[tap]

    def _episodes(self) -> Iterator[tuple[Subject, Any]]:
        for topic in KINDS:
            for tap in range(1 if topic in (episodes.GAP, episodes.SILENCE) else len(self._taps)):
                yield self._subject(topic, tap), self._watch["episodes"][tap, topic]

    def _fact(
        self, topic: int, tap: int, variant: int, t: float, start_s: float, end_s: float
    ) -> AlertFact:
        begins = math.isnan(end_s)
        if topic == episodes.PAUSE:
            return Pause(t=t, start_s=start_s, end_s=None if begins else end_s)
        subject = kind, name = self._subject(topic, tap)
        if not begins:
            return self._clear(subject, end_s, t)
        cause = {episodes.GAP: self._gap_reason, episodes.GARBLED: GARBLED_DETAIL}.get(topic)
        detail = cause or DETAILS.get(variant)
        alert = Alert(kind=kind, tap=name, start_s=start_s, raised_s=t, detail=detail)
        self._active[subject] = alert
        return alert

    def _clear(self, subject: Subject, end_s: float, t: float) -> Alert:
        return replace(self._active.pop(subject), end_s=end_s, cleared_s=t)
