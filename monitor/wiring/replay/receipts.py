"""What a batch's run was made from, so that the next batch can tell whether it still stands."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from monitor.events import Track
from monitor.library.catalogue import Catalogue
from monitor.schema import Record
from monitor.store.format import Stamp
from monitor.wiring.replay.pins import hash_of, stamp_of

RECEIPT = "batch.json"


class Receipt(Record, frozen=True):
    recipe: str
    """A hash of the settings, the labels and the versions."""
    hashes: dict[str, str]
    stamps: dict[str, Stamp]
    """A file with the same stamp need not be hashed again."""
    tracks: tuple[Track, ...] = ()
    answers: str = ""
    """A hash of what the look-ups of `tracks` gave, whichever files and folders they read."""
    format: int = 1


def answers_to(tracks: Sequence[Track], catalogue: Catalogue, base: Path) -> str:
    answers = [catalogue.look_up(track, base) for track in tracks]
    # A miss's reason may name a folder, and moving the files changes no result.
    found = [answer if isinstance(answer, Track) else None for answer in answers]
    return blake3(msgspec.json.encode(found)).hexdigest()


def stamps_of(files: Mapping[str, Path]) -> dict[str, Stamp]:
    return {role: stamp_of(path) for role, path in files.items()}


def read_receipt(folder: Path) -> Receipt | None:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=Receipt)
    except (OSError, msgspec.DecodeError):
        return None


def write_receipt(folder: Path, receipt: Receipt) -> None:
    with contextlib.suppress(OSError):  # without it, the work is only done again
        (folder / RECEIPT).write_bytes(msgspec.json.encode(receipt))


def still_stands(folder: Path, receipt: Receipt, files: Mapping[str, Path]) -> bool:
    """Whether the files hold what they held. Those that were only touched are stamped anew."""
    try:
        stamps = stamps_of(files)
        same = stamps.keys() == receipt.stamps.keys() and all(
            stamp == receipt.stamps[role] or hash_of(files[role]) == receipt.hashes[role]
            for role, stamp in stamps.items()
        )
    except OSError:
        return False
    if same and stamps != receipt.stamps:
        write_receipt(folder, replace(receipt, stamps=stamps))
    return same
