import json
import os
import shutil
import signal
import subprocess

import pytest
import soundfile
import structlog
import tomli_w
from msgspec.structs import replace

from monitor.experiment.pairing import pair_runs, run_differences
from monitor.model.errors import InputError
from monitor.report import result
from monitor.runtime import batch
from monitor.tracks.cache import analysis_of
from monitor.workers import Crash, Workers
from tests.daemon import SETWATCH, setwatch
from tests.experiment.experiments import Experiment
from tests.needs import shared
from tests.rig import wait_until
from tests.sets import BOOTH_TOML
from tests.tracks.songs import save


class EditableExperiment(Experiment):
    """A manifest that a test can change between batches."""

    def __init__(self, folder):
        super().__init__(folder)
        self.manifest, self.config = folder / "manifest.toml", folder / "booth.toml"
        self.config.write_text(BOOTH_TOML)
        self.entries = []
        for system in ("veteran", "rookie"):
            self.audio, self.events, _ = self.write(system, 1, seconds=2)
            self.add(system=system, seed=1, audio=str(self.audio), events=str(self.events))

    def add(self, **entry):
        self.entries.append(entry)
        self.save()

    def save(self):
        defaults = {"config": "booth.toml", "scenario": "blends"}
        self.manifest.write_text(tomli_w.dumps({"defaults": defaults, "recording": self.entries}))

    def run(self, **options):
        with Workers("threading", 2) as pool:
            outcomes = batch.Batch(self.manifest).run(pool, **options)
            self.outcomes = sorted(outcomes, key=lambda each: each.number)
        return [each.status for each in self.outcomes]


@pytest.fixture
def editable(tmp_path):
    return EditableExperiment(tmp_path)


@pytest.fixture(autouse=True)
def own_log():
    """Workers set up the log of their process, which here is the tests'."""
    before = structlog.get_config()
    yield
    structlog.configure(**before)


def test_a_rerun_skips_what_is_done_without_reading_the_audio(editable, monkeypatch):
    assert editable.run() == ["scored", "scored"]
    editable.audio.touch()
    assert editable.run() == ["skipped", "skipped"]
    monkeypatch.setattr(batch, "hash_of", None)
    assert editable.run() == ["skipped", "skipped"]
    assert editable.run(force=True) == ["scored", "scored"]


