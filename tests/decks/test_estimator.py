import json
from functools import cache

import msgspec
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from monitor.decks.estimated.history import HISTORY_S, History
from tests.decks.music import IN, OUT, RATE, blend, clock, drums, hear, offset_of

ODD_RATE = 11_025  # its readings differ in length
DECKS = blend(np.interp(clock(26, ODD_RATE), [19, 26], [0.02, 0.2]), ODD_RATE)


def answers(estimator, start_s=10, end_s=22, until_s=26):
    return [
        estimator.beat_offset(OUT, IN, start_s, end_s, (0, until_s)),
        estimator.live_offset(OUT, IN, end_s),
        estimator.tempo(OUT, start_s, end_s),
        estimator.key(OUT, start_s, end_s),
    ]


@cache
def reference():
    return hear(*DECKS, ODD_RATE)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 25), min_size=1, max_size=6))
def test_the_grouping_of_readings_changes_nothing(readings):
    estimator, changes = hear(*DECKS, ODD_RATE, readings=readings)
    assert None not in answers(estimator)
    assert answers(estimator) == answers(reference()[0])
    assert changes == reference()[1]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(150, 250))
def test_audio_after_the_window_changes_nothing(readings):
    end_s = readings / 10
    shorter, _ = hear(*(deck[: readings * ODD_RATE // 10 + 1] for deck in DECKS), ODD_RATE)
    assert answers(shorter, 8, end_s, end_s) == answers(reference()[0], 8, end_s, end_s)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-5, 40), st.floats(-5, 40), st.floats(-5, 40))
def test_any_window_gives_plain_numbers_or_nothing(start_s, end_s, until_s):
    found = answers(reference()[0], start_s, end_s, until_s)
    plain = json.dumps(msgspec.to_builtins(found), allow_nan=False)
    assert msgspec.json.decode(msgspec.json.encode(found)) == json.loads(plain)


def test_silence_that_is_not_read_leaves_the_same_history():
    sound = np.random.default_rng(0).standard_normal((ODD_RATE, 2), np.float32)
    kept = []
    for silence in (np.zeros_like(sound), sound[:0]):
        history = History(ODD_RATE, (0, 1))
        for second, audio in enumerate((sound, silence, sound)):
            history.add(audio, 10 * second, 10)
        kept.append(history.power(0, 3000))
    assert np.array_equal(*kept)


def test_it_recovers_from_samples_that_are_not_numbers():
    outgoing, incoming = blend(0.03)
    outgoing[3 * RATE : 4 * RATE] = np.nan
    outgoing[12 * RATE] = np.inf
    incoming[15 * RATE] = 1e30
    estimator, changes = hear(outgoing, incoming)
    assert offset_of(estimator).offset_ms == approx(30, abs=1)
    assert changes == []


def test_the_history_wraps_round_and_forgets():
    rate = 8000
    time = clock(8, rate)
    first, second = (np.tile(drums((time - late_s) * 2), 47) for late_s in (0, 0.025))
    estimator, changes = hear(first, second, rate)
    offset = estimator.beat_offset(OUT, IN, HISTORY_S - 8, HISTORY_S + 8, (0, HISTORY_S + 14))
    assert offset.offset_ms == approx(25, abs=1)
    assert estimator.tempo(OUT, 0, HISTORY_S + 14) == approx(120, abs=0.05)
    assert answers(estimator, 0, 14, 14) == [None] * 4
    assert changes == []
