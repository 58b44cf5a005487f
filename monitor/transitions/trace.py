"""The course of one transition, thinned to what a chart needs."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from monitor.decks.evidence import Answer
from monitor.decks.track import Series
from monitor.model.levels import power_to_db_array, to_lufs_array
from monitor.model.mix import BlendTrace, Trace, Transition
from monitor.model.taps import READINGS_PER_S
from monitor.transitions.finished import FinishedTransition
from monitor.transitions.levels import SILENT_LUFS

MARGIN_S = 4
MAX_POINTS = 60


def blend_trace(
    finished: FinishedTransition, stated: Transition, offsets: Sequence[tuple[float, float]]
) -> BlendTrace:
    """`offsets` are times in seconds, each with the beat offset then."""
    start_s = max(0, math.floor(finished.left_s - MARGIN_S))
    length_s = finished.end_s + MARGIN_S - start_s
    step_s = math.ceil(length_s / MAX_POINTS)  # a shorter one would draw each kick
    count = math.ceil(length_s / step_s)

    def in_db(powers: Series, convert: Callable[[Series], Series]) -> Trace:
        means = powers.reshape(count, step_s * READINGS_PER_S).mean(axis=1)
        decibels = np.maximum(convert(means), SILENT_LUFS).tolist()
        return tuple(None if math.isnan(db) else round(db, 1) for db in decibels)

    traces = {}
    for end, passage in zip(("from", "to"), finished.passages, strict=True):
        levels = finished.decks.levels(passage.deck, start_s, start_s + count * step_s)
        unknown = np.full((2, count * step_s * READINGS_PER_S), np.nan)
        power, low = levels.value if isinstance(levels, Answer) else unknown
        traces[f"level_{end}_db"] = in_db(power, to_lufs_array)
        traces[f"bass_{end}_db"] = in_db(low, power_to_db_array)

    by_step: list[list[float]] = [[] for _ in range(count)]
    for t, offset_ms in offsets:
        by_step[int((t - start_s) // step_s)].append(offset_ms)
    # Half a beat out, early and late alternate, and their mean would be zero.
    traces["beat_offset_ms"] = tuple(
        round(sorted(ms)[len(ms) // 2], 1) if ms else None for ms in by_step
    )
    return BlendTrace(t=stated.t, id=stated.id, start_s=start_s, step_s=step_s, **traces)