def test_a_rerun_redoes_whatever_changed(editable, monkeypatch):
    editable.run()
    before = editable.audio.stat()
    editable.audio.write_bytes(editable.audio.read_bytes()[:-4] + b"\0\0\0\x3e")
    os.utime(editable.audio, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert editable.run() == ["skipped", "scored"]
    editable.events.write_text("")
    assert editable.run() == ["skipped", "scored"]
    editable.entries[0]["track_pool"] = "house"
    editable.save()
    assert editable.run() == ["scored", "skipped"]
    # Back to the first config: a comparison would otherwise use the runs of the second.
    for config in (BOOTH_TOML + "[silence]\nhold_s = 5", BOOTH_TOML):
        editable.config.write_text(config)
        assert editable.run() == ["scored", "scored"]
    monkeypatch.setattr(batch, "ANALYSIS", batch.ANALYSIS | {"mix": 99})
    assert editable.run() == ["scored", "scored"]


def test_a_rerun_notices_what_a_look_up_would_find(editable):
    editable.events.write_text('{"t": 0, "type": "track", "deck": "deck1", "path": "a.wav"}')
    editable.run()
    beside = editable.events.with_name("a.json")
    for key in ("8A", "9A"):
        beside.write_text(json.dumps({"key": key}))
        assert editable.run() == ["skipped", "scored"]
        assert editable.run() == ["skipped", "skipped"]
    beside.unlink()
    assert editable.run() == ["skipped", "scored"]


def test_a_rerun_notices_a_change_deep_in_a_library_folder(editable):
    library = shutil.copytree(shared("library/rekordbox/USBANLZ"), editable.folder / "USBANLZ")
    editable.config.write_text(BOOTH_TOML + '[library]\npaths = ["USBANLZ"]')
    editable.events.write_text(
        '{"t": 0, "type": "track", "deck": "deck1", "title": "Demo Track 1"}'
    )
    editable.run()
    assert editable.run() == ["skipped", "skipped"]
    (library / "P016/0000875E").chmod(0o700)
    (library / "P016/0000875E/ANLZ0000.EXT").unlink()  # its phrases
    assert editable.run() == ["skipped", "scored"]


def test_a_result_that_another_version_stored_is_made_again(editable, monkeypatch):
    editable.run()
    run = editable.runs / editable.outcomes[0].run_id
    fresh = result.load_result(run)
    with monkeypatch.context() as older:
        older.setattr(result, "_version", lambda: "0.1.0")
        older.setattr(result, "compute_result", lambda _: replace(fresh, sum_peak_dbfs=9.0))
        assert result.load_result(run).sum_peak_dbfs == 9.0
    assert result.load_result(run) == fresh
    assert not run.stat().st_mode & 0o007


def test_bad_files_fail_alone_and_count_against_their_system(editable):
    (editable.folder / "text.wav").write_text("no audio")
    (editable.folder / "bad.jsonl").write_text("{")
    (editable.folder / "bad.toml").write_text("[silence]\nhold = 1")
    good = str(editable.audio)
    editable.add(system="rookie", seed=2, audio="absent.wav")
    editable.add(system="rookie", seed=3, audio="text.wav")
    editable.add(system="rookie", seed=4, audio=good, events="bad.jsonl")
    editable.add(system="rookie", seed=5, audio=good, config="bad.toml")
    report = json.loads(setwatch("batch", editable.manifest, "--json", status=1).stdout)
    assert (report["scored"], report["failed"]) == (2, 4)

    comparison = editable.compare()
    assert (comparison.a.failed, comparison.b.failed, len(comparison.pairs)) == (0, 4, 1)
    causes = ("No such file", "cannot be read as audio", "line 1", "did you mean `hold_s`")
    for cause, run in zip(causes, comparison.left_out, strict=True):
        assert cause in run.detail

    (editable.folder / "absent.wav").write_bytes(editable.audio.read_bytes())
    assert editable.run() == ["skipped", "skipped", "scored", "failed", "failed", "failed"]
    assert len(list(editable.runs.iterdir())) == 7
    assert editable.compare().b.failed == 3


def test_a_file_that_breaks_later_is_not_compared_by_its_old_run(editable):
    editable.run()
    editable.audio.unlink()
    assert editable.run() == ["skipped", "failed"]
    assert [run.reason for run in editable.compare().left_out] == [
        "failed",
        "unpaired",
        "superseded",
    ]


def test_one_file_per_tap_and_a_warning_that_names_its_recording(editable):
    sound, rate = soundfile.read(editable.audio)
    taps = {"master": "m.flac", "deck1": "1.flac", "deck2": "2.flac"}
    for number, name in enumerate(taps.values()):
        soundfile.write(editable.folder / name, sound[:, 2 * number : 2 * number + 2], rate)
    (editable.folder / "late.jsonl").write_text('{"type": "heartbeat", "t": 99}')
    editable.add(taps=taps, events="late.jsonl")
    assert editable.run() == ["scored"] * 3
    assert ["after the end" in str(each.warnings) for each in editable.outcomes] == [0, 0, 1]
    assert editable.run() == ["skipped"] * 3


def test_a_task_that_kills_its_worker_fails_alone():
    def double(number):
        if number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return 2 * number

    with Workers("loky", 2) as pool:
        outcomes = dict(pool.map(double, range(5)))
    crash = outcomes.pop(2)
    assert isinstance(crash, Crash)
    assert "SIGKILL" in crash.cause
    assert outcomes == {0: 0, 1: 2, 3: 6, 4: 8}


def test_an_unknown_backend_is_refused():
    with pytest.raises(InputError, match="--backend slurm"):
        Workers("slurm", 2)


@pytest.mark.live
def test_ctrl_c_loses_nothing_that_was_finished(editable):
    # The smallest recording comes last, and waits for events that never come.
    os.mkfifo(pipe := editable.folder / "pipe.jsonl")
    audio, _, _ = editable.write("rookie", 2, seconds=1)
    editable.add(system="rookie", seed=2, audio=str(audio), events=pipe.name)
    process = subprocess.Popen(
        [SETWATCH, "batch", editable.manifest, "--jobs", "1"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        wait_until(lambda: len(list(editable.runs.glob("*/batch.json"))) == 2, "two runs", 150)
    finally:
        os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=30)  # returns only once the workers have gone too
    assert process.returncode == 1
    assert "interrupted" in errors
    assert "Traceback" not in errors
    pipe.unlink()
    pipe.touch()
    assert editable.run() == ["skipped", "skipped", "scored"]


def test_a_manifests_tracks_are_pinned_and_a_change_in_them_is_scored_again(editable, tmp_path):
    analysis_of(save(tmp_path / "music/a.wav"))
    editable.entries[0]["tracks"] = "music"
    editable.add(system="lost", seed=1, audio=str(editable.audio), tracks=["nowhere"])
    assert editable.run() == ["scored", "scored", "failed"]
    assert "nowhere" in editable.outcomes[2].failure
    pairing = pair_runs(batch.Batch(editable.manifest).runs, ("veteran", "rookie"), {})
    assert "the tracks or their given grids differ" in run_differences(pairing.pairs)[0]
    (tmp_path / "music/a.json").write_text('{"key": "C"}')
    assert editable.run() == ["scored", "skipped", "failed"]
