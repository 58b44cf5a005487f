"""Deletes old audio, and then old runs, as far as the config asks."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import auto
from pathlib import Path

import structlog
from msgspec.structs import asdict

from monitor.model.config import GB, StorageConfig
from monitor.model.errors import InputError
from monitor.model.events import DAY_S
from monitor.model.schema import Choice, Record
from monitor.store.folders import draft_of, is_locked, list_runs
from monitor.store.format import AUDIO, LOCK, PRUNED, RESULT
from monitor.store.run import Run, RunStatus

log = structlog.get_logger()

PRUNE_EVERY_S = 3600

Inode = tuple[int, int, int]
"""A file's device, number and size. A replay shares its source's audio, which counts once."""


class Scope(Choice):
    AUDIO = auto()
    RUN = auto()


class Deletion(Record, frozen=True):
    run_id: str
    deletes: Scope
    reason: str
    """The config key that asks for it."""
    freed_bytes: int


@dataclass
class _Stored:
    folder: Path
    ended_at: float
    running: bool
    audio: list[Inode]
    rest: list[Inode]


def plan_deletions(runs: Path, storage: StorageConfig, now: float) -> list[Deletion]:
    """Never of a run in progress, or of a folder that this version cannot open as a run."""
    if not storage.prunes:
        return []
    stored = sorted(filter(None, map(_measure, list_runs(runs))), key=lambda run: run.ended_at)
    links = Counter(file for run in stored for file in run.audio + run.rest)
    total = sum(size for _, _, size in links)
    finished = [run for run in stored if not run.running]
    planned: dict[str, Deletion] = {}

    def delete(run: _Stored, scope: Scope, reason: str) -> None:
        nonlocal total
        files, run.audio = run.audio, []
        if scope is Scope.RUN:
            files, run.rest = files + run.rest, []
        if files:
            links.subtract(files)
            freed = sum(file[2] for file in set(files) if not links[file])
            total -= freed
            name = run.folder.name
            freed += planned[name].freed_bytes if name in planned else 0
            planned[name] = Deletion(name, scope, reason, freed)

    for scope, key in ((Scope.RUN, "keep_runs_days"), (Scope.AUDIO, "keep_audio_days")):
        for run in finished:
            if (days := getattr(storage, key)) and now - run.ended_at > days * DAY_S:
                delete(run, scope, key)
    if storage.max_total_gb:
        # One long recording in progress must not cost every earlier report.
        in_use = sum(size for run in stored if run.running for _, _, size in run.audio)
        for scope, allowance in ((Scope.AUDIO, 0), (Scope.RUN, in_use)):
            for run in finished:
                if total > storage.max_total_gb * GB + allowance:
                    delete(run, scope, "max_total_gb")
    return sorted(planned.values(), key=lambda deletion: deletion.run_id)


def carry_out(runs: Path, deletion: Deletion) -> None:
    """Raises OSError. Whenever it is killed, the run still opens or is not there."""
    folder = runs / deletion.run_id
    if is_locked(folder / LOCK):
        return
    if deletion.deletes is Scope.RUN:
        shutil.rmtree(folder.rename(draft_of(folder)))
        return
    (folder / RESULT).unlink(missing_ok=True)  # it lists the clips
    for path in (folder / name for name in AUDIO):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    (folder / PRUNED).touch()  # last, as a full disk may have no room for it before


def keep_pruning(runs: Path, storage: StorageConfig) -> Callable[[], None]:
    """Now and every hour, on a thread of its own, until the function returned is called."""
    stop = threading.Event()

    def prune() -> None:
        while not stop.is_set():
            for deletion in plan_deletions(runs, storage, time.time()):
                try:
                    carry_out(runs, deletion)
                    log.info("pruned", **asdict(deletion))
                except OSError as error:
                    log.warning("cannot prune", run_id=deletion.run_id, cause=error.strerror)
            stop.wait(PRUNE_EVERY_S)

    threading.Thread(target=prune, name="retention", daemon=True).start()
    return stop.set


def _measure(folder: Path) -> _Stored | None:
    if folder.is_symlink():
        return None
    try:
        with Run(folder) as run:
            started_at = datetime.fromisoformat(run.header.created_at).timestamp()
            ended_at, running = started_at + run.progress.wall_s, run.status is RunStatus.RUNNING
        entries = list(folder.iterdir())
    except (InputError, OSError, ValueError):
        return None
    audio = _inodes(entry for entry in entries if entry.name in AUDIO)
    rest = _inodes(entry for entry in entries if entry.name not in AUDIO)
    return _Stored(folder, ended_at, running, audio, rest)


def _inodes(entries: Iterable[Path]) -> list[Inode]:
    found = []
    for entry in entries:
        for path in entry.rglob("*") if entry.is_dir() and not entry.is_symlink() else [entry]:
            with suppress(OSError):  # a run in progress drops clips
                status = path.lstat()
                found.append((status.st_dev, status.st_ino, status.st_size))
    return found
