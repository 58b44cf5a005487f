"""What a daemon hands to the next one, so that a crash or a restart is like a rollover."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import structlog
from blake3 import blake3
from msgspec.structs import replace

from monitor.model.alerts import AlertKind, AudioCarry
from monitor.model.config import Config, Labels
from monitor.model.documents import read_bytes
from monitor.model.errors import InputError
from monitor.model.events import Owner
from monitor.model.inputs import Carry
from monitor.model.ownership import LivenessCarry, OwnershipCarry
from monitor.model.schema import Record
from monitor.outputs.notify.notifier import NotifierCarry
from monitor.store.booth import BoothIdentity
from monitor.store.folders import is_locked
from monitor.store.format import LOCK, Mode

log = structlog.get_logger()

FILE = "checkpoint.json"
VERSION = 1
"""A checkpoint of any other version is passed over."""
RESUME_WITHIN_S = 15 * 60
CLOCK_SLACK_S = 5  # a clock is often set a little back at boot
MAX_BYTES = 16 << 20
WRITE_EVERY_S = 5.0
REST_S = 0.01  # after each write, so that a flood of changes costs little
RETRY_S = 0.5


class Checkpoint(Record, frozen=True, kw_only=True):
    booth: BoothIdentity
    labels: Labels
    stopped: bool
    """The daemon was told to stop, and did."""
    unix: float
    """When the carry's clock stands at 0."""
    carry: Carry
    notifier: NotifierCarry


class _Envelope(Record, frozen=True):
    version: int
    blake3: str
    checkpoint: msgspec.Raw


class Found(NamedTuple):
    path: Path
    checkpoint: Checkpoint


def find_checkpoint(runs: Path, booth: BoothIdentity) -> Found | None:
    """The booth's latest. After one that cannot be read, any earlier one may be out of date."""
    try:
        paths = [path for path in runs.glob(f"*/{FILE}") if not is_locked(path.with_name(LOCK))]
        for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
            if (checkpoint := _read(path)).booth.matches(booth):
                return Found(path, checkpoint)
    except (OSError, InputError, ValueError, RecursionError) as error:
        log.warning("nothing is carried over: the checkpoint is unusable", cause=str(error)[:300])
    return None


def _read(path: Path) -> Checkpoint:
    envelope = msgspec.json.decode(read_bytes(path, MAX_BYTES), type=_Envelope)
    if envelope.version != VERSION:
        raise ValueError(f"{path} is in version {envelope.version}, not {VERSION}")
    if envelope.blake3 != blake3(bytes(envelope.checkpoint)).hexdigest():
        raise ValueError(f"{path} is damaged")
    return msgspec.json.decode(envelope.checkpoint, type=Checkpoint)


def carry_after(checkpoint: Checkpoint, config: Config, unix: float) -> Carry | None:
    """For a run that begins at `unix`, or None if that is to start afresh."""
    down_s = unix - checkpoint.unix
    # The next demo or experiment is a new set, unless this one was cut short.
    is_trial = checkpoint.booth.mode is Mode.DEMO or config.labels != Labels()
    if checkpoint.labels != config.labels or (is_trial and checkpoint.stopped):
        return None
    if not -CLOCK_SLACK_S <= down_s <= RESUME_WITHIN_S:
        log.info("nothing is carried over: the last run is too old", down_s=round(down_s))
        return None
    log.info("carrying on from the last run", down_s=round(down_s, 1))
    carry, down_s = checkpoint.carry, max(down_s, 0.0)
    return Carry(
        alerts=tuple(alert.carried(down_s) for alert in carry.alerts),
        audio=_audio_after(carry.audio, down_s),
        control=_ownership_after(carry.control, config, down_s),
        decks=(),
        storage=carry.storage and carry.storage.carried(down_s),
    )


def _audio_after(audio: AudioCarry, down_s: float) -> AudioCarry:
    """Time that nobody watched is no evidence, so it neither raises an alert nor ends one."""
    raised = {(alert.kind, alert.tap) for alert in audio.alerts}
    silent = any(alert.kind is AlertKind.SILENCE for alert in audio.alerts)
    paused_s = audio.pause_start_s if silent else None
    return replace(
        audio,
        alerts=tuple(alert.carried(down_s) for alert in audio.alerts),
        suspicions=tuple(
            replace(each, first_s=each.first_s - down_s)
            for each in audio.suspicions
            if (each.kind, each.tap) in raised
        ),
        planned=tuple(
            replace(window, start_s=window.start_s - down_s, end_s=window.end_s - down_s)
            for window in audio.planned
            if window.end_s > down_s and not window.producer  # the config gives its hours again
        ),
        pause_start_s=_before(paused_s, down_s),
    )


