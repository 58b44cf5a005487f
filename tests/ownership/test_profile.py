import pytest

from monitor.model.errors import InputError
from monitor.model.events import Owner, OwnerDeclared
from monitor.model.ownership import ControlSpec, Kind
from monitor.model.taps import Tap
from monitor.ownership.profile import load_mapping, write_profile
from tests.needs import ROOT
from tests.ownership.booth import DJ, act, midi, play, stream, tap
from tests.ownership.test_gestures import noise
from tests.ownership.test_mixxx_mapping import load, mapping


def with_example(events):
    return play(events, mappings={DJ: load_mapping(ROOT / "configs/profile.toml")})


def test_a_profile_names_ignores_and_allows_for_jitter():
    quiet = [*tap(5, 84), *tap(6, 3, 0x9F), *stream(7, 0.1, 0, noise(40, 4))]
    (takeover,) = with_example([*quiet, *stream(30, 0.01, 31, range(30), 0xB6)]).takeovers
    assert (takeover.start_s, takeover.controls) == (30, ("crossfader",))


def test_a_motorised_platter_counts_only_under_a_hand():
    touch = [midi(30, 0x90, 54, 127), midi(45, 0x90, 54, 0)]
    night = with_example([*stream(5, 0.03, 34, [65] * 2000), *touch, act(50), act(56)])
    assert night.spans[1:] == [("human", "takeover", 30), ("ai", "handback", 56)]


def test_the_hand_back_button_returns_the_set_and_never_takes_it():
    night = with_example([*tap(10, 99), OwnerDeclared(t=30, owner=Owner.HUMAN), *tap(33, 99)])
    assert night.spans[1:] == [("human", "takeover", 30), ("ai", "handback", 33)]


def test_a_control_can_speak_for_the_ai():
    assert with_example([*tap(30), midi(50, 0xBE, 120, 1)]).spans[-1] == ("ai", "handback", 50)


def test_a_switch_counts_both_ways_and_a_named_button_at_once(tmp_path):
    text = '[[control]]\nmidi="cc 70"\nkind="switch"\n[[control]]\nmidi="cc 71"\nkind="button"'
    events = [midi(10, 0xB0, 70, 127), act(25), midi(30, 0xB0, 70, 0), act(45)]
    profile = load(tmp_path, text, name="mine.toml")
    assert play([*events, midi(50, 0xB0, 71, 1)], mappings={DJ: profile}).starts == [10, 30, 50]


def test_a_written_profile_corrects_its_mixxx_mapping(tmp_path):
    load(tmp_path, mapping(("[Channel1]", "pfl", "0x90", 1), ("[Channel1]", "volume", "0xB0", 2)))
    (tmp_path / "profiles").mkdir()
    odd = ControlSpec('a "knob"\n[x]', Tap.DECK2, mix=False, kind=Kind.ENCODER, jitter=0)
    path = tmp_path / "profiles/mine.toml"
    written = {"ch1 cc 2": ControlSpec(jitter=9), "ch1 nrpn 300": odd}
    write_profile(path, written, "Mine", tmp_path / "mine.midi.xml")
    controls = load_mapping(path).controls
    assert controls["ch1 cc 2"] == ControlSpec(
        "deck 1 volume", Tap.DECK1, True, Kind.FADER, None, 9
    )
    assert controls["ch1 nrpn 300"] == odd
    assert not controls["ch1 note 1"].mix


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[control]]\nmidi = "cc 1"\njiter = 3', "did you mean `jitter`"),
        ('[[control]]\nmidi = "fader"', "names no MIDI control"),
        ('[[control]]\nmidi = "cc 1"\ntouch = "ch1 note 1"', "motorised"),
        ('[[control]]\nmidi = "cc 1"\nkind = "motorised"\ntouch = "note 1"', "one control"),
        ('[[control]]\nmidi = "nrpn"', "narrow its ranges"),
        ("", "empty"),
        ('mixxx = "gone.midi.xml"', "gone.midi.xml: cannot be read"),
    ],
)
def test_a_bad_profile_is_explained(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, text, name="mine.toml")
