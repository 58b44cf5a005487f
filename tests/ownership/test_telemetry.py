import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.decks.telemetry import Telemetry
from monitor.model.events import Autopilot, LiveEvent, Midi, Track, Transport
from monitor.model.taps import Tap

A_MINOR = 22


def digits(*values):
    wholes = [round(value * 100_000) + 2**34 for value in values]
    return [whole >> shift & 127 for whole in wholes for shift in (28, 21, 14, 7, 0)]


def deck(number=1, playing=True, keylock=False, loads=1, key=A_MINOR, **changes):
    numbers = {"position": 10.3, "rate": 1, "bpm": 120, "before": 10.1, "after": 10.6, "pitch": 0}
    return [number, playing + 2 * keylock, loads, key, *digits(*(numbers | changes).values())]


def snapshot(*decks, auto_dj=False, simultaneous=True, t=5.0):
    body = [byte for one in decks for byte in one]
    return Midi("mixxx", (0xF0, 0x7D, 83, 87, 1, auto_dj + 2 * simultaneous, *body, 0xF7), t=t)


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def test_the_first_snapshot_reports_everything():
    events = Telemetry().read(snapshot(deck(), deck(2, position=-1.5, rate=1.04, keylock=True)))
    assert [event.on for event in only(Autopilot, events)] == [False]
    track = only(Track, events)[0]
    assert (track.bpm, track.key, track.same_track) == (120, "Am", False)
    assert track.first_beat_s == pytest.approx(0.1)
    one, two = only(Transport, events)
    assert (two.deck, two.position_s, two.rate, two.keylock) == (Tap.DECK2, -1.5, 1.04, True)
    assert one.snapshot == two.snapshot is not None
    assert {(event.t, event.on_arrival, event.source) for event in events} == {(5, True, "mixxx")}


def test_later_snapshots_report_only_playing_decks_and_changes():
    telemetry, stopped = Telemetry(), deck(2, playing=False)
    first = telemetry.read(snapshot(deck(), stopped))
    (moved,) = telemetry.read(snapshot(deck(position=99.7, before=99.6, after=100.1), stopped))
    assert moved.position_s == 99.7
    assert moved.snapshot != first[-1].snapshot
    claim, ejected = telemetry.read(snapshot(stopped, auto_dj=True))
    assert claim.on
    assert (ejected.deck, ejected.playing) == (Tap.DECK1, False)


def test_decks_that_were_not_read_at_one_instant_do_not_claim_so():
    events = Telemetry().read(snapshot(deck(), deck(2), simultaneous=False))
    assert [event.snapshot for event in only(Transport, events)] == [None, None]


def test_a_late_analysis_and_a_moved_grid_correct_the_track_but_a_load_replaces_it():
    telemetry = Telemetry()
    readings = [
        deck(key=0, bpm=0, before=0, after=0),
        deck(),
        deck(before=10.11, after=10.61),
        deck(before=10.2, after=10.6),
        deck(loads=2),
    ]
    tracks = [only(Track, telemetry.read(snapshot(reading)))[0] for reading in readings]
    assert [track.same_track for track in tracks] == [False, True, True, True, False]
    assert [track.bpm for track in tracks] == [None, 120, 120, pytest.approx(150), 120]
    assert tracks[2].first_beat_s == pytest.approx(0.11)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"rate": 1.12, "pitch": 12 * math.log2(1.12)}, "Am"),
        ({"rate": 1.12, "keylock": True}, "Am"),
        ({"rate": 1.12, "keylock": True, "pitch": 2}, "Bm"),
        ({"pitch": -1}, "G#m"),
    ],
)
def test_the_key_follows_the_key_controls_and_leaves_the_rate_to_the_transport(changes, key):
    assert only(Track, Telemetry().read(snapshot(deck(**changes))))[0].key == key


def test_the_last_tracks_key_does_not_stick_to_a_track_that_has_none():
    telemetry = Telemetry()
    telemetry.read(snapshot(deck(loads=2)))
    (track,) = only(Track, telemetry.read(snapshot(deck(loads=2, key=0))))
    assert (track.key, track.same_track) == (None, False)


def test_unwanted_decks_are_left_out():
    events = Telemetry([Tap.DECK2]).read(snapshot(deck(), deck(2)))
    assert {event.deck for event in events[1:]} == {Tap.DECK2}


def test_a_lost_port_withdraws_the_claim_and_its_return_renews_it():
    telemetry, message = Telemetry(), snapshot(deck(), auto_dj=True)
    telemetry.read(message)
    assert [(event.on, event.t) for event in telemetry.disconnected(9)] == [(False, 9)]
    assert telemetry.disconnected(10) == []
    assert [type(event) for event in telemetry.read(message)] == [Autopilot, Track, Transport]


def test_other_midi_is_ignored_and_broken_snapshots_are_counted():
    telemetry, whole = Telemetry(), snapshot(deck()).data
    for data in [(), (0xB0, 1, 2), (0xF0, 0x7D, 1, 2, 0xF7)]:
        assert telemetry.read(Midi("mixxx", data)) == []
    assert telemetry.malformed == 0
    broken = [whole[:length] for length in range(4, len(whole))]
    broken += [snapshot(deck(9)).data, snapshot(deck(rate=500)).data]
    for data in broken:
        assert telemetry.read(Midi("mixxx", data)) == []
    assert telemetry.malformed == len(broken)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(st.integers(0, 33), st.integers(0, 255), max_size=6))
def test_damaged_bytes_never_make_an_invalid_event(damage):
    events = Telemetry().read(snapshot([damage.get(at, byte) for at, byte in enumerate(deck())]))
    assert msgspec.json.decode(msgspec.json.encode(events), type=list[LiveEvent]) == events
