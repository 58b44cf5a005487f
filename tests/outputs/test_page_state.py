import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from monitor.engine import Engine
from monitor.model.config import Config
from monitor.model.inputs import Start
from monitor.outputs.notify.notifier import Notifier
from monitor.outputs.state import Health, state_of
from monitor.outputs.web import state
from monitor.outputs.web.state import Second
from tests.outputs.threaded_daemon import RATE
from tests.ownership.booth import play, stream

HEALTH = Health(**dict.fromkeys(Health.__struct_fields__, 0))


def test_a_withdrawn_takeover_does_not_restart_the_ais_time_on_the_page(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1000.0)
    monkeypatch.setattr(state, "time", clock)
    night, engine = play(stream(20, 0.2, 70, [65] * 400)), Engine(Config(), RATE)
    engine.apply(Start(None))
    with closing(Notifier(Config())) as notifier:
        page = state.PageState(Config(), notifier)
        for fact in night.facts:
            clock.monotonic = lambda fact=fact: 1000 + getattr(fact, "decided_s", fact.t)
            page.on_fact(fact)
        clock.monotonic = lambda: 1120.0
        page.on_state(state_of("run", RATE, engine.snapshot(), HEALTH))
        assert night.metric.exclusions["withdrawn"] == 1
        assert json.loads(page.encoded_state().frame)["owner_s"] == pytest.approx(120, abs=1)
        seconds = [Second(*row) for row in json.loads(page.history())["history"]["seconds"]]
        assert [(s.owner, s.takeover) for s in seconds if s.at == 20] == [("ai", False)]
