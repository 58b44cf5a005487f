"""Turns a transition window into a statement, with every metric that its evidence allows."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from monitor.metric import Evidence
from monitor.mix.booth import Booth
from monitor.mix.doubts import doubt
from monitor.mix.facts import MixFact, MixMetric, Part, Rejected, Status, Transition, Why
from monitor.mix.transition.bass import bass_overlap
from monitor.mix.transition.harmony import harmonic_compatibility
from monitor.mix.transition.loudness import energy_continuity
from monitor.mix.transition.scene import Finding, Scene, Side
from monitor.mix.transition.timing import beat_error, phrase_error, tempos
from monitor.mix.windows import Window
from monitor.taps import READINGS_PER_S

HEARD_EDGE_ERROR_S = 1 / READINGS_PER_S
JUST_BEFORE_S = 1e-3
AFTER_CUT_S = 0.5
"""The events of a deck that is cut in may follow its sound."""


def statement(booth: Booth, window: Window, status: Status) -> Transition:
    """What can be said without measuring."""
    outgoing, incoming = window.decks
    end_s = None if status is Status.STARTED else window.end_s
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


def measure(booth: Booth, window: Window) -> list[MixFact]:
    """The measured transition, after any declarations that it found reason to reject."""
    scene, attempt = _scene(booth, window), booth.guard.attempt
    rejected = [
        Rejected(t=booth.now_s, deck=side.tap, flaw=flaw)
        for side in scene.sides
        if (flaw := attempt(Part.DECLARATIONS, doubt, scene, side))
    ]
    doubted = {rejection.deck for rejection in rejected}
    fields: dict[str, Any] = attempt(Part.TEMPO, tempos, scene, doubted) or {}
    metrics: dict[MixMetric, Callable[[], Finding]] = {
        MixMetric.TRANSITION_DURATION: lambda: _duration(booth, window, scene),
        MixMetric.BEAT_ERROR: lambda: beat_error(scene, doubted, fields.get("bpm_from")),
        MixMetric.PHRASE_ERROR: lambda: phrase_error(scene, doubted),
        MixMetric.BASS_OVERLAP: lambda: bass_overlap(scene, fields.get("bpm_from")),
        MixMetric.ENERGY_CONTINUITY: lambda: energy_continuity(scene),
        MixMetric.HARMONIC_COMPATIBILITY: lambda: harmonic_compatibility(scene),
    }
    found = {name: attempt(name, work) or Finding(Why.FAILED) for name, work in metrics.items()}
    for finding in found.values():
        fields |= finding.fields
        if finding.flaw:
            rejected.append(Rejected(t=booth.now_s, deck=scene.incoming.tap, flaw=finding.flaw))
    fields["title_from"], fields["title_to"] = (s.load and s.load.title for s in scene.sides)
    transition = replace(
        statement(booth, window, Status.MEASURED),
        evidence={name: f.outcome for name, f in found.items() if isinstance(f.outcome, Evidence)},
        missing={name: f.outcome for name, f in found.items() if isinstance(f.outcome, Why)},
        uncertainty={
            name: round(f.uncertainty, 3) for name, f in found.items() if f.uncertainty is not None
        },
        **fields,
    )
    return [*rejected, transition]


def _duration(booth: Booth, window: Window, scene: Scene) -> Finding:
    rate = booth.layout.rate
    frames = round(scene.end_s * rate) - round(scene.start_s * rate)
    return Finding(
        window.evidence(booth.level_evidence(*window.decks)),
        {"duration_frames": frames, "duration_s": round(frames / rate, 6)},
        scene.start_error_s,
    )


def _scene(booth: Booth, window: Window) -> Scene:
    (outgoing, incoming), start_s, end_s = window.decks, window.start_s, window.end_s
    assert end_s is not None
    pause_s = window.heard.pause_s if window.heard and not window.opened else 0.0
    left_s = start_s - pause_s
    if window.opened:
        start_error_s = window.opened.on_arrival * booth.rules.arrival_jitter_ms / 1000
    else:
        start_error_s = HEARD_EDGE_ERROR_S
    is_cut = end_s == start_s
    # A cut deck may be stopped, and loaded again, a moment before the cut is seen.
    outgoing_t = max(0.0, left_s - (HEARD_EDGE_ERROR_S if is_cut else 0.0))
    incoming_t = end_s + AFTER_CUT_S if is_cut else end_s - JUST_BEFORE_S
    presence = booth.presence(outgoing)
    since_s = presence.audible_since(left_s) if presence else None
    outgoing_heard_s = start_s if since_s is None else since_s, end_s - pause_s
    incoming_heard_s = start_s, min(booth.now_s, end_s + booth.windows.settle_s)
    sides = [
        Side(
            tap,
            booth.decks[tap],
            booth.decks[tap].tracks.at(t) or booth.decks[tap].tracks.at(end_s - JUST_BEFORE_S),
            t,
            heard_s if tap in booth.layout.columns else None,
            tap in booth.pre_fader,
        )
        for tap, t, heard_s in (
            (outgoing, outgoing_t, outgoing_heard_s),
            (incoming, incoming_t, incoming_heard_s),
        )
    ]
    return Scene(
        sides[0],
        sides[1],
        start_s,
        end_s,
        pause_s,
        start_error_s,
        window.opened is not None,
        booth.levels,
        booth.ear,
        booth.rules,
    )
