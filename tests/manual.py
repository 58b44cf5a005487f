"""Reads the examples out of the manual, so that tests can run them."""

import re
import shlex

from tests.needs import ROOT


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(page, program="setwatch"):
    """The arguments of each line of the page's shell blocks that starts with the program."""
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    chosen = [line for line in lines if line.startswith(f"{program} ")]
    return [shlex.split(line, comments=True)[1:] for line in chosen]
