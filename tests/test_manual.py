"""Keeps the manual true: its links, keys, messages and commands."""

import re
import shlex

import pytest
import typer.main
from msgspec import inspect

from monitor.cli.main import app
from monitor.config import Config
from tests.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def keys_of(declared):
    for inner in getattr(declared, "types", ()) or filter(
        None, [getattr(declared, "item_type", 0)]
    ):
        yield from keys_of(inner)
    for field in getattr(declared, "fields", ()):
        yield field.encode_name
        yield from keys_of(field.type)


def test_every_config_key_is_in_the_manual():
    keys = set(keys_of(inspect.type_info(Config))) - {"deck2", "deck3"}
    keys -= {"tuesday", "wednesday", "thursday", "sunday"}
    assert [key for key in sorted(keys) if not re.search(rf"[`.\[\n]{key}\b", MANUAL)] == []


def test_troubleshooting_quotes_real_messages_in_order():
    source = "".join(
        path.read_text()
        for folder in ("monitor", "drivers")
        for path in (ROOT / folder).rglob("*.py")
    )
    quoted = re.findall(r"^\| `(.*?)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert [message for message in quoted if message not in source] == []
    assert quoted == sorted(quoted, key=str.lower)


def test_every_command_in_the_manual_has_the_options_that_it_is_given():
    commands = typer.main.get_command(app).commands
    lines = re.findall(
        r"(?:^ *|`|/|run )setwatch ([a-z]+ ?[^`\n|]*)", MANUAL.replace("\\\n", ""), re.M
    )
    shown = set()
    for name, *words in (shlex.split(line.replace("'s ", " "), comments=True) for line in lines):
        if name in commands or any(word.startswith("-") for word in words):
            known = {option for each in commands[name].params for option in each.opts}
            assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, (name, words)
            shown.add(name)
    assert shown == set(commands)
