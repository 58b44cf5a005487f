import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pytest import approx

from monitor.model.events import Phrase, Producer, Track, Transport
from monitor.model.metric import Evidence
from monitor.model.mix import (
    BlendTrace,
    MetricFailed,
    MissingReason,
    MixMetric,
    RejectionReason,
    Transition,
)
from tests.transitions.sets import RATE, A, B, noise, play, set_of, summed, window, wiring

BEAT, PHRASE = MixMetric.BEAT_ERROR, MixMetric.PHRASE_ERROR
MASTER = summed(noise(40))[:, :1]
BLEND = window(16, 31)


def track(deck, bpm=120.0, **fields):
    return Track(deck, **{"bpm": bpm, "first_beat_s": 0.0} | fields)


def runs(deck, position=0.0, rate=1.0, t=0.0, **fields):
    return Transport(deck, True, position, rate, t=t, **fields)


def reports(deck, position_at, rate_at=lambda t: 1.0, every=0.2, delay=lambda: 0.0, **fields):
    return [
        runs(deck, float(position_at(t)), float(rate_at(t)), t + float(delay()), **fields)
        for t in np.arange(0, 38, every).tolist()
    ]


def declared(*events, blend=BLEND, **rules):
    return play(MASTER, [*events, *blend], wiring(0, **rules))


def kicks(bpm, late=0.0, seed=0):
    since_beat = (np.arange(40 * RATE) / RATE - late) % (60 / bpm)
    return np.exp(-since_beat * 30) * (noise(40, seed) + 0.3 * np.sin(2 * np.pi * 60 * since_beat))


def drums(bpm_in=120, late=0.0):
    t = np.arange(40 * RATE) / RATE
    return summed(kicks(120) * (t < 31), kicks(bpm_in, late, seed=1) * (t >= 16))


@pytest.mark.parametrize(
    ("bpm", "rate", "position", "offset"),
    [
        (120, 1, -0.012, 12),
        (120, 1, 4.03, -30),
        (125, 0.96, -0.096, 100),
        (60, 1, -0.507, 7),
        (240, 1, -0.257, 7),
        (120, 1, -0.24, 240),
    ],
)
def test_beat_error_is_exact_from_one_transport_event_each(bpm, rate, position, offset):
    blend = declared(track(A), track(B, bpm), runs(A), runs(B, position, rate)).transition
    assert (blend.beat_offset_ms, blend.beat_error_ms) == approx((offset, abs(offset)), abs=0.01)
    assert (blend.bpm_from, blend.bpm_to, blend.beat_anchors) == (120, bpm * rate, 31)
    assert blend.evidence[BEAT] is Evidence.DECLARED


def test_decks_at_different_tempos_give_the_median_of_their_drift():
    blend = declared(track(A), track(B, 120.5), runs(A), runs(B, t=16)).transition
    assert blend.beat_error_ms == approx(7500 * 0.5 / 120.5, abs=0.05)


def test_variable_grids_are_followed():
    beats = np.cumsum(np.linspace(0.52, 0.44, 100))
    tracks = Track(A, beats_s=tuple(beats.tolist())), Track(B, beats_s=tuple((beats + 3).tolist()))
    blend = declared(*tracks, runs(A), runs(B, 2.991)).transition
    assert blend.beat_error_ms == approx(9, abs=0.01)


def test_a_seek_changes_the_error_from_then_on():
    seek = runs(B, 60.3 - 0.04, t=20.3)
    blend = declared(track(A), track(B), runs(A), runs(B, -0.2), seek).transition
    assert blend.beat_error_ms == approx(40, abs=0.01)


def test_small_seeks_with_exact_stamps_are_not_taken_for_jitter():
    late_s = [0.03, 0.045, 0.01, 0.04, 0.02, 0.05, 0.005, 0.035]
    seeks = [runs(B, 15.9 + 2 * n - late, t=15.9 + 2 * n) for n, late in enumerate(late_s)]
    blend = declared(track(A), track(B), runs(A), *seeks).transition
    assert (blend.beat_error_ms, blend.uncertainty[BEAT]) == (approx(30, abs=0.01), 0)


