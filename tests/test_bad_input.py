import json
import tracemalloc

import msgspec
import pytest

from monitor.model.config_file import load_config
from monitor.model.errors import InputError
from monitor.model.event_json import parse_live_event
from monitor.report.export import _cell
from monitor.tracks.catalogue import read_sidecar
from tests.daemon import setwatch


def parse(**fields):
    return parse_live_event(json.dumps(fields).encode(), ())


def test_one_repeated_key_is_named_among_very_many():
    keys = {f"k{n}": 0 for n in range(70_000)}
    with pytest.raises(ValueError, match="`k69999` is given twice"):
        parse(type="heartbeat", **keys, K69999=0)


def test_a_huge_unknown_key_is_not_quoted(tmp_path):
    (tmp_path / "c.toml").write_text('"' + "' " * 200_000 + '" = 1')
    with pytest.raises(InputError, match="unknown key") as refusal:
        load_config(tmp_path / "c.toml")
    assert len(str(refusal.value)) < 1000


@pytest.mark.parametrize("line", ["a{} = 1", "[a{}]", "x = {{a{} = 1}}"])
@pytest.mark.parametrize("part", [".a", ' . "a"', ".'a'"])
def test_a_deeply_dotted_key_is_refused_before_it_is_parsed(tmp_path, line, part):
    (tmp_path / "c.toml").write_text(line.format(part * 5000))
    tracemalloc.start()
    with pytest.raises(InputError, match="32 parts"):
        load_config(tmp_path / "c.toml")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_too_long_a_list_is_called_that():
    with pytest.raises(ValueError, match=r"<= 50000; the list is too long$"):
        parse(type="track", deck="deck1", beats_s=list(range(50_001)))


@pytest.mark.parametrize("rate", [5e-324, -1e-300])
def test_a_vanishing_rate_is_standing_still(rate):
    assert parse(type="transport", deck="deck1", playing=True, position_s=0, rate=rate).rate == 0


def test_a_lone_surrogate_beside_a_track_costs_only_itself(tmp_path):
    (tmp_path / "a.json").write_text(r'{"bpm": 120, "key": "8A", "key_model": "mod\udce8le"}')
    track = json.loads(msgspec.json.encode(read_sidecar(tmp_path / "a.wav")))
    assert (track["bpm"], track["key_model"]) == (120, "mod?le")


def test_a_csv_cell_loses_its_escapes_and_nothing_else():
    assert _cell("\x1b[2J夜\u3000曲\x9b") == "\ufffd[2J夜\u3000曲\ufffd"
    assert "\x9b" not in _cell({"title": "\x9b"})


def test_init_writes_a_private_file_even_over_a_public_one(tmp_path):
    path = tmp_path / "booth.toml"
    path.touch(0o644)
    setwatch("init", "--device", "card", "--master", "1,2", "-o", path, "--force")
    assert path.stat().st_mode & 0o777 == 0o600
