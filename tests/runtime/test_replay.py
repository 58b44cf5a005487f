import csv
import shutil
import sys

import numpy as np
import psutil
import pytest
import soundfile
from blake3 import blake3
from msgspec.structs import replace

from monitor.experiment.pairing import read_attempts, successors
from monitor.model.config import Config, Labels, OwnershipConfig, SilenceConfig, StorageConfig
from monitor.model.config_file import load_changes, load_config
from monitor.model.errors import InputError
from monitor.model.ownership import Note
from monitor.runtime.replay import replay_files
from monitor.runtime.rescore import replay_run
from monitor.store.audio import read_clip
from monitor.store.format import PinnedFile
from monitor.store.run import add_note
from tests import needs
from tests.sets import scored, write_set

SECONDS = 75


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A labelled run of the demo's first minute or so, whose source file is gone."""
    folder = tmp_path_factory.mktemp("night")
    audio, events, config, truth = write_set(folder, SECONDS, rate=44_100)
    hot, rate = soundfile.read(audio, dtype="float32")
    hot[-100, 2] = 1.7
    soundfile.write(audio, hot, rate, "FLOAT")
    result = replay_files(audio, replace(config, labels=Labels(system="a")), events)
    original, _ = soundfile.read(audio, dtype="float32")
    audio.unlink()
    return folder / "runs" / result.run_id, result, truth, original


@pytest.fixture
def unrecorded(night, tmp_path):
    return shutil.copytree(night[0], tmp_path / "run", ignore=shutil.ignore_patterns("*.wav"))


def test_the_demo_gives_all_ten_metrics_and_its_incidents(night):
    _, result, truth, _ = night
    assert len(result.metrics) == 10
    for name, metric in result.metrics.items():
        assert metric.evidence != "unavailable", name
        assert metric.units and metric.thresholds and metric.eligible and metric.definition, name
    assert {alert.kind for alert in result.alerts} == {"silence", "clipping"}
    assert result.metrics["human_takeover"].value["count"] == len(truth.takeovers) == 1
    assert len(result.transitions) == len(truth.transitions) >= 2


def test_an_experiment_keeps_every_sample_even_over_full_scale(night):
    folder, _, _, original = night
    recorded, _ = soundfile.read(folder / "sources/audio.wav", dtype="float32")
    assert np.abs(original).max() > 1
    assert np.array_equal(recorded, original)


def test_every_alert_and_takeover_keeps_ten_seconds_either_side(night):
    folder, result, _, original = night
    assert len(result.clips) == len(result.alerts) + len(result.takeovers)
    for clip in result.clips:
        assert clip.start_s == pytest.approx(max(0, clip.at_s - 10), abs=1e-3)
        assert clip.end_s == pytest.approx(min(SECONDS, clip.at_s + 10), abs=1e-3)
        audio, rate = read_clip(folder, clip)
        assert np.array_equal(audio, original[round(clip.start_s * rate) :][: len(audio), :2])


@pytest.mark.parametrize("block_frames", [None, 1000])
def test_a_stored_run_replays_to_exactly_its_result(night, block_frames):
    folder, result, _, _ = night
    again = replay_run(folder, block_frames=block_frames)
    assert scored(again) == scored(result)
    assert again.run.origin.source_run == result.run_id != again.run_id
    assert again.run.hashes["inputs"] == result.run.hashes["inputs"]


def test_a_clip_holds_its_incident_however_long_the_block(tmp_path):
    sound = np.random.default_rng(0).normal(0, 0.1, (90, 16_000))
    sound[::3] /= 2  # steady hiss would be an incident too
    sound[1::3] *= 2
    sound[15:20] = 0
    soundfile.write(tmp_path / "set.wav", sound.ravel(), 16_000)
    config = Config(storage=StorageConfig(dir=str(tmp_path / "runs")))
    (clip,) = replay_files(tmp_path / "set.wav", config, block_frames=1 << 22).clips
    assert (clip.start_s, clip.end_s) == pytest.approx((5, 25), abs=0.5)


