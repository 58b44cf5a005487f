"""Delivers messages through Apprise or a program of the user's, a thread for each receiver."""

import logging
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import psutil
import structlog

from monitor.model.config import Config, NotifyConfig
from monitor.model.words import printable
from monitor.outputs.notify.policy import NoticeKind, Notification, booth_name

# One thread for one receiver, so that a dead one delays nobody else.

log = structlog.get_logger()

MAX_WAITING = 100
RETRY_WAITS_S = (1, 3, 9, 27, 60)
LOOK_AGAIN_S = 0.2


class NotDelivered(Exception):
    """The text is safe to log."""

    def __init__(self, cause: str, *, retry: bool = True) -> None:
        super().__init__(cause)
        self.retry = retry


class Receiver(Protocol):
    label: str
    """Its place in the config, which gives no secret away."""

    def deliver(self, message: Notification) -> None:
        """May take long. Raises NotDelivered."""


class Counts:
    """By receiver. They outlive a reload."""

    def __init__(self) -> None:
        self.sent: Counter[str] = Counter()
        self.retried: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        self.dropped = 0


class DeliveryQueue:
    """Delivers in order. When too many are waiting, the oldest goes."""

    def __init__(
        self,
        receiver: Receiver,
        counts: Counts,
        wanted: Callable[[Notification], bool] = lambda _: True,
        save: Callable[[], None] = lambda: None,
    ) -> None:
        """`save` stores `unsent`. It comes before each attempt, so no restart makes one twice."""
        self.receiver = receiver
        self.retries = 0
        self.busy = False
        self.failing = False
        """The last attempt failed."""
        self._counts = counts
        self._wanted = wanted
        self._save = save
        self._retrying: Notification | None = None
        self._earlier: RunningProgram | None = None
        self._waiting: deque[Notification] = deque(maxlen=MAX_WAITING)
        self._work_to_do = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="delivery", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def unsent(self) -> list[Notification]:
        with self._work_to_do:
            return list(filter(None, [self._retrying, *self._waiting]))

    def wait_for(self, program: "RunningProgram") -> None:
        """One that an earlier daemon started counts as a delivery under way."""
        with self._work_to_do:
            self._earlier, self.busy = program, True
            self._work_to_do.notify()

    def send(self, message: Notification) -> None:
        with self._work_to_do:
            self._counts.dropped += len(self) == MAX_WAITING
            self._waiting.append(message)
            self.busy = True
            self._work_to_do.notify()

    def close(self) -> None:
        """What is waiting gets one more attempt."""
        with self._work_to_do:
            self._closing.set()
            self._work_to_do.notify()

    def join(self, seconds: float) -> None:
        self._thread.join(max(seconds, 0))

    def _work(self) -> None:
        while True:
            with self._work_to_do:
                self.busy = bool(self._waiting or self._earlier)
                self._work_to_do.wait_for(lambda: self.busy or self._closing.is_set())
                if self._earlier and not self._closing.is_set():
                    self._work_to_do.wait(LOOK_AGAIN_S)
                    self._earlier = self._earlier if self._earlier.is_running() else None
                    continue
                if self._earlier or not self._waiting:
                    return
                message = self._waiting.popleft()
            self._deliver(message)

    def _deliver(self, message: Notification) -> None:
        label = self.receiver.label
        about = {"receiver": label, "title": message.title}
        for attempt in range(self.retries + 1):
            self._retrying = None
            self._save()
            if not self._wanted(message):
                return
            failure = attempt_delivery(self.receiver, message)
            self.failing = failure is not None
            if failure is None:
                self._counts.sent[label] += 1
                return
            if attempt == self.retries or not failure.retry or self._closing.is_set():
                log.error("a notification failed", **about, cause=str(failure), tries=attempt + 1)
                self._counts.failed[label] += 1
                return
            log.warning("a notification will be tried again", **about, cause=str(failure))
            self._counts.retried[label] += 1
            self._retrying = message
            self._save()
            self._closing.wait(RETRY_WAITS_S[min(attempt, len(RETRY_WAITS_S) - 1)])


