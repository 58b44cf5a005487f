import os
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import soundfile
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from drivers import wavpack
from drivers.audiofile import read_whole
from drivers.decoded import DecodeError
from drivers.wavpack import WavPackFile
from monitor.model.alerts import DEAD_AIR, Alert, AlertKind
from monitor.model.config import Config, MasterTap, Taps
from monitor.model.events import Owner, OwnerDeclared
from monitor.model.inputs import Gap
from monitor.model.taps import Tap
from monitor.store.audio import read_clip, recorded_master
from monitor.store.audio_writer import Recording
from monitor.store.clips import ClipBuffer
from monitor.store.format import RECORDING
from monitor.store.run import Run
from tests.media import music
from tests.store.nights import RATE, end, files_limited_to, noise, start_run


def take_over(loop, t):
    for owner in (Owner.AI, Owner.HUMAN):
        loop.apply(OwnerDeclared(owner, t=t))


def recorded(folder, channels=2):
    with closing(WavPackFile(folder / RECORDING, RATE, channels)) as file:
        blocks = [file.read(777)]
        while len(block := file.read(777)):
            blocks.append(block)
    return np.concatenate(blocks)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 10), st.lists(st.integers(1, 6000), min_size=1, max_size=4))
def test_a_recording_keeps_every_bit_of_any_float(tmp_path_factory, channels, lengths):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("run")
    audio = 9 * noise(sum(lengths), channels)
    audio[::7] = rng.integers(0, 1 << 32, audio[::7].shape, np.uint32).view(np.float32)
    audio[1::11] = rng.choice([np.nan, np.inf, -np.inf, -0.0, 1e-42], audio[1::11].shape)
    recording = Recording(folder, RATE)
    for block in np.split(audio, np.cumsum(lengths)[:-1]):
        recording.append(block)
    assert recorded(folder, channels).tobytes() == audio.tobytes()


def test_a_recording_is_an_ordinary_file_and_a_16_bit_one_is_small(tmp_path):
    audio, recording = (music(2) * 2**15).round() / 2**15 + 0, Recording(tmp_path, 44_100)
    for block in np.split(audio, 3):
        recording.append(block)
    assert np.array_equal(read_whole(tmp_path / RECORDING)[0], audio)
    assert recording.size < 0.45 * audio.nbytes


def test_a_recording_goes_past_four_billion_frames(tmp_path):
    recording, audio = Recording(tmp_path, RATE), noise(3000)
    recording.frames = (1 << 32) - 1500
    for block in np.split(audio, 3):
        recording.append(block)
    assert np.array_equal(recorded(tmp_path), audio)


def test_a_recording_that_was_cut_off_at_any_byte_reads_up_to_there(tmp_path):
    recording, audio = Recording(tmp_path, RATE), noise(120, channels=6)
    recording.append(audio[:100])
    whole = recording.size
    recording.append(audio[100:])
    for size in reversed(range(whole, recording.size, 7)):
        os.truncate(tmp_path / RECORDING, size)
        assert np.array_equal(recorded(tmp_path, 6), audio[:100])


def test_a_damaged_recording_is_not_replayed_as_if_it_were_whole(tmp_path):
    Recording(tmp_path, RATE).append(noise(1000))
    with (tmp_path / RECORDING).open("r+b") as file:
        file.seek(2000)
        file.write(b"wrong")
    with pytest.raises(DecodeError, match="is damaged"):
        recorded(tmp_path)


@pytest.mark.parametrize(
    ("step", "gain", "subtype"),
    [(2**-15, 1, "PCM_16"), (2**-23, 1, "PCM_24"), (2**-30, 1, None), (2**-15, 4, None)],
)
def test_a_clip_is_compressed_and_loses_nothing(tmp_path, step, gain, subtype):
    audio = (np.random.default_rng(0).normal(0, 0.1, (RATE, 2)) / step).round() * step * gain + 0
    loop = start_run(tmp_path)
    take_over(loop, 0)
    loop.feed(audio := audio.astype(np.float32))
    loop.finish()
    loop.writer.keep_up(last=True)
    clip, *_ = end(loop).clips
    path = loop.writer.folder / clip.file
    assert soundfile.info(path).subtype == subtype if subtype else path.suffix == ".wv"
    assert path.stat().st_size < audio.nbytes
    assert read_clip(loop.writer.folder, clip)[0].tobytes() == audio.tobytes()


def test_a_recording_and_its_clips_are_not_for_other_users(tmp_path):
    umask = os.umask(0)
    try:
        loop = start_run(tmp_path)
        take_over(loop, 0)
        loop.feed(noise(RATE))
        loop.finish()
        loop.writer.keep_up(last=True)
        clip, *_ = end(loop).clips
    finally:
        os.umask(umask)
    modes = [(loop.writer.folder / name).stat().st_mode for name in (".", RECORDING, clip.file)]
    assert [mode & 0o777 for mode in modes] == [0o750, 0o640, 0o640]


