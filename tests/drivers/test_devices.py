import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from monitor.cli.setup import devices
from tests.rig import Rig

pytestmark = pytest.mark.live


def test_devices_lists_inputs_and_ports_as_plain_text_from_any_folder(tmp_path, monkeypatch, capfd):
    (tmp_path / "drivers").mkdir()
    (tmp_path / "drivers" / "__init__.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(devices)
    with Rig(rate=44_100) as rig:
        rig.player("deck", np.zeros((100, 6)), midi=["[bold]pads"])
        found = json.loads(CliRunner().invoke(app, ["--json"]).stdout)
        table = CliRunner().invoke(app, []).stdout
    deck = next(device for device in found["audio"] if device["name"] == "deck")
    assert (deck["input_channels"], deck["default_rate"]) == (6, 44_100)
    assert {"name": "deck:[bold]pads", "api": "Jack"} in found["midi"]
    assert "deck:[bold]pads" in table
    assert capfd.readouterr().err == ""
