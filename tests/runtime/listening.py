"""Polls a real LiveSource as the daemon does, and keeps what it delivers."""

import math
import time

import msgspec
import numpy as np
import psutil

from monitor.model.config import Config
from monitor.model.events import Midi, Port
from monitor.model.inputs import Gap
from monitor.sources.live import LiveSource

LOOP_FRAMES = 1 << 21


def numbered(channels=2, frames=LOOP_FRAMES):
    """Audio in which each sample says which frame and which channel it is."""
    return (np.arange(1, frames + 1)[:, None] + np.arange(channels) / 8).astype(np.float32)


def live_config(device="deck", channels=(1, 2), ports=(), ai_ports=(), **audio):
    return msgspec.convert(
        {
            "audio": {"device": device, **audio},
            "taps": {"master": {"channels": channels}},
            "midi": [{"port": port, "role": "human"} for port in ports]
            + [{"port": port, "role": "ai"} for port in ai_ports],
        },
        Config,
    )


def child(module):
    return next(p for p in psutil.Process().children() if f"drivers.{module}" in _command(p))


def _command(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


class Previewed:
    def __init__(self):
        self.urgent, self.frame, self.samples = False, 0, {}

    def hear(self, frame, block):
        """Notes the last sample of what is new."""
        if frame + len(block) > self.frame:
            self.frame = frame + len(block)
            self.samples[self.frame - 1] = block[-1, 0]


class Listening:
    """It is the source's `Caller` too, and finds nothing urgent."""

    due = math.inf
    ai_has_control = False

    def __init__(self, *arguments, **options):
        self.preview = Previewed()
        self.source = LiveSource(live_config(*arguments, **options), self)
        self.health = self.source.health
        self.got = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.source.close()

    def at_tick(self, now):
        return False

    def until(self, condition, seconds=15):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, (self.gaps[-1:], self.of(Port), self.health)
            self.got += self.source.poll()

    def hear(self, seconds):
        """Poll until this much more audio has come."""
        wanted = self.heard + seconds * self.source.rate
        self.until(lambda: self.heard >= wanted)

    def until_gap(self, words=""):
        seen = len(self.gaps)
        self.until(lambda: any(words in gap.reason for gap in self.gaps[seen:]))

    def until_port(self, port, connected):
        self.until(lambda: self.states(port)[-1:] == [connected])

    def of(self, kind):
        return [delivery for delivery in self.got if isinstance(delivery, kind)]

    def states(self, port):
        return [event.connected for event in self.of(Port) if event.port == port]

    @property
    def gaps(self):
        return self.of(Gap)

    @property
    def midi(self):
        return self.of(Midi)

    @property
    def audio(self):
        return np.concatenate(self.of(np.ndarray))

    @property
    def heard(self):
        return sum(map(len, self.of(np.ndarray)))

    @property
    def covered_s(self):
        return (self.heard + sum(gap.frames for gap in self.gaps)) / self.source.rate
