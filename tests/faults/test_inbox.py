"""What the receivers make of odd packets, and whom a flood can crowd out."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import build_msg

from monitor.model.events import Osc
from monitor.sources.inbox import Inbox, Overloaded
from monitor.sources.receivers import osc_events
from tests.faults.crowd import ENDLESS_BUNDLE


def bundle(*contents):
    builder = OscBundleBuilder(IMMEDIATELY)
    for content in contents:
        builder.add_content(content)
    return builder.build()


NESTED = bundle(build_msg("/a", [0.5, "x"]), bundle(build_msg("/b", [True, b"blob"]))).dgram


@st.composite
def damaged(draw):
    start = draw(st.integers(0, len(NESTED)))
    junk = draw(st.binary(max_size=8))
    return NESTED[:start] + junk + NESTED[start + draw(st.sampled_from([0, len(junk), 99])) :]


def test_nested_bundles_give_their_messages_in_order():
    assert osc_events("p", NESTED) == [Osc("p", "/a", (0.5, "x")), Osc("p", "/b", (True, None))]


@pytest.mark.parametrize("packet", [b"", ENDLESS_BUNDLE, NESTED[:-4], NESTED[:10]])
def test_a_broken_packet_is_one_malformed_message(packet):
    assert osc_events("p", packet) == [Osc("p", "")]


@given(damaged())
@example(b"/a\0\0,f\0\0\x7f\xc0\0\0")  # NaN
def test_whatever_a_packet_gives_survives_the_journal(packet):
    for event in osc_events("p", packet):
        assert msgspec.json.decode(msgspec.json.encode(event), type=Osc) == event


def test_a_flood_from_the_ai_leaves_the_human_an_allowance():
    inbox = Inbox(())
    ai, human = (json.dumps({"type": "owner", "owner": o}).encode() for o in ("ai", "human"))
    for _ in range(20):
        with suppress(Overloaded):
            inbox.submit(ai.ljust(500_000))
        with suppress(Overloaded):
            inbox.submit_osc(Osc("robot", "/a"), 500_000)
    assert inbox.refused["overload"] > 20
    inbox.drain(time_at=float)
    inbox.submit(human)
    inbox.submit_osc(Osc("tablet", "/a"), 8)
    assert len(inbox) == 2
