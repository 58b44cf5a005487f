"""Sound that is not music raises one alert, and a DJ's moves raise none."""

from functools import cache
from itertools import cycle

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.alerts import Listener, read, verdict
from benchmarks.faults import FORMS, START_S, Scene, gain
from monitor.alerts.seconds import Tail
from monitor.model.alerts import PROGRAMME, AudioCarry
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from tests import needs
from tests.alerts.booth import AlertHarness
from tests.meter.signals import layout_of

RATE = 16_000
NEW_FORMS = {form.name: form for form in FORMS if form.kind in (None, *PROGRAMME)}


def track(bpm, seed, seconds=365):
    """Kicks and hi-hats under a bass line and a tune that never repeat."""
    random, beat = np.random.default_rng(seed), 60 * RATE // bpm // 4 * 4
    times, length = np.arange(beat, dtype=np.float32) / RATE, seconds * RATE

    def line(notes_per_beat, hertz, decays):
        note = times[: beat // notes_per_beat]
        pitch, decay, level = (
            np.float32(random.uniform(*limits, (length // len(note) + 1, 1)))
            for limits in (hertz, decays, (0.3, 1))
        )
        return (level * np.sin(2 * np.pi * pitch * note) * np.exp(-decay * note)).ravel()[:length]

    mono = 2 * line(1, (50, 60), (8, 20)) + line(2, (80, 140), (1, 15))
    mono += line(4, (200, 900), (2, 30)) + line(2, (2000, 3000), (20, 60))
    return np.stack([mono, mono], axis=1) * (gain(-3) / np.abs(mono).max())


@cache
def tracks():
    return track(128, seed=1), track(120, seed=2)


def planted(name):
    scene = Scene(*tracks(), RATE, 60 / 128, np.random.default_rng(0))
    return NEW_FORMS[name].plant(scene)


def booth():
    return AlertHarness(layout_of(np.empty((0, 2)), RATE))


# 32768 frames are two seconds at this rate, which is a loop.
@pytest.mark.parametrize("name", [name for name in NEW_FORMS if name != "32768 frames"])
def test_each_form_gives_its_one_alert_in_time_and_with_its_edges(name):
    alerts = Listener(RATE).play(planted(name)).finish()
    assert verdict(NEW_FORMS[name], alerts, []) == "right", alerts
    assert all(alert.severe == (alert.kind not in ("level", "repeat")) for alert in alerts)


def test_real_dance_music_gives_the_same():
    audio, rate = read(needs.shared("dance/DJ-Sjors_Adventure.ogg"), seconds=140)
    music = audio[50 * rate :] * (gain(-3) / np.abs(audio).max())
    scene = Scene(music, music, rate, 60 / 136, np.random.default_rng(0))
    for name in "1024 frames", "32768 frames", "2 s in 5", "2.8 s in 3", "fader cuts":
        alerts = Listener(rate).play(NEW_FORMS[name].plant(scene)).finish()
        assert verdict(NEW_FORMS[name], alerts, []) == "right", (name, alerts)


@settings(max_examples=5, deadline=None)
@given(
    st.sampled_from(["1024 frames", "dark noise", "3 to 20 ms", "mirrored"]),
    st.lists(st.integers(300, 3 * RATE), min_size=1, max_size=4),
)
def test_block_size_changes_nothing(name, sizes):
    audio, pieces, start = planted(name), booth(), 0
    for size in cycle(sizes):
        pieces.play(audio[start : start + size])
        if (start := start + size) >= len(audio):
            break
    assert pieces.finish().facts == booth().play(audio).finish().facts


@pytest.mark.parametrize(
    ("name", "at_s"),
    [
        ("1024 frames", 55),
        ("hiss at -40 dBFS", 40),
        ("0.2 s in 0.5", 60),
        ("22 dB down", 50),
        ("a loop of one bar", 165),
        ("equally loud", 130),
    ],
)
def test_a_fault_stays_one_alert_across_two_runs(name, at_s):
    audio, form = planted(name), NEW_FORMS[name]
    first, second = booth().play(audio[: at_s * RATE]), booth()
    carry = msgspec.json.decode(msgspec.json.encode(first.watch.carry(at_s)), type=AudioCarry)
    assert all(alert.active for alert in first.finish().alerts)
    second.facts += second.watch.resume(carry)
    (alert,) = second.play(audio[at_s * RATE :]).finish().alerts
    assert alert.kind == form.kind
    assert alert.start_s + at_s == pytest.approx(START_S, abs=3)
    assert alert.end_s + at_s == pytest.approx(START_S + form.seconds, abs=5)


@pytest.mark.parametrize("hole_s", [0.004, 0.012, 0.045])
def test_lost_buffers_are_dropouts_over_an_inputs_hiss(hole_s):
    music = tracks()[0][: 30 * RATE]
    kept = np.arange(len(music))[:, None] / RATE % 0.7 >= hole_s
    hiss = np.random.default_rng(0).standard_normal(music.shape) * music.std() / 200
    assert booth().play(music * kept + hiss).finish().kinds == ["dropouts"]


@pytest.mark.parametrize(("hole_s", "kinds"), [(0.0015, []), (128 / 48_000, ["dropouts"])])
def test_a_wave_may_rest_at_zero_for_less_than_a_buffer(hole_s, kinds):
    music = tracks()[0][: 30 * RATE]
    kept = np.arange(len(music))[:, None] / RATE % 0.7003 >= hole_s
    assert booth().play(music * kept).finish().kinds == kinds


def test_a_fault_with_the_musics_own_period_is_no_fader_cut():
    music = tracks()[1][: 55 * RATE]  # a beat is 0.5 s
    times = np.arange(len(music))[:, None] / RATE
    for hole_s, kinds in (0.2, ["dropouts"]), (0.25, []):
        assert booth().play(music * ((times < 30) | (times % 0.5 >= hole_s))).kinds == kinds


def test_cuts_in_time_are_dropouts_once_they_have_gone_on_for_minutes():
    music = tracks()[1][: 165 * RATE]
    times = np.arange(len(music))[:, None] / RATE
    kept = (times < 30) | (times >= 150) | (times % 0.5 >= 0.25)
    (alert,) = booth().play(music * kept).alerts
    assert (alert.kind, alert.severe) == ("dropouts", True)
    assert (alert.start_s, alert.end_s) == pytest.approx((30, 150), abs=1)
    assert 90 < alert.raised_s - 30 < 120

    two_passages = kept | (abs(times - 90) < 8)
    assert booth().play(music * two_passages).kinds == []


def test_a_loop_in_time_is_stuck_only_after_minutes():
    music = tracks()[0][: 30 * RATE]
    loop = np.resize(music[-RATE * 60 // 128 :], (140 * RATE, 2))
    (alert,) = booth().play(music, loop).alerts
    assert alert.kind == "stuck"
    assert 90 < alert.raised_s - 30 < 125


def test_a_roll_is_timed_from_its_own_start_however_steady_the_sound_before_it():
    wall = np.random.default_rng(0).standard_normal((10 * RATE, 1)).repeat(2, axis=1) / 10
    repeated = np.resize(wall[-1024:], (25 * RATE, 2))
    assert booth().play(wall, repeated[: 14 * RATE]).finish().kinds == []
    (alert,) = booth().play(wall, repeated).alerts
    assert (alert.kind, alert.start_s) == ("stuck", pytest.approx(10, abs=1))


def test_a_roll_early_in_a_run_is_in_time_with_the_little_that_was_heard():
    audio, rate = read(needs.shared("dance/DJ-Sjors_Frogmusic.ogg"), seconds=25)
    music = audio[15 * rate : 22 * rate] / 2
    roll = np.resize(music[-round(rate * 15 / 135) :], (24 * rate, 2))
    assert Listener(rate).play(music).play(roll).finish() == []


def test_a_delay_that_opposes_the_bass_is_not_out_of_phase():
    music = tracks()[0][: 25 * RATE]
    heavy = music / 2 + np.sin(2 * np.pi * 42 * np.arange(len(music))[:, None] / RATE) / 3
    delayed = np.c_[heavy[:, 0], np.roll(heavy[:, 1], RATE * 12 // 1000)]
    assert booth().play(delayed).kinds == []
    assert booth().play(heavy * [1, -1]).kinds == ["out_of_phase"]


def test_a_beat_matched_set_of_loops_is_not_stuck():
    master = SimulatedSet(Scenario(rate=8000, seed=3, incidents=False)).render(
        1040 * 8000, 180 * 8000
    )
    assert "stuck" not in [
        alert.kind for alert in Listener(8000).play(master[:, :2].copy()).finish()
    ]


def test_one_riser_after_another_is_no_noise():
    level = 10 ** (np.arange(30 * RATE)[:, None] / RATE % 10 / 10 - 2)
    risers = np.random.default_rng(0).standard_normal((30 * RATE, 2)) * level
    assert booth().play(risers).kinds == []


def test_two_tempos_that_are_one_percent_apart_are_a_double_play():
    one = tracks()[0][: 130 * RATE]
    other = tracks()[1][(np.arange(len(one)) * (128 * 1.01 / 120)).astype(int)]
    assert booth().play((one + other) / 2).kinds == ["double_play"]


def test_notes_with_a_quick_release_are_no_dropouts():
    into_bar_s = np.arange(40 * RATE)[:, None] / RATE % 2
    release = np.clip((1.8 - into_bar_s) / 0.03, 0, 1) ** 3
    assert booth().play(tracks()[0][: 40 * RATE] * release).finish().kinds == []


def test_a_wall_of_sound_whose_notes_move_is_no_noise():
    random = np.random.default_rng(0)
    spectra = np.fft.rfft(random.standard_normal((200, RATE // 8))) * np.repeat(
        random.uniform(0.2, 1, (200, 91)), 11, axis=1
    )
    wall = np.fft.irfft(spectra).reshape(-1, 1).repeat(2, axis=1) / 10
    assert booth().play(wall).finish().kinds == []


def test_quiet_music_on_a_dc_offset_is_not_stuck():
    assert booth().play(tracks()[0][: 30 * RATE] / 4 + 0.5).finish().kinds == []


def test_lost_audio_is_no_recovery_and_no_dropout():
    noise = planted("dark noise")[: 60 * RATE]
    heard = booth().play(noise).lose(20).play(noise[-5 * RATE :]).finish()
    assert [(alert.kind, alert.active) for alert in heard.alerts] == [
        ("noise", True),
        ("audio_lost", False),
    ]
    choppy = booth()
    for second in np.split(tracks()[0][: 40 * RATE], 20):
        choppy.play(second).lose(0.2)
    assert choppy.finish().kinds == []


def test_planned_silence_excuses_hum_and_silence_ends_it():
    hum = planted("50 Hz hum at -36 dBFS")[30 * RATE : 60 * RATE]
    assert booth().plan(30).play(hum).finish().kinds == []
    noise, silence = booth().play(hum, hum * 0).finish().alerts
    assert (noise.kind, noise.detail, noise.end_s) == ("noise", "mains hum", 30)
    assert (silence.kind, silence.active) == ("silence", True)


def test_a_level_far_over_the_sets_is_minor():
    music = tracks()[0]
    (alert,) = booth().play(music[: 60 * RATE] * gain(-16), music[60 * RATE : 130 * RATE]).alerts
    assert (alert.kind, alert.severity, alert.start_s) == ("level", "minor", 60)
    assert "dB over" in alert.detail


def test_a_quiet_start_does_not_stay_the_sets_level():
    music = tracks()[0]
    assert booth().play(music[: 30 * RATE] * gain(-16), music[30 * RATE : 100 * RATE]).alerts == []
    (alert,) = booth().play(music[: 60 * RATE] * gain(-16), music[60 * RATE :]).alerts
    assert alert.end_s == 360


@given(st.lists(st.integers(1, 4), max_size=30))
def test_a_tail_keeps_the_latest_values_in_fixed_memory(counts):
    tail, total = Tail(1, kept=10, slack=4), 0
    for count in counts:
        tail.extend(count)[:] = np.arange(total, total + count)
        total += count
        assert tail.values.tolist() == [list(range(total))[-10:]]