def changes(folder, text):
    (folder / "changes.toml").write_text(text)
    return load_changes(folder / "changes.toml")


def test_a_config_changes_only_the_keys_that_it_states(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 3)
    own = replace(config, ownership=OwnershipConfig(release_s=99), silence=SilenceConfig(-30, 20))
    folder = tmp_path / "runs" / replay_files(audio, own, events).run_id
    metrics = replay_run(folder, changes(tmp_path, "[silence]\nhold_s = 3")).metrics
    assert metrics["silence"].thresholds == {"below_lufs": -30, "hold_s": 3, "min_pause_s": 0.4}
    assert metrics["human_takeover"].thresholds["release_s"] == 99


def test_a_note_follows_its_takeover_into_a_new_scoring(night, tmp_path):
    folder = shutil.copytree(night[0], tmp_path / "copy")
    add_note(folder, Note(takeover=1, text="guest", planned=True, written_at="2027-01-02"))
    again = replay_run(folder, changes(tmp_path, "[silence]\nhold_s = 30"))
    assert again.takeovers[0].planned


def interrupt(*_):
    raise KeyboardInterrupt


def pins(*paths):
    hashes = (blake3(path.read_bytes()).hexdigest() for path in paths)
    return tuple(map(PinnedFile, ("audio", "events"), map(str, paths), hashes))


@pytest.mark.skipif(sys.platform != "linux", reason="counts the process's reads")
def test_a_wav_is_read_once_and_pinned_by_its_whole_hash(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 20)
    replay_files(audio, config, events)  # loads the kernels
    before = psutil.Process().io_counters().read_chars
    result = replay_files(audio, config, events)
    assert psutil.Process().io_counters().read_chars - before < 1.1 * audio.stat().st_size
    assert result.run.origin.files == pins(audio, events)


def test_a_bad_last_event_is_refused_before_anything_is_stored(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 3)
    events.write_text(events.read_text() + '{"t": 2.9, "type": "owner"}')
    with pytest.raises(InputError, match="missing key `owner`"):
        replay_files(audio, config, events)
    assert not (tmp_path / "runs").exists()


def test_an_interrupted_replay_has_no_hash_but_replays_while_its_file_is_untouched(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 3)
    with pytest.raises(KeyboardInterrupt):
        replay_files(audio, config, events, on_progress=interrupt)
    [attempt], _ = read_attempts(tmp_path / "runs")
    assert attempt.result.run.origin.files[0].blake3 == ""
    again = replay_run(attempt.folder).run.origin
    assert (again.mode, again.files) == ("replay", pins(audio, events))
    write_set(tmp_path, 3, seed=1)
    assert replay_run(attempt.folder).run.origin.mode == "ownership"


def test_an_interrupted_replay_does_not_replace_the_finished_run(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 3)
    config = replace(config, labels=Labels(system="a", seed=1))
    finished = replay_files(audio, config, events)
    with pytest.raises(KeyboardInterrupt):
        replay_files(audio, config, events, on_progress=interrupt)
    [successor] = successors(read_attempts(tmp_path / "runs")[0]).values()
    assert successor.result.run_id == finished.run_id


def test_other_thresholds_score_the_run_again_on_its_own_wiring(night, tmp_path):
    folder, result, _, _ = night
    again = replay_run(folder, changes(tmp_path, "[silence]\nhold_s = 30"))
    assert [alert.kind for alert in again.alerts] == ["clipping"]
    assert again.ownership == result.ownership
    assert again.run.labels == result.run.labels


def test_a_run_with_no_recording_gives_the_same_result(night, unrecorded):
    again = replay_run(unrecorded)
    assert again.run.origin.mode == "ownership"
    assert scored(again) == scored(night[1])


def test_a_run_with_no_recording_takes_new_ownership_thresholds_only(night, unrecorded, tmp_path):
    before = night[1].metrics
    config = changes(tmp_path, "ownership.release_s = 600\nsilence.below_lufs = -20")
    after = replay_run(unrecorded, config).metrics
    assert (
        after["human_takeover"].value["ai_minutes"] < before["human_takeover"].value["ai_minutes"]
    )
    assert after["silence"] == before["silence"]


