"""Suggests which tracks of a pool a few seconds of sound may hold. It proves nothing."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.decks.recognised.bands import Doubles
from monitor.decks.recognised.hashes import (
    KEYS,
    PITCH_STEPS,
    SPAN_STEPS,
    Attacks,
    Indices,
    key_of,
    shape_of,
    triples,
)
from monitor.meter.jit import compiled

RATE_STEP, RATE_STEPS = 0.02, 15
"""Rates are tried in steps of their logarithm, this many to either side of 1."""
PARTNERS = 7
NEAR_EDGE = 0.2
"""A part of a key that is rounded by more than this is also tried rounded the other way."""
COMMON = 1500
"""A key with more entries says too little to be worth reading."""
MAX_VOTES = 400_000
AGREE_COLUMNS, FEWEST_VOTES = 5, 5
MARGIN = 1024
"""Columns between tracks in the index, so that no vote strays into a neighbour."""
SAMPLED, FEWEST_SHARED, SHARED = 800, 6, 0.02
"""How many of a track's hashes are looked up, and the count and share of those that make an
overlap with another track."""

_ENTRY = np.dtype([("place", "<u4"), ("pitch", "u1"), ("span", "u1")])


class Candidate(NamedTuple):
    track: int
    column: float
    """Of the track, at the time that was asked about."""
    rate: float
    key_lock: bool
    votes: int
    key_shift: int = 0
    """In semitones, under key lock."""


class Overlap(NamedTuple):
    track: int
    shift: float
    """How many columns later the shared hashes are in that track."""
    columns: Indices
    """Where they are in the track that was asked about."""


class Index:
    def __init__(self, hashes: Sequence[Callable[[], NDArray[Any]]]) -> None:
        """Each track's hashes are read twice, so that they are never all in memory."""
        counts, lengths = np.zeros(KEYS + 1, np.uint32), [0]
        for read in hashes:
            lengths.append(_count(np.array(read()), counts) + 2 * MARGIN)
        self._origins = np.cumsum(lengths) + MARGIN
        self._starts = np.cumsum(counts, dtype=np.uint32)
        self._entries = np.empty(self._starts[-1], _ENTRY)
        filled = self._starts.copy()
        for read, origin in zip(hashes, self._origins, strict=False):
            _enter(np.array(read()), origin, filled, self._entries)

    def search(self, found: Attacks, column: float, most: int) -> list[Candidate]:
        """The best place in each of the `most` likeliest tracks, at one column of the sound."""
        first, second, third = triples(*found, PARTNERS, 1.15).T
        shape = shape_of(found, first, second, third)
        parts = np.rint(shape).astype(np.int64)
        which = np.arange(len(first))
        for part in range(3):
            rounding = shape[part, which] - parts[part]
            near = np.abs(rounding) > NEAR_EDGE
            other = parts[:, near]
            other[part] += np.sign(rounding[near]).astype(np.int64)
            parts, which = np.hstack([parts, other]), np.concatenate([which, which[near]])
        first, third = first[which], third[which]
        votes = _votes(
            self._starts,
            self._entries,
            key_of(*parts).clip(0, KEYS - 1),
            first,
            found.column[first] - column,
            found.pitch[first],
            found.column[third] - found.column[first],
        )
        votes.sort()
        best = _tally(votes, len(found.column), self._origins - MARGIN)
        return [
            Candidate(
                int(track),
                float(best[track, 1] - self._origins[track]),
                math.exp((best[track, 2] // 2 - RATE_STEPS) * RATE_STEP),
                bool(best[track, 2] % 2),
                int(best[track, 0]),
            )
            for track in np.argsort(-best[:, 0], kind="stable")[:most]
            if best[track, 0] >= FEWEST_VOTES
        ]

    def overlaps(self, hashes: NDArray[Any]) -> list[Overlap]:
        """The tracks that hold many of a track's hashes, at one distance from their places."""
        some = np.array(hashes[:: len(hashes) // SAMPLED + 1])
        firsts, lasts = (self._starts[some["key"] % KEYS + n].astype(np.int64) for n in (0, 1))
        counts = np.where(lasts - firsts > COMMON, 0, lasts - firsts)
        ours = some.repeat(counts)
        theirs = self._entries[np.arange(len(ours)) + (lasts - counts.cumsum()).repeat(counts)]
        same = np.abs(ours["pitch"].astype(int) - theirs["pitch"]) < PITCH_STEPS / 2
        same &= np.abs(ours["span"].astype(int) - theirs["span"]) < SPAN_STEPS
        columns, places = ours["column"][same].astype(int), theirs["place"][same].astype(int)
        tracks = np.searchsorted(self._origins - MARGIN, places) - 1
        fewest, found = max(FEWEST_SHARED, SHARED * len(some)), []
        for track in np.flatnonzero(np.bincount(tracks) >= fewest):
            own = columns[tracks == track]
            shifts = places[tracks == track] - self._origins[track] - own
            commonest = np.convolve(np.bincount(shifts - shifts.min()), [1, 2, 1])[1:].argmax()
            if (agree := np.abs(shifts - shifts.min() - commonest) <= 1).sum() >= fewest:
                found.append(Overlap(int(track), float(shifts[agree].mean()), own[agree]))
        return found


@compiled()
def _count(hashes: NDArray[Any], counts: NDArray[np.uint32]) -> int:
    last = 0
    for each in hashes:
        counts[each.key % KEYS + 1] += 1
        last = max(last, each.column)
    return last


@compiled()
def _enter(
    hashes: NDArray[Any], origin: int, filled: NDArray[np.uint32], entries: NDArray[Any]
) -> None:
    for each in hashes:
        entry = entries[filled[each.key % KEYS]]
        entry.place, entry.pitch, entry.span = origin + each.column, each.pitch, each.span
        filled[each.key % KEYS] += 1


@compiled()
def _votes(
    starts: NDArray[np.uint32],
    entries: NDArray[Any],
    keys: Indices,
    attack: Indices,
    column: Doubles,
    pitch: Doubles,
    span: Doubles,
) -> Indices:
    """Each vote is one number, of rate and key lock, then place, then the attack that cast it."""
    votes, count = np.empty(MAX_VOTES + 8 * RATE_STEPS, np.int64), 0
    rates = np.exp((np.arange(2 * RATE_STEPS + 1) - RATE_STEPS) * RATE_STEP)
    span_steps = np.log(np.arange(1, 257) / SPAN_STEPS) / RATE_STEP
    semitone = math.log(2) / 12 / RATE_STEP
    for i in range(len(keys)):
        first, last = starts[keys[i]], starts[keys[i] + 1]
        if last - first > COMMON:
            continue
        own_steps, slack = math.log(span[i]) / RATE_STEP, 0.5 + 0.8 / span[i] / RATE_STEP
        for at in range(first, last):
            entry = entries[at]
            by_time = span_steps[entry.span - 1] - own_steps
            by_pitch = (pitch[i] - entry.pitch / PITCH_STEPS) * semitone
            if abs(by_pitch) > 1.2 and abs(by_pitch - by_time) > slack + 0.5:
                continue
            for key_lock in range(2):
                if abs(by_pitch if key_lock else by_pitch - by_time) > (1.2 if key_lock else slack):
                    continue
                centre, reach = (by_time, slack) if key_lock else (by_pitch, 1.1)
                lowest = max(math.ceil(centre - reach), -RATE_STEPS) + RATE_STEPS
                highest = min(math.floor(centre + reach), RATE_STEPS) + RATE_STEPS
                for step in range(lowest, highest + 1):
                    place = int(entry.place - column[i] * rates[step] + 0.5)
                    votes[count] = (2 * step + key_lock) << 48 | place << 12 | attack[i]
                    count += 1
            if count >= MAX_VOTES:
                return votes[:count]
    return votes[:count]


@compiled()
def _tally(votes: Indices, attacks: int, bounds: Indices) -> Indices:
    """For each track, the most attacks that agree, with their place, and their rate and lock."""
    best = np.zeros((len(bounds) - 1, 3), np.int64)
    held, distinct, oldest = np.zeros(attacks, np.int64), 0, 0
    for newest in range(len(votes)):
        vote = votes[newest]
        distinct += held[vote & 4095] == 0
        held[vote & 4095] += 1
        while (vote >> 12) - (votes[oldest] >> 12) > AGREE_COLUMNS:
            held[votes[oldest] & 4095] -= 1
            distinct -= held[votes[oldest] & 4095] == 0
            oldest += 1
        if distinct > 2:
            place = votes[(oldest + newest) // 2] >> 12 & (1 << 36) - 1
            track = np.searchsorted(bounds, place) - 1
            if distinct > best[track, 0]:
                best[track, 0], best[track, 1], best[track, 2] = distinct, place, vote >> 48
    return best
