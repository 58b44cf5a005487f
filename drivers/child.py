"""Runs a driver in a child process, and replaces it when it dies, hangs or is frozen.

`Child` is the parent's end, and `Parent` the child's. Messages go up a pipe as length-prefixed
MessagePack. A byte on standard input ends the child's sleep, and one on standard output the
parent's. Standard input closes when the parent wants the child gone, or has died.
"""

import ctypes
import os
import select
import signal
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

import msgspec

LENGTH = struct.Struct("<I")
# Waking with cold caches is most of a driver's CPU time. So audio comes in batches where it can,
# and at the ticks between them the parent only looks for what cannot wait.
BATCH_S = HEARTBEAT_S = 0.5
TICKS_PER_BATCH = 18
TICK_S = BATCH_S / TICKS_PER_BATCH  # as long as a delay of 50 ms allows
IDLE_TICK_S = 0.25  # between two looks at whether a device has come or gone
PATIENCE_S = 1.0
GRACE_S = 20.0  # more, for a child that is still working
CLOSE_S = 0.4
MAX_BACKLOG_BYTES = 4 << 20
# A service manager signals every process at once. The parent must be seen to stop first.
SIGNAL_GRACE_S = 0.2
PR_SET_PDEATHSIG = 1
START_S = 60.0  # Python and its libraries can be this slow to load while a small machine boots.
# Long enough that a child's death shows as an outage, and is not papered over.
RESTART_PAUSE_S = 0.6
MAX_RESTART_PAUSE_S = 10.0
PROMPT_RESTARTS = 4
MAX_WAIT_S = BATCH_S + TICK_S / 2  # a little over a batch, so that a child ends the wait
READ_BYTES = 1 << 16
# Libraries chatter on standard error, so only what came just before the end explains it.
LAST_OUTPUT_S = 2.0
LAST_OUTPUT_LINES = 2
LAST_OUTPUT_CHARACTERS = 300
EXIT_S = 0.05
# Not an argument, which every user of the machine can read: a request may hold a password.
REQUEST_VARIABLE = "SETWATCH_DRIVER_REQUEST"

Report = TypeVar("Report")
Request = TypeVar("Request")


class Message(msgspec.Struct, frozen=True, array_like=True, tag=True):
    """Anything that a child tells its parent."""


class Alive(Message, frozen=True):
    patience_s: float
    """From now on, no message for this long means that the child has hung."""


class Ended(Message, frozen=True):
    """The child is gone, or about to be."""

    reason: str


class DriverError(Exception):
    """A driver could not answer. The message is for the operator."""


class IdleTimer:
    """The time since something last arrived, less this process's own stalls."""

    def __init__(self, turn_s: float) -> None:
        """Any time beyond `turn_s` between two updates is a stall."""
        self.seconds = 0.0
        self._turn_s = turn_s
        self._checked_at = time.monotonic()

    def update(self, active: bool) -> None:
        now = time.monotonic()
        self.seconds = 0.0 if active else self.seconds + min(now - self._checked_at, self._turn_s)
        self._checked_at = now


