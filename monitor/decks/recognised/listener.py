"""Finds and follows the plays in one tap's sound, a step at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from monitor.decks.recognised.bands import BANDS, Floats
from monitor.decks.recognised.finder import SAME_MUSIC, Finder
from monitor.decks.recognised.followed import Followed
from monitor.decks.recognised.follower import BETTER, HEARD, Step, pitch_of
from monitor.decks.recognised.hashes import Attacks, attacks
from monitor.decks.recognised.index import Candidate
from monitor.decks.recognised.matching import (
    FROM_CENTRE,
    SILENT,
    STEP,
    Template,
    detail,
    floor_of,
    lateness,
    peak,
    unpitched,
)
from monitor.decks.recognised.reference import ReferenceTrack
from monitor.decks.recognised.unmix import unmix

KEPT_STEPS, DROPPED_STEPS = 150, 30
"""How far back a play can be followed, and how many steps are forgotten at a time."""
QUIET = 1e-7
SEARCHED, CHECKED = 6, 4
"""The last steps in which candidates are sought, and in which they are checked."""
ATTACKS_PER_S = 22
LIKELY = 0.2
"""The match at which a candidate is followed."""
MAX_FOLLOWED = 4
MISSES, MAX_UNHEARD = 7, 30
"""A play is over after so many steps in which it would have been heard, or so many of any kind."""
FAINT = 0.04
"""Over so many steps, this mean match is no chance."""
RESUMED_STEPS = 20
CLEAR, CLEAR_IN_BLEND = 0.4, 0.24
"""A step's proof is its match less one of these. Unknown music can match a track that shares its
samples, but then much of the sound is left unexplained."""
WELL_EXPLAINED = 0.45
KEY_SHIFT, SELDOM = 3, 4
"""The most semitones that are tried; and in long unknown music, in one search of how many."""
RECONSIDERED_AT = (4, 12, 40, 120)
"""So many steps after a jump, the place that it went to is checked, and whether it was a blend."""
LONGEST_ECHO, BLEND_REACH = 4 * STEP, 8
"""A longer jump may be a blend, which is sought in so many steps on either side."""
BLENDED, BLENDED_STEPS = 0.3, 2
"""It is one if both places explain this share of what either leaves, in so many steps."""
LIKENESS = 0.2
"""The share of what one play leaves that another play of the same music explains by chance."""
VERSION_STEPS = 30
"""A play's versions are compared at those times too, and once in so many steps."""


@dataclass(slots=True)
class Sound:
    power: Floats
    whole: bool
    """None of it was lost in capture."""
    cancelled: bool
    """Its channels cancel, so only the first was listened to."""
    level: float
    floor: Floats
    energy: float
    """Of its detail."""

    def detail(self, known: Floats | None) -> Floats:
        return detail(self.power, known, self.floor)

    def is_explained(self, left: Floats) -> bool:
        """By tracks that leave this much of its detail."""
        return _energy(left) < (1 - WELL_EXPLAINED) * self.energy


