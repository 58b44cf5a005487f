"""The three commands against a JACK server."""

import json
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import numpy as np
import pytest

from monitor.model.config_file import load_config
from monitor.ownership.profile import load_mapping
from tests import needs
from tests.daemon import Daemon, free_port, setwatch
from tests.rig import Rig, wait_until
from tests.setup.booths import taps, track
from tests.setup.terminal import Terminal

pytestmark = pytest.mark.live

CARD = 'Booth "A"'
WANDER = [30, 33, 37, 41, 38, 34]
SWEEP = [*range(0, 128, 4)]


def control(number, values):
    return [(0xB0, number, value) for value in values]


def keep_sending(player, port, number, values, per_second=25):
    player.send(
        port, *control(number, islice(cycle(values), 90 * per_second)), per_second=per_second
    )


@pytest.fixture(scope="module")
def rig():
    one, two = track("lmms_Momo64-esp", 60, 4), track("aba_titanion_ttn1", 20, 4)
    with Rig() as rig:
        rig.player(CARD, np.hstack([one + two / 5, one, two]))
        yield rig


@pytest.fixture
def midi_client(rig):
    player = rig.player("desk", midi=["ai", "lights", "DDJ-400"])
    yield player
    player.quit()


def check(config, seconds, status):
    done = setwatch("check", "-c", config, "--seconds", seconds, "--json", status=status)
    checkup = json.loads(done.stdout)
    return checkup, {(f["topic"], f["subject"]): f["status"] for f in checkup["findings"]}


def test_check_says_what_comes_to_each_osc_port(rig, tmp_path):
    packets = {"ai": b"/fade\0\0\0,\0\0\0", "hands": b"/play\0\0\0,\0\0\0", "junk": b"?"}
    numbers = {name: free_port(socket.SOCK_DGRAM) for name in (*packets, "quiet", "taken")}
    osc = [
        {"port": name, "listen": f"127.0.0.1:{n}", "role": "human" if name == "hands" else "ai"}
        for name, n in numbers.items()
    ]
    config = Daemon(tmp_path, {"audio": {"device": CARD}, "osc": osc}).config_file
    with socket.socket(type=socket.SOCK_DGRAM) as sender, ThreadPoolExecutor() as pool:
        sender.bind(("127.0.0.1", numbers["taken"]))
        checking = pool.submit(check, config, 2.5, status=0)
        while not checking.done():
            for name, packet in packets.items():
                sender.sendto(packet, ("127.0.0.1", numbers[name]))
            time.sleep(0.3)
    _, found = checking.result()
    statuses = [found["port", name] for name in numbers]
    assert statuses == ["ok", "ok", "warning", "cannot_tell", "cannot_tell"]
    assert [subject for topic, subject in found if topic == "chatter"] == ["hands"]


def test_init_finds_the_controller_while_the_ai_moves_faders_too(midi_client, tmp_path):
    mapping = tmp_path / ".mixxx/controllers/Pioneer-DDJ-400.midi.xml"
    mapping.parent.mkdir(parents=True)
    mapping.write_text("<MixxxControllerPreset/>")
    (tmp_path / "setwatch.toml").write_text("mine")
    keep_sending(midi_client, "ai", 8, SWEEP + SWEEP[::-1], per_second=50)
    with Terminal(tmp_path, "init", env={"HOME": str(tmp_path)}) as user:
        user.answer("Replace it?")
        user.answer("Which file instead?", "booth.toml")
        user.answer("hears the set?", "99")
        user.answer("hears the set?", "booth")
        user.answer("  6 [####")
        for question, answer in [
            ("the master?", "1,7"),
            ("the master?", ""),
            ("deck 1?", "2,3"),
            ("deck 1?", "3 4"),
            ("deck 2?", "5-6"),
            ("deck 1 tapped", ""),
            ("deck 1 tapped", "PRE"),
            ("deck 2 tapped", "pre"),
        ]:
            user.answer(question, answer)
        user.expect("Move a fader")
        midi_client.send("lights", *control(1, SWEEP), per_second=200)
        user.answer('moved on "desk:lights"', "n")
        user.expect("Move a fader")
        midi_client.send("DDJ-400", *control(19, SWEEP), per_second=100)
        user.answer('moved on "desk:DDJ-400"')
        user.answer("Use it?")
        user.answer('"desk:ai" plays by itself')
        user.answer("clips be deleted?", "30")
        assert user.ends() == 0
    assert (tmp_path / "setwatch.toml").read_text() == "mine"
    config = load_config(tmp_path / "booth.toml")
    assert (config.audio.device, config.taps.channels) == (CARD, [1, 2, 3, 4, 5, 6])
    assert config.taps.pre_fader == ["deck1", "deck2"]
    assert config.storage.keep_audio_days == 30
    assert [(port.port, port.role, port.mapping) for port in config.midi] == [
        ("desk:DDJ-400", "human", str(mapping)),
        ("desk:ai", "ai", None),
    ]
    checkup, found = check(tmp_path / "booth.toml", 2.5, status=0)
    assert found["fader", "deck2"] == found["port", "desk:ai"] == "ok"
    assert checkup["taps"]["deck1"]["peak_dbfs"] == pytest.approx(-9.1, abs=2)


