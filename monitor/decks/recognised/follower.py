"""Follows one play of a track, a step at a time, forwards or back."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from monitor.decks.recognised.bands import Doubles, Floats
from monitor.decks.recognised.matching import (
    FROM_CENTRE,
    LAG_STEP,
    STEP,
    Alignment,
    Template,
    correlation,
    detail,
    peak,
    unpitched,
)
from monitor.decks.recognised.unmix import Gains

HEARD = 0.13
"""The match above which a track is taken to be in the sound."""
DROPPED_MATCH = 0.8
"""A match under this share of the usual may mean that the DJ has done something."""
BETTER = 0.07
"""How much better another rate or a jump must match."""
EXPLAINED_MATCH = 1.5
"""A match counts up to this many times the root of the share of the sound that it explains."""
CLOSED, KEPT_LEVEL = 3e-4, 0.1
"""The shares of its level under which a fader is closed, and a jump has landed on other music."""
REACH, LAG_COST = 4.0, 0.015
RATE_CHANGES = np.exp(np.array([-12, -8, -5, -3, -1.5, 1.5, 3, 5, 8, 12]) / 100)
JUMP_REACH = 24 * STEP
"""Longer jumps are left to the search."""
LOOP_LEAD = 0.02
"""By this much a loop's next jump must help a track that is heard, and may harm one that is not."""
MOVED = 0.6
"""A step that is this many columns from where it was expected has a new rate."""
FAR = 0.25
"""Within this many columns, the fit of the gains gives the rest."""
SAME_PITCH = 0.004
OFF_KEY = 0.45
"""Under this match, the semitones on either side are tried."""
OTHER_PLACES, SCANNED, COMPARED = 8, 5, 24
"""How many places are tried for a stretch, and by how many steps they are found and compared."""
OTHER_PLACE_REACH = 240 * STEP


@dataclass(slots=True)
class Step:
    """One play in one step. Places are in columns of the track."""

    travelled: float
    """At the centre: where the playhead would be had it never jumped."""
    rate: float
    jumped: Doubles
    """For each column, what must be added to that."""
    pitch: float
    match: float = 0.0
    proof: float = 0.0
    """What it adds to the case for naming the play."""
    measured: float = np.nan
    """`travelled` by this step's sound alone."""
    target: Floats | None = None
    """The detail that the other plays leave, in the track's bands."""
    power: Floats | None = None
    """The track along `path`, before its gains."""
    gains: Gains | None = None
    rendered: float = 0.0
    """What `travelled` was when `power` was made."""
    unchanged: "Step | None" = None
    """What to go back to, if a jump or a new rate turns out to explain too little."""
    looped: bool = False
    """Its jumps were not found, but foreseen from the one before."""

    def render(self, template: Template) -> None:
        self.power, self.rendered = template.power(self.path, self.pitch), self.travelled

    @property
    def path(self) -> Doubles:
        return self.travelled + self.rate * FROM_CENTRE + self.jumped

    @property
    def semitones(self) -> int:
        return round(_semitones(self.pitch))

    @property
    def heard(self) -> bool:
        return self.match > HEARD

    @property
    def level(self) -> float:
        return self.gains.level if self.gains else 0.0

    @property
    def sound(self) -> Floats:
        assert self.gains and self.power is not None
        return self.power * self.gains.by_band


