"""When a play's fader opened and closed."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.decks.recognised.bands import COLUMNS_PER_S, Doubles
from monitor.decks.recognised.fades import Fade, move
from monitor.decks.recognised.followed import Followed
from monitor.decks.recognised.follower import Step
from monitor.decks.recognised.matching import correlation, detail
from monitor.decks.recognised.mixture import Mixture
from monitor.decks.recognised.search import LIKELY

FIRST_GROUP = 2
"""The bass is left out, as DJs swap it."""
LONGEST_S, OPEN_STEPS = 70, 8
"""The most of a play that is looked at, and how much after its fade."""
RELATIVE_ERROR, FLOOR_ERROR = 0.5, 1.2
LEAST_ERROR = 2e-4
"""Of a gain: in proportion, over the root of its weight, and at the least."""
INAUDIBLE = 10**-4.5
"""Of a track's usual power. Its own fade-out ends there."""
CLOSED, OPEN = 0.015, 0.1
"""A gain that goes from the one to the other in a step has leapt."""
SUDDEN_S, LEVELLED = 1.8, 0.6
"""A cut is up within the first, and its first whole step has this share of the next one's gain."""
PASSBAND, PASSED_GAIN, PASSED_MATCH = 16, 0.4, 0.3
"""A track comes through a filter if so many bands at either end have this gain and this match."""


class _Side(NamedTuple):
    """One end of a play, with its steps in order from the outermost."""

    steps: list[Step]
    heard: int
    """The first that matched."""
    fade: Fade


def edge(mixture: Mixture, play: Followed, direction: int) -> tuple[float, float]:
    """The start (1) or the end (-1) of a play, and the time at which its fader was fully open."""
    outermost = sorted(play.steps)[::direction][0]
    if not play.heard:
        return outermost, outermost
    partner = _partner(mixture, play, direction)
    steps, heard, fade = _side(play, partner, direction)
    other = _side(partner, play, -direction).fade if partner else None
    # From here on, time runs into the play, and is 0 where the outermost step begins.
    origin_s, gain = outermost + (direction < 0), fade.gain
    start_s, full_s = (t - direction * origin_s for t in move(fade, other))
    own_start_s = _own_start(steps, play.template.columns, direction)
    # Through a filter or under a voice, a track can be plain to hear while its gain shows little.
    plain = _first_above(np.array([step.match for step in steps]), LIKELY)
    plain = min(plain, _first_through_filter(mixture, play, direction, plain))
    start_s = max(min(start_s, plain + 0.5), own_start_s)
    full_s = min(full_s, _first_above(gain, 0.8) + 2)
    # No curve leaps, as a cut does when a voice holds the track down for a while after it.
    up = _first_above(gain, OPEN)
    leaps = (
        max(0, start_s) < up < start_s + 2 * SUDDEN_S
        and gain[up - 1] + 2 * fade.noise[up - 1] < CLOSED
    )
    if leaps or heard + _first_above(gain[heard:], 0.2) + 0.5 - start_s < SUDDEN_S:
        cut_s = max(_cut(mixture, play, direction, up if leaps else start_s), own_start_s)
        # A cut may be at less than the full level, as under a voice, but it rises no further.
        after = gain[math.floor(cut_s) + 1 :][:2]
        if not len(after) or after[0] > LEVELLED * after.max():
            start_s = full_s = cut_s
    return origin_s + direction * start_s, origin_s + direction * max(start_s, full_s)


def _first_through_filter(mixture: Mixture, play: Followed, direction: int, plain: int) -> int:
    """A filter leaves the bass or the treble at its full level, while the whole hardly matches.
    Both `plain` and the answer count steps from the outermost."""
    numbers = sorted(play.steps)[::direction]
    steps = [play.steps[number] for number in numbers[plain:][:LONGEST_S]]
    full = np.median([step.level for step in compress(steps, _clear(steps))])

    def passes(number: int) -> bool:
        step = play.steps[number]
        assert step.gains and step.power is not None
        for bands in (slice(PASSBAND), slice(-PASSBAND, None)):
            if step.gains.by_band[bands].max() > PASSED_GAIN * full:
                sound = mixture.sounds[number]
                left = sound.detail(mixture.known(number, play))
                if correlation(detail(step.power)[:, bands], left[:, bands]) > PASSED_MATCH:
                    # Unknown music may have the same kick drum.
                    return sound.is_explained(sound.detail(mixture.known(number)))
        return False

    first = plain
    for index in reversed(range(plain)):
        if index < first - 2:
            break
        first = index if passes(numbers[index]) else first
    return first


