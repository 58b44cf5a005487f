import tracemalloc

import numpy as np
import soundfile
from blake3 import blake3

from monitor.model.events import Owner, OwnerDeclared
from monitor.sources.files import FileSource
from monitor.store.audio import Recording
from monitor.store.format import RECORDING
from tests.store.nights import RATE, end, files_limited_to, noise, start_run


def take_over(loop, t):
    for owner in (Owner.AI, Owner.HUMAN):
        loop.apply(OwnerDeclared(owner, t=t))


def test_a_recording_goes_past_4_gb(tmp_path):
    recording, audio = Recording(tmp_path, RATE), noise(1000)
    recording.append(audio)
    edge = recording.frames = (1 << 32) // audio[0].nbytes - 1500  # skipped, so the file is sparse
    for _ in range(3):
        recording.append(audio)
    assert (tmp_path / RECORDING).stat().st_size > 1 << 32
    assert FileSource([tmp_path / RECORDING]).frames == edge + 3000
    tail, _ = soundfile.read(tmp_path / RECORDING, start=edge, dtype="float32")
    assert np.array_equal(tail, np.tile(audio, (3, 1)))


def test_a_recording_that_was_cut_off_inside_a_write_reads_up_to_there(tmp_path):
    audio = noise(1000)
    Recording(tmp_path, RATE).append(audio)
    with (tmp_path / RECORDING).open("ab") as file:
        file.write(audio.tobytes()[:4003])  # the header does not know of these
    assert np.array_equal(FileSource([tmp_path / RECORDING]).read(1000), audio)


def test_audio_that_the_disk_cut_short_is_whole_once_there_is_room(tmp_path):
    loop, audio = start_run(tmp_path), noise(24 * RATE)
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
    assert np.array_equal(soundfile.read(folder / RECORDING, dtype="float32")[0], audio)
    assert result.run.hashes["recording"] == blake3(audio.tobytes()).hexdigest()
    [clip] = result.clips
    kept, _ = soundfile.read(folder / clip.file, dtype="float32")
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
    kept, _ = soundfile.read(loop.writer.folder / RECORDING, dtype="float32")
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
