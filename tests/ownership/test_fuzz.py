"""Whatever arrives, the journal stays consistent, small and independent of the engine's pace."""

import tracemalloc
from itertools import accumulate, pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.events import Autopilot, Heartbeat, Midi, Osc, Owner, OwnerDeclared, Port
from monitor.model.midi import decode, describe
from monitor.model.ownership import OwnerChange, OwnershipFact
from monitor.ownership.summary import ownership_spans
from monitor.ownership.watcher import OwnershipWatcher
from tests.ownership.booth import AI, DJ, act, configured, midi, play, tap

CONFIG = configured(osc=[{"role": "human"}], ownership={"self_reported": False})
PORT = st.sampled_from([AI, DJ, DJ, "osc"])
NUMBER = st.sampled_from([0, 1, 6, 32, 38, 64, 65, 98, 99, 127])
MESSAGE = st.tuples(st.sampled_from([0x80, 0x90, 0xA0, 0xB0, 0xB0, 0xE0]), NUMBER, NUMBER)
ARGS = st.lists(st.floats() | st.booleans() | st.none() | st.just("a"), max_size=3).map(tuple)
EVENT = st.one_of(
    st.builds(Midi, port=PORT, data=MESSAGE | st.binary(max_size=6).map(tuple)),
    st.builds(Midi, port=st.just(DJ), data=MESSAGE),
    st.builds(Osc, port=PORT, address=st.sampled_from(["/a", "/b", ""]), args=ARGS),
    st.builds(Port, port=PORT, connected=st.booleans()),
    st.builds(OwnerDeclared, owner=st.sampled_from(Owner), planned=st.booleans()),
    st.builds(Autopilot, on=st.booleans()),
    st.builds(Heartbeat),
)
GAP = st.sampled_from([0, 0.001, 0.01, 0.02, 0.3, 5, 10, 61])
SCRIPT = st.lists(st.tuples(GAP, EVENT), min_size=15, max_size=40)


def stamped(script):
    times = accumulate(gap for gap, _ in script)
    return [
        msgspec.structs.replace(event, t=t) for t, (_, event) in zip(times, script, strict=True)
    ]


@given(SCRIPT)
def test_the_facts_do_not_depend_on_when_advance_is_called(script):
    events = stamped(script)
    end = events[-1].t + 1
    control = OwnershipWatcher(CONFIG)
    facts, seconds = control.start(), []
    for event in events:
        while control.due <= event.t:
            assert control.advance(control.due - 1e-4) == []
            facts += control.advance(control.due)
        facts += control.advance(event.t - 0.005) + control.apply(event)
        seconds.append(control.snapshot(event.t).ai_seconds)
    night = play(events, CONFIG, end, opening=[])
    assert facts + control.finish(end) == night.facts
    assert seconds == sorted(seconds)
    counted = night.metric.value["ai_minutes"] * 60 if night.metric.value else 0
    assert night.control.snapshot(end).ai_seconds == pytest.approx(counted, abs=1e-3)
    assert night.control.snapshot(end).takeovers == len(night.takeovers)


@given(SCRIPT, st.randoms(use_true_random=False))
def test_spans_tile_the_run_even_if_stamps_come_out_of_order(script, rng):
    events = stamped(script)
    end = events[-1].t + 1
    rng.shuffle(events)
    control = OwnershipWatcher(CONFIG)
    facts = control.start() + [fact for event in events for fact in control.apply(event)]
    facts += control.finish(end)
    changes = [fact for fact in facts if isinstance(fact, OwnerChange)]
    assert all(a.t <= b.t and a.owner != b.owner for a, b in pairwise(changes))
    spans = ownership_spans(facts, end)
    assert (spans[0].start_s, spans[-1].end_s) == (0, round(end, 6))
    assert all(a.end_s == b.start_s for a, b in pairwise(spans))
    ours = [fact for fact in facts if isinstance(fact, OwnershipFact)]
    assert msgspec.json.decode(msgspec.json.encode(ours), type=list[OwnershipFact]) == ours


@given(st.binary(max_size=24))
def test_any_bytes_decode_to_describable_controls(data):
    messages, sound = decode(data)
    assert all(describe(address) and 0 <= value < 16_384 for address, value in messages)
    assert messages or not sound


def test_a_flood_gives_few_facts_and_hides_no_takeover():
    flood = [midi(28 + i / 5000, 0xB0, i % 16, 30 + i // 16 % 2) for i in range(15_000)]
    night = play([*flood, *(act(28 + i / 1000, i % 128) for i in range(3000)), *tap(30)])
    assert night.starts == [30]
    assert len(night.facts) < 10


def test_memory_stops_growing_when_every_message_is_a_new_control():
    control = OwnershipWatcher(CONFIG)
    control.start()
    sizes = []
    tracemalloc.start()
    for batch in range(2):
        for i in range(batch * 5000, (batch + 1) * 5000):
            control.apply(Osc(t=i / 5000, port="osc", address="/fader", args=(i, 0.5)))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.1 * sizes[0]
