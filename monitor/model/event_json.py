"""Reads events from JSON: one at a time from a sender, or a line each from a file."""

from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, cast, get_args

import msgspec

from monitor.model.documents import convert, plain_values, read_lines
from monitor.model.errors import InputError
from monitor.model.events import FileEvent, LiveEvent
from monitor.model.schema import fold_keys
from monitor.model.taps import Tap

MAX_EVENT_BYTES = 1 << 20
MAX_FILE_BYTES = 512 << 20

_LIVE_KINDS, _FILE_KINDS = (
    {kind.__struct_config__.tag: kind for kind in get_args(union)}
    for union in (LiveEvent, FileEvent)
)


def parse_live_event(text: bytes, decks: Collection[Tap]) -> LiveEvent:
    """Raises ValueError with a message for the sender."""
    return cast(LiveEvent, _event(_fields(text), _LIVE_KINDS, decks))


def read_events(given: Path | Iterable[Any], decks: Collection[Tap]) -> Iterator[FileEvent]:
    """The events of a file in the order of its lines, or a caller's dicts."""
    place, entries = "events, number", given
    if isinstance(given, Path):
        place, entries = f"{given}, line", read_lines(given, MAX_EVENT_BYTES, MAX_FILE_BYTES)
    for number, entry in enumerate(cast(Iterable[Any], entries), 1):
        try:
            line = entry if isinstance(entry, bytes) else msgspec.json.encode(plain_values(entry))
            if len(line) <= MAX_EVENT_BYTES and not line.strip():
                continue
            fields = _fields(line)
            event = _event(fields, _FILE_KINDS, decks)
            if "t" not in fields or event.t < 0:
                raise ValueError("give `t`, the time in seconds from the audio's first frame")
        except ValueError as error:
            raise InputError(f"{place} {number}: {error}") from error
        yield event


def _fields(text: bytes) -> dict[str, Any]:
    if len(text) > MAX_EVENT_BYTES:
        raise ValueError(f"an event may hold {MAX_EVENT_BYTES} bytes at most")
    try:
        fields = fold_keys(msgspec.json.decode(text.removeprefix(BOM_UTF8)))
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    except msgspec.DecodeError as error:
        raise ValueError(f"{error}; an event is one JSON object, with finite numbers") from error
    if not isinstance(fields, dict):
        raise ValueError('an event is one JSON object, such as {"type": "heartbeat"}')
    if isinstance(fields.get("type"), str):
        fields["type"] = fields["type"].strip().lower()
    return fields


def _event(fields: dict[str, Any], kinds: dict[str, Any], decks: Collection[Tap]) -> FileEvent:
    tag = fields.get("type")
    if not isinstance(tag, str) or tag not in kinds:
        raise ValueError(f"`type` must be one of {', '.join(kinds)}")
    fields.pop("producer", None)
    event: FileEvent = convert(fields, kinds[tag])
    # A booth with its decks tapped knows them all. Any other must take the sender's word.
    if len(decks) >= 2:
        for name in ("deck", "outgoing", "incoming"):
            deck = getattr(event, name, None)
            if deck is not None and deck not in decks:
                raise ValueError(f"unknown deck `{deck}`; the config has {', '.join(decks)}")
    return event
