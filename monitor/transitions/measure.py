"""States each transition: when it starts, and again with every metric that its evidence allows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from monitor.decks.evidence import Answer, Passage
from monitor.decks.track import Series
from monitor.model.events import Phase, TransitionDeclared
from monitor.model.levels import power_to_db_array, to_lufs_array
from monitor.model.metric import Evidence, joint_evidence
from monitor.model.mix import (
    BlendTrace,
    MissingReason,
    MixMetric,
    Part,
    RejectionReason,
    Trace,
    Transition,
    TransitionStatus,
)
from monitor.model.taps import READINGS_PER_S
from monitor.transitions.context import MixContext
from monitor.transitions.finished import AFTER_CUT_S, FinishedTransition, Measurement
from monitor.transitions.levels import SILENT_LUFS, bass_overlap, energy_continuity
from monitor.transitions.matching import beat_error, harmonic_compatibility, phrase_error, tempos
from monitor.transitions.windows import Blend, Window

MARGIN_S = 4
MAX_POINTS = 60


class TransitionWatch:
    def __init__(self, context: MixContext) -> None:
        self._context = context
        self.stray_end: TransitionDeclared | None = None
        """An `end` with no `start`, which may yet come with the same stamp."""

    def hear(self, blend: Blend) -> None:
        self._state(self._context.windows.hear(blend), TransitionStatus.STARTED)

    def declare(self, event: TransitionDeclared) -> None:
        windows = self._context.windows
        if event.phase is Phase.END:
            if not windows.close(event):
                self._reject_stray_end()
                self.stray_end = event
        elif windows.full:
            self._context.reject(event.outgoing, RejectionReason.TOO_MANY_WINDOWS)
        else:
            self._state(windows.open(event), TransitionStatus.STARTED)
            if self.stray_end and windows.close(self.stray_end):
                self.stray_end = None

    def conclude(self, now_s: float) -> None:
        self._reject_stray_end()
        for window, status in self._context.windows.take_due(now_s):
            if status is TransitionStatus.MEASURED:
                self._context.guard.attempt(Part.WINDOWS, measure, self._context, window)
            else:
                self._state(window, status)

    def _state(self, window: Window | None, status: TransitionStatus) -> None:
        if window:
            self._context.facts.append(statement(self._context, window, status))

    def _reject_stray_end(self) -> None:
        if self.stray_end:
            self._context.reject(self.stray_end.outgoing, RejectionReason.END_WITHOUT_START)
            self.stray_end = None


def statement(context: MixContext, window: Window, status: TransitionStatus) -> Transition:
    """What can be said without measuring."""
    outgoing, incoming = window.decks
    end_s = None if status is TransitionStatus.STARTED else window.end_s
    arrived_s = context.now_s + AFTER_CUT_S if end_s is None else end_s
    return Transition(
        t=context.now_s,
        id=window.id,
        status=status,
        outgoing=outgoing,
        incoming=incoming,
        start_s=window.start_s,
        end_s=end_s,
        **_names(
            context.decks.moment(outgoing, window.start_s),
            context.decks.moment(incoming, arrived_s),
        ),
    )


def measure(context: MixContext, window: Window) -> None:
    """States the measured transition, after any claims that the resolver sets aside."""
    assert window.end_s is not None
    heard_until_s = min(context.now_s, window.end_s + context.windows.settle_s)
    finished = FinishedTransition(context.decks, window, heard_until_s)
    attempt = context.guard.attempt
    for passage in () if finished.is_cut else finished.passages:
        attempt(Part.DECLARATIONS, context.decks.check, passage)
    fields: dict[str, Any] = attempt(Part.TEMPO, tempos, finished) or {}
    metrics: dict[MixMetric, Callable[[], Measurement]] = {
        MixMetric.TRANSITION_DURATION: lambda: _duration(finished, context.layout.rate),
        MixMetric.BEAT_ERROR: lambda: beat_error(finished, fields.get("bpm_from")),
        MixMetric.PHRASE_ERROR: lambda: phrase_error(finished),
        MixMetric.BASS_OVERLAP: lambda: bass_overlap(finished, fields.get("bpm_from")),
        MixMetric.ENERGY_CONTINUITY: lambda: energy_continuity(finished),
        MixMetric.HARMONIC_COMPATIBILITY: lambda: harmonic_compatibility(finished),
    }
    failed = Measurement(MissingReason.FAILED)
    if window.heard and window.heard.unknown and not window.closed:
        found = dict.fromkeys(metrics, Measurement(MissingReason.UNKNOWN_TRACK))
    else:
        found = {name: attempt(name, work) or failed for name, work in metrics.items()}
    for measurement in found.values():
        fields |= measurement.fields
    fields |= _names(*finished.passages)
    transition = replace(
        statement(context, window, TransitionStatus.MEASURED),
        evidence={name: m.outcome for name, m in found.items() if isinstance(m.outcome, Evidence)},
        missing={n: m.outcome for n, m in found.items() if isinstance(m.outcome, MissingReason)},
        uncertainty={
            name: round(m.uncertainty, 3) for name, m in found.items() if m.uncertainty is not None
        },
        **fields,
    )
    context.facts.append(transition)
    offsets = found[MixMetric.BEAT_ERROR].course
    if transition.evidence and (
        trace := attempt(Part.TRACE, blend_trace, finished, transition, offsets)
    ):
        context.facts.append(trace)


def _names(outgoing: Passage, incoming: Passage) -> dict[str, Any]:
    return {
        "title_from": outgoing.title,
        "title_to": incoming.title,
        "path_from": outgoing.path,
        "path_to": incoming.path,
    }


def _duration(transition: FinishedTransition, rate: int) -> Measurement:
    frames = round(transition.end_s * rate) - round(transition.start_s * rate)
    return Measurement(
        joint_evidence([transition.start_evidence, transition.end_evidence]),
        {"duration_frames": frames, "duration_s": round(frames / rate, 6)},
        transition.start_error_s,
    )


def blend_trace(
    finished: FinishedTransition, stated: Transition, offsets: Sequence[tuple[float, float]]
) -> BlendTrace:
    """The course of a transition, thinned for a chart. `offsets` are times, with beat offsets."""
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
