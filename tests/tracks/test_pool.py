import json
import shutil

import pytest

from monitor.model.config import Config, LibraryConfig
from monitor.model.errors import InputError
from monitor.model.events import Track
from monitor.model.taps import Tap
from monitor.runtime.lookups import Lookups
from monitor.tracks import background, cache
from monitor.tracks.files import TrackFiles
from monitor.tracks.pool import PoolBuilder
from tests.daemon import result_of, setwatch
from tests.rig import wait_until
from tests.tracks.songs import save
from tests.tracks.test_catalogue import rekordbox


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    save(folder / "a.flac", tags={"artist": "Ann", "title": "Intro"})
    save(folder / "deep/b é.wav", bpm=140, downbeat_s=0.6, seed=1)
    return folder


@pytest.fixture
def music(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "music")


def built(*paths, **options):
    """Analysed in this process, where the kernels are loaded already."""
    for path in TrackFiles(paths).audio:
        cache.analysis_of(path)
    builder = PoolBuilder(paths, **options)
    assert not builder.waiting
    return builder


def test_analyse_lists_every_file_and_a_bad_one_fails_alone(music):
    (music / "bad.mp3").write_bytes(b"not audio" * 500)
    (music / "._a.flac").write_bytes(b"from a Mac")
    before = sorted(music.rglob("*"))
    done = setwatch("analyse", music, "--json", "-j", "1", status=1)
    a, bad, b = json.loads(done.stdout)
    assert (a["title"], a["bpm"], a["key"], a["first_downbeat"]) == ("Ann - Intro", 128, "Am", 0)
    assert (b["title"], b["bpm"], b["first_downbeat"]) == ("b é", 140, 1)
    assert a["first_beat_s"] == pytest.approx(0.25, abs=0.005)
    assert bad["path"] == str(music / "bad.mp3") and bad["error"] and bad["bpm"] is None
    assert "bad.mp3" in done.stderr and sorted(music.rglob("*")) == before


def test_the_cache_goes_by_content_and_survives_damage(music, tmp_path, monkeypatch):
    first = built(music).pool
    moved = music.rename(tmp_path / "moved")
    shutil.copy(moved / "a.flac", moved / "copy.flac")
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_analysed", None)
        again = built(moved).pool
    assert again.hash == first.hash and len(again.tracks) == 2
    length = len(first.tracks[0].features("bands"))
    (cache.TrackCache().folder / first.tracks[0].id / "bands.npy").write_bytes(b"")
    assert moved / "a.flac" in PoolBuilder([moved]).waiting
    assert len(built(moved).pool.tracks[0].features("bands")) == length
    save(moved / "copy.flac", bpm=100)
    assert built(moved).pool.hash != first.hash


def test_a_cache_that_cannot_be_written_is_named(music, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        cache.TrackCache().analyse(music / "a.flac")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"key": "F#m"}, {"key": "F#m", "key_model": None, "bpm": 128}),
        ({"first_downbeat": 1}, {"first_downbeat": 1, "downbeat_confidence": None}),
        ({"bpm": 128, "first_beat_s": 0.25 + 60 / 128}, {"first_downbeat": 3, "grid_model": None}),
        ({"bpm": 128, "first_beat_s": 0.25 + 30 / 128}, {"first_downbeat": None}),
        ({"bpm": 100, "first_beat_s": 0.25}, {"bpm": 100, "first_downbeat": None}),
        ({"phrases": [{"beat": 1}, {"beat": 33}]}, {"first_downbeat": 1, "phrase_model": None}),
        ({"bpm": 100, "first_beat_s": 0, "first_downbeat": 0}, {"phrases": ()}),
        ({"first_beat_s": 0.25}, {"grid_model": "setwatch-grid/1", "grid_confidence": None}),
        ({"bpm": 64}, {"bpm": 64, "first_beat_s": pytest.approx(0.25, abs=0.005)}),
    ],
)
def test_a_json_file_wins_and_changes_the_pools_hash(music, given, expected):
    before = built(music).pool.hash
    (music / "a.json").write_text(json.dumps(given))
    pool = built(music).pool
    track = pool.tracks[0].track
    assert {name: getattr(track, name) for name in expected} == expected
    assert pool.hash != before
    assert all(phrase.beat.is_integer() for phrase in track.phrases)
    if track.first_downbeat is not None and track.bpm == 128:
        assert {phrase.beat % 4 for phrase in track.phrases} == {track.first_downbeat}


