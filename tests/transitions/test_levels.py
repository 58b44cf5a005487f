import json

import numpy as np
import pytest
import soundfile
from pytest import approx
from scipy import ndimage, signal

from monitor.model.config import Config, DeckTap, FaderPoint, MasterTap, Taps
from monitor.model.events import Transport
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason, MixMetric, TransitionStatus
from monitor.transitions.summary import sum_peak_dbfs
from tests.decks.music import clock, drums
from tests.needs import shared
from tests.transitions.sets import RATE, A, B, fader, noise, play, playing, summed, window, wiring

SECONDS = 34
OUT, IN = fader(SECONDS, (22, 1), (24, 0)), fader(SECONDS, (10, 0), (12, 1))
SWAP = fader(SECONDS, (17, 0), (17.05, 1))


def music(hz, seed):
    """Kicks with silence between them, over a steady wash."""
    since_beat = np.arange(SECONDS * RATE) / RATE % 0.5
    kicks = np.sin(2 * np.pi * hz * since_beat) * np.exp(-since_beat * 20)
    return 0.6 * kicks + without_bass(noise(SECONDS, seed, level=0.05))


def without_bass(audio, order=4, hz=200):
    return signal.sosfilt(signal.butter(order, hz, "high", fs=RATE, output="sos"), audio)


def mixed(swap_order=None):
    """Both decks before the fader, and after it."""
    first, second = music(55, 0), music(70, 1)
    if swap_order is None:
        return (first, second), (first * OUT, second * IN)
    cut = [without_bass(deck, swap_order) for deck in (first, second)]
    after = (first * (1 - SWAP) + cut[0] * SWAP) * OUT, (second * SWAP + cut[1] * (1 - SWAP)) * IN
    return (first, second), after


def limited(audio, ceiling):
    gain = np.minimum(1, ceiling / ndimage.maximum_filter1d(np.abs(audio) + 1e-9, 161))
    return audio * ndimage.uniform_filter1d(gain, 81)


@pytest.mark.parametrize("level", [1, 0.08])
def test_bass_overlap_tells_a_swap_from_two_basses_in_loud_and_quiet_music(level):
    def overlap(order):
        return play(summed(*mixed(order)[1]) * np.float32(level)).transition.bass_overlap_s

    assert overlap(None) > 12
    assert overlap(4) < 1 and overlap(2) < 1


def test_a_gentle_filter_is_a_swap_only_where_both_decks_trade_their_bass():
    first, second = (music(90, seed) + without_bass(noise(SECONDS, seed)) for seed in (0, 1))
    leaving = first * (1 - SWAP) + without_bass(first, 2, 120) * SWAP
    coming = second * SWAP + without_bass(second, 2, 120) * (1 - SWAP)
    assert play(summed(leaving * OUT, coming * IN)).transition.bass_overlap_s < 1
    assert play(summed(leaving * OUT, second * IN)).transition.bass_overlap_s > 10


def gated(audio, gain, order=4):
    """With its bass turned down wherever the gain is."""
    return audio * gain + without_bass(audio, order) * (1 - gain)


@pytest.mark.parametrize("wobble", [0.6, 1])
def test_killing_one_bass_leaves_the_overlap_before_it(wobble):
    first, second = mixed()[0]
    # The incoming track's own bass happens to swell as the outgoing one is killed.
    second = gated(second, fader(SECONDS, (12.9, 1), (13, wobble), (17, wobble), (17.05, 1)))
    blend = play(summed(gated(first, 1 - SWAP) * OUT, second * IN)).transition
    assert blend.bass_overlap_s == approx(6.5, abs=1)


def test_a_swap_in_two_moves_overlaps_between_them():
    first, second = mixed()[0]
    opened = fader(SECONDS, (14, 0), (14.05, 1))
    blend = play(summed(gated(first, 1 - SWAP) * OUT, gated(second, opened) * IN)).transition
    assert blend.bass_overlap_s == approx(3, abs=0.6)


