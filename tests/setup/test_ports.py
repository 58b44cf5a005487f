from pathlib import Path

import pytest

from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.model.events import Midi, Port
from monitor.model.ownership import ControlMap, ControlSpec
from monitor.setup.interview import matching_mapping
from monitor.setup.ports import is_restless, judge_mappings, judge_ports, was_swept
from monitor.setup.probes import stable_names

WOBBLE = [63, 64, 65, 64] * 20
WANDER = [30, 33, 37, 41, 38, 34] * 15


def moves(values, number=7, port="dj"):
    return [
        Midi(t=0.5 + 0.04 * index, port=port, data=(0xB0, number, value))
        for index, value in enumerate(values)
    ]


def judged(messages, controls=None, **port):
    ports = [{"port": "dj", "role": "human"} | port, {"port": "ai", "role": "ai"}]
    config = convert({"midi": ports}, Config)
    mappings = {"dj": ControlMap(controls=controls)} if controls else {}
    plugged = [Port(port=name, connected=True) for name in ("dj", "ai")]
    events = plugged + sorted(messages, key=lambda message: message.t)
    found = [*judge_ports(events, 6, config, mappings), *judge_mappings(config, mappings)]
    return {each.topic: each.status for each in found if each.subject == "dj"}


def test_chatter_is_a_fault_only_if_the_daemon_would_count_it():
    assert judged(moves(WOBBLE))["chatter"] == "ok"
    assert judged(moves(WANDER))["chatter"] == "fault"
    assert judged(moves(WANDER), {"ch1 cc 7": ControlSpec(jitter=14)})["chatter"] == "ok"
    assert judged(moves(WANDER), **{"except": {"ignore": ["cc 7"]}})["chatter"] == "ok"
    assert judged(moves(WANDER, port="ai") + moves(WANDER))["chatter"] == "ok"  # an echo


def test_a_hand_on_a_fader_is_not_called_chatter():
    assert judged(moves(range(127, 0, -1)))["chatter"] == "cannot_tell"


def test_a_controller_with_no_mapping_is_warned_of():
    assert judged([])["mapping"] == "warning"
    assert judged([], {"ch1 cc 7": ControlSpec("volume")})["mapping"] == "ok"


def test_a_low_byte_that_spins_under_a_resting_fader_is_no_travel():
    noisy = moves([40, 41] * 20) + moves([*range(0, 128, 9)] * 3, number=39)
    assert not was_swept(noisy)
    assert not is_restless(noisy)
    assert was_swept(moves(range(0, 128, 9), number=39))


def test_a_slow_fade_is_restless_and_a_wandering_pot_is_not():
    assert is_restless(moves(range(40, 48)))
    assert not is_restless(moves(WANDER))


@pytest.mark.parametrize(
    ("port", "mapping"),
    [
        ("DDJ-400:DDJ-400 MIDI 1", "Pioneer-DDJ-400"),
        ("PIONEER DDJ-SB2", "Pioneer-DDJ-SB2"),
        ("DDJ-SB", "Pioneer-DDJ-SB"),
        ("Mixtrack Pro FX MIDI 1", "Numark Mixtrack Pro FX"),
        ("XONE:K2", "Allen and Heath Xone K2"),
        ("DDJ-FLX4", None),
        ("Some Other 400 mk2", None),
    ],
)
def test_the_mapping_that_is_offered_is_the_model_s_own(port, mapping):
    names = ["Pioneer-DDJ-400", "Pioneer-DDJ-SB", "Pioneer-DDJ-SB2", "Numark Mixtrack Pro"]
    names += ["Numark Mixtrack Pro FX", "Allen and Heath Xone K2", "Hercules DJ Console Mk2"]
    found = matching_mapping(port, [Path(f"{name}.midi.xml") for name in names])
    assert found == (mapping and Path(f"{mapping}.midi.xml"))


def test_names_lose_their_plug_numbers_unless_only_those_tell_them_apart():
    cards = ["Scarlett 2i2: USB Audio (hw:1,0)", "Loopback: PCM (hw:2,0)", "Loopback: PCM (hw:2,1)"]
    assert stable_names(cards) == ["Scarlett 2i2: USB Audio", *cards[1:]]
    ports = ["DJM:DJM MIDI 1 24:0", "DJM:DJM MIDI 10 24:9"]
    assert stable_names(ports) == ["DJM:DJM MIDI 1", "DJM:DJM MIDI 10"]
