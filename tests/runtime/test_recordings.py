"""Pipes, parts and damaged files, and the runs that they leave."""

import io
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from drivers.audiofile import read_whole
from monitor.model.config import Config, StorageConfig
from monitor.model.errors import InputError, RunError
from monitor.runtime.replay import replay_files
from monitor.runtime.rescore import replay_run
from monitor.store import source_files
from monitor.store.audio import recorded_master
from monitor.store.run import Run
from tests.daemon import result_of
from tests.media import RATE, encode, music

STDIN = Path("-")


def config_in(folder, **storage):
    return Config(storage=StorageConfig(dir=str(folder / "runs"), max_clips_gb=0, **storage))


def scored(result):
    return result.taps, result.alerts, result.metrics, result.run.duration_s


def with_silence():
    audio = music(8)
    audio[2 * RATE : 6 * RATE] = 0
    return audio


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("kind", ["wav", "mp3", "m4a"])
def test_a_pipe_scores_as_its_file_and_its_run_replays(tmp_path, pipe, kind):
    path, config = encode(tmp_path / f"set.{kind}", with_silence()), config_in(tmp_path)
    pipe(path.read_bytes())
    piped, result = replay_files(STDIN, config), replay_files(path, config)
    assert scored(piped) == scored(result) and [a.kind for a in piped.alerts] == ["silence"]
    assert piped.run.origin.files[0].blake3 == result.run.origin.files[0].blake3
    again = replay_run(tmp_path / "runs" / piped.run_id)
    assert again.run.origin.mode == "replay" and scored(again) == scored(piped)
    assert not list((tmp_path / "runs").glob(".*"))


def test_a_named_pipe_is_read_and_not_kept_if_the_config_says_so(tmp_path):
    data = encode(tmp_path / "set.flac", music(1)).read_bytes()
    os.mkfifo(fifo := tmp_path / "fifo")
    threading.Thread(target=fifo.write_bytes, args=[data], daemon=True).start()
    result = replay_files(fifo, config_in(tmp_path, record=False))
    assert result.run.duration_s == 1
    assert replay_run(tmp_path / "runs" / result.run_id).run.origin.mode == "ownership"


def test_a_bad_pipe_is_named_and_leaves_nothing(tmp_path, pipe):
    pipe(b"not audio")
    with pytest.raises(InputError, match=r"^standard input: cannot be read as audio"):
        replay_files(STDIN, config_in(tmp_path))
    pipe(b"too much")
    with pytest.raises(RunError, match="min_free_gb"):
        replay_files(STDIN, config_in(tmp_path, min_free_gb=1e6))
    assert not list((tmp_path / "runs").iterdir())


def test_parts_score_as_the_whole_through_the_command(tmp_path):
    audio = with_silence()
    whole = replay_files(encode(tmp_path / "whole.wav", audio), config_in(tmp_path))
    cuts = np.split(audio, [3 * RATE + 1, 5 * RATE])
    first, second, third = map(encode, map(tmp_path.joinpath, ["a.wav", "b.wav", "c.flac"]), cuts)
    with second.open("rb") as stdin:
        result = result_of("replay", first, "-", third, "--label", "system=a", stdin=stdin)
    assert result["taps"]["master"]["integrated_lufs"] == whole.taps["master"].integrated_lufs
    assert [(a["start_s"], a["end_s"]) for a in result["alerts"]] == [
        (alert.start_s, alert.end_s) for alert in whole.alerts
    ]
    assert [file["role"] for file in result["run"]["origin"]["files"]] == [
        "audio",
        "audio.2",
        "audio.3",
    ]


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg"])
def test_a_run_keeps_its_files_own_bytes_and_needs_them_no_more(tmp_path, kind):
    parts = [encode(tmp_path / f"{n}.{kind}", music(2, seed=n)) for n in range(3)]
    audio = np.concatenate([read_whole(part)[0] for part in parts])
    result = replay_files(parts, config_in(tmp_path, record=True))
    folder = tmp_path / "runs" / result.run_id
    kept = sorted(path.read_bytes() for path in folder.glob("sources/*"))
    assert kept == sorted(part.read_bytes() for part in parts) and not list(folder.glob("rec*"))
    for part in parts:
        part.write_bytes(b"edited in place")
    again = replay_run(folder)
    shutil.rmtree(folder)
    assert scored(replay_run(folder.with_name(again.run_id))) == scored(result)
    with Run(folder.with_name(again.run_id)) as run:
        for start, end in (1, 2.5), (2, 3), (5, 5.5), (0, 1):
            wanted = audio[round(start * RATE) : round(end * RATE)]
            assert np.array_equal(recorded_master(run, start, end), wanted)


def test_damage_is_lost_audio_and_not_silence_whatever_the_block_size(tmp_path):
    path = encode(tmp_path / "set.mp3", music(10))
    data = path.read_bytes()
    tenth = len(data) // 10
    path.write_bytes(data[: 2 * tenth] + bytes(5 * tenth) + data[7 * tenth :])
    (events := tmp_path / "set.jsonl").write_text('{"t": 4.5, "type": "owner", "owner": "human"}')
    config = config_in(tmp_path)
    result = replay_files(path, config, events)
    [alert] = result.alerts
    assert (alert.kind, alert.detail) == ("audio_lost", "the file is damaged here")
    assert (alert.start_s, alert.end_s) == pytest.approx((2, 7), abs=0.2)
    assert result.run.duration_s == pytest.approx(10, abs=0.1)
    assert scored(replay_files(path, config, events, block_frames=1000)) == scored(result)
    assert scored(replay_run(tmp_path / "runs" / result.run_id)) == scored(result)


def test_an_excerpt_needs_no_hash_of_an_untouched_file_and_is_never_from_a_changed_one(
    tmp_path, monkeypatch
):
    path = encode(tmp_path / "set.wav", music(2))
    folder = tmp_path / "runs" / replay_files(path, config_in(tmp_path)).run_id
    with Run(folder) as run, monkeypatch.context() as patched:
        patched.delattr(source_files, "hash_of")
        assert np.array_equal(recorded_master(run, 1, 2), read_whole(path)[0][RATE:])
    before = path.stat()
    encode(path, music(2, seed=5))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with Run(folder) as run:
        assert recorded_master(run, 1, 2) is None
