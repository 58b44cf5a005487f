"""Reads whichever kind of file a port's `mapping` names."""

from pathlib import Path

from monitor.control.controls import ControlMap
from monitor.errors import InputError
from monitor.mappings.mixxx import read_mixxx
from monitor.mappings.profile import read_profile, write_profile

__all__ = ["load_mapping", "write_profile"]

READERS = {".xml": read_mixxx, ".toml": read_profile}


def load_mapping(path: Path) -> ControlMap:
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: not a mapping; name a Mixxx .midi.xml file or a .toml profile")
    return reader(path)
