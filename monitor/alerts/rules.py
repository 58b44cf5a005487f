"""The rule of each programme alert: what counts as evidence, and how much of it is enough."""

import math
from collections import deque
from statistics import quantiles
from typing import ClassVar

from msgspec.structs import replace

from monitor.alerts import tempos
from monitor.alerts.recurrence import Match, find_match
from monitor.alerts.seconds import LOUDNESS, Features, SecondFeatures
from monitor.alerts.texture import name_texture
from monitor.meter.hops import HOPS_PER_S
from monitor.model.alerts import Alert, AlertKind
from monitor.model.taps import Tap
from monitor.model.words import duration


class RecentLoudness:
    """The set's own recent loudness, in dB of K-weighted power."""

    KEPT_S, LEAST_S, RENEW_S = 600, 20, 10
    NEW_NORMAL_S = 180

    def __init__(self) -> None:
        self.usual_db = self.silent_db = math.nan
        self._levels: deque[float] = deque(maxlen=self.KEPT_S)
        self._count = self._withheld_s = 0

    @property
    def known_s(self) -> int:
        return len(self._levels)

    def withhold(self) -> bool:
        """Leave out a second that is far from it. False once those are too many to be a fault."""
        self._withheld_s += 1
        return self._withheld_s < min(self.NEW_NORMAL_S + 2 * self.known_s, 1.5 * self.KEPT_S)

    def add(self, level_db: float) -> None:
        self._levels.append(level_db)
        self._count += 1
        self._withheld_s = max(self._withheld_s - 1, 0)
        if self._count % self.RENEW_S == 0 and len(self._levels) >= self.LEAST_S:
            self.usual_db = quantiles(self._levels)[-1]  # so that breakdowns do not lower it

    def restart(self, level_db: float) -> None:
        self._levels.clear()
        self._levels.extend([level_db] * self.LEAST_S * 3)
        self.usual_db, self._withheld_s = level_db, 0


class Rule:
    """One episode at a time: evidence that builds up, is raised as an alert, and ends."""

    kind: ClassVar[AlertKind]
    release_s: ClassVar[float]
    """After so long a time that was heard without evidence, the episode is over."""
    needs_sound: ClassVar[bool] = True
    """Silence, planned or not, ends it."""
    explains: ClassVar[tuple[AlertKind, ...]] = ()

    def __init__(
        self, features: Features, loudness: RecentLoudness, statements: list[Alert]
    ) -> None:
        self.features, self.loudness, self.statements = features, loudness, statements
        self.alert: Alert | None = None
        self.first_s = self.last_s = self.score = self.idle_s = 0.0
        self.memo: tuple[float, ...] = ()
        """What tells this episode from another, such as a lag or two tempos."""

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        raise NotImplementedError

    def note(self, start_s: float, end_s: float, weight: float = 1) -> None:
        if not self.score:
            self.first_s = start_s
        self.last_s, self.idle_s = end_s, 0
        self.score += weight

    def wait(self) -> None:
        """This second could not tell, which is no recovery."""
        if self.alert:
            self.idle_s -= 1

    @property
    def over_at_finish(self) -> bool:
        """When a run ends, an alert does not get the usual wait."""
        return self.alert is not None and self.idle_s >= max(self.release_s / 4, 2)

    def raise_alert(self, now_s: int, detail: str | None, kind: AlertKind | None = None) -> None:
        self.alert = Alert(
            kind=kind or self.kind,
            tap=Tap.MASTER,
            start_s=round(float(self.first_s), 3),
            raised_s=float(now_s),
            detail=detail,
        )
        self.statements.append(self.alert)

    def end(self, now_s: float) -> None:
        if self.alert:
            end_s = max(round(float(self.last_s), 3), self.alert.start_s)
            self.statements.append(replace(self.alert, end_s=end_s, cleared_s=float(now_s)))
        self.alert, self.score, self.idle_s, self.memo = None, 0, 0, ()


