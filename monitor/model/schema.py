"""Building blocks of everything that is declared once and validated: config, events, facts."""

from collections import Counter
from enum import StrEnum
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

MAX_TEXT = 1024

# Every number has both bounds, which also refuses NaN and infinity.
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Choice(StrEnum):
    """One of a few words, in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        word = str(value).strip().lower()
        return next((member for member in cls if member.value == word), None)


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a TOML file that users write."""


class Record(msgspec.Struct, frozen=True):
    """A value that crosses the engine's edge, and may be stored or streamed as JSON."""


def valid_text(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def fold_keys(value: Any) -> Any:
    """Lower-case every key of a parsed document. Raises ValueError if two keys then collide.

    Lone surrogates, which JSON can spell but UTF-8 cannot hold, are replaced on the way.
    """
    kind = type(value)  # quicker than isinstance, and a replay does this for each event
    if kind is str:
        return valid_text(value)
    if kind is list:
        return [item if type(item) is int else fold_keys(item) for item in value]
    if kind is not dict:
        return value
    folded = {key.lower(): fold_keys(item) for key, item in value.items()}
    if len(folded) < len(value):
        [(twice, _)] = Counter(map(str.lower, value)).most_common(1)
        name = valid_text(twice[:MAX_TEXT])
        raise ValueError(f"`{name}` is given twice, in different letter case; keep one")
    return folded
