"""Hears live audio before the engine does, and tells when that may not wait.

Running Python with cold caches costs more than the analysis, so the engine is fed about once a
second. In between, copies of its meter and of its alerts' kernel run ahead. They give the present
levels, and change nothing in the engine, so they affect only how soon an alert goes out.
"""

from typing import Any

import numpy as np

from monitor.alerts.kernel import judge
from monitor.meter.hops import HOP, HOPS_PER_S
from monitor.meter.jit import direct, kernel, step
from monitor.meter.kernel import AUDIO, advance
from monitor.meter.meter import Meter
from monitor.model.config import Config
from monitor.model.taps import READING, Block, Layout, with_master

_NO_AUDIO = np.frombuffer(b"", np.float32).reshape(0, 1)


class Preview:
    def __init__(self, layout: Layout, config: Config, meter: Meter, watch: Any) -> None:
        """`meter` and `watch`, the state of the alerts' kernel, are the engine's own."""
        self.meter = Meter(layout, config)
        self.frame = 0
        """How far it has heard."""
        self.urgent = False
        """Whether the engine, or the driver, may have something to say of that audio."""
        self._layout = layout
        self._originals = meter, watch
        self._watch = watch.copy()
        taps = len(layout.taps)
        room = np.zeros((2, taps), HOP), np.zeros((2, taps), READING)
        self._states = *self.meter.state, self._watch, *room
        self._hear = direct(_hear, *self._states, _NO_AUDIO)

    def follow(self, frame: int) -> None:
        """Start again from where the engine now is."""
        meter, watch = self._originals
        self.meter.follow(meter)
        self._watch.data.cast("B")[:] = watch.data.cast("B")
        self.frame, self.urgent = frame, False

    def hear(self, frame: int, block: Block) -> None:
        """The block starts at `frame`. What has been heard of it already is passed over."""
        if 0 <= (heard := self.frame - frame) < len(block):
            self.urgent |= self._hear(*self._states, with_master(block[heard:], self._layout))
            self.frame = frame + len(block)


@kernel
def _hear(meters: Any, samples: Any, watches: Any, hops: Any, readings: Any, block: Any) -> bool:
    """A hop at a time. True at an alert's edge, at a whole second, or if a tap's source may
    have quit, which sounds like digital silence."""
    meter, urgent, first = meters[0], False, 0
    while first < len(block):
        hop = meter.hop
        to_end = (hop + 1) * meter.rate // HOPS_PER_S - meter.frame
        frames = min(to_end, len(block) - first)
        ended, sounding = hops[: int(frames == to_end)], _sounding(hops[0])
        for tap in range(ended.size):
            hops[0, tap] = hops[1, tap]  # which stays zero
        advance(meters, samples, block[first:].reshape(-1), frames, AUDIO, ended, readings)
        _, edges = judge(watches, ended, 0, hop, meter.frame)
        urgent |= edges > 0 or (len(ended) > 0 and meter.hop % HOPS_PER_S == 0)
        urgent |= _sounding(hops[0]) < sounding
        first += frames
    return urgent


@step
def _sounding(hop: Any) -> int:
    taps = 0
    for tap in range(len(hop)):
        taps += hop[tap].peak > 0
    return taps
