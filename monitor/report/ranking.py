"""Ranks a run's transitions by how much seems off. These are pointers, not defects."""

from pathlib import PurePath
from typing import NamedTuple

from monitor.model.config import MixConfig
from monitor.model.mix import MissingReason, MixMetric, Transition
from monitor.report.result import Result

# About where each starts to be noticed. A remark weighs as many times this as it measures.
LEVEL_STEP_LU = 3.0
LEVEL_DIP_LU = 4.0
BOTH_BASSES_S = 8.0
PHRASE_BEATS = 2.0
BAR_WEIGHT = 3.0
MAX_WEIGHT = 5.0
MAX_HEURISTIC_WEIGHT = 1.5
STEADY_SHARE = 0.7  # an offset that is less of the error has changed its sign on the way

UNKNOWN_TRACK_NAME = "unknown track"
REASONS = {
    MissingReason.CUT: "a cut",
    MissingReason.NO_ANCHORS: "no beat in the overlap",
    MissingReason.NO_DECK_AUDIO: "no deck audio",
    MissingReason.NO_GRID: "no beatgrid",
    MissingReason.NO_POSITION: "no playhead",
    MissingReason.NOT_CONFIDENT: "not sure enough",
    MissingReason.SILENT_WINDOW: "silence beside it",
    MissingReason.FAILED: "the analysis failed",
}


class RankedTransition(NamedTuple):
    transition: Transition
    remarks: list[str]
    """The weightiest first."""
    weight: float

    @property
    def summary(self) -> str:
        lacking = len(self.transition.missing)
        quiet = "nothing stands out in what was measured" if lacking else "nothing stands out"
        return "; ".join(self.remarks) or quiet


def worst_first(result: Result) -> list[RankedTransition]:
    thresholds = result.metrics["beat_error"].thresholds
    limit_ms = max(thresholds.get("beat_error_ms", MixConfig().beat_error_ms), 1.0)
    ranked = []
    for transition in result.transitions:
        found = sorted(
            (each for each in _remarks(transition, limit_ms) if each[0] >= 1), reverse=True
        )
        weight = sum(min(weight, MAX_WEIGHT) for weight, _ in found)
        ranked.append(RankedTransition(transition, [text for _, text in found], weight))
    return sorted(ranked, key=lambda each: (-each.weight, -(each.transition.beat_error_ms or 0)))


def track_names(blend: Transition) -> str:
    sides = (
        (blend.title_from, blend.path_from, blend.outgoing),
        (blend.title_to, blend.path_to, blend.incoming),
    )
    unknown = MissingReason.UNKNOWN_TRACK in blend.missing.values()
    return " > ".join(
        title or (path and PurePath(path).stem) or (UNKNOWN_TRACK_NAME if unknown else deck)
        for title, path, deck in sides
    )


def why_missing(blend: Transition, metric: MixMetric) -> str:
    reason = blend.missing.get(metric)
    return REASONS.get(reason, reason.replace("_", " ")) if reason else "not known"


def _remarks(blend: Transition, limit_ms: float) -> list[tuple[float, str]]:
    found = []
    if bars := blend.bar_error_beats:
        apart = {1: "one beat", 2: "two beats"}.get(bars, f"{bars} beats")
        found.append((BAR_WEIGHT, f"bars {apart} apart"))
    if error_ms := blend.beat_error_ms:
        offset_ms = blend.beat_offset_ms or 0
        text = (
            f"the incoming track is {abs(offset_ms):.0f} ms {'late' if offset_ms > 0 else 'early'}"
        )
        drifts = abs(offset_ms) < STEADY_SHARE * error_ms
        found.append(
            (error_ms / limit_ms, f"beats drift, {error_ms:.0f} ms apart" if drifts else text)
        )
    if step_lu := blend.loudness_change_lu:
        way = "rises" if step_lu > 0 else "falls"
        found.append((abs(step_lu) / LEVEL_STEP_LU, f"level {way} {abs(step_lu):.0f} LU"))
    if dip_lu := blend.loudness_dip_lu:
        found.append((dip_lu / LEVEL_DIP_LU, f"level dips {dip_lu:.0f} LU on the way"))

    heuristics = []
    if bass_s := blend.bass_overlap_s:
        heuristics.append((bass_s / BOTH_BASSES_S, f"both basses play for {bass_s:.0f} s"))
    if beats := blend.phrase_error_beats:
        heuristics.append((beats / PHRASE_BEATS, f"starts {beats:.0f} beats off the phrase"))
    if blend.harmonic_compatible is False:
        heuristics.append((1.0, f"keys {blend.key_from} and {blend.key_to} may clash"))
    return found + [(min(weight, MAX_HEURISTIC_WEIGHT), text) for weight, text in heuristics]