def _clear(steps: list[Step]) -> NDArray[np.bool_]:
    """Which of them match about as well as the best."""
    matches = np.array([step.match for step in steps])
    return np.asarray(matches >= 0.8 * np.sort(matches)[-min(3, len(matches))])


def _side(play: Followed, partner: Followed | None, direction: int) -> _Side:
    numbers = sorted(play.steps)[::direction]
    steps = [play.steps[number] for number in numbers]
    heard = np.flatnonzero([step.heard for step in steps]).tolist()
    steps = steps[: min(heard[-1] + 1, heard[0] + LONGEST_S)]
    gain, noise = _fader(steps)
    times_s = direction * (np.array(numbers) + 0.5)
    low, half, high = (
        max(heard[0], _first_above(gain - 2 * noise, share)) for share in (0.03, 0.25, 0.8)
    )
    start_s = times_s[low] - (half - low + 1) / 2
    rough_s = start_s, 2 * times_s[half] - start_s
    if partner:
        high = max(2 * half - low, direction * (partner.heard[::direction][-1] - numbers[0]))
    kept = slice(min(high + OPEN_STEPS, len(steps)))
    return _Side(steps, heard[0], Fade(times_s[kept], gain[kept], noise[kept], rough_s))


def _partner(mixture: Mixture, play: Followed, direction: int) -> Followed | None:
    """The one play that left as this one came in, or came in as this one left."""
    heard = play.heard[::direction]
    outer, longest = heard[0], min(abs(heard[-1] - heard[0]), LONGEST_S)
    found = [
        other
        for other in mixture.at(outer)
        if other is not play
        and other.proven
        and (other.has_start if direction < 0 else not other.playing)
        and other.heard
        and 0 < direction * (other.heard[::direction][-1] - outer) < longest
    ]
    return found[0] if len(found) == 1 else None


def _fader(steps: list[Step]) -> tuple[Doubles, Doubles]:
    """Each step's gain, as a share of the gain with the fader open, and its error near zero."""
    values, weights = np.array([s.gains[:2] for s in steps if s.gains]).swapaxes(0, 1)[
        ..., FIRST_GROUP:
    ]
    full = np.maximum(np.percentile(values[_clear(steps)], 60, axis=0), 0)
    full = np.maximum(full, np.median(full) / 30 + 1e-12)
    values, weights = values / full, weights * full**2 + 1e-6
    gain = np.maximum(np.median(values, axis=1), 0)
    for _ in range(3):
        errors = FLOOR_ERROR**2 / weights + (RELATIVE_ERROR * gain[:, None]) ** 2
        trust = 1 / (errors + (values - gain[:, None]) ** 2 / 4)
        mean = (values * trust).sum(axis=1) / trust.sum(axis=1)
        gain = np.maximum(mean, 0)
    return mean, FLOOR_ERROR / np.sqrt(weights.sum(axis=1)) + LEAST_ERROR


def _own_start(steps: list[Step], columns: int, direction: int) -> float:
    """When the track itself first has sound; or begins, if that is before these steps."""
    power = np.concatenate([s.power.sum(axis=1)[::direction] for s in steps if s.power is not None])
    silent = int(np.argmax(power > np.percentile(power, 75) * INAUDIBLE))
    before = steps[0].path[0] if direction > 0 else columns - steps[0].path[-1]
    return float(silent or -before / steps[0].rate) / COLUMNS_PER_S


def _first_above(values: Doubles, least: float) -> int:
    above = values > least
    lasting = np.flatnonzero(above & (np.convolve(above, np.ones(3))[2:] >= 2))
    return int(lasting[0] if len(lasting) else values.argmax())


def _cut(mixture: Mixture, play: Followed, direction: int, near_s: float) -> float:
    """When the track starts to match, going by the columns of the steps around a sudden start."""
    first = round(near_s) - 2
    numbers = sorted(play.steps)[::direction][first:][:4]
    if first < 0 or len(numbers) < 4:
        return max(near_s, 0.0)
    matches = np.concatenate([mixture.by_column(play, n)[::direction] for n in numbers])
    half = len(matches) // 2
    surplus = matches - (np.median(matches[:half]) + np.percentile(matches[half:], 40)) / 2
    # A column is centred on its time, half a column before the middle of its span.
    column = int(np.cumsum(np.append(0, surplus)).argmin()) - direction / 2
    return first + column / COLUMNS_PER_S
