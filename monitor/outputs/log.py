"""The log: readable lines on a terminal and JSON elsewhere, on standard error."""

import atexit
import contextlib
import logging
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import structlog
from structlog.typing import EventDict

MAX_WAITING_LINES = 10_000
FLUSH_S = 1.0

_diversion: ContextVar[Callable[[str], object]] = ContextVar("diversion")


class _Lines:
    """A thread does the writing, so that a reader who has stopped reading holds up nobody."""

    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: queue.Queue[str | None] = queue.Queue(MAX_WAITING_LINES)
        self._writer: threading.Thread | None = None

    def start(self) -> None:
        if self._writer is None:
            self._writer = threading.Thread(target=self._write, name="log", daemon=True)
            self._writer.start()
            atexit.register(self.flush)

    def msg(self, line: str) -> None:
        try:
            self._waiting.put_nowait(line)
        except queue.Full:
            self.dropped += 1

    debug = info = warning = error = critical = msg

    def flush(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with contextlib.suppress(queue.Full):
                self._waiting.put_nowait(None)
            writer.join(FLUSH_S)

    def _write(self) -> None:
        # Not sys.stderr: a write that blocks there would hold its lock, and the process's exit.
        with open(sys.stderr.fileno(), "wb", buffering=0, closefd=False) as stream:
            while (line := self._waiting.get()) is not None:
                try:
                    stream.write(line.encode(errors="replace") + b"\n")
                except OSError:
                    self.dropped += 1


lines = _Lines()


class _Libraries(logging.Handler):
    """Libraries would write to standard error themselves, and wait for it."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().warning(
            record.getMessage(), library=record.name, exc_info=record.exc_info
        )


def _log_thread_error(error: threading.ExceptHookArgs) -> None:
    name = error.thread and error.thread.name
    structlog.get_logger().error("a thread failed", thread=name, exc_info=error.exc_value)


@contextmanager
def diverted_warnings(take: Callable[[str], object]) -> Iterator[None]:
    """Within this, and on this thread, nothing is logged and each warning goes to `take`."""
    processors = structlog.get_config()["processors"]
    if _divert not in processors:  # a caller's own use of structlog goes on as it was
        structlog.configure(processors=[_divert, *processors])
    token = _diversion.set(take)
    try:
        yield
    finally:
        _diversion.reset(token)


def _divert(_: object, level: str, line: EventDict) -> EventDict:
    if (take := _diversion.get(None)) is None:
        return line
    if level in ("warning", "error"):
        details = ", ".join(f"{key}: {value}" for key, value in line.items() if key != "event")
        take(f"{line['event']} ({details})" if details else line["event"])
    raise structlog.DropEvent


def configure_log() -> None:
    # Python leaves it None if the process was started with it closed.
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    # Errors only: python-osc warns of every odd byte that it is sent.
    logging.basicConfig(level=logging.ERROR, handlers=[_Libraries()], force=True)
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").setLevel(logging.WARNING)
    threading.excepthook = _log_thread_error
    rendering: list[Any]
    if sys.stderr.isatty():
        rendering = [
            structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False),
            # As repr, so that a title or a port's name cannot steer the terminal.
            structlog.dev.ConsoleRenderer(repr_native_str=True, pad_event_to=22, sort_keys=False),
        ]
    else:
        rendering = [
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ]
    structlog.configure(
        # As plain text: the fancier tracebacks print local variables, which may hold secrets.
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,
            *rendering,
        ],
        logger_factory=lambda *_: lines,
    )
    lines.start()
