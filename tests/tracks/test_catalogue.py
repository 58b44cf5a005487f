import json
import os
import shutil
import sqlite3
import struct
import unicodedata
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import quoteattr

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.model.errors import InputError
from monitor.model.events import Phrase, Track
from monitor.model.taps import Tap
from monitor.tracks.catalogue import Catalogue, Miss
from tests.needs import shared

DEMO = "C:\\Music\\PioneerDJ\\Demo Tracks\\Demo Track 1.mp3"
SABER = "/music/lmms_Saber-FinalStep.ogg"


def look_up(libraries, base=Path("/nowhere"), **fields):
    catalogue = libraries if isinstance(libraries, Catalogue) else Catalogue(libraries)
    found = catalogue.look_up(Track(Tap.DECK2, t=7.0, **fields), base)
    if isinstance(found, Track):  # it goes into the journal, and must come out again
        assert msgspec.json.decode(msgspec.json.encode(found), type=Track) == found
        assert (found.deck, found.t, found.same_track) == (Tap.DECK2, 7.0, True)
        assert found.source == "library"
    return found


def library(relative):
    return shared(f"library/{relative}")


def beats(found):
    return [phrase.beat for phrase in found.phrases]


def rekordbox(path, *tracks):
    """Write an export of (location, title, markers) tracks."""
    rows = [
        f'<TRACK Location={quoteattr(location)} Name="{title}" TotalTime="20" Tonality="8A">'
        + "".join(f'<TEMPO Inizio="{start}" Bpm="{bpm}"/>' for start, bpm in markers)
        + "</TRACK>"
        for location, title, markers in tracks
    ]
    text = f"<DJ_PLAYLISTS><COLLECTION>{''.join(rows)}</COLLECTION></DJ_PLAYLISTS>"
    text = '\r\n<?xml version="1.0" encoding="UTF-8"?>\r\n' + text
    path.write_text(text, encoding="utf-8-sig")
    return path


@pytest.fixture
def mixxx(tmp_path):
    return Path(shutil.copyfile(library("mixxx/mixxxdb.sqlite"), tmp_path / "odd ?#% name.SQLITE"))


def set_beats(database, version, blob):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE library SET beats_version = ?, beats = ?", (version, blob))


def beat(field, frame):
    """A protobuf field that holds a beat, its frame as a varint of full length."""
    digits = [(frame % 2**64 >> 7 * place) & 127 | (128 if place < 9 else 0) for place in range(10)]
    return bytes([field << 3 | 2, 11, 8, *digits])


def test_mixxx_gives_its_grid_and_key_and_is_left_untouched(mixxx):
    before = mixxx.read_bytes()
    found = look_up([mixxx], path=SABER)
    assert (found.bpm, found.key, found.key_model) == (140, "Am", "mixxx")
    assert found.first_beat_s == pytest.approx(18775 / 44100)
    assert mixxx.read_bytes() == before


def test_a_mixxx_database_that_changes_is_read_again(mixxx):
    catalogue = Catalogue([mixxx])
    set_beats(mixxx, "BeatMap-1.0", b"".join(beat(1, frame) for frame in (0, 22050, 48510)))
    assert look_up(catalogue, path=SABER).beats_s == pytest.approx((0, 0.5, 1.1))
    set_beats(mixxx, "BeatGrid-2.0", b"\x0a\x09\x09" + struct.pack("<d", 99) + beat(2, -441))
    found = look_up(catalogue, path=SABER)
    assert (found.bpm, found.first_beat_s) == (99, -0.01)


