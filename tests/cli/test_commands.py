import sqlite3
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.daemon import result_of, setwatch
from tests.sets import BOOTH_TOML, scored, write_set

PORTS = '[[midi]]\nport = "{}"\nrole = "{}"\n'


@pytest.fixture(scope="module")
def booth(tmp_path_factory):
    """A folder with a set, its config and one run of it, and that run's result."""
    folder = tmp_path_factory.mktemp("booth")
    _, _, config, _ = write_set(folder, 75, rate=16_000)
    ports = "".join(PORTS.format(port.port, port.role) for port in config.midi)
    (folder / "booth.toml").write_text(BOOTH_TOML + ports)
    arguments = [
        "replay",
        "set.wav",
        "-c",
        "booth.toml",
        "--events",
        "set.jsonl",
        "--label",
        "seed=3",
    ]
    return folder, result_of(*arguments, cwd=folder)


def test_a_run_is_found_by_its_folder_its_id_or_as_the_latest(booth):
    folder, result = booth
    assert result["run"]["labels"]["seed"] == 3
    assert result_of("report", folder / "runs" / result["run_id"]) == result
    for name in (result["run_id"], "latest"):
        assert result_of("report", name, "-c", folder / "booth.toml") == result


def test_a_takeover_marked_planned_leaves_the_count_but_not_the_journal(booth, tmp_path):
    folder, result = booth
    config = tmp_path / "elsewhere.toml"
    config.write_text('[storage]\ndir = "runs"')
    again = result_of("replay", folder / "runs" / result["run_id"], "-c", config)
    assert scored(again) == scored(result)
    setwatch("note", "latest", 1, "guest DJ", "--planned", "-c", config)
    noted = result_of("report", "latest", "-c", config)
    assert noted["metrics"]["human_takeover"]["value"]["count"] == 0
    assert noted["takeovers"][0]["notes"][0]["text"] == "guest DJ"
    assert noted["ownership"] == result["ownership"]
    assert "has no takeover 2" in setwatch("note", "latest", 2, "x", "-c", config, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay none.wav", "none.wav: no such file"),
        ("replay booth.toml", "booth.toml: cannot be read as audio"),
        ("replay empty.wav", "empty.wav: holds no audio"),
        ("replay set.wav", "has 6 channels; give a config"),
        ("replay mono.wav -c booth.toml", "taps.master.channels names channel 2, but mono.wav"),
        ("replay mono.wav --events booth.toml", "booth.toml, line 2"),
        ("replay mono.wav --tap deck1=mono.wav", "--fader pre or --fader post"),
        ("replay mono.wav --tap deck1=set.wav", "export all taps at one rate"),
        ("replay mono.wav --label sytem=a", "did you mean `system`"),
        ("report 20270102-000000-0000", "no run `20270102-000000-0000`"),
        pytest.param("report " + "x" * 300, "File name too long", id="long name"),
        ("replay mono.wav --tap deck1=runs", "runs is a folder or a device"),
        ("replay mono.wav --label system=caf\udce9", "is not valid UTF-8"),
        ("demo --seconds nan", "give a number"),
        ("run", "no sound card is named"),
        ("run -c none.toml", "none.toml: cannot be read"),
    ],
)
def test_bad_input_exits_2_with_one_message(booth, arguments, message):
    folder, _ = booth
    soundfile.write(folder / "mono.wav", np.zeros(4800), 48_000)
    soundfile.write(folder / "empty.wav", np.zeros(0), 48_000)
    done = setwatch(*arguments.split(), status=2, cwd=folder)
    [line] = done.stderr.splitlines()
    assert message in line
    assert done.stdout == ""


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always UTF-8")
def test_a_file_whose_name_is_not_utf_8_is_replayed(tmp_path):
    audio = tmp_path / "caf\udce9.wav"
    soundfile.write(bytes(audio), np.full(4800, 0.5), 48_000)
    (tmp_path / "c.toml").write_text('storage.dir = "runs"')
    result = result_of("replay", audio, "-c", tmp_path / "c.toml")
    assert result["taps"]["master"]["peak_dbfs"] == pytest.approx(-6.02, abs=0.01)


def test_a_run_in_a_later_format_is_refused_and_left_alone(booth, tmp_path):
    folder, result = booth
    journal = tmp_path / "journal.sqlite"
    journal.write_bytes((folder / "runs" / result["run_id"] / "journal.sqlite").read_bytes())
    database = sqlite3.connect(journal)
    assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = journal.read_bytes()
    assert "upgrade setwatch" in setwatch("report", tmp_path, status=2).stderr
    assert journal.read_bytes() == before


@pytest.mark.parametrize("arguments", [["--help"], ["report", "latest", "-c", "booth.toml"]])
def test_reading_commands_load_neither_numba_nor_portaudio(booth, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "monitor", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=booth[0], check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "sounddevice", "scipy"}
