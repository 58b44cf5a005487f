"""Keep-alives and motors pass for a hand at first. Their pace withdraws the takeover."""

import random
from itertools import accumulate

import pytest

from monitor.model.events import Autopilot, Heartbeat, OwnerDeclared
from monitor.model.ownership import ControlMap, ControlSpec, Kind, Note
from monitor.ownership.summary import takeovers
from tests.ownership.booth import DJ, OPENING, act, configured, midi, play, stream, tap

ENCODER = {DJ: ControlMap(controls={"ch1 cc 6": ControlSpec(kind=Kind.ENCODER)})}


def beats(t, period, count, error_s=0.002, seed=0):
    rng = random.Random(seed)
    return [t, *(t + i * period + rng.gauss(0, error_s) for i in range(1, count))]


def keep_alive(t, period=1, status=0x9F, release_s=None):
    times = beats(t, period, int((119 - t) / period))
    releases = [midi(at + release_s, status, 120, 0) for at in times if release_s]
    return [midi(at, status, 120, 127) for at in times] + releases


def platter(t, speeds, positions=False, status=0xB0):
    """Ticks in each 20 ms, sent in two's complement or as a position that wraps round."""
    values = accumulate(speeds) if positions else speeds
    return stream(t, 0.02, 6, [value % 128 for value in values], status)


def motor(seconds):
    return [1, 2, 4, 6, 8, *[9, 9, 10] * round(seconds / 0.06), 7, 4, 2, 1]


MACHINES = {
    "a note": keep_alive(0.4),
    "a slow note": keep_alive(3, 8),
    "a note with an instant release": keep_alive(0.1, 0.25, release_s=0.001),
    "a note from mid-run": keep_alive(20, 2),
    "an unsteady note": [midi(t, 0x9F, 120, 1) for t in beats(0.5, 1, 110, 0.02)],
    "a program change": [midi(t, 0xC0, 3) for t in beats(20, 1, 90)],
    "a CC that toggles": keep_alive(0.4, status=0xBF, release_s=0.5),
    "a quick CC from mid-run": stream(20, 0.2, 70, [65] * 400),
    "a counter": stream(0.3, 0.5, 70, [i % 128 for i in range(230)]),
    "two platters": platter(10, motor(40)) + platter(25, motor(40), status=0xB1),
}


@pytest.mark.parametrize("name", MACHINES)
def test_a_machine_costs_no_takeover_and_no_ai_time(name):
    night = play([*MACHINES[name], act(15), act(45)])
    assert night.spans == [("ai", "start", 0)]
    assert (night.metric.value["count"], night.metric.exclusions["withdrawn"]) == (0, 1)
    state = night.control.snapshot(120)
    assert (state.takeovers, state.withdrawn, state.per_ai_minute) == (0, 1, 0)
    assert (state.owner, state.ai_seconds) == ("ai", pytest.approx(120))


@pytest.mark.parametrize("mappings", [None, ENCODER])
@pytest.mark.parametrize("positions", [False, True])
def test_a_motor_misleads_only_once_and_a_hand_can_pull_it_back(positions, mappings):
    again = platter(70, [*motor(10)[:-4], *[-2] * 9], positions)
    night = play(platter(10, motor(40), positions) + again, mappings=mappings)
    assert night.starts == [pytest.approx(80.1, abs=0.05)]
    assert night.metric.exclusions["withdrawn"] == 1


@pytest.mark.parametrize("name", MACHINES)
def test_a_machines_takeover_is_in_doubt_until_it_is_withdrawn(name):
    for t in range(5, 120, 5):
        watcher = play([event for event in MACHINES[name] if event.t < t], duration=t).control
        assert watcher.takeover_in_doubt == bool(watcher.snapshot(t).takeovers)


def test_a_hands_takeover_is_in_doubt_only_for_a_while():
    assert not play(tap(20), duration=32).control.takeover_in_doubt
    taps = [event for t in range(5, 700, 5) for event in tap(t)]
    assert not play(taps, duration=700).control.takeover_in_doubt


def test_a_known_motor_is_remembered_in_the_next_run():
    spin = platter(10, motor(40), positions=True)
    night = play(spin, carry=play(spin).control.carry(120))
    state = night.control.snapshot(120)
    assert (state.takeovers, state.withdrawn) == (0, 0)


@pytest.mark.parametrize(
    ("hand", "start"),
    [
        (tap(25), 20),
        (platter(17, [1] * 20), 17),
        ([OwnerDeclared(t=25, owner="human")], 20),
    ],
)
def test_a_takeover_with_a_hand_in_it_stands(hand, start):
    assert play(platter(20, motor(40)) + hand).starts == [start]


@pytest.mark.parametrize("seed", range(5))
def test_a_drummer_and_a_hand_that_winds_a_jog_are_no_machines(seed):
    assert play([e for t in beats(20, 0.47, 200, 0.01, seed) for e in tap(t)]).starts == [20]
    rng = random.Random(seed)
    speeds = [speed for _ in range(100) for speed in [rng.randint(9, 11)] * 25]
    assert play(platter(20, speeds)).starts == [20]


@pytest.mark.parametrize("start", [2, 20])
def test_a_pad_that_repeats_under_a_finger_is_a_hand_however_even(start):
    assert play(keep_alive(start, 2, release_s=0.1)).starts == [start]


def test_a_note_on_a_withdrawn_takeover_does_not_pass_to_the_next():
    night = play([*keep_alive(20), *tap(100)])
    notes = [Note(takeover=1, planned=True, written_at="", start_s=start) for start in (20, 100)]
    (standing,) = takeovers(night.facts, 120, notes=notes)
    assert standing.notes == (notes[1],)


def test_even_taps_that_each_take_the_set_all_count():
    events = [event for t in range(1, 60) for event in (*tap(t), act(t + 0.8))]
    assert len(play(events, configured(ownership={"release_s": 0.5})).starts) == 59


def test_a_latch_that_repeats_its_state_counts_each_time_it_goes_on():
    states = [0] * 5 + [127] * 40 + [0] * 30 + [127] * 5
    assert play([*stream(1, 1, 70, states), act(70)]).starts == [6, 76]


@pytest.mark.parametrize(
    ("meanwhile", "spans"),
    [
        ([], [("none", "start", 0)]),
        ([act(2), act(3)], [("none", "start", 0), ("ai", "start", 2)]),
        ([Autopilot(t=2, on=True)], [("none", "start", 0), ("ai", "declared", 2)]),
        (
            [act(1), Heartbeat(t=1)],
            [("none", "start", 0), ("ai", "start", 1), ("none", "ai_lost", 6)],
        ),
    ],
)
def test_what_the_ai_did_before_the_withdrawal_still_holds(meanwhile, spans):
    night = play(keep_alive(0.4) + meanwhile, opening=OPENING[:1])
    assert night.spans == spans
    assert night.metric.exclusions["withdrawn"] == 0
