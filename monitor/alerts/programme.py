"""The programme alerts: the master has sound, but not the music that it should have.

Each rule gathers evidence a second at a time. They are judged in order, and one that is raised
sets aside the later ones that the same fault would set off, so that one fault is one alert.
"""

import math

from monitor.alerts.rules import RULES, RecentLoudness
from monitor.alerts.seconds import Features, SecondFeatures
from monitor.model.alerts import PROGRAMME, Alert, AlertKind, AudioCarry, Suspicion
from monitor.model.taps import Tap


class Programme:
    def __init__(self, features: Features) -> None:
        self.loudness = RecentLoudness()
        self._statements: list[Alert] = []
        self._rules = [rule(features, self.loudness, self._statements) for rule in RULES]

    def judge(self, second: SecondFeatures | None, now_s: int, silent: bool) -> list[Alert]:
        """`second` is None if it had a gap. `silent`: an alert or a plan accounts for no music."""
        explained: set[AlertKind] = set()
        for rule in self._rules:
            rule.idle_s += 1
            if rule.kind in explained or (silent and rule.needs_sound):
                rule.end(now_s)
            elif second is None or silent:
                rule.wait()
            else:
                rule.judge(second, now_s)
            if rule.idle_s >= rule.release_s:
                rule.end(now_s)
            if rule.alert:
                explained.update(rule.explains)
        return self._take()

    @property
    def unchanging(self) -> bool:
        """A stuck buffer or noise has been raised."""
        return self._rules[0].alert is not None

    def finish(self, now_s: float) -> list[Alert]:
        for rule in self._rules:
            if rule.over_at_finish:
                rule.end(now_s)
        return self._take()

    def carry(self, t: float) -> AudioCarry:
        """The flux stays behind, so a rule that needs it waits until the next run has enough."""
        usual_db = self.loudness.usual_db
        going_on = [rule for rule in self._rules if rule.score and not rule.over_at_finish]
        return AudioCarry(
            alerts=tuple(rule.alert.carried(t) for rule in going_on if rule.alert),
            suspicions=tuple(
                Suspicion(
                    kind=rule.alert.kind if rule.alert else rule.kind,
                    tap=Tap.MASTER,
                    first_s=rule.first_s - t,
                    last_s=rule.last_s - t,
                    score=rule.score,
                    variant=self._rules.index(rule),
                    memo=rule.memo,
                )
                for rule in going_on
            ),
            usual_db=None if math.isnan(usual_db) else usual_db,
        )

    def resume(self, carry: AudioCarry) -> list[Alert]:
        alerts = {alert.kind: alert for alert in carry.alerts}
        for each in carry.suspicions:
            if each.kind in PROGRAMME:
                rule = self._rules[each.variant]
                rule.first_s, rule.last_s, rule.score = each.first_s, each.last_s, each.score
                rule.memo, rule.alert = each.memo, alerts.get(each.kind)
        if carry.usual_db is not None:
            self.loudness.restart(carry.usual_db)
        return [rule.alert for rule in self._rules if rule.alert]

    def _take(self) -> list[Alert]:
        """Recoveries come first, as a loop's `stuck` may give way to a buffer's."""
        statements = sorted(self._statements, key=lambda alert: alert.active)
        self._statements.clear()
        return statements