class Unchanging(Rule):
    """A short stuck buffer, or noise: its spectrum says which, once it has lasted."""

    kind, release_s = AlertKind.NOISE, 4
    explains = (AlertKind.STUCK, AlertKind.DROPOUTS, AlertKind.LEVEL, AlertKind.REPEAT)
    HOLD_S = 18  # longer than a riser or a roll of eight bars
    STEADY_DB = 3.5, 1.2, 1.2  # by band: noise has few waves of bass in 100 ms
    PERIODIC_DB = 3.0
    MUSIC_DB = 12.0

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        tenths, periodic = second.tenths_db, bool(second.period)
        steady = periodic or all(
            band[7] - band[2] < 1.5 * db for band, db in zip(tenths, self.STEADY_DB, strict=True)
        )
        if self.alert and self.alert.kind is AlertKind.STUCK:
            steady = periodic
        # A buffer can hold one drum hit, which only the loudest tenth always has.
        levels = tuple(band[-1 if periodic else 5] for band in tenths)
        steady = steady and levels[LOUDNESS] > self.loudness.silent_db - 2
        if not (steady and self.score and self._as_before(levels, periodic)):
            if not self.alert and (self.idle_s > 1 or self.score < 3):  # static may crackle
                self.end(now_s)
            turned_up_or_down = steady and self.idle_s == self.release_s and self._name(second)
            if not steady or (self.score and not turned_up_or_down):
                return
            self.memo = levels
        self.note(max(now_s - 1 - periodic, 0), now_s)
        lasted_s = now_s - self.first_s
        due = not self.alert and lasted_s >= self.HOLD_S and self.score >= 0.8 * lasted_s
        # A drone can go on for minutes, and its spectrum is costly.
        if due and (lasted_s < 25 or now_s % 10 == 0) and (name := self._name(second)):
            self.raise_alert(now_s, name[1], name[0])

    def _as_before(self, levels: tuple[float, ...], periodic: bool) -> bool:
        return all(
            abs(level - before) <= max(limit, self.PERIODIC_DB * periodic)
            for level, before, limit in zip(levels, self.memo, self.STEADY_DB, strict=True)
        )

    def _name(self, second: SecondFeatures) -> tuple[AlertKind, str] | None:
        quiet = _decibels(second.power) < self.loudness.usual_db - self.MUSIC_DB
        return name_texture(self.features.wave, self.features.rate, second.period, not quiet)


class Dropouts(Rule):
    kind, release_s = AlertKind.DROPOUTS, 10
    explains = (AlertKind.STUCK, AlertKind.LEVEL, AlertKind.DOUBLE_PLAY, AlertKind.REPEAT)
    HOLD_S = 19  # longer than eight bars of fader cuts
    CUTS = 5

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        """The score counts the cuts, and the memo the rests: staccato has as many of those."""
        if not (second.cuts or self.score):
            return
        rests = sum(self.memo) + second.rests
        self.memo = (rests,)
        if rests > self.score + second.cuts + self.CUTS and not self.alert:
            self.end(now_s)
            return
        if math.isnan(second.cut_until_s):
            return
        self.note(now_s - 1 + second.first_cut_s, now_s - 1 + second.cut_until_s, second.cuts)
        lasts = now_s - 1 + second.first_cut_s - self.first_s >= self.HOLD_S
        if lasts and self.score >= max(self.CUTS, 1.5 * rests) and not self.alert:
            self.raise_alert(now_s, f"{self.score:.0f} cuts in {duration(now_s - self.first_s)}")


class OutOfPhase(Rule):
    kind, release_s, needs_sound = AlertKind.OUT_OF_PHASE, 4, False
    HOLD_S = 20  # longer than that of noise, as hum can be out of phase too
    OPPOSED = -0.2
    CANCELS = -0.8  # mono is then 10 dB down. Some released tracks have -0.7.

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        if second.correlation < (0 if self.alert else self.OPPOSED):
            self.note(now_s - 1, now_s)
            self.memo = (*self.memo, second.correlation)[-self.HOLD_S :]
            full = len(self.memo) == self.HOLD_S
            if sum(self.memo) <= self.CANCELS * self.HOLD_S and full and not self.alert:
                self.raise_alert(now_s, None)
        elif second.correlation < -self.OPPOSED:  # wide stereo is the same either way round
            self.wait()


class LongLoop(Rule):
    kind, release_s = AlertKind.STUCK, 6
    explains = (AlertKind.DOUBLE_PLAY, AlertKind.LEVEL, AlertKind.REPEAT)
    HOLD_S, EVERY_S = 120, 10
    LONGEST_S = 25  # eight bars at 80 BPM: anything longer is a track that repeats

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        flux = self.features.flux
        if self.alert:
            goes_on = Match(int(self.memo[0]), self.memo[1]).goes_on(flux)
            if goes_on is None:
                self.wait()
            elif goes_on:
                self.note(now_s, now_s)
        elif now_s % self.EVERY_S == 0:
            match = find_match(flux, self.HOLD_S, 0.2, self.LONGEST_S)
            if match and match.goes_on(flux):
                self.memo = tuple(match)
                self.note(now_s - match.lasted_s(flux, self.HOLD_S), now_s)
                self.raise_alert(now_s, "one loop has played for minutes")


