"""States each transition: when it starts, and again with every metric that its evidence allows."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from monitor.decks.evidence import Passage
from monitor.decks.resolver import joint_evidence
from monitor.model.events import Phase, TransitionDeclared
from monitor.model.metric import Evidence
from monitor.model.mix import (
    MissingReason,
    MixMetric,
    Part,
    RejectionReason,
    Transition,
    TransitionStatus,
)
from monitor.transitions.context import MixContext
from monitor.transitions.finished import AFTER_CUT_S, FinishedTransition, Measurement
from monitor.transitions.levels import bass_overlap, energy_continuity
from monitor.transitions.matching import beat_error, harmonic_compatibility, phrase_error, tempos
from monitor.transitions.trace import blend_trace
from monitor.transitions.windows import Blend, Window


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
