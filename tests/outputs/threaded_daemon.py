"""The real daemon on a thread of this process, with a source that a test directs."""

import json
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.model.inputs import Gap
from monitor.runtime import daemon
from monitor.sources.source import NewRate, SourceHealth
from monitor.store.format import Mode
from tests.daemon import START_S, Daemon, free_port
from tests.rig import wait_until

RATE = 48_000
STEP_S = 0.05
TONE = np.sin(np.arange(int(RATE * STEP_S)) * 2 * np.pi * 1000 / RATE).astype(np.float32)


class ThreadedDaemon:
    """`gain` is the tone's, or None for no audio. While `stuck`, only HTTP goes on."""

    request, state, post, metric = Daemon.request, Daemon.state, Daemon.post, Daemon.metric
    rate = RATE

    def __init__(self, gain=0.25, **tables):
        self.gain, self.stuck = gain, False
        self.health = SourceHealth()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self.tables = {
            "taps": {"master": {"channels": [1, 2]}},
            "silence": {"hold_s": 0.5},
            "http": {"listen": f"127.0.0.1:{self.port}"},
            "zmq": {key: f"tcp://127.0.0.1:{free_port()}" for key in ("publish", "events")},
            "storage": {"dir": self._folder.name, "record": False, "min_free_gb": 0},
            "notify": {},
        } | tables
        self.config = convert(self.tables, Config)
        self._stop, self._polled = threading.Event(), threading.Event()
        self._rolls_over, self._overloads = False, 0

    def __enter__(self):
        with ExitStack() as held:
            base = Path(held.enter_context(self._folder))
            its_own = held.enter_context(ExitStack())
            self.daemon = daemon.Daemon(self.config, lambda: self.config, base, Mode.LIVE, its_own)
            self.outputs = self.daemon.outputs
            thread = held.enter_context(ThreadPoolExecutor(1))
            watching = thread.submit(self.daemon.watch, self._open, self._stop)
            held.callback(watching.result)
            held.callback(self._stop.set)
            wait_until(lambda: self._polled.is_set() or watching.done(), "the daemon", START_S)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_):
        self._held.close()

    def order(self, path, **body):
        urllib.request.urlopen(self.url + path, json.dumps(body).encode()).close()

    def reload(self, **tables):
        before, self.config = self.daemon.config, convert(self.tables | tables, Config)
        self.daemon.reload()
        wait_until(lambda: self.daemon.config is not before, "the reload")

    def announce(self, *facts):
        """Facts that a tone could not give."""
        self.outputs.publisher.announce(self.daemon.writer.id, facts, lambda _: True)

    def state_facts(self, *facts):
        """The same, and into the journal."""
        self.daemon.writer.backlog.add_facts(facts)
        self.daemon.writer.cut_clips(facts)
        self.daemon.writer.hurry()(20)
        self.announce(*facts)

    def stored_facts(self):
        assert self.daemon.writer.hurry()(20)
        with self.daemon.writer.read() as run:
            return run.facts()

    def overload_briefly(self):
        self._overloads = 1

    def roll_over(self):
        before, self._rolls_over = self.state()["run_id"], True
        wait_until(lambda: self.state()["run_id"] != before, "the next run")

    # What the daemon asks of its source

    def _open(self):
        self.rebase()
        return self

    def poll(self):
        self._polled.set()
        while self.stuck and not self._stop.wait(STEP_S):
            pass
        if self._rolls_over:
            self._rolls_over = False
            self.rebase()
            return [NewRate(RATE)]
        self._t += STEP_S
        time.sleep(max(0, self._started + self._t - time.monotonic()))
        gain = self.gain
        if self._overloads:
            gain, self._overloads = 1.2, self._overloads - 1
        return [Gap(len(TONE)) if gain is None else np.column_stack([TONE * gain] * 2)]

    def drain(self):
        return []

    def time_at(self, monotonic):
        return min(monotonic - self._started, self._t)

    def rebase(self):
        self._started, self._t = time.monotonic(), 0

    def close(self):
        pass
