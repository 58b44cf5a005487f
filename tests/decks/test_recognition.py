"""Recognition, from a master and a pool to plays, transitions and metrics."""

import shutil
import threading
import time
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import soundfile
from numba.core import event
from scipy import signal

from monitor.decks.recognised.bands import BANDS, band_power
from monitor.decks.recognised.edges import edge
from monitor.decks.recognised.fades import Fade, move
from monitor.decks.recognised.finder import Finder
from monitor.decks.recognised.follower import Step
from monitor.decks.recognised.listener import Listener
from monitor.decks.recognised.matching import STEP
from monitor.decks.recognised.mixture import Mixture
from monitor.decks.recognised.play import Play
from monitor.decks.recognised.playhead import CENTRE_S, draw
from monitor.decks.recognised.recogniser import HeldTrack, Recogniser, warm_up
from monitor.decks.recognised.reference import reference_features
from monitor.decks.recognised.search import Search
from monitor.decks.recognised.unmix import GROUPS, Gains
from monitor.model.config import Config, MasterTap, StorageConfig, Taps
from monitor.model.config_file import with_tracks
from monitor.model.events import Track
from monitor.model.inputs import Gap, Input
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason, MixMetric, TransitionStatus
from monitor.model.recognition import Edge, Observation, PlayLevels, Stretch
from monitor.model.taps import Layout, Tap
from monitor.report.ranking import track_names
from monitor.runtime import recognition
from monitor.runtime.recognition import LiveRecognition, ReplayRecognition
from monitor.runtime.replay import replay_files
from monitor.runtime.rescore import replay_run
from monitor.transitions.summary import plays
from tests.decks.songs import MASTER, RATE, fader, pool, sound, times
from tests.transitions.sets import A, B, C, play, summed, window, wiring

POOL = 1, 2, 3, 4


def observe(audio, config=MASTER, songs=POOL, gaps=(), block=RATE):
    observer = ReplayRecognition(config, Finder(pool(*songs)))
    observed = observer.begin(RATE)
    for second in range(0, len(audio), RATE):
        if any(start <= second / RATE < end for start, end in gaps):
            observed += observer.hear(Gap(RATE))
            continue
        for start in range(second, second + RATE, block):
            observed += observer.hear(audio[start : min(start + block, second + RATE)])
    return observed + observer.finish()


def score(audio, events=(), config=MASTER, songs=POOL, **options):
    """Through JSON, as the journal keeps it."""
    audio = audio.astype(np.float32).reshape(len(audio), -1)
    observed = observe(audio, config, songs, options.get("gaps", ()))
    observed = msgspec.json.decode(msgspec.json.encode(observed), type=list[Input])
    return play(audio, [*events, *observed], config, **options)


def titles(played):
    return [each.title for each in plays(played.facts)]


@cache
def blend(rate=1.04, key_lock=False):
    """Song 1 into song 2 from 15 s to 27 s, with song 2 20 ms late."""
    t = times(42)
    return (
        sound(1, t * rate, key_lock) * fader(t, (15, 1), (27, 0)),
        sound(2, (t - 0.02) * rate - 10, key_lock) * fader(t, (15, 0), (27, 1)),
    )


@pytest.mark.parametrize(("rate", "key_lock"), [(1.04, False), (0.78, False), (1.24, True)])
def test_a_blend_gives_every_metric(rate, key_lock):
    played = score(sum(blend(rate, key_lock)))
    first, second = plays(played.facts)
    assert (first.path, second.path) == ("/music/1.flac", "/music/2.flac")
    assert (second.rate, second.key_lock) == (pytest.approx(rate, abs=0.001), key_lock)
    assert second.position_s == pytest.approx((second.start_s - 0.02) * rate - 10, abs=0.005)
    transition = played.transition
    assert (transition.start_s, transition.end_s) == pytest.approx((15, 27), abs=1)
    assert transition.beat_offset_ms == pytest.approx(20, abs=3)
    assert transition.bpm_from == pytest.approx(120 * rate, abs=0.1)
    assert transition.bass_overlap_s > 3
    assert transition.key_to == {1.04: "Bbm", 0.78: "Fm", 1.24: "Am"}[rate]
    assert not transition.missing
    evidence = {name: metric.evidence for name, metric in played.metrics.items()}
    assert evidence.pop("energy_continuity") is Evidence.MEASURED
    assert set(evidence.values()) == {Evidence.RECOGNISED}
    assert not played.changes