class Child(Generic[Report]):
    """Nothing here waits for the child, but for a moment in `close`."""

    def __init__(self, module: str, request: object, reports: Any, fds: Sequence[int] = ()) -> None:
        """`module` calls `serve`. `reports` is the union of the messages that it sends."""
        self.restarts = 0
        self.heard_at = time.monotonic()
        self.pipe: int | None = None
        self.stdout: int | None = None
        self.stderr: int | None = None
        self.readable: set[int] = set()
        self._module = module
        self._request = msgspec.json.encode(request).decode()
        self._decode = msgspec.msgpack.Decoder(reports | Alive | Ended).decode
        self._fds = fds
        self._processes: list[subprocess.Popen[bytes]] = []
        self._received = bytearray()
        self._output, self._output_at = b"", 0.0
        self._idle = IdleTimer(MAX_WAIT_S)
        self._patience_s = START_S
        self._blocked_s = self._judged_s = 0.0
        self._crashes = 0
        self._start_at = 0.0
        self._start()

    @property
    def descriptors(self) -> list[int]:
        return [descriptor for descriptor in (self.pipe, self.stderr) if descriptor is not None]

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

    def wake(self) -> None:
        """End its sleep, so that it reports at once."""
        if self.pipe is not None and (stdin := self._processes[-1].stdin):
            with suppress(OSError, ValueError):  # It has hung, died or been dismissed.
                os.write(stdin.fileno(), b"!")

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
        settings = {
            REQUEST_VARIABLE: self._request,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PYTHONFAULTHANDLER": "",  # Its stack would bury a library's own last message.
            "JACK_NO_START_SERVER": "1",
        }
        with ExitStack() as their_ends:
            self.pipe, theirs = _pipe(their_ends)
            self.stdout, their_stdout = _pipe(their_ends)
            self.stderr, their_stderr = _pipe(their_ends)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", self._module, str(theirs)],
                stdin=subprocess.PIPE,
                stdout=their_stdout,
                stderr=their_stderr,
                pass_fds=(theirs, *self._fds),
                env=os.environ | settings,
                # Out of Ctrl-C's reach. And POSIX wakes a frozen group when it is orphaned.
                process_group=0,
            )
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        self._processes = [old for old in self._processes if old.poll() is None] + [process]
        self._patience_s = START_S
        self._idle = IdleTimer(MAX_WAIT_S)

    def _listen(self, pipe: int) -> list[Report | Ended]:
        if self.stderr in self.readable:
            self._read_stderr()
        readable, self.readable = pipe in self.readable, set()
        self._idle.update(active=readable)
        if not readable:
            hung = self._has_hung()
            return (
                [self._end(f"stopped answering{self._last_output()}", crashed=False)]
                if hung
                else []
            )
        if not (data := os.read(pipe, READ_BYTES)):
            return [self._end(f"ended{self._exit_status()}{self._last_output()}", crashed=True)]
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

    def _has_hung(self) -> bool:
        """On a slow or overloaded machine a child is late with no fault, so working buys time."""
        if self._idle.seconds <= HEARTBEAT_S + 2 * TICK_S:
            self._blocked_s = self._judged_s = 0.0
            return False
        if not _is_working(self._processes[-1].pid):
            self._blocked_s += self._idle.seconds - self._judged_s
        self._judged_s = self._idle.seconds
        return self._blocked_s > self._patience_s or self._judged_s > self._patience_s + GRACE_S

    def _next_message(self) -> Any:
        if len(self._received) < LENGTH.size:
            return None
        end = LENGTH.size + LENGTH.unpack_from(self._received)[0]
        if len(self._received) < end:
            return None
        message = self._decode(self._received[LENGTH.size : end])
        del self._received[:end]
        return message

    def _read_stderr(self) -> None:
        if self.stderr is None:
            return
        with suppress(BlockingIOError):
            if data := os.read(self.stderr, READ_BYTES):
                self._output = (self._recent_output() + data)[-READ_BYTES:]
                self._output_at = time.monotonic()
            else:
                os.close(self.stderr)
                self.stderr = None

    def _recent_output(self) -> bytes:
        return self._output if time.monotonic() - self._output_at < LAST_OUTPUT_S else b""

    def _last_output(self) -> str:
        self._read_stderr()
        lines = self._recent_output().decode(errors="replace").strip().splitlines()
        words = " ".join(lines[-LAST_OUTPUT_LINES:]).split()
        text = "".join(filter(str.isprintable, " ".join(words)))
        return f" ({text[-LAST_OUTPUT_CHARACTERS:]})" if text else ""

    def _exit_status(self) -> str:
        try:
            code = self._processes[-1].wait(EXIT_S)
        except subprocess.TimeoutExpired:
            return ""
        if code < 0:
            return f' on the signal "{signal.strsignal(-code)}"'
        return f" with exit code {code}" if code else ""

    def _end(self, reason: str, crashed: bool) -> Ended:
        self.dismiss()
        for process in self._processes:
            process.kill()
        for descriptor in filter(None, (self.pipe, self.stdout, self.stderr)):
            os.close(descriptor)
        self.pipe = self.stdout = self.stderr = None
        self._output = b""
        self._received.clear()
        self._crashes += crashed
        looping = self._crashes > PROMPT_RESTARTS
        self._start_at = self.heard_at + (MAX_RESTART_PAUSE_S if looping else RESTART_PAUSE_S)
        return Ended(reason)