@pytest.mark.parametrize("loop_s", [0.5, 2.0])
def test_a_loop_keeps_every_beat_as_an_anchor(loop_s):
    loop = [runs(A, 14.0, t=t) for t in np.arange(14, 32, loop_s).tolist()]
    blend = declared(track(A), track(B), runs(A), runs(B, -0.015), *loop).transition
    assert (blend.beat_error_ms, blend.beat_anchors) == (approx(15, abs=0.01), 31)


def test_a_ramp_of_both_decks_is_followed_between_events():
    def rate(t):
        return 1 + 0.004 * t

    def position(t):
        return t + 0.002 * t * t

    ramps = reports(A, position, rate, every=2) + reports(B, position, rate, every=0.1)
    assert declared(track(A), track(B), *ramps).transition.beat_error_ms < 0.1


def test_each_source_has_its_own_latency():
    events = track(A), track(B), runs(A, source="Slow"), runs(B)
    assert declared(*events, latency_ms={"slow": 35}).transition.beat_offset_ms == approx(-35)
    shifted = declared(*events, latency_ms={"slow": 35, "default": 40}).transition
    assert (shifted.beat_offset_ms, shifted.start_s) == approx((5, 16.04))


def test_noise_in_the_rate_does_not_blur_exact_positions():
    random = np.random.default_rng(0)
    noisy = {"rate_at": lambda t: 1 + random.uniform(-0.003, 0.003), "every": 0.9}
    events = reports(A, lambda t: t, **noisy) + reports(B, lambda t: t, **noisy)
    assert declared(track(A), track(B), *events).transition.beat_error_ms < 0.3


@pytest.mark.parametrize(("seed", "on_arrival"), [(0, True), (1, True), (2, False)])
@pytest.mark.parametrize("shape", ["uniform", "exponential"])
def test_arrival_jitter_does_not_show_up_as_beat_error(shape, seed, on_arrival):
    random = np.random.default_rng(seed)
    delay = {
        "uniform": lambda: random.uniform(0, 0.03),
        "exponential": lambda: random.exponential(0.015),
    }[shape]
    jittery = {"delay": delay, "on_arrival": on_arrival}
    # The incoming deck is snapped into phase just before the blend.
    events = reports(A, lambda t: t, **jittery)
    events += reports(B, lambda t: t - 0.07 * (t < 15.5), **jittery)
    blend = declared(track(A), track(B), *events).transition
    assert blend.beat_error_ms < 3.5
    assert 0.5 < blend.uncertainty[BEAT] < 3


def test_positions_read_at_one_instant_are_exact_whatever_their_arrival():
    random = np.random.default_rng(0)
    stamp = {"on_arrival": True, "producer": Producer.TELEMETRY}
    events = [track(A, **stamp), track(B, **stamp)]
    for number, t in enumerate(np.arange(0, 38, 0.2).tolist()):
        arrival = t + random.uniform(0, 0.15)
        events.append(runs(A, t, t=arrival, snapshot=number, **stamp))
        events.append(runs(B, t - 0.006, t=arrival, snapshot=number, **stamp))
    played = declared(*events)
    assert played.transition.beat_error_ms == approx(6, abs=0.01)
    assert played.flaws == []


def test_declared_positions_win_over_the_audio_unless_the_audio_is_tighter():
    events = [track(A), track(B), runs(A), runs(B, -0.03)]
    exact = play(drums(late=0.02), events + BLEND).transition
    assert (exact.beat_error_ms, exact.beat_error_audio_ms) == (approx(30), approx(20, abs=2))
    loose = [replace(event, on_arrival=True) for event in events]
    heard = play(drums(late=0.02), loose + BLEND).transition
    assert (heard.beat_error_ms, heard.evidence[BEAT]) == (approx(20, abs=2), Evidence.ESTIMATED)