@pytest.mark.parametrize(("key_shift", "key"), [(1, "Bbm"), (-2, "Gm"), (3, "Cm")])
def test_a_key_that_is_shifted_apart_from_the_tempo_is_followed(key_shift, key):
    t = times(45)
    incoming = sound(2, t * 1.02 - 10, True, key_shift) * fader(t, (15, 0), (27, 1))
    transition = score(sound(1, t * 1.02) * fader(t, (15, 1), (27, 0)) + incoming).transition
    assert (transition.title_to, transition.key_from, transition.key_to) == ("song 2", "Am", key)
    assert (transition.start_s, transition.end_s) == pytest.approx((15, 27), abs=1)


@pytest.mark.parametrize(
    ("before", "after", "key"), [(0, 1, "Bbm"), (0, 2, "Bm"), (1, -1, "G#m"), (-2, 0, "Am")]
)
def test_a_key_that_is_shifted_in_mid_play_is_no_new_play_or_tempo(before, after, key):
    t = times(56)
    first = np.where(t < 12, sound(1, t, True, before), sound(1, t, True, after))
    played = score(first * fader(t, (32, 1), (44, 0)) + sound(2, t) * fader(t, (32, 0), (44, 1)))
    assert titles(played) == ["song 1", "song 2"]
    assert played.transition.key_from == key
    assert not played.changes


@pytest.mark.parametrize(("during", "after", "key"), [(2, 0, "Bm"), (0, 1, "Am")])
def test_a_transition_has_the_key_that_was_heard_in_it(during, after, key):
    t = times(45)
    second = np.where(t < 28, sound(2, t, True, during), sound(2, t, True, after))
    played = score(sound(1, t) * fader(t, (15, 1), (27, 0)) + second * fader(t, (15, 0), (27, 1)))
    assert played.transition.key_to == key


@pytest.mark.parametrize("by_eq", [False, True])
def test_basses_that_the_tracks_trade_by_themselves_are_no_swap(by_eq):
    t, held, decks = times(42), [], []
    for song, bass, faded in ((1, (1, 0.5), (1, 0)), (2, (0.5, 1), (0, 1))):
        whole = sound(song, t)
        low = signal.sosfiltfilt(signal.butter(4, 160, fs=RATE, output="sos"), whole)
        deck = whole - low * (1 - np.where(t < 21, *bass))
        own = (whole if by_eq else deck).astype(np.float32)[:, None]
        held.append(HeldTrack(str(song), Track(A, bpm=120), reference_features(own, RATE)))
        decks.append(deck * fader(t, *zip((15, 27), faded, strict=True)))
    overlap_s = score(sum(decks), songs=held).transition.bass_overlap_s
    assert overlap_s < 2 if by_eq else overlap_s > 6


