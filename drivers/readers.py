"""The three ways to read a file: plain samples, FLAC by libsndfile, and the rest by FFmpeg.

The first two are the quickest, and spare the import of PyAV.
"""

import os
import re
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal, Protocol

import numpy as np
import soundfile
from numpy.typing import NDArray

from drivers.chain import HEADERS, Extent, extents
from drivers.decoded import Block, DecodeError, Piece
from drivers.hashed_file import HashedFile

# libsndfile is shown nothing else, as its MP3 decoder prints warnings.
LOSSLESS_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b"fLaC")
PLAYLIST_MAGIC = (b"#extm3u", b"[playlist]", b"ffconcat")
LITTLE_ENDIAN = ("WAV", "WAVEX", "RF64", "W64")
BIG_ENDIAN = ("AIFF", "CAF")
SAMPLE_TYPES = {"PCM_16": "i2", "PCM_24": "i3", "PCM_32": "i4", "FLOAT": "f4", "DOUBLE": "f8"}
# What editors and taggers put after the samples, whether or not they get its size right.
KNOWN_TRAILER = re.compile(rb"\0{0,7}(?i:LIST|ID3[ \2-\4]|JUNK|levl|info|free|APETAGEX)")
CHUNK_NAME = re.compile(rb"[ -~]{4}")
STRAY_BYTES = 1024
MAX_CHUNKS = 1000
DECODED_FRAMES = 1 << 16
NO_AUDIO = "holds no audio"


ToFloats = Callable[[NDArray[np.uint8], str], Block]
"""`to_floats` or a faster equal. That needs numba, which a reader of stored runs does not load."""


class Reader(Protocol):
    rate: int
    channels: int
    frames: int
    """What to expect, or 0 if the file does not say."""
    exact: bool
    """Whether `frames` is certain."""

    def read(self, frames: int) -> Piece:
        """Up to so many frames, or damage of any length. Empty only at the end."""

    def skip(self, frames: int) -> int:
        """Passes over so many frames, and returns how many of them lay beyond the end."""

    def close(self) -> None: ...


def open_reader(file: HashedFile, convert: ToFloats) -> Reader:
    if os.pread(file.descriptor, 4, 0) in LOSSLESS_MAGIC:
        with suppress(soundfile.LibsndfileError):
            header = _SoundFile(file.descriptor, closefd=False)
            if header.format == "FLAC" and header.frames < 1 << 36:
                return FlacReader(file, header)
            with header:
                plain = header.format in LITTLE_ENDIAN + BIG_ENDIAN
                if plain and header.subtype in SAMPLE_TYPES:
                    reader = PlainReader(file, header, convert)
                    if not reader.chained:
                        return reader
    return FfmpegReader(file)


class _SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        return False  # or soundfile seeks after every read


class PlainReader:
    """Believes the header's length only if what follows that length is not more audio."""

    exact = True

    def __init__(self, file: HashedFile, header: Any, convert: ToFloats) -> None:
        self.rate: int = header.samplerate
        self.channels: int = header.channels
        big = header.endian == "BIG" or (header.endian == "FILE" and header.format in BIG_ENDIAN)
        self._file, self._type = file, "<>"[big] + SAMPLE_TYPES[header.subtype]
        self._convert = convert
        self._frame_bytes = int(self._type[-1]) * self.channels
        header.seek(0)  # which leaves the shared descriptor at the first sample
        start = os.lseek(file.descriptor, 0, os.SEEK_CUR)
        end = start + header.frames * self._frame_bytes
        follows = _what_follows(file, end, "little" if header.format in LITTLE_ENDIAN else "big")
        self.chained = follows == "file"
        self.frames = ((file.size if follows == "audio" else end) - start) // self._frame_bytes
        self._left = self.frames

    def read(self, frames: int) -> Block:
        data = self._file.read(self._frame_bytes * min(frames, self._left))
        whole = len(data) // self._frame_bytes
        self._left -= whole
        samples = self._convert(data[: whole * self._frame_bytes], self._type)
        return samples.reshape(whole, self.channels)

    def skip(self, frames: int) -> int:
        skipped = min(frames, self._left)
        os.lseek(self._file.descriptor, skipped * self._frame_bytes, os.SEEK_CUR)
        self._left -= skipped
        return frames - skipped

    def close(self) -> None:
        pass


def _what_follows(
    file: HashedFile, position: int, order: Literal["little", "big"]
) -> Literal["tags", "audio", "file"]:
    """Walks the chunks from here to the end of the file, if chunks they are."""
    tagged = file.size - position < STRAY_BYTES
    tagged |= bool(KNOWN_TRAILER.match(os.pread(file.descriptor, 16, position)))
    for _ in range(MAX_CHUNKS):
        head = os.pread(file.descriptor, 16, position)
        if head.startswith(b"\0"):  # padding to an even length
            head, position = head[1:], position + 1
        if HEADERS["wav"].match(head):
            return "file"
        if len(head) < 8:
            return "tags"
        position += 8 + int.from_bytes(head[4:8], order)
        if not CHUNK_NAME.match(head) or position > file.size:
            break
    return "tags" if tagged else "audio"