class Listener:
    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self.sounds: dict[int, Sound] = {}
        self.plays: list[Followed] = []
        """Those with steps that are still kept."""
        self._searched = 0
        self._puzzled = 0
        """How many searches in a row have been for sound that no play explains."""

    def hear(self, number: int, power: Floats, whole: bool, cancelled: bool) -> None:
        floor = floor_of(power)
        energy = _energy(detail(power, None, floor))
        level = float(power.sum()) / STEP
        self.sounds[number] = Sound(power, whole, cancelled, level, floor, energy)
        playing = [play for play in self.plays if play.playing]
        self._follow(playing, number, 1)
        for play in playing:
            step = play.steps[number]
            jumped = step.jumped[-1] != play.steps[number - 1].jumped[-1]
            play.since_jump = 0 if jumped else play.since_jump + 1
            play.playing = not self._lost(play, number, 1)
            if play.since_jump == 2 and (at := number - 3) in play.steps:
                self._reconsider(play, at)
            if not play.playing:
                play.trim(1)
            due = not play.playing or play.since_jump in RECONSIDERED_AT
            if due:
                self._reconsider(play, max(play.heard, default=number))
            if due or not number % VERSION_STEPS:
                self._choose_version(play)
            if not play.playing:
                play.template.release()
            elif play.since_jump in RECONSIDERED_AT:
                self._split_if_blended(play, number)
        if self._search_is_due(number):
            self._searched = number
            self._look(number)
        if len(self.sounds) >= KEPT_STEPS + DROPPED_STEPS:
            self._forget(number - KEPT_STEPS)

    def finish(self) -> None:
        """The audio ends with the step that was last heard."""
        for play in self.plays:
            if play.playing:
                self._choose_version(play)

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
            # Beside another play of its music, it would jump to where that one is.
            may_change = unexplained and not self._is_doubled(play, number)
            moved |= play.correct(number, direction, sound.detail(known), may_change)
        if moved:
            self._unmix(number)
        self._judge(number, [play for play in present if play not in plays])

    def _judge(self, number: int, stale: list[Followed]) -> None:
        """Settles each play's match in a step. The `stale` ones are first measured again."""
        sound, present = self.sounds[number], self.at(number)
        known = _or_nothing(self.known(number))
        left, whole = sound.detail(known), known + sound.floor
        well = sound.is_explained(left)
        stood = True
        for play in present:
            play.touch(number)
            target = sound.detail(self.known(number, play))
            if play in stale:
                play.measure(number, target)
            step = play.steps[number]
            late = lateness(left, step.sound, whole) if step.heard else 0.0
            explained = 1 - _energy(left) / _energy(target)
            if self._is_doubled(play, number):
                explained -= LIKENESS
            stood &= play.confirm(number, explained, late)
            step.proof = max(0.0, step.match - (CLEAR_IN_BLEND if well else CLEAR))
        if not stood:
            self._unmix(number)
            self._judge(number, present)

    def _reconsider(self, play: Followed, number: int) -> None:
        play.reconsider(number)
        self._refit_moved()

    def _choose_version(self, play: Followed) -> None:
        play.choose_version(self.finder.versions(play.track).values())
        self._refit_moved()

    def _refit_moved(self) -> None:
        steps = (each for play in self.plays for each in play.steps.items())
        for moved in sorted({number for number, step in steps if step.gains is None}):
            self._unmix(moved)
            self._judge(moved, [])

    def by_column(self, play: Followed, number: int) -> Floats:
        """A play's match in each column of a step."""
        own = play.steps[number].power
        assert own is not None
        ours, theirs = (
            detail(*each, steady=True)
            for each in ((own,), (self.sounds[number].power, self.known(number, play)))
        )
        sizes = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        return np.asarray((ours * theirs).sum(axis=1) / (sizes + 1e-6))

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
        power = np.concatenate([self.sounds[n].power for n in numbers])
        known = np.concatenate([_or_nothing(self.known(n)) for n in numbers])
        unknown = power * np.square(power / (power + 3 * known + SILENT))
        found = attacks(unknown, ATTACKS_PER_S, power > 1.5 * known)
        middle, checked = len(power) // 2, numbers[-CHECKED:]
        since = [(n - numbers[0] + 0.5) * STEP - 0.5 - middle for n in checked]

        @cache
        def targets(without: Followed | None) -> list[Floats]:
            return [self.sounds[n].detail(self.known(n, without)) for n in checked]

        recent = [play for play in self.plays if max(play.steps) > number - RESUMED_STEPS]
        recent.sort(key=lambda play: -max(play.steps))
        best, best_lead = None, 0.0
        for track, candidate in self._candidates(found, middle, number):
            template = Template(track.features("bands"))
            rival = next((play for play in recent if self._is_version(play, track)), None)
            match, at, step = _check(template, candidate, targets(rival), since)
            if match <= LIKELY:
                continue
            # Drums match at any pitch, and the rate alone can give the shifted one.
            plain = (candidate._replace(key_shift=0, key_lock=lock) for lock in (False, True))
            if candidate.key_shift and any(
                _check(template, each, targets(rival), since)[0] > match - 2 * BETTER
                for each in plain
            ):
                continue
            play = Followed(track, checked[at], step, candidate.key_lock, candidate.key_shift)
            if not rival and (rival := self._twin(play, checked[at])):
                match = _check(template, candidate, targets(rival), since)[0]
            held = [rival.steps[n].match for n in checked if n in rival.steps] if rival else []
            if (lead := match - max(LIKELY, sum(held) / len(checked) + BETTER)) > best_lead:
                best, best_lead = (play, rival), lead
        if best:
            self._adopt(*best, number)

    def _candidates(
        self, found: Attacks, column: float, number: int
    ) -> Iterator[tuple[ReferenceTrack, Candidate]]:
        """A shifted key is rare, so each size is tried in turn, and only for unexplained sound."""
        yield from self.finder.search(found, column)
        explained = sum(play.steps[number].match for play in self.at(number)) > CLEAR
        self._puzzled = 0 if explained else self._puzzled + 1
        if self._puzzled and (self._puzzled <= 2 * KEY_SHIFT or self._puzzled % SELDOM == 0):
            size = (self._puzzled - 1) % KEY_SHIFT + 1
            for shift in (size, -size):
                for track, each in self.finder.search(
                    found._replace(pitch=found.pitch - shift), column
                ):
                    yield track, each._replace(key_lock=True, key_shift=shift)

    def _is_version(self, play: Followed, track: ReferenceTrack) -> bool:
        return track.id == play.track.id or track.id in self.finder.versions(play.track)

    def _is_doubled(self, play: Followed, number: int) -> bool:
        return any(
            self._is_version(each, play.track) for each in self.at(number) if each is not play
        )

    def _twin(self, play: Followed, number: int) -> Followed | None:
        """The play that this one sounds like in a step, as another edit of its track would."""
        step = play.steps[number]
        for other in self.at(number):
            theirs = other.steps[number]
            if other is not play and theirs.heard and theirs.power is not None:
                target = unpitched(detail(theirs.power), step.pitch)
                if play.template.align(target, step.path, 2, 0).match > SAME_MUSIC:
                    return other
        return None

    def _adopt(self, play: Followed, rival: Followed | None, now: int) -> None:
        """Follows a new play up to the present, and back to where it began. A rival is a play of
        the same music: the two are followed apart, and then made one."""
        [found] = play.steps
        if rival:
            self.plays.remove(rival)
        self.plays.append(play)
        self._refit([found])
        if play.steps[found].match < LIKELY:
            self.plays.remove(play)
            self.plays += [rival] if rival else []
            self._refit([found])
            return
        for number in range(found + 1, now + 1):
            self._follow([play], number, 1)
        self._follow_back(play, found)
        if rival:
            self._settle(rival, play, now)

    def _follow_back(self, play: Followed, start: int) -> None:
        self._reconsider(play, start)
        number = start
        with play.going_back():
            while number - 1 in self.sounds and not self._lost(play, number, -1):
                number -= 1
                self._follow([play], number, -1)
                if play.steps[number].jumped[0] != play.steps[number + 1].jumped[0]:
                    self._reconsider(play, number + 1)
        play.trim(-1)
        self._reconsider(play, start)

    def _settle(self, earlier: Followed, later: Followed, now: int) -> None:
        """The later takes over from where it matches better, unless it is another play."""
        numbers = range(min(*earlier.steps, *later.steps), max(later.steps) + 1)
        theirs, ours = (
            np.array(
                [max(play.steps[n].match - HEARD, 0) if n in play.steps else 0 for n in numbers]
            )
            for play in (earlier, later)
        )
        lead = np.cumsum(np.append(0, theirs - ours - 0.02 * (ours > 0)))[:-1]
        first = max(numbers[int(lead.argmax())], min(later.steps))
        self.plays.append(earlier)
        self._agree_on_version(earlier, later, first)
        if self._is_one_play(earlier, later, first):
            self.plays.remove(later)
            earlier.take_over(later, first)
            earlier.track, earlier.playing, earlier.since_jump = later.track, True, 0
        elif max(later.heard, default=0) < first:
            self.plays.remove(later)
        elif min(later.steps) < first in earlier.steps and self._is_version(earlier, later.track):
            self._part(earlier, later, first, now)
        self._refit_moved()
        self._refit(range(min(first - RESUMED_STEPS, *later.steps), numbers.stop))
        if later not in self.plays and first - 1 in earlier.steps:
            self._reconsider(earlier, first - 1)

    def _agree_on_version(self, earlier: Followed, later: Followed, first: int) -> None:
        """Either takes the other's version, if its own side of step `first` allows that."""
        before = [number for number in sorted(earlier.steps) if number < first]
        after = [number for number in sorted(later.steps) if number >= first]
        for play, other, numbers in ((earlier, later, before), (later, earlier, after)):
            if version := self.finder.versions(play.track).get(other.track.id):
                play.try_version(version, numbers)

    def _is_one_play(self, earlier: Followed, later: Followed, first: int) -> bool:
        """Across a seek, a pause or a wrong guess."""
        before = [number for number in earlier.heard if number < first]
        after = [number for number in later.heard if number >= first]
        if not after:
            return False
        if earlier.track.id != later.track.id or not before:
            return len(before) <= CHECKED and bool(earlier.heard)
        between = range(before[-1] + 1, after[0])
        replaced = any(play.proven and play.steps[n].proof for n in between for play in self.at(n))
        ended = earlier.steps[earlier.heard[-1]].path[-1] > earlier.template.columns - 5 * STEP
        again = ended and later.steps[later.heard[0]].path[0] < 5 * STEP
        # A track's ending can be like its opening, and then the two began together.
        again &= later.heard[0] > earlier.heard[0] + CHECKED
        return len(between) <= RESUMED_STEPS and not replaced and not again

    def _split_if_blended(self, play: Followed, now: int) -> None:
        """What was taken for a jump is a blend of two plays, if both places were heard at once."""
        at = max(play.jumps(sorted(play.steps)), default=now)
        if at == now:
            return
        offsets = play.steps[at - 1].jumped[-1], play.steps[at].jumped[-1]
        if abs(offsets[0] - offsets[1]) <= LONGEST_ECHO:
            return
        near = [n for n in range(at - BLEND_REACH, at + BLEND_REACH) if n in play.steps and n != at]
        if sum(self._only_both(play, n, offsets) > BLENDED for n in near) < BLENDED_STEPS:
            return
        self.plays.append(later := play.split(at))
        self._part(play, later, at, now)

    def _part(self, earlier: Followed, later: Followed, middle: int, now: int) -> None:
        """Each may have strayed onto the other, so is followed again from inside their blend."""
        earlier.steps = {n: step for n, step in earlier.steps.items() if n <= middle}
        later.steps = {n: step for n, step in later.steps.items() if n >= middle}
        self._refit_moved()
        self._refit([middle])
        earlier.playing = True
        for number in range(middle + 1, now + 1):
            if earlier.playing:
                self._follow([earlier], number, 1)
                earlier.playing = not self._lost(earlier, number, 1)
        self._follow_back(later, middle)

    def _only_both(self, play: Followed, number: int, offsets: tuple[float, float]) -> float:
        """Of what the better of two places in a track leaves, the share that both explain."""
        step, sound = play.steps[number], self.sounds[number]
        places = [play.template.power(step.path - step.jumped + by, step.pitch) for by in offsets]
        others = [o.steps[number].power for o in self.at(number) if o is not play]

        def left(*some: Floats) -> Floats:
            powers = [*some, *(power for power in others if power is not None)]
            gains = unmix(sound.power, powers)
            parts = [power * each.by_band for power, each in zip(powers, gains, strict=True)]
            return sound.detail(np.sum(parts, axis=0))

        both = left(*places)
        if not sound.is_explained(both):  # music that is at neither place is a little like each
            return 0.0
        return 1 - _energy(both) / min(_energy(left(place)) for place in places)

    def _refit(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if present := self.at(number):
                self._unmix(number)
                self._judge(number, present)

    def _forget(self, before: int) -> None:
        self.sounds = {number: each for number, each in self.sounds.items() if number >= before}
        for play in self.plays:
            play.forget(before)
        self.plays = [play for play in self.plays if play.steps]


def _or_nothing(known: Floats | None) -> Floats:
    return np.zeros((STEP, BANDS), np.float32) if known is None else known


def _energy(values: Floats) -> float:
    return float(np.vdot(values, values)) + 1e-6


def _unexplained(power: Floats, known: Floats) -> float:
    """The share of cells with far more in them than is known."""
    return np.count_nonzero(power > 3 * known) / power.size


def _check(
    template: Template, candidate: Candidate, targets: list[Floats], since: list[float]
) -> tuple[float, int, Step]:
    """A candidate's mean match at the best rate near its own; and its best step, with its place."""
    rates = candidate.rate * (1 + np.arange(-6, 7) * 0.004)
    pitch = pitch_of(candidate.rate, candidate.key_lock, candidate.key_shift)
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
    pitch = pitch_of(rate, candidate.key_lock, candidate.key_shift)
    step = Step(float(place), rate, np.zeros(STEP), pitch)
    step.render(template)
    return float(mean.max()), best, step
