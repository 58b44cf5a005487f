import contextlib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.config import Config
from monitor.model.config_file import load_config
from monitor.model.errors import InputError
from tests.needs import ROOT

BOOTH = """[taps.master]
channels = [1, 2]

[[midi]]
port = "DDJ-400"
role = "human"
mapping = "maps/ddj.midi.xml"
"""


def load(folder, text):
    path = folder / "booth.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BOOTH,
        BOOTH.replace("\n", "\r\n\r\n"),
        BOOTH.replace("taps.master", "Taps.MASTER").replace('role = "human"', 'Role = "Human"'),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, BOOTH)


def test_relative_paths_follow_the_config_file(tmp_path):
    config = load(tmp_path, BOOTH + '[storage]\ndir = "runs"')
    assert config.midi[0].mapping == str(tmp_path / "maps/ddj.midi.xml")
    assert config.storage.dir == str(tmp_path / "runs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[silence]\nhold = 3", "silence: unknown key `hold`; did you mean `hold_s`"),
        ("[silense]", "did you mean `silence`"),
        ("[silence]\nbelow_lufs = 45", "silence.below_lufs: .* from -90 to -10"),
        ("[silence]\nhold_s = nan", "silence.hold_s"),
        ("[taps.deck1]\nchannels = [3, 4]", 'missing key `fader`; use "pre" or "post"'),
        ("[taps.master]\nchannels = [0, 1]", r"channels\[0\]: .* from 1 to 256"),
        ("[taps.master]\nchannels = [1, 1]", "channel 1 is used twice"),
        ('[taps.deck1]\nchannels = [1]\nfader = "pre"', r"add \[taps.master\]"),
        ('[[midi]]\nport = "a"\nrole = "dj"', r'midi\[0\].role: .*"human" or "ai"'),
        ('[[midi]]\nport = "a"\nrole = "ai"\n' * 2, "two ports are named"),
        ("[silence]\nhold_s = 3\nHold_S = 4", "`hold_s` is given twice"),
        ('notify.urls = "json://localhost"', r"notify.urls: .*put it in \[ ]"),
        ('[midi]\nport = "a"', r"midi: .*\[\[NAME]]"),
        ("[silence\n", "not valid TOML: .*line 1"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("[silence]".encode("utf-16"), "save it as UTF-8"),
        pytest.param("#" * (5 << 20), "larger than 4 MB", id="huge"),
    ],
)
def test_a_bad_config_names_the_thing_and_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=f"booth.toml: .*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize("name", ["master-only", "mixxx", "usb-mixer"])
def test_the_example_configs_load(name):
    assert load_config(ROOT / "configs" / f"{name}.toml").audio.device


WORDS = st.sampled_from(
    [
        *Config.__struct_fields__,
        *("master", "deck1", "channels", "fader", "port", "role", "hold_s", "dir", "paths"),
        *("post", "ai", "mapping", "", "~nobody/x", "a\0b"),
    ]
)
VALUES = st.recursive(
    WORDS | st.integers(-2, 3) | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(st.dictionaries(WORDS, VALUES, max_size=3).map(tomli_w.dumps) | st.binary())
def test_any_file_is_a_config_or_a_clear_error(tmp_path_factory, text):
    with contextlib.suppress(InputError):
        assert isinstance(load(tmp_path_factory.getbasetemp(), text), Config)


@pytest.mark.parametrize("path", ["~nobody-at-all/runs", "a\\u0000b"])
def test_an_impossible_path_is_a_clear_error(tmp_path, path):
    with pytest.raises(InputError, match="not a usable path"):
        load(tmp_path, f'[storage]\ndir = "{path}"')


@pytest.mark.parametrize("secret", ["json://localhost/hush", "hush" * 8])
@pytest.mark.parametrize(
    "text", ['["{0}"]', '["{0}"]\n["{0}"]', 'notify.kinds = ["{0}"]', "http.token = {0}"]
)
def test_a_secret_in_the_wrong_place_is_not_quoted(tmp_path, text, secret):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, text.format(secret))
    assert "hush" not in str(refusal.value)
