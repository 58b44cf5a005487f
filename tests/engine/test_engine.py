import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.engine import Engine
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config, DeckTap, FaderPoint, Taps
from monitor.model.events import Owner, OwnerDeclared, PlannedSilence
from monitor.model.inputs import Gap, Start, StorageStatus
from monitor.model.taps import Tap
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet

RATE = 22_050  # its 10 ms are not a whole number of frames
SECONDS = 45
GAP = range(31 * RATE + 7, 32 * RATE + 301)


@pytest.fixture(scope="module")
def night():
    simulated = SimulatedSet(Scenario(rate=RATE, declared=False))
    return simulated, simulated.render(0, SECONDS * RATE)


def play(simulated, audio, sizes):
    engine = Engine(simulated.config, RATE)
    facts = engine.apply(Start())
    stops = [(round(event.t * RATE), event) for event in simulated.events(0, SECONDS)]
    stops += [(GAP.start, None), (GAP.stop, None), (len(audio), None)]
    for count, (stop, event) in enumerate(sorted(stops, key=lambda pair: pair[0])):
        while (frames := min(stop - engine.frame, sizes[(count + engine.frame) % len(sizes)])) > 0:
            if engine.frame in GAP:
                facts += engine.apply(Gap(frames))
            else:
                facts += engine.feed(audio[engine.frame : engine.frame + frames])
            if frames % 2:
                engine.snapshot()  # looking must change nothing
        if event:
            facts += engine.apply(event)
    facts += engine.finish()
    return sorted(map(repr, facts)), np.concatenate(engine.take_readings()).tobytes()


@pytest.fixture(scope="module")
def in_large_blocks(night):
    return play(*night, [10 * RATE])


@settings(max_examples=5)
@given(st.lists(st.integers(1, 3 * RATE), max_size=3))
def test_block_size_changes_no_fact_and_no_reading(night, in_large_blocks, sizes):
    assert play(*night, [*sizes, 257]) == in_large_blocks


def test_with_no_master_tap_the_sum_of_the_decks_stands_in():
    taps = Taps(deck1=DeckTap((1, 2), FaderPoint.POST), deck2=DeckTap((3,), FaderPoint.POST))
    engine = Engine(Config(taps=taps), RATE)
    engine.apply(Start())
    tone = np.sin(np.arange(RATE, dtype=np.float32) * np.float32(np.pi / 20))
    facts = engine.feed(np.outer(tone, np.float32([0.8, 0.8, 0.7])))
    assert engine.snapshot().taps[Tap.MASTER].peak_dbfs == pytest.approx(3.52, abs=0.01)
    assert [(f.kind, f.tap, f.severity) for f in facts if isinstance(f, Alert)] == [
        ("clipping", "master", "minor"),
        ("clipping", "master", "severe"),
    ]


def quiet_engine(seconds, *events):
    engine = Engine(SimulatedSet(Scenario()).config, RATE)
    for event in events:
        engine.apply(event)
    engine.feed(np.zeros((seconds * RATE, 6), np.float32))
    return engine


@pytest.mark.parametrize(("planned_s", "owner"), [(0, Owner.NONE), (120, Owner.AI)])
def test_the_ai_is_lost_after_a_minute_of_unplanned_silence(planned_s, owner):
    engine = quiet_engine(61, Start(), OwnerDeclared(Owner.AI), PlannedSilence(planned_s))
    assert engine.snapshot().control.owner is owner


def test_the_owner_and_the_active_alerts_carry_into_the_next_run():
    before = quiet_engine(5, Start(), OwnerDeclared(Owner.AI), StorageStatus("full", t=1))
    before.finish()
    after = quiet_engine(1, Start(before.carry)).snapshot()
    assert after.control.owner is Owner.AI
    assert [(alert.kind, alert.start_s) for alert in after.alerts] == [
        (AlertKind.SILENCE, -5),
        (AlertKind.STORAGE, -4),
    ]


def test_new_storage_trouble_restates_the_alert_and_does_not_recover_it():
    engine = quiet_engine(1, Start())
    [raised] = engine.apply(StorageStatus("budget", t=1))
    assert engine.apply(StorageStatus("disk", t=2)) == [replace(raised, detail="disk")]
    [recovery] = engine.apply(StorageStatus(None, t=3))
    assert (recovery.start_s, recovery.end_s) == (1, 3)
    assert engine.snapshot().alerts == []
