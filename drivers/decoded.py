"""What every decoder gives: blocks of samples, and the damage between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Block = NDArray[np.float32]


class DecodeError(Exception):
    """The message gives the cause, in words for the user."""


@dataclass(frozen=True)
class Damage:
    """Frames that could not be decoded. It has a length and is sliced, as a block is."""

    frames: int

    def __len__(self) -> int:
        return self.frames

    def __getitem__(self, part: slice) -> "Damage":
        return Damage(len(range(self.frames)[part]))


Piece = Block | Damage
