"""Finds and follows the plays in one tap's sound, a step at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from monitor.decks.recognised.bands import BANDS, Floats
from monitor.decks.recognised.follower import (
    BETTER,
    BETTER_VERSION,
    HEARD,
    Follower,
    Step,
    pitch_of,
)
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
TWIN, TWIN_STEPS = 0.5, 8
"""The match between two edits of a track, and in how many of a play's first steps it is sought."""
ALIKE = 0.8
"""A candidate with this share of the best one's match may be another version of its track."""
MAX_FOLLOWED = 4
MISSES, MAX_UNHEARD = 7, 30
"""A play is over after so many steps in which it would have been heard, or so many of any kind."""
FAINT = 0.04
"""Over so many steps, this mean match is no chance."""
RESUMED_STEPS = 20
PROOF, CLEAR, CLEAR_IN_BLEND = 0.7, 0.4, 0.24
"""A play is named once its matches, less one of the two others, add up to the first. Unknown music
can match a track that shares its samples, but then much of the sound is left unexplained."""
WELL_EXPLAINED = 0.45
KEY_SHIFT, SELDOM = 3, 4
"""The most semitones that are tried; and in long unknown music, in one search of how many."""
BLENDED_STEPS, ECHO = 2, 4 * STEP
"""A track is mixed into itself if so many steps need two places in it, further apart than this."""
RECONSIDERED_AT = (12, 40, 120)

Search = Callable[[Attacks, float], Iterable[tuple[ReferenceTrack, Candidate]]]


@dataclass(slots=True)
class Sound:
    power: Floats
    whole: bool
    """None of it was lost in capture."""
    level: float
    floor: Floats
    energy: float
    """Of its detail."""

    def detail(self, known: Floats | None) -> Floats:
        return detail(self.power, known, self.floor)


class Followed(Follower):
    """A play, with what has happened to it since it was last reported."""

    def __init__(
        self, track: ReferenceTrack, template: Template, number: int, first: Step, found: Candidate
    ):
        super().__init__(template, number, first, found.key_lock, found.key_shift)
        self.track = track
        self.playing = True
        self.changed_from: int | None = number
        self.proof_dropped = 0.0
        self.whole = True
        """None of its steps has been forgotten."""
        self.since_jump = 0
        self.versions: list[tuple[ReferenceTrack, float]] = []
        """Tracks that matched about as well when it was found, and how far on in each that was."""

    def place(self, number: int) -> float:
        """Its column in the middle of a step, going by its first."""
        first, step = next(iter(self.steps.items()))
        return step.travelled + (number - first) * STEP * step.rate

    def choose_version(self) -> None:
        """A clean edit or a new master differs too little for a few seconds to tell."""
        waiting, self.versions = self.versions, []
        while waiting and self.whole:
            track, shift = waiting.pop()
            lead = self.try_version(Template(track.features("bands")), shift)
            if lead > BETTER_VERSION:
                waiting, self.versions = (
                    [(other, by - shift) for other, by in each] for each in (waiting, self.versions)
                )
                self.track, track, shift = track, self.track, -shift
            if abs(lead) < BETTER:
                self.versions.append((track, shift))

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
    return sum(step.proof for step in steps)


