"""Renders the self-contained HTML pages."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup, escape

from monitor.model import words
from monitor.model.documents import writing


def render(template: str, **context: object) -> str:
    """`report/report.html` is `report.html` in the `templates` folder of `monitor.report`."""
    packages = {"report", template.partition("/")[0]}
    environment = Environment(
        loader=PrefixLoader({name: PackageLoader(f"monitor.{name}") for name in packages}),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": words.number,
        "duration": words.duration,
        "prose": _prose,
        "settings": lambda table: "; ".join(_settings(table)),
        "script_hash": _script_hash,
    }
    return environment.get_template(template).render(context)


def write_page(path: Path, pieces: Iterable[bytes]) -> None:
    with writing(path), path.open("wb") as file:
        file.writelines(pieces)


def _prose(text: str) -> Markup:
    """Messages mark names with backticks, for the terminal."""
    safe = str(escape(words.printable(text)))  # as Markup, it would escape the tags too
    return Markup(re.sub(r"`([^`]*)`", r"<code>\1</code>", safe))


def _settings(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _settings(item, f"{name}.{key}".lstrip("."))
    else:
        shown = {True: "yes", False: "no"}[value] if isinstance(value, bool) else value
        yield f"{name}: {words.UNKNOWN if shown is None else shown}"


def _script_hash(script: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