def _is_working(pid: int) -> bool:
    """Whether it is running, or waiting for a processor or the disk. Only Linux tells."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][:1] in ("R", "D")
    except OSError:
        return False


def _pipe(write_ends: ExitStack) -> tuple[int, int]:
    """Neither end blocks, so a child never waits for its parent to read."""
    read_end, write_end = os.pipe()
    write_ends.callback(os.close, write_end)
    os.set_blocking(read_end, False)
    os.set_blocking(write_end, False)
    return read_end, write_end


def _poller(*descriptors: int) -> "select.poll":
    poller = select.poll()  # select() refuses the high descriptors that a busy server hands out.
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return poller


def wait_for(
    children: Sequence[Child[Any]],
    seconds: float,
    at_tick: Callable[[float], bool] | None = None,
    routine: Child[Any] | None = None,
) -> None:
    """Sleep until one of the children has sent something, or the time is up.

    `at_tick` is given the time at each tick between two batches. True ends the sleep. What the
    `routine` child sends does not end it, unless that child calls `wake`.
    """
    descriptors = [descriptor for child in children for descriptor in child.descriptors]
    if routine and routine.stdout:
        waking = [routine.stdout if each == routine.pipe else each for each in descriptors]
        if routine.stdout in _sleep(waking, seconds, at_tick):
            os.read(routine.stdout, READ_BYTES)
        seconds = 0
    ready = _sleep(descriptors, seconds, at_tick)
    for child in children:
        child.readable = ready


def _sleep(
    descriptors: list[int], seconds: float, at_tick: Callable[[float], bool] | None
) -> set[int]:
    """Returns those that can be read."""
    pipes = _poller(*descriptors)
    now = time.monotonic()
    until = now + seconds
    while True:
        tick = now // TICK_S + 1
        if not tick % TICKS_PER_BATCH:  # There, the batch itself is about to come.
            tick += 1
        if not at_tick or tick * TICK_S >= until:
            events = pipes.poll(max(until - now, 0) * 1000)
            break
        if (events := pipes.poll((tick * TICK_S - now) * 1000)) or at_tick(now := time.monotonic()):
            break
    return {descriptor for descriptor, _ in events}


def ask(module: str, answer: type[Report], subject: str) -> Report:
    """The first report of a fresh child that is given no request. Raises DriverError."""
    with closing(Child[Report](module, None, answer)) as child:
        while not (reports := child.receive()):
            wait_for([child], MAX_WAIT_S)
    if isinstance(reports[0], Ended):
        raise DriverError(f"the search for {subject} {reports[0].reason}")
    return reports[0]


class Dismissed(BaseException):
    """The parent has died, or wants the child to leave."""


class Parent:
    """What a child reports to."""

    def __init__(self, pipe: int) -> None:
        self._pipe, self._stdin = pipe, _poller(0)
        self._encode = msgspec.msgpack.Encoder().encode
        self._backlog = bytearray()
        self._patience_s = PATIENCE_S
        self._beat = 0.0
        self._spoke_at = 0.0
        self._leave_at = float("inf")
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGINT, self._leave_soon)
        signal.signal(signal.SIGTERM, self._leave_soon)

    @property
    def congested(self) -> bool:
        """The parent is far behind in its reading. Drop what can be dropped, and count it."""
        return len(self._backlog) > MAX_BACKLOG_BYTES

    def send(self, message: Message) -> None:
        """Never blocks: what the pipe cannot take yet goes out later."""
        payload = self._encode(message)
        self._backlog += LENGTH.pack(len(payload)) + payload
        self._spoke_at = time.monotonic()
        self._flush()

    def wake(self) -> None:
        """End its sleep, even if it lets this child's reports wait."""
        with suppress(BlockingIOError, BrokenPipeError):  # It is not listening.
            os.write(1, b"!")

    def tick(self, period_s: float = TICK_S, watched: Sequence[int] = ()) -> None:
        """Show a sign of life, and sleep. Raises Dismissed when it is time to leave.

        Ticks fall on multiples of the period, so that all the children wake their parent at once.
        The sleep ends early when the parent asks, or a `watched` descriptor can be read.
        """
        now = time.monotonic()
        if (beat := now // HEARTBEAT_S) != self._beat:
            # Any message shows life, and one more would wake the parent for nothing.
            self._promise(self._patience_s, tell=now - self._spoke_at > TICK_S)
            self._beat = beat
        elif self._backlog:
            self._flush()
        if now > self._leave_at:
            raise Dismissed
        waiting = _poller(0, *watched) if watched else self._stdin
        for descriptor, _ in waiting.poll((period_s - now % period_s) * 1000):
            if descriptor == 0 and not os.read(0, READ_BYTES):
                raise Dismissed

    @contextmanager
    def allow(self, seconds: float) -> Iterator[None]:
        """Around a call that may be slow, or may never return."""
        before = self._patience_s
        self._promise(seconds)
        try:
            yield
        finally:
            self._promise(before)

    def _promise(self, seconds: float, tell: bool = True) -> None:
        self._patience_s = seconds
        # The kernel ends a child that hangs, even with the GIL held and no parent left to do it.
        signal.setitimer(signal.ITIMER_REAL, seconds + GRACE_S + PATIENCE_S)
        if tell and not self.congested:
            self.send(Alive(seconds))
        elif self._backlog:
            self._flush()

    def _flush(self) -> None:
        try:
            del self._backlog[: os.write(self._pipe, self._backlog)]
        except (BlockingIOError, BrokenPipeError):
            return  # The parent is busy, or the next tick will find that it has gone.

    def _leave_soon(self, *_: object) -> None:
        self._leave_at = time.monotonic() + SIGNAL_GRACE_S


def serve(work: Callable[[Parent, Request], None], shape: Any) -> NoReturn:
    """The whole life of a child."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    parent = Parent(int(sys.argv[1]))
    try:
        parent.tick(0.001)  # The parent may have died before the kernel was asked to watch it.
        work(parent, msgspec.json.decode(os.environ.pop(REQUEST_VARIABLE), type=shape))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}:{frame.lineno}"
        parent.send(Ended(f"failed with {type(error).__name__} at {where}: {error}"))
    finally:
        leave()


def leave() -> NoReturn:
    """Exit with no clean-up, which hangs for minutes in a library whose server has died."""
    os._exit(0)
