"""Says what is new in a tap's plays, and where there is music that is not in the pool."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from monitor.decks.recognised.bands import CENTRES_HZ
from monitor.decks.recognised.edges import edge
from monitor.decks.recognised.followed import Followed
from monitor.decks.recognised.matching import SILENT, STEP
from monitor.decks.recognised.mixture import Mixture
from monitor.decks.recognised.playhead import CENTRE_S, draw
from monitor.model.recognition import Edge, Observation, PlayLevels, Stretch, stretch_at
from monitor.model.taps import READINGS_PER_S, Tap

REDRAWN_STEPS, ENOUGH_STEPS = 5, 80
DRIFT_S, SAME_S = 0.004, 0.0003
"""A playhead is drawn again early once it is this far out, and restated if it moved this far."""
IN_FRONT = 0.25
"""A track that matches less leaves most of the sound unexplained."""
MUSIC = 1e-5
UNKNOWN_STEPS, UNKNOWN_PAUSE = 10, 8
"""So much unexplained sound is unknown music, and so long a silence ends it."""
SHORTEST_UNKNOWN = 3
"""Between two named plays, so many steps are enough."""

_K_WEIGHTS = (1 + 1.5 / (1 + (1500 / CENTRES_HZ) ** 2)) / (1 + (38 / CENTRES_HZ) ** 2) ** 2
_WEIGHTS = np.array([_K_WEIGHTS, 1 / (1 + (CENTRES_HZ / 150) ** 8)], np.float32).T
"""The meter's loudness power of one channel, and its low band."""


@dataclass
class _Reported:
    number: int
    track: str | None = None
    other_paths: tuple[str, ...] = ()
    ended: bool = False
    playhead: list[Stretch] = field(default_factory=list)
    drawn: int = 0
    shifted: bool = False
    blended: bool = False
    """Its start has been judged beside the end of a play that was there before it."""


@dataclass
class _Unknown:
    steps: list[int]
    number: int | None = None