@pytest.mark.parametrize(
    ("flaw", "events"),
    [
        (RejectionReason.STOPPED_WHILE_AUDIBLE, [Transport(B, False, 0.1, 1.0)]),
        (RejectionReason.PLAYHEAD_DISAGREES_WITH_RATE, reports(B, lambda t: 3.0)),
        (RejectionReason.PLAYHEAD_DISAGREES_WITH_RATE, reports(B, lambda t: t * 1000.37)),
        (RejectionReason.PLAYHEAD_DISAGREES_WITH_RATE, reports(B, lambda t: t * 48_000 / 44_100)),
        (RejectionReason.TEMPO_DISAGREES_WITH_AUDIO, [runs(B, rate=1.07)]),
    ],
)
def test_positions_that_disagree_are_excluded_and_counted(flaw, events):
    played = play(drums(late=0.02), [track(A), track(B), runs(A), *events, *BLEND])
    assert played.flaws == [flaw]
    assert played.metrics[BEAT].exclusions[flaw] == 1
    assert played.transition.beat_error_ms == approx(20, abs=2)


def test_a_rate_that_the_audio_contradicts_shifts_no_key():
    events = [track(A, key="Am"), track(B, key="Am"), runs(A), runs(B, rate=1.07, keylock=False)]
    played = play(drums(), [*events, *BLEND])
    assert played.flaws == [RejectionReason.TEMPO_DISAGREES_WITH_AUDIO]
    assert (played.transition.key_from, played.transition.key_to) == ("Am", None)


def test_audio_with_no_beat_is_no_evidence_against_declared_positions():
    events = [track(A), track(B), runs(A), runs(B, -0.011)]
    blend = play(set_of(40, [(0, 31)], [(16, 40)]), events).transition
    assert blend.beat_error_ms == approx(11)


def test_an_impossible_grid_is_counted_and_gives_no_number():
    broken = Track(B, beats_s=tuple(n / 1000 for n in range(100)))
    played = declared(track(A), broken, runs(A), runs(B))
    assert (played.flaws, played.transition.missing[BEAT]) == (
        [RejectionReason.IMPOSSIBLE_GRID],
        MissingReason.NO_GRID,
    )


def test_the_last_tracks_positions_do_not_stand_for_the_next():
    events = track(A), track(B, title="old"), runs(A), runs(B), track(B, title="new", t=12)
    blend = declared(*events).transition
    assert (blend.title_to, blend.missing[BEAT]) == ("new", MissingReason.NO_POSITION)


PHRASES = (Phrase(0), Phrase(24), Phrase(33, confidence=0.4), Phrase(44))


@pytest.mark.parametrize(("start", "beats"), [(12.25, 0), (13.0, 1.5), (16.75, 9), (20.25, 4)])
def test_phrase_error_is_the_distance_to_the_nearest_confident_boundary(start, beats):
    events = track(A, first_beat_s=0.25, phrases=PHRASES), runs(A)
    blend = declared(*events, blend=window(start, 30)).transition
    assert blend.phrase_error_beats == approx(beats, abs=0.001)


def test_a_cut_has_a_phrase_error_though_its_deck_stops_and_is_reloaded():
    stop = Transport(A, False, 0.0, 1.0, t=13.0)
    events = track(A, phrases=PHRASES, key="Am"), runs(A), stop, track(A, 90, key="F", t=13.0)
    cut = declared(*events, blend=window(13, 13)).transition
    assert (cut.phrase_error_beats, cut.key_from) == (approx(2, abs=0.001), "Am")


def test_an_estimated_phrase_error_is_missing_where_the_nearest_boundary_is_unsure():
    phrases = Phrase(0, 0.9), Phrase(32, 0.3), Phrase(64, 0.9)
    events = track(A, phrases=phrases, phrase_model="setwatch-phrases/1"), runs(A)
    assert declared(*events, blend=window(5, 30)).transition.phrase_error_beats == approx(10)
    unsure = declared(*events, blend=window(15, 30)).transition
    assert unsure.missing[PHRASE] is MissingReason.UNSURE_PHRASES


