"""Runs a driver in a child process, and replaces it when it dies, hangs or is frozen."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from drivers.link import CLOSE_S, LENGTH, Alive, Ended

START_S = 10.0
# Long enough that a child's death shows as an outage, and is not papered over.
RESTART_PAUSE_S = 0.6
MAX_RESTART_PAUSE_S = 10.0
PROMPT_RESTARTS = 4
MAX_TURN_S = 0.1
READ_BYTES = 1 << 16

Report = TypeVar("Report")


class DriverError(Exception):
    """A driver could not answer. The message is for the operator."""


class Silence:
    """Times a silence, leaving out the listener's own stalls: they say nothing of the speaker."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._checked_at = time.monotonic()

    def update(self, heard: bool) -> None:
        now = time.monotonic()
        self.seconds = 0.0 if heard else self.seconds + min(now - self._checked_at, MAX_TURN_S)
        self._checked_at = now


class Child(Generic[Report]):
    """Nothing here waits for the child, but for a moment in `close`."""

    def __init__(self, module: str, request: object, reports: Any, fds: Sequence[int] = ()) -> None:
        """`module` calls `link.serve`. `reports` is the union of the messages that it sends."""
        self.restarts = 0
        self.heard_at = time.monotonic()
        self.pipe: int | None = None
        self.readable = False
        self._module = module
        self._request = msgspec.json.encode(request)
        self._decode = msgspec.msgpack.Decoder(reports | Alive | Ended).decode
        self._fds = fds
        self._processes: list[subprocess.Popen[bytes]] = []
        self._received = bytearray()
        self._silence = Silence()
        self._patience_s = START_S
        self._crashes = 0
        self._start_at = 0.0
        self._start()

    def receive(self) -> list[Report | Ended]:
        """What the child has sent. Call it after each `wait_for`: it also supervises."""
        try:
            if self.pipe is not None:
                return self._listen(self.pipe)
            if time.monotonic() >= self._start_at:
                self.restarts += 1
                self._start()
        except OSError as error:
            self.heard_at = time.monotonic()
            return [self._end(f"could not run: {error.strerror}", crashed=True)]
        return []

    def trust(self) -> None:
        """The child has done its job, so its next failure is not part of a crash loop."""
        self._crashes = 0

    def dismiss(self) -> None:
        """Ask it to leave, without waiting."""
        for process in self._processes:
            if process.stdin:
                process.stdin.close()

    def close(self) -> None:
        """Let it leave in good order if it can: a client that is killed makes JACK skip."""
        self.dismiss()
        self._reap()
        self._end("was closed", crashed=False)
        self._start_at = float("inf")
        self._reap()

    def _reap(self) -> None:
        for process in self._processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(CLOSE_S)

    def _start(self) -> None:
        # -P and the path make the child import this very package, whatever the working folder.
        paths = [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH")]
        settings = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "JACK_NO_START_SERVER": "1"}
        self.pipe, theirs = os.pipe()
        os.set_blocking(self.pipe, False)
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", self._module, str(theirs), self._request],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=(theirs, *self._fds),
                env=os.environ | settings,
                # Out of Ctrl-C's reach. And POSIX wakes a frozen group when it is orphaned.
                process_group=0,
            )
        finally:
            os.close(theirs)
        self._processes = [old for old in self._processes if old.poll() is None] + [process]
        self._patience_s = START_S
        self._silence = Silence()

    def _listen(self, pipe: int) -> list[Report | Ended]:
        readable, self.readable = self.readable, False
        self._silence.update(heard=readable)
        if not readable:
            hung = self._silence.seconds > self._patience_s
            return [self._end("stopped answering", crashed=False)] if hung else []
        if not (data := os.read(pipe, READ_BYTES)):
            return [self._end("ended", crashed=True)]
        self.heard_at = time.monotonic()
        self._received += data
        reports: list[Report | Ended] = []
        while self._received and (message := self._next_message()):
            if isinstance(message, Ended):
                return [*reports, self._end(message.reason, crashed=True)]
            if isinstance(message, Alive):
                self._patience_s = message.patience_s
            else:
                reports.append(message)
        return reports

    def _next_message(self) -> Any:
        if len(self._received) < LENGTH.size:
            return None
        end = LENGTH.size + LENGTH.unpack_from(self._received)[0]
        if len(self._received) < end:
            return None
        message = self._decode(self._received[LENGTH.size : end])
        del self._received[:end]
        return message

    def _end(self, reason: str, crashed: bool) -> Ended:
        self.dismiss()
        for process in self._processes:
            process.kill()
        if self.pipe is not None:
            os.close(self.pipe)
        self.pipe = None
        self._received.clear()
        self._crashes += crashed
        looping = self._crashes > PROMPT_RESTARTS
        self._start_at = self.heard_at + (MAX_RESTART_PAUSE_S if looping else RESTART_PAUSE_S)
        return Ended(reason)


def wait_for(children: Sequence[Child[Any]], seconds: float) -> None:
    """Sleep until one of the children has sent something, or the time is up."""
    pipes = select.poll()  # select() refuses the high descriptors that a busy server hands out.
    for child in children:
        if child.pipe is not None:
            pipes.register(child.pipe, select.POLLIN)
    ready = dict(pipes.poll(seconds * 1000))
    for child in children:
        child.readable = child.pipe in ready


def ask(module: str, answer: type[Report], subject: str) -> Report:
    """The first report of a fresh child that is given no request. Raises DriverError."""
    with closing(Child[Report](module, None, answer)) as child:
        while not (reports := child.receive()):
            wait_for([child], MAX_TURN_S)
    if isinstance(reports[0], Ended):
        raise DriverError(f"the search for {subject} {reports[0].reason}")
    return reports[0]
