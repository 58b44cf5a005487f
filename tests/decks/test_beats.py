import json

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from monitor.decks.estimated.estimator import Estimator
from monitor.decks.estimated.network import beat_chances, groove_odds
from monitor.model.config import Config, EstimateConfig
from monitor.model.taps import Layout
from tests.decks.music import IN, OUT, RATE, blend, chords, clock, drums, hear, offset_of, track
from tests.needs import shared

TIME = clock(26)


@pytest.mark.parametrize("late_ms", [0, 7.5, -42, 118, -190])
def test_the_offset_is_measured_with_its_sign(late_ms):
    offset = offset_of(hear(*blend(late_ms / 1000))[0])
    assert offset.offset_ms == approx(late_ms, abs=1)
    assert offset.error_ms == abs(offset.offset_ms)
    assert 22 <= offset.anchors <= 26


def test_half_a_beat_out_is_not_taken_for_a_match():
    assert offset_of(hear(*blend(30 / 128))[0]).error_ms == approx(234.4, abs=1)


def test_loud_off_beat_hats_do_not_move_the_beat():
    assert offset_of(hear(*blend(0.02, hats=0.5))[0]).offset_ms == approx(20, abs=1)


@pytest.mark.parametrize("rate", [11_025, 44_100, 96_000])
def test_the_sample_rate_makes_no_difference(rate):
    assert offset_of(hear(*blend(0.03, rate), rate=rate)[0]).offset_ms == approx(30, abs=1)


@pytest.mark.parametrize("right", [-1, -0.8, 0])
def test_a_deck_is_heard_though_its_channels_cancel_or_one_is_dead(right):
    outgoing, incoming = blend(0.03)
    estimator = Estimator(Layout(RATE, {OUT: (0,), IN: (1, 2)}), Config())
    estimator.feed(np.column_stack([outgoing, incoming, right * incoming]).astype(np.float32))
    assert offset_of(estimator).offset_ms == approx(30, abs=1)


def test_half_tempo_counts_as_matched():
    offset = offset_of(hear(*blend(0.015, bpm=160, incoming_bpm=80, hats=0))[0])
    assert offset.offset_ms == approx(15, abs=2)


def test_decks_at_different_tempos_show_their_drift():
    # In step at the start of the overlap, and 47 ms apart in its middle.
    assert offset_of(hear(*blend((TIME - 10) / 128))[0]).offset_ms == approx(47, abs=5)


def test_a_nudge_counts_from_when_it_was_made():
    estimator, _ = hear(*blend(np.interp(TIME, [18.5, 19], [0.07, 0])))
    assert offset_of(estimator).offset_ms == approx(70, abs=3)


def test_the_live_offset_follows_a_correction():
    estimator, _ = hear(*blend(np.interp(TIME, [17, 17.5], [0.04, 0])))
    assert estimator.live_offset(OUT, IN, 10.5) is None
    assert estimator.live_offset(OUT, IN, 17) == approx(40, abs=3)
    assert estimator.live_offset(OUT, IN, 21) == approx(0, abs=3)


def test_a_deck_with_no_beat_gives_no_offset():
    outgoing, _ = blend(0)
    noise = np.random.default_rng(0).normal(0, 0.1, len(TIME))
    for incoming in (0 * TIME, noise, chords(TIME, TIME * 128 / 240)):
        assert offset_of(hear(outgoing, incoming)[0]) is None


