"""Names runs, and finds them again."""

import errno
import fcntl
import itertools
import secrets
import shutil
import tempfile
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

from monitor.model.errors import InputError
from monitor.store.format import JOURNAL, LOCK

ID_TIME = "%Y%m%d-%H%M%S"
DRAFTS = f".{'[0-9]' * 8}-{'[0-9]' * 6}-{'[0-9a-f]' * 4}"
PIPE_PREFIX = ".pipe-"
MIN_DOWN_S = 0.5
"""Less time between two runs is only the difference between their clocks."""

# Counted from a random start, so that the runs of one busy second cannot share an id.
_suffixes = itertools.count(secrets.randbits(16))


def new_run_id() -> str:
    return f"{datetime.now():{ID_TIME}}-{next(_suffixes) % 0x10000:04x}"


def draft_of(folder: Path) -> Path:
    """Where a run is built, until its first commit."""
    return folder.with_name(f".{folder.name}")


def sweep_drafts(runs: Path) -> None:
    """Remove what was killed before it became a run. Nothing in it was announced as durable."""
    for pipe in runs.glob(f"{PIPE_PREFIX}*"):
        with suppress(OSError):  # it is locked before its first byte is written
            if pipe.stat().st_size and not is_locked(pipe):
                pipe.unlink()
    for draft in runs.glob(DRAFTS):
        # In this order, as whoever builds a draft locks it before making its journal.
        if (draft / JOURNAL).exists() and not is_locked(draft / LOCK):
            shutil.rmtree(draft, ignore_errors=True)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def check_runs_folder(runs: Path) -> None:
    """Refuse a path that can never work. A full or read-only disk may mend, so it passes."""
    try:
        runs.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=runs).close()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO):
            raise InputError(
                f"cannot keep runs in {runs}: {error.strerror}; set storage.dir to a folder that "
                "you can write to"
            ) from error


def list_runs(runs: Path) -> list[Path]:
    """The runs' folders, oldest first."""
    folders = [journal.parent for journal in runs.glob(f"[!.]*/{JOURNAL}")]
    return sorted(folders, key=_age)


def find_run(name: str, runs: Path) -> Path:
    """`name` is a run's folder, its id or `latest`."""
    if name.lower() == "latest":
        if folders := list_runs(runs):
            return folders[-1]
        raise InputError(f"no runs in {runs}; if they are elsewhere, give the config with -c")
    for folder in (Path(name), runs / name.lower()):
        if (folder / JOURNAL).is_file():
            return folder
    raise InputError(
        f"no run `{name}` here or in {runs}; give a run's folder, its id or `latest`, "
        "and the config with -c if it sets storage.dir"
    )


def began_at(folder: Path) -> datetime:
    return datetime.fromtimestamp(_age(folder)[0]).astimezone()


def night_of(moment: datetime, rollover_hour: int) -> date:
    """The date of its evening. A night runs from rollover to rollover."""
    return (moment.astimezone() - timedelta(hours=rollover_hour)).date()


def _age(folder: Path) -> tuple[float, int, str]:
    """Not by id, as local time repeats an hour in autumn.

    The lock file holds the run's start. Within one second, its own time tells the order.
    """
    lock = folder / LOCK
    with suppress(OSError, ValueError):
        created = datetime.fromisoformat(lock.read_text()).timestamp()
        return created, lock.stat().st_mtime_ns, folder.name
    with suppress(ValueError):  # a copy may have left the lock out
        named = datetime.strptime(folder.name.rpartition("-")[0], ID_TIME)
        return named.timestamp(), 0, folder.name
    return 0, 0, folder.name
