"""One connection to a stream: fetches it over HTTP, and decodes it until it ends.

FFmpeg never touches the network. It is handed bytes, and asks here for each part of an HLS stream.
"""

import io
import re
import socket
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

import av
import requests
import urllib3

from drivers.chain import CHUNK_BYTES, links
from drivers.decoded import Damage, DecodeError, Piece
from drivers.ffmpeg import Decoder, open_container

TIMEOUT_S = 5, 90  # to connect; to read, which the player's own deadlines come before
MAX_PLAYLIST_MB = 8
MAX_NESTED_PLAYLISTS = 3
PART_TRIES, PART_RETRY_S = 3, 0.3
MAX_KNOWN_PLAYLISTS = 20
STALL_S = 4.0
OGG_STALL_S = 7.0  # digital silence takes six seconds to fill a page
MAX_DAMAGE_S = 2  # a live stream's timestamps can jump by more than the time that passed
SNIFF_BYTES = 33  # an Ogg's codec is named at the end of these
# Probes of an idle connection, a second apart. macOS has its own name for the first.
KEEPALIVE = {"TCP_KEEPIDLE": 1, "TCP_KEEPALIVE": 1, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 4}
PLAYLIST = re.compile(rb"(\xef\xbb\xbf)?\s*(#EXTM3U|\[playlist\]|https?://)", re.IGNORECASE)
ENTRY = re.compile(r"^[ \t]*(?:File\d+=)?(?![#\[]|\w+=)(\S+)", re.IGNORECASE | re.MULTILINE)
ICY_TITLE = re.compile(rb"StreamTitle='(.*?)';(?=\w+=|\0|$)", re.DOTALL)
QUICK_START = {"analyzeduration": "500000"}
HLS = {"http_persistent": "0", "http_multiple": "0", "extension_picky": "0"}
NETWORK_ERRORS = (OSError, ValueError, urllib3.exceptions.HTTPError)
ADVICE = {401: "; check the user and password", 404: "; its source may be off the air"}


