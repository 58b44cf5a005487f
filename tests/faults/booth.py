"""A booth for the fault tests and the soak runs: a real daemon that listens to a JACK client."""

import signal
import time
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import psutil

from monitor.report.result import compute_result
from monitor.runtime.rescore import replay_run
from monitor.store.run import Run
from tests.daemon import Daemon
from tests.rig import wait_until
from tests.sets import scored

HOLD_S = 1
RELEASE_S = 0.2
PORTS = ("hands", "robot")
FADER = 19


def tone(rate=48_000, channels=2, level=0.25):
    """One second, which loops without a seam. It has two notes, as one would raise `noise`."""
    turns = 2 * np.pi * np.arange(rate) / rate
    wave = level * (0.8 * np.sin(441 * turns) + 0.2 * np.sin(661 * turns))
    return np.tile(wave[:, None], channels).astype(np.float32)


class Booth(Daemon):
    """`player` is the DJ. Each helper returns what the daemon announced about it."""

    def __init__(self, folder, rig, config=None, env=None, channels=2):
        usual = {
            "audio": {"device": "booth"},
            "taps": {"master": {"channels": [1, 2]}},
            "midi": [{"port": "hands", "role": "human"}, {"port": "robot", "role": "ai"}],
            "ownership": {"release_s": RELEASE_S},
            "silence": {"hold_s": HOLD_S},
            "storage": {"record": True, "rollover_hour": (datetime.now().hour + 12) % 24},
        }
        super().__init__(folder, usual, env=env)
        self.configure(config or {})
        self.rig, self.channels = rig, channels
        self.player = None

    def __enter__(self):
        if self.player is None:
            self.plug_in()
        super().__enter__()
        try:
            self.await_state(lambda state: state["control"]["watched"] and state["audio_frames"])
        except BaseException:
            self.__exit__()
            raise
        return self

    def plug_in(self, playing=True):
        self.music = tone(self.rig.rate, self.channels)
        self.player = self.rig.player("booth", self.music, midi=PORTS, playing=playing)

    def await_state(self, where=lambda state: True):
        return self.wait_for("state", where, after=time.monotonic())

    def await_calm(self):
        return self.await_state(lambda state: not state["alerts"])

    def let_pass(self, seconds):
        """By the run's own clock."""
        until = self.await_state()["t"] + seconds
        return self.await_state(lambda state: state["t"] >= until)

    def cause(self, action, topic, where=lambda body: True, **fields):
        before = time.monotonic()
        action()
        return self.wait_for(topic, where, after=before, **fields)

    def raises(self, action, kind, **fields):
        return self.cause(action, "alert", kind=kind, active=True, **fields)

    def clears(self, action, kind, **fields):
        return self.cause(action, "alert", kind=kind, active=False, **fields)

    def give_to_the_ai(self):
        def has_it():
            self.player.send("robot", [0xB0, 1, 64])
            return self.await_state()["owner"] == "ai"

        wait_until(has_it, "the AI to have the set")

    def move(self, control=FADER):
        self.player.send("hands", *([0xB0, control, v] for v in range(20, 70, 5)), per_second=100)

    def take_over(self):
        self.give_to_the_ai()
        return self.cause(self.move, "ownership", cause="takeover")

    def fall_silent(self):
        """And play on, once that has been noticed."""
        alert = self.raises(self.player.pause, "silence")
        self.clears(self.player.play, "silence")
        return alert

    def child(self, module):
        children = psutil.Process(self.process.pid).children()
        return next(child for child in children if f"drivers.{module}" in child.cmdline())

    def memory_mb(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def run_folder(self, message):
        return self.folder / self.config["storage"]["dir"] / message["run_id"]


def stored(folder):
    """What `setwatch report` would give, without the time that a process takes to start."""
    with Run(folder) as run:
        return compute_result(run)


def holds(result, message):
    """Whether a run's result has the takeover or the alert that was announced."""
    if "cause" in message:
        return any(abs(each.start_s - message["t"]) < 1e-3 for each in result.takeovers)
    return any(
        (each.kind, each.raised_s) == (message["kind"], message["raised_s"])
        and message["end_s"] in (None, each.end_s)
        for each in result.alerts
    )


def await_stored(booth, *messages):
    """The result of the messages' run, once its journal holds them all."""
    folder = booth.run_folder(messages[0])

    def caught_up():
        result = folder.exists() and stored(folder)
        return result if result and all(holds(result, each) for each in messages) else None

    return wait_until(caught_up, "the journal to catch up", step=0.1)


def assert_replays_from_its_recording(folder):
    replayed = replay_run(folder)
    assert replayed.run.origin.mode == "replay"
    assert scored(replayed) == scored(stored(folder))


@contextmanager
def suspended(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()