def test_a_clip_of_any_dead_air_outranks_a_longer_fault_of_another_kind():
    clips = ClipBuffer(Config(), Taps(MasterTap((1, 2))).layout(RATE))
    clips.hear(0, noise(RATE))
    for kind, seconds in (AlertKind.DEAD_CHANNEL, 60), *((kind, 20) for kind in DEAD_AIR):
        alert = Alert(kind=kind, tap=Tap.MASTER, start_s=0, raised_s=5)
        clips.mark([alert, alert.recovered(seconds)])
    other, *dead_air = (cut.harm.rank for cut in clips.cuts(RATE, last=True))
    assert len(dead_air) > 1 and min(dead_air) > other


def test_past_the_budget_the_worst_incidents_keep_their_clips(tmp_path):
    clip_gb = len(wavpack.encode(noise(20 * RATE), RATE, 0)) / 1e9
    loop = start_run(tmp_path, max_clips_gb=2.5 * clip_gb)
    starts = []
    for silent_s in 4, 5, 4, 40, 4, 8:
        take_over(loop, loop.engine.now + 1)
        for second in range(12 + silent_s):
            loop.feed(noise(RATE) * np.float32(0.3 if second < 12 else 1e-5))
            loop.writer.keep_up()
        starts.append(loop.engine.now - silent_s)
    loop.feed(0.3 * noise(12 * RATE))
    loop.writer.keep_up(last=True)
    assert "only the worst" in loop.writer.trouble
    clips = end(loop).clips
    assert [clip.at_s for clip in clips] == pytest.approx([starts[3], starts[5]], abs=0.5)
    assert len(list(loop.writer.folder.glob("clips/*"))) == 2


def test_a_stretch_of_a_recording_is_found_past_a_gap(tmp_path):
    loop, audio = start_run(tmp_path), noise(4 * RATE)
    loop.feed(audio[:RATE])
    loop.apply(Gap(RATE, t=1))
    loop.feed(audio[RATE:])
    loop.writer.keep_up(last=True)
    end(loop)
    with Run(loop.writer.folder) as run:
        for start, stop in (2.5, 3.5), (3, 3.25), (3.25, 4), (4.5, 5), (2, 3):
            wanted = audio[round((start - 1) * RATE) : round((stop - 1) * RATE)]
            assert np.array_equal(recorded_master(run, start, stop), wanted)
        assert recorded_master(run, 0.5, 2.5) is None


def test_audio_that_the_disk_cut_short_is_whole_once_there_is_room(tmp_path):
    loop, audio = start_run(tmp_path), noise(24 * RATE)
    audio *= np.random.default_rng(0).uniform(0.1, 1, 96).repeat(RATE // 4)[:, None]  # not steady
    loop.writer.journal.commit()
    audio_writer, folder = loop.writer.audio, loop.writer.folder
    take_over(loop, 11)
    with files_limited_to(1_000_003):
        for block in np.split(audio, 6):
            loop.feed(block)
            audio_writer.write()
    assert "refused a write" in audio_writer.trouble
    assert not list(folder.glob("clips/*"))

    audio_writer.write()
    result = end(loop)
    assert audio_writer.trouble is None
    assert np.array_equal(recorded(folder), audio)
    assert result.run.hashes["recording"] == blake3(audio.tobytes()).hexdigest()
    [clip] = result.clips
    kept, _ = read_clip(folder, clip)
    assert np.array_equal(kept, audio[RATE : 21 * RATE])


def test_a_recording_that_fell_too_far_behind_stops_without_a_hole(tmp_path):
    loop, audio = start_run(tmp_path), noise(70 * RATE)
    for block in np.split(audio, 70):
        loop.feed(block)
    loop.writer.journal.commit()
    loop.writer.audio.write()
    loop.feed(noise(RATE))
    loop.writer.audio.write()
    assert "the recording stopped" in loop.writer.audio.trouble
    kept = recorded(loop.writer.folder)
    assert np.array_equal(kept, audio[: 61 * RATE])


def test_four_decks_at_192_khz_wait_for_a_dead_disk_in_bounded_memory(tmp_path):
    rate = 192_000
    loop, second = start_run(tmp_path, rate, decks=4), noise(rate, channels=10)
    loop.feed(second)
    tracemalloc.start()
    try:
        for t in range(1, 100):
            loop.feed(second.copy())
            if t % 20 == 0:
                take_over(loop, t)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert loop.writer.audio.dropped_clips > 0
    assert peak < 600e6 < 100 * second.nbytes


def test_a_flood_of_takeovers_shares_a_clip_a_second(tmp_path):
    loop = start_run(tmp_path)
    loop.feed(noise(3 * RATE))
    for step in range(300):
        take_over(loop, step / 100)
    loop.finish()
    loop.writer.journal.commit()
    loop.writer.audio.write()
    result = end(loop)
    assert len(result.takeovers) == 300
    assert [clip.at_s for clip in result.clips] == [0, 1, 2]