def test_a_locked_mixxx_database_delays_only_what_was_never_read(mixxx):
    early = Catalogue([mixxx])
    with closing(sqlite3.connect(mixxx)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        os.utime(mixxx)
        late = Catalogue([mixxx])
        assert look_up(early, path=SABER).bpm == 140
        assert "locked" in look_up(late, path=SABER).reason
    assert look_up(late, path=SABER).bpm == 140


@pytest.mark.parametrize(
    ("version", "blob"),
    [
        ("BeatGrid-2.0", b"\xff\xff\xff"),
        ("BeatGrid-2.0", b"\x0a\x09\x09" + struct.pack("<d", float("nan")) + beat(2, 0)),
        ("BeatMap-1.0", b"".join(beat(1, frame) for frame in (0, 22050, 44100, 30000, 60000))),
    ],
)
def test_a_damaged_mixxx_grid_is_a_miss(mixxx, version, blob):
    set_beats(mixxx, version, blob)
    assert "impossible grid" in look_up([mixxx], path=SABER).reason


@pytest.mark.parametrize(
    "fields",
    [
        {"path": DEMO},
        {"path": "file:///C:/Music/PioneerDJ/Demo%20Tracks/Demo%20Track%201.mp3"},
        {"path": "/media/usb/Contents/Loopmasters/UnknownAlbum/demo track 1.MP3"},
        {"title": "Demo Track 1"},
        {"title": "loopmasters - demo track 1", "path": "/tmp/stream-1234.wav"},
    ],
)
def test_the_rekordbox_export_and_its_anlz_files_combine(fields):
    found = look_up([library("rekordbox/rb6_database.xml"), library("rekordbox/USBANLZ")], **fields)
    assert (found.bpm, found.first_beat_s, found.key) == (128, 0.025, "Fm")
    assert len(found.phrases) == 19
    assert beats(found)[:5] == [0, 36, 72, 120, 128]


def test_rekordbox_gives_its_bar_lines(tmp_path):
    export = rekordbox(tmp_path / "a.xml", ("/m/a.mp3", "A", [(0.1, 120)]))
    export.write_text(export.read_text().replace("<TEMPO", '<TEMPO Metro="4/4" Battito="4"'))
    found = look_up([export], path="/m/a.mp3")
    assert (found.first_downbeat, found.grid_model) == (1, "rekordbox")
    assert look_up([export], path="/m/a.mp3", bpm=120, first_beat_s=1.1).first_downbeat == 3
    assert look_up([library("rekordbox/USBANLZ")], path=DEMO).first_downbeat == 0


def test_anlz_files_serve_alone():
    catalogue = Catalogue([library("rekordbox/USBANLZ")])
    found = look_up(catalogue, path="Demo Track 2.mp3")
    assert (found.bpm, found.first_beat_s, len(found.phrases)) == (120, 0.025, 11)
    assert "no analysis" in look_up(catalogue, path="SIREN.wav").reason


def test_one_anlz_file_is_a_library_and_its_track_goes_by_its_files_name():
    found = look_up([library("rekordbox/USBANLZ/P016/0000875E/ANLZ0000.DAT")], title="Demo Track 1")
    assert (found.bpm, len(found.phrases)) == (128, 19)


def test_phrases_are_numbered_on_the_senders_grid():
    own = {"bpm": 64, "first_beat_s": 0.025 + 4 * 60 / 128, "key": "Am"}
    found = look_up([library("rekordbox/USBANLZ")], path=DEMO, **own)
    assert (found.bpm, found.first_beat_s, found.key) == (None, None, None)
    assert beats(found)[:3] == [-2, 16, 34]


def test_a_first_beat_is_not_lent_to_another_tempo():
    catalogue = Catalogue([library("rekordbox/rb6_database.xml")])
    assert look_up(catalogue, path=DEMO, bpm=128).first_beat_s == 0.025
    assert look_up(catalogue, path=DEMO, bpm=127.5).first_beat_s is None


@pytest.mark.parametrize(
    "damage", [lambda data: data[:3000], lambda data: data[:200] + bytes(9000)]
)
def test_a_damaged_anlz_file_is_a_miss(tmp_path, damage):
    whole = library("rekordbox/USBANLZ/P016/0000875E/ANLZ0000.DAT").read_bytes()
    (tmp_path / "anlz0000.dat").write_bytes(damage(whole))
    assert "impossible grid" in look_up([tmp_path], path=DEMO).reason


@pytest.mark.parametrize(
    "path",
    [
        "/Library/Application Support/Native Instruments/Traktor 2/Factory Sounds/{}",
        "osx/:Library/:Application Support/:Native Instruments/:Traktor 2/:Factory Sounds/:{}",
    ],
)
def test_traktor_gives_its_grid_and_key(path):
    path = path.format("Loopmasters_Dubstep1.mp3")
    found = look_up([library("traktor/nmlutils_collection.nml")], path=path)
    assert (found.bpm, found.key) == (139.999924, "Cm")
    assert found.first_beat_s == pytest.approx(0.052315876)


def test_every_sample_library_opens():
    files = [*library("traktor").glob("*.nml"), *library("rekordbox").glob("*.xml")]
    assert look_up(files, title="The Keyboys - Savannah").bpm == 105.54
    assert look_up(files, path="N'to - Petite-8eh6HEmBxLs.mp3").key == "Gm"


def test_tempo_markers_become_a_variable_grid(tmp_path):
    export = rekordbox(tmp_path / "a.XML", ("/a.mp3", "A", [(1, 120), (3, 60)]))
    found = look_up([export], title="A")
    assert found.bpm is None
    assert found.beats_s[:7] == (1, 1.5, 2, 2.5, 3, 4, 5)


@pytest.mark.parametrize("marker", [(0, 0), (0, -120), (0, 9000), ("nan", 120), (0, "fast")])
def test_an_impossible_grid_is_a_miss_unless_another_library_has_a_sound_one(tmp_path, marker):
    bad = rekordbox(tmp_path / "bad.xml", ("/a.mp3", "A", [marker]))
    good = rekordbox(tmp_path / "good.xml", ("/a.mp3", "A", [(0, 120)]))
    assert "impossible grid" in look_up([bad], path="/a.mp3").reason
    assert look_up([bad, good], path="/a.mp3").bpm == 120


def test_namesakes_are_told_apart_by_their_folders_or_not_at_all(tmp_path):
    tracks = [("/m/Café/01.mp3", "Intro", [(0, 100)]), ("/m/Bar/01.mp3", "Intro", [(0, 110)])]
    catalogue = Catalogue([rekordbox(tmp_path / "a.xml", *tracks)])
    assert look_up(catalogue, path=unicodedata.normalize("NFD", "/moved/Café/01.mp3")).bpm == 100
    assert look_up(catalogue, Path("/m/Bar"), path="01.mp3").bpm == 110
    assert "ambiguous" in look_up(catalogue, path="/m/Club/01.mp3").reason
    assert "ambiguous" in look_up(catalogue, title="Intro").reason


def test_an_export_that_is_half_written_or_gone_leaves_the_last_one_in_use(tmp_path):
    export = rekordbox(tmp_path / "a.xml", ("/a.mp3", "A", [(0, 120)]))
    catalogue = Catalogue([export])
    export.write_text("<DJ_PLAYLISTS><COLL")
    assert look_up(catalogue, title="A").bpm == 120
    export.unlink()
    assert look_up(catalogue, title="A").bpm == 120
    rekordbox(export, ("/a.mp3", "A", [(0, 125)]))
    assert look_up(catalogue, title="A").bpm == 125


def test_only_a_track_that_needed_the_library_can_miss():
    own = {"bpm": 120, "first_beat_s": 0, "key": "Am"}
    assert look_up([]) is None
    assert look_up([], title="A", **own) is None
    assert look_up([], title="A", phrases=(Phrase(0),), **own) is None
    assert isinstance(look_up([], title="A"), Miss)


@pytest.mark.parametrize("name", ["a.json", "a.mp3.json"])
def test_a_json_file_beside_the_track_comes_before_the_library(tmp_path, name):
    fields = {"type": "track", "BPM": 90, "first_beat_s": 0.5, "phrases": [{"beat": 32}]}
    (tmp_path / name).write_text(json.dumps(fields), encoding="utf-8-sig")
    export = rekordbox(tmp_path / "a.xml", ("/a.mp3", "A", [(0, 120)]))
    found = look_up([export], tmp_path, path="a.mp3")
    assert (found.bpm, found.first_beat_s, found.key, beats(found)) == (90, 0.5, "8A", [32])
    assert look_up([], path=(tmp_path / "a.mp3").as_uri()).bpm == 90


@pytest.mark.parametrize(
    "text",
    ['{"bpm": 0}', '{"bpm": NaN}', "[1]", "{", "[" * 100_000, " " * 5_000_000],
    ids=lambda text: text[:12],
)
def test_a_bad_json_file_is_a_miss_that_names_it(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    assert "a.json" in look_up([], tmp_path, path="a.mp3").reason


def test_a_pipe_beside_the_track_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "a.json")
    assert "no JSON file" in look_up([], tmp_path, path="a.mp3").reason


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("missing.xml", None),
        ("notes.txt", "hello"),
        ("empty.nml", ""),
        ("page.xml", "<html/>"),
        ("cut.nml", "<NML><COLLECTION><ENTRY"),
        ("entities.xml", '<!DOCTYPE a [<!ENTITY b "c">]><DJ_PLAYLISTS>&b;</DJ_PLAYLISTS>'),
        ("master.db", "not a database, or an encrypted one"),
        ("", None),
    ],
)
def test_what_is_no_library_is_refused_by_name(tmp_path, name, text):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=str(tmp_path / name)):
        Catalogue([tmp_path / name])


