"""Whom a message speaks for: ports, exceptions on a shared bus, and OSC."""

import pytest

from monitor.model.events import Osc, Port
from monitor.ownership.ports import match_port
from tests.ownership.booth import AI, DJ, OPENING, PORTS, configured, midi, play, stream, tap

WATCHING = OPENING[:1]


def osc(t, address, *args, port="osc"):
    return Osc(t=t, port=port, address=address, args=args)


def bus(**exceptions):
    return configured(midi=[PORTS[0] | {"except": exceptions}, PORTS[1]])


def acts(event, config=None):
    return play([event], config, opening=WATCHING).spans[-1][0] == "ai"


@pytest.mark.parametrize("data", [(0xB0, 32, 0), (0xB0, 123, 0), (0x80, 1, 0), (0xC0, 1), (0xFA,)])
def test_any_message_on_an_ai_port_is_an_action(data):
    assert acts(midi(5, *data, port=AI))


@pytest.mark.parametrize("data", [(0xF0, 1, 2, 0xF7), (0xF8,), (0xFE,), (0xF1, 3), (0xB0, 1)])
def test_sysex_clock_and_broken_bytes_are_not(data):
    assert not acts(midi(5, *data, port=AI))


def test_sysex_is_an_action_if_the_config_says_so():
    assert acts(midi(5, 0xF0, 1, 0xF7, port=AI), bus(ai=["SysEx"]))


def test_the_narrowest_exception_wins():
    config = bus(ignore=["cc 20-27"], ai=["ch2 cc 0x15"])
    sent = [(0xB0, 21), (0xB1, 21), (0xB1, 22), (0xB0, 28)]
    assert [acts(midi(5, *head, 1, port=AI), config) for head in sent] == [False, True, False, True]


def test_one_bus_can_carry_both_the_ai_and_the_human():
    config = configured(midi=[PORTS[0] | {"except": {"human": ["ch2"]}}])
    night = play(stream(30, 0.01, 7, range(20), 0xB1, AI), config)
    assert night.starts == [30]
    assert night.metric.evidence == "measured"


def test_a_telemetry_port_never_acts():
    config = configured(midi=[{"port": AI, "role": "telemetry"}])
    assert not acts(midi(5, 0xB0, 1, 1, port=AI), config)


@pytest.mark.parametrize(
    ("exceptions", "message"),
    [
        ({"ignore": ["knob 3"]}, "names no MIDI control"),
        ({"ignore": ["ch17"]}, "from 1 to 16"),
        ({"ignore": ["cc 30-20"]}, "from 0 to 127"),
        ({"ignore": ["nrpn 3"]}, "whole channel"),
        ({"ignore": ["cc 1"], "human": ["cc 1"]}, "two roles"),
    ],
)
def test_a_bad_exception_is_explained(exceptions, message):
    with pytest.raises(ValueError, match=message):
        bus(**exceptions)


def test_ports_are_matched_by_name_and_never_guessed():
    config = configured(midi=[{"port": "DDJ", "role": "ai"}, PORTS[1]], osc=[{"role": "ai"}])
    assert match_port(config, "ddj").port == "DDJ"
    assert match_port(config, "Pioneer ddj-400 MIDI 1").port == DJ
    assert match_port(config, "TouchOSC Bridge") is None
    night = play([midi(5, 0x90, 1, 127, port="stranger")])
    assert (night.starts, night.control.snapshot(120).unknown_port_events) == ([], 1)


def test_osc_from_the_ai_is_an_action_unless_excepted():
    exceptions = {"ignore": ["/deck/*"], "ai": ["/deck/*/play"]}
    config = configured(osc=[{"role": "ai", "except": exceptions}])
    assert acts(osc(5, "/crossfader", 0.5), config)
    assert acts(osc(5, "/deck/1/play"), config)
    assert not any(acts(osc(5, address), config) for address in ("/deck/1/vu", "/ping", ""))


@pytest.mark.parametrize(
    ("events", "starts"),
    [
        ([osc(30, "/deck/1/play", 1.0), osc(30.1, "/deck/1/play", 0.0)], [30]),
        ([osc(30, "/deck/1/play", True)], [30]),
        ([osc(30, "/deck/1/play")], [30]),
        ([osc(30, "/deck/1/load", "next.flac")], [30]),
        ([osc(30 + i / 50, "/crossfader", 0.3 + i / 100) for i in range(20)], [30]),
        ([osc(30 + i / 50, "/volume", 40 + i) for i in range(20)], [30]),
        ([osc(30, "/deck/1/play", 0.0)], []),
        ([osc(30 + i, "/crossfader", 0.5 + i % 2 / 100) for i in range(20)], []),
        ([osc(30 + i, "/eq", i % 2, 0.2 + i % 2 / 2) for i in range(20)], []),
        ([osc(30 + i / 1000, f"/fader/{i}", i % 5 / 4) for i in range(20)], []),
        ([osc(30, "/x", float("nan")), osc(31, "")], []),
    ],
)
def test_osc_from_a_human_follows_the_gesture_rules(events, starts):
    assert play(events, configured(osc=[{"role": "human"}])).starts == starts


def test_an_osc_echo_is_no_gesture():
    config = configured(osc=[{"role": "ai"}, {"role": "human", "port": "tablet"}])
    events = [Port(t=0, port="tablet", connected=True), osc(30, "/play", 1.0)]
    assert play([*events, osc(30.01, "/play", 1.0, port="tablet"), *tap(50)], config).starts == [50]
