"""Listens to the booth for a few seconds, as the daemon would, but keeps and serves nothing."""

import time
from contextlib import closing

import numpy as np

from monitor.config import Config
from monitor.events import Midi, Port
from monitor.inputs import Gap
from monitor.setup.checkup import Heard
from monitor.wiring.live import LiveSource
from monitor.wiring.source import NewRate


def audition(config: Config, seconds: float) -> Heard:
    with closing(LiveSource(config)) as source:
        heard = Heard(source.rate, seconds)
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            for delivery in source.poll():
                match delivery:
                    case np.ndarray():
                        heard.blocks.append(delivery)
                    case Gap():
                        heard.lost_frames += delivery.frames
                        heard.trouble = delivery.reason
                    case NewRate():
                        heard.rate, heard.blocks = delivery.rate, []
                    case Midi() | Port():
                        heard.events.append(delivery)
    return heard
