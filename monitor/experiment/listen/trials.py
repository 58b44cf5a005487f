"""The trials of a listening test, and the order in which each listener meets them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random
from typing import NamedTuple

from blake3 import blake3

from monitor.experiment.attempts import Attempt
from monitor.experiment.pairing import Pair
from monitor.mix.facts import Transition


class Take(NamedTuple):
    """One system's way through a transition."""

    run: Attempt
    transition: Transition

    @property
    def system(self) -> str:
        return self.run.labels.system or ""


@dataclass(frozen=True, eq=False)
class Trial:
    pair: Pair
    takes: tuple[Take, Take]
    """A's, then B's."""


@dataclass(frozen=True)
class Turn:
    """A trial as one listener gets it."""

    token: str
    """Its only name in the page."""
    trial: Trial
    sides: tuple[Take, Take]


def match_trials(pairs: Sequence[Pair]) -> tuple[list[Trial], int]:
    """The trials, and the number of transitions that have no counterpart."""
    trials = [
        Trial(pair, (Take(pair.a, a), Take(pair.b, b)))
        for pair in pairs
        for a, b in _matched(pair.a.result.transitions, pair.b.result.transitions)
    ]
    played = sum(len(run.result.transitions) for pair in pairs for run in pair)
    return trials, played - 2 * len(trials)


def _matched(
    ours: Sequence[Transition], theirs: Sequence[Transition]
) -> Iterator[tuple[Transition, Transition]]:
    """Those between the same two tracks belong together. The rest are matched in order."""
    a, b = _by_tracks(ours), _by_tracks(theirs)
    shared = {key for key in a if key in b and all(key[:2])}
    yield from ((a[key], b[key]) for key in a if key in shared)
    rest_a, rest_b = ([each for key, each in side.items() if key not in shared] for side in (a, b))
    yield from zip(rest_a, rest_b, strict=False)


def _by_tracks(transitions: Sequence[Transition]) -> dict[tuple[object, ...], Transition]:
    seen: Counter[object] = Counter()
    keyed: dict[tuple[object, ...], Transition] = {}
    for transition in transitions:
        titles = (transition.title_from, transition.title_to)
        seen[titles] += 1
        keyed[*titles, seen[titles]] = transition
    return keyed


def schedule(trials: Sequence[Trial], seed: int, listener: str) -> list[Turn]:
    """Every pair of runs is heard before any is heard again, so a short sitting counts most."""
    dice = Random(repr((seed, listener)))
    by_pair = defaultdict(list)
    for trial in trials:
        by_pair[trial.pair.a.folder].append(trial)
    shuffled = [dice.sample(own, len(own)) for own in by_pair.values()]
    order = []
    for lap in zip_longest(*shuffled):
        order += [trial for trial in dice.sample(lap, len(lap)) if trial]
    # Each system comes first equally often, so that a liking for the first cancels out.
    odd_one = dice.randrange(2)
    flips = dice.sample([(n + odd_one) % 2 for n in range(len(order))], len(order))
    return [_turn(trial, bool(flip), listener) for trial, flip in zip(order, flips, strict=True)]


def _turn(trial: Trial, flipped: bool, listener: str) -> Turn:
    first, second = sorted(trial.takes, key=lambda take: take.system, reverse=flipped)
    heard = [(take.system, take.run.audio_id, take.transition.start_s) for take in (first, second)]
    return Turn(blake3(repr((listener, heard)).encode()).hexdigest(12), trial, (first, second))
