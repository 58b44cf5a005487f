"""A simulated run in each released format, as that release stored it. Never remake these."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from blake3 import blake3

from monitor.runtime.rescore import replay_run
from monitor.store.audio import read_clip, recorded_master
from monitor.store.format import FORMAT_VERSION
from monitor.store.run import Run
from tests.daemon import result_of, setwatch

FORMATS = Path(__file__).with_name("formats")


def holds(later, earlier):
    """A later release may add fields, but not lose or change any."""
    if isinstance(earlier, dict):
        return all(key in later and holds(later[key], value) for key, value in earlier.items())
    if isinstance(earlier, list):
        return len(later) == len(earlier) and all(map(holds, later, earlier))
    return later == (pytest.approx(earlier) if isinstance(earlier, float) else earlier)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_in_every_released_format_opens_whole(version, tmp_path):
    run = shutil.copytree(FORMATS / str(version), tmp_path / "run")
    then = json.loads((run / "result.json").read_text())
    now = result_of("report", run)
    for key in ("taps", "alerts", "ownership", "takeovers", "transitions", "performance"):
        assert holds(now[key], then[key]), key
    for name, metric in then["metrics"].items():
        assert holds(now["metrics"][name]["value"], metric["value"]), name
        assert now["metrics"][name]["version"] == metric["version"], name
    with Run(run) as stored:
        assert len({type(event) for _, event in stored.inputs()}) == 17
    setwatch("report", run, "--html", tmp_path / "night.html")
    assert result_of("replay", run)["ownership"] == then["ownership"]


def test_what_a_replay_only_copies_keeps_its_version(tmp_path):
    run = shutil.copytree(FORMATS / "1", tmp_path / "run")  # which has no recording
    metrics = result_of("replay", run)["metrics"]
    assert [name for name, metric in metrics.items() if metric["version"] > 1] == ["human_takeover"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_audio_of_every_format_plays_and_replays(version, tmp_path):
    folder = shutil.copytree(FORMATS / f"{version}-recorded", tmp_path / "run")
    then = json.loads((folder / "result.json").read_text())
    again = replay_run(folder)
    assert again.run.origin.mode == "replay"
    assert holds(msgspec.to_builtins(again.taps), then["taps"])
    for each in folder, folder.with_name(again.run_id):
        with Run(each) as run:
            audio, [clip] = recorded_master(run, 0, 1), run.clips()
        assert blake3(audio.tobytes()).hexdigest() == then["run"]["hashes"]["recording"]
        assert read_clip(each, clip)[0].tobytes() == audio.tobytes()
