"""Recorded audio and its inputs as one source, at full speed."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import takewhile
from typing import Protocol, cast

from drivers.decoded import Damage, Piece
from monitor.model.inputs import Gap, Input
from monitor.model.progress import OnProgress
from monitor.sources.source import Delivery, Interleaved

INPUTS_PER_POLL = 1000
PROGRESS_EVERY_S = 60
DAMAGED = "the file is damaged here"


class AudioReader(Protocol):
    @property
    def rate(self) -> int: ...

    @property
    def frames(self) -> int:
        """What to expect, which may be wrong."""

    def read(self, frames: int) -> Piece:
        """The columns of `Taps.channels`, in an array that is not reused. Empty at the end."""

    def hashes(self) -> dict[str, str]:
        """Of the files that were read, by role. This ends the reading."""

    def close(self) -> None: ...


class Playback:
    """Gives each input at its own frame, so that block size does not change where it falls."""

    def __init__(
        self,
        reader: AudioReader,
        inputs: Iterable[tuple[int, Input]],
        block_frames: int | None = None,
        on_progress: OnProgress | None = None,
        stored_frames: int | None = None,
        cuts: Callable[[Input], bool] = lambda _: True,
    ) -> None:
        """`stored_frames` is the length of the run being replayed. A file's run ends with it.

        `cuts` says whether an input must come between two blocks. Small blocks are slow.
        """
        self.reader = reader
        self.rate = reader.rate
        self.ended = False
        self._block_frames = block_frames or self.rate
        self._on_progress = on_progress
        self._stored_frames = stored_frames
        self._frame = self._progress_at = 0
        self._rest: Piece | None = None
        self._cuts = cuts
        self._inside: deque[tuple[int, Input]] = deque()
        """The inputs that need not cut the audio, and wait for the block that they fall in."""
        self._playing = self._play(inputs)

    def poll(self) -> Iterator[Delivery]:
        """One block of the reader's, with the inputs that fall in it."""
        if self._on_progress and self._frame >= self._progress_at:
            self._progress_at += PROGRESS_EVERY_S * self.rate
            frames = self._stored_frames or self.reader.frames
            self._on_progress(self._frame / self.rate, max(frames, self._frame) / self.rate)
        return cast(Iterator[Delivery], takewhile(lambda each: each is not None, self._playing))

    def close(self) -> None:
        self.reader.close()

    def _play(self, inputs: Iterable[tuple[int, Input]]) -> Iterator[Delivery | None]:
        """None ends a poll."""
        for count, (frame, event) in enumerate(inputs, 1):
            if count % INPUTS_PER_POLL and not self._cuts(event):
                self._inside.append((frame, event))
                continue
            if not (yield from self._play_to(frame)):
                break
            yield event
            if isinstance(event, Gap):
                self._frame += event.frames
            if count % INPUTS_PER_POLL == 0:
                yield None
        yield from self._play_to(
            sys.maxsize if self._stored_frames is None else self._stored_frames
        )
        self.ended = True

    def _play_to(self, frame: int) -> Generator[Delivery | None, None, bool]:
        """Returns False if the run ended first."""
        # Clips are cut between blocks, so a long block is given a second at a time.
        while (wanted := min(frame - self._frame, self.rate)) > 0:
            yield from (event for _, event in self._take_inside(self._frame + 1))
            block = self.reader.read(self._block_frames) if self._rest is None else self._rest
            if not len(block):
                if self._stored_frames is None:
                    return False
                break  # a killed run's recording can end before its inputs, which still count
            if isinstance(block, Damage) and self._stored_frames is not None:
                continue  # the run's inputs hold its gap
            if isinstance(block, Damage) and self._inside:
                wanted = min(wanted, self._inside[0][0] - self._frame)
            self._rest = block[wanted:] if len(block) > wanted else None
            block, t = block[:wanted], self._frame / self.rate
            self._frame += len(block)
            if isinstance(block, Damage):
                yield Gap(len(block), DAMAGED, t=t)
            else:
                inside = self._take_inside(self._frame)
                yield Interleaved(block, inside) if inside else block
            if self._rest is None:
                yield None
        yield from (event for _, event in self._take_inside(sys.maxsize))
        return True

    def _take_inside(self, frame: int) -> list[tuple[int, Input]]:
        taken = []
        while self._inside and self._inside[0][0] < frame:
            taken.append(self._inside.popleft())
        return taken
