"""How well a transition's two tracks were matched: in tempo, beat, phrase and key."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.decks.evidence import Answer
from monitor.model.metric import joint_evidence
from monitor.model.mix import MissingReason
from monitor.transitions.finished import FinishedTransition, Measurement

TEMPO_WINDOW_S = 8.0


def tempos(transition: FinishedTransition) -> dict[str, float | None]:
    """The outgoing deck's as the transition starts, and the incoming deck's as it ends."""
    start_s, end_s = transition.start_s, transition.end_s
    middle_s = (start_s + end_s) / 2
    passages = {
        "bpm_from": replace(transition.outgoing, start_s=start_s - TEMPO_WINDOW_S, end_s=middle_s),
        "bpm_to": replace(transition.incoming, start_s=middle_s, end_s=end_s + TEMPO_WINDOW_S),
    }
    bpms = {name: transition.decks.tempo(passage) for name, passage in passages.items()}
    return {name: bpm and round(bpm, 2) for name, bpm in bpms.items()}


def beat_error(transition: FinishedTransition, bpm: float | None) -> Measurement:
    if transition.is_cut:
        return Measurement(MissingReason.CUT)
    offset, heard = transition.decks.beat_offset(*transition.passages, bpm)
    if isinstance(offset, MissingReason):
        return Measurement(offset)
    fields = {
        "beat_error_ms": round(offset.value.error_ms, 2),
        "beat_offset_ms": round(offset.value.offset_ms, 2),
        "beat_anchors": offset.value.anchors,
        "beat_error_audio_ms": round(heard.error_ms, 2) if heard else None,
        "bar_error_beats": offset.value.bar_beats,
        "downbeat_model": offset.value.bar_model,
    }
    return Measurement(offset.evidence, fields, offset.error, offset.value.by_beat)


def phrase_error(transition: FinishedTransition) -> Measurement:
    track = next((track for track in transition.outgoing.tracks.values() if track.phrases), None)
    if track is None:
        return Measurement(MissingReason.NO_PHRASES)
    least = transition.rules.phrase_confidence
    if all(phrase.confidence < least for phrase in track.phrases):
        return Measurement(MissingReason.UNSURE_PHRASES)
    # Phrases count from the track's beat 0, which a grid made from beat phase does not know.
    if not track.grid:
        return Measurement(MissingReason.NO_GRID)
    position = transition.decks.position(replace(transition.outgoing, start_s=transition.left_s))
    if isinstance(position, MissingReason):
        return Measurement(position)
    evidence = joint_evidence([position.evidence, transition.start_evidence])
    [beat], [length_s] = track.grid.locate(np.array([position.value.position_s]))
    beats = track.beats_from_phrase(float(beat), least)
    if beats is None:
        return Measurement(MissingReason.UNSURE_PHRASES)
    return Measurement(
        track.phrase_evidence(evidence),
        {"phrase_error_beats": round(beats, 3), "phrase_model": track.phrase_model},
        math.hypot(transition.start_error_s, position.error)
        / float(length_s / position.value.speed),
    )


def harmonic_compatibility(transition: FinishedTransition) -> Measurement:
    outgoing, incoming = map(transition.decks.key, transition.passages)
    fields: dict[str, Any] = {}
    for end, found in (("from", outgoing), ("to", incoming)):
        if isinstance(found, Answer):
            fields[f"key_{end}"] = str(found.value.key)
            fields[f"key_confidence_{end}"] = found.value.confidence
            fields[f"key_model_{end}"] = found.value.model
    if isinstance(outgoing, MissingReason):
        return Measurement(outgoing, fields)
    if isinstance(incoming, MissingReason):
        return Measurement(incoming, fields)
    fields["harmonic_compatible"] = outgoing.value.key.compatible(incoming.value.key)
    return Measurement(joint_evidence([outgoing.evidence, incoming.evidence]), fields)
