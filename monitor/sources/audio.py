"""Live audio, from whichever driver the config names. It keeps the frame clock."""

import time
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from drivers.child import TICK_S, Child, IdleTimer
from drivers.ring import CallbackRing
from drivers.soundcard import Audio, Missing, Opened, SoundCard
from drivers.stream import Stream, Title
from monitor.alerts.preview import Preview
from monitor.model.config import Config
from monitor.model.errors import InputError
from monitor.model.inputs import StreamTitle
from monitor.model.schema import MAX_TEXT
from monitor.model.taps import Block
from monitor.model.words import printable
from monitor.sources.clock import Arrival, FrameClock
from monitor.sources.source import Delivery, NewRate, SourceHealth

# Guesses, for a run that starts with no audio.
DEVICE_RATE, STREAM_RATE = 48_000, 44_100
STALL_S = 0.3
GAP_S = 0.1
PAUSED_S = 2 * TICK_S  # longer than any period that comes in batches

STALLED = "the audio input is open, but delivers nothing"
NO_ANSWER = "the driver has not answered yet; the audio server may be stuck"

AudioReport = Opened | Missing | Audio | Title


class AudioDriver(Protocol):
    """A child process that delivers the columns of `Taps.channels`, and reopens by itself."""

    @property
    def child(self) -> Child[Any]: ...

    @property
    def callback_ring(self) -> CallbackRing | None: ...

    def read(self) -> Sequence[AudioReport]: ...

    def close(self) -> None: ...


def open_driver(config: Config) -> AudioDriver:
    audio = config.audio
    if not (source := audio.url or audio.device):
        raise InputError(
            "[audio] has no `device`; give a name that `setwatch devices` lists, or a `url`"
        )
    if not config.taps.channels:
        raise InputError("there is no tap; add [taps.master] with `channels = [1, 2]`")
    return (Stream if audio.url else SoundCard)(source, config.taps.channels, audio.sample_rate)


class AudioSource:
    """Turns a driver's reports into blocks and gaps that cover all time."""

    def __init__(self, config: Config, health: SourceHealth) -> None:
        self.driver = open_driver(config)
        guess = STREAM_RATE if config.audio.url else DEVICE_RATE
        self.clock = FrameClock(config.audio.sample_rate or guess, time.monotonic())
        self.waiting: list[AudioReport] = []
        """Read from the driver, and not yet delivered."""
        self.heard_at = 0.0
        """When audio was last delivered or looked for."""
        self._ring: Block = np.zeros((0, 0), np.float32)
        self._delivered = self._written = 0  # the ring's frames
        self._written_at = self._read_at = 0.0
        self._health = health
        self._width = len(config.taps.channels)
        self._stream: Opened | None = None
        self._reason = NO_ANSWER
        self._no_audio = IdleTimer(GAP_S)
        self._gap_at = 0.0
        self._title = ""

    def look(self, preview: Preview, now: float) -> bool:
        """Shows what the next batch holds so far, and asks for it now if it should not wait.

        Returns whether audio is flowing into that batch.
        """
        self.heard_at = now
        if not (callback := self.driver.callback_ring):
            return False
        if (written := callback.written) != self._written:
            self._written, self._written_at = written, now
        ring, clock = self._ring, self.clock
        flowing = clock.steady and now - self._written_at < PAUSED_S
        if not (frames := (written - self._delivered) % (2 * len(ring))):
            return flowing
        if flowing:
            start = self._delivered % len(ring)
            if start + frames > len(ring):
                preview.hear(clock.position, ring[start:])
                start -= len(ring)
            preview.hear(clock.position - start, ring[: start + frames])
        if preview.urgent or not flowing:
            self.driver.child.wake()
        return flowing

    def has_answered(self) -> bool:
        """At start-up: whether the driver has given audio, or a reason why not."""
        self.waiting += self.driver.read()
        return any(isinstance(report, Audio | Missing) for report in self.waiting)

    def start_clock(self, now: float) -> None:
        """Frame 0 is the start of the first audio, or `now` if there is none."""
        rate, start = self.clock.rate, now
        for report in self.waiting:
            if isinstance(report, Missing) and report.misconfigured:
                raise InputError(report.reason)
            if isinstance(report, Opened):
                rate = report.rate
            if isinstance(report, Audio):
                start = report.stamp - len(self._arrival(report).block) / rate
                break
        self.clock = FrameClock(rate, start)

    def read(self) -> list[AudioReport]:
        reports, self.waiting = [*self.waiting, *self.driver.read()], []
        written, self._read_at = self._written_at > self._read_at, self._written_at
        self._no_audio.update(active=written or Audio in map(type, reports))
        return reports

    def deliver(self, report: AudioReport, now: float) -> Sequence[Delivery]:
        if isinstance(report, Audio):
            self._reason = STALLED
            self._health.underruns += report.overflows
            self._health.lag_s = now - report.stamp
            self._delivered, self.heard_at = report.end, now
            return self.clock.add(self._arrival(report))
        if ring := self.driver.callback_ring:
            self._ring, self._delivered = self._block(ring.samples), 0
        if isinstance(report, Missing):
            was_open = self._stream is not None
            self._stream, self._reason = None, report.reason[:MAX_TEXT]
            return self.clock.end_stream(report.stamp, self._reason) if was_open else ()
        if isinstance(report, Title):
            before, self._title = self._title, printable(report.text)[:MAX_TEXT]
            return self.restate() if self._title != before else ()
        self._stream = report
        if report.rate == self.clock.rate:
            return ()
        dropped, self.clock = self.clock.dropped, FrameClock(report.rate, report.stamp)
        self.clock.dropped = dropped
        self._title = ""
        return [NewRate(report.rate)]

    def restate(self) -> Sequence[Delivery]:
        """The stream's title, if it has one."""
        t = self.clock.position / self.clock.rate
        return [StreamTitle(self._title, t=t)] if self._title else ()

    def cover(self, now: float) -> Sequence[Delivery]:
        """A gap up to the present, if no audio is coming."""
        stopped = self._stream is None or self._no_audio.seconds >= STALL_S
        if not stopped or now - self._gap_at < GAP_S:
            return ()
        self._gap_at = now
        return self.clock.gap_until(now, self._reason)

    def _arrival(self, audio: Audio) -> Arrival:
        block = self._block(audio.samples)
        counted = self._stream is not None and self._stream.counts_losses
        return Arrival(block, audio.stamp, audio.lost, audio.overflows > 0 and not counted)

    def _block(self, samples: bytearray | memoryview) -> Block:
        return np.frombuffer(samples, np.float32).reshape(-1, self._width)
