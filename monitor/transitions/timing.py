"""Beat error, phrase error and the two tempos of one transition."""

import math

import numpy as np

from monitor.decks.declared.deck import Beats, events_over, pair_over
from monitor.decks.declared.playhead import Motion
from monitor.decks.declared.tracks import tempo_distance
from monitor.decks.estimated.estimator import Estimator
from monitor.decks.estimated.results import BeatOffset
from monitor.model.levels import from_lufs
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason, RejectionReason
from monitor.model.taps import READINGS_PER_S
from monitor.transitions.scene import Measurement, Scene, Side

# Checks declared positions against themselves and against the audio.

MIN_STOPPED_S = 1.0
STRIDE_S = 2.0
MIN_STRIDES = 4
MAX_BAD_STRIDES = 0.75
RATE_TOLERANCE = 0.01
STAMP_TOLERANCE_S = 0.02
JITTER_SIGMAS, MAX_TOLERANCE_S = 5, 0.15
SEEK_S = 0.1
LOOP_TOLERANCE_S = 0.005
TEMPO_TOLERANCE = 0.02
METRICAL_RATIOS = (1, 3 / 2, 4 / 3, 5 / 4, 4 / 5)
"""An estimate may settle on another pulse of the same music, which contradicts nothing."""


def doubt(scene: Scene, side: Side) -> RejectionReason | None:
    """What speaks against a deck's positions during a transition. Only firm evidence does."""
    events = events_over(side.deck, side.load, scene.start_s, scene.end_s)
    if not events or scene.is_cut:
        return None
    motion = Motion(events, scene.rules.arrival_jitter_s)
    if side.heard_s and _stopped_while_audible(scene, side, motion):
        return RejectionReason.STOPPED_WHILE_AUDIBLE
    if _strays_from_rate(side, motion):
        return RejectionReason.PLAYHEAD_DISAGREES_WITH_RATE
    if side.heard_s and _other_tempo_heard(scene, side):
        return RejectionReason.TEMPO_DISAGREES_WITH_AUDIO
    return None


def _stopped_while_audible(scene: Scene, side: Side, motion: Motion) -> bool:
    power = scene.levels.power(side.tap, scene.start_s, scene.end_s)
    audible = power > from_lufs(scene.rules.audible_lufs)
    _, speeds = motion.at(scene.start_s + np.arange(len(power)) / READINGS_PER_S)
    stopped = np.count_nonzero(audible & (speeds == 0))
    return bool(stopped > max(audible.sum() / 2, MIN_STOPPED_S * READINGS_PER_S))


