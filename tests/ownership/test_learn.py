from monitor.model.ownership import ControlMap, Kind
from monitor.ownership.profile import load_mapping, write_profile
from monitor.setup.learn import allow_for, identify, measure_chatter, prompts
from tests.ownership.booth import DJ, midi, play, stream, tap
from tests.ownership.test_gestures import bend, noise, nrpn, wide

ASK = {prompt.spec.name: prompt for prompt in prompts()}


def ordered(*bursts):
    return sorted((event for burst in bursts for event in burst), key=lambda event: event.t)


def kinds(name, *bursts, chatter=()):
    found = identify(ordered(*bursts), ASK[name], chatter)
    assert all(spec.name == name for spec in found.values())
    return {address: spec.kind for address, spec in found.items()}


def test_each_kind_of_control_is_identified():
    assert kinds("crossfader", stream(0, 0.01, 31, range(128))) == {"ch1 cc 31": "fader"}
    assert kinds("crossfader", bend(0, 0.01, range(0, 16_000, 500))) == {"ch1 bend": "fader"}
    assert kinds("crossfader", nrpn(0, 0.01, 9, range(0, 16_000, 500))) == {"ch1 nrpn 9": "fader"}
    assert kinds("deck 1 tempo", wide(0, 0.01, 0, range(0, 16_000, 37), lazy=True)) == {
        "ch1 cc 0": "fader",
        "ch1 cc 32": "fine",
    }
    assert kinds("deck 2 play", tap(0, 70, 0xB1)) == {"ch2 cc 70": "button"}
    assert kinds("hand-back", tap(0)) == {"ch1 note 11": "handback"}


def test_a_jog_wheel_is_told_from_its_touch_sensor():
    burst = tap(0, 54), stream(0, 0.01, 34, [65] * 9)
    assert kinds("deck 1 jog wheel", *burst) == {"ch1 cc 34": "encoder"}
    assert kinds("deck 1 jog touch", *burst) == {"ch1 note 54": "button"}


def test_chatter_is_not_mistaken_for_the_control():
    wobble = stream(0, 0.01, 7, noise(30, 5))
    chatter = measure_chatter(wobble, 2)
    assert kinds("crossfader", wobble, [midi(1, 0xF8)], chatter=chatter) == {}
    assert [*kinds("crossfader", wobble, stream(1, 0.01, 8, range(20)), chatter=chatter)] == [
        "ch1 cc 8"
    ]


def test_mild_chatter_needs_no_remedy():
    (chatter,) = measure_chatter(stream(0, 0.25, 7, [63, 64, 65, 64] * 10), 10)
    assert (chatter.control, chatter.per_s, chatter.spread) == ("ch1 cc 7", 4, 2)
    assert (chatter.misleading, chatter.remedy) == (False, None)


def test_a_learnt_profile_silences_the_chatter_and_still_sees_a_hand(tmp_path):
    idle = ordered(
        stream(5, 0.05, 7, noise(30, 5)),
        stream(5, 0.02, 8, noise(127, 1, 500)),
        stream(5, 0.02, 34, noise(67, 1, 500)),
        stream(5, 0.02, 35, [63, 63, 63, 65, 65, 65] * 80),
        stream(5, 1, 100, [127] * 10, 0x90),
    )
    chatter = measure_chatter(idle, 10)
    assert [one.misleading for one in chatter] == [True] * 5
    assert identify(idle, ASK["deck 1 jog wheel"], chatter) == {}
    backspin = stream(16, 0.02, 34, [60] * 20)
    controls = identify(idle + backspin, ASK["deck 1 jog wheel"], chatter)
    controls |= identify(ordered(idle, tap(6, 54)), ASK["deck 1 jog touch"], chatter)
    write_profile(tmp_path / "mine.toml", allow_for(controls, chatter))
    profile = load_mapping(tmp_path / "mine.toml")
    platter = profile.controls["ch1 cc 34"]
    assert (platter.kind, platter.touch) == (Kind.MOTORISED, "ch1 note 54")
    assert profile.controls["ch1 cc 8"].kind is Kind.FADER
    assert not any(one.misleading for one in measure_chatter(idle, 10, profile))
    sweep = stream(30, 0.01, 7, range(36, 70))
    assert play(idle + sweep, mappings={DJ: profile}).starts == [30]
    assert play(idle + sweep, mappings={DJ: ControlMap()}).starts[0] < 6
