"""The lossless recording: every frame that was heard, as 32-bit floats in one RF64 file.

Gaps take no space in it. The journal says where they were.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
from blake3 import blake3

from monitor.store.format import RECORDING
from monitor.taps import Block


class Recording:
    def __init__(self, folder: Path, rate: int) -> None:
        self.size = 0
        self.hash = blake3()
        self._path = folder / RECORDING
        self._rate = rate

    def append(self, blocks: Sequence[Block]) -> None:
        """Opened and closed each time, so that the header is right whenever the process dies."""
        if not self.size:
            channels = blocks[0].shape[1]
            soundfile.SoundFile(
                self._path, "w", self._rate, channels, "FLOAT", format="RF64"
            ).close()
        audio = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        with soundfile.SoundFile(self._path, "r+") as file:
            file.seek(0, soundfile.SEEK_END)
            file.write(audio)
        self.hash.update(audio.tobytes())
        self.size += audio.nbytes
