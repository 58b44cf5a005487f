"""Finds and follows the plays in one tap's sound, a step at a time."""

import numpy as np

from monitor.decks.recognised.bands import Floats
from monitor.decks.recognised.finder import Finder
from monitor.decks.recognised.followed import Followed
from monitor.decks.recognised.follower import HEARD
from monitor.decks.recognised.matching import STEP
from monitor.decks.recognised.mixture import QUIET, Mixture
from monitor.decks.recognised.search import CHECKED, LIKELY, RESUMED_STEPS, Search

KEPT_STEPS, DROPPED_STEPS = 150, 30
"""How far back a play can be followed, and how many steps are forgotten at a time."""
MISSES, MAX_UNHEARD = 7, 30
"""A play is over after so many steps in which it would have been heard, or so many of any kind."""
FAINT = 0.04
"""Over so many steps, this mean match is no chance."""
RECONSIDERED_AT = (4, 12, 40, 120)
"""So many steps after a jump, the place that it went to is checked, and whether it was a blend."""
VERSION_STEPS = 30
"""A play's versions are compared at those times too, and once in so many steps."""
LONGEST_ECHO, BLEND_REACH = 4 * STEP, 8
"""A longer jump may be a blend, which is sought in so many steps on either side."""
BLENDED, BLENDED_STEPS = 0.3, 2
"""It is one if both places explain this share of what either leaves, in so many steps."""


