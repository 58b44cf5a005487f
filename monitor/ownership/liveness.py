"""Whether the AI is still there: its heartbeats and ports, Mixxx's reports, and silence."""

from math import inf

from monitor.model.alerts import Alert, AlertKind
from monitor.model.events import Owner
from monitor.model.ownership import LivenessCarry, Statements
from monitor.ownership.rules import OwnershipRules

HEARTBEAT = "its heartbeats have stopped"
PORTS = "all its ports have gone"
REPORTS = "Mixxx's reports have stopped"
SILENCE = "the master has stayed silent under it"

REPORTS_LAPSE_S = 5.0
"""Mixxx reports five times a second."""


class Liveness:
    """One `ai_lost` alert stands for as long as any cause of it does."""

    def __init__(self, rules: OwnershipRules, out: Statements) -> None:
        self._rules = rules
        self._out = out
        self._heartbeat_s: float | None = None
        self._auto_dj_s: float | None = None  # Mixxx's latest report, if Auto DJ was on
        self._silent_s: float | None = None
        self._audio_lost = False
        self._losses: list[str] = []
        self._alert: Alert | None = None

    def heartbeat(self, t: float) -> None:
        if self._heartbeat_s is not None and t <= self._heartbeat_s:
            return
        self._heartbeat_s = t
        if t + self._rules.settings.heartbeat_s >= self._rules.now:
            self._recover(t, HEARTBEAT)

    @property
    def sends_heartbeats(self) -> bool:
        return self._heartbeat_s is not None

    def mixxx_reports(self, t: float, auto_dj: bool) -> None:
        self._auto_dj_s = t if auto_dj else None
        if REPORTS in self._losses:
            self._rules.autopilot &= auto_dj  # a restarted Mixxx must not claim the set
            self._recover(t, REPORTS)

    @property
    def reports_lapse_s(self) -> float:
        """A loopback port stays when Mixxx dies, and then nobody says that Auto DJ is off."""
        if self._auto_dj_s is None or REPORTS in self._losses or not self._rules.autopilot:
            return inf
        return self._auto_dj_s + REPORTS_LAPSE_S

    def reports_lapse(self) -> None:
        self._lose(self._auto_dj_s or 0.0, self.reports_lapse_s, REPORTS)

    def ports_gone(self, t: float, gone: bool) -> None:
        if not gone:
            self._recover(t, PORTS)
        elif PORTS not in self._losses:
            self._lose(t, t, PORTS)

    def follow(self, alert: Alert) -> None:
        if alert.kind is AlertKind.AUDIO_LOST:
            self._audio_lost = alert.active
            if alert.end_s is not None and self._silent_s is not None:
                self._silent_s = alert.end_s  # what happened in the gap is not known
        elif alert.end_s is not None:
            self._silent_s = None
            self._recover(alert.end_s, SILENCE)
        elif self._silent_s is None:
            self._silent_s = alert.start_s

    @property
    def lapse_s(self) -> float:
        if self._heartbeat_s is None or HEARTBEAT in self._losses:
            return inf
        return self._heartbeat_s + self._rules.settings.heartbeat_s

    def lapse(self) -> None:
        self._lose(self._heartbeat_s or 0.0, self.lapse_s, HEARTBEAT)

    @property
    def dead_air_s(self) -> float:
        if self._silent_s is None or self._audio_lost or self._rules.owner is not Owner.AI:
            return inf
        return self._silent_under_ai(self._silent_s) + self._rules.settings.silence_s

    def dead_air(self) -> None:
        self._lose(self._silent_under_ai(self._silent_s or 0.0), self.dead_air_s, SILENCE)

    def carry(self, t: float) -> LivenessCarry:
        return LivenessCarry(
            heartbeat_s=None if self._heartbeat_s is None else self._heartbeat_s - t,
            silent_s=None if self._silent_s is None else self._silent_under_ai(self._silent_s) - t,
            auto_dj_s=None if self._auto_dj_s is None else self._auto_dj_s - t,
            losses=tuple(self._losses),
            alert=self._alert and self._alert.carried(t),
        )

    def resume(self, carry: LivenessCarry) -> None:
        self._heartbeat_s, self._silent_s = carry.heartbeat_s, carry.silent_s
        self._auto_dj_s = carry.auto_dj_s
        self._losses, self._alert = list(carry.losses), carry.alert
        if self._alert:
            self._out.append(self._alert)

    def _silent_under_ai(self, silent_s: float) -> float:
        """A span that opens the run may have been carried over, with silence from before it."""
        since = self._rules.span.t
        return max(silent_s, since) if since else silent_s

    def _lose(self, start_s: float, t: float, reason: str) -> None:
        if reason not in self._losses:
            self._losses.append(reason)
        if self._alert is None:
            self._raise(start_s, max(t, self._rules.now), reason)
        self._rules.lose_ai(t, reason)

    def _raise(self, start_s: float, raised_s: float, reason: str) -> None:
        self._alert = Alert(
            kind=AlertKind.AI_LOST, start_s=start_s, raised_s=raised_s, detail=reason
        )
        self._out.append(self._alert)

    def _recover(self, t: float, reason: str) -> None:
        if reason in self._losses:
            self._losses.remove(reason)
        if self._alert and not self._losses:
            self._out.append(self._alert.recovered(t))
            self._alert = None
            self._rules.find_ai(t)
