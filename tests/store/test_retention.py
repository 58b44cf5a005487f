import fcntl
import json
import shutil
import sqlite3
import time
from datetime import datetime
from pathlib import Path

import pytest

from monitor.model.config import StorageConfig
from monitor.store.format import JOURNAL, LOCK, RECORDING
from monitor.store.retention import DAY_S, carry_out, plan_deletions
from monitor.store.run import Run
from tests.daemon import setwatch

RELEASED = Path(__file__).with_name("formats") / "1"
AUDIO_BYTES = 10**7


@pytest.fixture
def runs(tmp_path):
    """Three runs, `a` to `c`, that ended 30, 20 and 10 days ago. Each has 10 MB of audio."""
    for name, days in zip("abc", (30, 20, 10), strict=True):
        folder = shutil.copytree(RELEASED, tmp_path / "runs" / name)
        then = datetime.fromtimestamp(time.time() - days * DAY_S).astimezone().isoformat()
        database = sqlite3.connect(folder / JOURNAL, isolation_level=None)
        edit = "UPDATE meta SET value = json_set(value, '$.created_at', ?) WHERE key = 'header'"
        database.execute(edit, [then])
        database.execute("DELETE FROM meta WHERE key = 'ending' AND ? = 'a'", [name])
        database.close()
        (folder / "clips").mkdir()
        for path in folder / RECORDING, folder / "clips/0001.wav":
            with path.open("wb") as file:
                file.truncate(AUDIO_BYTES // 2)
    return tmp_path / "runs"


def plan(runs, **keys):
    deletions = plan_deletions(runs, StorageConfig(**keys), time.time())
    return {deletion.run_id: deletion.deletes for deletion in deletions}


def size_gb(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9


def test_nothing_goes_unless_the_config_asks(runs):
    assert plan(runs) == {}


def test_age_takes_the_audio_and_later_the_run(runs):
    assert plan(runs, keep_audio_days=15, keep_runs_days=25) == {"a": "run", "b": "audio"}


def test_size_takes_all_the_audio_before_any_run(runs):
    whole, bare = size_gb(runs), size_gb(runs) - 3 * AUDIO_BYTES / 1e9
    assert plan(runs, max_total_gb=whole + 1e-6) == {}
    assert plan(runs, max_total_gb=whole - 0.015) == {"a": "audio", "b": "audio"}
    assert plan(runs, max_total_gb=bare + 1e-6) == dict.fromkeys("abc", "audio")
    assert plan(runs, max_total_gb=bare * 0.9) == {"a": "run", "b": "audio", "c": "audio"}


def test_shared_audio_counts_once(runs):
    whole = size_gb(runs)
    (runs / "b" / RECORDING).unlink()
    (runs / "b" / RECORDING).hardlink_to(runs / "a" / RECORDING)
    assert plan(runs, max_total_gb=whole - 0.004) == {}
    assert plan(runs, max_total_gb=whole - 0.012) == {"a": "audio", "b": "audio"}


def test_a_run_in_progress_stays_and_its_audio_costs_no_report(runs):
    with (runs / "a" / LOCK).open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert plan(runs, keep_runs_days=1) == {"b": "run", "c": "run"}
        assert plan(runs, max_total_gb=0.009) == {"b": "audio", "c": "audio"}


def test_only_runs_are_touched_and_no_link_is_followed(runs, tmp_path):
    (runs / "a" / JOURNAL).write_bytes(b"something else")
    (runs / "b").rename(tmp_path / "archived")
    (runs / "b").symlink_to(tmp_path / "archived")
    (runs / "c/clips").rename(tmp_path / "mine")
    (runs / "c/clips").symlink_to(tmp_path / "mine")
    [deletion] = plan_deletions(runs, StorageConfig(keep_audio_days=1), time.time())
    carry_out(runs, deletion)
    assert deletion.run_id == "c" and (tmp_path / "mine/0001.wav").exists()


def test_the_command_shows_what_it_then_does(runs, tmp_path):
    config = tmp_path / "booth.toml"
    config.write_text('[storage]\ndir = "runs"\nkeep_audio_days = 15\nkeep_runs_days = 25')
    before = size_gb(runs)
    shown = json.loads(setwatch("prune", "-c", config, "--dry-run", "--json").stdout)
    assert size_gb(runs) == before
    assert "That freed 0.02 GB" in setwatch("prune", "-c", config).stdout
    freed_gb = sum(deletion["freed_bytes"] for deletion in shown) / 1e9
    assert before - size_gb(runs) == pytest.approx(freed_gb, rel=0.01)
    assert sorted(path.name for path in runs.iterdir()) == ["b", "c"]
    with Run(runs / "b") as run:
        assert run.facts()
    assert plan(runs, keep_audio_days=15, keep_runs_days=25) == {}