def test_no_path_or_title_makes_a_look_up_raise(tmp_path):
    catalogue = Catalogue([rekordbox(tmp_path / "a.xml", ("/a.mp3", "A", [(0, 120)]))])
    pieces = st.sampled_from(
        ["file://", "/", "\\", "/:", ".", "..", "%00", "\0", "a.mp3", "x" * 300]
    )

    @settings(max_examples=100, derandomize=True, deadline=None)
    @given(st.lists(pieces, max_size=6).map("".join), st.text(min_size=1))
    def check(path, title):
        found = look_up(catalogue, tmp_path, path=path, title=title)
        assert isinstance(found, Miss) or found.bpm == 120

    check()


def test_traktors_grid_markers_may_each_have_a_tempo(tmp_path):
    (tmp_path / "a.nml").write_text("""<NML><COLLECTION><ENTRY>
        <LOCATION VOLUME="C:" DIR="/:m/:" FILE="a.mp3"/><TEMPO BPM="120"/><INFO KEY="1m"/>
        <CUE_V2 TYPE="4" START="0"/><CUE_V2 TYPE="0" START="300"/>
        <CUE_V2 TYPE="4" START="1000"><GRID BPM="60"/></CUE_V2>
    </ENTRY></COLLECTION></NML>""")
    found = look_up([tmp_path / "a.nml"], path="C:\\m\\a.mp3")
    assert (found.beats_s, found.key) == ((0, 0.5, 1, 2), "1m")
