"""Looks in the pool for the sound that the known plays leave unexplained."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from monitor.decks.recognised.bands import Floats
from monitor.decks.recognised.finder import SAME_MUSIC
from monitor.decks.recognised.followed import Followed
from monitor.decks.recognised.follower import BETTER, Step, pitch_of
from monitor.decks.recognised.hashes import Attacks, attacks
from monitor.decks.recognised.index import Candidate
from monitor.decks.recognised.matching import (
    FROM_CENTRE,
    SILENT,
    STEP,
    Template,
    detail,
    peak,
    unpitched,
)
from monitor.decks.recognised.mixture import CLEAR, QUIET, Mixture, or_silence
from monitor.decks.recognised.reference import ReferenceTrack

SEARCHED, CHECKED = 6, 4
"""The last steps in which candidates are sought, and in which they are checked."""
ATTACKS_PER_S = 22
LIKELY = 0.2
"""The match at which a candidate is followed."""
MAX_FOLLOWED = 4
RESUMED_STEPS = 20
"""A play that was lost can be taken up again for so long."""
KEY_SHIFT, SELDOM = 3, 4
"""The most semitones that are tried; and in long unknown music, in one search of how many."""


class Search:
    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture
        self._searched = 0
        self._unexplained = 0
        """How many searches in a row have been for sound that no play explains."""

    def is_due(self, number: int) -> bool:
        """Often while the sound is not well explained, and now and then in any case."""
        if self._mixture.sounds[number].level < QUIET or number - 2 not in self._mixture.sounds:
            return False
        present = self._mixture.at(number)
        if len([play for play in present if play.playing]) >= MAX_FOLLOWED:
            return False
        best = max((play.steps[number].match for play in present), default=0.0)
        usual = max((s.match for play in present for s in play.steps.values()), default=1.0)
        return number - self._searched >= (2 if best < 0.8 * usual else 5)

    def best(self, number: int) -> tuple[Followed, Followed | None] | None:
        """A new play, and its rival: a recent play of the same music, which it matches better."""
        self._searched = number
        numbers = [n for n in range(number - SEARCHED + 1, number + 1) if n in self._mixture.sounds]
        power = np.concatenate([self._mixture.sounds[n].power for n in numbers])
        known = np.concatenate([or_silence(self._mixture.known(n)) for n in numbers])
        unknown = power * np.square(power / (power + 3 * known + SILENT))
        found = attacks(unknown, ATTACKS_PER_S, power > 1.5 * known)
        middle, checked = len(power) // 2, numbers[-CHECKED:]
        since = [(n - numbers[0] + 0.5) * STEP - 0.5 - middle for n in checked]

        @cache
        def targets(without: Followed | None) -> list[Floats]:
            return [
                self._mixture.sounds[n].detail(self._mixture.known(n, without)) for n in checked
            ]

        recent = [play for play in self._mixture.plays if max(play.steps) > number - RESUMED_STEPS]
        # Of two plays of one track, a candidate's rival is the one that was heard last.
        recent.sort(key=lambda play: (max(play.heard, default=0), max(play.steps)), reverse=True)
        best, best_lead = None, 0.0
        for track, candidate in self._candidates(found, middle, number):
            template = Template(track.features("bands"))
            rival = next((play for play in recent if self._mixture.is_version(play, track)), None)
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
            if not rival and (rival := self._sounds_like(play, checked[at])):
                match = _check(template, candidate, targets(rival), since)[0]
            to_beat = [rival.steps[n].match for n in checked if n in rival.steps] if rival else []
            if (lead := match - max(LIKELY, sum(to_beat) / len(checked) + BETTER)) > best_lead:
                best, best_lead = (play, rival), lead
        return best

    def _candidates(
        self, found: Attacks, column: float, number: int
    ) -> Iterator[tuple[ReferenceTrack, Candidate]]:
        """A shifted key is rare, so each size is tried in turn, and only for unexplained sound."""
        yield from self._mixture.finder.search(found, column)
        explained = sum(play.steps[number].match for play in self._mixture.at(number)) > CLEAR
        self._unexplained = 0 if explained else self._unexplained + 1
        if self._unexplained and (
            self._unexplained <= 2 * KEY_SHIFT or self._unexplained % SELDOM == 0
        ):
            size = (self._unexplained - 1) % KEY_SHIFT + 1
            for shift in (size, -size):
                for track, each in self._mixture.finder.search(
                    found._replace(pitch=found.pitch - shift), column
                ):
                    yield track, each._replace(key_lock=True, key_shift=shift)

    def _sounds_like(self, play: Followed, number: int) -> Followed | None:
        """The play that this one sounds like in a step, as a faster copy of its track would."""
        step = play.steps[number]
        for other in self._mixture.at(number):
            theirs = other.steps[number]
            if other is not play and theirs.heard and theirs.power is not None:
                target = unpitched(detail(theirs.power), step.pitch)
                if play.template.align(target, step.path, 2, 0).match > SAME_MUSIC:
                    return other
        return None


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