class DoublePlay(Rule):
    kind, release_s = AlertKind.DOUBLE_PLAY, 56  # either track may have a breakdown
    HOLD_S, EVERY_S, SIGHTINGS = 60, 8, 6

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        """The score counts the clear sightings of the two tempos in the memo."""
        flux = self.features.flux
        if flux.shape[1] < tempos.WINDOW_S * HOPS_PER_S:
            self.wait()
            return
        if now_s % self.EVERY_S:
            return
        pair, clear = tempos.two_tempos(flux, self.memo)
        if not pair:
            return
        if not all(tempos.related(pair, tempo).any() for tempo in self.memo):
            if self.alert or (self.score >= 3 and self.idle_s < 3 * self.EVERY_S):
                return
            self.end(now_s)
        began_s, stopped_s = tempos.together_s(flux, pair)
        self.memo = self.memo or pair
        last_s = max(now_s - stopped_s, self.last_s if self.score else 0)
        self.note(now_s - began_s, last_s, clear)
        self.idle_s = now_s - self.last_s
        lasts = self.last_s - self.first_s > self.HOLD_S and self.score >= self.SIGHTINGS
        # A loop that is no whole number of beats has two tempos too.
        if (
            lasts
            and not self.alert
            and not find_match(flux, self.HOLD_S // 2, 0.2, LongLoop.LONGEST_S)
        ):
            self.raise_alert(now_s, "two beats at different tempos")


class Level(Rule):
    kind, release_s, needs_sound = AlertKind.LEVEL, 5, False
    HOLD_S = 60
    FAR_DB, NEAR_DB = 12.0, 8.0
    INTRO_S = 50  # a run may begin with so long a quiet intro

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        """The score is the sum of the distances, and the memo has their sign."""
        level_db = _decibels(second.power)
        off_db = level_db - self.loudness.usual_db
        after_intro = off_db > 0 and self.loudness.known_s < self.INTRO_S
        if not self.score and abs(off_db) >= self.FAR_DB and not after_intro:
            self.memo = (math.copysign(1, off_db),)
        if not (self.memo and off_db * self.memo[0] >= self.NEAR_DB):
            self.loudness.add(level_db)
            return
        self.note(now_s - 1, now_s, min(abs(off_db), 3 * self.FAR_DB))
        lasted_s = now_s - self.first_s
        mean_db = self.score / lasted_s
        if not self.loudness.withhold():
            self.loudness.restart(self.loudness.usual_db + mean_db * self.memo[0])
            self.end(now_s)
        elif lasted_s >= self.HOLD_S and mean_db >= self.FAR_DB and not self.alert:
            side = "over" if self.memo[0] > 0 else "under"
            self.raise_alert(now_s, f"{mean_db:.0f} dB {side} the set's recent loudness")


class Repeat(Rule):
    kind, release_s, needs_sound = AlertKind.REPEAT, 60, False
    SPAN_S, EVERY_S, LONGEST_S = 12, 10, 19 * 60
    HOLD_S, PLAYS = 110, 1.3  # into the third play

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        """The score counts the repeats. The memo has the match, and the hops of one play."""
        flux, matched_s = self.features.flux, 1
        goes_on = bool(self.memo) and Match(int(self.memo[0]), self.memo[1]).goes_on(flux)
        if goes_on is None:
            self.wait()
            return
        if not goes_on:
            due = now_s % self.EVERY_S == 0
            match = (
                find_match(flux, self.SPAN_S, LongLoop.LONGEST_S, self.LONGEST_S) if due else None
            )
            if match is None:
                return
            if self.memo and not self._same_track(match.lag):
                if self.alert:
                    return
                self.end(now_s)
            self.memo = *match, (self.memo[2] if self.memo else match.lag)
            matched_s = match.lasted_s(flux, self.SPAN_S)
        new_s = min(matched_s, now_s - self.last_s) if self.score else matched_s
        play_s = self.memo[2] / HOPS_PER_S
        self.note(now_s - matched_s, now_s, new_s / play_s)
        if self.score >= self.PLAYS and now_s - self.first_s >= self.HOLD_S and not self.alert:
            self.raise_alert(now_s, f"the same as {duration(play_s)} before")

    def _same_track(self, lag: int) -> bool:
        """The gaps between plays may differ, and a play may match any earlier one."""
        plays = lag / self.memo[2]
        return abs(plays - round(plays)) < 0.1 and round(plays) > 0


RULES = Unchanging, Dropouts, OutOfPhase, LongLoop, DoublePlay, Level, Repeat
"""In the order of judging. A carried episode names its rule by its place here."""


def _decibels(power: float) -> float:
    return 10 * math.log10(power + 1e-12)
