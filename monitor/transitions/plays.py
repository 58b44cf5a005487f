"""States the plays that were recognised, and the blends between them."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from msgspec.structs import replace

from monitor.decks.evidence import DECKS
from monitor.decks.playheads import position_at
from monitor.decks.recognised.play import Play
from monitor.model.events import Track
from monitor.model.recognition import Played, Recognised, stretch_at
from monitor.model.taps import Tap
from monitor.transitions.context import MixContext
from monitor.transitions.windows import Blend

UNKNOWN_SURE_S = 40.0
"""Until then, unknown music may still turn out to be a track of the pool."""
FADE_ERROR_S, CUT_ERROR_S, FADE_ERROR_SHARE = 0.3, 0.1, 0.03
"""The error of a fade's start grows with its length. A quick one can pass for a sudden start."""
CUT_DOUBT_S = 0.6
"""Two sudden edges this close are two measurements of one cut."""
DECLARED_NEAR_S = 8.0
SAME_POSITION_S = 1.0


class PlayWatch:
    def __init__(self, context: MixContext) -> None:
        self._context = context
        self._stated: dict[Play, Played] = {}
        self._into: dict[Play, Blend] = {}
        self._settled: set[Play] = set()
        """The blends into these are over, or there are none."""

    def apply(self, event: Recognised) -> list[Blend]:
        """Returns the blends that begin. They end in place."""
        source, begun = self._context.recognition, []
        changed = source.apply(event)
        for play in changed:
            if play.withdrawn:
                self._withdraw(play)
        if source.from_master:
            for play in source.plays:
                if play not in self._settled and (deck := self._declared_deck(play)):
                    source.move_to(play, deck)
            begun = list(self._blends(event.heard_s))
        for play in changed:
            self._state(play)
        kept = set(source.plays)
        self._settled &= kept
        self._stated = {play: fact for play, fact in self._stated.items() if play in kept}
        return begun

    def _state(self, play: Play) -> None:
        """On a tap before the fader, a play counts only for as long as it is audible."""
        context, before = self._context, self._stated.get(play)
        heard = [
            (max(since_s, play.start_s), min(until_s, play.end_s))
            for since_s, until_s in context.decks.audible_spans(play.deck) or ()
            if since_s < play.end_s and until_s > play.start_s
        ]
        if play.withdrawn or not heard:
            if before and play.withdrawn:
                context.facts.append(replace(before, t=context.now_s, withdrawn=True))
            return
        start_s = round(heard[0][0], 2)
        on = stretch_at(play.stretches, start_s) if play.stretches else None
        named = play.track and play.track.named
        fact = Played(
            t=context.now_s,
            id=play.number,
            deck=play.deck,
            path=named.path if named else None,
            title=play.track.title if play.track else None,
            start_s=start_s,
            end_s=round(heard[-1][1], 2) if play.end else None,
            position_s=round(on.position_at(start_s), 4) if on else None,
            rate=round(on.rate_at(start_s), 5) if on else None,
            key_lock=play.key_lock,
            other_paths=play.other_paths,
        )
        # While it plays, its playhead is refined all the time, which is not worth restating.
        if before and not play.end:
            news = _outline(fact) != _outline(before)
        else:
            news = not before or replace(before, t=fact.t) != fact
        if news:
            self._stated[play] = fact
            context.facts.append(fact)

    def _blends(self, heard_s: float) -> Iterator[Blend]:
        """Each play blends from the last to have come in before it, unless that one left again."""
        rules, before = self._context.decks.rules, list[Play]()
        for play in self._context.recognition.plays:
            near = [each for each in before if each.end_s > play.start_s - rules.bridge_s]
            outgoing = near[-1] if near else None
            left_again = outgoing and play.end and play.end_s <= outgoing.end_s + rules.cut_s
            before += [] if left_again else [play]
            if play in self._settled:
                continue
            unsure = not (play.track or play.end) and heard_s < play.start_s + UNKNOWN_SURE_S
            if outgoing and not unsure and (outgoing.track or play.track):
                new = play not in self._into
                blend = self._into.setdefault(play, Blend(outgoing.deck, play.deck, 0.0, True))
                self._draw(blend, outgoing, play, bool(left_again))
                if blend.end_s is not None:
                    self._settled.add(play)
                    del self._into[play]
                if new:
                    yield blend
            elif not outgoing:
                self._withdraw(play)

    def _withdraw(self, play: Play) -> None:
        if blend := self._into.pop(play, None):
            blend.end_s, blend.withdrawn = blend.start_s, True

    def _draw(self, blend: Blend, outgoing: Play, incoming: Play, left_again: bool) -> None:
        cut_s, start, end = self._context.decks.rules.cut_s, incoming.start, outgoing.end
        blend.outgoing, blend.incoming = outgoing.deck, incoming.deck
        blend.unknown = not (outgoing.track and incoming.track)
        blend.start_s = start.t
        blend.start_known = start.known and start.t - outgoing.start_s > cut_s
        fade_s = start.full_s - start.t
        blend.error_s = FADE_ERROR_S + FADE_ERROR_SHARE * fade_s
        if left_again and incoming.end:
            # At the run's end both are still playing, and the blend is unfinished.
            if incoming.end.known or not end or end.t != incoming.end.t:
                blend.end_s, blend.end_known = incoming.end_s, incoming.end.known
            return
        if not end:
            return
        blend.end_s, blend.end_known, blend.completed = end.t, end.known, True
        # Unknown music shows only while it is in front, so the other's fader marks the blend.
        if not incoming.track:
            blend.start_s = max(min(start.t, end.full_s), outgoing.start_s)
        elif not outgoing.track:
            blend.end_s = max(end.t, start.full_s)
        elif not fade_s and end.full_s == end.t and abs(end.t - start.t) <= CUT_DOUBT_S:
            blend.start_s = blend.end_s = round((start.t + end.t) / 2, 2)
        if (overlap_s := blend.end_s - blend.start_s) <= cut_s:
            blend.end_s, blend.pause_s = blend.start_s, max(0.0, -overlap_s)
            blend.error_s = blend.error_s if fade_s else CUT_ERROR_S

    def _declared_deck(self, play: Play) -> Tap | None:
        """The deck that events put a play on: by its file, its playhead, or a declared window."""
        context = self._context
        t = min(context.now_s, play.end_s)
        named = play.track and play.track.named
        for deck in DECKS if named else ():
            track = context.declared.track(deck, t)
            playing = context.declared.playing(deck, t) is not False
            if named and track and track.named and playing and _same_file(named, track.named):
                return deck
        for deck in DECKS if play.stretches else ():
            if (event := context.declared.transport(deck, t)) and event.playing:
                apart_s = position_at(event, t) - stretch_at(play.stretches, t).position_at(t)
                if abs(apart_s) < SAME_POSITION_S:
                    return deck
        for window in context.windows.declared:
            if abs(window.start_s - play.start_s) < DECLARED_NEAR_S:
                return window.decks[1]
        for window in context.windows.declared:
            if play.start_s < window.start_s < play.end_s + DECLARED_NEAR_S:
                return window.decks[0]
        return None


def _outline(fact: Played) -> object:
    return fact.path, fact.other_paths, fact.deck, fact.start_s, fact.end_s


def _same_file(one: Track, other: Track) -> bool:
    """The sender's folders may not be this machine's."""
    if one.path and other.path:
        return PureWindowsPath(one.path).name == PureWindowsPath(other.path).name
    return one.title is not None and one.title == other.title