def test_instruments_that_come_and_go_together_are_no_swap():
    first, second = mixed()[0]
    leads = [without_bass(noise(SECONDS, seed, level=0.14)) for seed in (2, 3)]
    decks = (first + leads[0] * SWAP) * OUT, (second + leads[1] * (1 - SWAP)) * IN
    assert play(summed(*decks)).transition.bass_overlap_s > 12


@pytest.mark.parametrize("note_s", [1, 0.25])
def test_a_bass_line_plays_through_its_rests(note_s):
    first, second = mixed()[0]
    notes = np.arange(SECONDS * RATE) / RATE % 2 < note_s
    assert play(summed(gated(first, notes) * OUT, second * IN)).transition.bass_overlap_s > 11


def test_a_kill_is_a_swap_beside_a_track_with_too_little_bass_to_show_its_own():
    first, second = mixed()[0]
    faint = gated(second, 0.12)
    assert play(summed(first * OUT, faint * IN)).transition.bass_overlap_s > 7
    assert play(summed(gated(first, 1 - SWAP) * OUT, faint * IN)).transition.bass_overlap_s < 1.5


@pytest.mark.parametrize(("second_tap", "gaps"), [(0, []), (1, [(14, 19)])])
def test_a_dead_tap_or_lost_audio_is_not_an_absence_of_bass(second_tap, gaps):
    audio = summed(*mixed()[1]) * np.float32([1, 1, second_tap])
    blend = play(audio, window(10, 24), gaps=gaps).transition
    assert (blend.bass_overlap_s, blend.missing[MixMetric.BASS_OVERLAP]) == (
        None,
        MissingReason.NOT_HEARD,
    )


def test_energy_continuity_is_the_step_and_the_dip():
    gain = fader(30, (10, 1), (12, 0.1), (14, 0.1), (16, 0.5))
    master = (noise(30) * gain).astype(np.float32)[:, None]
    blend = play(master, window(10, 16), wiring(0)).transition
    assert (blend.loudness_change_lu, blend.loudness_dip_lu) == approx((-6.02, 13.98), abs=0.2)


def test_a_window_of_silence_gives_no_loudness_change():
    played = play(playing(30, (0, 16))[:, None], window(10, 16.5), wiring(0))
    assert played.transition.loudness_change_lu is None
    assert played.metrics["energy_continuity"].exclusions["silent_window"] == 1


@pytest.mark.parametrize(
    ("swap_order", "lag", "ceiling"), [(4, 3, 9), (None, -20, 0.4), (4, 160, 0.4)]
)
def test_a_deck_that_is_only_cued_is_not_audible(swap_order, lag, ceiling):
    before, after = mixed(swap_order)
    master = np.roll(limited(sum(after), ceiling), lag)
    audio = np.column_stack([master, *before]).astype(np.float32)
    played = play(audio, config=wiring(2, FaderPoint.PRE))
    assert played.outcomes == [TransitionStatus.MEASURED]
    assert played.edges == [(A, B, approx(10, abs=1), approx(24, abs=1))]
    overlap_s = played.transition.bass_overlap_s
    assert overlap_s < 1.5 if swap_order else overlap_s > 11
    assert played.metrics["bass_overlap"].evidence is Evidence.ESTIMATED


def test_a_limiter_that_can_hide_a_fade_makes_its_edges_uncertain():
    before, after = mixed()

    def doubt_s(ceiling):
        audio = np.column_stack([limited(sum(after), ceiling), *before]).astype(np.float32)
        blend = play(audio, config=wiring(2, FaderPoint.PRE)).transition
        assert blend.start_s == approx(10, abs=blend.uncertainty[MixMetric.TRANSITION_DURATION])
        return blend.uncertainty[MixMetric.TRANSITION_DURATION]

    assert doubt_s(9) < 0.5 and doubt_s(0.2) > 1


def test_a_long_overlap_is_judged_on_all_of_its_beats():
    """The decks are 60 ms apart for most of it, and together for the last two minutes."""
    time = clock(330, RATE)
    late_s = np.interp(time, [200, 202], [0.06, 0])
    decks = drums(time * 2) * (time < 320), drums((time - late_s) * 2, seed=1) * (time > 10)
    blend = play(summed(*decks)).transition
    assert blend.beat_offset_ms == approx(60, abs=3)
    assert blend.beat_anchors == approx(2 * 310, abs=6)


