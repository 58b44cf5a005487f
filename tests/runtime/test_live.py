"""Real PortAudio and RtMidi on a JACK server, while all goes well."""

import time

import numpy as np
import pytest

from monitor.model.errors import InputError
from monitor.model.events import Port
from monitor.sources.live import LiveSource
from tests.rig import Rig
from tests.runtime.listening import Listening, child, live_config, numbered

pytestmark = pytest.mark.live


@pytest.fixture
def rig():
    with Rig() as rig:
        yield rig


@pytest.mark.parametrize("rate", [44_100, 192_000])
def test_the_chosen_channels_arrive_sample_for_sample(rate):
    played = numbered(channels=4, frames=1 << 16)
    with Rig(rate, period=2048) as rig:
        rig.player("deck", played)
        with Listening("DECK", channels=(4, 2)) as live:
            live.hear(0.4)
    frames = (int(live.audio[0, 0]) - 1 + np.arange(live.heard)) % len(played)
    assert live.source.rate == rate
    assert np.array_equal(live.audio, played[frames][:, [3, 1]])
    assert all(block.flags.c_contiguous and block.flags.writeable for block in live.of(np.ndarray))


@pytest.mark.parametrize("moves", [0, 200])
def test_audio_can_be_seen_before_its_batch_and_comes_at_once_if_it_is_urgent(moves):
    with Rig(period=512) as rig:
        player = rig.player("deck", numbered(), midi=["jog"])
        with Listening(ports=["jog"]) as live:
            live.hear(1)  # until the clock is steady
            player.send("jog", *[(0xB0, 7, 1)] * moves, per_second=100)
            counts = [len(live.of(np.ndarray))]
            for live.preview.urgent in False, True:
                live.hear(1)
                counts.append(len(live.of(np.ndarray)))
    seen = {frame: sample for frame, sample in live.preview.samples.items() if frame < live.heard}
    waiting, urgent = np.diff(counts)
    assert urgent > 2 * waiting
    assert len(seen) > 1.3 * urgent
    assert live.audio[list(seen), 0].tolist() == list(seen.values())
    assert np.all(np.diff(live.audio[:, 0]) == 1)


def test_bad_requests_are_refused_by_name_and_an_exact_name_gets_its_own_audio(rig):
    rig.player("my-deck", np.full((64, 4), 0.25))
    rig.player("deck", np.full((64, 2), 0.5))
    for config, words in [
        (live_config("eck"), 'several audio inputs: "my-deck", "deck"'),
        (live_config(channels=(2, 3)), "no channel 3; choose channels from 1 to 2"),
        (live_config(None), "no `device`"),
    ]:
        with pytest.raises(InputError, match=words):
            LiveSource(config)
    with pytest.raises(StopIteration):
        child("capture")
    with Listening("deck") as live:
        live.hear(0.1)
    assert np.all(live.audio == 0.5)


def test_a_server_at_another_rate_is_waited_for(rig):
    rig.player("deck", np.full((64, 2), 0.5))
    with Listening(sample_rate=44_100) as live:
        live.until_gap("is at 48000 Hz, and not at 44100")


def test_a_missing_portaudio_is_named(rig, tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match="apt install libportaudio2"):
        LiveSource(live_config())


def test_digital_silence_is_unbroken_audio_and_leaves_the_graph_alone(rig):
    player = rig.player("deck", numbered(frames=64), midi=["pads"], playing=False)
    with Listening(ports=["pads"]) as live:
        live.hear(0.3)
        changes = player.graph_changes
        live.hear(1.5)
        assert player.graph_changes == changes
    assert not live.audio.any()
    assert (live.gaps, live.health.dropped_frames, live.health.restarts) == ([], 0, 0)


def test_a_stall_of_the_caller_loses_no_audio_and_no_midi_at_5000_a_second(rig):
    player = rig.player("deck", numbered(), midi=["pads", "jog"])
    sent = [(0xB0, number >> 7, number & 127) for number in range(7500)]
    sysex = (0xF0, *[0x55] * 2000, 0xF7)
    with Listening(ports=["pads", "jog"]) as live:
        player.send("jog", *sent, per_second=5000)
        player.send("pads", [0xF8], [0xFE], sysex, [0x90, 1, 2], per_second=4)
        time.sleep(1.5)
        live.until(lambda: len(live.midi) >= len(sent) + 2)
        live.hear(0.1)
    assert [event.data for event in live.midi if event.port == "jog"] == sent
    assert [event.data for event in live.midi if event.port == "pads"] == [sysex, (0x90, 1, 2)]
    times = [event.t for event in live.midi]
    assert times == sorted(times)
    assert times[-1] - times[0] == pytest.approx(1.5, abs=0.2)
    assert np.all(np.diff(live.audio[:, 0]) == 1)
    assert (live.gaps, live.health.restarts, live.health.dropped_midi) == ([], 0, 0)


@pytest.mark.parametrize(
    ("port", "ai_has_control", "waits"),
    [("robot", True, True), ("robot", False, False), ("desk", True, False)],
)
def test_only_the_messages_of_an_ai_that_has_the_set_wait(port, ai_has_control, waits):
    sent = [(0xB0, 7, value) for value in range(20)]
    with Rig(period=512) as rig:
        player = rig.player("deck", numbered(), midi=["robot", "desk"])
        with Listening(ports=["desk"], ai_ports=["robot"]) as live:
            live.hear(2)  # until the clock is steady
            live.ai_has_control, counts = ai_has_control, set()
            player.send(port, *sent, per_second=15)
            live.until(lambda: counts.add(len(live.midi)) or len(live.midi) == len(sent))
    assert [event.data for event in live.midi] == sent
    assert (len(counts) < 0.75 * len(sent)) == waits


def test_midi_is_dated_to_the_audio_that_was_playing(rig):
    player = rig.player("deck", numbered(), midi=["pads"], playing=False)
    due = [0.1 + 0.047 * note for note in range(20)]
    with Listening(ports=["pads"]) as live:
        player.play([(seconds, "pads", [0x90, 1, 1]) for seconds in due])
        live.until(lambda: len(live.midi) == len(due))
    start = np.flatnonzero(live.audio[:, 0])[0] / rig.rate
    errors = [event.t - start - seconds for event, seconds in zip(live.midi, due, strict=True)]
    assert abs(np.median(errors)) < rig.period / rig.rate
    assert all(event.on_arrival for event in live.midi)


def test_a_silent_source_is_looked_at_more_often_as_its_end_makes_no_sound(rig):
    rig.player("deck", numbered(), playing=False)
    with Listening() as live:
        live.hear(3)
    assert np.median([len(block) for block in live.of(np.ndarray)[-4:]]) < 0.3 * rig.rate


def test_a_rebased_source_starts_from_zero_and_repeats_its_ports(rig):
    rig.player("deck", numbered(), midi=["pads"])
    with Listening(ports=["pads"]) as live:
        live.hear(0.5)
        last = live.audio[-1, 0]
        live.source.rebase()
        live.got.clear()
        live.hear(0.1)
        assert live.source.time_at(time.monotonic()) == pytest.approx(live.covered_s, abs=0.25)
    assert live.audio[0, 0] == last + 1
    assert live.of(Port) == [Port(t=0.0, port="pads", connected=True)]
