"""Listens to the booth for a few seconds, as the daemon would, but keeps and serves nothing."""

import time
from contextlib import closing

import numpy as np

from monitor.config import Config
from monitor.events import Midi, Port
from monitor.inputs import Gap
from monitor.setup.checkup import Heard
from monitor.wiring.live.hardware import LiveSource
from monitor.wiring.live.source import NewRate

SECOND_TRY_S = 1.0


def audition(config: Config, seconds: float) -> Heard:
    with closing(LiveSource(config)) as source:
        heard = Heard(source.rate, seconds)
        start = time.monotonic()
        while time.monotonic() < start + seconds + _late_s(heard):
            for delivery in source.poll():
                match delivery:
                    case np.ndarray():
                        if not heard.blocks:
                            heard.lost_frames, heard.trouble = 0, None
                            heard.waited_s = time.monotonic() - start
                        heard.blocks.append(delivery)
                    case Gap():
                        heard.lost_frames += delivery.frames
                        heard.trouble = delivery.reason
                    case NewRate():
                        heard.rate, heard.blocks = delivery.rate, []
                    case Midi() | Port():
                        heard.events.append(delivery)
    return heard


def _late_s(heard: Heard) -> float:
    """A device that opens at the second try has lost nothing, and still gets its full time."""
    return heard.waited_s if heard.blocks else SECOND_TRY_S