def test_an_unrecorded_run_replays_from_its_file_only_while_that_is_unchanged(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 3)
    folder = tmp_path / "runs" / replay_files(audio, config, events).run_id
    assert not (folder / "sources").exists()
    assert replay_run(folder).run.origin.mode == "replay"
    write_set(tmp_path, 3, seed=1)
    assert replay_run(folder).run.origin.mode == "ownership"


@pytest.mark.parametrize(
    "budget", [{"max_clips_gb": 0.003}, {"record": True, "max_recording_gb": 0.003}]
)
def test_a_reached_budget_stops_the_audio_and_nothing_else(tmp_path, budget):
    audio, events, config, _ = write_set(tmp_path, SECONDS, rate=16_000)
    whole = replay_files(audio, config, events)
    result = replay_files(audio, replace(config, storage=replace(config.storage, **budget)), events)
    [alert] = [alert for alert in result.alerts if alert.kind == "storage"]
    assert "is reached" in alert.detail
    assert result.metrics == whole.metrics
    kept = "sources/*" if "record" in budget else "clips/*"
    sizes = [path.stat().st_size for path in (tmp_path / "runs" / result.run_id).glob(kept)]
    assert sizes == [] if "record" in budget else 0 < sum(sizes) <= 3e6


def test_one_file_per_tap_scores_as_one_multichannel_file(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 30)
    samples, rate = soundfile.read(audio)
    files = {tap: tmp_path / f"{tap}.wav" for tap in ("deck2", "master", "deck1")}
    for tap, column in (("master", 0), ("deck1", 2), ("deck2", 4)):
        soundfile.write(files[tap], samples[:, column : column + 2], rate, "FLOAT")
    assert scored(replay_files(files, config, events)) == scored(
        replay_files(audio, config, events)
    )


@pytest.mark.parametrize(
    ("kind", "subtype", "rate", "tolerance"),
    [
        ("WAV", "PCM_16", 44_100, 0.05),
        ("WAV", "PCM_24", 96_000, 0.05),
        ("WAVEX", "PCM_24", 48_000, 0.05),
        ("RF64", "PCM_32", 192_000, 0.05),
        ("FLAC", "PCM_24", 88_200, 0.05),
        ("AIFF", "PCM_24", 48_000, 0.05),
        ("OGG", "VORBIS", 48_000, 0.3),
        ("MP3", "MPEG_LAYER_III", 44_100, 0.3),
    ],
)
def test_every_usual_format_reads_as_the_same_tone(tmp_path, kind, subtype, rate, tolerance):
    tone = 10 ** (-23 / 20) * np.sin(2 * np.pi * 1000 * np.arange(4 * rate) / rate)
    path = tmp_path / "Tone é.Audio"
    soundfile.write(path, np.c_[tone, tone], rate, subtype, format=kind)
    result = replay_files(path, Config())
    assert result.taps["master"].integrated_lufs == pytest.approx(-23, abs=tolerance)
    assert result.taps["master"].peak_dbfs == pytest.approx(-23, abs=4 * tolerance)
    assert result.alerts == []


def test_every_ownership_case_gives_its_count_and_its_ai_seconds(tmp_path):
    cases = needs.shared("cases/ownership")
    audio = tmp_path / "tone.wav"
    soundfile.write(audio, np.tile(0.2 * np.sin(np.arange(120 * 8000) / 2), (2, 1)).T, 8000)
    for case in csv.DictReader((cases / "expected.csv").read_text().splitlines()):
        config = replace(
            load_config(cases / f"{case['config']}.toml"), storage=StorageConfig(max_clips_gb=0)
        )
        result = replay_files(audio, config, cases / f"{case['case']}.jsonl")
        value = result.metrics["human_takeover"].value
        assert str(value["count"] if value else "unavailable") == case["takeovers"], case
        if case["ai_seconds"]:
            assert 60 * value["ai_minutes"] == pytest.approx(float(case["ai_seconds"]), abs=0.1)