def test_phrases_are_never_guessed():
    unsure = declared(track(A, phrases=(Phrase(32, 0.2),)), runs(A)).metrics[PHRASE]
    assert (unsure.evidence, unsure.exclusions["unsure_phrases"]) == (Evidence.UNAVAILABLE, 1)
    assert declared(track(A), runs(A)).transition.missing[PHRASE] is MissingReason.NO_PHRASES


@pytest.mark.parametrize("telemetry_t", [0.5, 1.5])
def test_telemetry_and_the_senders_own_track_combine(telemetry_t):
    own = track(A, title="mine", phrases=PHRASES, t=1)
    reported = track(A, first_beat_s=0.5, key="Am", producer=Producer.TELEMETRY, t=telemetry_t)
    moved = replace(reported, first_beat_s=0.501, same_track=True, t=5)
    blend = declared(own, reported, moved, runs(A)).transition
    assert (blend.title_from, blend.key_from, blend.phrase_error_beats) == ("mine", "Am", 8)


def test_a_track_that_only_telemetry_reports_does_not_inherit_the_last_ones_phrases():
    first = track(A, title="mine", phrases=PHRASES), track(A, producer=Producer.TELEMETRY, t=0.2)
    blend = declared(*first, track(A, producer=Producer.TELEMETRY, t=8), runs(A, t=8)).transition
    assert (blend.title_from, blend.phrase_error_beats) == (None, None)


def test_a_track_sent_again_is_the_same_and_one_that_differs_is_not():
    again = track(A, title="x"), runs(A), Track(A, title="x", phrases=PHRASES, t=10)
    assert declared(*again).transition.phrase_error_beats == 8
    other = track(A, key="Am"), track(A, t=10)
    assert declared(*other).transition.key_from is None


def test_a_library_look_up_fills_in_what_the_sender_left_out():
    found = track(A, key="C", phrases=PHRASES, same_track=True, producer=Producer.LOOKUP, t=1)
    blend = declared(Track(A, title="x", key="Am", t=1), (20, found), runs(A)).transition
    assert (blend.key_from, blend.bpm_from, blend.phrase_error_beats) == ("Am", 120, 8)


@pytest.mark.parametrize(
    ("rate", "keylock", "key", "compatible"),
    [
        (1.0, False, "Em", True),
        (1.06, True, "Em", True),
        (1.06, False, "Fm", False),
        (1.02, False, "Em", True),
        (0.89, None, "Dm", True),
    ],
)
def test_a_changed_rate_without_key_lock_shifts_the_key(rate, keylock, key, compatible):
    events = track(A, key="8A"), track(B, key="E minor"), runs(B, rate=rate, keylock=keylock)
    blend = declared(*events, runs(B, 10 * rate, rate, t=10)).transition
    assert (blend.key_from, blend.key_to, blend.harmonic_compatible) == ("Am", key, compatible)


@pytest.mark.parametrize(("t", "key"), [(18, "Bbm"), (28, "Am")])
def test_two_decks_that_speed_up_together_stay_in_one_key(t, key):
    events = [track(A, key="Am"), track(B, key="Am"), runs(A), runs(B)]
    faster = [runs(deck, t, 1.06, t=t, keylock=False) for deck in (A, B)]
    blend = declared(*events, *faster).transition
    assert (blend.key_from, blend.key_to) == (key, key)


@pytest.mark.parametrize("fields", [{"key": "H dur"}, {"key": "Am", "key_confidence": 0.2}, {}])
def test_an_unknown_or_unsure_key_is_excluded(fields):
    played = declared(track(A, key="Am"), track(B, **fields))
    assert (played.transition.key_to, played.transition.harmonic_compatible) == (None, None)
    assert played.metrics["harmonic_compatibility"].exclusions["unknown_key"] == 1


