"""Reads and writes users' files, and says what is wrong with them in their terms."""

import difflib
import fcntl
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from monitor.model.errors import InputError
from monitor.model.schema import MAX_TEXT, fold_keys

MAX_TOML_BYTES = 4 << 20
MAX_KEY_PARTS = 32
# tomllib needs time and memory that grow with the square of a dotted key's length.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
DEEP_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}")
# A URL, token or key on the wrong line would be quoted as a name. No real name is this long.
SECRET_LIKE = re.compile(r"(?<=['`])(?:\S*://\S*|\S{30,})(?=['`])")

T = TypeVar("T")

_type_info = cache(inspect.type_info)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def path_from(folder: Path, name: str) -> Path:
    """A path that a file in this folder gives. Raises ValueError if it cannot be one."""
    try:
        return (folder / Path(name).expanduser()).resolve()
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"{name!r} is not a usable path: {error}") from error


def read_bytes(path: Path, max_bytes: int) -> bytes:
    with reading(path), path.open("rb") as file:
        data = file.read(max_bytes + 1)
    _check_size(path, len(data), max_bytes)
    return data


def read_text(path: Path, max_bytes: int) -> str:
    with reading(path):
        return read_bytes(path, max_bytes).decode("utf-8-sig")


def read_lines(path: Path, longest: int, max_bytes: int) -> Iterator[bytes]:
    """Without their ends. A longer line is cut, but still comes out longer than `longest`."""
    with reading(path), path.open(encoding="utf-8-sig") as file:
        _check_size(path, path.stat().st_size, max_bytes)
        size = 0  # a pipe's is known only as it comes
        while line := file.readline(longest + 1):
            _check_size(path, size := size + len(line), max_bytes)
            yield line.removesuffix("\n").encode()


def append_json(path: Path, value: object) -> None:
    """On the disk when it returns. It starts a new line, in case a crash left half of one."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(max(0, file.tell() - 1))
        opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(opening + msgspec.json.encode(value) + b"\n")
        file.flush()
        os.fsync(file.fileno())


def read_toml(path: Path, schema: type[T]) -> T:
    return read_toml_and_tables(path, schema)[0]


def read_toml_and_tables(path: Path, schema: type[T]) -> tuple[T, dict[str, Any]]:
    """The tables tell a key that the file states from one that is left at its default."""
    text = read_text(path, MAX_TOML_BYTES)
    if DEEP_KEY.search(text):
        raise InputError(f"{path}: nested too deeply; a key may have {MAX_KEY_PARTS} parts")
    try:
        tables = fold_keys(tomllib.loads(text))
        return convert(tables, schema), tables
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {_without_secrets(str(error))}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def plain_values(given: object) -> Any:
    """A caller's dict as a parsed document would be. Raises ValueError if it cannot be one."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):  # an array, or one of its numbers
            return value.tolist()
        raise ValueError(f"a value of type {type(value).__name__} cannot be used")

    return msgspec.json.decode(msgspec.json.encode(given, enc_hook=plain))


def convert(document: Any, schema: type[T], *, strict: bool = True) -> T:
    """Validate a parsed document. Raises ValueError, naming the key and what it may hold."""
    try:
        return msgspec.convert(document, schema, strict=strict)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        key = place.strip(".`")
        advice = _advice(problem, _type_at(key, schema))
        problem = problem.replace("Object contains unknown field", "unknown key")
        problem = problem.replace("Object missing required field", "missing key")
        problem = problem.replace("Invalid enum value", "unknown value")
        if problem.startswith("unknown"):
            problem = _without_secrets(problem)
        raise ValueError(f"{key + ': ' if key else ''}{problem}{advice}") from error


def _check_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path}: larger than {max_bytes >> 20} MB; is it the right file?")


def _without_secrets(message: str) -> str:
    hidden = "(not shown, as it may be a secret)"
    if len(message) > MAX_TEXT:  # the search is quadratic, and no sender wants so much back
        return re.split("['`]", message[:MAX_TEXT])[0] + hidden
    return SECRET_LIKE.sub(hidden, message)


def _advice(problem: str, expected: inspect.Type | None) -> str:
    named = re.search(r"(unknown|required) field `(.*)`", problem, re.DOTALL)
    if named and isinstance(expected, inspect.StructType):
        fields = {field.encode_name: field.type for field in expected.fields}
        if named[1] == "required":
            return _advice("", next(_members(fields[named[2]])))
        close = difflib.get_close_matches(named[2], fields, n=1)
        return f"; did you mean `{close[0]}`?" if close else f"; the keys are {', '.join(fields)}"
    if isinstance(expected, inspect.EnumType):
        return "; use " + " or ".join(f'"{member.value}"' for member in expected.cls)
    if isinstance(expected, inspect.FloatType | inspect.IntType) and expected.le is not None:
        return f"; use a number from {expected.ge or expected.gt or 0:g} to {expected.le:g}"
    if problem.startswith("Expected `array` of length"):
        return "; the list is too long" if "<=" in problem else ""
    if problem.startswith("Expected `array`"):
        of_tables = isinstance(getattr(expected, "item_type", None), inspect.StructType)
        return "; give a list of tables, as [[NAME]] does" if of_tables else "; put it in [ ]"
    return ""


def _type_at(key: str, schema: type) -> inspect.Type | None:
    """The declared type at a path such as `midi[0].role`."""
    found: inspect.Type | None = _type_info(schema)
    for step in re.findall(r"\w+|\[.*?]", key):
        inner = getattr(found, "item_type", None) or getattr(found, "value_type", None)
        if isinstance(found, inspect.StructType):
            inner = next((f.type for f in found.fields if f.encode_name == step), None)
        found = inner and next(_members(inner))
    return found


def _members(declared: inspect.Type) -> Iterator[inspect.Type]:
    return iter(declared.types if isinstance(declared, inspect.UnionType) else [declared])
