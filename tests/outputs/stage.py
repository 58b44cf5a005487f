"""The real engine and outputs in this process, on a set that a test directs."""

import json
import queue
import threading
import time
import urllib.request
from contextlib import ExitStack

import numpy as np
from msgspec.structs import replace

from monitor.engine import Engine
from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.model.inputs import Gap, Start
from monitor.outputs.outputs import Outputs
from monitor.outputs.state import Health, state_of
from monitor.runtime.kernels import warm_up
from monitor.sources.hours import OpeningHours
from tests.daemon import Daemon, free_port

RATE = 48_000
STEP_S = 0.05
TONE = np.sin(np.arange(int(RATE * STEP_S)) * 2 * np.pi * 1000 / RATE).astype(np.float32)
HEALTH = Health(**dict.fromkeys(Health.__struct_fields__, 0))


class Stage:
    """`gain` is the tone's, or None for no audio. While `stuck`, only HTTP goes on."""

    request, state, post, metric = Daemon.request, Daemon.state, Daemon.post, Daemon.metric

    def __init__(self, gain=0.25, **tables):
        self.gain, self.stuck = gain, False
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.tables = {
            "taps": {"master": {"channels": [1, 2]}},
            "silence": {"hold_s": 0.5},
            "http": {"listen": f"127.0.0.1:{self.port}"},
            "zmq": {key: f"tcp://127.0.0.1:{free_port()}" for key in ("publish", "events")},
            "notify": {},
        } | tables
        self.config = convert(self.tables, Config)
        self.facts = []
        self._opening_hours = OpeningHours(self.config.hours)
        self._cues = queue.SimpleQueue()
        self._over = threading.Event()
        self._run = 0

    def __enter__(self):
        with ExitStack() as held:
            warm_up(self.config)
            self.outputs = Outputs(self.config, held)
            self._begin(None)
            self.outputs.open(self._state())
            loop = threading.Thread(target=self._loop, daemon=True)
            loop.start()
            held.callback(loop.join)
            held.callback(self._over.set)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_):
        self._held.close()

    def order(self, path, **body):
        urllib.request.urlopen(self.url + path, json.dumps(body).encode()).close()

    def reload(self, **tables):
        config = convert(self.tables | tables, Config)
        self._opening_hours.hours = config.hours
        self.outputs.configure(config)

    def announce(self, *facts):
        self.facts += facts
        self.outputs.publisher.announce(str(self._run), facts, lambda _: True)

    def roll_over(self):
        done = threading.Event()
        self._cues.put(done)
        assert done.wait(20)

    def _begin(self, carry):
        self._run += 1
        self._started = time.monotonic()
        self._engine = Engine(self.config, RATE)
        self.announce(*self._engine.apply(Start(carry)))

    def _state(self):
        return state_of(str(self._run), RATE, self._engine.snapshot(), HEALTH)

    def _loop(self):
        while not self._over.wait(self._started + self._engine.now + STEP_S - time.monotonic()):
            if self.stuck:
                self._over.wait(STEP_S)
                continue
            engine, gain = self._engine, self.gain
            for event, _, _ in self.outputs.inbox.drain():
                self.announce(*engine.apply(replace(event, t=engine.now)))
            for event in self._opening_hours.follow(str(self._run), engine.now, time.time()):
                self.announce(*engine.apply(event))
            if gain is None:
                self.announce(*engine.apply(Gap(len(TONE))))
            else:
                self.announce(*engine.feed(np.column_stack([TONE * gain] * 2)))
            self.outputs.publisher.publish(self._state())
            if not self._cues.empty():
                self.announce(*engine.finish())
                self._begin(engine.carry)
                self._cues.get().set()