class Follower:
    def __init__(
        self, template: Template, number: int, first: Step, key_lock: bool, key_shift: int
    ) -> None:
        self.template = template
        self.key_shift = key_shift
        """In semitones, while the key is locked."""
        self._likelier_shift: int | None = None
        """One that matched better when last tried. It must do so twice running."""
        self.steps = {number: first}
        self._lock_lead = 0.1 if key_lock else -0.1
        """How much better key lock has matched of late."""
        self._open_level = 0.0
        """The level with the fader open."""
        self._steady = {1: 2, -1: 2}
        """By direction, the steps since the rate last changed."""

    @property
    def key_lock(self) -> bool | None:
        """None while the rate has been too near the track's own to tell."""
        return None if abs(self._lock_lead) <= 0.1 else self._lock_lead > 0

    @contextmanager
    def going_back(self) -> Iterator[None]:
        """The key may have been shifted in mid-play, and the play goes on in its latest."""
        key_shift, lock_lead = self.key_shift, self._lock_lead
        yield
        if self.key_shift != key_shift:
            self.key_shift, self._lock_lead, self._likelier_shift = key_shift, lock_lead, None

    def expect(self, number: int, direction: int) -> Step:
        """Adds the step that follows if nothing changes."""
        last = self.steps[number - direction]
        jumped = np.full(STEP, last.jumped[-1 if direction > 0 else 0])
        step = Step(last.travelled + direction * STEP * last.rate, last.rate, jumped, 1.0)
        step.pitch = self._pitch(step.rate)
        step.render(self.template)
        self.steps[number] = step
        return step

    def correct(self, number: int, direction: int, target: Floats, unexplained: bool) -> bool:
        """Moves an expected step to where the sound has it. True if that was far."""
        step = self.steps[number]
        found = self._align(step, target)
        recent = [self.steps.get(number - direction * n) for n in range(1, 6)]
        usual = min(sorted(each.match for each in recent if each)[-2:])
        changed = False
        if unexplained and usual > 2 * HEARD and found.match < DROPPED_MATCH * usual:
            before = replace(step, match=found.match)
            better = self._change(step, direction, target, found, usual)
            changed, found = better is not found, better
            step.unchanged = before if changed else None
        if direction > 0 and not changed:
            found = self._loop(number, found)
        step.match = found.match
        if step.heard:
            trust = min(1.0, (found.match / 0.35) ** 2)
            if changed or (abs(found.lag) > MOVED and trust == 1):
                self._steady[direction] = min(self._steady[direction], 2 if changed else 1)
            step.travelled += trust * found.lag
            if not changed:
                share = max(0.1, 2 / (self._steady[direction] + 1))
                step.rate += direction * trust**2 * share * found.lag / STEP
                self._steady[direction] += 1
        far = changed or step.looped or (step.heard and abs(found.lag) > FAR)
        if far:
            step.render(self.template)
        return far

    def confirm(self, number: int, explained: float, late: float) -> bool:
        """Detail can be alike by chance, so a match counts only as far as the track, at its fitted
        gains, explains the sound. False if the step was put back as it had been expected."""
        step = self.steps[number]
        most = EXPLAINED_MATCH * max(explained, 0.0) ** 0.5
        unchanged, step.unchanged = step.unchanged, None
        level = step.level
        near = (self.steps.get(number + apart) for apart in (-3, -2, -1, 1, 2, 3))
        lately = max((each.level for each in near if each), default=0.0) if unchanged else 0.0
        if unchanged and (
            most < step.match or level < max(lately, self._open_level / 30) * KEPT_LEVEL
        ):
            self.steps[number] = unchanged
            return False
        step.match = min(step.match, most if level > self._open_level * CLOSED else 0.0)
        if step.match > 3 * HEARD:
            self._open_level += (level - self._open_level) * (
                0.2 if level > self._open_level else 0.02
            )
        step.measured = step.rendered + late * step.rate if step.heard else np.nan
        return True

    def measure(self, number: int, target: Floats) -> None:
        """Measures a step again, now that more of what else was in it is known."""
        step = self.steps[number]
        step.target = unpitched(target, step.pitch)
        self._measure(step)

    def _measure(self, step: Step) -> None:
        if step.target is not None:
            step.match, lag = self._locate(step.target, step.path, 1.5)
            if step.heard and abs(lag) > FAR:
                step.travelled += lag
                step.render(self.template)

    def take_over(self, later: "Follower", first: int) -> None:
        """Continues from a step with those of another follower of the same play."""
        self.steps = {number: step for number, step in self.steps.items() if number < first}
        shift = 0.0
        if (
            any(step.heard for step in self.steps.values())
            and later.template.columns == self.template.columns
        ):
            for number in range(max(self.steps) + 1, first):
                self.expect(number, 1)
            before, after = self.steps[first - 1], later.steps[first]
            shift = before.travelled + STEP * (before.rate + after.rate) / 2 - after.travelled
            if abs(after.jumped[0] - shift - before.jumped[-1]) < STEP / 4:  # it was only lost
                shift = after.jumped[0] - before.jumped[-1]
        else:
            self.steps, first = {}, min(later.steps)
        for number, step in later.steps.items():
            if number >= first:
                step.travelled, step.measured = step.travelled + shift, step.measured + shift
                step.jumped = step.jumped - shift
                step.rendered += shift
                self.steps[number] = step
        self.template, self._open_level = later.template, later._open_level
        self._lock_lead, self._steady = later._lock_lead, later._steady
        self.key_shift = later.key_shift

    def moved_to(self, template: Template, shift: float) -> "Follower":
        """A copy that follows another version of the track, this many columns on. An edit has its
        passages at several distances, so each stretch without a jump is placed by itself."""
        other = copy(self)
        other.template, other.steps = template, {}
        for number, step in self.steps.items():
            travelled, measured = step.travelled + shift, step.measured + shift
            other.steps[number] = replace(step, travelled=travelled, measured=measured)
        numbers = sorted(self.steps)
        for number in (numbers[0], *(n + 1 for n in self.jumps(numbers[:-1]))):
            other._move(number, anywhere=True)
        other.reconsider(numbers[-1])
        return other

    def matches(self, numbers: list[int]) -> Doubles:
        """Measured afresh. All that are too low to be heard are equal."""
        steps = [self.steps[number] for number in numbers]
        parts = [(step.target, step.path) for step in steps if step.target is not None]
        paths = [path + self._locate(target, path, 1.5).lag for target, path in parts]
        if not parts:
            return np.zeros(0)
        found = self.template.compare(np.array([target for target, _ in parts]), np.array(paths))
        return np.maximum(found, HEARD)

    def jumps(self, numbers: list[int]) -> list[int]:
        """Those of these steps, which are in a row, that have a jump in them or at their start."""
        return [
            number
            for before, number in pairwise(numbers)
            if self.steps[number].jumped[-1] != self.steps[before].jumped[-1]
        ]

    def _pitch(self, rate: float) -> float:
        return pitch_of(rate, self._lock_lead > 0, self.key_shift)

    def _align(self, step: Step, target: Floats) -> Alignment:
        """Key lock can be switched, and shows only away from the track's own rate."""
        if self.key_shift and not _is_shifted(step.rate, self.key_shift):
            self.key_shift, self._lock_lead = 0, -0.1
        step.target = unpitched(target, step.pitch)
        found = self._locate(step.target, step.path, REACH)
        apart = self.key_shift or abs(step.rate - 1) > SAME_PITCH
        if apart and abs(self._lock_lead) * found.match < 0.2:
            locked = self._lock_lead > 0
            other = unpitched(target, pitch_of(step.rate, not locked, self.key_shift))
            switched = self._locate(other, step.path, REACH)
            lead = (found.match - switched.match) * (1 if locked else -1)
            self._lock_lead = min(max(self._lock_lead + lead, -0.6), 0.6)
            if locked != (self._lock_lead > 0):
                self.key_shift = 0
                step.pitch, step.target, found = self._pitch(step.rate), other, switched
        if not HEARD < found.match < OFF_KEY:
            return found
        # A track still matches a little at a pitch that is up to a semitone out.
        semitones = _semitones(step.pitch)
        near = math.floor(semitones - 0.3), math.ceil(semitones + 0.3)
        return self._shift_key(step, target, near, found.match + 3 * BETTER) or found

    def _shift_key(
        self, step: Step, target: Floats, shifts: Iterable[int], least: float
    ) -> Alignment | None:
        """Takes up a shift of key that matches over `least`, if it was the likelier one already."""
        earlier, self._likelier_shift = self._likelier_shift, None
        for shift in (each for each in shifts if not each or _is_shifted(step.rate, each)):
            pitch = pitch_of(step.rate, True, shift)
            other = unpitched(target, pitch)
            if (found := self._locate(other, step.path, REACH)).match > least:
                self._likelier_shift = shift
                if shift == earlier:
                    self.key_shift, self._lock_lead = shift, 0.15
                    step.pitch, step.target = pitch, other
                    step.render(self.template)
                    return found
        return None

    def _locate(self, target: Floats, path: Doubles, reach: float) -> Alignment:
        return self.template.align(target, path, reach, LAG_COST)

    def _change(
        self, step: Step, direction: int, target: Floats, found: Alignment, usual: float
    ) -> Alignment:
        """Tries other rates, and jumps. The best is put in the step, if it is clearly better."""
        assert step.target is not None
        best, least = found, max(found.match + BETTER, 0.6 * usual, 1.5 * HEARD)
        rate, jumped = step.rate, step.jumped
        jumps = self.template.jumping(step.target, step.path, JUMP_REACH, direction > 0)
        if jumps.any():
            for size in np.unique(jumps):
                if size and (part := jumps == size).sum() > 4:
                    path = step.path[part] + size
                    jumps[part] += self._locate(step.target[part], path, 1.5).lag
            match = self._match(step.target, step.path + jumps)
            match -= BETTER / 2 * np.count_nonzero(np.diff(jumps))
            # A nudge is no jump: it is measured, so that the playhead is drawn through it.
            if match > least and np.abs(jumps).max() > REACH and self._helps(step, target, jumps):
                best, least, jumped = Alignment(match, 0.0), match - BETTER / 2, jumped + jumps
        for other in (
            step.rate * RATE_CHANGES if best.match < DROPPED_MATCH * usual + BETTER else ()
        ):
            ahead = direction * (other - step.rate) * STEP / 2
            path = step.travelled + ahead + other * FROM_CENTRE + step.jumped
            match, lag = self._locate(unpitched(target, self._pitch(other)), path, REACH)
            if match > least:
                best, least, rate, jumped = Alignment(match, lag + ahead), match, other, step.jumped
        # A new pitch can come from a shift of key, with no new rate.
        shift = round(_semitones(self._pitch(rate)))
        if self._pitch(rate) != step.pitch and rate != step.rate and _is_shifted(step.rate, shift):
            self._likelier_shift = shift
            if shifted := self._shift_key(step, target, [shift], best.match):
                return shifted
        step.rate, step.jumped, step.pitch = rate, jumped, self._pitch(rate)
        step.target = unpitched(target, step.pitch)
        return best

    def _loop(self, number: int, found: Alignment) -> Alignment:
        """Repeats the last jump back, if it is due. As a track fades, a loop that is foreseen can
        be followed long after its jumps could be found."""
        step = self.steps[number]
        earlier = range(number - 1, max(number - JUMP_REACH // STEP, min(self.steps)), -1)
        last = next((n for n in earlier if self.steps[n - 1].jumped[-1] != step.jumped[0]), None)
        if last is None or step.target is None:
            return found
        on = self.steps[last]
        sizes = -np.diff(on.jumped, prepend=self.steps[last - 1].jumped[-1])
        column = np.flatnonzero(sizes)[-1]
        length = float(sizes[column])
        since = step.travelled - on.travelled - on.rate * FROM_CENTRE[column]
        since = since + step.rate * FROM_CENTRE
        if not max(REACH, since[0] - STEP) < length <= since[-1]:
            return found
        jumps = -length * (since // length)
        looped = self._locate(step.target, step.path + jumps, REACH)
        if looped.match < found.match - LOOP_LEAD * (1 if found.match < HEARD else -1):
            return found
        step.jumped, step.looped = step.jumped + jumps, True
        return looped

    def _helps(self, step: Step, target: Floats, jumps: Doubles) -> bool:
        """Whether jumps are better by detail that is taken over just the target's second. That of
        the template is not, which in sparse music can favour one exact repeat over another."""
        without, with_jumps = (
            correlation(target, detail(self.template.power(path, step.pitch)))
            for path in (step.path, step.path + jumps)
        )
        return with_jumps > without + BETTER

    def _match(self, target: Floats, path: Doubles) -> float:
        return float(self.template.matches(target, path[None], 0)[0, 0])

    def reconsider(self, number: int) -> None:
        """Music repeats, so the stretch without a jump around a step may fit better elsewhere, or
        well enough where no jump is needed. Steps that move lose their gains."""
        self._drop_undone_jumps()
        self._move(number, anywhere=True)
        # That may have left the stretches before it needing a jump that they can do without.
        offset = self.steps[number].jumped[STEP // 2]
        for earlier in range(number - 1, min(self.steps) - 1, -1):
            if self.steps[earlier].jumped[STEP // 2] != offset:
                self._move(earlier, anywhere=False)
                if self.steps[earlier].jumped[STEP // 2] != offset:
                    break

    def trim(self, direction: int) -> None:
        """At an end of the play. A jump that nothing was heard after was a chance likeness."""
        numbers = sorted(self.steps)[::direction]
        outermost = max((i for i, n in enumerate(numbers) if self.steps[n].heard), default=0)
        if direction > 0 and any(self.steps[number].looped for number in numbers[outermost:]):
            return
        offset = self.steps[numbers[outermost]].jumped[::direction][0]
        for number in numbers[outermost:]:
            self._place(self.steps[number], np.full(STEP, offset))

    def _drop_undone_jumps(self) -> None:
        """A jump that is undone at once was a chance likeness."""
        steps = [self.steps[number] for number in sorted(self.steps)]
        jumped = np.concatenate([step.jumped for step in steps])
        starts = np.flatnonzero(np.diff(jumped)) + 1
        for index, out in enumerate(starts):
            for back in starts[index + 1 : index + 4]:
                if back - out <= 2 * STEP and abs(jumped[back] - jumped[out - 1]) < 1:
                    jumped[back:][jumped[back:] == jumped[back]] = jumped[out:back] = jumped[
                        out - 1
                    ]
        for step, row in zip(steps, jumped.reshape(-1, STEP), strict=True) if len(starts) else ():
            self._place(step, row)

    def _place(self, step: Step, jumped: Doubles) -> None:
        if (jumped != step.jumped).any():
            step.jumped = jumped
            step.render(self.template)
            self._measure(step)
            step.gains = None

    def _move(self, number: int, *, anywhere: bool) -> None:
        offset = self.steps[number].jumped[STEP // 2]
        first = last = number
        while first - 1 in self.steps and self.steps[first].jumped[0] == offset:
            first -= 1
        while last + 1 in self.steps and self.steps[last].jumped[-1] == offset:
            last += 1
        stretch = [self.steps[n] for n in range(first, last + 1)]
        inside = [
            (step.target, step.path)
            for step in stretch
            if step.target is not None and step.heard and (step.jumped == offset).all()
        ]
        if not inside:
            return
        joins = {stretch[0].jumped[0] - offset, stretch[-1].jumped[-1] - offset} - {0.0}
        scanned = _spread(inside, SCANNED)
        shifts = [0.0, *joins, *(self._other_places(scanned) if anywhere else ())]
        if len(shifts) == 1:
            return
        targets, paths = map(np.array, zip(*_spread(inside, COMPARED), strict=True))

        def total(shift: float) -> Alignment:
            quick = [self.template.matches(t, path[None] + shift, 1)[0] for t, path in scanned]
            lag = peak(np.mean(quick, axis=0)).lag
            match = self.template.compare(targets, paths + shift + lag).mean()
            # A jump is a claim that needs evidence; and without any, the stretch stays.
            allowance = 0.02 + 0.05 / len(inside) if shift in joins else 0.004 * (shift == 0)
            return Alignment(match + allowance, shift if shift in (0, *joins) else shift + lag)

        shift = max(map(total, shifts)).lag
        if not shift:
            return
        ends = stretch[0].jumped[0], stretch[-1].jumped[-1]
        moved = next((end for end in ends if end - offset == shift), offset + shift)
        for step in stretch:
            self._place(step, np.where(step.jumped == offset, moved, step.jumped))

    def _other_places(self, steps: list[tuple[Floats, Doubles]]) -> list[float]:
        """The shifts at which these steps, together, match best."""
        targets, paths = (
            np.concatenate([part[::4] for part in parts]) for parts in zip(*steps, strict=True)
        )
        columns = np.rint(paths).astype(int)
        lowest = max(-OTHER_PLACE_REACH, -columns.min())
        highest = min(OTHER_PLACE_REACH, self.template.columns - columns.max())
        if highest - lowest < 3:
            return []
        matches = self.template.scan(targets, columns.min() + lowest, columns.max() + highest)
        totals = np.zeros(highest - lowest, np.float32)
        for row, moved in zip(matches, columns - columns.min(), strict=True):
            totals += row[moved : moved + len(totals)]
        tops = np.flatnonzero((totals[1:-1] > totals[:-2]) & (totals[1:-1] >= totals[2:])) + 1
        heights = totals[tops] + np.maximum(totals[tops - 1], totals[tops + 1]) / 2
        tops = tops[np.argsort(-heights)[:OTHER_PLACES]][
            : (heights > 0.85 * heights.max(initial=0)).sum()
        ]
        return [float(shift) for shift in tops + lowest if abs(shift) > 1 / LAG_STEP]


def pitch_of(rate: float, key_lock: bool, key_shift: int) -> float:
    return round(2 ** (key_shift / 12) if key_lock else rate, 4)


def _semitones(ratio: float) -> float:
    return 12 * math.log2(ratio)


def _is_shifted(rate: float, key_shift: int) -> bool:
    """False if the rate alone, without key lock, would give much the same pitch."""
    return abs(_semitones(rate) - key_shift) > 0.35


def _spread(steps: list[tuple[Floats, Doubles]], most: int) -> list[tuple[Floats, Doubles]]:
    return [steps[i] for i in np.linspace(0, len(steps) - 1, min(most, len(steps))).astype(int)]