def attempt_delivery(receiver: Receiver, message: Notification) -> NotDelivered | None:
    try:
        receiver.deliver(message)
    except NotDelivered as failure:
        return failure
    except Exception as error:  # only its type: the text may quote a URL
        return NotDelivered(type(error).__name__)
    return None


# Delivery through Apprise, which is slow to import and so is loaded only for a URL.

if TYPE_CHECKING:
    from apprise import Apprise

TYPES = {
    NoticeKind.ALERT: "failure",
    NoticeKind.REMINDER: "warning",
    NoticeKind.RECOVERY: "success",
    NoticeKind.DIGEST: "info",
    NoticeKind.TEST: "info",
}
# Chat services find mentions, links and markup even in plain text. These only look the same.
LOOK_ALIKES = str.maketrans(
    "@<>[]*_~`|", "\uff20\u2039\u203a\uff3b\uff3d\u2217\uff3f\u223c\u02cb\u2223"
)


class Service:
    def __init__(self, url: str, position: int) -> None:
        self.url = url
        self.label = f"url {position}"

    @property
    def usable(self) -> bool:
        return len(self._apprise) > 0

    def deliver(self, message: Notification) -> None:
        if not self._apprise.notify(
            title=message.title.translate(LOOK_ALIKES),
            body=message.body.translate(LOOK_ALIKES),
            notify_type=TYPES[message.event],
            body_format="text",
        ):
            raise NotDelivered("it could not be reached, or refused the message")

    @cached_property
    def _apprise(self) -> "Apprise":
        logging.getLogger("apprise").disabled = True  # its lines quote URLs and tokens
        from apprise import Apprise, AppriseAsset

        # With no overall time limit it sends on our thread, and cannot hold up the exit.
        asset = AppriseAsset(async_mode=False, service_timeout=0)
        asset.app_id = asset.app_desc = "setwatch"
        asset.app_url = asset.image_url_mask = asset.image_url_logo = ""
        apprise = Apprise(asset=asset)
        if not apprise.add(self.url.strip()):
            apprise.clear()
        return apprise


def services_of(urls: tuple[str, ...]) -> list[Service]:
    return [Service(url, position) for position, url in enumerate(urls, 1)]


# Delivery through a program of the user's, which may play fallback music for hours.

ON_ALERT, ON_RECOVERY = "command", "recovery_command"
STARTED_S = 2.0  # a program that lasts this long has started well
SYSTEMD_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_", "JOURNAL_STREAM")


class RunningProgram(NamedTuple):
    """Enough for a later daemon to know it again, since a process's id is used anew."""

    pid: int
    """0 if it is about to be started."""
    after_boot_s: float
    unix: float
    invocation: str | None
    """systemd's name for this start of the unit."""

    @classmethod
    def of(cls, pid: int) -> Self:
        after_boot_s = psutil.Process(pid).create_time() - psutil.boot_time()
        return cls(pid, after_boot_s, time.time(), os.environ.get("INVOCATION_ID"))

    @classmethod
    def upcoming(cls) -> Self:
        return cls(0, 0.0, time.time(), None)

    @property
    def mark(self) -> dict[str, str]:
        """For the environment of one that is about to be started, by which it can be found."""
        return {"SETWATCH_STARTED_AT": repr(self.unix)}

    def find(self) -> Self | None:
        """None if it is not running. Its daemon may have been killed before it noted the id."""
        if self.pid:
            return self if self.is_running() else None
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                leads = os.getsid(process.pid) == process.pid  # its children have the mark too
                if leads and self.mark.items() <= process.environ().items():
                    return self.of(process.pid)
        return None

    def is_running(self) -> bool:
        try:
            same = abs(self.of(self.pid).after_boot_s - self.after_boot_s) < 0.1
            return same and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def ended_with_daemon(self) -> bool:
        """It may never have started, or the machine or the unit has restarted, which ends it."""
        restarted = self.invocation != os.environ.get("INVOCATION_ID")
        return not self.pid or restarted or psutil.boot_time() > self.unix


