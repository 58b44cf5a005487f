"""Evens out a stream, which arrives in bursts, into the steady flow of a sound card.

It gives out audio a little faster while it holds more than the stream's pauses need, and ever
slower as it runs dry. No audio is dropped or changed. It reads no clock itself.
"""

from collections import deque

import numpy as np

from drivers.decoded import Piece

LOW_S = 1.0
"""Below this much audio in hand, it slows down."""
FULL_S = 60.0
MIN_RESERVE_S = 2.0
WINDOW_S = 15.0  # longer than an HLS segment
CATCH_UP_S = 20.0
DRIFT = 0.005  # more than any two clocks differ by
MAX_SLIP_S = 0.1  # more in one turn would look like lost audio
PAGE_FRAMES = 255 * 4608  # the most that an Ogg page of FLAC holds, at the usual block sizes


class Playout:
    def __init__(self, rate: int, now: float, *, live: bool) -> None:
        """What is not `live` comes as fast as it is read, so there is no catching up with it."""
        self.behind_s = 0.0
        """What slowing down has cost and not made up. It grows if the stream is slow for good."""
        self._rate, self._live = rate, live
        self._waiting: deque[Piece | str] = deque()
        self._frames = 0
        self._due = self._spare_s = 0.0
        self._taken_at = self._added_at = self._fed_at = self._window_at = now
        self._least_s, self._longest_pause_s = FULL_S, 0.0

    @property
    def seconds(self) -> float:
        return self._frames / self._rate

    def starved_s(self, now: float) -> float:
        """How long it has been low, with nothing new."""
        return now - self._fed_at

    def paused_s(self, now: float) -> float:
        """How long nothing new has come, whatever is in hand."""
        return now - self._added_at

    def add(self, item: Piece | str, now: float) -> None:
        """A title keeps its place among the audio."""
        self._waiting.append(item)
        if not isinstance(item, str):
            self._frames += len(item)
            self._longest_pause_s = max(self._longest_pause_s, self.paused_s(now))
            self._added_at = self._fed_at = now

    def take(self, now: float, *, ended: bool = False) -> list[Piece | str]:
        """What has fallen due since the last call."""
        elapsed = passed = now - self._taken_at
        self._taken_at = now
        if self.seconds >= LOW_S:
            self._fed_at = now
            elapsed += self._catch_up(now, elapsed)
        elif not ended:
            self._spare_s = self._least_s = 0
            elapsed -= min(elapsed, MAX_SLIP_S) * (1 - (self.seconds / LOW_S) ** 2)
        self.behind_s = max(0, self.behind_s + passed * (1 - DRIFT) - elapsed)
        self._due += elapsed * self._rate
        frames, self._due = int(self._due), self._due % 1
        return self._pop(frames)

    def take_all(self) -> list[Piece | str]:
        return self._pop(self._frames)

    def _catch_up(self, now: float, elapsed: float) -> float:
        """Audio that lay unused for a whole window only delays the alerts."""
        self._least_s = min(self._least_s, self.seconds)
        if self._live and now - self._window_at >= WINDOW_S:
            self._spare_s = max(0, self._least_s - max(MIN_RESERVE_S, self._longest_pause_s))
            self._window_at, self._least_s, self._longest_pause_s = now, FULL_S, 0.0
        return elapsed * min(1, self._spare_s / CATCH_UP_S)

    def _pop(self, frames: int) -> list[Piece | str]:
        items: list[Piece | str] = []
        while frames and self._waiting:
            item = self._waiting.popleft()
            if not isinstance(item, str):
                if len(item) > frames:
                    self._waiting.appendleft(item[frames:])
                    item = item[:frames]
                frames -= len(item)
                self._frames -= len(item)
            items.append(item)
        return items


class WithheldSilence:
    """Plays the digital silence that an Ogg FLAC encoder holds back until it has filled a page.

    Until the page comes, that cannot be told from a stalled source. Listeners hear nothing either
    way, so it is taken for silence, and for a stall once the page is overdue or has sound in it.
    """

    def __init__(self, rate: int, channels: int, stall_s: float) -> None:
        self._rate, self._stall_s = rate, stall_s
        self._zeros = np.zeros((rate // 4, channels), np.float32)
        self._assumed = self._sounding = 0  # frames: played ahead, and those that were not silent
        self._silent = False

    @property
    def mistaken(self) -> bool:
        """A page may start with a moment of the music before the silence."""
        return self._sounding > self._rate

    def fill(self, playout: Playout, now: float) -> None:
        # The waits add up, so after the first they would pass for a stream that is too slow.
        waited_before = min(playout.behind_s, playout.paused_s(now)) > self._stall_s
        self._silent |= waited_before or playout.starved_s(now) > self._stall_s
        while self._silent and playout.seconds < LOW_S and self._assumed < PAGE_FRAMES:
            playout.add(self._zeros, now)
            self._assumed += len(self._zeros)

    def rest_of(self, item: Piece | str) -> Piece | str:
        """What has not been played ahead."""
        if isinstance(item, str) or not self._silent:
            return item
        played, rest = item[: self._assumed], item[self._assumed :]
        self._assumed -= len(played)
        if not isinstance(played, np.ndarray) or played.any():
            self._sounding += len(played)
        if len(rest) and not self.mistaken:
            self._silent, self._sounding = isinstance(rest, np.ndarray) and not rest.any(), 0
        return rest
