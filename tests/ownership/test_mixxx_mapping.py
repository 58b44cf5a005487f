from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.errors import InputError
from monitor.model.ownership import ControlMap
from monitor.ownership.mixxx_mapping import read_binding
from monitor.ownership.profile import load_mapping
from tests.needs import missing, shared
from tests.ownership.booth import DJ, play, stream, tap

DEBIAN = Path("/usr/share/mixxx/controllers")


def mapping(*controls, prologue=""):
    body = "".join(
        f"<control><group>{group}</group><key>{key}</key><status>{status}</status>"
        f"<midino>{number}</midino><options><normal/></options></control>\n"
        for group, key, status, number in controls
    )
    controller = f"<controller><controls>{body}</controls></controller>"
    return f"{prologue}<MixxxMIDIPreset>{controller}</MixxxMIDIPreset>"


def load(folder, text, encoding="utf-8", name="mine.midi.xml"):
    (folder / name).write_bytes(text.encode(encoding))
    return load_mapping(folder / name)


def test_every_mapping_that_mixxx_ships_loads():
    paths = sorted(DEBIAN.glob("*.midi.xml")) or missing("needs the mixxx-data package")
    maps = [load_mapping(path) for path in [*paths, *shared("mappings").glob("*.xml")]]
    specs = [spec for one in maps for spec in one.controls.values()]
    assert sum(not one.controls for one in maps) <= 5
    assert sum(spec.name is not None for spec in specs) > 0.8 * len(specs)


def test_a_real_mapping_names_what_was_touched_and_leaves_out_cueing():
    controls = load_mapping(shared("mappings/Pioneer-DDJ-400.midi.xml"))
    assert msgspec.json.decode(msgspec.json.encode(controls), type=ControlMap) == controls
    cueing = [*tap(5, 0x54), *tap(6, 0x3F), *stream(7, 0.1, 0x40, [1] * 9, 0xB6)]
    mixing = [*stream(30, 0.01, 0x0F, range(20), 0xB1), *stream(31, 0.2, 0x22, [65] * 3)]
    (takeover,) = play(cueing + mixing, mappings={DJ: controls}).takeovers
    assert (takeover.start_s, takeover.unknown_controls) == (30, False)
    assert takeover.controls == ("deck 2 low EQ", "deck 1 jog wheel")
    assert takeover.decks == ("deck1", "deck2")


@pytest.mark.parametrize(
    ("group", "key", "name", "mix"),
    [
        ("[EqualizerRack1_[Channel2]_Effect1]", "parameter1", "deck 2 low EQ", True),
        ("[Channel1]", "filterHigh", "deck 1 high EQ", True),
        ("[QuickEffectRack1_[Channel3]]", "super1", "deck 3 filter", True),
        ("[Channel1]", "cue_default", "deck 1 cue", True),
        ("[Channel1]", "cue_preview", "deck 1 cue", True),
        ("[Channel1]", "LoadSelectedTrack", "deck 1 load", True),
        ("[Playlist]", "LoadSelectedIntoFirstStopped", "load", True),
        ("[Channel1]", "pfl", "deck 1 headphones", False),
        ("[Master]", "headMix", "headphones", False),
        ("[Library]", "MoveVertical", "library", False),
        ("[PreviewDeck1]", "play", "preview", False),
        ("[Channel2]", "Library9000.deck[1].playButton.input", "deck 2 play", True),
        ("[Channel2]", "Box.headphoneCueButton", "deck 2 headphones", False),
        ("[Channel1]", "Box.leftDeck.shiftButton.input", "deck 1 shift", False),
        ("[Channel1]", "Box.onPitchShiftUpButton", "deck 1 pitch", True),
        ("[Channel1]", "Box.toggleSamplerMode", "deck 1 mode", False),
        ("[Channel1]", "Box.slipModeButton", "deck 1 slip", True),
        ("[Channel2]", "Box.deckFaderMSB", "deck 2 volume", True),
        ("[Library]", "Box.setBeatgrid", "beatgrid", True),
        ("[Master]", "Box.selectKnob", "library", False),
        ("[Channel1]", "Box.FXSelectKnob", "deck 1 effects", True),
        ("[Master]", "Box.knob7", None, True),
    ],
)
def test_a_binding_is_judged_by_its_group_and_its_words(group, key, name, mix):
    binding = read_binding(group, key, {"script-binding"} if "." in key else set())
    assert (binding.name, binding.mix) == (name, mix)


def test_a_description_can_mark_cueing_but_never_overrules_the_key():
    script = {"script-binding"}
    assert not read_binding("", "Box.input", script, "Channel 1: PFL").mix
    assert read_binding("", "Box.crossfader", script, "beside the headphones").mix


@pytest.mark.parametrize(("key", "kind"), [("Box.play", "button"), ("Box.hotcueDial", None)])
def test_a_scripted_button_is_known_for_one_unless_its_name_says_otherwise(key, kind):
    assert read_binding("[Channel1]", key, {"script-binding"}).kind == kind


def test_a_control_with_any_mix_function_is_a_mix_control(tmp_path):
    text = mapping(("[Channel1]", "pfl", "0x90", "0x01"), ("[Channel1]", "play", "0x80", "1"))
    spec = load(tmp_path, text).controls["ch1 note 1"]
    assert (spec.name, spec.mix) == ("deck 1 play", True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_mapping_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = mapping(("[Master]", "crossfader", "0xB0", "0x1F"))
    saved = text.replace("\n", "\r\n").replace("control>", "Control>").replace("0xB0", " 0XB0 ")
    assert load(tmp_path, saved, encoding) == load(tmp_path, text)
    assert "ch1 cc 31" in load(tmp_path, text).controls


def test_short_entities_are_expanded(tmp_path):
    prologue = '<!DOCTYPE x [<!ENTITY on "0x94">]>'
    text = mapping(("[Channel1]", "play", "&on;", 1), prologue=prologue)
    assert [*load(tmp_path, text).controls] == ["ch5 note 1"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.midi.xml", "", "not valid XML"),
        ("a.midi.xml", mapping()[:-5], "not valid XML"),
        ("a.xml", "<DJ_PLAYLISTS/>", "not a Mixxx mapping"),
        ("a.hid.xml", mapping(), "HID"),
        ("a.js", "var a;", "not a mapping"),
        ("a.xml", mapping(("[Master]", "gain", "", 1)), "status"),
        ("a.xml", '<!DOCTYPE x [<!ENTITY a "a"><!ENTITY b "&a;&a;">]><x>&b;</x>', "entity"),
        ("a.xml", '<!DOCTYPE x [<!ENTITY a SYSTEM "other.txt">]><x>&a;</x>', "entity"),
        pytest.param("a.xml", " " * (9 << 20), "8 MB", id="huge"),
    ],
)
def test_a_file_that_is_no_mapping_is_named_with_the_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path, text, name=name)


WORDS = st.text("[]Channel0159_.xB- <&", max_size=12) | st.sampled_from(["0xB0", "0x90", "300"])


@given(st.lists(st.tuples(WORDS, WORDS, WORDS, WORDS), max_size=4))
def test_any_mapping_loads_or_is_refused(tmp_path_factory, controls):
    try:
        loaded = load(tmp_path_factory.getbasetemp(), mapping(*controls))
    except InputError as error:
        assert "mine.midi.xml" in str(error)
    else:
        assert len(loaded.controls) <= len(controls)
