"""With no mapping at all: what is a hand, and what is noise."""

import random

import pytest

from monitor.model.events import Port
from tests.ownership.booth import AI, DJ, act, midi, play, stream, tap


def wide(t, gap, number, values, low_first=False, lazy=False):
    """A 14-bit control. A lazy one leaves out a high byte that has not changed."""
    events, high = [], None
    for i, value in enumerate(values):
        pair = [(number, value >> 7)] * (not lazy or value >> 7 != high)
        pair.insert(0 if low_first else 1, (number + 32, value & 127))
        events += [midi(t + i * gap + j * 0.001, 0xB0, *half) for j, half in enumerate(pair)]
        high = value >> 7
    return events


def bend(t, gap, values):
    return [midi(t + i * gap, 0xE0, value & 127, value >> 7) for i, value in enumerate(values)]


def nrpn(t, gap, parameter, values):
    return [
        midi(t + i * gap + j * 0.001, 0xB0, *part)
        for i, value in enumerate(values)
        for j, part in enumerate(
            [(99, parameter >> 7), (98, parameter & 127), (6, value >> 7), (38, value & 127)]
        )
    ]


def noise(centre, reach, count=200, top=127, seed=1):
    rng = random.Random(seed)
    return [max(0, min(top, centre + rng.randint(-reach, reach))) for _ in range(count)]


