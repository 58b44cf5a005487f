import contextlib
import json
import subprocess
import tracemalloc
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from monitor.model.config import Config
from monitor.model.errors import InputError
from monitor.model.event_json import parse_live_event
from monitor.model.events import LiveEvent, Owner, OwnerDeclared
from monitor.model.taps import Tap
from monitor.sources.events_file import events_in_order

DECKS = [Tap.DECK1, Tap.DECK2]
LINES = '{"t": 1, "type": "owner", "owner": "ai"}\n{"t": 2, "type": "track", "deck": "deck1"}\n'


def read(folder, text):
    path = folder / "set.jsonl"
    path.write_text(text, newline="")
    with events_in_order(path, Config(), played_s=lambda: 1e6) as events:
        return list(events)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LINES,
        LINES.replace("\n", "\r\n \r\n"),
        LINES.replace("\n", "\r"),
        LINES.upper(),
        "\n".join(reversed(LINES.splitlines())),
    ],
)
def test_an_events_file_reads_the_same_however_it_was_saved(tmp_path, text):
    events = read(tmp_path, text)
    assert events == read(tmp_path, LINES)
    assert events[0] == OwnerDeclared(Owner.AI, t=1)


def test_an_empty_file_is_read_with_a_warning(tmp_path):
    with capture_logs() as lines:
        assert read(tmp_path, "\n") == []
    assert [line["event"] for line in lines] == ["the events file is empty"]


def test_a_huge_file_is_refused_unread_and_an_endless_pipe_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.model.event_json.MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="larger than 1 MB"):
        read(tmp_path, "not JSON\n" * 200_000)
    with subprocess.Popen(["yes", LINES], stdout=subprocess.PIPE) as writer:
        pipe = Path(f"/dev/fd/{writer.stdout.fileno()}")
        with pytest.raises(InputError, match="larger than"), events_in_order(pipe, Config(), 1):
            pass


def test_a_long_file_is_sorted_in_flat_memory_and_ties_keep_their_order(tmp_path):
    count, path = 20_000, tmp_path / "set.jsonl"
    lines = ({"t": n * 7919 % 100, "type": "heartbeat", "source": str(n)} for n in range(count))
    path.write_text("\n".join(map(json.dumps, lines)))
    expected = sorted(range(count), key=lambda n: n * 7919 % 100)
    tracemalloc.start()
    try:
        with events_in_order(path, Config(), played_s=lambda: 100) as events:
            assert all(event.source == str(n) for event, n in zip(events, expected, strict=True))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"type": "heartbeat"}', "give `t`"),
        ('{"t": -1, "type": "heartbeat"}', "give `t`"),
        ('{"t": 3, "type": "midi", "port": "a", "bytes": [256]}', "from 0 to 255"),
        ('{"t": 3, "type": "heartbeat"', "one JSON object"),
        pytest.param(" " * (2 << 20) + "{}", "bytes at most", id="huge"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=f"set.jsonl, line 3: .*{message}"):
        read(tmp_path, LINES + line)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"type": "owner"}', "missing key `owner`"),
        ('{"type": "midi", "port": "a", "bytes": []}', "`type` must be one of"),
        ('{"type": ["owner"]}', "`type` must be one of"),
        ('{"type": "track", "deck": "deck9"}', "deck: unknown value"),
        ('{"type": "track", "deck": "deck3"}', "unknown deck `deck3`"),
        ('{"type": "track", "deck": "master"}', "not a deck"),
        ('{"type": "track", "deck": "deck1", "bpm": 0}', "bpm: .* from 20 to 500"),
        ('{"type": "track", "deck": "deck1", "beats_s": [2, 1]}', "must increase"),
        ('{"type": "planned_silence", "duration_s": NaN}', "finite numbers"),
        ('{"type": "planned_silence", "duration_s": 1e999}', "out of range"),
        ('{"type": "transition", "phase": "end", "from": "deck1", "to": "deck1"}', "different"),
        ("[]", "one JSON object"),
        pytest.param('{"a":' * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * (2 << 20), "bytes at most", id="huge"),
    ],
)
def test_an_invalid_live_event_is_refused_with_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_live_event(text.encode(), DECKS)


def test_a_booth_with_no_deck_taps_takes_the_senders_word_for_its_decks():
    assert parse_live_event(b'{"type": "track", "deck": "deck3"}', []).deck is Tap.DECK3


FIELDS = sorted({name for kind in LiveEvent.__args__ for name in kind.__struct_encode_fields__})
VALUES = st.recursive(
    st.sampled_from(["deck1", "ai", "start", None, True]) | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("beat"), inner),
)
EVENTS = st.builds(
    lambda kind, fields: json.dumps({"deck": "deck1"} | fields | {"type": kind}).encode(),
    st.sampled_from([kind.__struct_config__.tag for kind in LiveEvent.__args__]),
    st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=3),
)


@given(EVENTS | st.binary())
def test_whatever_is_accepted_survives_the_journal(text):
    event = None
    with contextlib.suppress(ValueError):
        event = parse_live_event(text, DECKS)
    assert msgspec.json.decode(msgspec.json.encode(event), type=LiveEvent | None) == event
