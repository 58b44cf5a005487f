"""Decodes with FFmpeg, to floats at one rate and width. Importing this loads PyAV."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.container import InputContainer

from drivers.chain import Extent, Link
from drivers.decoded import Block, Damage, DecodeError, Piece
from drivers.salvage import Salvage

MAX_LOST_S = 24 * 3600
MAX_STRETCH = 48
MAX_HEADER_BYTES = 1 << 16
# FFmpeg reorders the channels of a wide Ogg. A config counts them in the file's own order.
OGG_COLUMNS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}


def open_container(
    source: Any,
    format_name: str | None = None,
    options: dict[str, str] | None = None,
    open_part: Callable[..., Any] | None = None,
) -> InputContainer:
    """FFmpeg gets `source`, a file object, and no protocol with which to open anything else.

    `open_part` may open the addresses that a playlist names.
    """
    container: InputContainer = av.open(
        source,
        "r",
        format_name,
        container_options={"protocol_whitelist": "none"} | (options or {}),
        metadata_errors="replace",
        io_open=open_part,
    )
    return container


class Decoder:
    """The first good frame sets the rate and the width. What follows is converted to them."""

    def __init__(self, block_frames: int | None = None) -> None:
        """With no `block_frames`, each frame is given as soon as it is decoded."""
        self.rate = self.channels = 0
        self.title: str | None = None
        """From the tags of the container that is being read."""
        self._block_frames = block_frames
        self._lost_s = self._owed_s = 0.0
        self._last: Salvage | None = None

    def chain(
        self, links: Iterable[Link | Extent], format_name: str, *, unfinished: bool = False
    ) -> Generator[Piece]:
        options = {"ignore_length": "1"} if unfinished else {}
        if format_name == "aac":
            options["fflags"] = "+noparse"  # the parser hides where garbage was skipped
        for link in links:
            try:
                with open_container(link, format_name, options) as container:
                    yield from self.container(container, link.tell)
            except av.FFmpegError:
                # A small link is headers with no audio, and an MP3's can hold a picture.
                if self._last and link.size > MAX_HEADER_BYTES and format_name != "mp3":
                    yield from self._damage(self._last.seconds_of(link.size))

    def container(self, container: InputContainer, position: Callable[[], int]) -> Generator[Piece]:
        salvage = Salvage(container, position)
        self.title = _title(container.metadata | salvage.stream.metadata)
        reordered = container.format.name == "ogg" and salvage.stream.codec.name != "flac"
        for kind, run in groupby(_merged(salvage, self._block_frames or 1), _kind):
            if kind is None:
                yield from self._damage(sum(run))  # type: ignore[arg-type]
                continue
            self._last = salvage
            self.rate, self.channels = self.rate or kind[0], self.channels or kind[1]
            if kind[0] * MAX_STRETCH < self.rate:
                raise DecodeError(f"its sample rate falls from {self.rate} to {kind[0]} Hz")
            yield from self._damage(0)
            for block in self._converted(run):  # type: ignore[arg-type]
                columns = OGG_COLUMNS.get(block.shape[1]) if reordered else None
                yield _widened(block.take(columns, axis=1) if columns else block, self.channels)

    def _damage(self, seconds: float) -> Iterator[Damage]:
        """Damage at the very start waits until the rate is known."""
        self._lost_s += seconds
        self._owed_s += seconds
        if self._lost_s > MAX_LOST_S and self._block_frames:
            raise DecodeError(f"over {MAX_LOST_S // 3600} hours of it are damaged or missing")
        if frames := round(self._owed_s * self.rate):
            self._owed_s = 0
            yield Damage(frames)

    def _converted(self, frames: Iterable[AudioFrame]) -> Iterator[Block]:
        resampler = av.AudioResampler("flt", None, self.rate, threads=1)
        for frame in frames:
            yield from map(_block, resampler.resample(frame))
        yield from map(_block, filter(None, resampler.resample(None)))


def _merged(items: Iterable[AudioFrame | float], frames: int) -> Iterator[AudioFrame | float]:
    """Into frames at least so long, as converting a short one costs more than decoding it."""
    fifo = av.AudioFifo()
    for item in items:
        if not isinstance(item, float):
            item.pts = None
            try:
                fifo.write(item)
            except ValueError:  # another format
                yield from filter(None, [fifo.read()])
                fifo = av.AudioFifo()
                fifo.write(item)
            if fifo.samples < frames:
                continue
        yield from filter(None, [fifo.read()])
        if isinstance(item, float):
            yield item
    yield from filter(None, [fifo.read()])


def _kind(item: AudioFrame | float) -> tuple[int, int, str, str] | None:
    if isinstance(item, float):
        return None
    layout = item.layout
    return item.sample_rate, layout.nb_channels, layout.name, item.format.name


def _block(frame: AudioFrame) -> Block:
    width = frame.layout.nb_channels
    plane: Any = frame.planes[0]
    samples: Block = np.frombuffer(plane, np.float32, frame.samples * width)
    return samples.reshape(-1, width).copy()


def _widened(block: Block, channels: int) -> Block:
    """Not by FFmpeg, whose mix of stereo to mono can pass full scale."""
    if block.shape[1] == channels:
        return block
    if channels == 1:
        return np.asarray(block.mean(axis=1, keepdims=True))
    return block.take(range(channels), axis=1, mode="wrap")


def read_title(path: Path) -> str | None:
    """The artist and title in a file's tags, if it has any."""
    try:
        with path.open("rb") as file, open_container(file) as container:
            own = [stream.metadata for stream in container.streams.audio]
            return _title(container.metadata | (own[0] if own else {}))
    except av.FFmpegError:
        return None


def _title(tags: dict[str, str]) -> str | None:
    tags = {key.lower(): value.strip() for key, value in tags.items()}
    return " - ".join(filter(None, [tags.get("artist"), tags.get("title")])) or None