class Reporter:
    def __init__(self, tap: Tap, channels: int, mixture: Mixture, numbers: Iterator[int]) -> None:
        self._tap, self._mixture = tap, mixture
        self._numbers, self._weights = numbers, _WEIGHTS * np.array([channels, 1], np.float32)
        self._reported: dict[Followed, _Reported] = {}
        self._unknown: _Unknown | None = None

    def news(self, now: int, end_s: float | None = None) -> list[Observation]:
        """After a step. With `end_s`, the audio ends there."""
        plays, news = self._mixture.plays, []
        self._reported = {
            play: reported for play, reported in self._reported.items() if play in plays
        }
        over = [p for p, reported in self._reported.items() if not p.playing and not reported.ended]
        for play in plays:
            if play.changed_from is None:
                continue
            if play.proven:
                news.append(self._observe(play, now, over, end_s))
            elif reported := self._reported.pop(play, None):
                news.append(Observation(play=reported.number, tap=self._tap, withdrawn=True))
            play.changed_from = None
        return news + self._unknown_news(now, end_s)

    def _observe(
        self, play: Followed, now: int, over: list[Followed], end_s: float | None
    ) -> Observation:
        """The plays in `over` have just ended, so a transition will be measured."""
        fields: dict[str, Any] = {}
        changed_from = now if play.changed_from is None else max(play.changed_from, min(play.steps))
        if not (reported := self._reported.get(play)):
            reported = self._reported[play] = _Reported(next(self._numbers))
        if reported.track != play.track.id:
            reported.track, reported.playhead = play.track.id, []
            fields["track"], changed_from = play.track.track, min(play.steps)
        if (other_paths := self._other_paths(play)) != reported.other_paths:
            fields["other_paths"] = reported.other_paths = other_paths
        revised = changed_from < now or bool(over) or end_s is not None
        reached_back = revised and changed_from <= min(play.heard, default=now)
        earlier = any(min(other.steps) < min(play.steps) for other in over)
        blend_over = earlier or (not reported.blended and (over or end_s is not None))
        if play.has_start and (reached_back or blend_over):
            fields["start"] = self._edge(play, 1)
        reported.blended |= earlier
        # An end is not judged again from what little is left of its play.
        if (end_s is not None and play.playing) or not (
            play.playing or (reported.ended and len(play.steps) < ENOUGH_STEPS)
        ):
            fields["end"] = self._edge(play, -1, end_s)
        fields["resumed"], reported.ended = reported.ended and play.playing, not play.playing
        every = REDRAWN_STEPS if len(play.heard) > 3 * REDRAWN_STEPS else 1
        if revised or now - reported.drawn >= every or self._has_drifted(play, reported, now):
            fields["playhead"], reported.drawn = self._playhead(play, reported), now
            fields["key_lock"], fields["key_shifts"] = (
                play.key_lock,
                self._key_shifts(play, reported),
            )
        if self._tap is Tap.MASTER:
            fields["levels"] = self._levels(play, changed_from)
        return Observation(play=reported.number, tap=self._tap, **fields)

    def _other_paths(self, play: Followed) -> tuple[str, ...]:
        versions = self._mixture.finder.versions(play.track)
        paths = (versions[other].track.track.path for other in versions.keys() - play.ruled_out)
        return tuple(sorted(filter(None, paths)))

    def _edge(self, play: Followed, direction: int, end_s: float | None = None) -> Edge:
        t, full_s = edge(self._mixture, play, direction)
        if end_s is not None and t > end_s - 1.5:
            return Edge(end_s, end_s, False)
        t = self._sound_lasts_until(play, t) if direction < 0 else t
        checked = self._checked(max(t, 0.0), full_s)
        return replace(checked, known=False) if self._hidden(play, direction) else checked

    def _hidden(self, play: Followed, direction: int) -> bool:
        """A track whose channels cancel cannot be heard under one whose channels do not."""
        sounds, heard = self._mixture.sounds, play.heard[::direction][:UNKNOWN_STEPS]
        if not heard or not (beyond := sounds.get(heard[0] - direction)):
            return False
        cancels = np.mean([sounds[number].cancelled for number in heard]) > 0.5
        return bool(cancels and beyond.level > MUSIC and not beyond.cancelled)

    def _sound_lasts_until(self, play: Followed, end_s: float) -> float:
        """A brake or a spin-back cannot be followed, but is no pause before the next play."""
        for other in self._reported:
            first = min(other.heard, default=0)
            between = range(max(play.heard, default=first) + 1, first)
            short = 0 < len(between) <= SHORTEST_UNKNOWN
            if short and self._between_plays(between, first) == len(between):
                next_s = edge(self._mixture, other, 1)[0]
                return next_s if 1 < next_s - end_s <= SHORTEST_UNKNOWN else end_s
        return end_s

    def _checked(self, t: float, full_s: float) -> Edge:
        near = (self._mixture.sounds.get(int(t) + apart) for apart in (-1, 0, 1))
        known = t > 0.1 and all(sound.captured for sound in near if sound)
        return Edge(round(float(t), 2), round(float(full_s), 2), bool(known))

    def _has_drifted(self, play: Followed, reported: _Reported, now: int) -> bool:
        step = play.steps.get(now)
        if not step or not step.heard:
            return False
        drawn_s = reported.playhead[-1].position_at(now + CENTRE_S)
        heard_s = (step.travelled + step.jumped[-1]) / STEP
        return bool(abs(drawn_s - heard_s) > DRIFT_S + 2 * reported.playhead[-1].error_s)

    def _playhead(self, play: Followed, reported: _Reported) -> tuple[Stretch, ...]:
        """From the first stretch that has moved."""
        stretches, old = draw(play.steps), reported.playhead
        ends_s = [*(each.start_s for each in stretches[1:]), max(play.steps) + 1]
        for index, (new, end_s) in enumerate(zip(stretches, ends_s, strict=True)):
            times = new.start_s, (new.start_s + end_s) / 2, end_s - 0.01
            if not old or any(
                abs(stretch_at(old, t).position_at(t) - new.position_at(t)) > SAME_S for t in times
            ):
                kept = [each for each in old if each.start_s < new.start_s]
                reported.playhead = [*kept[-len(stretches) :], *stretches[index:]]
                return tuple(stretches[index:])
        return ()

    def _key_shifts(self, play: Followed, reported: _Reported) -> tuple[tuple[int, int], ...]:
        """By the steps that are clear."""
        reported.shifted |= bool(play.key_shift)
        shifts: list[tuple[int, int]] = []
        for number, step in sorted(play.steps.items()) if reported.shifted else ():
            if step.proof and not (shifts and shifts[-1][1] == step.semitones):
                shifts.append((number if shifts else min(play.steps), step.semitones))
        return tuple(shifts)

    def _levels(self, play: Followed, first: int) -> PlayLevels | None:
        parts = []
        for number in range(first, max(play.steps) + 1):
            power, known = self._mixture.sounds[number].power, self._mixture.known(number)
            assert known is not None
            step = play.steps[number]
            assert step.power is not None
            heard = step.sound / (np.maximum(known, power / 2) + SILENT) * power
            columns = np.hstack([heard @ self._weights, step.power @ self._weights])
            parts.append(columns.reshape(READINGS_PER_S, -1, 4).mean(axis=1))
        if not parts:
            return None
        decibels = np.rint(10 * np.log10(np.concatenate(parts) + 1e-12)).astype(int).T
        return PlayLevels(first * READINGS_PER_S, *map(tuple, decibels.tolist()))

    def _explained(self, number: int) -> bool:
        steps = [p.steps[number] for p in self._mixture.at(number) if p in self._reported]
        return sum(step.match for step in steps) > IN_FRONT

    def _between_plays(self, numbers: Iterable[int], then: int) -> int:
        """How many of these steps lie between named plays, and are about as loud as step `then`."""
        spans = [span for play in self._reported if (span := play.clear)]
        sounds = self._mixture.sounds
        loud = (n for n in numbers if n in sounds and sounds[n].level > sounds[then].level / 30)
        first = min((span.stop for span in spans), default=then)
        return sum(n >= first and not any(n in span for span in spans) for n in loud)

    def _unknown_news(self, now: int, end_s: float | None) -> list[Observation]:
        """A track that is named late takes back the steps that it explains."""
        sounds = self._mixture.sounds
        loud = now in sounds and sounds[now].level > MUSIC
        if loud and not self._explained(now):
            self._unknown = self._unknown or _Unknown([])
            self._unknown.steps.append(now)
        if not (unknown := self._unknown):
            return []
        last = unknown.steps[-1]
        while unknown.steps and unknown.steps[-1] in sounds and self._explained(unknown.steps[-1]):
            unknown.steps.pop()
        # While a named track is still being followed, this may be a voice over it.
        followed = any(play.playing for play in self._reported)
        enough = len(unknown.steps) >= UNKNOWN_STEPS
        explained_again = sum(self._explained(n) for n in range(now - 2, now + 1)) == 3
        # The play before it must end first, or it would seem to have come in over that one.
        explained_again &= not any(
            play.playing and play.clear.stop <= last for play in self._reported
        )
        fields: dict[str, Any] = {}
        if explained_again and self._between_plays(unknown.steps, now) >= SHORTEST_UNKNOWN:
            enough, followed = True, False
        if enough and unknown.number is None and not followed:
            unknown.number = next(self._numbers)
            fields["start"] = self._checked(unknown.steps[0], unknown.steps[0])
        if explained_again or not unknown.steps or now - last >= UNKNOWN_PAUSE or end_s is not None:
            self._unknown = None
            if not enough:
                fields["withdrawn"] = True
            elif end_s is not None and unknown.steps[-1] >= now - 1:
                fields["end"] = Edge(end_s, end_s, False)
            else:
                fields["end"] = self._checked(unknown.steps[-1] + 1, unknown.steps[-1] + 1)
        if unknown.number is None or not fields:
            return []
        return [Observation(play=unknown.number, tap=self._tap, **fields)]