def test_pre_fader_decks_that_never_reach_the_master_give_no_count_of_transitions():
    audio = np.column_stack([noise(4, seed) for seed in range(3)])
    metric = play(audio, config=wiring(2, FaderPoint.PRE)).metrics["transition_duration"]
    assert metric.value is None and "found in the master" in metric.reason


def test_declarations_do_not_turn_decks_that_were_never_found_into_zeros():
    audio = np.column_stack([noise(20, seed) for seed in range(3)])
    events = [Transport(A, True, 0.0, 1.0), Transport(A, True, 4.0, 1.03, t=4), *window(8, 12)]
    metrics = play(audio, events, wiring(2, FaderPoint.PRE)).metrics
    assert (metrics["bass_overlap"].value, metrics["tempo_change"].value) == (None, None)
    assert metrics["transition_duration"].value["median"] == 4


def test_a_pre_fader_deck_that_came_in_during_a_gap_has_no_start():
    first, second = playing(SECONDS, (0, 30)), playing(SECONDS, (0, 14), (14.1, 34), seed=1)
    audio = np.column_stack([first * OUT + second * IN, first, second]).astype(np.float32)
    audio[8 * RATE : 14 * RATE] = 0
    assert play(audio, config=wiring(2, FaderPoint.PRE), gaps=[(8, 14)]).outcomes == [
        TransitionStatus.PARTIAL
    ]


@pytest.mark.parametrize(("right", "master_sides"), [(-1, [0, 1]), (0.3, [1, 0])])
def test_a_pre_fader_deck_is_found_in_opposite_phase_or_with_its_sides_swapped(right, master_sides):
    first, second = mixed()[0]
    first, second = np.column_stack([first, first]), np.column_stack([second, second * right])
    master = (first * OUT[:, None] + second * IN[:, None])[:, master_sides]
    taps = Taps(MasterTap((1, 2)), DeckTap((3, 4), FaderPoint.PRE), DeckTap((5, 6), FaderPoint.PRE))
    played = play(np.hstack([master, first, second]).astype(np.float32), config=Config(taps=taps))
    assert played.edges == [(A, B, approx(10, abs=1), approx(24, abs=1))]


def test_a_pre_fader_deck_with_its_bass_cut_is_as_loud_as_after_the_fader():
    first, second = mixed()[0]
    decks = first * OUT, without_bass(second) * 10 ** (fader(SECONDS, (5, -45), (21, -13)) / 20)
    audio = np.column_stack([sum(decks), first, second]).astype(np.float32)
    start_s = play(audio, config=wiring(2, FaderPoint.PRE)).transition.start_s
    assert start_s == approx(play(summed(*decks)).transition.start_s, abs=0.5)


