"""Faults of the host: a disk of the test's own, and a wall clock that can be set."""

import errno
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests import needs

# libfaketime 0.9.10 breaks the system call behind Python's `sleep`.
SLEEP_BY_SELECT = """
import select, time
time.sleep = lambda seconds: select.select([], [], [], seconds)
"""


class Disk:
    """A small ext4 file system, mounted at `path` inside the `with`."""

    def __init__(self, folder, megabytes=128):
        self.path, self._image = folder / "disk", folder / "disk.img"
        self._megabytes = megabytes

    def __enter__(self):
        self.path.mkdir(parents=True)
        with self._image.open("wb") as image:
            image.truncate(self._megabytes << 20)
        _run("mkfs.ext4", "-q", "-m", "0", self._image)
        try:
            _run("mount", "-o", "loop", self._image, self.path)
        except subprocess.CalledProcessError:
            needs.missing("needs the right to mount a loop device")
        return self

    def __exit__(self, *_):
        _run("umount", "--lazy", self.path)
        self._image.unlink()

    def remount(self, mode):
        _run("mount", "-o", f"remount,{mode}", self.path)

    def fill(self):
        with (self.path / "filler").open("ab", buffering=0) as filler:
            for size in (1 << 20, 1 << 10):
                try:
                    while True:
                        os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), size)
                except OSError as error:
                    assert error.errno == errno.ENOSPC

    def empty(self):
        (self.path / "filler").unlink()

    @contextmanager
    def stalled(self):
        """Every write waits, in the kernel."""
        _run("fsfreeze", "--freeze", self.path)
        try:
            yield
        finally:
            _run("fsfreeze", "--unfreeze", self.path)


class WallClock:
    """`env` gives a process this clock. Its monotonic clock stays the machine's."""

    def __init__(self, folder, startup=""):
        """`startup` is Python code for the process to run first."""
        libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        if not libraries:
            needs.missing("needs libfaketime")
        self._file, self._offset_s = folder / "clock", 0
        self.jump(0)
        self.env = at_startup(folder, SLEEP_BY_SELECT + startup) | {
            "LD_PRELOAD": str(libraries[0]),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",  # or every cached kernel would seem out of date
        }

    def jump(self, seconds):
        self._offset_s += seconds
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self._offset_s:+d}")
        draft.replace(self._file)


def at_startup(folder, code):
    """The environment in which `setwatch`, but none of its children, runs this code first."""
    site = folder / "site"
    site.mkdir(parents=True)
    (site / "sitecustomize.py").write_text(
        "import os\n"
        "for name in 'PYTHONPATH', 'LD_PRELOAD':\n"
        "    os.environ.pop(name, None)\n" + code
    )
    return {"PYTHONPATH": str(site)}


def _run(program, *arguments):
    subprocess.run([needs.program(program), *arguments], check=True, capture_output=True)
