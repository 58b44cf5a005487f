"""WavPack, the one usual lossless format that holds any float, bit for bit.

A file is a row of blocks that each decode alone. So it can be added to, and one that was cut off
at any byte is good up to there.
"""

import os
import struct
from array import array
from bisect import bisect_right
from pathlib import Path
from typing import Any

import numpy as np

from drivers.decoded import Block, DecodeError

# Magic, size of the rest, version, high bytes of the next two, total frames, first frame, frames,
# flags. A stretch of time has one block for each channel or pair.
HEADER = struct.Struct("<4sIHBBIIII")
MAGIC = b"wvpk"
LAST_BLOCK = 1 << 12
UNKNOWN_LENGTH = 0xFFFFFFFF


def encode(audio: Block, rate: int, first_frame: int) -> bytes:
    """Blocks to put after a file's first `first_frame` frames."""
    import av

    width = audio.shape[1]
    layout = {1: "mono", 2: "stereo"}.get(width, f"{width} channels")
    encoder = av.AudioCodecContext.create("wavpack", "w")
    assert isinstance(encoder, av.AudioCodecContext)
    encoder.sample_rate, encoder.layout, encoder.format = rate, layout, "fltp"
    encoder.options = {"compression_level": "0"}
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio.T), "fltp", layout)
    frame.sample_rate = rate
    data = bytearray().join(map(bytes, encoder.encode(frame) + encoder.encode(None)))
    offset = 0
    while offset < len(data):
        magic, size, version, _, _, _, index, frames, flags = HEADER.unpack_from(data, offset)
        high, low = divmod(first_frame + index, 1 << 32)
        fields = magic, size, version, high, 0, UNKNOWN_LENGTH, low, frames, flags
        HEADER.pack_into(data, offset, *fields)
        offset += 8 + size
    return bytes(data)


class WavPackFile:
    """Reads what `encode` gave, as far as it is whole. Any damage before that is an error."""

    def __init__(self, path: Path, rate: int, channels: int) -> None:
        import av

        self.rate, self.widths = rate, [channels]
        self._path = path
        self._file = path.open("rb", buffering=0)
        self._starts, self._offsets = array("q", [0]), array("q", [0])
        self._index()
        self.frames = self._starts[-1]
        self._decoder: Any = av.CodecContext.create("wavpack", "r")
        self._decoder.options = {"err_detect": "crccheck+explode"}
        self._position = 0
        self._rest = np.empty((0, 0), np.float32)

    def read(self, frames: int) -> Block:
        """Up to so many frames. Empty only at the end."""
        if not len(self._rest) and self._position < self.frames:
            number = bisect_right(self._starts, self._position) - 1
            self._rest = self._decode(number)[self._position - self._starts[number] :]
        block, self._rest = self._rest[:frames], self._rest[frames:]
        self._position += len(block)
        return block

    def skip(self, frames: int) -> None:
        self._position += frames
        self._rest = self._rest[frames:]

    def hashes(self) -> list[str]:
        return []

    def close(self) -> None:
        self._file.close()

    def _index(self) -> None:
        descriptor = self._file.fileno()
        offset, end = 0, os.fstat(descriptor).st_size
        while len(head := os.pread(descriptor, HEADER.size, offset)) == HEADER.size:
            magic, size, *_, frames, flags = HEADER.unpack(head)
            offset += 8 + size
            if magic != MAGIC or offset > end:
                break
            if flags & LAST_BLOCK:
                self._starts.append(self._starts[-1] + frames)
                self._offsets.append(offset)

    def _decode(self, number: int) -> Block:
        import av

        start, end = self._offsets[number : number + 2]
        try:
            data = os.pread(self._file.fileno(), end - start, start)
            [frame] = self._decoder.decode(av.Packet(data))
        except (av.FFmpegError, OSError, ValueError) as error:
            raise DecodeError(f"{self._path} is damaged; copy the run again") from error
        planes = [np.frombuffer(plane, np.float32, frame.samples) for plane in frame.planes]
        return np.stack(planes, axis=1)
