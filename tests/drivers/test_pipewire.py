"""PipeWire stands in for JACK, but shows each change to its graph only some time later."""

import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from drivers.child import wait_for
from drivers.midi import MidiInputs, PortState
from drivers.soundcard import Audio, Missing, SoundCard, list_devices
from tests import needs
from tests.rig import Player, wait_until

pytestmark = pytest.mark.live

LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], np.float32)


@pytest.fixture
def booth(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("pw")  # short, as a socket's path must be
    libraries = subprocess.check_output(
        [needs.program("pw-jack"), "printenv", "LD_LIBRARY_PATH"], text=True
    )
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.setenv("PIPEWIRE_RUNTIME_DIR", str(folder))
    for bus in ("SESSION", "SYSTEM"):
        monkeypatch.setenv(f"DBUS_{bus}_BUS_ADDRESS", f"unix:path={folder}/no-bus")
    with subprocess.Popen([needs.program("pipewire")], stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(Path(folder, "pipewire-0").exists, "PipeWire to start")
            with monkeypatch.context() as prefixed:
                prefixed.setenv("LD_LIBRARY_PATH", libraries.strip())
                player = Player(folder, "booth (A)")
            player.load(np.tile(LEVELS, (100, 1)))
            player.plug("hands")
            player.plug("robot")
            player.play()
            yield player
            player.quit()
        finally:
            server.kill()


def listen(card, midi, enough):
    news = []

    def heard():
        wait_for([card.child, midi.child], 0.05)
        news.extend([*card.read(), *midi.read()])
        return enough(news)

    wait_until(heard, "the drivers", step=0)
    return news


def of(kind, news):
    return [each for each in news if isinstance(each, kind)]


def drivers():
    return closing(SoundCard("booth", [5, 6, 1])), closing(MidiInputs(["hands", "robot"]))


def has_started(news):
    return len(of(Audio, news)) >= 12 and len(of(PortState, news)) >= 2


def test_no_start_reports_a_loss(booth):
    for _ in range(12):
        audio, ports = drivers()
        with audio as card, ports as midi:
            news = listen(card, midi, has_started)
        assert of(Missing, news) == []
        assert [state.reason for state in of(PortState, news)] == [None, None]
        frame = np.frombuffer(of(Audio, news)[-1].samples, np.float32)[-3:]
        assert list(frame) == list(LEVELS[[4, 5, 0]])


def test_a_program_is_listed_with_no_prefix(booth):
    [device] = [device for device in list_devices().devices if device.name == "booth (A)"]
    assert device.input_channels == len(device.ports) == 6


def test_a_source_that_quits_is_a_loss_and_no_silence(booth):
    audio, ports = drivers()
    with audio as card, ports as midi:
        listen(card, midi, has_started)
        booth.quit()
        news = listen(card, midi, lambda news: of(Missing, news) and len(of(PortState, news)) == 2)
    assert "has quit" in of(Missing, news)[0].reason
    assert not any(state.connected for state in of(PortState, news))