def _ownership_after(control: OwnershipCarry, config: Config, down_s: float) -> OwnershipCarry:
    """The AI's deadlines start again, and each port is found anew."""
    ownership, liveness = control.ownership, control.liveness
    if control.ports.keys() != {port.port for port in config.ports}:
        # The AI may have been lost by a port that can never return.
        liveness = LivenessCarry(heartbeat_s=None, silent_s=None, losses=(), alert=None)
    undecided = ownership.owner is Owner.NONE and not liveness.alert
    return replace(
        control,
        ownership=replace(
            ownership,
            owner=config.ownership.initial if undecided else ownership.owner,
            touched_s=ownership.touched_s - down_s,
            lost_s=_before(ownership.lost_s, down_s),
        ),
        liveness=replace(
            liveness,
            heartbeat_s=_anew(liveness.heartbeat_s),
            auto_dj_s=_anew(liveness.auto_dj_s),
            silent_s=_anew(liveness.silent_s),
            alert=liveness.alert and liveness.alert.carried(down_s),
        ),
        ports={
            name: replace(
                port, alert=port.alert.carried(down_s), missing_s=_before(port.missing_s, down_s)
            )
            for name, port in control.ports.items()
            if port.alert
        },
    )


def _anew(t: float | None) -> float | None:
    return None if t is None else 0.0


def _before(t: float | None, seconds: float) -> float | None:
    return None if t is None else t - seconds


class CheckpointWriter:
    """Keeps one checkpoint, in the folder of the present run, from a thread of its own."""

    def __init__(self, config: Config, mode: Mode) -> None:
        self.booth = BoothIdentity.of(config, mode)
        self.stopped = False
        self.path: Path | None = None
        """The latest on the disk. It is deleted once there is one in a later run."""
        self.notifier: Callable[[], NotifierCarry]
        self._labels = config.labels
        self._latest: tuple[Path, float, Carry] | None = None
        self._asked = self._tried = 0
        self._failing = self._closed = False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name="checkpoint", daemon=True).start()

    def offer(self, folder: Path, unix: float, carry: Carry) -> None:
        """The engine's part, for the next write."""
        self._latest = folder, unix, carry

    def save(self, wait_s: float) -> None:
        """Writes now, and waits so long at most for the disk."""
        with self._changed:
            asked = self._asked = self._asked + 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._tried >= asked or self._closed, wait_s)

    def close(self) -> None:
        self.save(RETRY_S)
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._asked > self._tried or self._closed,
                    RETRY_S if self._failing else WRITE_EVERY_S,
                )
                if self._closed:
                    return
                asked = self._asked
            if self._latest:
                self._try_to_write(*self._latest)
            with self._changed:
                self._tried = asked
                self._changed.notify_all()
            time.sleep(REST_S)

    def _try_to_write(self, folder: Path, unix: float, carry: Carry) -> None:
        checkpoint = Checkpoint(
            booth=self.booth,
            labels=self._labels,
            stopped=self.stopped,
            unix=unix,
            carry=carry,
            notifier=self.notifier(),
        )
        try:
            if self.path and not folder.exists():  # a run has none until its first commit
                folder = self.path.parent
            write_checkpoint(folder, checkpoint)
        except OSError:  # the `storage` alert says why, if it lasts
            self._failing = True
            return
        earlier, self.path, self._failing = self.path, folder / FILE, False
        if earlier and earlier != self.path:
            with suppress(OSError):
                earlier.unlink()


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """It is not synced, as notifications wait for it. The hash shows what a power cut has torn."""
    body = msgspec.json.encode(checkpoint)
    envelope = _Envelope(VERSION, blake3(body).hexdigest(), msgspec.Raw(body))
    draft = folder / f".{FILE}"
    draft.write_bytes(msgspec.json.encode(envelope))
    draft.replace(folder / FILE)
