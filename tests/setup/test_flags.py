"""`init` and `check` with no prompts and no sound card."""

import json
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.config import Config
from monitor.model.config_file import load_config
from monitor.model.documents import convert
from monitor.setup.config_text import config_text, parse_channels
from monitor.setup.findings import supported_metrics
from tests import needs
from tests.daemon import free_port, setwatch

ODD = 'My "DJ" \\ card # [x] Ü'
names = st.text(min_size=1, max_size=30)


def run(folder, *arguments, status=0):
    return setwatch(*arguments, status=status, cwd=folder, stdin=subprocess.DEVNULL)


@given(names, names)
def test_any_name_survives_being_written(device, port):
    document = {
        "audio": {"device": device},
        "taps": {"master": {"channels": [1]}},
        "midi": [{"port": port, "role": "human", "mapping": port}],
    }
    config = convert(document, Config)
    assert convert(tomllib.loads(config_text(config)), Config) == config


def test_channels_are_read_as_people_write_them():
    assert {parse_channels(text) for text in ("3,4", "3-4", " 3 4", "[3, 4]", "3/4")} == {(3, 4)}
    for wrong in "", "0", "3,3", "1-4", "1,2,3", "left", "9":
        with pytest.raises(ValueError, match="channel"):
            parse_channels(wrong, highest=8)


def test_flags_write_a_config_for_a_device_that_is_absent(tmp_path):
    profile = needs.ROOT / "configs/profile.toml"
    taps = ["--master", "5,6", "--deck", "1-2", "--deck", "3", "--fader", "pre", "--fader", "POST"]
    ports = ["--controller", "DDJ", "--mapping", profile, "--ai", "ai-dj"]
    run(tmp_path, "init", "--device", ODD, *taps, *ports)
    config = load_config(tmp_path / "setwatch.toml")
    assert (config.audio.device, config.taps.channels) == (ODD, [5, 6, 1, 2, 3])
    assert config.taps.pre_fader == ["deck1"]
    assert not config.storage.prunes
    assert [(port.role, port.mapping) for port in config.midi] == [
        ("human", str(profile)),
        ("ai", None),
    ]
    checkup = json.loads(
        run(tmp_path, "check", "-c", "setwatch.toml", "--seconds=0", "--json").stdout
    )
    evidence = {name: metric["evidence"] for name, metric in checkup["metrics"].items()}
    assert len(evidence) == 10
    assert (evidence["human_takeover"], evidence["bass_overlap"]) == ("measured", "estimated")
    assert "phrases" in checkup["metrics"]["phrase_error"]["unlock"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("", "--device"),
        ("--device x", "--master"),
        ("--device x --master 1,2 --deck 3,4", "--fader"),
        ("--device x --master 1,2 --deck 2,3 --fader post", "channel 2 is used twice"),
        ("--device x --master 1,2 --controller c --mapping gone.xml", "gone.xml"),
        ("--device x --master 1,2 -o no/such/folder.toml", "cannot be written"),
    ],
)
def test_too_few_or_wrong_flags_are_named_and_nothing_is_written(tmp_path, flags, named):
    assert named in run(tmp_path, "init", *flags.split(), status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_by_force(tmp_path):
    config = tmp_path / "setwatch.toml"
    config.write_text("mine")
    assert "--force" in run(tmp_path, "init", "--device=x", "--master=1", status=2).stderr
    assert config.read_text() == "mine"
    run(tmp_path, "init", "--device=x", "--master=1", "--force")
    assert load_config(config).audio.device == "x"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[silence]\nhold = 3", "hold_s"),
        ('[[midi]]\nport = "x"\nrole = "human"\nmapping = "gone.xml"', "gone.xml"),
        ('[library]\npaths = ["gone.nml"]', "gone.nml"),
        ('[http]\nlisten = "9470"', "http.listen"),
    ],
)
def test_check_refuses_what_the_daemon_would(tmp_path, text, named):
    (tmp_path / "booth.toml").write_text(text)
    assert named in run(tmp_path, "check", "-c", "booth.toml", "--seconds=0", status=2).stderr


def test_notify_reports_each_receiver_with_no_sound_card(tmp_path):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        urls = [f"json://127.0.0.1:{port}/s3cret" for port in (server.server_port, free_port())]
        (tmp_path / "booth.toml").write_text(f"[notify]\nurls = {json.dumps(urls)}")
        done = run(tmp_path, "check", "-c", "booth.toml", "--notify", "--json", status=1)
    findings = json.loads(done.stdout)["findings"]
    assert [each["status"] for each in findings if each["topic"] == "notify"] == ["ok", "fault"]
    assert b"test" in received[0]
    assert "s3cret" not in done.stdout + done.stderr


def test_a_master_and_its_tracks_support_every_mix_metric():
    def unavailable(**document):
        supported = supported_metrics(convert(document, Config), {})
        return {name for name, each in supported.items() if each.evidence == "unavailable"}

    assert len(unavailable()) == 8
    assert unavailable(library={"tracks": ["music"]}) == {"human_takeover"}
