"""The rule of each programme alert: what counts as evidence, and how much of it is enough."""

import math
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from statistics import quantiles
from typing import ClassVar

from msgspec.structs import replace

from monitor.alerts import tempos
from monitor.alerts.played import are_played_cuts, is_played_period
from monitor.alerts.recurrence import Match, find_match, mismatch, same_notes
from monitor.alerts.seconds import Cut, Features, Period, SecondFeatures, Values
from monitor.alerts.texture import STATIC, STUCK, is_still, name_texture
from monitor.meter.hops import HOPS_PER_S
from monitor.model.alerts import Alert, AlertKind
from monitor.model.taps import Tap
from monitor.model.words import duration

# Nobody plays a note, a roll or cuts for so long, but a fault may be in tune or in time.
PLAYED_S = 95  # it comes before `LongLoop` does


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
    RISER_S = 70
    BASS_DB, TREBLE_DB = 3.5, 1.2  # noise has few waves of bass in 100 ms
    STEADY_DB, PERIODIC_DB, SWELL_DB = 1.8, 3.0, 6.0
    MUSIC_DB = 12.0
    FOUND_S = 4  # a wave that repeats is found within so long
    _repeats_from_s, _repeated_s = -math.inf, 0

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        """The memo has the sound's bass, treble and top level, and then each second's level."""
        (bass, levels, treble), periodic = second.tenths_db, bool(second.period)
        if periodic:
            if now_s - self._repeated_s > self.FOUND_S:
                self._repeats_from_s = now_s - 2
            self._repeated_s = now_s
        steady = periodic or (
            treble[7] - treble[2] < 1.5 * self.TREBLE_DB
            and bass[7] - bass[2] < 1.5 * self.BASS_DB
            and (levels[7] - levels[2] < self.STEADY_DB or second.step_db < self.SWELL_DB)
        )
        if self.alert and self.alert.kind is AlertKind.STUCK:
            steady = periodic
        # A buffer can hold one drum hit, which only the loudest tenth always has.
        steady = steady and levels[-1 if periodic else 5] > self.loudness.silent_db - 2
        drops = second.step_db > self.SWELL_DB and self.memo[-1:] > (levels[0] + self.SWELL_DB,)
        if drops and not (periodic or self.alert):  # one riser has given way to the next
            self.end(now_s)
        sound = bass[5], treble[5], levels[-1]
        if not (steady and self.score and self._as_before(*sound, periodic)):
            if not self.alert and (self.idle_s > 1 or self.score < 3):  # static may crackle
                self.end(now_s)
            another_fault = steady and self.idle_s == self.release_s and self._name(second, now_s)
            if not steady or (self.score and not another_fault):
                return
            self.memo = sound
        self.note(max(now_s - 1 - periodic, 0), now_s)
        if self.alert:
            return
        self.memo = *self.memo[:3], *self.memo[3:][-self.RISER_S :], levels[5]
        lasted_s = now_s - self.first_s
        due = lasted_s >= self.HOLD_S and self.score >= 0.8 * lasted_s
        # A drone can go on for minutes, and its spectrum is costly.
        due = due and (lasted_s - self.HOLD_S in (0, 2, 5) or now_s % 10 == 0)
        if not (due and (name := self._name(second, now_s))):
            return
        if name == STUCK and self._repeats_from_s - self.first_s > self.FOUND_S - 2:
            # Dense music was as steady before it began to repeat, but that time does not count.
            self.first_s, self.score = self._repeats_from_s, now_s - self._repeats_from_s
        else:
            self.raise_alert(now_s, name[1], name[0])

    def _as_before(self, bass: float, treble: float, top: float, periodic: bool) -> bool:
        if periodic and abs(top - self.memo[2]) <= self.PERIODIC_DB:
            return True
        return (
            abs(bass - self.memo[0]) <= self.BASS_DB
            and abs(treble - self.memo[1]) <= self.TREBLE_DB
        )

    def _name(self, second: SecondFeatures, now_s: int) -> tuple[AlertKind, str] | None:
        wave, rate, lasted_s = self.features.wave, self.features.rate, now_s - self.first_s

        def played() -> bool:
            before = tempos.tempos_before(self.features.flux, lasted_s)
            return lasted_s < PLAYED_S and is_played_period(wave, rate, before)

        levels = self.memo[3:]
        latest = sorted(levels[-self.HOLD_S :])[1:-1]
        swells = not self.alert and bool(latest) and latest[-1] - latest[0] > self.PERIODIC_DB
        swells = swells and second.period is not Period.EXACT
        # A riser goes one way, and perhaps back. Nor can a tone that swells be told from a pad.
        rises = lasted_s < self.RISER_S and _turns(levels, self.STEADY_DB) < 2
        if swells and (rises or not is_still(wave, rate)):
            return None
        quiet = _decibels(second.power) < self.loudness.usual_db - self.MUSIC_DB
        name = name_texture(wave, rate, second.period, not quiet, played)
        if name == STATIC:  # a wall of distorted guitars comes close, but for its drums
            return None if tempos.has_beat(self.features.flux, self.HOLD_S - 3) else name
        return None if swells else name


