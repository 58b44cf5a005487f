import tracemalloc

import numpy as np
import soundfile
from blake3 import blake3

from monitor.model.events import Owner, OwnerDeclared
from monitor.sources.files import FileSource
from monitor.store.audio import Recording
from monitor.store.format import RECORDING
from tests.store.nights import RATE, files_limited_to, noise, start_session


def take_over(session, t):
    for owner in (Owner.AI, Owner.HUMAN):
        session.apply(OwnerDeclared(owner, t=t))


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
    session, audio = start_session(tmp_path), noise(24 * RATE)
    session.run.journal.commit()
    audio_writer, folder = session.audio_writer, session.run.folder
    take_over(session, 11)
    with files_limited_to(1_000_003):
        for block in np.split(audio, 6):
            session.feed(block)
            audio_writer.write()
    assert "refused a write" in audio_writer.trouble
    assert not list(folder.glob("clips/*"))

    audio_writer.write()
    result = session.run.end(audio_writer.recording)
    assert audio_writer.trouble is None
    assert np.array_equal(soundfile.read(folder / RECORDING, dtype="float32")[0], audio)
    assert result.run.hashes["recording"] == blake3(audio.tobytes()).hexdigest()
    [clip] = result.clips
    kept, _ = soundfile.read(folder / clip.file, dtype="float32")
    assert np.array_equal(kept, audio[RATE : 21 * RATE])


def test_a_recording_that_fell_too_far_behind_stops_without_a_hole(tmp_path):
    session, audio = start_session(tmp_path), noise(70 * RATE)
    for block in np.split(audio, 70):
        session.feed(block)
    session.run.journal.commit()
    session.audio_writer.write()
    session.feed(noise(RATE))
    session.audio_writer.write()
    assert "the recording stopped" in session.audio_writer.trouble
    kept, _ = soundfile.read(session.run.folder / RECORDING, dtype="float32")
    assert np.array_equal(kept, audio[: 61 * RATE])


def test_four_decks_at_192_khz_wait_for_a_dead_disk_in_bounded_memory(tmp_path):
    rate = 192_000
    session, second = start_session(tmp_path, rate, decks=4), noise(rate, channels=10)
    session.feed(second)
    tracemalloc.start()
    try:
        for t in range(1, 100):
            session.feed(second.copy())
            if t % 20 == 0:
                take_over(session, t)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert session.audio_writer.dropped_clips > 0
    assert peak < 600e6 < 100 * second.nbytes


def test_a_flood_of_takeovers_shares_a_clip_a_second(tmp_path):
    session = start_session(tmp_path)
    session.feed(noise(3 * RATE))
    for step in range(300):
        take_over(session, step / 100)
    session.finish()
    session.run.journal.commit()
    session.audio_writer.write()
    result = session.run.end(None)
    assert len(result.takeovers) == 300
    assert [clip.at_s for clip in result.clips] == [0, 1, 2]
