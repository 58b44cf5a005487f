"""The alerts that the audio alone decides: the meter's hops go in, and facts come out."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from monitor.alerts import episodes
from monitor.alerts.kernel import judge
from monitor.alerts.overload import Overloads
from monitor.alerts.plans import Plans
from monitor.alerts.programme import Programme
from monitor.alerts.seconds import Features
from monitor.meter.hops import HOPS_PER_S, Metered
from monitor.model.alerts import (
    Alert,
    AlertFact,
    AlertKind,
    AudioCarry,
    Pause,
    Severity,
    Suspicion,
)
from monitor.model.config import Config
from monitor.model.events import PlannedSilence
from monitor.model.levels import from_lufs
from monitor.model.taps import Block, Layout, Tap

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
        self._features = Features(layout)
        self._programme = Programme(self._features)
        self._overloads = Overloads(layout)
        self._blocks: list[Block] = []  # of the second under way
        self._state = np.zeros(1, episodes.WATCH)
        self._watch = watch = self._state[0]
        self._quiet = watch["quiet"]
        watch["rate"], watch["stereo_s"] = layout.rate, -math.inf
        watch["stereo"][: len(self._taps)] = [len(pair) == 2 for pair in layout.columns.values()]
        watch["episodes"]["tap"], watch["episodes"]["topic"] = np.indices(watch["episodes"].shape)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._watch["threshold"] = from_lufs(config.silence.below_lufs)
        self._programme.loudness.silent_db = 10 * math.log10(self._watch["threshold"])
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
        row, audio = 0, metered.audio
        while row < len(hops):
            row, count = judge(self._state, hops, row, first_hop, end_frame)
            if count:
                facts += [self._fact(*edge) for edge in self._watch["edges"][:count].tolist()]
            now_s, hop = divmod(first_hop + row, HOPS_PER_S)
            if hop == 0 and (beyond := end_frame - now_s * self._rate) >= 0:
                if audio is not None:
                    self._blocks.append(audio[: len(audio) - beyond])
                    audio = audio[len(audio) - beyond :]
                facts += self._judge_second(now_s)
        if audio is not None and len(audio):
            self._blocks.append(audio)
        return facts

    @property
    def state(self) -> Any:
        """The WATCH record, for a preview to copy."""
        return self._state

    def plan_silence(self, event: PlannedSilence) -> list[AlertFact]:
        """An active silence alert ends with the next hop."""
        facts = self._plans.add(event, self._now_s)
        self._load_plans()
        return [*facts]

    def explain_gap(self, reason: str | None) -> None:
        self._gap_reason = reason

    def finish(self) -> list[AlertFact]:
        facts: list[AlertFact] = [*self._programme.finish(self._now_s)]
        for subject, episode in self._episodes():
            if episode["topic"] == episodes.CLIPPING and not episode["raised"]:
                facts += self._raise_waiting(episode)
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
        programme = self._programme.carry(t)
        return AudioCarry(
            alerts=programme.alerts
            + tuple(
                alert.carried(t) for subject, alert in self._active.items() if subject in going_on
            ),
            usual_db=programme.usual_db,
            suspicions=programme.suspicions
            + tuple(
                Suspicion(
                    kind=kind,
                    tap=tap,
                    first_s=float(episode["first_s"]) - t,
                    last_s=float(episode["last_s"]) - t,
                    score=float(episode["score"]),
                    variant=int(episode["variant"]),
                    minor=bool(episode["minor"]),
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
                episode["minor"] = each.minor
                if subject in alerts:
                    episode["raised"] = True
                    self._active[subject] = alerts[subject]
        if carry.pause_start_s is not None:
            self._quiet["paused"], self._quiet["start_s"] = True, carry.pause_start_s
            self._quiet["heard_s"] = -carry.pause_start_s
            self._quiet["faded"] = self._watch["episodes"][0, episodes.SILENCE]["minor"]
        self._watch["heard_signal"] = carry.heard_signal
        self._watch["stereo_s"] = 0 if carry.heard_signal else -math.inf
        self._plans = Plans(carry.planned)
        self._load_plans()
        active = [*self._active.values(), *self._programme.resume(carry)]
        self._watch["not_music"] = self._programme.unchanging
        return [*sorted(active, key=lambda alert: alert.t), *carry.planned]

    def _judge_second(self, now_s: int) -> list[Alert]:
        watch, blocks, self._blocks = self._watch, self._blocks, []
        second = None
        if watch["second_frames"] == self._rate:
            second = self._features.measure(blocks, watch["second_powers"], watch["silence_hold_s"])
        else:
            self._features.skip()
        planned = self._plans.until_s(now_s - 0.5) is not None
        silence = self._active.get((AlertKind.SILENCE, Tap.MASTER))
        silent = planned or (silence is not None and silence.severe)
        alerts = self._programme.judge(second, now_s, silent)
        alerts += self._grade_clipping(blocks, now_s)
        watch["not_music"] = self._programme.unchanging
        watch["second_frames"] = watch["second_overloads"] = 0
        return alerts

    def _grade_clipping(self, blocks: list[Block], now_s: int) -> Iterator[Alert]:
        """Only one tap turns severe for one overload: the master, or else the deck behind it."""
        self._overloads.add(self._watch["second_overloads"].tolist(), now_s)
        for index, tap in enumerate(self._taps):
            alert = self._active.get(subject := (AlertKind.CLIPPING, tap))
            master = self._active.get((AlertKind.CLIPPING, Tap.MASTER))
            if alert is None:
                continue
            if alert.severe:
                if (end_s := self._overloads.eased_s(tap, now_s)) is not None:
                    episode = self._watch["episodes"][index, episodes.CLIPPING]
                    episode["raised"], episode["score"] = False, 0
                    yield self._clear(subject, end_s, now_s)
            elif not (master and master.severe) and self._overloads.audible(tap, blocks, now_s):
                yield self._turn_severe(subject, float(now_s))

    def _raise_waiting(self, episode: Any) -> list[AlertFact]:
        """An overload by static that the run's end keeps from becoming `noise`."""
        if episode["score"] < 1:
            return []
        episode["raised"] = True
        topic, tap, first_s = episode[["topic", "tap", "first_s"]].item()
        return [self._fact(topic, tap, episodes.PLAIN, True, self._now_s, first_s, math.nan)]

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
        self,
        topic: int,
        tap: int,
        variant: int,
        minor: bool,
        t: float,
        start_s: float,
        end_s: float,
    ) -> AlertFact:
        begins = math.isnan(end_s)
        if topic == episodes.PAUSE:
            return Pause(t=t, start_s=start_s, end_s=None if begins else end_s)
        subject = kind, name = self._subject(topic, tap)
        if not begins:
            return self._clear(subject, end_s, t)
        if kind in (AlertKind.SILENCE, AlertKind.DEAD_CHANNEL) and subject in self._active:
            return self._turn_severe(subject, t)
        cause = {episodes.GAP: self._gap_reason, episodes.GARBLED: GARBLED_DETAIL}.get(topic)
        detail = cause or DETAILS.get(variant)
        alert = Alert(kind=kind, tap=name, start_s=start_s, raised_s=t, detail=detail)
        if minor or kind is AlertKind.CLIPPING:
            alert = replace(alert, severity=Severity.MINOR)
        self._active[subject] = alert
        return alert

    def _turn_severe(self, subject: Subject, t: float) -> Alert:
        self._active[subject] = replace(self._active[subject], severity=Severity.SEVERE, severe_s=t)
        return self._active[subject]

    def _clear(self, subject: Subject, end_s: float, t: float) -> Alert:
        return replace(self._active.pop(subject), end_s=end_s, cleared_s=float(t))
