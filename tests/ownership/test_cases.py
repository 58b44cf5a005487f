import csv

import msgspec
import pytest

from monitor.model.config import Config
from monitor.model.documents import read_toml
from monitor.model.events import FileEvent
from monitor.ownership.profile import load_mapping
from tests.needs import shared
from tests.ownership.booth import play


def test_every_shared_case_gives_its_count_and_its_ai_seconds():
    folder = shared("cases/ownership")
    cases = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(cases) >= 24
    for case in cases:
        config = read_toml(folder / f"{case['config']}.toml", Config)
        mappings = {p.port: load_mapping(folder / p.mapping) for p in config.midi if p.mapping}
        lines = (folder / f"{case['case']}.jsonl").read_bytes()
        events = msgspec.json.Decoder(FileEvent).decode_lines(lines)
        value = play(events, config, opening=[], mappings=mappings).metric.value
        assert str(value["count"] if value else "unavailable") == case["takeovers"], case
        if case["ai_seconds"]:
            expected = pytest.approx(float(case["ai_seconds"]), abs=0.011)
            assert value["ai_minutes"] * 60 == expected, case
