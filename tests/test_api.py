import gc
import json
import logging
import subprocess
import sys
import threading
import tomllib
import tracemalloc

import numpy as np
import psutil
import pytest
import soundfile

import setwatch
from monitor.runtime.rescore import replay_run
from tests.daemon import result_of
from tests.sets import BOOTH_TOML, scored, write_set

TAPS = {"taps": tomllib.loads(BOOTH_TOML)["taps"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    audio, events, _, _ = write_set(tmp_path_factory.mktemp("set"), 30, rate=8000)
    audio.with_suffix(".toml").write_text(BOOTH_TOML)
    return audio, events, audio.with_suffix(".toml")


def test_a_file_and_an_array_give_what_the_command_prints(
    files, tmp_path, capfd, monkeypatch, caplog
):
    audio, events, config = files
    printed = result_of("replay", audio, "-c", config, "--events", events)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    samples, rate = soundfile.read(audio)
    dicts = map(json.loads, events.read_text().splitlines())
    with caplog.at_level(logging.WARNING, "setwatch"):
        results = [
            setwatch.score(str(audio), events=events, config=config),
            setwatch.score(np.asfortranarray(samples), rate, events=dicts, config=TAPS),
        ]
    for result in results:
        assert scored(result.to_dict()) == scored(printed)
        assert result.to_dict().keys() == printed.keys()
        assert result.transitions[0].beat_error_ms == pytest.approx(4, abs=2)
    assert "gives these ports no role" in caplog.text
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert len(list((audio.parent / "runs").iterdir())) == 1


def test_integers_are_scaled_and_a_stored_array_can_be_scored_again(tmp_path):
    tone = (16_384 * np.sin(np.arange(16_000) / 5)).astype(np.int16)
    result = setwatch.score(tone, 8000, config={"storage": {"dir": tmp_path}}, store=True)
    assert result.taps["master"].peak_dbfs == pytest.approx(-6.02, abs=0.01)
    again = replay_run(tmp_path / result.run_id)
    assert (again.run.origin.mode, scored(again)) == ("replay", scored(result))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.zeros((800, 2)),), {}, "`sample_rate`"),
        ((np.zeros((2, 800)), 8000), {}, r"shape is \(2, 800\); give frames by channels"),
        ((np.zeros((0, 2)), 8000), {}, "shape"),
        ((np.zeros((800, 6)), 8000), {}, "6 channels"),
        ((np.zeros(800, np.uint8), 8000), {}, "uint8"),
        ((np.zeros(800), 80), {}, "80 Hz"),
        (("none.wav",), {}, "none.wav: no such file"),
        ((np.zeros(800), 8000), {"config": {"silense": {}}}, "did you mean `silence`"),
        ((np.zeros(800), 8000), {"events": [{"type": "heartbeat"}]}, "events, number 1: give `t`"),
        ((np.zeros(800), 8000), {"events": [{"t": object()}]}, "events, number 1"),
        ((np.zeros(800), 8000), {"tracks": "no-music"}, "no-music"),
    ],
)
def test_a_bad_argument_is_named(arguments, options, message):
    with pytest.raises(setwatch.InputError, match=message):
        setwatch.score(*arguments, **options)


def test_many_calls_keep_no_file_thread_or_object(files):
    samples, rate = soundfile.read(files[0], frames=8000)

    def held_after(calls):
        for _ in range(calls):
            setwatch.score(samples, rate, config=TAPS)
        gc.collect()
        return psutil.Process().num_fds(), threading.active_count(), len(gc.get_objects())

    before, after = held_after(3), held_after(30)
    assert after[0] <= before[0] and after[1] <= before[1] and after[2] < before[2] + 30


def test_a_call_frees_its_buffers_without_the_garbage_collector(files):
    samples, rate = soundfile.read(files[0], frames=5 * 8000)
    setwatch.score(samples, rate, config=TAPS)
    gc.disable()
    tracemalloc.start()
    try:
        setwatch.score(samples, rate, config=TAPS)
        assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("shadow", ["monitor.py", "drivers/__init__.py"])
def test_a_module_of_the_callers_that_hides_ours_is_named(tmp_path, shadow):
    (tmp_path / shadow).parent.mkdir(exist_ok=True)
    (tmp_path / shadow).touch()
    command = [sys.executable, "-c", "import setwatch"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"{tmp_path / shadow} hides setwatch's own" in done.stderr
