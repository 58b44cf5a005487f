"""What a test needs from the machine. Where it is missing the test skips, but in CI it fails."""

import ctypes.util
import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(relative):
    """A path in the folder of third-party test data beside the checkout."""
    path = SHARED / relative
    if not path.exists():
        missing(f"needs the test data in ../shared/{relative}")
    return path


def midi():
    if not importlib.util.find_spec("rtmidi"):
        missing("needs python-rtmidi, which docs/wiring.md says how to install")


def library(name):
    if not ctypes.util.find_library(name):
        missing(f"needs the library lib{name}")


def program(name):
    return shutil.which(name) or missing(f"needs {name} on the PATH")
