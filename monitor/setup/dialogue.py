"""Questions and answers on the terminal."""

import os
import select
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from monitor.model.errors import InputError, RunError
from monitor.model.words import printable

Answer = TypeVar("Answer")
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
STDIN = 0


def say(text: str = "", end: str = "\n") -> None:
    """Wrapped between words on a terminal, so that a name or a path can still be copied."""
    lines = [printable(text)]
    if sys.stdout.isatty():
        width = shutil.get_terminal_size().columns - 1
        lines = textwrap.wrap(lines[0], width, break_long_words=False, break_on_hyphens=False)
    print("\n".join(lines), end=end, flush=True)


def has_terminal() -> bool:
    return os.isatty(STDIN)


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, EOFError):
        say()
        raise RunError("stopped; nothing was written") from None


def read_line() -> str:
    """Byte by byte, so that no line waits in a buffer where `typed_line` would miss it."""
    line = b""
    while not line.endswith(b"\n"):
        if not (byte := os.read(STDIN, 1)):
            raise EOFError
        line += byte
    return line.decode(sys.stdin.encoding, "replace").strip()


def typed_line() -> str | None:
    """Never waits."""
    return read_line() if select.select([STDIN], [], [], 0)[0] else None


def ask(question: str, parse: Callable[[str], Answer]) -> Answer:
    """Asks until `parse` takes the answer. Its ValueError says what was wrong."""
    while True:
        say(question, end=" ")
        try:
            return parse(read_line())
        except (ValueError, InputError) as error:
            say(f"  That will not do: {error}.")


def confirm(question: str, default: bool | None) -> bool:
    def parse(text: str) -> bool:
        answer = {"y": True, "yes": True, "n": False, "no": False, "": default}.get(text.lower())
        if answer is None:
            raise ValueError("answer y or n")
        return answer

    hint = {True: "Y/n", False: "y/N", None: "y/n"}[default]
    return ask(f"{question} [{hint}]", parse)


def pick(text: str, names: Sequence[str]) -> str | None:
    """The name with that number, or the only one that holds the text. None if none holds it."""
    if text.isdecimal() and len(text) < 3:
        if not 1 <= int(text) <= len(names):
            raise ValueError(f"there is no number {text} in the list")
        return names[int(text) - 1]
    fits = [name for name in names if name.casefold() == text.casefold()]
    fits = fits or [name for name in names if text.casefold() in name.casefold()]
    if len(fits) > 1:
        raise ValueError("several names hold that; give the number")
    return fits[0] if fits else None


def claim_file(path: Path, force: bool) -> tuple[Path, bool]:
    """Where to write, and whether what is there may be replaced. Asks only on a terminal."""
    while os.path.lexists(path) and not force:
        if not has_terminal():
            raise InputError(f"{path} exists; give --force to replace it, or another --output")
        force = confirm(f"{path} exists. Replace it?", default=False)
        if not force:
            path = ask("Which file instead?", _file_name)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: cannot be written; give --output a file in a writable folder")
    return path, force


def _file_name(text: str) -> Path:
    if not text or not text.isprintable():
        raise ValueError("give a file's name, or press Ctrl-C to stop")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)