def test_basses_that_are_killed_in_turn_for_a_bar_are_not_resting():
    t, decks = times(42), []
    for song, faded in ((1, (1, 0)), (2, (0, 1))):
        whole = sound(song, t)
        low = signal.sosfiltfilt(signal.butter(4, 160, fs=RATE, output="sos"), whole)
        deck = whole - low * (t // 2 % 2 == song - 1)
        decks.append(deck * fader(t, *zip((15, 27), faded, strict=True)))
    assert score(sum(decks)).transition.bass_overlap_s < 4


def test_the_state_names_the_tracks_and_shows_the_offset_during_a_blend():
    states = score(sum(blend()), watch=(6, 23, 31, 41)).states
    assert states[6].decks[A].title == "song 1"
    assert states[23].transition.title_to == "song 2"
    assert states[23].beat_offset_ms == pytest.approx(20, abs=4)
    assert states[31].beat_offset_ms is None
    assert [deck.title for deck in states[41].decks.values() if deck.audible] == ["song 2"]


def test_a_cut_lasts_no_time():
    t = times(30)
    played = score(np.where(t < 14.3, sound(1, t + 5), sound(2, t)))
    assert played.transition.duration_s == 0
    assert played.transition.start_s == pytest.approx(14.3, abs=0.1)


@pytest.mark.parametrize(("track_starts_s", "start_s"), [(0, 10), (12.5, 12.5)])
def test_a_slow_fade_is_traced_back_beyond_the_steps_that_were_followed(track_starts_s, start_s):
    def step(number):
        gain = ((number + 0.5 - 10) / 50) ** 2
        gains = Gains(np.full(GROUPS, gain), np.full(GROUPS, 1e5), gain, np.full(BANDS, gain))
        column = (number + 0.5 - track_starts_s) * STEP
        return Step(column, 1, 0, 1, min(0.9, 3 * gain), power=np.ones((STEP, 1)), gains=gains)

    steps = {number: step(number) for number in range(14, 60)}
    template, heard = SimpleNamespace(columns=100 * STEP), [n for n in steps if steps[n].heard]
    followed = SimpleNamespace(steps=steps, template=template, heard=heard)
    assert edge(Mixture(None), followed, 1)[0] == pytest.approx(start_s, abs=1)


@pytest.mark.parametrize("power", [1, 1.5])
def test_a_long_crossfade_keeps_its_edges_though_it_is_ducked_near_one(power):
    t = np.arange(70) + 0.5
    travel, ducked = np.clip((t - 10) / 50, 0, 1), np.where(abs(t - 20) < 3, 0.3, 1)
    rising, falling = (np.sin(np.pi / 2 * x) ** (2 * power) * ducked for x in (travel, 1 - travel))
    noise = np.full(56, 0.003)
    fade_in = Fade(t[14:], rising[14:], noise, (16, 45))
    fade_out = Fade(-t[55::-1], falling[55::-1], noise, (-54, -25))
    assert move(fade_in, fade_out) == pytest.approx((10, 60), abs=1.5)
    assert move(fade_out, fade_in) == pytest.approx((-60, -10), abs=1.5)


def test_a_track_that_loops_as_it_fades_out_is_followed_to_the_end():
    t = times(50)
    looped = sound(1, np.where(t < 12, t, 12 + (t - 12) % 2)) * fader(t, (10, 1), (40, 0))
    audio = looped + 2 * sound(2, t) * fader(t, (10, 0), (40, 1))
    assert score(audio).edges[0][2:] == pytest.approx((10, 40), abs=2)


@pytest.mark.parametrize("polarities", [[(1, 1), (1, -1)], [(1, -1), (1, 1)], [(1, -1), (1, -1)]])
def test_channels_that_cancel_are_recognised(polarities):
    track, master = (
        (sound(1, times(12))[:, None] * each).astype(np.float32) for each in polarities
    )
    held = HeldTrack("1", Track(A, title="song 1"), reference_features(track, RATE))
    recogniser = Recogniser(Layout(RATE, {Tap.MASTER: (0, 1)}), Finder([held]))
    news = [news for each in recogniser.feed(master) for news in each.plays]
    assert [each.track.title for each in news if each.track] == ["song 1"]


def test_a_fade_has_no_level_where_it_was_only_traced():
    levels = PlayLevels(40, (-10,) * 20, (-20,) * 20)
    news = Observation(play=1, tap=Tap.MASTER, start=Edge(1, 5), end=Edge(9, 5), levels=levels)
    traced = Play(news, A)
    traced.update(news)
    assert traced.levels(0, 10).power == pytest.approx([0] * 40 + [0.1] * 20 + [0] * 40)


def test_a_cut_under_a_louder_sound_keeps_its_time():
    t = times(30)
    hiss = np.random.default_rng(0).normal(0, 0.1, len(t)) * (t * 3.3 % 1) ** 2
    over = (sound(9, t * 1.13) + hiss) * 2 * (abs(t - 17) < 4)
    played = score(np.where(t < 14.3, sound(1, t + 5), sound(2, t)) + over)
    assert played.edges[0][2:] == pytest.approx((14.3, 14.3), abs=0.1)


def test_a_track_is_followed_through_a_low_pass_filter():
    t = times(36)
    dry = sound(1, t)
    filtered = signal.sosfilt(signal.butter(8, 200, fs=RATE, output="sos"), dry)
    assert titles(score(np.where(abs(t - 19) < 9, filtered, dry))) == ["song 1"]


def test_unknown_music_is_not_named_and_its_transitions_are_missing():
    t = times(60)
    audio = sound(1, t) * fader(t, (12, 1), (18, 0)) + sound(2, t) * fader(t, (40, 0), (46, 1))
    played = score(audio + sound(9, t) * fader(t, (12, 0), (18, 1), (40, 1), (46, 0)))
    assert titles(played) == ["song 1", None, "song 2"]
    reasons = [each.missing[MixMetric.BEAT_ERROR] for each in played.transitions]
    assert reasons == [MissingReason.UNKNOWN_TRACK] * 2
    assert played.metrics["beat_error"].missing["unknown_track"] == 2
    assert track_names(played.transitions[0]) == "song 1 > unknown track"


def test_a_pool_without_the_music_says_so():
    played = score(sum(blend()), songs=(3, 4))
    assert titles(played) == [None]
    assert not played.transitions
    assert "None of the music was found" in played.metrics["transition_duration"].reason


@pytest.mark.parametrize("key_lock", [False, True])
def test_a_ramp_is_one_change(key_lock):
    t = times(45)
    rates = fader(t, (12, 1), (24, 160 / 130))
    [change] = score(sound(1, np.cumsum(rates) / RATE, key_lock)).changes
    assert (change.bpm_from, change.bpm_to) == pytest.approx((120, 120 * 160 / 130), abs=0.2)
    assert (change.start_s, change.end_s) == pytest.approx((12, 24), abs=1)


def test_a_ramp_soon_after_a_play_starts_is_counted():
    rates = fader(times(25), (4.2, 1), (13, 1.06))
    [change] = score(sound(1, np.cumsum(rates) / RATE)).changes
    assert change.change_percent == pytest.approx(6, abs=0.4)


@pytest.mark.parametrize(("key_lock", "changes"), [(True, 0), (False, 1)])
def test_a_stretcher_that_runs_early_for_a_while_is_no_tempo_change(key_lock, changes):
    playhead = Stretch(0, 0, 1, 0, 0.001), Stretch(5, 5, 0.995, 0, 0.001)
    edges = {"start": Edge(0, 0), "end": Edge(60, 60), "playhead": playhead}
    news = Observation(play=1, tap=A, track=Track(A, bpm=180), key_lock=key_lock, **edges)
    stretched = Play(news, A)
    stretched.update(news)
    assert len(list(stretched.tempo_moves(70, MASTER.mix))) == changes


@pytest.mark.parametrize(("jump_s", "changes"), [(-1, 0), (0, 1)])
def test_a_slightly_other_rate_in_a_loop_is_no_tempo_change(jump_s, changes):
    looped = [Stretch(20 + n, 20 + n * (1.006 + jump_s), 1.006, 0, 0.001) for n in range(20)]
    playhead = Stretch(0, 0, 1, 0, 0.001), *looped
    edges = {"start": Edge(0, 0), "end": Edge(40, 40), "playhead": playhead}
    news = Observation(play=1, tap=A, track=Track(A, bpm=180), key_lock=False, **edges)
    played = Play(news, A)
    played.update(news)
    assert len(list(played.tempo_moves(50, MASTER.mix))) == changes


def test_a_short_steady_start_is_not_drawn_as_part_of_a_ramp():
    t = np.arange(40) + CENTRE_S
    ramp_s = np.clip(t - 5, 0, 8)
    places = STEP * (t + 0.003 * ramp_s * (t - 5 - ramp_s / 2) + 0.001 * (-1) ** np.arange(40))
    steps = {n: Step(at, 1, np.zeros(STEP), 1, 0.8, measured=at) for n, at in enumerate(places)}
    assert draw(steps)[0].rate == pytest.approx(1, abs=0.0015)


@pytest.mark.parametrize("jumps", [[(12, 55)], [(12, -1), (13, -1), (14, -1)], [(12.4, -8)]])
def test_loops_and_seeks_stay_one_play(jumps):
    t = times(24)
    positions_s = t + sum(by * (t >= at) for at, by in jumps)
    played = score(sound(1, positions_s))
    assert titles(played) == ["song 1"]
    assert not played.transitions
    assert not played.changes
    audio = sound(1, positions_s).astype(np.float32)[:, None]
    last = [news.playhead for each in observe(audio) for news in each.plays if news.playhead][-1]
    assert last[-1].position_at(t[-1]) == pytest.approx(positions_s[-1], abs=0.005)


@pytest.mark.parametrize("back_s", [40, 28, 9, -6.5])
def test_a_track_that_is_mixed_into_itself_makes_a_transition(back_s):
    t = times(42)
    played = score(
        sound(1, t + 30) * fader(t, (15, 1), (27, 0))
        + sound(1, t + 30 - back_s) * fader(t, (15, 0), (27, 1))
    )
    assert titles(played) == ["song 1"] * 2
    assert played.edges[0][2:] == pytest.approx((15, 27), abs=1.5)


def test_of_two_plays_of_a_track_a_candidate_is_compared_with_the_one_that_is_heard():
    audio, listener = sound(1, times(9)).astype(np.float32), Listener(Finder(pool(1)))
    for number in range(8):
        listener.hear(number, band_power(audio[number * RATE :], RATE, STEP), True, False)
    mixture = listener.mixture
    [playing] = mixture.plays
    faded = copy(playing)
    closed = Gains(*playing.steps[7].gains[:2], 0.0, np.zeros(BANDS, np.float32))
    faded.steps = {n: replace(step, match=0.0, gains=closed) for n, step in playing.steps.items()}
    for step in playing.steps.values():  # as after a change of EQ, so that the search finds it
        step.gains = step.gains._replace(by_band=step.gains.by_band / 4)
    mixture.plays.insert(0, faded)
    found = Search(mixture).best(7)
    assert found is None or found[1] is playing


def test_a_track_that_comes_in_and_leaves_again_is_an_abandoned_blend():
    t = times(45)
    played = score(sound(1, t) + sound(2, t) * fader(t, (10, 0), (13, 1), (22, 1), (25, 0)))
    assert played.outcomes == [TransitionStatus.ABANDONED]


def test_three_tracks_are_followed_at_once():
    t = times(62)
    played = score(
        sound(1, t) * fader(t, (32, 1), (36, 0))
        + sound(2, t) * fader(t, (8, 0), (12, 1), (46, 1), (50, 0))
        + sound(3, t) * fader(t, (20, 0), (24, 1))
    )
    assert [each[:2] for each in played.edges] == [(A, B), (B, C)]
    edges_s = [t for each in played.edges for t in each[2:]]
    assert edges_s == pytest.approx([8, 36, 20, 50], abs=1)


def test_a_gap_in_capture_does_not_end_a_play():
    played = score(sound(1, times(40)), gaps=[(12, 24)])
    assert titles(played) == ["song 1"]


@pytest.mark.parametrize(
    "events", [window(15, 27, C, A), [Track(C, path="C:\\1.flac"), Track(A, path="2.flac")]]
)
def test_plays_go_on_the_decks_that_events_name(events):
    assert score(sum(blend()), events).edges[0][:2] == (C, A)
    assert len(score(sum(blend()), events).transitions) == 1


def test_taps_are_recognised_and_keep_their_own_edges():
    played = score(summed(*blend()), config=wiring())
    assert [(each.deck, each.title) for each in plays(played.facts)] == [
        (A, "song 1"),
        (B, "song 2"),
    ]
    evidence = played.transition.evidence
    assert evidence[MixMetric.BEAT_ERROR] is Evidence.RECOGNISED
    assert evidence[MixMetric.TRANSITION_DURATION] is Evidence.MEASURED
    assert played.transition.beat_offset_ms == pytest.approx(20, abs=2)


@pytest.mark.parametrize("songs", [(1, "edit"), ("edit", 1)])
def test_of_two_edits_of_a_track_the_one_that_plays_on_is_named(songs):
    played = score(sound(1, times(45)), songs=songs)
    assert titles(played) == ["song 1"]
    assert not played.transitions


@pytest.mark.parametrize("songs", [(1, "clean"), ("clean", 1)])
@pytest.mark.parametrize("start_s", [3, 3.3, 4.1])
def test_of_two_versions_that_differ_in_a_few_notes_the_right_one_is_named(songs, start_s):
    played = score(sound(1, times(45) + start_s), songs=songs)
    [entry] = plays(played.facts)
    assert entry.title == "song 1"
    assert entry.position_s == pytest.approx(entry.start_s + start_s, abs=0.005)


def test_a_version_that_sounds_the_same_is_listed_beside_the_one_that_is_named():
    [entry] = plays(score(sound(1, times(30)), songs=(1, "copy", "vocal", 2)).facts)
    paths = {entry.path, *entry.other_paths}
    assert paths == {"/music/1.flac", "/music/copy.flac", "/music/vocal.flac"}


@pytest.mark.parametrize(("cut_s", "title"), [(0, "song 1"), (16, "song radio")])
@pytest.mark.parametrize("songs", [(1, "radio"), ("radio", 1)])
def test_the_edit_that_needs_no_seek_is_named(songs, cut_s, title):
    t = times(40)
    [entry] = plays(score(sound(1, t + cut_s * (t > 20)), songs=songs).facts)
    assert (entry.title, entry.other_paths) == (title, ())


@pytest.mark.parametrize("songs", [(1, "vocal", 2), ("vocal", 1, 2)])
@pytest.mark.parametrize(("voice", "title", "later_s"), [(0, "song 1", 0), (0.5, "song vocal", 2)])
def test_a_version_that_shows_late_names_the_transition_into_it(songs, voice, title, later_s):
    t = times(62)
    incoming = sound(1, t - 2) + voice * sound(8, t) * (t > 45)
    played = score(np.where(t < 10, sound(2, t), incoming), songs=songs)
    entry = plays(played.facts)[1]
    assert (entry.title, entry.other_paths, played.transition.title_to) == (title, (), title)
    assert entry.position_s == pytest.approx(entry.start_s - 2 + later_s, abs=0.005)


def test_a_version_that_shows_after_the_start_is_forgotten_moves_the_whole_playhead():
    first = Observation(play=1, tap=A, start=Edge(0, 0), playhead=(Stretch(0, 5, 1, 0, 0),))
    renamed = Play(first, A)
    renamed.update(first)
    playhead = (Stretch(200, 235, 1, 0, 0),)
    renamed.update(Observation(play=1, tap=A, track=Track(A), playhead=playhead))
    assert renamed.stretches[0].position_s == 35


def test_a_track_that_is_mixed_into_another_version_of_itself_is_two_plays():
    t = times(42)
    vocal = sound(1, t + 33) + sound(8, t + 35) * (t > 10) / 2
    audio = sound(1, t + 44) * fader(t, (15, 1), (27, 0)) + vocal * fader(t, (15, 0), (27, 1))
    played = score(audio, songs=(1, "vocal"))
    assert titles(played) == ["song 1", "song vocal"]
    assert played.edges[0][2:] == pytest.approx((15, 27), abs=1.5)


def test_a_short_piece_of_unknown_music_between_two_tracks_is_listed():
    t = times(40)
    played = score(np.select([t < 15, t < 20], [sound(1, t), sound(9, t)], sound(2, t)))
    assert titles(played) == ["song 1", None, "song 2"]
    assert played.metrics["beat_error"].missing["unknown_track"] == 2


@pytest.mark.parametrize(("spin_back", "transitions"), [(1, 1), (0, 0)])
def test_a_spin_back_is_no_pause(spin_back, transitions):
    t = times(36)
    spun = spin_back * sound(1, 15 - 3 * (t - 15))
    played = score(np.select([t < 15, t < 17.4], [sound(1, t), spun], sound(2, t)))
    assert titles(played) == ["song 1", "song 2"]
    assert len(played.transitions) == transitions


def test_a_track_that_comes_in_through_a_low_pass_filter_starts_with_its_bass():
    t = times(40)
    dry = sound(2, t) * (t > 15)
    bass = signal.sosfilt(signal.butter(8, 130, fs=RATE, output="sos"), dry)
    audio = sound(1, t) * fader(t, (24, 1), (28, 0)) + np.where(t < 20, bass, dry)
    assert score(audio).transition.start_s == pytest.approx(15, abs=1)


@pytest.mark.parametrize(("polarity", "status"), [(1, "measured"), (-1, "partial")])
def test_a_blend_into_a_track_whose_channels_cancel_is_not_measured(polarity, status):
    outgoing, incoming = blend()
    audio = np.column_stack([outgoing + incoming, outgoing + polarity * incoming])
    played = score(audio, config=Config(taps=Taps(MasterTap((1, 2)))))
    assert played.outcomes == [TransitionStatus(status)]


def test_an_opening_that_was_taken_for_the_track_s_ending_is_still_one_play():
    [entry] = plays(score(sound(1, times(30) + 1), songs=("reprise",)).facts)
    assert entry.start_s < 1


def test_a_track_that_starts_again_at_its_end_is_two_plays():
    assert titles(score(sound(1, (times(40) + 60) % 80))) == ["song 1"] * 2


def test_block_size_changes_nothing():
    audio = sum(blend()).astype(np.float32)[:, None]
    assert observe(audio, block=777) == observe(audio)


def test_samples_that_are_not_sound_do_no_harm():
    audio = sound(1, times(15))
    audio[5 * RATE :: 999] = np.nan
    audio[6 * RATE :: 1001] = 1e30
    observed = observe(audio.astype(np.float32)[:, None])
    assert [news.track.title for each in observed for news in each.plays if news.track] == [
        "song 1"
    ]


def test_warming_up_leaves_nothing_to_compile():
    warm_up()
    with event.install_recorder("numba:compile") as compiled:
        score(sum(blend()))
    assert not compiled.buffer


def test_live_recognition_never_waits_and_drops_what_it_cannot_keep_up_with(monkeypatch):
    monkeypatch.setattr(recognition, "FINISH_S", 120)
    tracks, free = pool(*POOL), threading.Event()
    observer = LiveRecognition(MASTER, lambda: free.wait() and tracks)
    observer.begin(RATE)
    seconds = sound(1, times(60)).astype(np.float32).reshape(60, RATE, 1)
    assert not [each for second in seconds for each in observer.hear(second)]
    free.set()
    news = [news for each in observer.finish() for news in each.plays]
    assert [each.track.title for each in news if each.track] == ["song 1"]
    [end] = [each.end for each in news if each.end]
    assert (end.t, end.known) == (pytest.approx(recognition.BACKLOG_S + 1, abs=1), False)


def test_a_failure_in_the_thread_reaches_the_loop():
    observer = LiveRecognition(MASTER, lambda: 1 / 0)
    observer.begin(RATE)
    with pytest.raises(ZeroDivisionError):
        for _ in range(1000):
            observer.hear(Gap(1))
            time.sleep(0.01)


def test_a_stored_run_replays_without_the_music(tmp_path):
    music = tmp_path / "music"
    music.mkdir()
    for song in (1, 2):
        soundfile.write(music / f"{song}.wav", sound(song, times(40)), RATE)
    soundfile.write(tmp_path / "mix.wav", sum(blend()), RATE)
    config = with_tracks(Config(storage=StorageConfig(dir=str(tmp_path / "runs"))), [music])
    first = replay_files(tmp_path / "mix.wav", config)
    assert [Path(entry.path).name for entry in first.tracklist] == ["1.wav", "2.wav"]
    assert first.transitions[0].path_to == str(music / "2.wav")
    indexed = recognition.kept_finder.cache_info().misses
    assert replay_files(tmp_path / "mix.wav", config, store=False).tracklist == first.tracklist
    assert recognition.kept_finder.cache_info().misses == indexed
    (music / "2.wav").rename(music / "renamed.wav")
    renamed = replay_files(tmp_path / "mix.wav", config, store=False)
    assert renamed.transitions[0].path_to == str(music / "renamed.wav")
    shutil.rmtree(music)
    again = replay_run(tmp_path / "runs" / first.run_id)
    assert (again.tracklist, again.transitions) == (first.tracklist, first.transitions)