def test_the_live_state_shows_the_offset_only_while_two_decks_overlap():
    events = [track(A, title="a", key="Am"), track(B), runs(A), runs(B, -0.025), *BLEND]
    states = play(MASTER, events, wiring(0), watch=[10, 20, 33, 39.5]).states
    assert [state.beat_offset_ms for state in states.values()] == [None, approx(25), None, None]
    assert states[20].transition.start_s == 16
    deck = states[20].decks[A]
    assert (deck.title, deck.bpm, deck.key, deck.audible) == ("a", 120, "Am", None)
    assert states[39.5].totals.beat_errors_over_threshold == 1


def test_the_live_state_is_made_again_only_for_news():
    events = [track(A), runs(A), Transport(A, False, 5.5, 1.0, t=5.5)]
    played = play(drums(), events, watch=[5.1, 5.4, 5.6, 16.0, 16.5])
    early, same, stopped, before, during = played.states.values()
    assert same is early
    assert (early.decks[A].playing, stopped.decks[A].playing) == (True, False)
    assert (before.decks[B].audible, during.decks[B].audible) == (False, True)


def test_the_live_offset_follows_a_seek_that_is_stamped_ahead_of_the_audio():
    events = [track(A), track(B), runs(A), runs(B, -0.025), (20.05, runs(B, 20.3, t=20.3)), *BLEND]
    states = play(MASTER, events, wiring(0), watch=[20.25, 20.45]).states
    assert [state.beat_offset_ms for state in states.values()] == approx([25, 0], abs=0.01)


def test_the_live_offset_is_estimated_where_nothing_is_declared():
    state = play(drums(late=0.04), watch=[28]).states[28]
    assert state.beat_offset_ms == approx(40, abs=4)
    assert state.beat_offset_evidence is Evidence.ESTIMATED


def test_the_next_run_knows_what_was_playing():
    config = wiring(0, latency_ms={"slow": 35})
    events = [track(A, phrases=PHRASES), track(B), runs(A, source="slow"), runs(B, -0.05)]
    carried = play(MASTER[: 4 * RATE], events, config).engine.carry.decks
    blend = play(MASTER, [*carried, *window(12.035, 20)], config).transition
    assert (blend.beat_offset_ms, blend.phrase_error_beats) == approx((15, 8), abs=0.01)


def test_the_order_of_transition_events_with_one_stamp_does_not_matter():
    events = [*window(5, 12), *window(12, 20, B, A), *window(25, 25)]
    for order in (events, events[::-1]):
        played = declared(blend=order)
        assert played.edges == [(A, B, 5, 12), (B, A, 12, 20), (A, B, 25, 25)]
        assert played.flaws == []


@pytest.mark.parametrize(("last_s", "anchors"), [(10, None), (20, 12)])
def test_positions_do_not_run_on_once_telemetry_falls_silent(last_s, anchors):
    stamp = {"producer": Producer.TELEMETRY, "on_arrival": True}
    events = reports(A, lambda t: t, **stamp) + reports(B, lambda t: t - 0.01, **stamp)
    played = play(
        MASTER,
        [track(A), track(B), *(event for event in events if event.t < last_s), *BLEND],
        wiring(0),
        watch=[30],
    )
    assert played.transition.beat_anchors == anchors
    assert played.states[30].beat_offset_ms is None and played.states[30].decks[A].playing is None
    assert played.metrics["tempo_change"].eligible["audible_deck_s"] <= 2 * (last_s + 2)
    assert not any(isinstance(event, Transport) for event in played.engine.carry.decks)


@pytest.mark.parametrize(
    ("claimed", "error_ms", "flaws"),
    [(0.02, 20, []), (0.24, 240, []), (0.13, 10, [RejectionReason.PHASE_DISAGREES_WITH_AUDIO])],
)
def test_positions_far_from_the_beats_that_were_heard_are_excluded(claimed, error_ms, flaws):
    played = play(drums(late=0.01), [track(A), track(B), runs(A), runs(B, -claimed), *BLEND])
    assert played.transition.beat_error_ms == approx(error_ms, abs=1)
    assert played.flaws == flaws
    assert played.metrics["beat_error"].exclusions.get("phase_disagrees_with_audio", 0) == len(
        flaws
    )


