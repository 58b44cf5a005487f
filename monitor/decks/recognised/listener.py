"""Finds and follows the plays in one tap's sound, a step at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from monitor.decks.recognised.bands import BANDS, Floats
from monitor.decks.recognised.follower import Follower, Step
from monitor.decks.recognised.hashes import Attacks, attacks
from monitor.decks.recognised.index import Candidate
from monitor.decks.recognised.matching import FROM_CENTRE, STEP, Template, detail, peak, unpitched
from monitor.decks.recognised.reference import Recording
from monitor.decks.recognised.unmix import unmix

KEPT_STEPS, DROPPED_STEPS = 150, 30
"""How far back a play can be followed, and how many steps are forgotten at a time."""
QUIET = 1e-7
SEARCHED, CHECKED = 6, 4
"""The last steps in which candidates are sought, and in which they are checked."""
ATTACKS_PER_S = 22
FEWEST_VOTES = 5
LIKELY = 0.2
"""The match at which a candidate is followed."""
MAX_FOLLOWED = 4
MISSES, MAX_UNHEARD = 7, 30
"""A play is over after so many steps in which it would have been heard, or so many of any kind."""
FAINT = 0.04
"""Over so many steps, this mean match is no chance."""
RESUMED_STEPS = 20
CLEAR, PROOF = 0.33, 0.7
"""A play is named once its matches above the first add up to the second."""
RECONSIDERED_AT = (10, 25, 60, 120)

Search = Callable[[Attacks, float], Iterable[tuple[Recording, Callable[[], Template], Candidate]]]


@dataclass(slots=True)
class Sound:
    power: Floats
    whole: bool
    """None of it was lost in capture."""
    level: float


class Followed(Follower):
    """A play, with what has happened to it since it was last reported."""

    def __init__(self, track: Recording, template: Template, number: int, first: Step, lock: bool):
        super().__init__(template, number, first, lock)
        self.track = track
        self.playing = True
        self.changed_from: int | None = number
        self.proof_dropped = 0.0
        self.whole = True
        """None of its steps has been forgotten."""
        self.since_jump = 0

    @property
    def proven(self) -> bool:
        return self.proof_dropped + _proof(self.steps.values()) >= PROOF

    @property
    def heard(self) -> list[int]:
        return sorted(number for number, step in self.steps.items() if step.heard)

    def touch(self, number: int | None) -> None:
        if number is not None and (self.changed_from is None or number < self.changed_from):
            self.changed_from = number


def _proof(steps: Iterable[Step]) -> float:
    return sum(step.match - CLEAR for step in steps if step.match > CLEAR)


class Listener:
    def __init__(self, search: Search) -> None:
        self.sounds: dict[int, Sound] = {}
        self.plays: list[Followed] = []
        """Those with steps that are still kept."""
        self._search = search
        self._searched = 0

    def hear(self, number: int, power: Floats, whole: bool) -> None:
        self.sounds[number] = Sound(power, whole, float(power.sum()) / STEP)
        playing = [play for play in self.plays if play.playing]
        self._follow(playing, number, 1)
        for play in playing:
            step = play.steps[number]
            jumped = step.jumped[-1] != play.steps[number - 1].jumped[-1]
            play.since_jump = 0 if jumped else play.since_jump + 1
            play.playing = not self._lost(play, number, 1)
            if play.since_jump == 2 and (at := number - 3) in play.steps:
                play.touch(play.reconsider(at))
            if not play.playing or play.since_jump in RECONSIDERED_AT:
                play.touch(play.reconsider(max(play.heard, default=number)))
            if not play.playing:
                play.template.release()
        if self._search_is_due(number):
            self._searched = number
            self._look(number)
        if len(self.sounds) >= KEPT_STEPS + DROPPED_STEPS:
            self._forget(number - KEPT_STEPS)

    def at(self, number: int) -> list[Followed]:
        return [play for play in self.plays if number in play.steps]

    def _follow(self, plays: list[Followed], number: int, direction: int) -> None:
        if not plays:
            return
        for play in plays:
            play.expect(number, direction)
        sound, present = self.sounds[number], self.at(number)
        if len(present) > 1:
            self._unmix(number)
        moved = len(present) == 1
        for play in plays if sound.level > QUIET else ():
            known = self.known(number, play)
            # A play that has faded out needs no other explanation.
            unexplained = known is None or _unexplained(sound.power, known) > 0.1
            moved |= play.correct(number, direction, detail(sound.power, known), unexplained)
        if moved:
            self._unmix(number)
        for play in present:
            play.touch(number)
            if play not in plays:
                play.measure(number, detail(sound.power, self.known(number, play)))

    def _unmix(self, number: int) -> None:
        steps = [play.steps[number] for play in self.at(number)]
        tracks = [step.power for step in steps if step.power is not None]
        for step, gains in zip(steps, unmix(self.sounds[number].power, tracks), strict=True):
            step.gains = gains

    def known(self, number: int, without: Followed | None = None) -> Floats | None:
        parts = [play.steps[number].sound for play in self.at(number) if play is not without]
        return sum(parts[1:], parts[0]) if parts else None

    def _lost(self, play: Followed, number: int, direction: int) -> bool:
        """Going unheard counts for little where the track is quiet, or capture failed."""
        unheard = []
        while (step := play.steps.get(number)) and not step.heard:
            unheard.append((step, self.sounds[number]))
            number -= direction
        if len(unheard) < MISSES:
            return False
        faint = np.mean([step.match for step, _ in unheard[:MISSES]]) > FAINT
        powers = [float(s.power.sum()) for s in play.steps.values() if s.power is not None]
        usual = float(np.median(powers))
        misses = sum(
            not 0 < step.path[0] < play.template.columns
            or (sound.whole and step.power is not None and step.power.sum() > usual / 30)
            for step, sound in unheard
        )
        return (misses >= MISSES and not faint) or len(unheard) >= MAX_UNHEARD

    def _search_is_due(self, number: int) -> bool:
        """Often while the sound is not well explained, and now and then in any case."""
        if self.sounds[number].level < QUIET or number - 2 not in self.sounds:
            return False
        present = self.at(number)
        if len([play for play in present if play.playing]) >= MAX_FOLLOWED:
            return False
        best = max((play.steps[number].match for play in present), default=0.0)
        usual = max((s.match for play in present for s in play.steps.values()), default=1.0)
        return number - self._searched >= (2 if best < 0.8 * usual else 5)

    def _look(self, number: int) -> None:
        numbers = [n for n in range(number - SEARCHED + 1, number + 1) if n in self.sounds]
        known = {n: self.known(n) for n in numbers}
        power = np.concatenate([self.sounds[n].power for n in numbers])
        nothing = np.zeros((STEP, BANDS), np.float32)
        explained = np.concatenate([nothing if k is None else k for k in known.values()])
        found = attacks(power, ATTACKS_PER_S, power > 2.5 * explained)
        middle = len(power) // 2
        checked = numbers[-CHECKED:]
        targets: list[Floats] = []
        best = None
        for track, template, candidate in self._search(found, middle):
            if candidate.votes < FEWEST_VOTES:
                break
            targets = targets or [detail(self.sounds[n].power, known[n]) for n in checked]
            since = [(n - numbers[0] + 0.5) * STEP - 0.5 - middle for n in checked]
            opened = template()
            match, at, step = _check(opened, candidate, targets, since)
            if match > (best[0] if best else LIKELY):
                best = match, Followed(track, opened, checked[at], step, candidate.key_lock)
        if best:
            self._adopt(best[1], number)

    def _adopt(self, play: Followed, now: int) -> None:
        """Follows a new play up to the present, and back to where it began."""
        [(found, step)] = play.steps.items()
        step.power = play.template.power(step.path, step.pitch)
        self.plays.append(play)
        self._unmix(found)
        for each in self.at(found):
            each.measure(found, detail(self.sounds[found].power, self.known(found, each)))
        for number in range(found + 1, now + 1):
            self._follow([play], number, 1)
        play.reconsider(found)
        number = found
        while number - 1 in self.sounds and not self._lost(play, number, -1):
            number -= 1
            self._follow([play], number, -1)
            if play.steps[number].jumped[0] != play.steps[number + 1].jumped[0]:
                play.reconsider(number + 1)
        play.reconsider(found)
        for earlier in self.plays[:-1]:
            if earlier.track.id == play.track.id and self._resumes(earlier, play):
                self._join(earlier, play)
                break

    def _resumes(self, earlier: Followed, later: Followed) -> bool:
        """Whether two plays of one track are one, across a seek or a pause."""
        before, after = earlier.heard, later.heard
        if not (before and after) or len({*before} & {*after}) > 3 or after[-1] <= before[-1]:
            return False
        first = min(number for number in after if number > before[-1])
        between = range(before[-1] + 1, first)
        replaced = any(p.steps[n].match > CLEAR and p.proven for n in between for p in self.at(n))
        ended = earlier.steps[before[-1]].path[-1] > earlier.template.columns - 5 * STEP
        again = ended and later.steps[first].path[0] < 5 * STEP
        return len(between) <= RESUMED_STEPS and not replaced and not again

    def _join(self, earlier: Followed, later: Followed) -> None:
        self.plays.remove(later)
        first = earlier.take_over(later)
        earlier.playing, earlier.since_jump = True, 0
        earlier.touch(first)
        for number in range(min(later.steps), max(later.steps) + 1):
            if number in earlier.steps:
                self._unmix(number)
        earlier.touch(earlier.reconsider(first - 1))

    def _forget(self, before: int) -> None:
        self.sounds = {number: each for number, each in self.sounds.items() if number >= before}
        for play in self.plays:
            dropped = [play.steps.pop(number) for number in list(play.steps) if number < before]
            play.proof_dropped += _proof(dropped)
            play.whole &= not dropped
        self.plays = [play for play in self.plays if play.steps]


def _unexplained(power: Floats, known: Floats) -> float:
    """The share of cells with far more in them than is known."""
    return np.count_nonzero(power > 3 * known) / power.size


def _check(
    template: Template, candidate: Candidate, targets: list[Floats], since: list[float]
) -> tuple[float, int, Step]:
    """A candidate's mean match at the best rate near its own; and its best step, with its place."""
    rates = candidate.rate * (1 + np.arange(-6, 7) * 0.004)
    pitch = 1.0 if candidate.key_lock else round(candidate.rate, 4)
    centre, pivot = candidate.column + candidate.rate * np.mean(since), np.mean(since)
    matches = np.array(
        [
            template.matches(
                unpitched(target, pitch), centre + np.outer(rates, at - pivot + FROM_CENTRE), 6
            )
            for target, at in zip(targets, since, strict=True)
        ]
    )
    mean = matches.mean(axis=0)
    which, lag = np.unravel_index(mean.argmax(), mean.shape)
    best, rate = int(matches[:, which, lag].argmax()), float(rates[which])
    place = centre + peak(mean[which]).lag + rate * (since[best] - pivot)
    pitch = 1.0 if candidate.key_lock else round(rate, 4)
    return float(mean.max()), best, Step(float(place), rate, np.zeros(STEP), pitch)
