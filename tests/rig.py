"""A private JACK server with no sound card, and programs that play audio and MIDI into it.

    with Rig() as rig:                        # or Rig(rate=96_000, sync=False)
        player = rig.player("deck", audio, midi=["human", "ai"])   # audio: array or file
        ...                                   # the device is "deck"; its ports are "deck:human"
        player.send("human", [0xB0, 7, 100])
        player.unplug("human"); player.plug("human")
        player.quit(); rig.kill(); rig.start()

Inside the `with`, this process's environment names the server, so its children find it.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from tests import needs

# JACK's registry has eight places, and a killed server keeps its own until its name is used again.
SERVER_NAMES = [f"setwatch-test-{number}" for number in range(6)]


def wait_until(condition, what, seconds=20, step=0.02):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(step)
    return value


class Rig:
    """A synchronous server waits for slow clients, so it is exact. An asynchronous one skips."""

    def __init__(self, rate=48_000, period=1024, sync=True, options=()):
        self.rate, self.period, self.sync, self.options = rate, period, sync, options
        self.server = None
        self._players = []

    def __enter__(self):
        needs.program("jackd")
        self.name, self._lock = wait_until(_claim_name, "a free server name", seconds=120)
        self._folder = tempfile.TemporaryDirectory(prefix="setwatch-rig-")
        self.env = {
            "JACK_DEFAULT_SERVER": self.name,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
        }
        self._env_before = {key: os.environ.get(key) for key in self.env}
        os.environ.update(self.env)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        for key, value in self._env_before.items():
            if value is None:
                del os.environ[key]
            else:
                os.environ[key] = value
        self._folder.cleanup()
        self._lock.close()

    def start(self, rate=None):
        """Start the server, or start it again. Returns when it takes clients."""
        self.rate = rate or self.rate
        log = Path(self._folder.name, "jackd.log")
        command = ["jackd", "-n", self.name, "-R", "--port-max", "128", *self.options]
        command += ["-S"] * self.sync + ["-d", "dummy", "-r", str(self.rate)]
        with log.open("w") as output:
            self.server = subprocess.Popen(
                [*command, "-p", str(self.period)], stdout=output, stderr=output
            )

        def ready():
            assert self.server.poll() is None, log.read_text()
            return "system:playback_2" in self.ports()

        wait_until(ready, "jackd to start")

    def kill(self):
        """SIGKILL the server. Its players go with it."""
        self.server.kill()
        self.server.wait()
        self.quit_players()

    def stop(self):
        """Stop the players and the server in good order."""
        if self.server:
            self.thaw()
            self.quit_players()
            self.server.terminate()
            _reap(self.server)

    def freeze(self):
        self.server.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.server.send_signal(signal.SIGCONT)

    def quit_players(self):
        while self._players:
            self._players.pop().quit()

    def ports(self):
        """The full name of every port on the server."""
        try:
            done = subprocess.run(["jack_lsp"], capture_output=True, text=True, timeout=3)
        except subprocess.TimeoutExpired:
            return []
        return done.stdout.splitlines()

    def player(self, name="source", audio=None, midi=(), loop=True, playing=True, schedule=()):
        """Start a JACK client in its own process, and return when its ports are there.

        `audio` is a file, or an array shaped (frames, channels) at the server's rate. With
        `playing=False` it gives zeros until `play()`. `midi` names its MIDI outputs. `schedule`
        holds (seconds into playing, port, bytes).
        """
        player = Player(Path(self._folder.name), name)
        self._players.append(player)
        if audio is not None:
            player.load(audio, loop)
        for port in midi:
            player.plug(port)
        if playing:
            player.play(schedule)
        return player


class Player:
    """Remote control of `tests/rig_player.py`. Each call returns when it has taken effect."""

    def __init__(self, folder, name):
        self.name, self._folder = name, folder
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("rig_player.py"), name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            text=True,
        )

    def load(self, audio, loop=True):
        """Replace the audio, from its first frame. There is a port for each channel."""
        if not isinstance(audio, np.ndarray):
            audio, _ = soundfile.read(audio, dtype="float32")
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".npy") as file:
            np.save(file.name, np.ascontiguousarray(audio.reshape(len(audio), -1).T, np.float32))
            self._call("load", file.name, loop)

    def play(self, schedule=()):
        """Play from the first frame, with MIDI as (seconds into playing, port, bytes)."""
        self._call("play", [(seconds, port, list(data)) for seconds, port, data in schedule])

    def pause(self):
        """Give digital silence, and stay connected."""
        self._call("pause")

    def plug(self, port):
        needs.midi()
        self._call("plug", port)

    def unplug(self, port):
        self._call("unplug", port)

    def send(self, port, *messages, per_second=None):
        """Send in the next cycle, or spread at a rate from then on."""
        self._call("send", port, [list(data) for data in messages], per_second)

    @property
    def xruns(self):
        return self._call("status")["xruns"]

    @property
    def frames(self):
        """Frames played since `play`."""
        return self._call("status")["frames"]

    @property
    def graph_changes(self):
        """How often any client or connection has come or gone since this one started."""
        return self._call("status")["graph_changes"]

    def quit(self):
        self.process.stdin.close()
        _reap(self.process)
        self.process.stdout.close()

    def _call(self, *command):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the player {self.name} has died"
        return json.loads(answer)


def _claim_name():
    for name in SERVER_NAMES:
        lock = Path(tempfile.gettempdir(), f"{name}-{os.getuid()}.lock").open("w")  # noqa: SIM115
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            return name, lock
    return None


def _reap(process):
    try:
        process.wait(3)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