@pytest.mark.parametrize(
    ("fields", "late_s", "error_ms", "evidence"),
    [
        ({"grid_model": "rekordbox"}, 0.026, 0, Evidence.ESTIMATED),
        ({"grid_model": "traktor"}, -0.04, 0, Evidence.ESTIMATED),
        ({"grid_model": "rekordbox"}, 0.005, 5, Evidence.DECLARED),
        ({}, -0.026, 0, Evidence.ESTIMATED),
    ],
)
def test_a_grid_that_is_an_mp3_frame_out_yields_to_the_audio(fields, late_s, error_ms, evidence):
    events = track(A), track(B, first_beat_s=late_s, **fields), runs(A), runs(B)
    blend = play(drums(), [*events, *BLEND]).transition
    assert (blend.beat_error_ms, blend.evidence[BEAT]) == (approx(error_ms, abs=1), evidence)


def test_a_library_grid_that_no_audio_confirms_states_its_doubt():
    blend = declared(track(A), track(B, grid_model="rekordbox"), runs(A), runs(B)).transition
    assert (blend.beat_error_ms, blend.uncertainty[BEAT]) == (0, 26)


def test_a_loose_playhead_still_settles_the_half_beat_and_gives_the_bars():
    tracks = track(A, first_downbeat=0), track(B, first_downbeat=2, downbeat_model="setwatch-x")
    for late_s, error_ms in ((0.01, 0), (0.24, 250)):
        loose = runs(A, on_arrival=True), runs(B, -late_s, on_arrival=True)
        blend = play(drums(), [*tracks, *loose, *BLEND]).transition
        assert (blend.beat_error_ms, blend.bar_error_beats) == (approx(error_ms, abs=2), 2)
        assert blend.downbeat_model == "setwatch-x"


@pytest.mark.parametrize(("bpm", "scatter_s"), [(150, 0), (149.7, 0), (150, 0.006)])
def test_a_beat_trackers_rounding_is_not_a_change_of_tempo(bpm, scatter_s):
    def tracked(deck, seed):
        scatter = np.random.default_rng(seed).uniform(-1, 1, 200) * max(scatter_s, 1e-4)
        beats = 0.105 + np.arange(200) * 60 / bpm + scatter
        return Track(deck, beats_s=tuple(beats.round(2).tolist()))

    blend = declared(tracked(A, 0), tracked(B, 1), runs(A), runs(B)).transition
    assert (blend.bpm_from, blend.bpm_to) == approx((bpm, bpm), abs=0.05)
    assert scatter_s or blend.beat_error_ms < 1.5


def test_a_variable_grid_keeps_the_tempo_of_each_of_its_parts():
    beats = tuple(np.cumsum([0.5] * 48 + [0.48] * 48).tolist())
    blend = declared(Track(A, beats_s=beats), Track(B, beats_s=beats), runs(A), runs(B)).transition
    assert (blend.bpm_from, blend.bpm_to) == approx((120, 125), abs=0.05)


@pytest.mark.parametrize(
    ("incoming", "position", "beats"),
    [
        ({"first_downbeat": 1}, 0.01, 0),
        ({"first_downbeat": 1}, -0.52, 1),
        ({"first_downbeat": 1}, 0.98, 2),
        ({"first_downbeat": 0}, 0, 1),
        ({"first_downbeat": -1}, 0, 2),
        ({"first_downbeat": 1, "bpm": 60}, 0.5, 0),
        ({"first_downbeat": 1, "downbeat_confidence": 0.3}, 0, None),
        ({}, 0, None),
    ],
)
def test_bar_error_is_the_whole_beats_between_bar_lines(incoming, position, beats):
    played = declared(track(A, first_downbeat=1), track(B, **incoming), runs(A), runs(B, position))
    assert played.transition.bar_error_beats == beats
    assert played.metrics[BEAT].value["share_bars_apart"] == (None if beats is None else beats > 0)


def test_a_transition_names_its_files():
    played = declared(track(A, path="music/a.mp3"), track(B, path="b.flac"))
    assert {(t.path_from, t.path_to) for t in played.all(Transition)} == {("music/a.mp3", "b.flac")}