class Dropouts(Rule):
    kind, release_s = AlertKind.DROPOUTS, 10
    explains = (AlertKind.STUCK, AlertKind.LEVEL, AlertKind.DOUBLE_PLAY, AlertKind.REPEAT)
    HOLD_S = 19  # longer than eight bars of cuts that keep no time
    CUTS, BRIEF_CUTS, LOST_S = 5, 10, 1.0  # it takes more if they lose less than this in all
    NO_CHANCE = 24  # so many cuts are not in time by chance
    _played_since_s = math.inf

    @cached_property
    def _latest(self) -> deque[Cut]:
        return deque(maxlen=48)

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        """The score counts the cuts, and the memo the rests: staccato has as many of those."""
        if not (second.cuts or self.score):
            return
        self._latest.extend((now_s + start, now_s + end, soft) for start, end, soft in second.ended)
        rests = sum(self.memo) + second.rests
        self.memo = (rests,)
        if rests > self.score + second.cuts + self.CUTS and not self.alert:
            self.end(now_s)
            return
        if math.isnan(second.cut_until_s):
            return
        self.note(now_s - 1 + second.first_cut_s, now_s - 1 + second.cut_until_s, second.cuts)
        if self.alert or now_s - 1 + second.first_cut_s - self.first_s < self.HOLD_S:
            return
        brief = sum(end - start for start, end, _ in self._latest) < self.LOST_S
        if self.score >= max(self.BRIEF_CUTS if brief else self.CUTS, 1.5 * rests):
            lasted_s = now_s - self.first_s
            before = tempos.tempos_before(self.features.flux, lasted_s)
            if not are_played_cuts(self._latest, before):
                self.raise_alert(now_s, f"{self.score:.0f} cuts in {duration(lasted_s)}")
            else:
                self._allow_played(now_s)

    def _allow_played(self, now_s: int) -> None:
        since_s = min(self._played_since_s, self.first_s)
        if now_s - since_s >= PLAYED_S:
            self.first_s = since_s
            self.raise_alert(now_s, f"cuts in time with the beat for {duration(now_s - since_s)}")
        elif len(self._latest) >= self.NO_CHANCE:
            self.end(now_s)
            self._played_since_s = since_s

    def end(self, now_s: float) -> None:
        super().end(now_s)
        self._latest.clear()
        self._played_since_s = math.inf


class OutOfPhase(Rule):
    kind, release_s, needs_sound = AlertKind.OUT_OF_PHASE, 4, False
    HOLD_S = 20  # longer than that of noise, as hum can be out of phase too
    OPPOSED = -0.2
    CANCELS = -0.8  # mono is then 10 dB down. Some released tracks have -0.7.

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        if self.alert:
            opposed = second.correlation < 0
        else:
            opposed = second.correlation < self.OPPOSED and not self.features.sides_are_delayed()
        if opposed:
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
    ALIKE = 0.08  # of the flux's power, as a lag may be half a hop out

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        flux = self.features.flux
        if self.alert:
            goes_on = Match(int(self.memo[0]), self.memo[1]).goes_on(flux)
            if goes_on is None:
                self.wait()
            elif goes_on:
                self.note(now_s, now_s)
        # The span must be clear of the last loop, or what is left of that would be raised again.
        elif now_s % self.EVERY_S == 0 and now_s - self.last_s >= self.HOLD_S:
            match = find_match(flux, self.HOLD_S, 0.2, self.LONGEST_S, self.ALIKE)
            if match and match.goes_on(flux) and self._unchanged(flux, match.lag):
                self.memo = tuple(match)
                self.note(now_s - match.lasted_s(flux, self.HOLD_S), now_s)
                self.raise_alert(now_s, "one loop has played for minutes")

    def _unchanged(self, flux: Values, lag: int) -> bool:
        """Tracks that share their drums and are blended in time have a loop's flux too."""
        longest_s, loop_s = self.HOLD_S - 18, lag / HOPS_PER_S
        if any(mismatch(flux, lag, 8, ago_s) > 1.5 * self.ALIKE for ago_s in (0, self.HOLD_S - 8)):
            return False
        if not find_match(flux, 16, longest_s - self.LONGEST_S, longest_s, self.ALIKE / 2):
            return False
        return same_notes(self.features.sketches, round(loop_s * math.ceil(20 / loop_s)))


class DoublePlay(Rule):
    kind, release_s = AlertKind.DOUBLE_PLAY, 56  # either track may have a breakdown
    HOLD_S = 60

    @cached_property
    def _beats(self) -> tempos.TwoBeats:
        return tempos.TwoBeats()

    def judge(self, second: SecondFeatures, now_s: int) -> None:
        """The memo has the two tempos."""
        flux, beats = self.features.flux, self._beats
        if flux.shape[1] < tempos.WINDOW_S * HOPS_PER_S:
            self.wait()
            return
        if now_s % tempos.EVERY_S:
            return
        beats.add(flux)
        began_s = 0
        if not (self.memo and beats.heard(self.memo)):
            pair = () if self.alert else beats.find()
            if not (pair and beats.heard(pair)):
                return
            self.end(now_s)
            self.memo, began_s = pair, beats.began_s(flux, pair)
        last_s = now_s - tempos.stopped_s(flux, self.memo)
        self.note(now_s - began_s, max(last_s, self.last_s if self.score else 0))
        self.idle_s = now_s - self.last_s
        due = not self.alert and self.last_s - self.first_s > self.HOLD_S
        due = due and beats.heard(self.memo, least=tempos.CLEAR_BEAT)  # or a blend may have ended
        # A loop that is no whole number of beats has two tempos too.
        if due and not find_match(flux, self.HOLD_S // 2, 0.2, LongLoop.LONGEST_S):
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


def _turns(levels: Sequence[float], least_db: float) -> int:
    """How often they go from rising to falling, or back."""
    low, high, ways = math.inf, -math.inf, [0]
    for level in levels:
        low, high = min(low, level), max(high, level)
        way = (level - low > least_db) - (high - level > least_db)
        if way:
            ways += [way] * (way != ways[-1])
            low = high = level
    return len(ways) - 2


def _decibels(power: float) -> float:
    return 10 * math.log10(power + 1e-12)
