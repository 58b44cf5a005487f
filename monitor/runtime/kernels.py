"""Compiles the kernels during an install, and loads them before a live run.

Each is called once, so that no block has to wait for that.
"""

import subprocess
import sys
import threading
from contextlib import suppress

import msgspec
import numpy as np
from numba.core import event

from monitor.alerts import recurrence
from monitor.engine import Engine
from monitor.model.config import Config, DeckTap, FaderPoint, MasterTap, Taps
from monitor.model.inputs import Gap, Start
from monitor.store.transition_clips import TransitionBuffer

RATE = 48_000
CHECK_S = 0.05


def warm_up(config: Config) -> None:
    engine = Engine(config, RATE)
    engine.apply(Start())
    noise = np.random.default_rng(0).random((RATE, len(config.taps.channels)), np.float32)
    engine.feed(noise - np.float32(0.5))
    engine.preview.follow(engine.frame)
    engine.apply(Gap(RATE // 10))
    engine.snapshot()
    engine.finish()
    recurrence.warm_up()
    TransitionBuffer(engine.layout).hear(0, noise)
    if config.library.tracks:
        from monitor.decks.recognised import recogniser  # scipy is large, and nothing else needs it

        recogniser.warm_up()


def warm_up_all() -> None:
    from monitor.decks.recognised import recogniser
    from monitor.sources import pcm
    from monitor.tracks.analysis import analyse_audio

    for fader in FaderPoint:
        decks = DeckTap((3, 4), fader), DeckTap((5, 6), fader)
        warm_up(Config(taps=Taps(MasterTap((1, 2)), *decks)))
    recogniser.warm_up()
    pcm.warm_up()
    t = np.arange(30 * RATE, dtype=np.float32)[:, None] / RATE
    kicks = np.sin(2 * np.pi * 60 * t) * np.exp(-20 * (t % 0.5))
    analyse_audio(np.tile(kicks, 2), RATE)


class NotCached(BaseException):
    """Not an Exception, which the engine would take for a fault of one analysis, and survive."""


class _NoCompiling(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        raise NotCached

    def on_end(self, _: object) -> None:
        pass


def load_kernels(config: Config, stop: threading.Event) -> None:
    """Returns early if `stop` is set.

    Any that are not cached are compiled in another process. The compiler keeps about 100 MB for as
    long as its process lives, and the daemon lives for weeks.
    """
    with suppress(NotCached), event.install_listener("numba:compile", _NoCompiling()):
        warm_up(config)
        return
    wanted = msgspec.json.encode(Config(taps=config.taps, library=config.library)).decode()
    command = [sys.executable, "-P", "-m", __name__, wanted]
    # Its errors need no telling: what it fails to cache is compiled here after all.
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as compiler:
        while compiler.poll() is None:
            if stop.wait(CHECK_S):
                compiler.kill()
    if not stop.is_set():
        warm_up(config)


if __name__ == "__main__":
    warm_up(msgspec.json.decode(sys.argv[1], type=Config))
