"""A play that is being followed: whether it is proven, and which version of its track it is."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.decks.recognised.bands import Doubles
from monitor.decks.recognised.finder import Version
from monitor.decks.recognised.follower import Follower, Step
from monitor.decks.recognised.matching import STEP, Template
from monitor.decks.recognised.reference import ReferenceTrack

PROOF = 0.7
"""A play is named once its steps' proofs add up to this."""
MASTERING = 0.05
"""Another codec or master changes a step's match by up to this, and more in a processed mix."""
DECISIVE, JUMP_COST = 0.3, 0.4
"""A version is ruled out once it trails by the first in all, beyond what mastering explains. Each
jump that it needs counts as the second."""
BETTER_VERSION = 0.01
"""The mean lead at which a version is named, though the other is not ruled out."""


class _Fit(NamedTuple):
    """How well one version of a track explains a play."""

    track: ReferenceTrack
    follower: Follower
    matches: Doubles
    jumps: int

    @property
    def score(self) -> float:
        return float(self.matches.sum()) - JUMP_COST * self.jumps

    def rules_out(self, other: "_Fit") -> bool:
        leads = self.matches - other.matches
        doubt = MASTERING + 1 - np.maximum(self.matches, other.matches)
        clear = float((leads - leads.clip(-doubt, doubt)).sum())
        return clear + JUMP_COST * (other.jumps - self.jumps) > DECISIVE


class Followed(Follower):
    def __init__(
        self, track: ReferenceTrack, number: int, first: Step, key_lock: bool, key_shift: int
    ) -> None:
        super().__init__(Template(track.features("bands")), number, first, key_lock, key_shift)
        self.track = track
        self.playing = True
        self.changed_from: int | None = number
        """The first step that has changed since the play was last reported."""
        self.has_start = True
        """None of its steps has been forgotten."""
        self.since_jump = 0
        self.ruled_out: set[str] = set()
        """The ids of the versions of its track that it is not."""
        self._forgotten_proof = 0.0

    @property
    def proven(self) -> bool:
        return self._forgotten_proof + sum(step.proof for step in self.steps.values()) >= PROOF

    @property
    def heard(self) -> list[int]:
        return sorted(number for number, step in self.steps.items() if step.heard)

    @property
    def clear(self) -> range:
        """From the first to the last step that adds to its proof."""
        numbers = [number for number, step in self.steps.items() if step.proof]
        return range(min(numbers, default=0), max(numbers, default=-1) + 1)

    def touch(self, number: int) -> None:
        if self.changed_from is None or number < self.changed_from:
            self.changed_from = number

    def forget(self, before: int) -> None:
        for number in [number for number in self.steps if number < before]:
            self._forgotten_proof += self.steps.pop(number).proof
            self.has_start = False

    def split(self, number: int) -> "Followed":
        """Stays where it was before the jump in this step, and goes no further. Returns a play of
        where it jumped to, from this step on."""
        step = self.steps[number]
        later = Followed(self.track, number, replace(step), self._lock_lead > 0, self.key_shift)
        later.steps |= {n: self.steps.pop(n) for n in sorted(self.steps) if n > number}
        later._open_level, later._lock_lead = self._open_level, self._lock_lead
        later._place(later.steps[number], np.full(STEP, step.jumped[-1]))
        self._place(step, np.full(STEP, self.steps[number - 1].jumped[-1]))
        return later

    def choose_version(self, versions: Iterable[Version]) -> None:
        """Versions may differ only late in a play, so this is asked again as it goes on."""
        if self.has_start:
            self.ruled_out.clear()
        left = [each for each in versions if each.track.id not in self.ruled_out]
        if not (left and self.heard):
            return
        own, *others = self._fits(left, sorted(self.steps))
        best = max(own, *others, key=lambda fit: fit.score)
        if best.rules_out(own) or best.score > own.score + BETTER_VERSION * len(own.matches):
            self._become(best)
        else:
            best = own
        self.ruled_out |= {fit.track.id for fit in (own, *others) if best.rules_out(fit)}

    def try_version(self, version: Version, numbers: list[int]) -> None:
        """Becomes a play of that version, unless these steps rule it out."""
        own, other = self._fits([version], numbers)
        if not own.rules_out(other):
            self._become(other)

    def _fits(self, versions: list[Version], numbers: list[int]) -> list[_Fit]:
        """That of its own track, and then one for each version."""
        fits = []
        for track, shift in (Version(self.track, 0.0), *versions):
            own = track is self.track
            moved = self.moved_to(
                self.template if own else Template(track.features("bands")), shift
            )
            fits.append(_Fit(track, moved, moved.matches(numbers), len(moved.jumps(numbers))))
        return fits

    def _become(self, fit: _Fit) -> None:
        self.track, self.template, self.steps = fit.track, fit.follower.template, fit.follower.steps
        self.ruled_out.discard(fit.track.id)
        for step in self.steps.values():
            step.render(self.template)
            self._measure(step)
            step.gains = None