def test_a_rounded_tempo_keeps_the_true_beats(tmp_path):
    save(tmp_path / "a.wav", bpm=127.7)
    (tmp_path / "a.json").write_text('{"bpm": 128}')
    [found] = built(tmp_path).pool.tracks
    assert found.track.bpm == 128
    assert found.track.beats_s[48] == pytest.approx(0.25 + 48 * 60 / 127.7, abs=0.005)


def test_a_library_from_another_machine_names_the_tracks_and_gives_their_grids(music):
    tracks = [
        ("file://localhost/C:/Users/dj/music/a.flac", "One", [(0.251, 128)]),
        ("file://localhost/C:/Users/dj/music/gone.mp3", "Two", []),
    ]
    builder = built(rekordbox(music.parent / "export.xml", *tracks))
    [found] = builder.pool.tracks
    track = found.track
    assert (track.path, track.title, track.key) == (str(music / "a.flac"), "One", "8A")
    assert (track.first_beat_s, track.grid_model, track.first_downbeat) == (0.251, "rekordbox", 0)
    assert [(p.path.name, p.cause) for p in builder.problems] == [("gone.mp3", "no such file")]


def test_a_librarys_grid_is_not_lent_to_a_namesake(music):
    save(music / "deep/a.flac", bpm=100)
    export = rekordbox(music.parent / "export.xml", ("/x/music/a.flac", "One", [(0.251, 128)]))
    tracks = built(music, libraries=[export]).tracks
    assert tracks[music / "a.flac"].track.grid_model == "rekordbox"
    assert tracks[music / "deep/a.flac"].track.bpm == 100


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.M3U8", "\ufeff#EXTM3U\r\n#EXTINF:1,A\r\na.flac\r\n\r\ndeep\\b é.wav \r\n"),
        ("x.pls", "[playlist]\nFile1=a.flac\nTitle1=A\nfile2=file://{}/deep/b%20%C3%A9.wav\n"),
        (
            "x.xspf",
            '<playlist xmlns="http://xspf.org/ns/0/"><trackList><track><location>a.flac</location>'
            "</track><track><location>deep/b%20%C3%A9.wav</location></track></trackList></playlist>",
        ),
    ],
)
def test_playlists_name_their_tracks(music, name, text):
    (music / name).write_text(text.format(music))
    assert TrackFiles([music / name]).audio == [music / "a.flac", music / "deep/b é.wav"]


def test_a_folder_that_links_to_itself_is_searched_once(music):
    (music / "deep/loop").symlink_to(music)
    assert len(TrackFiles([music]).audio) == 2


def test_a_track_event_with_only_a_path_gets_the_analysis(music):
    lookups = Lookups(Config(), music)
    lookups.ask(Track(Tap.DECK2, path="a.flac"))
    [found] = lookups.answers()
    assert (found.bpm, found.key, found.phrase_model) == (128, "Am", "setwatch-phrases/4")
    assert background.analyse_apart(music / "a.flac").track.phrases == found.phrases


def test_a_replay_pins_its_pool_without_the_recording_itself(music):
    expected = built(music).pool.hash
    mix = save(music / "mix.wav", seconds=3)
    result = result_of("replay", mix, "--tracks", music)
    assert result["run"]["hashes"]["pool"] == expected
    shutil.rmtree(music / "deep")
    assert result_of("replay", result["run_id"])["run"]["hashes"]["pool"] == expected


@pytest.mark.live
def test_a_watched_folder_gains_a_new_track_despite_one_that_crashes(music, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "POLL_S", 0.2)
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda e, a: e == 'open' and '/0.wav' in str(a[0]) and os._exit(9))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    new = (music / "a.flac").rename(tmp_path / "a.flac")
    built(music)
    (music / "deep/0.wav").touch()
    with background.PoolWatcher(LibraryConfig(tracks=(str(music),))) as watcher:
        wait_until(lambda: len(watcher.pool.tracks) == 1, 60)
        new.rename(music / "deep/a.flac")
        wait_until(lambda: len(watcher.pool.tracks) == 2, 60)
