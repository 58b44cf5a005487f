"""The log: readable lines on a terminal and JSON elsewhere, on standard error."""

import atexit
import contextlib
import logging
import os
import queue
import sys
import threading
from pathlib import Path
from typing import Any

import structlog

MAX_WAITING_LINES = 10_000
FLUSH_S = 1.0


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
