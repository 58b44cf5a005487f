"""Compiles or loads the kernels before a live run, so that no block has to wait for that."""

import numpy as np

from monitor.config import Config
from monitor.engine.engine import Engine
from monitor.inputs import Gap, Start

RATE = 48_000


def warm_up(config: Config) -> None:
    engine = Engine(config, RATE)
    engine.apply(Start())
    noise = np.random.default_rng(0).random((RATE, len(config.taps.channels)), np.float32)
    engine.feed(noise - np.float32(0.5))
    engine.apply(Gap(RATE // 10))
    engine.snapshot()
    engine.finish()
