"""The stream's child: connects, plays the audio out to the parent evenly, and connects again."""

import threading
import time
from collections import deque

import numpy as np

from drivers.child import IDLE_TICK_S, TICK_S, Parent, serve
from drivers.decoded import Block, Piece
from drivers.playout import FULL_S, Playout, WithheldSilence
from drivers.soundcard import Device, Missing, Opened
from drivers.station import Station
from drivers.stream import StreamAudio, StreamRequest, Title

FIRST_AUDIO_S = 15.0
# A new connection would be sent a stalled source's last seconds again. Icecast drops it in ten.
RESUME_S = 4.0
OUTAGE_S = 1.0  # long enough that every failure raises an alert
RETRY_S = 2.0
MAX_INBOX_ITEMS = 1000
RATES = range(8000, 384_001)


class Player:
    """One connection. A thread of its own waits for the network."""

    def __init__(self, parent: Parent, station: Station, channels: list[int]) -> None:
        self._parent, self._station, self._channels = parent, station, channels
        self._inbox: deque[Piece | str] = deque()
        self._lost = 0
        self._thread = threading.Thread(target=self._fetch, daemon=True)
        self._thread.start()

    def run(self) -> bool:
        """Whether any audio came."""
        station, heard = self._station, False
        reason, mismatch = f"{station.host} sends no audio", None
        while self._await_audio(RESUME_S if heard else FIRST_AUDIO_S):
            if mismatch := self._mismatch():
                break
            heard, reason = True, f"the stream from {station.host} {self._play()}"
            self._parent.send(Missing(station.failure or reason))
            _pause(self._parent, OUTAGE_S)
        station.fail(reason)
        self._parent.send(Missing(mismatch or str(station.failure), bool(mismatch)))
        return heard

    def _await_audio(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._inbox and self._thread.is_alive() and time.monotonic() < deadline:
            self._parent.tick()
        return bool(self._inbox)

    def _fetch(self) -> None:
        for item in self._station:
            self._inbox.append(item)
            while len(self._inbox) > MAX_INBOX_ITEMS and not self._station.failure:
                time.sleep(IDLE_TICK_S)

    def _mismatch(self) -> str | None:
        decoder = self._station.decoder
        if decoder.rate not in RATES:
            return f"the stream is at {decoder.rate} Hz; set audio.sample_rate to convert it"
        if max(self._channels) > max(2, decoder.channels):
            return f"the stream has no channel {max(self._channels)}; change the taps' channels"
        return None

    def _play(self) -> str:
        """Until the stream fails. Returns how."""
        station, decoder = self._station, self._station.decoder
        device = Device(station.host, "HTTP", decoder.channels, decoder.rate)
        self._parent.send(Opened(device, decoder.rate, 0, counts_losses=True))
        playout = Playout(decoder.rate, time.monotonic(), live=station.live)
        withheld = WithheldSilence(decoder.rate, decoder.channels, station.stall_s)
        while True:
            self._parent.tick(3 * TICK_S)  # The stream itself is seconds behind.
            now, ended = time.monotonic(), not self._thread.is_alive()
            while self._inbox and playout.seconds < FULL_S:
                playout.add(withheld.rest_of(self._inbox.popleft()), now)
            if station.withholds_silence and not ended:
                withheld.fill(playout, now)
            stalled = withheld.mistaken or playout.starved_s(now) > station.stall_s
            if stalled or playout.behind_s > 2 * station.stall_s:
                self._send(playout.take_all(), now)
                return "has stalled" if stalled else "arrives more slowly than it plays"
            self._send(playout.take(now, ended=ended), now)
            if ended and not playout.seconds:
                return "ended"

    def _send(self, items: list[Piece | str], now: float) -> None:
        blocks: list[Block] = []
        for item in items:
            if isinstance(item, np.ndarray):
                blocks.append(item)
                continue
            self._send_blocks(blocks, now)
            if isinstance(item, str):
                self._parent.send(Title(now, item))
            else:
                self._lost += len(item)
        self._send_blocks(blocks, now)

    def _send_blocks(self, blocks: list[Block], now: float) -> None:
        if self._parent.congested:
            self._lost += sum(map(len, blocks))
        elif blocks:
            # A mono stream is on both sides, as a listener hears it.
            audio = np.concatenate(blocks).take([n - 1 for n in self._channels], 1, mode="wrap")
            self._parent.send(StreamAudio(now, bytearray(audio.data), self._lost))
            self._lost = 0
        blocks.clear()


def _pause(parent: Parent, seconds: float) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        parent.tick(IDLE_TICK_S)


def _work(parent: Parent, request: StreamRequest) -> None:
    playlists: dict[str, bytes] = {}
    while True:
        station = Station(request.url, request.rate, playlists)
        if not Player(parent, station, request.channels).run():
            _pause(parent, RETRY_S)


if __name__ == "__main__":
    serve(_work, StreamRequest)