class Station:
    """No message of its own holds more of an address than the host, as the rest may be secret."""

    def __init__(self, url: str, rate: int | None, playlists: dict[str, bytes]) -> None:
        """`playlists` holds each HLS playlist as it last stood, from connection to connection."""
        parts = urlsplit(url)
        self.host = parts.netloc.rpartition("@")[2]
        self.live = True
        self.stall_s = STALL_S
        self.withholds_silence = False
        """Ogg FLAC packs digital silence so tightly that nothing is sent for many seconds."""
        self.failure: str | None = None
        """Once this is set, from any thread, nothing more is read."""
        self.decoder = Decoder()
        self.decoder.rate = rate or 0
        self._url = parts._replace(netloc=self.host).geturl()
        login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
        self._login = login if any(login) else None
        self._servers = {_server(self._url)}
        self._session = requests.Session()
        self._icy_title: str | None = None
        self._playlists, self._earlier_playlists = playlists, dict(playlists)

    def __iter__(self) -> Iterator[Piece | str]:
        """The audio, with each new title before its own. `failure` then says why it ended."""
        title, frames, heard_before = None, 0, dict(self._playlists)
        try:
            for piece in self._pieces():
                if not isinstance(piece, Damage):
                    frames += len(piece)
                elif frames < self.decoder.rate:
                    continue  # the jump from a stream's stored headers to its present
                else:
                    piece = piece[: MAX_DAMAGE_S * self.decoder.rate]
                if (latest := self._icy_title or self.decoder.title) and latest != title:
                    yield (title := latest)
                yield piece
                if self.failure:
                    break
            self.fail(f"the stream from {self.host} ended")
        except DecodeError as error:
            self.fail(str(error))
        except av.FFmpegError as error:
            self.fail(f"what {self.host} sends cannot be read as audio: {error.strerror}")
        finally:
            self._session.close()
            if not frames:  # or next time "no new segments" would hide the real cause
                self._playlists.clear()
                self._playlists.update(heard_before)

    def fail(self, reason: str) -> None:
        self.failure = self.failure or reason

    def _pieces(self) -> Iterator[Piece]:
        url = self._url
        for _ in range(MAX_NESTED_PLAYLISTS + 1):
            with self._get(url, {"Icy-MetaData": "1"}) as response:
                self._servers.add(_server(response.url))
                body = Body(self._chunks(response))
                if not PLAYLIST.match(body.head):
                    self.live = "Content-Length" not in response.headers
                    if self.live and body.head.startswith(b"\x7fFLAC", 28):
                        self.withholds_silence = True
                        _keep_alive(response)
                    yield from self._audio(body)
                    return
                playlist = self._playlist(response.url, body)
            if b"#EXT-X-" in playlist:
                yield from self._hls(playlist, response.url)
                return
            if not (entry := ENTRY.search(_text(playlist))):
                raise DecodeError(f"the playlist at {self.host} is empty")
            with suppress(ValueError):
                url = urljoin(response.url, entry[1])
        raise DecodeError(f"the playlist at {self.host} leads only to more playlists")

    def _audio(self, body: "Body") -> Iterator[Piece]:
        if body.head.startswith(b"OggS"):
            self.stall_s = STALL_S if self.withholds_silence else OGG_STALL_S
            yield from self.decoder.chain(links(body.read, "ogg"), "ogg")
            return
        endless = {"ignore_length": "1"} if self.live else {}
        with open_container(body, None, QUICK_START | endless) as container:
            yield from self.decoder.container(container, body.tell)

    def _hls(self, text: bytes, url: str) -> Iterator[Piece]:
        playlist = io.BytesIO(text)
        playlist.name = url
        with open_container(playlist, "hls", QUICK_START | HLS, self._open_part) as container:
            self.live = not container.duration
            yield from self.decoder.container(container, playlist.tell)

    def _open_part(self, url: str, _: int, options: dict[str, str]) -> "Body":
        """FFmpeg takes an empty part better than an exception."""
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        for tries_left in reversed(range(PART_TRIES)):
            if self.failure:
                break
            try:
                response = self._get(url, headers)
                body = Body(self._chunks(response), response.close)
                if PLAYLIST.match(body.head):
                    return Body(iter([self._playlist(response.url, body)]), response.close)
                if body.head:  # a playlist is empty while it is being rewritten
                    return body
            except DecodeError as error:
                if not tries_left:
                    self.fail(str(error))
            time.sleep(PART_RETRY_S)
        return Body(iter(()))

    def _playlist(self, url: str, body: "Body") -> bytes:
        text = bytearray()
        while chunk := body.read(CHUNK_BYTES):
            text += chunk
            if len(text) > MAX_PLAYLIST_MB * 1e6:
                raise DecodeError(f"the playlist at {self.host} is over {MAX_PLAYLIST_MB} MB")
        if b"#EXTINF" in text and b"#EXT-X-" in text:
            # A dead encoder leaves its last segments there, and they must not pass for a recovery.
            if self._earlier_playlists.get(url) == bytes(text):
                raise DecodeError(f"the stream from {self.host} has no new segments")
            self._earlier_playlists.pop(url, None)
            if len(self._playlists) >= MAX_KNOWN_PLAYLISTS:
                self._playlists.clear()
            self._playlists[url] = bytes(text)
        return bytes(text).removeprefix(BOM_UTF8).lstrip()

    def _get(self, url: str, headers: dict[str, str]) -> requests.Response:
        try:
            if url.startswith("crypto"):
                raise DecodeError(f"the stream from {self.host} is encrypted, so it cannot be read")
            if _server(url) not in self._servers:
                raise DecodeError(
                    f"the playlist at {self.host} names a file or another server, which is not "
                    "followed; give the address of the stream itself"
                )
            response = self._session.get(
                url,
                headers=headers | {"User-Agent": "setwatch", "Accept-Encoding": "identity"},
                auth=self._login if _server(url) == _server(self._url) else None,  # type: ignore[arg-type]
                stream=True,
                timeout=TIMEOUT_S,
            )
        except NETWORK_ERRORS as error:
            raise DecodeError(f"cannot connect to {self.host}: {_cause(error)}") from None
        if not response.ok:
            response.close()
            status = response.status_code
            raise DecodeError(f"{self.host} answered HTTP {status}{ADVICE.get(status, '')}")
        return response

    def _chunks(self, response: requests.Response) -> Iterator[bytes]:
        """The body as it arrives, less the titles that Icecast puts in it at a fixed interval."""
        raw = response.raw
        try:
            left = interval = max(0, int(response.headers.get("icy-metaint", 0)))
            while not self.failure and (chunk := raw.read1(min(left or CHUNK_BYTES, CHUNK_BYTES))):
                yield chunk
                if interval and not (left := left - len(chunk)):
                    left, size = interval, 16 * int.from_bytes(raw.read(1))
                    if size and (title := ICY_TITLE.search(raw.read(size))):
                        self._icy_title = _text(title[1]).strip()
        except NETWORK_ERRORS as error:
            self.fail(f"the connection to {self.host} broke: {_cause(error)}")


class Body:
    """Chunks as a file that cannot seek."""

    def __init__(self, chunks: Iterator[bytes], close: Callable[[], None] = lambda: None) -> None:
        self.close = close
        self.head = self._ready = b""
        while len(self.head) < SNIFF_BYTES and (chunk := next(chunks, b"")):
            self.head += chunk
        self._chunks = chain([self.head], chunks)
        self._position = 0

    def read(self, size: int) -> bytes:
        if not self._ready:
            self._ready = next(self._chunks, b"")
        data, self._ready = self._ready[:size], self._ready[size:]
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position


def _keep_alive(response: requests.Response) -> None:
    """So that a dead network breaks the connection before it can pass for silence."""
    with suppress(OSError), socket.socket(fileno=socket.dup(response.raw.fileno())) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in KEEPALIVE.items():
            if hasattr(socket, name):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _server(url: str) -> tuple[str, str, int]:
    # Read as the client will read it, so that no address can mean one host here and another there.
    parts = urllib3.util.parse_url(url)
    scheme = parts.scheme or ""
    return scheme, parts.host or "", parts.port or (443 if scheme == "https" else 80)


def _text(data: bytes) -> str:
    """Icecast's default for titles is Latin-1, but most sources send UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _cause(error: BaseException) -> str:
    """The innermost error, as the outer ones quote the address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, TimeoutError):
        return "it does not answer"
    return getattr(error, "strerror", None) or f"its answer is not valid ({type(error).__name__})"
