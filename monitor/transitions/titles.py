"""Names that come late: a stream's titles for unknown music, and a track's true version."""

import math
from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from monitor.model.mix import Titled, Transition
from monitor.model.recognition import Played
from monitor.model.taps import Tap

# A station changes its title somewhere in a blend, so a play overlaps its neighbours' titles.
BLEND_S = 30.0
NEAR_S = 8.0  # a play's edges may be revised after its transition was measured


def with_titles(plays: list[Played], facts: Iterable[object]) -> list[Played]:
    """Unknown music is cut where the title changes. With no plays, the titles are the list."""
    titles = [fact for fact in facts if isinstance(fact, Titled)]
    if not titles:
        return plays
    ends = [fact.t for fact in titles[1:]] + [math.inf]
    named = [_play(fact, end_s) for fact, end_s in zip(titles, ends, strict=True)]
    if not plays:
        return named
    cut = [part for play in plays for part in ([play] if play.path else _cut(play, named))]
    return sorted(cut, key=lambda play: play.start_s)


def with_final_names(transitions: list[Transition], facts: list[Played]) -> list[Transition]:
    """Which version of a track was played may show only after the transition into it."""
    final = {fact.id: fact for fact in facts}
    renamed = [(old.path, final[old.id]) for old in facts if old.path != final[old.id].path]

    def named(each: Transition) -> Transition:
        for old_path, play in renamed:
            ended = play.end_s is not None and play.end_s < each.start_s - NEAR_S
            if old_path and not ended and play.start_s < each.start_s + NEAR_S:
                if (each.outgoing, each.path_from) == (play.deck, old_path):
                    each = replace(each, path_from=play.path, title_from=play.title)
                if (each.incoming, each.path_to) == (play.deck, old_path):
                    each = replace(each, path_to=play.path, title_to=play.title)
        return each

    return [named(each) for each in transitions]


def _play(fact: Titled, end_s: float) -> Played:
    return Played(
        t=fact.t,
        id=0,
        deck=Tap.MASTER,
        path=None,
        title=fact.title,
        start_s=round(fact.t, 2),
        end_s=None if end_s == math.inf else round(end_s, 2),
        position_s=None,
        rate=None,
        key_lock=None,
    )


def _cut(play: Played, named: list[Played]) -> list[Played]:
    def shared_s(other: Played) -> float:
        end_s = min(math.inf if each.end_s is None else each.end_s for each in (play, other))
        return end_s - max(play.start_s, other.start_s)

    within = [each for each in named if shared_s(each) > BLEND_S] or [max(named, key=shared_s)]
    if shared_s(within[0]) <= 0:
        return [play]
    edges = pairwise([play.start_s, *(each.start_s for each in within[1:]), play.end_s])
    return [
        replace(play, title=each.title, start_s=start_s, end_s=end_s)
        for each, (start_s, end_s) in zip(within, edges, strict=True)
    ]