def test_what_setwatch_found_in_a_file_is_not_called_declared():
    found = {f"{name}_model": "setwatch-x/1" for name in ("grid", "phrase", "key")}
    sure = tuple(phrase for phrase in PHRASES if phrase.confidence >= 0.5)
    tracks = [track(d, phrases=sure, key="Am", key_confidence=0.8, **found) for d in (A, B)]
    blend = declared(*tracks, runs(A), runs(B)).transition
    assert (blend.evidence[BEAT], blend.uncertainty[BEAT]) == (Evidence.MIXED, approx(5.657))
    assert (blend.evidence[PHRASE], blend.phrase_model) == (Evidence.ESTIMATED, "setwatch-x/1")
    assert blend.evidence[MixMetric.HARMONIC_COMPATIBILITY] is Evidence.ESTIMATED
    unsure = declared(track(A), track(B, grid_confidence=0.2), runs(A), runs(B)).transition
    assert unsure.missing[BEAT] is MissingReason.NO_GRID


@pytest.mark.parametrize("events", [[], [track(A), track(B), runs(A), runs(B, -0.02)]])
def test_a_blend_is_traced_from_before_it_to_after(events):
    [trace] = play(drums(late=0.02), [*events, *BLEND]).all(BlendTrace)
    assert (trace.start_s, trace.step_s, len(trace.bass_to_db)) == (12, 1, 23)
    assert [db > -70 for db in trace.level_from_db[::10]] == [True, True, False]
    assert [db > -70 for db in trace.bass_to_db[::10]] == [False, True, True]
    assert trace.beat_offset_ms[::10] == (None, approx(20, abs=2), None)
    assert set(declared().all(BlendTrace)[0].level_to_db) == {None}


@pytest.mark.parametrize(
    ("incoming", "evidence"),
    [
        ({}, Evidence.DECLARED),
        ({"first_beat_s": 0.026, "grid_model": "traktor"}, Evidence.ESTIMATED),
    ],
)
def test_a_loud_sixteenth_does_not_contradict_a_grid(incoming, evidence):
    audio = drums(late=0.125) + drums() * np.float32([0.5, 0, 0.5])
    played = play(audio, [track(A), track(B, **incoming), runs(A), runs(B), *BLEND])
    blend = played.transition
    assert (blend.beat_error_audio_ms, blend.beat_error_ms) == approx((125, 0), abs=4)
    assert (blend.evidence[BEAT], played.flaws) == (evidence, [])


def test_the_live_offset_doubts_a_library_grid_too():
    events = track(A), track(B, first_beat_s=0.026, grid_model="rekordbox"), runs(A), runs(B)
    state = play(drums(), [*events, *BLEND], watch=[28]).states[28]
    assert state.beat_offset_ms == approx(0, abs=4)


DECK, WHEN = st.sampled_from([A, B]), st.floats(0, 14)
POSITION = st.floats(-86_400, 86_400)
GRID = st.lists(POSITION, min_size=2, max_size=40, unique=True).map(sorted).map(tuple)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(
        st.builds(Transport, DECK, st.booleans(), POSITION, st.floats(-100, 100), t=WHEN)
        | st.builds(runs, DECK, st.floats(0, 30), st.floats(0.9, 1.1), WHEN)
        | st.builds(Track, DECK, beats_s=GRID, first_downbeat=st.just(1), t=WHEN)
        | st.builds(track, DECK, st.floats(20, 500), first_beat_s=POSITION, t=WHEN),
        max_size=30,
    )
)
def test_no_valid_declarations_fail_a_metric(events):
    opening = [track(d, key="Am", phrases=PHRASES, first_downbeat=0) for d in (A, B)]
    events = [*opening, runs(A), runs(B), *events, *window(4, 12)]
    played = play(MASTER[: 15 * RATE], events, wiring(0), watch=[8], bugs=True)
    assert played.all(MetricFailed) == []
    assert played.states[8].totals.failures == {}
