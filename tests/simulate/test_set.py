import tracemalloc
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.model.events import FileEvent, Midi, Port, Track, Transport
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from monitor.simulate.truth import AI_PORT, HUMAN_PORT

RATE = 8000
WEEK_S = 7 * 86_400


def simulated(**choices):
    return SimulatedSet(Scenario(rate=RATE, **choices))


def audio(dj_set, start_s, end_s):
    return dj_set.render(round(start_s * RATE), round((end_s - start_s) * RATE))


def columns(dj_set, tap):
    return list(dj_set.config.taps.layout(RATE).columns[tap])


def beat_errors(**choices):
    return np.array([t.beat_error_ms for t in simulated(**choices).truth(3600).transitions])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 20), st.sampled_from([0, WEEK_S]), st.lists(st.floats(0, 15), max_size=12))
def test_audio_and_events_do_not_depend_on_how_they_are_cut(stretch, offset_s, cuts):
    dj_set = simulated()
    edges = [offset_s + 15 * stretch + cut for cut in sorted([0, 15, *cuts])]
    frames = [round(edge * RATE) for edge in edges]
    blocks = [dj_set.render(start, end - start) for start, end in pairwise(frames)]
    assert np.concatenate(blocks).tobytes() == dj_set.render(frames[0], 15 * RATE).tobytes()
    events = [event for span in pairwise(edges) for event in dj_set.events(*span)]
    assert events == dj_set.events(edges[0], edges[-1])


@pytest.mark.parametrize("seed", range(4))
def test_the_first_minute_has_something_of_everything(seed):
    truth = simulated(seed=seed).truth(65)
    assert len(truth.transitions) == 2
    assert truth.transitions[0].start_s < 10
    (takeover,), (overload,), (silence,) = truth.takeovers, truth.overloads, truth.silences
    assert takeover.end_s < truth.transitions[1].start_s
    assert 2 < overload.end_s - overload.start_s < 4
    assert silence.end_s - silence.start_s == pytest.approx(6)


def test_the_master_clips_and_falls_silent_only_where_the_truth_says():
    dj_set = simulated()
    truth, master = dj_set.truth(65), audio(dj_set, 0, 65)[:, :2]
    peaks = np.abs(master).reshape(650, -1).max(axis=1)
    for found, (span,) in [(peaks >= 1, truth.overloads), (peaks == 0, truth.silences)]:
        tenths = np.flatnonzero(found)
        assert tenths[0] / 10 == pytest.approx(span.start_s, abs=0.15)
        assert tenths[-1] / 10 == pytest.approx(span.end_s, abs=0.4)


def test_without_incidents_the_master_is_the_sum_of_four_decks_that_overlap_as_stated():
    dj_set = simulated(decks=4, incidents=False)
    truth, block = dj_set.truth(160), audio(dj_set, 0, 160)
    assert truth.takeovers == truth.overloads == truth.silences == ()
    assert np.abs(block).max() < 0.95
    assert np.array_equal(block[:, 0], block[:, 2::2].sum(axis=1))
    both = np.count_nonzero(block[:, 2::2], axis=1) == 2
    blends_s = sum(blend.end_s - blend.start_s for blend in truth.transitions)
    assert both.sum() / RATE == pytest.approx(blends_s, abs=0.05)
    assert len({blend.incoming for blend in truth.transitions}) == 4


def test_the_beat_error_can_be_heard_in_the_drums():
    rate, step = 48_000, 12
    dj_set = SimulatedSet(Scenario(beat_error_ms=40, incidents=False))
    for blend in dj_set.truth(200).transitions:
        block, rises = dj_set.render(round(blend.start_s * rate), 7 * rate), []
        for deck in (blend.outgoing, blend.incoming):
            treble = np.diff(block[:, columns(dj_set, deck)[0]], 2, prepend=[0, 0])
            level = np.abs(treble).reshape(-1, step).mean(axis=1)
            rises.append((level - np.roll(level, 4)).clip(0))
        lags = np.arange(-240, 240)
        lag = lags[np.argmax([rises[0] @ np.roll(rises[1], lag) for lag in lags])]
        assert abs(lag) * step / rate * 1000 == pytest.approx(blend.beat_error_ms, abs=0.5)


def test_the_declared_positions_give_the_true_beat_error_even_after_a_ramp():
    dj_set = simulated(beat_error_ms=25)
    truth = dj_set.truth(400)
    assert len(truth.tempo_changes) == 2
    for blend in truth.transitions:
        t = blend.start_s + 1
        latest = {(type(e), getattr(e, "deck", None)): e for e in dj_set.events(0, t)}
        beats = []
        for deck in (blend.outgoing, blend.incoming):
            track, at = latest[Track, deck], latest[Transport, deck]
            position_s = at.position_s + (t - at.t) * at.rate
            beats.append((position_s - track.first_beat_s) * track.bpm / 60)
        apart = abs((beats[0] - beats[1] + 0.5) % 1 - 0.5)
        assert apart * 60_000 / blend.bpm_to == pytest.approx(blend.beat_error_ms, abs=0.01)


def test_systems_differ_by_what_was_planted_and_otherwise_by_noise():
    old, twin = beat_errors(system="old"), beat_errors(system="twin")
    assert np.array_equal(old, beat_errors(system="old"))
    assert not np.array_equal(old, twin)
    assert np.mean(old - twin) == pytest.approx(0, abs=0.6)
    assert np.mean(beat_errors(system="new", beat_error_ms=19) - old) == pytest.approx(15, abs=0.6)


def test_each_takeover_ends_at_the_ais_first_action_after_the_human_has_let_go():
    dj_set = simulated(declared=False)
    events, takeovers = dj_set.events(0, 7200), dj_set.truth(7200).takeovers
    assert {type(event) for event in events} == {Port, Midi}
    assert len(takeovers) > 3
    for span in takeovers:
        *gesture, action = (event for event in events if span.start_s <= event.t <= span.end_s)
        assert {event.port for event in gesture} == {HUMAN_PORT}
        assert action.port == AI_PORT
        assert action.t - gesture[-1].t > dj_set.config.ownership.release_s


def test_the_events_are_valid_and_in_order():
    events = simulated().events(0, 300)
    assert msgspec.json.decode(msgspec.json.encode(events), type=list[FileEvent]) == events
    assert all(one.t <= other.t for one, other in pairwise(events))


def test_memory_does_not_grow_over_a_week():
    dj_set, used = simulated(), []
    tracemalloc.start()
    for t in range(0, WEEK_S, WEEK_S // 40):
        assert dj_set.render(t * RATE, 8 * RATE).any()
        assert dj_set.events(t, t + 8)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] < used[5] + 200_000
