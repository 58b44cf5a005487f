"""Reads the JSON file that may lie beside a track."""

import json
from contextlib import suppress
from pathlib import Path

from monitor.documents import convert, read_text
from monitor.errors import InputError
from monitor.events import Track
from monitor.schema import fold_keys
from monitor.taps import Tap

MAX_SIDECAR_BYTES = 4 << 20
ANALYSIS = ("bpm", "first_beat_s", "beats_s", "key", "key_confidence", "key_model", "phrases")


def read_sidecar(audio: Path, deck: Tap) -> Track | None:
    """`x.mp3.json`, else `x.json`. Raises InputError unless it holds a `track` event's fields."""
    path = _find(audio)
    if path is None:
        return None
    try:
        document = fold_keys(json.loads(read_text(path, MAX_SIDECAR_BYTES)))
        if not isinstance(document, dict):
            raise ValueError("it must hold one JSON object")
        fields = {name: document[name] for name in ANALYSIS if document.get(name) is not None}
        return convert(fields | {"deck": deck}, Track)
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _find(audio: Path) -> Path | None:
    for stem in (audio.name, audio.stem):
        for suffix in (".json", ".JSON"):
            with suppress(OSError):  # a name that is too long, or a folder that is closed to us
                path = audio.parent / (stem + suffix)
                if path.is_file():
                    return path
    return None
