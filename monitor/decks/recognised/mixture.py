"""One tap's recent sound, as a sum of plays: their gains, and how well each explains it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from monitor.decks.recognised.bands import BANDS, Floats
from monitor.decks.recognised.finder import Finder
from monitor.decks.recognised.followed import Followed
from monitor.decks.recognised.matching import (
    STEP,
    detail,
    floor_of,
    lateness,
)
from monitor.decks.recognised.reference import ReferenceTrack
from monitor.decks.recognised.unmix import unmix

QUIET = 1e-7
CLEAR, CLEAR_IN_BLEND = 0.4, 0.24
"""A step's proof is its match less one of these. Unknown music can match a track that shares its
samples, but then much of the sound is left unexplained."""
WELL_EXPLAINED = 0.45
LIKENESS = 0.2
"""The share of what one play leaves that another play of the same music explains by chance."""


@dataclass(slots=True)
class Sound:
    power: Floats
    captured: bool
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


class Mixture:
    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self.sounds: dict[int, Sound] = {}
        self.plays: list[Followed] = []
        """Those with steps that are still kept."""

    def add(self, number: int, power: Floats, captured: bool, cancelled: bool) -> None:
        floor = floor_of(power)
        energy = _energy(detail(power, None, floor))
        level = float(power.sum()) / STEP
        self.sounds[number] = Sound(power, captured, cancelled, level, floor, energy)

    def at(self, number: int) -> list[Followed]:
        return [play for play in self.plays if number in play.steps]

    def known(self, number: int, without: Followed | None = None) -> Floats | None:
        """The sum of the plays in a step, at their gains."""
        parts = [play.steps[number].sound for play in self.at(number) if play is not without]
        return sum(parts[1:], parts[0]) if parts else None

    def is_version(self, play: Followed, track: ReferenceTrack) -> bool:
        return track.id == play.track.id or track.id in self.finder.versions(play.track)

    def is_doubled(self, play: Followed, number: int) -> bool:
        """Whether another play of the same music is in a step."""
        return any(
            self.is_version(each, play.track) for each in self.at(number) if each is not play
        )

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

    def fit_gains(self, number: int) -> None:
        steps = [play.steps[number] for play in self.at(number)]
        tracks = [step.power for step in steps if step.power is not None]
        for step, gains in zip(steps, unmix(self.sounds[number].power, tracks), strict=True):
            step.gains = gains

    def judge(self, number: int, stale: list[Followed]) -> None:
        """Settles each play's match in a step. The `stale` ones are first measured again."""
        sound, present = self.sounds[number], self.at(number)
        known = or_silence(self.known(number))
        left, whole = sound.detail(known), known + sound.floor
        well = sound.is_explained(left)
        confirmed = True
        for play in present:
            play.touch(number)
            target = sound.detail(self.known(number, play))
            if play in stale:
                play.measure(number, target)
            step = play.steps[number]
            late = lateness(left, step.sound, whole) if step.heard else 0.0
            explained = 1 - _energy(left) / _energy(target)
            if self.is_doubled(play, number):
                explained -= LIKENESS
            confirmed &= play.confirm(number, explained, late)
            step.proof = max(0.0, step.match - (CLEAR_IN_BLEND if well else CLEAR))
        if not confirmed:
            self.fit_gains(number)
            self.judge(number, present)

    def refit(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if present := self.at(number):
                self.fit_gains(number)
                self.judge(number, present)

    def refit_moved(self) -> None:
        steps = (each for play in self.plays for each in play.steps.items())
        for moved in sorted({number for number, step in steps if step.gains is None}):
            self.fit_gains(moved)
            self.judge(moved, [])

    def only_both(self, play: Followed, number: int, offsets: tuple[float, float]) -> float:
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

    def forget(self, before: int) -> None:
        self.sounds = {number: each for number, each in self.sounds.items() if number >= before}
        for play in self.plays:
            play.forget(before)
        self.plays = [play for play in self.plays if play.steps]


def or_silence(known: Floats | None) -> Floats:
    return np.zeros((STEP, BANDS), np.float32) if known is None else known


def _energy(values: Floats) -> float:
    return float(np.vdot(values, values)) + 1e-6