def test_a_close_call_between_beat_and_off_beat_gives_no_offset():
    kicks = drums(TIME * 128 / 30 % 1, hats=0)  # on every eighth note, alike but for their noise
    copies = np.resize(kicks[: RATE * 30 // 128], len(TIME))
    for incoming in (kicks, copies):
        estimator, _ = hear(blend(0)[0], incoming)
        assert offset_of(estimator) is None
    estimator.configure(Config(estimate=EstimateConfig(min_beat_confidence=0)))
    assert offset_of(estimator).confidence == approx(0.5, abs=0.1)


def clicks(beats, every):
    """A loud burst of noise every so many beats."""
    noise = np.random.default_rng(2).standard_normal(len(beats))
    return 0.4 * np.diff(noise, prepend=0) * np.exp(-40 * (beats % every))


@pytest.mark.parametrize("swing", [0.58, 0.62, 2 / 3])
def test_a_loud_shuffle_does_not_move_the_beat(swing):
    beats = (TIME - 0.03) * 128 / 60
    incoming = track(TIME, beats, hats=0) + clicks(beats - swing, 1)
    assert offset_of(hear(blend(0)[0], incoming)[0]).offset_ms == approx(30, abs=2)


@pytest.mark.parametrize("bpm", [100, 128, 174])
@pytest.mark.parametrize("sound", ["impulse", "beep", "noise", "thump"])
def test_a_bare_click_track_has_a_beat(sound, bpm):
    def deck(late_s):
        since_s = (TIME - late_s) % (60 / bpm)
        return {
            "impulse": 0.5 * (since_s < 1e-4),
            "beep": 0.5 * np.sin(2 * np.pi * 1000 * since_s) * (since_s < 0.02),
            "noise": clicks(since_s * bpm / 60, 1),
            "thump": 0.5 * np.sin(2 * np.pi * 60 * since_s) * np.exp(-20 * since_s),
        }[sound]

    estimator, _ = hear(deck(0), deck(0.04))
    assert offset_of(estimator).offset_ms == approx(40, abs=1)
    assert estimator.live_offset(OUT, IN, 22) == approx(40, abs=1)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(2, 20), st.integers(1, 15), st.integers(0, 1000))
def test_no_sixteenth_is_favoured_for_where_the_grid_starts(bars, sixteenths, seed):
    cues = np.random.default_rng(seed).random((48 * bars, 83), np.float32)
    chances = beat_chances(cues)
    assert chances.sum() == approx(1)
    later = beat_chances(np.roll(cues, 3 * sixteenths, axis=0))
    assert later == approx(np.roll(chances, 3 * sixteenths), abs=1e-4)


def test_a_deck_whose_dotted_rhythm_hides_its_tempo_is_tried_at_its_partners():
    beats = (TIME - 0.03) * 128 / 60
    estimator, _ = hear(
        blend(0)[0], track(TIME, beats, hats=0) + clicks(beats, 0.75) + clicks(beats, 1.5)
    )
    assert estimator.tempo(IN, 10, 22) == approx(128 / 0.75, abs=0.2)
    assert offset_of(estimator).offset_ms == approx(30, abs=2)


@pytest.mark.parametrize("incoming_bpm", [96, 100, 160, 128 / 0.75])
def test_decks_at_unrelated_tempos_have_no_offset(incoming_bpm):
    assert offset_of(hear(*blend(0, incoming_bpm=incoming_bpm))[0]) is None


@pytest.mark.parametrize("late_ms", [20, 254])
def test_changes_of_chord_settle_a_beat_that_the_drums_leave_open(late_ms):
    beats = (TIME - late_ms / 1000) * 128 / 60
    incoming = drums(2 * beats % 1, hats=0) + chords(TIME, beats / 4)
    expected_ms = (late_ms + 30_000 / 128) % (60_000 / 128) - 30_000 / 128
    assert offset_of(hear(blend(0)[0], incoming)[0]).offset_ms == approx(expected_ms, abs=2)


def test_a_copy_vouches_for_its_own_offset_and_other_music_for_none():
    ours, other = np.random.default_rng(0).normal(size=(2, 12, 12))
    assert groove_odds(ours, np.roll(ours, 1, axis=0)) == approx(
        [1, np.exp(4)] + 10 * [1], rel=0.01
    )
    assert groove_odds(ours, other) == approx(1, rel=0.01)


def test_a_recording_of_mixxx_matches_its_truth():
    audio, rate = soundfile.read(shared("sets/mixxx.flac"), dtype="float32")
    truth = json.loads(shared("sets/mixxx.truth.json").read_text())["transitions"]
    estimator, changes = hear(audio[:, 2], audio[:, 4], rate)
    assert changes == []
    for each in truth:
        start_s, end_s = each["start_s"], each["end_s"]
        context_s = start_s - 12, end_s + 6
        offset = estimator.beat_offset(each["from"], each["to"], start_s, end_s, context_s)
        assert offset.error_ms == approx(each["beat_error_ms"], abs=2)
        assert estimator.tempo(each["to"], start_s, end_s) == approx(each["bpm"], abs=0.1)