def test_init_leaves_nothing_behind_at_ctrl_c(rig, tmp_path):
    with Terminal(tmp_path, "init", "--device", CARD) as user:
        user.expect("[####")
        user.process.send_signal(signal.SIGINT)
        assert user.ends() == 1
        assert "nothing was written" in user.screen
    assert not list(tmp_path.iterdir())
    wait_until(lambda: not any("setwatch" in port for port in rig.ports()), "its client to go")


def test_init_goes_on_without_portaudio_and_stops_at_the_end_of_input(rig, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    with Terminal(tmp_path, "init", env={"PYTHONPATH": str(tmp_path)}) as user:
        user.expect("libportaudio2")
        user.answer("hears the set?", "Scarlett")
        user.answer("all the same?", "y")
        user.expect("the master?")
        user.type("\x04")
        assert user.ends() == 1
    assert not (tmp_path / "setwatch.toml").exists()


def test_check_names_a_missing_device_and_port(rig, tmp_path):
    config = tmp_path / "booth.toml"
    config.write_text('[audio]\ndevice = "gone"\n[[midi]]\nport = "lost"\nrole = "human"')
    said = " ".join(setwatch("check", "-c", config, "--seconds", 0.5, status=1).stdout.split())
    assert 'FAULT No audio from "gone"' in said
    assert 'FAULT The human port "lost" is missing' in said
    assert "The mouse, the keyboard and HID controllers are not watched" in said


def test_a_learnt_profile_ends_the_false_takeovers_and_names_the_real_one(midi_client, tmp_path):
    keep_sending(midi_client, "DDJ-400", 7, WANDER)
    cue = [(0x90, 84, 127), (0x90, 84, 0)]
    with Terminal(tmp_path, "learn", "--port", "DDJ", "--decks", 1, "--seconds", 1.5) as user:
        user.expect("ch1 cc 7")
        user.expect("would count as a takeover")
        user.answer("Press play")
        user.answer("cue button", "b")
        user.expect("Press play")
        user.type("\n" * 4)
        user.expect("volume fader")
        midi_client.send("DDJ-400", *control(19, SWEEP), per_second=100)
        user.expect("ch1 cc 19: fader")
        user.type("\n" * 8)
        user.expect("headphone cue")
        midi_client.send("DDJ-400", *cue, per_second=10)
        user.answer("Press shift", "d")
        assert user.ends() == 0

    port = {"port": "DDJ-400", "role": "human"}
    booth = {"audio": {"device": CARD}, "taps": taps(), "ownership": {"initial": "ai"}}
    with Daemon(tmp_path, booth | {"midi": [port | {"mapping": "profile.toml"}]}) as daemon:
        midi_client.send("DDJ-400", *cue, per_second=10)
        daemon.configure({"midi": [port]})  # for the check alone: the daemon has read its own
        _, found = check(daemon.config_file, 2.5, status=1)
        assert found["chatter", "DDJ-400"] == found["fader", "deck2"] == "fault"
        assert found["mapping", "DDJ-400"] == "warning"
        assert daemon.wait_for("state", after=time.monotonic())["takeovers"] == 0
        midi_client.send("DDJ-400", *control(19, SWEEP), per_second=100)
        daemon.wait_for("ownership", cause="takeover")
        daemon.stop()
        result = daemon.report()
    assert [takeover["controls"] for takeover in result["takeovers"]] == [["deck 1 volume"]]
    assert result["alerts"] == []


def test_learn_with_no_answers_adds_only_the_chatter_to_a_mixxx_mapping(midi_client, tmp_path):
    mapping = needs.shared("mappings/Pioneer-DDJ-400.midi.xml")
    keep_sending(midi_client, "DDJ-400", 7, WANDER)
    (tmp_path / "old.toml").write_text(f'mixxx = "{mapping}"')
    port = '[[midi]]\nport = "DDJ"\nrole = "human"\nmapping = "old.toml"'
    (tmp_path / "booth.toml").write_text(port)
    flags = ["-c", "booth.toml", "--seconds", 1]
    setwatch("learn", *flags, cwd=tmp_path, stdin=subprocess.DEVNULL)
    learnt, base = load_mapping(tmp_path / "profile.toml").controls, load_mapping(mapping).controls
    assert {address for address in learnt if learnt[address] != base.get(address)} == {"ch1 cc 7"}
    assert learnt["ch1 cc 7"].name == base["ch1 cc 7"].name
    assert learnt["ch1 cc 7"].jitter > max(WANDER) - min(WANDER)
