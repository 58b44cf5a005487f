"""Reads the examples out of the manual, so that tests can run them."""

import re

from tests.needs import ROOT


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
