"""Stretches of time, each given by its start and its end."""

from collections.abc import Iterable, Sequence

Interval = tuple[float, float]


def union(intervals: Iterable[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def total_s(intervals: Sequence[Interval]) -> float:
    return sum(end - start for start, end in intervals)


def without(intervals: Iterable[Interval], holes: Iterable[Interval]) -> list[Interval]:
    left, holes = [], union(holes)
    for start, end in intervals:
        for first, last in holes:
            if first < end and last > start:
                left.append((start, first))
                start = last
        left.append((start, end))
    return [(start, end) for start, end in left if end > start]


def overlap_s(intervals: Iterable[Interval], start: float, end: float) -> float:
    """How much of the time from `start` to `end` they cover. They must not overlap each other."""
    return sum(max(0.0, min(last, end) - max(first, start)) for first, last in intervals)