def dump(t, gap, count, seed=0, held=()):
    rng = random.Random(seed)
    reports = [(0xB1 + i // 96, i % 96, rng.randrange(128)) for i in range(count)]
    for place in held:
        reports[place] = 0x90, 60 + place % 8, 127
    return [midi(t + i * gap, *report) for i, report in enumerate(reports)]


def echoed(lag):
    return stream(30, 0.05, 80, range(40, 100), port=AI) + stream(
        30 + lag, 0.05, 80, range(40, 100)
    )


AI_PLAYS_EARLIER, AI_PLAYS = (midi(t, 0x90, 11, 127, port=AI) for t in (9.9, 29.9))

GESTURES = {
    "a sweep": stream(30, 0.01, 19, range(20, 70)),
    "a slow ramp": stream(30, 0.5, 7, range(64, 90)),
    "a very slow ramp": stream(30, 2, 7, range(64, 75)),
    "a small move": stream(30, 0.03, 7, range(64, 70)),
    "a three-message cut": stream(30, 0.004, 19, [127, 64, 0]),
    "a three-message cut upwards": stream(30, 0.002, 19, [0, 60, 127]),
    "a three-message cut on a high CC": stream(30, 0.004, 40, [127, 64, 0]),
    "a flick of a known fader": [midi(5, 0xB0, 19, 20), midi(30, 0xB0, 19, 90)],
    "a move out of a wobble": stream(5, 0.25, 7, noise(64, 1, 98))
    + stream(30, 0.01, 7, range(66, 99)),
    "a plain control on a high CC": stream(30, 0.02, 45, range(20, 40)),
    "a slow plain control on a high CC": stream(30, 0.5, 45, range(64, 90)),
    "a 14-bit sweep": wide(30, 0.01, 19, range(4000, 9000, 61)),
    "a 14-bit sweep, low byte first": wide(30, 0.01, 19, range(9000, 4000, -61), low_first=True),
    "a lazy 14-bit sweep": wide(30, 0.01, 19, range(4000, 9000, 37), lazy=True),
    "a fine 14-bit nudge": wide(30, 0.02, 0, range(8192, 8400, 8)),
    "a 14-bit cut": wide(30, 0.005, 19, [16383, 8000, 0]),
    "two hands": stream(30, 0.01, 19, range(20, 50)) + stream(30, 0.01, 20, range(90, 60, -1)),
    "two hands, 32 CCs apart": stream(30, 0.01, 7, range(20, 50)) + stream(30, 0.01, 39, range(30)),
    "two hands on 14-bit faders": wide(30, 0.01, 19, range(0, 9000, 300))
    + wide(30.002, 0.01, 20, range(9000, 0, -300)),
    "a pitch-bend fader": bend(30, 0.01, range(8192, 10_000, 64)),
    "an NRPN sweep": nrpn(30, 0.01, 300, range(0, 9000, 200)),
    "a button": tap(30),
    "a button that is held": [midi(30, 0x90, 11, 127)],
    "a soft pad": [midi(30, 0x99, 36, 12), midi(30.1, 0x89, 36, 64)],
    "a CC button's first press ever": tap(30, 70, 0xB0),
    "a high CC button's first press ever": tap(30, 40, 0xB0),
    "a CC button that was at rest": [midi(5, 0xB0, 70, 0), midi(30, 0xB0, 70, 127)],
    "a high CC pad that sends its velocity": stream(30, 0.1, 45, [80, 0]),
    "a CC button of 1 and 0, tapped four times": stream(30, 0.2, 70, [1, 0] * 4),
    "three CC buttons of 1 and 0": [
        e for i in range(3) for e in stream(30 + i, 0.1, 70 + i, [1, 0])
    ],
    "a crossfader chop": [midi(5, 0xB0, 19, 0), *stream(30, 0.03, 19, [100, 0])],
    "a program change": [midi(30, 0xC0, 5)],
    "a squeeze": [midi(30 + i / 100, 0xD0, 10 * i) for i in range(8)],
    "a chord": [midi(30 + i / 1000, 0x99, 36 + i, 100) for i in range(4)],
    "a two-handed chord": [event for i in range(8) for event in tap(30 + i / 1000, 36 + i)],
    "a move during a dump": dump(29.9, 0.002, 100) + stream(30, 0.01, 19, range(20, 40)),
    "a cut during a dump": dump(29.9, 0.002, 100) + stream(30, 0.004, 19, [127, 64, 0]),
    "a press during a dump": dump(29.9, 0.002, 100) + tap(30),
    "a move during an echo": echoed(0.005) + stream(30, 0.01, 19, range(20, 40)),
    "a move of the control being echoed": echoed(0.005) + stream(30, 0.01, 80, range(20, 0, -1)),
    "a press among wobbling pots": [midi(30, 0x90, 11, 127)]
    + [event for cc in range(8) for event in stream(5, 0.5, cc, [63, 64] * 40)],
    "a jog that speeds up": stream(30, 0.01, 34, [65, 65, 66, 66, 67, 66, 66, 65]),
    "a scratch": stream(30, 0.01, 34, [1, 1, 1, 127, 127, 127] * 3),
    "a jog after a dump": [midi(5, 0xB0, 34, 64), *stream(30, 0.01, 34, [65] * 30)],
    "uneven slow clicks": [midi(t, 0xB0, 22, 1) for t in (30, 30.7, 31.8, 32.3, 33.5)],
    "even slow clicks that stop": stream(30, 0.5, 22, [1] * 8),
    "a jog just after the AI pressed play": [AI_PLAYS, *stream(30, 0.01, 34, [65] * 40)],
    "a motorised platter turned back": [
        AI_PLAYS_EARLIER,
        *stream(10, 0.05, 34, [65] * 400),
        *stream(30, 0.01, 34, [63] * 9),
    ],
    "two cuts at once": stream(30, 0.004, 19, [100, 50, 0]) + stream(30, 0.004, 20, [9, 70, 127]),
    "a known fader cut in one message": [midi(5, 0xB0, 19, 127), midi(30, 0xB0, 19, 0)],
    "a long press during a dump": dump(29.9, 0.002, 100) + stream(30, 0.8, 11, [127, 0], 0x90),
    "a jog during a dump": dump(29.9, 0.002, 100) + stream(30, 0.01, 34, [65] * 9),
    "running status": [midi(30, 0xB0, 19, 20, 19, 30, 0xF8, 19, 40)],
    "several messages in a packet": [midi(30, 0xFE, 0xF0, 1, 0xF7, 0x80, 3, 0, 0x90, 11, 127)],
} | {
    f"an encoder sending {value} every {gap} s on CC {cc}": stream(30, gap, cc, [value] * 8)
    for value in (1, 127, 63, 65)
    for gap in (0.005, 0.1, 0.3)
    for cc in (22, 34)
}

NOISES = {
    "a first report": [midi(30, 0xB0, 19, 90), midi(40, 0xB0, 20, 127), midi(50, 0xB0, 21, 0)],
    "a release": [midi(30, 0x90, 11, 0), midi(31, 0x80, 12, 64), midi(32, 0xB0, 70, 0)],
    "slow drift": stream(1, 6, 7, range(40, 59)),
    "drift with a wobble": stream(1, 0.5, 7, [v + i // 40 for i, v in enumerate(noise(64, 2))]),
    "a dirty pot's spike": [midi(5, 0xB0, 7, 40), *stream(30, 0.005, 7, [58, 41])],
    "a closed fader that flickers once": stream(30, 0.1, 7, [1, 0]),
    "a closed fader that flickers all night": stream(5, 0.2, 7, [1, 0] * 200),
    "a flicker like taps, beside one that is not": stream(5, 0.01, 8, [1, 0])
    + stream(30, 0.2, 7, [1, 0] * 4),
    "a 14-bit wobble": wide(5, 0.1, 0, noise(8192, 40, top=16383)),
    "a 14-bit wobble, low byte first": wide(5, 0.02, 0, noise(8192, 40, top=16383), True),
    "a lazy 14-bit wobble": wide(5, 0.1, 0, noise(8192, 40, top=16383), lazy=True),
    "a 14-bit wobble at the top": wide(5, 0.02, 0, noise(16380, 20, top=16383)),
    "low bytes alone": stream(5, 0.1, 32, noise(64, 20)),
    "low bytes alone, wrapping": stream(5, 0.5, 32, [126, 1, 127, 3] * 20),
    "a pitch-bend wobble": bend(5, 0.1, noise(8192, 130, top=16383)),
    "two NRPNs that wobble in turn": nrpn(5, 0.5, 1, noise(900, 30, top=16383))
    + nrpn(5.2, 0.5, 300, noise(12_000, 30, top=16383)),
    "a periodic dump": [event for t in range(1, 60) for event in dump(t, 0.002, 24, held=[3])],
    "a controller that is polled": [
        midi(1 + poll / 10 + i / 1000, *report)
        for poll in range(30)
        for i, report in enumerate([(0x90, 3, 127), *((0xB0, cc, 61 + cc) for cc in range(8))])
    ],
    "a platter that was already turning": stream(0.01, 0.01, 34, noise(67, 1, 500)),
    "a platter that the AI starts, twice": [
        AI_PLAYS,
        *stream(30, 0.03, 34, [65] * 400),
        *stream(80, 0.03, 34, [65] * 50),
    ],
    "a quick keep-alive from the start": stream(0.2, 0.2, 70, [65] * 200),
    "a fader that repeats its top value": stream(5, 0.1, 7, [127] * 200),
    "a short wobble at the top": stream(5, 0.1, 7, [127] * 6 + [126, 127]),
    "a keep-alive that is unplugged": [
        *stream(30, 1, 70, [1] * 8),
        Port(t=37.5, port=DJ, connected=False),
    ],
    "a motorised fader that wobbles where the AI left it": [
        midi(2, 176, 80, 5),
        *echoed(0.005),
        *stream(50, 0.3, 80, noise(99, 1, 30)),
    ],
    "a CC button held in a dump, then let go": dump(1, 0.002, 16) + stream(1.001, 30, 70, [127, 0]),
    "a slow dump that opens with held buttons": dump(1, 0.01, 30, held=[0, 1]),
    "very slow dumps": dump(1, 0.018, 30, 1) + dump(60, 0.018, 30, 2),
    "a dump of 14-bit faders": [
        event
        for t in (1, 60)
        for cc in range(8)
        for event in wide(t + cc * 0.005, 0, cc, [(t * 977 + cc * 3001) % 16384])
    ],
    "a dump of held buttons": [midi(1 + i * 0.004, 0x90, i, 127) for i in range(16)],
    "a button held in a dump, then let go": [*dump(1, 0.002, 16, held=[0]), midi(9, 0x90, 60, 0)],
    "positions that changed while unplugged": [
        midi(1, 0xB0, 19, 20),
        Port(t=40, port=DJ, connected=False),
        midi(70, 0xB0, 19, 100),
    ],
    "an echo": echoed(0.005),
    "a late echo": echoed(0.08),
    "an early echo": echoed(-0.003),
    "an echoed button": stream(30, 0.1, 11, [127, 0], 0x90, AI) + tap(30.002),
    "a wobble beside an echo": echoed(-0.003) + stream(5, 0.5, 80, noise(10, 1)),
    "clock and transport": [midi(30 + i / 50, byte) for i, byte in enumerate([0xFA, 0xF8, 0xFE])],
    "broken bytes": [
        midi(30, *data) for data in ([0x90, 11], [11, 127], [0x90, 200, 5], [], [0xF0, 1], [0xF7])
    ],
} | {
    f"a keep-alive of {value} every {gap} s": stream(1, gap, 70, [value] * 50)
    for value in (0, 1, 42, 64, 65, 127)
    for gap in (0.5, 1, 2)
}


@pytest.mark.parametrize("name", GESTURES)
def test_a_hand_is_one_takeover_dated_to_its_start(name):
    assert play(GESTURES[name]).starts == [pytest.approx(30, abs=0.011)]


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_no_takeover(name):
    assert play(NOISES[name]).starts == []


@pytest.mark.parametrize("centre", [0, 1, 2, 30, 63, 64, 65, 126, 127])
@pytest.mark.parametrize("reach", [1, 2])
def test_a_pot_may_wobble_anywhere_and_repeat_itself(centre, reach):
    for gap in (0.05, 0.25, 0.5):
        assert play(stream(5, gap, 7, noise(centre, reach))).starts == []


@pytest.mark.parametrize("gap", [0.001, 0.003, 0.005])
@pytest.mark.parametrize("count", [8, 32, 200])
def test_dumps_with_new_positions_and_held_buttons_are_no_takeover(gap, count):
    events = dump(1, gap, count, 1, held=[0, -1]) + dump(60, gap, count, 2, held=[1, -2])
    assert play(events).starts == []


def test_hours_of_drift_are_no_takeover():
    values = [value + i // 60 for i, value in enumerate(noise(20, 1, 3000))]
    assert play(stream(1, 5, 7, values), duration=16_000).starts == []


def test_a_wobble_after_a_move_does_not_keep_the_human_in_charge():
    events = stream(30, 0.01, 7, range(20, 65)) + stream(31, 0.25, 7, noise(64, 2))
    assert play([*events, act(40.6)]).spans[-1] == ("ai", "handback", 40.6)


def test_a_long_move_keeps_the_human_in_charge():
    events = [*stream(30, 0.5, 7, range(20, 80)), act(50), act(69), act(70)]
    assert play(events).spans[-1] == ("ai", "handback", 70)


def test_a_jog_that_answers_the_ai_is_part_of_the_same_takeover():
    events = [*tap(20), AI_PLAYS, *stream(30, 0.02, 34, [65] * 100), act(31)]
    assert play(events).starts == [20]


@pytest.mark.parametrize(("gap", "values"), [(0.3, range(0, 90, 9)), (0.1, [1] * 9)])
def test_two_slow_hands_in_step_are_no_dump(gap, values):
    (start,) = play(stream(30, gap, 19, values) + stream(30, gap, 20, values)).starts
    assert 30 <= start <= 30 + gap


def test_a_long_spin_keeps_the_human_in_charge():
    events = [*stream(30, 0.03, 34, [65] * 700), act(60), act(62)]
    assert play(events).spans[-1] == ("ai", "handback", 62)


@pytest.mark.parametrize(("status", "starts"), [(0xB0, [30, 80]), (0x90, [30])])
def test_a_cc_that_latches_counts_going_off_but_a_held_note_does_not(status, starts):
    events = [midi(1, status, 70, 0), *stream(30, 50, 70, [127, 0], status), act(50)]
    assert play(events).starts == starts


def test_broken_packets_are_counted():
    assert play(NOISES["broken bytes"]).control.snapshot(120).malformed == 6


def test_a_takeover_is_decided_twenty_milliseconds_after_its_message():
    control = play([], duration=1).control
    assert control.apply(midi(30, 0x90, 11, 127)) == []
    assert control.due == pytest.approx(30.02, abs=1e-5)
    change, touch = control.advance(control.due)
    assert (change.t, change.cause, change.port) == (30, "takeover", DJ)
    assert change.control == touch.control == "ch1 note 11"