class FlacReader:
    """Hands over to FFmpeg where libsndfile stops short: at damage, or at a join."""

    exact = False

    def __init__(self, file: HashedFile, decoder: Any) -> None:
        self.rate: int = decoder.samplerate
        self.channels: int = decoder.channels
        self.frames: int = decoder.frames
        self._file, self._decoder = file, decoder
        self._type = "int16" if decoder.subtype == "PCM_16" else "float32"
        self._given = 0
        self._rest: FfmpegReader | None = None

    def read(self, frames: int) -> Piece:
        if self._rest is None:
            with suppress(soundfile.LibsndfileError):
                block = _scaled(self._decoder.read(frames, self._type, always_2d=True))
                self._file.catch_up()
                self._given += len(block)
                if len(block) or (self._given == self.frames and self._file.at_end):
                    return block
        return self._hand_over().read(frames)

    def skip(self, frames: int) -> int:
        if self._rest is None and self._given + frames < self.frames:
            with suppress(soundfile.LibsndfileError):
                self._given = self._decoder.seek(self._given + frames)
                return 0
        return self._hand_over().skip(frames)

    def _hand_over(self) -> "FfmpegReader":
        if self._rest is None:
            self._rest = FfmpegReader(self._file)
            self._rest.skip(self._given)
        return self._rest

    def close(self) -> None:
        self._decoder.close()
        if self._rest:
            self._rest.close()


class FfmpegReader:
    exact = False

    def __init__(self, file: HashedFile) -> None:
        from drivers.ffmpeg import Decoder

        self._decoder = Decoder(DECODED_FRAMES)
        self._seconds = 0.0
        self._pieces = self._decode(file)
        # FFmpeg calls back into Python for its bytes. In the main thread, a Ctrl-C that landed
        # there would be swallowed, and taken for the end of the file.
        self._thread = ThreadPoolExecutor(1, "decoder")
        try:
            self._piece = self._next()
            if not self._decoder.rate:
                raise DecodeError(NO_AUDIO)
        except BaseException:
            self.close()
            raise
        self.rate, self.channels = self._decoder.rate, self._decoder.channels
        self.frames = round(self._seconds * self.rate)

    def read(self, frames: int) -> Piece:
        piece = self._piece if len(self._piece) else self._next()
        end = frames if isinstance(piece, np.ndarray) else len(piece)
        self._piece = piece[end:]
        return piece[:end]

    def skip(self, frames: int) -> int:
        while frames > len(self._piece):
            frames -= len(self._piece)
            self._piece = self._next()
            if not len(self._piece):
                return frames
        self._piece = self._piece[frames:]
        return 0

    def close(self) -> None:
        self._thread.shutdown()
        self._pieces.close()

    def _next(self) -> Piece:
        piece = self._thread.submit(lambda: next(self._pieces, None)).result()
        return np.empty((0, self._decoder.channels), np.float32) if piece is None else piece

    def _decode(self, file: HashedFile) -> Generator[Piece]:
        from av import FFmpegError, time_base

        from drivers.ffmpeg import open_container

        head = os.pread(file.descriptor, 64, 0)
        # FFmpeg takes the ending as a hint. Behind a large picture, it finds an MP3 by no other.
        ending = ".mp3" if head.startswith(b"ID3") else file.path.suffix
        whole = Extent(file.descriptor, 0, file.size, f"audio{ending}")
        try:
            with open_container(whole) as container:
                self._seconds = (container.duration or 0) / time_base
                if (name := container.format.name) not in HEADERS:
                    yield from self._decoder.container(container, whole.tell)
                    return
        except FFmpegError as error:
            raise DecodeError(f"cannot be read as audio: {_cause(head, error)}") from error
        end = 8 + int.from_bytes(head[4:8], "little")
        unfinished = head.startswith(b"RIFF") and _what_follows(file, end, "little") == "audio"
        links = extents(file.descriptor, file.size, name)
        yield from self._decoder.chain(links, name, unfinished=unfinished)


def _cause(head: bytes, error: Any) -> str:
    if not head:
        return "it is empty"
    if head.removeprefix(b"\xef\xbb\xbf").lower().startswith(PLAYLIST_MAGIC):
        return "it is a playlist; give the audio files themselves"
    if head[4:8] == b"ftyp" and error.errno:
        return "its index is missing or damaged, as when an MP4 recording was never finished"
    return str(error.strerror)


def to_floats(data: NDArray[np.uint8], kind: str) -> Block:
    """Whole samples of a kind such as `<i2`, in one row."""
    return _scaled(_widened(data, kind[0]) if kind.endswith("3") else data.view(kind))


def _widened(packed: NDArray[np.uint8], order: str) -> NDArray[np.int32]:
    """24-bit samples in the top of 32 bits. libsndfile takes about as long as all the analysis."""
    padded = np.append(packed, np.uint8(0))
    words = np.ndarray(len(packed) // 3, f"{order}i4", padded, strides=3).astype(np.int32)
    if order == "<":
        words <<= 8
    else:
        words &= ~0xFF
    return words


def _scaled(samples: NDArray[Any]) -> Block:
    block = samples.astype(np.float32, copy=False)
    if samples.dtype.kind == "i":  # numpy converts these three times as fast as libsndfile
        block *= np.float32(2.0 ** (1 - 8 * samples.itemsize))
    return block
