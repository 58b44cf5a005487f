"""The real libasound, with plug-ins for cards. tests/system has the kernel's side."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.alsa import input_name, select_channels
from drivers.child import wait_for
from drivers.soundcard import Missing, Opened, SoundCard, list_devices
from tests import needs
from tests.rig import wait_until

BINDINGS = " ".join(f"{n} {{ slave only channel {n} }}" for n in range(12))
# Twelve channels of integers at 48 kHz, and nothing else.
ASOUNDRC = f"""
pcm.twelve {{ type multi slaves.only {{ pcm null channels 12 }} bindings {{ {BINDINGS} }} }}
pcm.mixer {{ type linear slave {{ pcm twelve format S32_LE }} }}
"""


@pytest.fixture
def mixer(tmp_path, monkeypatch):
    needs.library("asound")
    needs.library("portaudio")
    (tmp_path / ".asoundrc").write_text(ASOUNDRC)
    monkeypatch.setenv("HOME", str(tmp_path))


def first_news(*request):
    with closing(SoundCard(*request)) as card:
        return wait_until(lambda: wait_for([card.child], 0.05) or card.read(), "news", step=0)[0]


def test_a_card_with_only_twelve_channels_of_integers_gives_six(mixer):
    opened = first_news("mixer", [1, 2, 3, 4, 5, 6], 48_000)
    assert isinstance(opened, Opened)
    assert (opened.device.input_channels, opened.rate) == (12, 48_000)
    refused = first_news("mixer", [13])
    assert refused.misconfigured
    assert "choose channels from 1 to 12" in refused.reason


def test_a_portaudio_that_will_not_start_hides_no_alsa_input(mixer, tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise Exception('PulseAudio: no server')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    found = list_devices()
    assert "mixer" in [device.name for device in found.devices]
    assert "pipewire-pulse" in found.problem
    missing = first_news("Mixxx", [1])
    assert isinstance(missing, Missing)
    assert not missing.misconfigured


@given(st.lists(st.integers(1, 6), min_size=1, max_size=6), st.integers(1, 20))
def test_channels_come_in_the_order_asked_for(channels, frames):
    audio = np.arange(frames * 6, dtype=np.float32).reshape(frames, 6)
    chosen = select_channels(bytearray(audio.tobytes()), 6, channels)
    assert chosen == audio[:, np.array(channels) - 1].tobytes()


@pytest.mark.parametrize(
    ("card", "pcm", "name"),
    [
        ("Loopback", "Loopback PCM", "Loopback: PCM"),
        ("DDJ-400", "USB Audio", "DDJ-400: USB Audio"),
        ("Scarlett 2i2 USB", "USB Audio", "Scarlett 2i2 USB: Audio"),
        ("USB Audio CODEC", "USB Audio", "USB Audio CODEC: -"),
    ],
)
def test_cards_have_the_names_that_portaudio_gives_them(card, pcm, name):
    assert input_name(card, pcm) == name
