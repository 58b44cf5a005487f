"""Runs the real `setwatch` command, and talks to it as other programs do."""

import contextlib
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import tomli_w
import zmq
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import wait_until

SETWATCH = str(Path(sys.executable).with_name("setwatch"))
START_S = 150  # the first start compiles the kernels


def setwatch(*arguments, status=0, **options):
    done = subprocess.run(
        [SETWATCH, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def result_of(*arguments, **options):
    return json.loads(setwatch(*arguments, "--json", **options).stdout)


# Below the ports that the kernel hands out, and apart for each worker, so that nobody else takes
# one between the probe and its use.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8
_ports = itertools.cycle(
    random.sample(range(12_000 + 2000 * _WORKER, 14_000 + 2000 * _WORKER), 2000)
)


def free_port(kind=socket.SOCK_STREAM):
    while True:
        with socket.socket(socket.AF_INET, kind) as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", next(_ports)))
            return probe.getsockname()[1]


class Daemon:
    """A context manager. `config` is the TOML as a dict; free ports and a folder are added."""

    def __init__(self, folder, config=None, command=("run",), env=None, program=SETWATCH):
        self.folder = Path(folder)
        self.config = {
            "zmq": {key: f"tcp://127.0.0.1:{free_port()}" for key in ("publish", "events")},
            "http": {"listen": f"127.0.0.1:{free_port()}"},
            "storage": {"dir": "runs"},
        }
        self.config_file = self.folder / "booth.toml"
        self.log_file = self.folder / "log.jsonl"
        self.configure(config or {})
        self.url = f"http://{self.config['http']['listen']}"
        self.messages = []
        """(topic, body) as published. Each body gains `received`, on the monotonic clock."""
        self._command = [program, *map(str, command), "-c", str(self.config_file)]
        self._env = os.environ | (env or {})

    def __enter__(self):
        self.start()
        try:
            self.wait_for("state", seconds=START_S)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        self._closing.set()
        self._subscriber.join()
        self._context.destroy(linger=0)

    def start(self):
        self._context = zmq.Context()
        self._closing = threading.Event()
        self._subscriber = threading.Thread(target=self._subscribe, daemon=True)
        self._subscriber.start()
        self._pusher = self._context.socket(zmq.PUSH)
        self._pusher.connect(self.config["zmq"]["events"])
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=subprocess.DEVNULL, stderr=log, env=self._env
            )

    def configure(self, tables):
        for name, table in tables.items():
            is_table = isinstance(table, dict)
            self.config[name] = self.config.get(name, {}) | table if is_table else table
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(tomli_w.dumps(self.config))

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        assert self.process.wait(30) == 0, self.log_file.read_text()

    def published(self, topic, **fields):
        return [
            body
            for name, body in list(self.messages)
            if name == topic and fields.items() <= body.items()
        ]

    def wait_for(self, topic, where=lambda body: True, seconds=20, after=0, **fields):
        """The first such message that was received after the monotonic time `after`."""

        def found():
            matches = [m for m in self.published(topic, **fields) if m["received"] > after]
            match = next(filter(where, matches), None)
            assert match or self.process.poll() is None, self.log_file.read_text()
            return match

        return wait_until(found, f"a message on `{topic}` with {fields}", seconds)

    def request(self, path, body=None, headers=None):
        """The status and the body."""
        request = urllib.request.Request(self.url + path, body, headers or {})
        try:
            with urllib.request.urlopen(request, timeout=20) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def state(self):
        return json.loads(self.request("/api/state")[1])

    def post(self, event):
        return self.request("/api/events", json.dumps(event).encode())[0]

    def push(self, event):
        self._pusher.send(event if isinstance(event, bytes) else json.dumps(event).encode())

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there are none."""
        families = text_string_to_metric_families(self.request("/metrics")[1].decode())
        values = [
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def log(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]

    def runs(self):
        return sorted((self.folder / self.config["storage"]["dir"]).glob("[!.]*"))

    def report(self, run="latest"):
        return result_of("report", run, "-c", self.config_file)

    def _subscribe(self):
        with self._context.socket(zmq.SUB) as link:
            link.reconnect_ivl = 10
            link.connect(self.config["zmq"]["publish"])
            link.subscribe(b"")
            while not self._closing.is_set() or link.poll(50):
                if link.poll(50):
                    topic, body = link.recv_multipart()
                    received = {"received": time.monotonic()}
                    self.messages.append((topic.decode(), json.loads(body) | received))
