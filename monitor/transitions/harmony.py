"""The two keys of one transition, and whether they mix."""

from dataclasses import dataclass
from typing import Any

from monitor.decks.declared.deck import semitones
from monitor.decks.estimated.estimator import Estimator
from monitor.decks.estimated.results import KEY_MODEL
from monitor.decks.keys import Key, parse_key
from monitor.model.events import Transport
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason
from monitor.transitions.scene import Measurement, Scene, Side

CONTEXT_S = 60.0
"""How much of the outgoing track before the transition goes into its estimate."""


@dataclass(frozen=True)
class _Sounding:
    key: Key
    confidence: float | None
    model: str | None
    evidence: Evidence


def harmonic_compatibility(scene: Scene) -> Measurement:
    outgoing, incoming = (_sounding(scene, side) for side in scene.sides)
    fields: dict[str, Any] = {}
    for end, found in (("from", outgoing), ("to", incoming)):
        if isinstance(found, _Sounding):
            fields[f"key_{end}"] = str(found.key)
            fields[f"key_confidence_{end}"] = found.confidence
            fields[f"key_model_{end}"] = found.model
    if isinstance(outgoing, MissingReason):
        return Measurement(outgoing, fields)
    if isinstance(incoming, MissingReason):
        return Measurement(incoming, fields)
    fields["harmonic_compatible"] = outgoing.key.compatible(incoming.key)
    same = outgoing.evidence is incoming.evidence
    return Measurement(outgoing.evidence if same else Evidence.MIXED, fields)


def _sounding(scene: Scene, side: Side) -> _Sounding | MissingReason:
    track = side.load.keyed if side.load else None
    if track is None:
        return _estimated(scene, side)
    key = parse_key(track.key or "")
    if key is None:
        return MissingReason.UNKNOWN_KEY
    if track.key_confidence is not None and (track.key_confidence < scene.rules.key_confidence):
        return _estimated(scene, side)
    transport = _transport_together(scene, side)
    shift = semitones(transport)
    if shift and side.doubted:
        return _estimated(scene, side)
    if shift and transport and transport.keylock is None:
        # Nobody said whether key lock is on. It is taken as off, unless the audio shows it.
        heard = _estimated(scene, side)
        shift = 0 if isinstance(heard, _Sounding) and heard.key == key else shift
    model = track.key_model or Evidence.DECLARED.value
    return _Sounding(key.transposed(shift), track.key_confidence, model, Evidence.DECLARED)


def _transport_together(scene: Scene, side: Side) -> Transport | None:
    """Both decks' rates are read at one moment, or a ramp of the two would set their keys apart."""
    middle_s = (scene.start_s + scene.end_s) / 2
    playing = not scene.is_cut and side.deck.tracks.at(middle_s) is side.load
    return (side.deck.transport(middle_s) if playing else None) or side.deck.transport(side.t)


def _estimated(scene: Scene, side: Side) -> _Sounding | MissingReason:
    if side.heard_s is None:
        return MissingReason.UNKNOWN_KEY
    first_s, last_s = side.heard_s
    first_s = max(first_s, scene.start_s - CONTEXT_S)
    estimate = scene.ear.ask(Estimator.key, side.tap, first_s, last_s)
    if estimate is None or estimate.confidence < scene.rules.key_confidence:
        return MissingReason.UNKNOWN_KEY if scene.ear.estimator else MissingReason.FAILED
    key = Key(estimate.tonic, estimate.minor)
    return _Sounding(key, round(estimate.confidence, 2), KEY_MODEL, Evidence.ESTIMATED)