def _strays_from_rate(side: Side, motion: Motion) -> bool:
    """Whether, seeks and loops apart, the playhead keeps gaining or losing against its rate."""
    steps_s, playing = np.diff(motion.times_s), motion.speeds[:-1] != 0
    strays_s = np.diff(motion.reported_s) - motion.speeds[:-1] * steps_s
    tolerance_s = min(STAMP_TOLERANCE_S + JITTER_SIGMAS * motion.jitter_s, MAX_TOLERANCE_S)
    jumps = np.abs(strays_s) > SEEK_S
    if 2 * np.count_nonzero(jumps) > len(jumps) and side.load:
        # So many jumps are believable only as a loop, which moves by half beats.
        _, lengths_s = side.load.locate(motion.times_s[:-1], motion.reported_s[:-1])
        off_loop_s = np.abs((strays_s + lengths_s / 4) % (lengths_s / 2) - lengths_s / 4)
        jumps &= off_loop_s <= (tolerance_s if motion.jitter_s else LOOP_TOLERANCE_S)
    strays_s[jumps | ~playing] = 0
    allowed_s = (RATE_TOLERANCE + np.abs(np.diff(motion.speeds))) * steps_s
    strides = ((motion.times_s[:-1] - motion.times_s[0]) // STRIDE_S).astype(int)
    bad = np.abs(np.bincount(strides, strays_s)) > np.bincount(strides, allowed_s) + tolerance_s
    count = len(np.unique(strides))
    return bool(count >= MIN_STRIDES and bad.sum() >= MAX_BAD_STRIDES * count)


def _other_tempo_heard(scene: Scene, side: Side) -> bool:
    times_s = np.linspace(scene.start_s, scene.end_s, 9)
    declared = [bpm for t in times_s.tolist() if (bpm := side.deck.bpm(t))]
    if not declared:
        return False
    heard = scene.ear.ask(Estimator.tempo, side.tap, scene.start_s, scene.end_s)
    return heard is not None and all(
        tempo_distance(heard * ratio, bpm) > TEMPO_TOLERANCE
        for bpm in declared
        for ratio in METRICAL_RATIOS
    )


# Beat error, phrase error and the two tempos of one transition.

ESTIMATE_ERROR_MS = 3.0
"""What a confident estimate from audio is good to. Declared positions must be tighter to win."""
MAX_DISAGREEMENT_MS = 50.0
"""No grid sits this far from its track's onsets."""
TEMPO_WINDOW_S = 8.0
PHRASE_CONTEXT_S = 4.0
LOOK_BACK_S = np.array([0.0, 0.001, 0.05, 0.1, 0.2, 0.3])
"""A deck that is cut has stopped by the time the transition starts."""


def beat_error(scene: Scene, bpm: float | None) -> Measurement:
    if scene.is_cut:
        return Measurement(MissingReason.CUT)
    doubted = scene.outgoing.doubted or scene.incoming.doubted
    declared = (
        Measurement(MissingReason.POSITIONS_DISAGREE) if doubted else _declared_beat_error(scene)
    )
    if not (scene.outgoing.heard_s and scene.incoming.heard_s):
        return declared
    taps = scene.outgoing.tap, scene.incoming.tap
    context_s = scene.outgoing.heard_s[0], scene.incoming.heard_s[1]
    heard = scene.ear.ask(Estimator.beat_offset, *taps, scene.start_s, scene.end_s, context_s)
    if heard is None:
        if declared.outcome in (MissingReason.NO_GRID, MissingReason.NO_POSITION):
            return Measurement(
                MissingReason.NOT_CONFIDENT if scene.ear.estimator else MissingReason.FAILED
            )
        return declared
    cross_check = {"beat_error_audio_ms": round(heard.error_ms, 2)}
    flaw = None
    if declared.uncertainty is not None and declared.uncertainty <= ESTIMATE_ERROR_MS:
        if not (bpm and _contradicts(heard, declared, bpm)):
            return Measurement(
                declared.outcome, declared.fields | cross_check, declared.uncertainty
            )
        flaw = RejectionReason.PHASE_DISAGREES_WITH_AUDIO
    fields = _beat_fields(heard.error_ms, heard.offset_ms, heard.anchors)
    return Measurement(Evidence.ESTIMATED, fields | cross_check, ESTIMATE_ERROR_MS, flaw)


def _contradicts(heard: BeatOffset, declared: Measurement, bpm: float) -> bool:
    """Off-beats can put an estimate half a beat out, so that much apart is no contradiction.
    Decks that drift through each other have no one offset to compare."""
    apart_ms = math.remainder(heard.offset_ms - declared.fields["beat_offset_ms"], 30_000 / bpm)
    steady = all(
        error_ms - abs(offset_ms) < MAX_DISAGREEMENT_MS / 2
        for error_ms, offset_ms in (
            (heard.error_ms, heard.offset_ms),
            (declared.fields["beat_error_ms"], declared.fields["beat_offset_ms"]),
        )
    )
    return steady and abs(apart_ms) > MAX_DISAGREEMENT_MS


def _declared_beat_error(scene: Scene) -> Measurement:
    decks = [(side.deck, side.load) for side in scene.sides]
    pair = pair_over(decks, scene.start_s, scene.end_s, scene.rules.arrival_jitter_s)
    if isinstance(pair, MissingReason):
        return Measurement(pair)
    anchors_s = pair.outgoing.anchors(scene.start_s, scene.end_s)
    offsets_ms = pair.offsets_ms(anchors_s)
    if not len(offsets_ms):
        return Measurement(MissingReason.NO_ANCHORS)
    uncertainty_ms = pair.error_ms(anchors_s)
    if uncertainty_ms > scene.rules.max_uncertainty_ms:
        return Measurement(MissingReason.NOT_CONFIDENT)
    error_ms = float(np.median(np.abs(offsets_ms)))
    # Half a beat out, early and late alternate; their plain median could be zero.
    offset_ms = float(np.percentile(offsets_ms, 50, method="nearest"))
    return Measurement(
        Evidence.DECLARED, _beat_fields(error_ms, offset_ms, len(offsets_ms)), uncertainty_ms
    )


def _beat_fields(error_ms: float, offset_ms: float, anchors: int) -> dict[str, float]:
    return {
        "beat_error_ms": round(float(error_ms), 2),
        "beat_offset_ms": round(float(offset_ms), 2),
        "beat_anchors": int(anchors),
    }


def phrase_error(scene: Scene) -> Measurement:
    side, load = scene.outgoing, scene.outgoing.load
    if not load or not load.phrases:
        return Measurement(MissingReason.NO_PHRASES)
    sure = [p.beat for p in load.phrases if p.confidence >= scene.rules.phrase_confidence]
    if not sure:
        return Measurement(MissingReason.UNSURE_PHRASES)
    # Phrases count from the sender's beat 0, which a grid made from beat phase does not know.
    if not load.grid:
        return Measurement(MissingReason.NO_GRID)
    if side.doubted:
        return Measurement(MissingReason.POSITIONS_DISAGREE)
    times_s = scene.left_s - LOOK_BACK_S
    until_s = min(scene.end_s, scene.left_s + PHRASE_CONTEXT_S)
    events = events_over(side.deck, load, float(times_s[-1]), until_s)
    if not events:
        return Measurement(MissingReason.NO_POSITION)
    motion = Motion(events, scene.rules.arrival_jitter_s)
    beats, periods_s = Beats(load, motion).at(times_s)
    playing = np.flatnonzero(~np.isnan(beats))
    if not len(playing):
        return Measurement(MissingReason.NO_POSITION)
    period_s = float(periods_s[playing[0]])
    beat = float(beats[playing[0]] + LOOK_BACK_S[playing[0]] / period_s)
    return Measurement(
        Evidence.DECLARED if scene.start_declared else Evidence.MIXED,
        {"phrase_error_beats": round(min(abs(beat - boundary) for boundary in sure), 3)},
        math.hypot(scene.start_error_s, motion.error_s(times_s[playing[:1]])) / period_s,
    )


def tempos(scene: Scene) -> dict[str, float | None]:
    """The outgoing deck's as the transition starts, and the incoming deck's as it ends."""
    start_s, end_s = scene.start_s, scene.end_s
    middle_s = (start_s + end_s) / 2
    before_s, after_s = start_s - TEMPO_WINDOW_S, end_s + TEMPO_WINDOW_S
    return {
        "bpm_from": _tempo(scene, scene.outgoing, (before_s, middle_s)),
        "bpm_to": _tempo(scene, scene.incoming, (middle_s, after_s)),
    }


def _tempo(scene: Scene, side: Side, span_s: tuple[float, float]) -> float | None:
    bpm = None if side.doubted else side.deck.bpm(side.t)
    if bpm is None and side.heard_s:
        first_s, last_s = max(span_s[0], side.heard_s[0]), min(span_s[1], side.heard_s[1])
        bpm = scene.ear.ask(Estimator.tempo, side.tap, first_s, last_s)
        if bpm and side.load:
            bpm *= side.load.octave_of(bpm)
    if bpm is None and side.load and not side.doubted:
        bpm = side.load.bpm
    return None if bpm is None else round(float(bpm), 2)