class Listener:
    def __init__(self, finder: Finder) -> None:
        self.mixture = Mixture(finder)
        self._search = Search(self.mixture)

    def hear(self, number: int, power: Floats, captured: bool, cancelled: bool) -> None:
        self.mixture.add(number, power, captured, cancelled)
        playing = [play for play in self.mixture.plays if play.playing]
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
        if self._search.is_due(number) and (found := self._search.best(number)):
            self._adopt(*found, number)
        if len(self.mixture.sounds) >= KEPT_STEPS + DROPPED_STEPS:
            self.mixture.forget(number - KEPT_STEPS)

    def finish(self) -> None:
        """The audio ends with the step that was last heard."""
        for play in self.mixture.plays:
            if play.playing:
                self._choose_version(play)

    def _follow(self, plays: list[Followed], number: int, direction: int) -> None:
        if not plays:
            return
        for play in plays:
            play.expect(number, direction)
        sound, present = self.mixture.sounds[number], self.mixture.at(number)
        if len(present) > 1:
            self.mixture.fit_gains(number)
        moved = len(present) == 1
        for play in plays if sound.level > QUIET else ():
            known = self.mixture.known(number, play)
            # A play that has faded out needs no other explanation.
            unexplained = known is None or _unexplained(sound.power, known) > 0.1
            # Beside another play of its music, it would jump to where that one is.
            may_change = unexplained and not self.mixture.is_doubled(play, number)
            moved |= play.correct(number, direction, sound.detail(known), may_change)
        if moved:
            self.mixture.fit_gains(number)
        self.mixture.judge(number, [play for play in present if play not in plays])

    def _reconsider(self, play: Followed, number: int) -> None:
        play.reconsider(number)
        self.mixture.refit_moved()

    def _choose_version(self, play: Followed) -> None:
        play.choose_version(self.mixture.finder.versions(play.track).values())
        self.mixture.refit_moved()

    def _lost(self, play: Followed, number: int, direction: int) -> bool:
        """Going unheard counts for little where the track is quiet, or capture failed."""
        unheard = []
        while (step := play.steps.get(number)) and not step.heard:
            unheard.append((step, self.mixture.sounds[number]))
            number -= direction
        if len(unheard) < MISSES:
            return False
        faint = np.mean([step.match for step, _ in unheard[:MISSES]]) > FAINT
        powers = [float(s.power.sum()) for s in play.steps.values() if s.power is not None]
        usual = float(np.median(powers))
        misses = sum(
            not 0 < step.path[0] < play.template.columns
            or (sound.captured and step.power is not None and step.power.sum() > usual / 30)
            for step, sound in unheard
        )
        return (misses >= MISSES and not faint) or len(unheard) >= MAX_UNHEARD

    def _adopt(self, play: Followed, rival: Followed | None, now: int) -> None:
        """Follows a new play up to the present, and back to where it began. A rival would explain
        the same sound, so it is set aside meanwhile."""
        [found] = play.steps
        if rival:
            self.mixture.plays.remove(rival)
        self.mixture.plays.append(play)
        self.mixture.refit([found])
        if play.steps[found].match < LIKELY:
            self.mixture.plays.remove(play)
            self.mixture.plays += [rival] if rival else []
            self.mixture.refit([found])
            return
        for number in range(found + 1, now + 1):
            self._follow([play], number, 1)
        self._follow_back(play, found)
        if rival:
            self._merge_or_part(rival, play, now)

    def _follow_back(self, play: Followed, start: int) -> None:
        self._reconsider(play, start)
        number = start
        with play.going_back():
            while number - 1 in self.mixture.sounds and not self._lost(play, number, -1):
                number -= 1
                self._follow([play], number, -1)
                if play.steps[number].jumped[0] != play.steps[number + 1].jumped[0]:
                    self._reconsider(play, number + 1)
        play.trim(-1)
        self._reconsider(play, start)

    def _merge_or_part(self, earlier: Followed, later: Followed, now: int) -> None:
        """The later takes over from where it matches better, unless it is another play."""
        numbers = range(min(*earlier.steps, *later.steps), max(later.steps) + 1)
        old, new = (
            np.array(
                [max(play.steps[n].match - HEARD, 0) if n in play.steps else 0 for n in numbers]
            )
            for play in (earlier, later)
        )
        lead = np.cumsum(np.append(0, old - new - 0.02 * (new > 0)))[:-1]
        first = max(numbers[int(lead.argmax())], min(later.steps))
        self.mixture.plays.append(earlier)
        self._agree_on_version(earlier, later, first)
        if self._is_one_play(earlier, later, first):
            self.mixture.plays.remove(later)
            earlier.take_over(later, first)
            earlier.track, earlier.playing, earlier.since_jump = later.track, True, 0
        elif max(later.heard, default=0) < first:
            self.mixture.plays.remove(later)
        elif min(later.steps) < first in earlier.steps and self.mixture.is_version(
            earlier, later.track
        ):
            self._follow_apart(earlier, later, first, now)
        self.mixture.refit_moved()
        self.mixture.refit(range(min(first - RESUMED_STEPS, *later.steps), numbers.stop))
        if later not in self.mixture.plays and first - 1 in earlier.steps:
            self._reconsider(earlier, first - 1)

    def _agree_on_version(self, earlier: Followed, later: Followed, first: int) -> None:
        """Either takes the other's version, if its own side of step `first` allows that."""
        before = [number for number in sorted(earlier.steps) if number < first]
        after = [number for number in sorted(later.steps) if number >= first]
        for play, other, numbers in ((earlier, later, before), (later, earlier, after)):
            if version := self.mixture.finder.versions(play.track).get(other.track.id):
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
        replaced = any(
            play.proven and play.steps[n].proof for n in between for play in self.mixture.at(n)
        )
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
        if sum(self.mixture.only_both(play, n, offsets) > BLENDED for n in near) < BLENDED_STEPS:
            return
        self.mixture.plays.append(later := play.split(at))
        self._follow_apart(play, later, at, now)

    def _follow_apart(self, earlier: Followed, later: Followed, middle: int, now: int) -> None:
        """Each may have strayed onto the other, so is followed again from inside their blend."""
        earlier.steps = {n: step for n, step in earlier.steps.items() if n <= middle}
        later.steps = {n: step for n, step in later.steps.items() if n >= middle}
        self.mixture.refit_moved()
        self.mixture.refit([middle])
        earlier.playing = True
        for number in range(middle + 1, now + 1):
            if earlier.playing:
                self._follow([earlier], number, 1)
                earlier.playing = not self._lost(earlier, number, 1)
        self._follow_back(later, middle)


def _unexplained(power: Floats, known: Floats) -> float:
    """The share of cells with far more in them than is known."""
    return np.count_nonzero(power > 3 * known) / power.size
