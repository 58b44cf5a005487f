import io
import random
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from drivers.audiofile import AudioFile, AudioFiles, read_whole
from drivers.chain import extents, links
from drivers.decoded import Damage, DecodeError
from tests.media import RATE, encode, music

CASES = Path(__file__).parents[3] / "shared/cases/files"


def read_all(*paths, frames=1001, side_by_side=()):
    """Damage reads as NaN."""
    blocks = []
    with closing(AudioFiles([paths, *side_by_side])) as files:
        while len(piece := files.read(frames)):
            lost = isinstance(piece, Damage)
            blocks.append(np.full((len(piece), sum(files.widths)), np.nan) if lost else piece)
    return np.concatenate(blocks)


def write(path, kind, subtype, endian=None, channels=3):
    noise = np.random.default_rng(0).uniform(-1, 1, (20_001, channels))
    noise[:2] = [[-1], [1]]
    with soundfile.SoundFile(path, "w", 48_000, channels, subtype, endian, kind) as file:
        file.write(noise)
        if kind == "WAV":
            file.comment = "a chunk after the audio"
    return path


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize(
    ("kind", "endian"),
    [*((kind, None) for kind in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "FLAC")), ("WAV", "BIG")],
)
def test_the_quick_paths_give_libsndfiles_own_samples(tmp_path, kind, endian, subtype):
    if not soundfile.check_format(kind, subtype):
        kind = "WAV" if subtype == "PCM_U8" else "CAF"
    path = write(tmp_path / "noise", kind, subtype, endian)
    assert np.array_equal(read_all(path), soundfile.read(path, dtype="float32")[0])


@pytest.mark.parametrize("blocks", [0, 3, 30])
@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        ("WAV", "PCM_16"),
        ("WAV", "DOUBLE"),
        ("RF64", "FLOAT"),
        ("AIFF", "PCM_24"),
        ("FLAC", "PCM_16"),
        ("OGG", "VORBIS"),
        ("MP3", "MPEG_LAYER_III"),
    ],
)
def test_the_hash_is_the_whole_files_however_much_was_played(tmp_path, kind, subtype, blocks):
    path = write(tmp_path / "noise", kind, subtype, channels=2)
    hashed, plain = AudioFiles([[path]], partial(AudioFile, hashed=True)), AudioFiles([[path]])
    for _ in range(blocks):
        assert np.array_equal(hashed.read(1001), plain.read(1001))
    assert hashed.hashes() == [blake3(path.read_bytes()).hexdigest()]


def test_an_mp3_read_in_blocks_is_the_same_as_read_whole(tmp_path):
    path = write(tmp_path / "noise.mp3", "MP3", "MPEG_LAYER_III", channels=2)
    assert abs(read_all(path) - soundfile.read(path)[0]).max() < 1e-5


def test_a_wav_that_was_cut_short_gives_the_whole_frames_that_it_has(tmp_path):
    path = write(tmp_path / "noise.wav", "WAVEX", "PCM_24")
    whole = read_all(path)
    path.write_bytes(path.read_bytes()[:-1000])
    assert np.array_equal(read_all(path), whole[:19_890])


@pytest.mark.parametrize("channels", range(1, 9))
def test_a_wide_ogg_keeps_its_own_order_of_channels(tmp_path, channels):
    tones = 0.3 * np.sin(np.outer(np.arange(9000), np.arange(1, channels + 1)) / 50)
    soundfile.write(path := tmp_path / "wide.ogg", tones, 48_000)
    expected = soundfile.read(path, always_2d=True)[0]
    assert abs(read_all(path)[:8000] - expected[:8000]).max() < 1e-5


def test_wav_and_flac_do_not_load_ffmpeg(tmp_path):
    paths = [write(tmp_path / kind, kind, "PCM_16") for kind in ("WAV", "FLAC")]
    script = (
        "import sys, pathlib, drivers.audiofile as a\n"
        "[a.read_whole(pathlib.Path(p)) for p in sys.argv[1:]]; sys.exit('av' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


@pytest.mark.skipif(not CASES.exists(), reason="the shared recordings are not here")
def test_awkward_recordings_are_read_to_their_ends():
    paths = list(CASES.iterdir())
    assert paths
    for path in paths:
        audio, rate = read_whole(path)
        assert len(audio) / rate == pytest.approx(24, abs=0.15), path
        assert not np.isnan(read_all(path, frames=rate)).any(), path
        assert abs(audio[round(17.2 * rate) : round(20.7 * rate)]).max() < 1e-3, path


@pytest.mark.parametrize("stale_frames", [0, 5000])
@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("WAV", "PCM_24"), ("WAV", "ULAW"), ("RF64", "FLOAT"), ("W64", "PCM_16"), ("AIFF", "PCM_24")],
)
def test_a_header_that_was_never_finished_is_not_believed(tmp_path, kind, subtype, stale_frames):
    whole, stale = tmp_path / "whole", tmp_path / "stale"
    soundfile.write(whole, audio := music(1), RATE, subtype, format=kind)
    soundfile.write(stale, audio[:stale_frames], RATE, subtype, format=kind)
    stale.write_bytes(stale.read_bytes() + whole.read_bytes()[stale.stat().st_size :])
    assert np.array_equal(read_all(stale), read_all(whole))


