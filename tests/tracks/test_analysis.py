import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.decks.recognised.reference import ReferenceMaker, reference_features
from monitor.tracks.analysis import TrackHistory, analyse_audio, history_of
from monitor.tracks.bars import find_downbeat
from monitor.tracks.beatgrid import find_beatgrid
from monitor.tracks.merge import BLANK
from monitor.tracks.phrases import find_phrases
from monitor.tracks.sounds import Sounds
from tests.decks.music import beats_at, clock
from tests.tracks.songs import RATE, song

BEAT_S = 60 / 128


def phrases_s(track):
    return [track.first_beat_s + phrase.beat * 60 / track.bpm for phrase in track.phrases]


@pytest.fixture(scope="module")
def whole():
    return song(70, downbeat_s=0.3 + 2 * BEAT_S)


@settings(max_examples=5)
@given(cut_s=st.floats(0, 12))
def test_beats_bars_phrases_and_key_stay_put_when_the_head_is_cut_off(whole, cut_s):
    track = analyse_audio(whole[round(cut_s * RATE) :], RATE)
    assert (track.bpm, track.beats_s, track.key) == (128, None, "Am")
    downbeat = (cut_s + track.first_beat_s - 0.3) / BEAT_S + track.first_downbeat - 2
    assert (downbeat + 2) % 4 - 2 == pytest.approx(0, abs=0.01)
    starts = [(cut_s + start_s - 0.3) / BEAT_S - 2 for start_s in phrases_s(track)]
    assert starts[-4:] == pytest.approx([32, 64, 96, 128], abs=0.02)


@settings(max_examples=5)
@given(rate=st.sampled_from([11_025, 44_100]), edges=st.lists(st.integers(0, 100_000), max_size=5))
def test_how_a_file_is_cut_into_blocks_changes_nothing(rate, edges):
    audio = np.random.default_rng(0).normal(0, 0.1, (100_000, 2)).astype(np.float32)
    history, maker = TrackHistory(rate, 2, 60), ReferenceMaker(rate)
    for block in np.split(audio, sorted(edges)):
        history.extend(block)
        maker.add(block)
    assert np.array_equal(history.power(0, 2200), history_of(audio, rate).power(0, 2200))
    np.testing.assert_equal(maker.finish(), reference_features(audio, rate))


def test_hashing_a_track_in_pieces_changes_nothing(whole, monkeypatch):
    in_pieces = reference_features(whole, RATE)
    monkeypatch.setattr("monitor.decks.recognised.reference._PIECE", 10**6)
    np.testing.assert_equal(in_pieces, reference_features(whole, RATE))


@pytest.mark.parametrize("skipped", range(4))
def test_bars_are_found_from_nothing_but_their_repeats(skipped):
    random = np.random.default_rng(skipped)
    bars = random.random((5, 6, 4, 12), np.float32)[:, random.integers(6, size=48)]
    sounds = Sounds(*bars.reshape(5, -1, 12)[:, skipped:])
    cues = find_beatgrid(history_of(song(), RATE), 24).cues
    downbeat, chance = find_downbeat(np.zeros((len(sounds.levels), *cues.shape[1:])), sounds)
    assert (downbeat + skipped) % 4 == 0 and chance > 0.9


def starts_among_sections(lengths_bars, seed):
    """The bars that start phrases, in noise whose sound changes after each of these lengths."""
    random = np.random.default_rng(seed)
    sections = random.random((5, 16, 6))[:, ::-1][:, -len(lengths_bars) :]
    sounds = np.repeat(sections, 4 * np.array(lengths_bars), axis=1)
    sounds += 0.3 * random.random((5, 600, 6))[:, -sounds.shape[1] :]
    return np.array([beat // 4 for beat, _ in find_phrases(Sounds(*np.float32(sounds)), 0)])


def test_the_count_of_bars_mostly_goes_on_where_the_music_stops_changing():
    draws = [starts_among_sections([8] * 8 + [32], seed) for seed in range(12)]
    assert sum(len(starts) > 9 and not any(starts % 4) for starts in draws) >= 9


def test_an_intro_has_no_say_in_which_of_two_even_sections_starts_a_phrase():
    even, odd = (starts_among_sections([*intro, *[4] * 12], 0) for intro in ([8, 8, 8], [8, 8, 4]))
    assert list(even[even > 32] - 4) == list(odd[odd > 28]) != []


def test_a_phrase_of_four_bars_moves_those_after_it():
    beats = clock(100, RATE) / BEAT_S
    track = analyse_audio(song(100, beats=np.where(beats < 80, beats, beats + 16)), RATE)
    assert [p.beat for p in track.phrases if p.beat] == [32, 64, 80, 112, 144, 176, 208]


def test_a_loop_that_never_changes_has_no_phrases():
    track = analyse_audio(np.tile(song(8, bpm=120, downbeat_s=0), (5, 1)), RATE)
    assert (track.bpm, track.first_downbeat, track.phrases) == (120, 0, ())


@pytest.mark.parametrize("corners_s", [(20, 40), (30, 30.01)], ids=["ramp", "step"])
def test_a_tempo_that_moves_gets_a_variable_grid(corners_s):
    time = clock(60, RATE)
    beats = beats_at(time, np.interp(time, corners_s, [120, 132]))
    track = analyse_audio(song(60, beats=beats), RATE)
    found = np.interp(track.beats_s, time, beats)
    assert track.bpm is None and np.all(np.diff(found).round() == 1)
    assert np.quantile(np.abs(found - found.round()), 0.9) < 0.02
    assert round(found[int(track.first_downbeat)]) % 4 == 0


@pytest.mark.parametrize(
    "audio",
    [
        np.zeros(1),
        np.zeros(20 * RATE),
        np.full(20 * RATE, np.nan),
        np.random.default_rng(0).normal(0, 0.1, 20 * RATE),
        np.sin(2 * np.pi * 50 * clock(20, RATE)),
    ],
    ids=["one frame", "silence", "not numbers", "noise", "hum"],
)
def test_what_is_not_music_gets_no_values(audio):
    assert analyse_audio(audio.astype(np.float32)[:, None], RATE) == BLANK
