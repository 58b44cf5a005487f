"""Energy continuity and bass overlap of one transition."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.dsp.levels import to_lufs
from monitor.metric import Evidence
from monitor.mix.facts import Why
from monitor.mix.history import Series
from monitor.mix.scene import Finding, Scene, Side
from monitor.taps import READINGS_PER_S, Tap

MIN_HEARD = 0.5
"""The share of a window that must have been captured."""
SILENT_LUFS = -70.0
DIP_READINGS = 10
USUAL_BPM = 120.0
FULL_BASS_PERCENTILE = 75
"""A deck's bass is at its full level in the top quarter of the time around a transition."""
BASS_CONTEXT_S = 8.0


def energy_continuity(scene: Scene) -> Finding:
    window_s, left_s = scene.rules.energy_window_s, scene.start_s - scene.pause_s
    before = _lufs(scene.levels.power(Tap.MASTER, left_s - window_s, left_s))
    after = _lufs(scene.levels.power(Tap.MASTER, scene.end_s, scene.end_s + window_s))
    if before is None or after is None:
        return Finding(Why.NOT_HEARD)
    if min(before, after) <= SILENT_LUFS:
        return Finding(Why.SILENT_WINDOW)
    margin_s = DIP_READINGS / READINGS_PER_S / 2
    between = scene.levels.power(Tap.MASTER, left_s - margin_s, scene.end_s + margin_s)
    seconds = _moving_mean(between, min(DIP_READINGS, len(between)))
    lowest = to_lufs(float(np.fmin.reduce(seconds)))
    dip = None if lowest is None else max(0.0, min(before, after) - max(lowest, SILENT_LUFS))
    return Finding(
        Evidence.MEASURED,
        {
            "loudness_before_lufs": round(before, 2),
            "loudness_after_lufs": round(after, 2),
            "loudness_change_lu": round(after - before, 2),
            "loudness_dip_lu": dip and round(dip, 2),
        },
    )


def bass_overlap(scene: Scene, bpm: float | None) -> Finding:
    if not scene.tapped:
        return Finding(Why.NO_DECK_AUDIO)
    recovered = any(side.recovered for side in scene.sides)
    evidence = Evidence.ESTIMATED if recovered else Evidence.MEASURED
    if scene.is_cut:
        return Finding(evidence, {"bass_overlap_s": 0.0})
    for side in scene.sides:
        if _mean(scene.levels.low(side.tap, scene.start_s, scene.end_s)) is None:
            return Finding(Why.NOT_HEARD)
    # A beat at half tempo would smear a swap, and one at double tempo miss the gaps.
    beat_s = min(max(60 / (bpm or USUAL_BPM), 0.4), 0.7)
    beat = int(np.ceil(beat_s * READINGS_PER_S))
    both = _bass_plays(scene, scene.outgoing, beat) & _bass_plays(scene, scene.incoming, beat)
    seconds = min(int(both.sum()) / READINGS_PER_S, round(scene.end_s - scene.start_s, 3))
    return Finding(evidence, {"bass_overlap_s": seconds})


def _bass_plays(scene: Scene, side: Side, beat: int) -> np.ndarray:
    """For each reading of the transition. Every level is relative, so that quiet music counts as
    loud music does."""
    span_s = scene.start_s - BASS_CONTEXT_S, scene.end_s + BASS_CONTEXT_S
    rules, levels = scene.rules, scene.levels

    def smooth(values: Series) -> Series:
        return np.convolve(np.nan_to_num(values), np.full(beat, 1 / beat), "same")

    low, power = smooth(levels.low(side.tap, *span_s)), smooth(levels.power(side.tap, *span_s))
    mix = sum(np.nan_to_num(levels.power(each.tap, *span_s)).mean() for each in scene.sides)
    full = low >= np.percentile(low, FULL_BASS_PERCENTILE)
    not_faded = low > np.median(low[full]) * _ratio(rules.bass_faded_db)
    not_cut = low * power[full].sum() > power * low[full].sum() * _ratio(rules.bass_cut_db)
    not_buried = low > mix * _ratio(rules.bass_buried_db)
    context = round(BASS_CONTEXT_S * READINGS_PER_S)
    return np.asarray(not_faded & not_cut & not_buried)[context:-context]


def _ratio(db_down: float) -> float:
    return math.pow(10, -db_down / 10)


def _moving_mean(values: Series, count: int) -> Series:
    return np.asarray(sliding_window_view(values, count).mean(axis=1))


def _mean(values: Series) -> float | None:
    heard = values[~np.isnan(values)]
    return float(heard.mean()) if len(heard) and len(heard) >= MIN_HEARD * len(values) else None


def _lufs(power: Series) -> float | None:
    mean = _mean(power)
    return None if mean is None else to_lufs(mean)
