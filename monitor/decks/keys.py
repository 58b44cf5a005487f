"""Musical keys: their spellings, transposition, and which of them mix."""

import re
from functools import lru_cache
from typing import NamedTuple

HARMONIC_MODEL = "camelot-1"

MAJOR_NAMES = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
MINOR_NAMES = ("Cm", "C#m", "Dm", "Ebm", "Em", "Fm", "F#m", "Gm", "G#m", "Am", "Bbm", "Bm")
NOTES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "sharp": 1, "b": -1, "♭": -1, "flat": -1}
FIFTH = 7
RELATIVE_MAJOR = 3
CAMELOT_OF_C = 8

NOTE_SPELLING = re.compile(r"([a-g])(#|♯|sharp|b|♭|flat|)(m|min|minor|maj|major|)")
WHEEL_SPELLING = re.compile(r"(0?[1-9]|1[0-2])([abmd])")
SEPARATORS = re.compile(r"[\s:_]+|(?<=[a-g])-(?=sharp|flat)")


class Key(NamedTuple):
    tonic: int
    """Semitones above C."""
    minor: bool

    def __str__(self) -> str:
        return (MINOR_NAMES if self.minor else MAJOR_NAMES)[self.tonic]

    def transposed(self, semitones: int) -> "Key":
        return Key((self.tonic + semitones) % 12, self.minor)

    @property
    def hour(self) -> int:
        """Its number on the Camelot wheel, 1 to 12."""
        major = self.tonic + RELATIVE_MAJOR * self.minor
        return (major * FIFTH + CAMELOT_OF_C - 1) % 12 + 1

    def compatible(self, other: "Key") -> bool:
        """The same key, one step round the wheel, or the relative major or minor."""
        steps = (self.hour - other.hour) % 12
        return steps == 0 or (self.minor == other.minor and steps in (1, 11))


@lru_cache(maxsize=64)
def parse_key(text: str) -> Key | None:
    """Read `Am`, `A minor`, `Amin`, Camelot `8A` or Open Key `1m`, in any letter case."""
    word = SEPARATORS.sub("", text.lower())
    if spelled := NOTE_SPELLING.fullmatch(word):
        note, accidental, mode = spelled.groups()
        return Key((NOTES[note] + ACCIDENTALS[accidental]) % 12, mode in ("m", "min", "minor"))
    if spelled := WHEEL_SPELLING.fullmatch(word):
        number, letter = spelled.groups()
        fifths = int(number) - (CAMELOT_OF_C if letter in "ab" else 1)
        minor = letter in "am"
        return Key((fifths * FIFTH - RELATIVE_MAJOR * minor) % 12, minor)
    return None
