"""The lossless recording: every frame that was heard, as 32-bit floats in one RF64 file.

Gaps take no space in it. The journal says where they were.
"""

from pathlib import Path

import soundfile
from blake3 import blake3

from monitor.store.format import RECORDING
from monitor.taps import Block


class Recording:
    def __init__(self, folder: Path, rate: int) -> None:
        self.frames = self.size = 0
        self.hash = blake3()
        self._path = folder / RECORDING
        self._rate = rate

    def append(self, audio: Block) -> None:
        """After a failure, the same audio can be given again: it overwrites what got through."""
        if not self.frames:
            self._path.touch(0o640)
            soundfile.SoundFile(
                self._path, "w", self._rate, audio.shape[1], "FLOAT", format="RF64"
            ).close()
        # Opened and closed each time, so that the header is right whenever the process dies.
        with soundfile.SoundFile(self._path, "r+") as file:
            file.seek(self.frames)
            file.write(audio)
        self.hash.update(audio.tobytes())
        self.frames += len(audio)
        self.size += audio.nbytes