def test_drums_that_both_tracks_share_do_not_hide_the_incoming_deck():
    hit = noise(0.5, level=0.3) * np.exp(-np.arange(RATE // 2) / RATE * 20)
    first = np.tile(hit, 2 * SECONDS) + noise(SECONDS, 1, level=0.003)
    second = np.roll(np.tile(hit, 2 * SECONDS), 70) + noise(SECONDS, 2, level=0.003)
    audio = np.column_stack([first * OUT + second * IN, first, second]).astype(np.float32)
    played = play(audio, config=wiring(2, FaderPoint.PRE))
    assert played.edges == [(A, B, approx(10, abs=1), approx(24, abs=1))]


def test_a_cut_between_pre_fader_decks_lasts_nothing_however_readings_are_grouped():
    first, second = mixed()[0]
    audio = np.column_stack([first * (1 - SWAP) + second * SWAP, first, second]).astype(np.float32)
    audio[5 * RATE] = np.nan, np.inf, 1e30
    played = play(audio, config=wiring(2, FaderPoint.PRE))
    assert (played.transition.start_s, played.transition.duration_s) == (approx(17, abs=0.5), 0)
    assert played.facts == play(audio, config=wiring(2, FaderPoint.PRE), group=3).facts


@pytest.mark.parametrize("gain", [1, 1.5])
@pytest.mark.parametrize("hold", [lambda x: x, lambda x: x.clip(-1, 1), lambda x: limited(x, 0.95)])
def test_the_peak_of_the_sum_is_seen_through_the_masters_gain_and_ceiling(hold, gain):
    decks = mixed()[1]
    audio = np.column_stack([hold(sum(decks) * gain), *decks]).astype(np.float32)
    expected = 20 * np.log10(np.abs(sum(decks)).max() * gain)
    assert sum_peak_dbfs(play(audio, finish=False).facts) == approx(expected, abs=0.02)


@pytest.mark.parametrize("lag", [0, 1, 300, -40])
def test_the_peak_of_the_sum_follows_a_hand_on_the_gain_of_a_delayed_master(lag):
    decks = [noise(12, seed, level=0.05) for seed in (0, 1)]
    unclamped = sum(decks) * fader(12, (8.03, 1), (8.2, 9), (8.35, 1))
    audio = np.column_stack([np.roll(unclamped.clip(-1, 1), lag), *decks]).astype(np.float32)
    played = play(audio, finish=False)
    assert sum_peak_dbfs(played.facts) == approx(20 * np.log10(np.abs(unclamped).max()), abs=0.3)
    assert played.facts == play(audio, finish=False, group=3).facts


def test_there_is_no_peak_of_the_sum_where_the_master_is_something_else():
    audio = np.column_stack([noise(SECONDS, 9), *mixed()[1]]).astype(np.float32)
    assert sum_peak_dbfs(play(audio).facts) is None


@pytest.mark.parametrize("where", FaderPoint)
def test_the_transitions_of_a_real_mixxx_set_are_found(where):
    audio, rate = soundfile.read(shared("sets/mixxx.flac"), dtype="float32")
    truths = json.loads(shared("sets/mixxx.truth.json").read_text())["transitions"]
    config = Config(taps=Taps(MasterTap((1, 2)), DeckTap((3, 4), where), DeckTap((5, 6), where)))
    played = play(audio, config=config, rate=rate)
    assert played.edges == [
        (t["from"], t["to"], approx(t["start_s"], abs=1.5), approx(t["end_s"], abs=1.5))
        for t in truths
    ]
    for found, truth in zip(played.transitions, truths, strict=True):
        share = found.bass_overlap_s / found.duration_s
        assert found.bass_overlap_s < 1.5 if truth["bass_swap"] else share > 0.6
    assert played.changes == []
    if where is FaderPoint.POST:
        peak = 20 * np.log10(5 * np.abs(audio[:, 2:4] + audio[:, 4:])[87 * rate : 90 * rate].max())
        assert sum_peak_dbfs(played.facts) == approx(peak, abs=0.05)


def test_a_track_with_hardly_any_bass_has_no_overlap():
    thin = gated(music(70, 1), 0.05)
    assert play(summed(music(55, 0) * OUT, thin * IN)).transition.bass_overlap_s == 0


def hum(level):
    return level * np.sin(2 * np.pi * 100 * np.arange(SECONDS * RATE) / RATE)


@pytest.mark.parametrize(
    "tap_noise", [noise(SECONDS, 7, 0.004), noise(SECONDS, 7, 0.012), hum(0.02)]
)
def test_a_noisy_tap_does_not_keep_its_deck_audible(tap_noise):
    played = play(summed(*(deck + tap_noise for deck in mixed()[1])))
    assert played.outcomes == [TransitionStatus.MEASURED]
    assert played.edges == [(A, B, approx(10, abs=0.7), approx(24, abs=0.7))]


def test_hiss_that_begins_later_is_learnt_too():
    first, second = playing(50, (0.5, 20)), playing(50, (10, 50), seed=1)
    hiss = playing(50, (15, 50), seed=2) * 0.08
    assert play(summed(first + hiss, second)).edges == [(A, B, 10, approx(20, abs=0.2))]


def test_quiet_music_is_not_taken_for_noise():
    played = play(summed(*mixed()[1]) * np.float32(0.08))
    assert played.edges == [(A, B, approx(10, abs=1), approx(24, abs=1))]
