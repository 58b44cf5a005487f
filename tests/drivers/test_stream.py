"""Streams from small servers of the tests' own. `tests/system/test_radio.py` has the real ones."""

import base64
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivers import station as station_module
from drivers.audiofile import read_whole
from drivers.playout import Playout, WithheldSilence
from drivers.station import STALL_S, Station
from monitor.model.inputs import Gap
from monitor.sources.clock import Arrival, FrameClock
from tests.media import RATE, encode, music
from tests.radio import PASSWORD, Files, serve

TICK_S = 0.025


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setattr(station_module, "PART_RETRY_S", 0)
    with ExitStack() as stack:
        yield stack


def answering(status=200, headers=(), body=b"", seen=None):
    class Handler(Files):
        def do_GET(self):
            if seen is not None:
                seen.append(self.headers)
            self.send_response(status)
            for name, value in dict(headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    return Handler


def hear(url, playlists=None):
    """The audio, the titles with their times, and why it ended."""
    station, blocks, titles = Station(url, None, {} if playlists is None else playlists), [], []
    for item in station:
        if isinstance(item, str):
            titles.append((item, sum(map(len, blocks)) / RATE))
        else:
            blocks.append(item)
    return np.concatenate(blocks or [np.empty((0, 2))]), titles, station.failure


def hls(*segments):
    entries = "".join(f"#EXTINF:2,\n{segment}\n" for segment in segments)
    return f"#EXTM3U\n#EXT-X-VERSION:4\n#EXT-X-TARGETDURATION:2\n{entries}#EXT-X-ENDLIST\n"


def test_icecasts_titles_are_taken_out_of_the_audio_and_keep_their_place(stack, tmp_path):
    path = encode(tmp_path / "a.mp3", music(6), options={"write_xing": "0"})
    data, body = path.read_bytes(), b""
    names = {0: "It's; é".encode(), 4: "Zoë".encode("latin-1"), 5: "Zoë".encode()}
    for number, start in enumerate(range(0, len(data), 8000)):
        title = b"StreamTitle='%s';StreamUrl='';" % names[number] if number in names else b""
        blocks = -(-len(title) // 16)
        body += (part := data[start : start + 8000])
        body += bytes([blocks]) + title.ljust(16 * blocks, b"\0") if len(part) == 8000 else b""
    audio, titles, failure = hear(serve(stack, answering(200, {"icy-metaint": "8000"}, body)))
    assert np.array_equal(audio, read_whole(path)[0])
    assert [title for title, _ in titles] == ["It's; é", "Zoë"]
    assert titles[1][1] == pytest.approx(40_000 / len(data) * 6, abs=0.2)
    assert failure.endswith("ended")


def test_each_link_of_an_ogg_brings_its_title(stack, tmp_path):
    parts = [encode(tmp_path / "a.ogg", music(2), artist="A", title=n).read_bytes() for n in "xy"]
    audio, titles, _ = hear(serve(stack, answering(body=b"".join(parts))))
    assert len(audio) == pytest.approx(4 * RATE, abs=300)
    assert titles == [("A - x", 0), ("A - y", pytest.approx(2, abs=0.01))]


def test_a_stations_link_and_an_hls_master_lead_to_the_audio(stack, tmp_path):
    data = encode(tmp_path / "a.ts", music(4)).read_bytes()
    half = len(data) // 376 * 188
    ranges = f"#EXT-X-BYTERANGE:{half}@0\na.ts", f"#EXT-X-BYTERANGE:{len(data) - half}@{half}\na.ts"
    (tmp_path / "low.m3u8").write_text(hls(*ranges))
    (tmp_path / "all").write_text("\ufeff#EXTM3U\r\n#EXT-X-STREAM-INF:BANDWIDTH=9\r\nlow.m3u8\r\n")
    (tmp_path / "a.pls").write_text("[playlist]\nNumberOfEntries=1\nFile1=all\nTitle1=A\n")

    class Ranged(Files):
        def do_GET(self):
            if not (wanted := self.headers["Range"]):
                return super().do_GET()
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            return answering(206, body=data[first : last + 1]).do_GET(self)

    audio, _, _ = hear(serve(stack, partial(Ranged, directory=tmp_path)) + "/a.pls")
    assert np.array_equal(audio, read_whole(tmp_path / "a.ts")[0])


def test_the_tags_of_mp3_segments_are_no_damage(stack, tmp_path):
    encode(tmp_path / "a.mp3", music(2))
    (tmp_path / "live.m3u8").write_text(hls("a.mp3", "a.mp3", "a.mp3"))
    audio, _, _ = hear(serve(stack, partial(Files, directory=tmp_path)) + "/live.m3u8")
    assert len(audio) == pytest.approx(6 * RATE, abs=RATE // 5)


def test_segments_that_were_heard_are_no_recovery(stack, tmp_path):
    encode(tmp_path / "a.ts", music(2))
    (tmp_path / "live.m3u8").write_text(hls("a.ts"))
    url, playlists = serve(stack, partial(Files, directory=tmp_path)) + "/live.m3u8", {}
    assert len(hear(url, playlists)[0]) > RATE
    audio, _, failure = hear(url, playlists)
    assert not len(audio) and "no new segments" in failure
    (tmp_path / "live.m3u8").write_text(hls("a.ts?2"))
    assert len(hear(url, playlists)[0]) > RATE


def test_an_encrypted_stream_says_so_at_every_try(stack, tmp_path):
    (tmp_path / "key").write_bytes(bytes(16))
    locked = hls("a.ts").replace("#EXTINF", '#EXT-X-KEY:METHOD=AES-128,URI="key"\n#EXTINF')
    (tmp_path / "live.m3u8").write_text(locked)
    url, playlists = serve(stack, partial(Files, directory=tmp_path)) + "/live.m3u8", {}
    for _ in range(2):
        assert "is encrypted" in hear(url, playlists)[2]


@pytest.mark.parametrize("target", ["{file}", "file://{file}", "{other}/a.mp3"])
@pytest.mark.parametrize(
    "text", [hls("{0}"), "#EXTM3U\n{0}\n", "ffconcat version 1.0\nfile '{0}'\n"], ids=range(3)
)
def test_a_playlist_opens_no_file_and_no_other_server(stack, tmp_path, text, target):
    file, seen = encode(tmp_path / "a.mp3", music(1)), []
    other = serve(stack, answering(body=file.read_bytes(), seen=seen))
    (site := tmp_path / "site").mkdir()
    (site / "list").write_text(text.format(target.format(file=file, other=other)))
    audio, _, failure = hear(serve(stack, partial(Files, directory=site)) + "/list")
    assert not len(audio) and not seen and "ended" not in failure


def test_the_password_goes_to_its_own_server_alone_and_into_no_message(stack):
    first, second = [], []
    other = serve(stack, answering(401, seen=second))
    url = serve(stack, answering(302, {"Location": other}, seen=first))
    url = url.replace("//", f"//dj:{PASSWORD}%40@") + f"/{PASSWORD}?key={PASSWORD}"
    failure = hear(url)[2]
    assert base64.b64decode(first[0]["Authorization"][6:]) == f"dj:{PASSWORD}@".encode()
    assert "Authorization" not in second[0]
    assert "HTTP 401" in failure and PASSWORD not in failure
    stack.close()
    failure = hear(url)[2]
    assert failure.endswith("Connection refused") and PASSWORD not in failure


def played(burst_s, pauses, speed=1, rate=8000):
    """Audio arrives after each pause, as much as the pause lasted."""
    playout, clock, now = Playout(rate, 0, live=True), FrameClock(rate, 0), 0.0
    sent, heard, starved_s = 0, [], 0
    for wait_s, audio_s in [(0, burst_s), *((pause, speed * pause) for pause in pauses)]:
        for _ in range(round(wait_s / TICK_S)):
            now += TICK_S
            if blocks := playout.take(now):
                heard += clock.add(Arrival(np.concatenate(blocks), now))
            starved_s = max(starved_s, playout.starved_s(now))
        playout.add(np.arange(sent, sent := sent + round(audio_s * rate)), now)
    return heard, starved_s, playout


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(0.1, 20), st.lists(st.floats(0.05, STALL_S - 0.1), min_size=1, max_size=8))
def test_bursts_and_pauses_make_no_gap_and_lose_no_sample(burst_s, pauses):
    heard, starved_s, playout = played(burst_s, pauses)
    assert playout.behind_s < 2 * STALL_S
    assert starved_s < STALL_S and not any(isinstance(each, Gap) for each in heard)
    samples = np.concatenate(heard)
    assert np.array_equal(samples, np.arange(len(samples)))


def test_it_catches_up_with_a_long_burst_but_keeps_what_segments_need():
    assert played(30, [0.25] * 480)[2].seconds < 3
    _, starved_s, playout = played(30, [10] * 30)
    assert starved_s == 0 and playout.seconds < 21


def test_a_stream_that_is_slow_for_good_shows_but_a_slow_clock_does_not():
    assert played(4, [1] * 200, speed=0.9)[2].behind_s > 2 * STALL_S
    assert played(2, [1] * 600, speed=0.998)[2].behind_s < 0.5


@pytest.mark.parametrize("name", ["a.oga", "a.ogg"])
def test_only_ogg_flac_withholds_silence(stack, tmp_path, name):
    data = encode(tmp_path / name, music(1)).read_bytes()
    station = Station(serve(stack, answering(body=data)), None, {})
    assert list(station) and station.withholds_silence == (name == "a.oga")


def played_as_flac(pages, rate=44_100):
    """Each page is so many seconds of one value, and arrives at its end. Also when it stalled."""
    playout, withheld = Playout(rate, 0, live=True), WithheldSilence(rate, 1, STALL_S)
    now, heard, clock = 0.0, [], FrameClock(rate, 0)
    playout.add(np.ones((rate, 1), np.float32), now)
    for seconds, value in pages:
        for _ in range(round(seconds / TICK_S)):
            now += TICK_S
            withheld.fill(playout, now)
            if withheld.mistaken or playout.starved_s(now) > STALL_S:
                return np.concatenate(heard), now
            assert playout.behind_s < 2 * STALL_S
            if blocks := playout.take(now):
                heard += clock.add(Arrival(np.concatenate(blocks), now))
        playout.add(withheld.rest_of(np.full((round(seconds * rate), 1), value, np.float32)), now)
    return np.concatenate(heard), None


@pytest.mark.parametrize("silent_s", [[2], [8], [23.5, 23.5, 23.5, 5]])
def test_withheld_silence_is_played_at_its_true_length(silent_s):
    sound = [(0.1, 1)] * 60
    heard, stalled_s = played_as_flac([*sound, *((each, 0) for each in silent_s), *sound])
    assert stalled_s is None and heard[-1] == 1
    assert np.count_nonzero(heard == 0) == sum(silent_s) * 44_100


@pytest.mark.parametrize("music_s", [3, 20])
def test_one_withheld_silence_after_another_is_no_slow_stream(music_s):
    sound = [(0.1, 1)] * 10 * music_s
    heard, stalled_s = played_as_flac([*sound, *[(10, 0), *sound] * 6, *[(0.1, 1)] * 60])
    assert stalled_s is None and np.count_nonzero(heard == 0) == 60 * 44_100


def test_a_stall_shows_once_the_page_is_overdue_or_has_sound_in_it():
    assert played_as_flac([(60, 0)])[1] == pytest.approx(34, abs=2)
    assert played_as_flac([(8, 1), (1, 1)])[1] == pytest.approx(8, abs=0.1)