def test_large_chunks_after_the_samples_are_not_played(tmp_path):
    path = write(tmp_path / "noise.wav", "WAVEX", "PCM_16")
    whole = read_all(path)
    path.write_bytes(path.read_bytes() + b"odd " + (5001).to_bytes(4, "little") + b"\x7f" * 5002)
    assert np.array_equal(read_all(path), whole)


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "ogg"])
def test_files_that_were_joined_end_to_end_are_read_as_their_parts(tmp_path, kind):
    parts = [encode(tmp_path / f"{n}.{kind}", music(2, seed=n)) for n in range(3)]
    (joined := tmp_path / "joined").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert np.array_equal(read_all(joined), read_all(*parts))
    assert len(read_all(joined)) == pytest.approx(6 * RATE, abs=200)


def test_a_chain_may_change_its_rate_and_width(tmp_path):
    first = encode(tmp_path / "a.ogg", music(2))
    second = encode(tmp_path / "b.ogg", music(1)[:, :1], RATE // 2)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    audio = read_all(first)
    assert len(audio) == pytest.approx(4 * RATE, abs=200)
    assert np.array_equal(*audio[3 * RATE :].T) and audio[3 * RATE :].any()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(600, 2000), min_size=1, max_size=4), st.integers(1, 700))
def test_links_are_found_however_the_bytes_arrive(sizes, chunk):
    files = [b"OggS\0\2".ljust(size, bytes([65 + n])) for n, size in enumerate(sizes)]
    source = io.BytesIO(b"".join(files))
    found = []
    for link in links(lambda _: source.read(chunk), "ogg"):
        data = b"".join(iter(lambda link=link: link.read(97), b""))
        found.append(data[: len(data) - link.stray])
    assert found == files


def test_a_header_across_two_reads_starts_its_own_extent(tmp_path):
    files = [b"OggS\0\2".ljust(size, b"x") for size in (65_533, 700)]
    (path := tmp_path / "chain").write_bytes(b"".join(files))
    with path.open("rb") as file:
        assert [part.read(1 << 20) for part in extents(file.fileno(), 66_233, "ogg")] == files


@pytest.mark.parametrize("garbage", [bytes, random.Random(0).randbytes], ids=["zeros", "noise"])
@pytest.mark.parametrize("kind", ["flac", "mp3", "ogg", "aac", "m4a", "ts"])
def test_damage_is_a_gap_and_what_follows_keeps_its_time(tmp_path, kind, garbage):
    path = encode(tmp_path / f"set.{kind}", music(8))
    whole, data = read_all(path), bytearray(path.read_bytes())
    start, size = len(data) * 3 // 8, len(data) // 8
    data[start : start + size] = garbage(size)
    path.write_bytes(data)
    audio = read_all(path)
    lost = np.flatnonzero(np.isnan(audio[:, 0])) / RATE
    assert 1.9 < lost[0] < 3.3 and 3.7 < lost[-1] < 5.2
    assert len(audio) == pytest.approx(len(whole), abs=0.3 * RATE)
    assert np.nanmax(abs(audio)) < 1.2 * abs(whole).max()
    assert np.array_equal(audio, read_all(path, frames=100_000), equal_nan=True)


def test_what_a_flac_promises_and_lacks_is_a_gap(tmp_path):
    path = write(tmp_path / "noise.flac", "FLAC", "PCM_24")
    whole = read_all(path)
    path.write_bytes(path.read_bytes()[:90_000])
    audio = read_all(path)
    assert np.array_equal(audio[:8192], whole[:8192])
    assert len(audio) == len(whole) and np.isnan(audio[8192:]).all()


def test_a_damaged_ending_of_a_matroska_file_is_a_gap(tmp_path):
    path = encode(tmp_path / "set.mkv", music(4))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    lost = np.isnan(read_all(path)[:, 0])
    assert len(lost) == pytest.approx(4 * RATE, abs=RATE // 10) and lost[-RATE:].all()


def test_damage_to_one_tap_is_a_gap_in_all_and_they_stay_in_step(tmp_path):
    good, bad = (encode(tmp_path / f"{name}.flac", music(2)) for name in "ab")
    data = bad.read_bytes()
    bad.write_bytes(data[:50_000] + bytes(100) + data[50_100:])
    audio = read_all(good, side_by_side=[[bad]])
    assert len(audio) == 2 * RATE and 0 < np.isnan(audio[:, 0]).sum() < RATE // 2
    assert np.array_equal(audio[:, :2], audio[:, 2:], equal_nan=True)


def test_taps_that_prove_to_differ_in_length_are_refused(tmp_path):
    short, long = (encode(tmp_path / f"{n}.mp3", music(n)) for n in (1, 3))
    with pytest.raises(DecodeError, match=r"3\.mp3 lasts 3\.0 s but .*1\.mp3 lasts 1\.0 s"):
        read_all(short, side_by_side=[[long]])


def test_parts_of_different_recordings_are_refused(tmp_path):
    parts = [encode(tmp_path / f"{rate}.wav", music(1), rate) for rate in (8000, 16_000)]
    with pytest.raises(DecodeError, match="not parts of one recording"):
        AudioFiles([parts])


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{other}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nfile:{other}\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["set.m3u8", "set.mp3"])
def test_a_file_cannot_open_another(tmp_path, monkeypatch, text, name):
    monkeypatch.chdir(tmp_path)
    other = encode(tmp_path / "other.mp3", music(1))
    (tmp_path / name).write_text(text.format(other=other))
    with pytest.raises(DecodeError, match="it is a playlist"):
        read_all(tmp_path / name)