class Listener:
    def __init__(self, search: Search) -> None:
        self.sounds: dict[int, Sound] = {}
        self.plays: list[Followed] = []
        """Those with steps that are still kept."""
        self._search = search
        self._searched = 0
        self._puzzled = 0
        """How many searches in a row have been for sound that no play explains."""

    def hear(self, number: int, power: Floats, whole: bool) -> None:
        floor = floor_of(power)
        energy = _energy(detail(power, None, floor))
        self.sounds[number] = Sound(power, whole, float(power.sum()) / STEP, floor, energy)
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
            if not play.playing or play.since_jump in RECONSIDERED_AT:
                play.choose_version()
                self._reconsider(play, max(play.heard, default=number))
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
            moved |= play.correct(number, direction, sound.detail(known), unexplained)
        if moved:
            self._unmix(number)
        self._judge(number, [play for play in present if play not in plays])

    def _judge(self, number: int, stale: list[Followed]) -> None:
        """Settles each play's match in a step. The `stale` ones are first measured again."""
        sound, present = self.sounds[number], self.at(number)
        known = _or_nothing(self.known(number))
        left, whole = sound.detail(known), known + sound.floor
        well = _energy(left) < (1 - WELL_EXPLAINED) * sound.energy
        stood = True
        for play in present:
            play.touch(number)
            target = sound.detail(self.known(number, play))
            if play in stale:
                play.measure(number, target)
            step = play.steps[number]
            late = lateness(left, step.sound, whole) if step.heard else 0.0
            stood &= play.confirm(number, 1 - _energy(left) / _energy(target), late)
            step.proof = max(0.0, step.match - (CLEAR_IN_BLEND if well else CLEAR))
        if not stood:
            self._unmix(number)
            self._judge(number, present)

    def _reconsider(self, play: Followed, number: int) -> None:
        play.reconsider(number)
        for moved in [number for number, step in play.steps.items() if step.gains is None]:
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
        best, best_lead, likely = None, 0.0, {}
        for track, candidate in self._candidates(found, middle, number):
            template = Template(track.features("bands"))
            rival = next((play for play in recent if play.track.id == track.id), None)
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
            play = Followed(track, template, checked[at], step, candidate)
            if not rival and (rival := self._twin(play, checked[at])):
                match = _check(template, candidate, targets(rival), since)[0]
            likely[play] = match
            held = [rival.steps[n].match for n in checked if n in rival.steps] if rival else []
            if (lead := match - max(LIKELY, sum(held) / len(checked) + BETTER)) > best_lead:
                best, best_lead = (play, rival), lead
        if best:
            play = best[0]
            play.versions = [
                (other.track, other.place(number) - play.place(number))
                for other, match in likely.items()
                if other is not play and match > ALIKE * likely[play]
            ]
            self._adopt(*best, number)

    def _candidates(
        self, found: Attacks, column: float, number: int
    ) -> Iterator[tuple[ReferenceTrack, Candidate]]:
        """A shifted key is rare, so each size is tried in turn, and only for unexplained sound."""
        yield from self._search(found, column)
        explained = sum(play.steps[number].match for play in self.at(number)) > CLEAR
        self._puzzled = 0 if explained else self._puzzled + 1
        if self._puzzled and (self._puzzled <= 2 * KEY_SHIFT or self._puzzled % SELDOM == 0):
            size = (self._puzzled - 1) % KEY_SHIFT + 1
            for shift in (size, -size):
                for track, each in self._search(found._replace(pitch=found.pitch - shift), column):
                    yield track, each._replace(key_lock=True, key_shift=shift)

    def _twin(self, play: Followed, number: int) -> Followed | None:
        """The play that this one sounds like in a step, as another edit of its track would."""
        step = play.steps[number]
        for other in self.at(number):
            theirs = other.steps[number]
            if other is not play and theirs.heard and theirs.power is not None:
                target = unpitched(detail(theirs.power), step.pitch)
                if play.template.align(target, step.path, 2, 0).match > TWIN:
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
        twins = [] if rival else [self._twin(play, n) for n in sorted(play.steps)[:TWIN_STEPS]]
        if rival_found := next((each for each in twins if each and twins.count(each) > 2), None):
            self.plays.remove(rival := rival_found)
            play.steps = {number: step for number, step in play.steps.items() if number >= found}
            self._follow_back(play, found)
        if rival and len(both := self._blended(rival, play)) >= BLENDED_STEPS:
            self._part(rival, play, both[len(both) // 2], now)
        elif rival:
            self._settle(rival, play)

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

    def _settle(self, earlier: Followed, later: Followed) -> None:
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
        if self._is_one_play(earlier, later, first):
            self.plays.remove(later)
            earlier.take_over(later, first)
            earlier.track, earlier.playing, earlier.since_jump = later.track, True, 0
            earlier.versions = later.versions
        self._refit(range(min(first - RESUMED_STEPS, *later.steps), numbers.stop))
        if later not in self.plays and first - 1 in earlier.steps:
            self._reconsider(earlier, first - 1)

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

    def _blended(self, earlier: Followed, later: Followed) -> list[int]:
        """The steps in which two places in the music are heard at once. Where they are only alike,
        one of them explains as much as both."""
        both = []
        for number in sorted(set(earlier.heard) & set(later.heard)):
            steps, sound = (earlier.steps[number], later.steps[number]), self.sounds[number]
            powers = [step.power for step in steps if step.power is not None]
            if abs(steps[0].path[0] - steps[1].path[0]) > ECHO and len(powers) == 2:
                gains = unmix(sound.power, powers)
                parts = [power * each.by_band for power, each in zip(powers, gains, strict=True)]
                left = _energy(sound.detail(parts[0] + parts[1]))
                alone = min(_energy(sound.detail(step.sound)) for step in steps)
                both += [number] if left < (1 - WELL_EXPLAINED) * alone else []
        return both

    def _part(self, earlier: Followed, later: Followed, middle: int, now: int) -> None:
        """Each may have strayed onto the other, so is followed again from inside their blend."""
        earlier.steps = {n: step for n, step in earlier.steps.items() if n <= middle}
        later.steps = {n: step for n, step in later.steps.items() if n >= middle}
        self.plays.append(earlier)
        earlier.playing = True
        self._refit(range(min(earlier.steps), middle + 1))
        for number in range(middle + 1, now + 1):
            self._follow([earlier], number, 1)
        self._follow_back(later, middle)

    def _refit(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if present := self.at(number):
                self._unmix(number)
                self._judge(number, present)

    def _forget(self, before: int) -> None:
        self.sounds = {number: each for number, each in self.sounds.items() if number >= before}
        for play in self.plays:
            dropped = [play.steps.pop(number) for number in list(play.steps) if number < before]
            play.proof_dropped += _proof(dropped)
            play.whole &= not dropped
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
