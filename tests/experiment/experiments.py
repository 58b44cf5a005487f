"""Small experiments, scored in this process, and the listening test as a real server."""

import contextlib
import json
import re
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import msgspec
from msgspec.structs import replace

from monitor.experiment.comparison import compare
from monitor.experiment.pairing import pair_runs
from monitor.model.config import StorageConfig
from monitor.model.config_file import with_labels
from monitor.report import result as cache
from monitor.report.measures import MEASURES
from monitor.runtime.replay import replay_files
from tests.daemon import SETWATCH
from tests.sets import write_set

SEEDS = range(1, 7)
SYSTEMS = ("veteran", "rookie")
ONE_TRANSITION_S = 25


class Experiment:
    def __init__(self, folder):
        self.folder = folder
        self.runs = folder / "runs"

    def write(self, system, seed, seconds=ONE_TRANSITION_S, **scenario):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        scenario = {"rate": 8000, "incidents": False} | scenario
        return write_set(folder, seconds, system=system, seed=seed, **scenario)[:3]

    def replay(self, files, system, seed, labels=None, **sections):
        audio, events, config = files
        config = replace(config, **{"storage": StorageConfig(dir=str(self.runs))} | sections)
        labels = {"system": system, "scenario": "blends", "seed": seed} | (labels or {})
        return replay_files(audio, with_labels(config, labels), events)

    def score(self, system, seed, labels=None, sections=None, **scenario):
        files = self.write(system, seed, **scenario)
        return self.replay(files, system, seed, labels, **(sections or {}))

    def pairing(self, systems=SYSTEMS, **filters):
        return pair_runs(self.runs, systems, filters)

    def compare(self, systems=SYSTEMS, names=tuple(MEASURES), **filters):
        return compare(self.pairing(systems, **filters), names, 0)

    def restate(self, result, change):
        """Edit a stored result, as if its run had gone otherwise."""
        document = json.loads(msgspec.json.encode(result))
        change(document)
        data, folder = json.dumps(document).encode(), self.runs / result.run_id
        (folder / "result.json").write_bytes(data)
        (folder / cache.CHECKSUM).write_bytes(cache._checksum(data))


@contextlib.contextmanager
def serving(*arguments, **options):
    """Runs `setwatch ARGUMENTS`, and gives the address that it prints."""
    command = [SETWATCH, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            found = (re.search(r"http://\S+", line) for line in process.stdout)
            yield next(filter(None, found))[0]
        finally:
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0


def fetch(url, body=None, headers=None):
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"} | (headers or {})
    with urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=120) as reply:
        return reply.read(), reply.headers
