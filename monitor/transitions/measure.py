"""States each transition: when it starts, and again with every metric that its evidence allows."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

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
from monitor.transitions.booth import Booth
from monitor.transitions.harmony import harmonic_compatibility
from monitor.transitions.levels import bass_overlap, energy_continuity
from monitor.transitions.scene import AFTER_CUT_S, Measurement, Scene
from monitor.transitions.timing import beat_error, doubt, phrase_error, tempos
from monitor.transitions.windows import Blend, Window

# Turns a transition window into a statement, with every metric that its evidence allows.


def statement(booth: Booth, window: Window, status: TransitionStatus) -> Transition:
    """What can be said without measuring."""
    outgoing, incoming = window.decks
    end_s = None if status is TransitionStatus.STARTED else window.end_s
    loads = (
        booth.decks[outgoing].tracks.at(window.start_s),
        booth.decks[incoming].tracks.at(booth.now_s + AFTER_CUT_S if end_s is None else end_s),
    )
    title_from, title_to = (load.title if load else None for load in loads)
    return Transition(
        t=booth.now_s,
        id=window.id,
        status=status,
        outgoing=outgoing,
        incoming=incoming,
        start_s=window.start_s,
        end_s=end_s,
        title_from=title_from,
        title_to=title_to,
    )


def measure(booth: Booth, window: Window) -> None:
    """States the measured transition, after any declarations that it finds reason to reject."""
    scene, attempt = Scene(booth, window), booth.guard.attempt
    for side in scene.sides:
        if flaw := attempt(Part.DECLARATIONS, doubt, scene, side):
            side.doubted = True
            booth.reject(side.tap, flaw)
    fields: dict[str, Any] = attempt(Part.TEMPO, tempos, scene) or {}
    metrics: dict[MixMetric, Callable[[], Measurement]] = {
        MixMetric.TRANSITION_DURATION: lambda: _duration(scene, window, booth.layout.rate),
        MixMetric.BEAT_ERROR: lambda: beat_error(scene, fields.get("bpm_from")),
        MixMetric.PHRASE_ERROR: lambda: phrase_error(scene),
        MixMetric.BASS_OVERLAP: lambda: bass_overlap(scene, fields.get("bpm_from")),
        MixMetric.ENERGY_CONTINUITY: lambda: energy_continuity(scene),
        MixMetric.HARMONIC_COMPATIBILITY: lambda: harmonic_compatibility(scene),
    }
    found = {
        name: attempt(name, work) or Measurement(MissingReason.FAILED)
        for name, work in metrics.items()
    }
    for finding in found.values():
        fields |= finding.fields
        if finding.flaw:
            booth.reject(scene.incoming.tap, finding.flaw)
    fields["title_from"], fields["title_to"] = (s.load and s.load.title for s in scene.sides)
    transition = replace(
        statement(booth, window, TransitionStatus.MEASURED),
        evidence={name: f.outcome for name, f in found.items() if isinstance(f.outcome, Evidence)},
        missing={
            name: f.outcome for name, f in found.items() if isinstance(f.outcome, MissingReason)
        },
        uncertainty={
            name: round(f.uncertainty, 3) for name, f in found.items() if f.uncertainty is not None
        },
        **fields,
    )
    booth.facts.append(transition)


def _duration(scene: Scene, window: Window, rate: int) -> Measurement:
    frames = round(scene.end_s * rate) - round(scene.start_s * rate)
    declared_edges = bool(window.opened) + bool(window.closed)
    return Measurement(
        (scene.level_evidence, Evidence.MIXED, Evidence.DECLARED)[declared_edges],
        {"duration_frames": frames, "duration_s": round(frames / rate, 6)},
        scene.start_error_s,
    )


# States each transition: when it starts, and again with its outcome.


class TransitionWatch:
    def __init__(self, booth: Booth) -> None:
        self._booth = booth
        self.stray_end: TransitionDeclared | None = None
        """An `end` with no `start`, which may yet come with the same stamp."""

    def hear(self, blend: Blend) -> None:
        self._state(self._booth.windows.hear(blend), TransitionStatus.STARTED)

    def declare(self, event: TransitionDeclared) -> None:
        windows = self._booth.windows
        if event.phase is Phase.END:
            if not windows.close(event):
                self._reject_stray_end()
                self.stray_end = event
        elif windows.full:
            self._booth.reject(event.outgoing, RejectionReason.TOO_MANY_WINDOWS)
        else:
            self._state(windows.open(event), TransitionStatus.STARTED)
            if self.stray_end and windows.close(self.stray_end):
                self.stray_end = None

    def conclude(self, now_s: float) -> None:
        self._reject_stray_end()
        for window, status in self._booth.windows.take_due(now_s):
            if status is TransitionStatus.MEASURED:
                self._booth.guard.attempt(Part.WINDOWS, measure, self._booth, window)
            else:
                self._state(window, status)

    def _state(self, window: Window | None, status: TransitionStatus) -> None:
        if window:
            self._booth.facts.append(statement(self._booth, window, status))

    def _reject_stray_end(self) -> None:
        if self.stray_end:
            self._booth.reject(self.stray_end.outgoing, RejectionReason.END_WITHOUT_START)
            self.stray_end = None
