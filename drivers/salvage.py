"""Decodes one container to its end, through any damage, and measures the time that was lost."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import av
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer

# These hold no timestamps, so lost time is reckoned from lost bytes. Each frame starts so.
SYNC_BYTES = {"mp3": 0xFF, "aac": 0xFF, "ac3": 0x0B, "eac3": 0x0B}
TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICSBEGIN")
DURATION_TAG = re.compile(r"(\d{1,4}):(\d\d):(\d\d\.\d+)")
# Garbage can pass for a lossy frame, but hardly for this many in a row.
TRUSTED_RUN = 3
JITTER_S, FLAC_JITTER_S = 0.05, 1e-6
# A longer jump of the timestamps is a new clock, and not lost time.
MAX_JUMP_S = 3600
# A capture begins and ends in mid-frame, which is no damage.
RAGGED_END_S = 0.1
MAX_STUCK_READS = 10_000
# What may follow the start of the last packet in a sound file: a page, or a tag.
TRAILER_BYTES = {"ogg": 1 << 16, "aac": 1 << 12}


class Salvage:
    """Iterates over good frames, with the seconds that are missing between them."""

    def __init__(self, container: InputContainer, position: Callable[[], int]) -> None:
        """`position` tells how far the container's bytes have been read."""
        stream = container.streams.best("audio")
        if not isinstance(stream, AudioStream) or not stream.codec_context:
            raise av.error.DecoderNotFoundError(0, "it holds no audio that FFmpeg can decode")
        for other in container.streams:
            if other is not stream:
                other.discard = av.stream.Discard.all
        self.stream, self._codec = stream, stream.codec_context
        self._container, self._position = container, position
        self._format = container.format.name
        self._stamped = self._format not in SYNC_BYTES
        self._jitter_s = FLAC_JITTER_S if self._format == "flac" else JITTER_S
        self._lossy = bool(stream.codec_context.codec.lossy)
        if not self._lossy:
            stream.codec_context.options = {"err_detect": "crccheck+explode"}
        self._held: list[tuple[AudioFrame, int]] = []
        self._trusted = self._in_tag = self._merged = False
        self._shape = 0, 0
        self._next_s: float | None = None
        self._next_byte: int | None = None
        self._good_s = 0.0
        self._good_bytes = self._lost_bytes = 0

    def __iter__(self) -> Iterator[AudioFrame | float]:
        for packet in self._packets():
            frames = self._decode(packet)
            if frames is None:
                yield from self._reject(packet)
                continue
            if frames and self._format == "flac":
                self._unstamp_if_merged(frames)
            for frame in frames:
                yield from self._hold(frame, packet.size // len(frames))
        if self._trusted or not self._lost_bytes:
            yield from self._release(keep=0)
        if (lost_s := self._lost_at_end()) > RAGGED_END_S:
            yield lost_s

    def seconds_of(self, size: int) -> float:
        """How long this many bytes would play, going by the good ones."""
        return size * self._good_s / self._good_bytes if self._good_bytes else 0.0

    def _packets(self) -> Iterator[Any]:
        stuck, reached = 0, 0
        while stuck < MAX_STUCK_READS:
            try:
                yield from self._container.demux(self.stream)
                return
            except av.FFmpegError:
                stuck = stuck + 1 if self._position() <= reached else 0
                reached = max(reached, self._position())
        self._lost_bytes += 1

    def _decode(self, packet: Any) -> list[AudioFrame] | None:
        if packet.pos is not None and packet.size:
            if self._format == "aac" and self._next_byte is not None:
                # This demuxer skips garbage without a word, and small tags too.
                skipped = packet.pos - self._next_byte
                self._lost_bytes += skipped if skipped > packet.size else 0
            self._next_byte = packet.pos + packet.size
            if not self._stamped and memoryview(packet)[0] != SYNC_BYTES[self._format]:
                return None  # the parser puts garbage in front of the next frame
        try:
            return self._codec.decode(packet)
        except av.FFmpegError:
            return None if packet.size else []

    def _unstamp_if_merged(self, frames: list[AudioFrame]) -> None:
        """FLAC's parser merges damage with the frames before it, under a later one's stamp."""
        self._merged = len(frames) > 1
        if self._merged:
            self._next_s = self._next_s or 0.0
            for frame in frames:
                frame.pts = None

    def _reject(self, packet: Any) -> Iterator[AudioFrame | float]:
        if bytes(packet).startswith(TAGS):
            yield from self._release(keep=0)
            self._in_tag = True
        if self._next_s is None and self._stamped:
            first = self._held[0][0] if self._held else packet
            self._next_s = None if first.pts is None else float(first.pts * packet.time_base)
        self._drop_held(packet.size)
        # An MP3 frame borrows bits from those before it, and the wrong ones make a loud noise.
        self._codec.flush_buffers()

    def _drop_held(self, more_bytes: int = 0) -> None:
        """The frame just before the damage may hold the start of it."""
        if not self._in_tag:
            self._lost_bytes += more_bytes + sum(size for _, size in self._held)
        self._held.clear()
        self._trusted = False

    def _hold(self, frame: AudioFrame, size: int) -> Iterator[AudioFrame | float]:
        if (shape := (frame.sample_rate, frame.layout.nb_channels)) != self._shape:
            self._shape = shape
            if self._trusted:
                yield from self._release(keep=0)
            self._drop_held()
        self._held.append((frame, size))
        if self._trusted or not self._lossy or len(self._held) >= TRUSTED_RUN:
            self._trusted, self._in_tag = True, False
            yield from self._release(keep=int(self._lossy))

    def _release(self, keep: int) -> Iterator[AudioFrame | float]:
        while len(self._held) > keep:
            frame, size = self._held.pop(0)
            seconds, first = frame.samples / frame.sample_rate, not self._good_s
            self._good_s += seconds
            self._good_bytes += size
            start_s = frame.time if self._stamped and frame.pts is not None else None
            if (lost_s := self._lost_before(start_s)) > first * RAGGED_END_S:
                yield lost_s
            start_s = self._next_s if start_s is None else start_s
            self._next_s = None if start_s is None else start_s + seconds
            self._lost_bytes = 0
            yield frame

    def _lost_before(self, start_s: float | None) -> float:
        if start_s is not None and self._next_s is not None:
            least_s = 0 if self._lost_bytes else self._jitter_s
            if least_s < start_s - self._next_s < MAX_JUMP_S:
                return start_s - self._next_s
        return self.seconds_of(self._lost_bytes) if self._lost_bytes else 0

    def _matroska_s(self) -> float:
        """Its demuxer takes a damaged ending for the end, but it states the true length."""
        if self._format != "matroska,webm":
            return 0
        if tag := DURATION_TAG.fullmatch(self.stream.metadata.get("DURATION", "")):
            return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
        alone = len(self._container.streams) == 1
        return (self._container.duration or 0) / av.time_base if alone else 0

    def _lost_at_end(self) -> float:
        stream, damaged = self.stream, self._lost_bytes or self._merged
        if damaged and self._next_s and stream.duration and stream.time_base:
            end_s = float(((stream.start_time or 0) + stream.duration) * stream.time_base)
            if end_s > self._next_s:
                return end_s - self._next_s
        if self._next_s and (short_s := self._matroska_s() - self._next_s) > 1:
            return short_s
        unread = self._position() - (self._next_byte or 0)
        skipped = unread if unread > TRAILER_BYTES.get(self._format, unread) else 0
        return self.seconds_of(self._lost_bytes + skipped)