class CommandReceiver:
    """Runs one at a time: `deliver` returns when the program ends."""

    def __init__(self, label: str, argv: Sequence[str], folder: str | None) -> None:
        self.label = label
        self.argv = argv
        self.folder = folder
        self.on_program: Callable[[str, RunningProgram | None], None] = lambda *_: None
        """Told the label, with the program before and after its start, and with None at its end."""

    def deliver(self, message: Notification) -> None:
        self.on_program(self.label, upcoming := RunningProgram.upcoming())
        started = time.monotonic()
        try:
            process = self._start(_environment(message) | upcoming.mark)
            with suppress(psutil.Error):
                self.on_program(self.label, RunningProgram.of(process.pid))
            status = _sample(process) if message.event is NoticeKind.TEST else process.wait()
        finally:
            self.on_program(self.label, None)
        # A signal is someone stopping the music, and music that has played is not played again.
        if status > 0:
            at_once = time.monotonic() - started < STARTED_S
            raise NotDelivered(f"it exited with status {status}", retry=at_once)

    def _start(self, environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                self.argv,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # what it prints may hold its secrets
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C on the monitor must not stop the music
            )
        except OSError as error:
            raise NotDelivered(f"it could not be started: {error.strerror}") from error


def commands_of(settings: NotifyConfig) -> list[CommandReceiver]:
    given = [name for name in (ON_ALERT, ON_RECOVERY) if getattr(settings, name)]
    return [CommandReceiver(name, getattr(settings, name), settings.command_dir) for name in given]


def _sample(process: "subprocess.Popen[bytes]") -> int:
    try:
        return process.wait(STARTED_S)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return process.wait()


def _environment(message: Notification) -> dict[str, str]:
    details = {"EVENT": message.event.value, "TITLE": message.title, "MESSAGE": message.body}
    fields = "kind", "tap", "port", "detail", "severity", "owner"
    details |= dict.fromkeys((*map(str.upper, fields), "DURATION_S"), "")
    if notice := message.notice:
        for name in fields:
            details[name.upper()] = printable(getattr(notice.alert, name) or "")
        details["DURATION_S"] = f"{notice.duration_s:.1f}"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(SYSTEMD_VARIABLES)}
    return inherited | {f"SETWATCH_{name}": value for name, value in details.items()}


# Tries the receivers out, before a night depends on them.


def check_receivers(settings: NotifyConfig) -> None:
    """Sends nothing. Raises ValueError, naming a receiver by its place and never by its text."""
    for service in services_of(settings.urls):
        if not service.usable:
            raise ValueError(
                f"notify.urls: {service.label} is not one that Apprise can use; write it like "
                "ntfys://ntfy.sh/TOPIC, or json://HOST:PORT/PATH for a webhook"
            )
    for command in commands_of(settings):
        program, folder = command.argv[0], Path(command.folder or ".")
        if not folder.is_dir():
            raise ValueError(f"notify.command_dir: {folder} is not a folder")
        if not shutil.which(folder.absolute() / program if "/" in program else program):
            raise ValueError(
                f"notify.{command.label}: its first word is not a program that can be run; "
                'there is no shell, so give each word apart, as in ["mpv", "fallback.flac"]'
            )


def send_test(config: Config) -> list[tuple[str, bool]]:
    """Each receiver's label, and whether it took the test. A command is stopped after 2 s."""
    settings = config.notify
    title = f"{booth_name(settings)}: a test from setwatch"
    message = Notification(NoticeKind.TEST, title, "Alerts from this booth will arrive here.")

    def attempt(receiver: Receiver) -> tuple[str, bool]:
        return receiver.label, attempt_delivery(receiver, message) is None

    with ThreadPoolExecutor(max(1, len(settings.urls))) as pool:
        sent = pool.map(attempt, services_of(settings.urls))
        ran = list(map(attempt, commands_of(settings)))  # in turn, as the second undoes the first
        return [*sent, *ran]
