import numpy as np
import pytest

from tests.setup.booths import RATE, alarms, checked, hiss, mixxx, taps, track, verdicts


def tone(hz, dbfs, seconds=3):
    wave = 10 ** (dbfs / 20) * np.sin(2 * np.pi * hz * np.arange(seconds * RATE) / RATE)
    return np.column_stack([wave, wave])


@pytest.mark.parametrize(
    ("idle", "status"),
    [
        (lambda: hiss(-70, 3), "ok"),
        (lambda: tone(50, -50), "ok"),
        (lambda: 0 * hiss(0, 3), "ok"),
        (lambda: hiss(-52, 3), "warning"),
        (lambda: hiss(-45, 3), "fault"),
        (lambda: tone(60, -30), "fault"),
        (lambda: tone(440, -30), "warning"),
    ],
    ids=["hiss", "faint hum", "zeros", "near", "loud hiss", "loud hum", "a held note"],
)
def test_a_noise_floor_that_would_mask_silence_is_reported(idle, status):
    assert verdicts(checked(idle()), "noise_floor") == {"master": status}


def test_the_suggested_threshold_clears_the_noise():
    noise = hiss(-45, 3)
    (fault,) = [each for each in checked(noise).findings if each.status == "fault"]
    assert "never fire" in fault.text
    below_lufs = int(fault.advice.split("below_lufs = ")[1].split()[0])
    assert alarms(checked(noise, silence={"below_lufs": below_lufs})) == []


def test_levels_are_the_meter_s():
    master = checked(tone(997, -23)).taps["master"]
    assert (master.peak_dbfs, master.loudness_lufs) == (-23, -23)


def test_music_hides_the_noise_floor_and_a_pause_shows_it():
    music = track("aba_titanion_ttn1")
    playing = checked(music + hiss(-70))
    assert playing.taps["master"].noise_floor_lufs is None
    assert verdicts(playing, "noise_floor") == {"master": "cannot_tell"}
    paused = checked(np.vstack([music[: 3 * RATE], 0 * music[: 2 * RATE]]) + hiss(-70))
    at_rest = checked(hiss(-70)).taps["master"].loudness_lufs
    assert paused.taps["master"].noise_floor_lufs == pytest.approx(at_rest, abs=0.5)


def test_a_dead_channel_is_found_sooner_than_its_alert_would_be():
    music = track("aba_titanion_ttn1")[: 2 * RATE]
    assert alarms(checked(music * [1, 0])) == [("dead_channel", "master", "fault")]


def test_an_overload_is_a_fault_of_its_tap_alone():
    assert alarms(checked(mixxx(86))) == [("overload", "master", "fault")]


def test_decks_stand_in_for_a_master_that_is_not_tapped():
    music = track("aba_titanion_ttn1")
    checkup = checked(music, taps={"deck1": taps()["deck1"] | {"channels": [1, 2]}})
    assert checkup.taps["master"].channels == ()
    assert checkup.taps["master"].peak_dbfs == checkup.taps["deck1"].peak_dbfs


def test_music_of_even_loudness_is_not_taken_for_noise():
    checkup = checked(track("aba_a7xpg_bgm1", 36) / 4)
    assert (checkup.taps["master"].noise_floor_lufs, alarms(checkup)) == (None, [])
