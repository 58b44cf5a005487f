"""Takeovers that only Mixxx can see. The reports are shaped like those of real Mixxx."""

import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.decks.telemetry import MixxxControl, read_changes
from monitor.model.events import Autopilot, Heartbeat, Osc, Owner, OwnerDeclared, Port
from monitor.setup.ports import judge_mouse
from tests.ownership.booth import AI, DJ, configured, midi, play, stream
from tests.ownership.test_telemetry import digits

MIXXX = "Midi Through"
TELEMETRY = {"port": MIXXX, "role": "telemetry"}
WITH_AI = [TELEMETRY, {"port": AI, "role": "ai"}]
WITH_BOTH = [*WITH_AI, {"port": DJ, "role": "human"}]
PLAYING, SYNCED = 1, 2
DURATION = 60


def snapshots(start=0, end=DURATION, auto_dj=False, changes=True):
    flags = auto_dj + 4 * changes
    sent = [
        midi(start + n / 5, 0xF0, 0x7D, *b"SW", 1, flags, 0xF7, port=MIXXX)
        for n in range(round(5 * (end - start)))
    ]
    return [*sent, Autopilot(auto_dj, t=start)]


def report(t, *changes, decks=((PLAYING, 200), (0, 300))):
    """A change is like "1 volume 1 0.5". A deck is its flags and its seconds left."""
    body = []
    for number, (flags, left_s) in enumerate(decks, 1):
        body += [number, flags, *digits(left_s, left_s)]
    for number, name, before, after in map(str.split, changes):
        body += [int(number), MixxxControl[name.upper()], *digits(float(before), float(after))]
    return midi(t, 0xF0, 0x7D, *b"SC", 1, len(decks), *body, 0xF7, port=MIXXX)


def moves(t, gap, control, values):
    steps = enumerate(pairwise(values))
    return [report(t + n * gap, f"{control} {a / 127} {b / 127}") for n, (a, b) in steps]


def ai_sweep(t, number, control, values, gap=0.1):
    sent = stream(t, gap, number, values[1:], port=AI)
    return [*sent, *moves(t + 0.03, gap, control, values)]


def under_ai(*events, ports=WITH_AI, reports=None, **ownership):
    opening = [Port(t=0, port=port["port"], connected=True) for port in ports if "port" in port]
    opening.append(midi(0, 0xB0, 80, 1, port=AI))
    config = configured(midi=ports, ownership=ownership)
    return play([*(reports or snapshots()), *events], config, DURATION, opening)


def under_auto_dj(*events, reports=None, **options):
    reports = reports or snapshots(auto_dj=True)
    return play([*reports, *events], configured(midi=[TELEMETRY]), DURATION, [], **options)


def fade(t, left_s=10, seconds=10, path=lambda share: share):
    """Auto DJ's, from deck 1 to deck 2, with the load that follows."""
    events = [report(t, "2 play 0 1", decks=[(PLAYING, left_s), (PLAYING, 300)])]
    for n in range(1, 101):
        decks = [(PLAYING, left_s - seconds * n / 100), (PLAYING, 300)]
        step = f"0 crossfader {path((n - 1) / 100)} {path(n / 100)}"
        events.append(report(t + seconds * n / 100, step, decks=decks))
    decks = [(0, 250), (PLAYING, 290)]
    events.append(report(t + seconds + 0.02, "1 play 1 0", "1 seek 100 0", decks=decks))
    loaded = "1 load 0 0", "1 load 0 1", "1 rate 1.04 1", "1 analysis 120 0"
    return [*events, report(t + seconds + 0.4, *loaded, decks=decks)]


def touched(night):
    return [(round(one.start_s, 1), *one.controls) for one in night.takeovers]


HANDS = [
    (moves(20, 0.06, "1 volume", [127, 110, 90, 70]), "deck 1 volume"),
    (moves(20, 0.5, "0 crossfader", [0, 13]), "crossfader"),
    ([report(20, "1 rate 1 1.005")], "deck 1 rate"),
    ([report(20, "1 seek 40 90")], "deck 1 seek"),
    ([report(20, "1 play 1 0", decks=[(0, 200)])], "deck 1 play"),
    ([report(20, "2 play 0 1", decks=[(PLAYING, 200), (PLAYING, 300)])], "deck 2 play"),
    ([report(20, "2 load 0 1", "2 analysis 0 1"), report(20.04, "2 seek 9 0")], "deck 2 load"),
    ([report(20, "1 loop 0 1")], "deck 1 loop"),
    ([report(20, "1 eq_kill 0 1")], "deck 1 EQ kill"),
    ([report(20, "0 sampler 0 1")], "sampler"),
]


@pytest.mark.parametrize("under", [under_ai, under_auto_dj])
@pytest.mark.parametrize(("events", "control"), HANDS, ids=[name for _, name in HANDS])
def test_a_change_that_nothing_explains_is_a_takeover(under, events, control):
    night = under(*events)
    assert touched(night) == [(20, control)]
    assert night.takeovers[0].port == MIXXX
    assert (night.metric.evidence, night.metric.value["count"]) == ("measured", 1)


def test_the_ai_may_play_a_sampler_as_often_as_it_likes():
    times = [5 + 0.47 * beat for beat in range(32)]
    pads = [midi(t, 0x97, 1, 127, port=AI) for t in times]
    assert not under_ai(*pads, *(report(t + 0.03, "0 sampler 0 1") for t in times[::8])).takeovers


def test_a_sampler_that_the_ai_loads_and_plays_may_be_slow_to_start():
    pads = [midi(t, 0x97, 1, 127, port=AI) for t in (5, 15)]
    starts = [report(t, "0 sampler 0 1") for t in (6.5, 17, 18)]
    [takeover] = under_ai(*pads, *starts).takeovers
    assert takeover.start_s == 18


def test_a_hid_fader_that_wobbles_is_none():
    assert not under_ai(*moves(5, 0.1, "1 volume", [100, 101, 99, 102, 100] * 50)).takeovers


def test_the_ais_own_moves_and_what_follows_from_them_are_none():
    synced = [(PLAYING + SYNCED, 200), (PLAYING + SYNCED, 300)]
    night = under_ai(
        *stream(5, 0.05, 13, [127, 0], port=AI),
        report(5.02, "2 loop 1 0"),
        report(6.2, "2 load 0 0"),
        report(9, "2 load 0 1", "2 gain 0.4 0.5", "2 seek 30 0"),
        report(14, "2 analysis 0 128", "2 seek 0 0.4"),
        midi(16, 0xB1, 10, 127, port=AI),
        report(16.02, "2 sync 0 1", "2 rate 1 1.06"),
        *stream(20, 0.2, 43, range(20), port=AI),
        *(
            report(
                20.02 + n / 5,
                *(f"{d} rate {1 + n / 99} {1.01 + n / 99}" for d in "12"),
                decks=synced,
            )
            for n in range(20)
        ),
        *ai_sweep(30, 4, "1 low_eq", range(64, 0, -2)),
        *ai_sweep(30, 5, "2 low_eq", range(0, 64, 2)),
        midi(40, 0x90, 7, 127, port=AI),  # a script's fade
        *moves(40.02, 0.05, "0 crossfader", range(128)),
        report(50, "1 play 1 0", decks=[(0, 0)]),  # the track's end
    )
    assert not night.takeovers
    assert night.metric.missing["mouse_unwatched_ai_s"] == 0


def test_an_osc_copy_may_come_after_its_effect():
    config = configured(midi=[TELEMETRY], osc=[{"role": "ai"}])
    commands = [Osc("osc", "/cmd", (word,), t=t) for t, word in [(0, "hi"), (9.08, "loop")]]
    events = [*snapshots(), *commands, report(9, "1 loop 0 1"), report(20, "1 loop 1 0")]
    assert play(events, config, DURATION, []).starts == [20]


KEEP_ALIVE = stream(0.05, 0.25, 90, [127, 0] * 110, port=AI)
WHOLE_STATE = stream(0.05, 0.1, 2, [100] * 550, port=AI)


@pytest.mark.parametrize(
    "busy", [ai_sweep(15, 1, "0 crossfader", range(128)), KEEP_ALIVE, WHOLE_STATE]
)
def test_an_ai_that_keeps_sending_hides_no_hand(busy):
    assert touched(under_ai(*busy, report(20.06, "1 loop 0 1"))) == [(20.1, "deck 1 loop")]


def test_a_new_value_in_a_state_that_is_sent_again_and_again_is_a_command():
    state = stream(0.05, 0.1, 2, [100] * 200 + [30] * 200, port=AI)
    assert not under_ai(*state, report(20.08, "1 volume 0.8 0.2")).takeovers


def test_a_command_that_has_had_its_effect_hides_no_hand_on_the_same_control():
    ai = midi(20, 0xB0, 10, 127, port=AI), report(20.02, "1 sync 0 1")
    assert under_ai(*ai, report(20.5, "1 sync 1 0")).starts == [20.5]


def test_reports_that_mixxx_sends_late_are_still_explained():
    stalled = [*snapshots(0, 20), *snapshots(22, DURATION)]
    late = midi(20, 0x90, 1, 127, port=AI), report(22, "1 loop 0 1")
    assert not under_ai(*late, reports=stalled).takeovers


@pytest.mark.parametrize(("left_s", "seconds"), [(10, 10), (45, 20), (0.1, 0.1)])
def test_auto_djs_transition_is_none(left_s, seconds):
    assert not under_auto_dj(*fade(20, left_s, seconds)).takeovers


@pytest.mark.parametrize(
    ("events", "start_s"),
    [
        (fade(20, left_s=150), 20),
        (fade(20)[:1], 20),
        (fade(20, path=lambda share: share - 0.2 * (0.5 < share < 0.6)), 25.1),
        (fade(20, path=lambda share: min(1, share + 0.4 * (share > 0.5))), 25.1),
    ],
    ids=["fade now", "a start with no fade", "pulled back", "pushed on"],
)
def test_a_hand_in_auto_djs_transition_is_found(events, start_s):
    assert under_auto_dj(*events).starts == [pytest.approx(start_s)]


@pytest.mark.parametrize("left_s", [0, 4])
def test_auto_djs_hard_cut_is_none(left_s):
    changes = "1 play 1 0", "2 play 0 1", "0 crossfader 0 1"
    assert not under_auto_dj(report(20, *changes, decks=[(0, left_s), (PLAYING, 300)])).takeovers


def test_a_slow_load_is_still_auto_djs_but_the_next_one_is_not():
    loads = [report(t, "1 load 0 0", "1 load 0 1") for t in (42, 50)]
    assert under_auto_dj(*fade(20)[:-1], *loads).starts == [50]


def test_an_ai_may_tell_auto_dj_to_fade_now():
    press = midi(19.9, 0x90, 1, 127, port=AI), report(19.92, "0 auto_dj_skip 0 1")
    night = under_ai(*press, *fade(20, left_s=150), reports=snapshots(auto_dj=True))
    assert not night.takeovers


def test_switching_auto_dj_off_is_a_takeover_but_an_empty_queue_is_not():
    reports = [*snapshots(0, 30.1, auto_dj=True), *snapshots(30.1, DURATION)]
    off = report(30.05, "0 auto_dj 1 0", "0 crossfader 1 0.5")
    assert touched(under_auto_dj(off, reports=reports)) == [(30.1, "Auto DJ", "crossfader")]
    night = under_auto_dj(*fade(20)[:-1], off, reports=reports)
    assert night.spans[-1] == ("none", "declared", 30.1)


def test_one_move_on_the_controller_and_in_mixxx_counts_once():
    values = range(127, 60, -3)
    move = [*stream(20, 0.03, 19, values), *moves(20.04, 0.03, "1 volume", values)]
    (takeover,) = under_ai(*move, ports=WITH_BOTH).takeovers
    assert (takeover.port, takeover.controls, takeover.no_effect) == (DJ, ("ch1 cc 19",), ())


def test_a_move_that_mixxx_ignores_is_said_to_have_had_no_effect():
    move, busy = stream(20, 0.03, 19, range(40)), ai_sweep(15, 1, "0 crossfader", range(128))
    assert under_ai(*move, *busy, ports=WITH_BOTH).takeovers[0].no_effect == ("ch1 cc 19",)
    caught_up = [*stream(20, 0.05, 19, range(80)), *moves(23, 0.05, "1 volume", range(60, 80))]
    (takeover,) = under_ai(*caught_up, ports=WITH_BOTH).takeovers
    assert (takeover.controls, takeover.no_effect) == (("ch1 cc 19",), ())


def test_an_older_mapping_leaves_the_mouse_unwatched():
    night = under_ai(ports=WITH_BOTH, reports=snapshots(changes=False))
    assert night.metric.missing["mouse_unwatched_ai_s"] == DURATION
    assert night.control.snapshot(DURATION).watching == ("controllers",)
    assert under_ai(reports=snapshots(changes=False)).metric.evidence == "unavailable"


@pytest.mark.parametrize(
    ("reports", "sign"),
    [
        (snapshots(), OwnerDeclared(Owner.AI, t=1)),
        (snapshots(auto_dj=True), Heartbeat(t=18)),
    ],
)
def test_an_ai_whose_commands_cannot_be_seen_is_not_taken_for_a_hand(reports, sign):
    night = under_auto_dj(sign, report(20, "1 loop 0 1"), reports=reports)
    assert not night.takeovers
    assert not night.control.snapshot(DURATION).watched


def test_the_config_has_the_last_word():
    assert not under_ai(report(20, "1 loop 0 1"), watch_mixxx=False).takeovers
    chosen = {"ports": [TELEMETRY], "watch_mixxx": True, "initial": "ai"}
    assert under_ai(report(20, "1 loop 0 1"), **chosen).starts == [20]


def test_a_rescue_by_mouse_counts_but_not_an_ai_whose_port_is_being_reopened():
    gone, change = Port(t=10, port=AI, connected=False), report(20, "1 loop 0 1")
    assert under_ai(gone, change).takeovers[0].rescue
    assert not under_ai(gone, change, Port(t=21, port=AI, connected=True)).takeovers


@pytest.mark.parametrize("changes", [True, False])
def test_auto_dj_is_lost_when_the_reports_stop_though_their_port_stays(changes):
    reports = [*snapshots(0, 10.2, True, changes), *snapshots(40, DURATION, True, changes)]
    night = under_auto_dj(reports=reports)
    (alert,) = night.alerts
    assert (alert.kind, alert.start_s, alert.raised_s, alert.end_s) == ("ai_lost", 10, 15, 40)
    assert night.spans[-2:] == [("none", "ai_lost", 15), ("ai", "handback", 40)]


def test_reports_that_stop_under_another_ai_only_end_the_watch():
    night = under_ai(reports=snapshots(0, 10.2))
    assert not night.alerts
    assert night.metric.missing["unwatched_ai_s"] == 50


def test_a_rollover_keeps_the_watch_the_fade_and_the_deadline():
    carry = under_auto_dj().control.carry(DURATION)
    rest = [event for event in fade(-4) if event.t > 0]
    night = under_auto_dj(*rest, reports=snapshots(0.1, DURATION, True), carry=carry)
    assert (night.takeovers, night.metric.missing["unwatched_s"]) == ([], 0)
    (lost,) = play([], configured(midi=[TELEMETRY]), 10, [], carry=carry).alerts
    assert lost.raised_s == pytest.approx(4.8)


@pytest.mark.parametrize("seed", range(10))
def test_no_mix_of_commands_is_taken_for_a_hand(seed):
    """Each address moves its own control, alone or with others, after an uneven delay."""
    chance, events = random.Random(seed), []
    controls = [f"{deck} {name}" for deck in "12" for name in ("volume", "low_eq", "filter")]
    for number, control in enumerate(controls):
        t, value, shown = 1, 64.0, 64
        while (t := int(t) + chance.randint(1, 4)) < 50:
            gap, step = chance.choice([0.03, 0.1, 0.3]), chance.choice([-6, -0.4, 0, 2, 9])
            for _ in range(chance.choice([1, 3, 20])):
                events.append(midi(t, 0xB0, number, round(value), port=AI))
                if round(value) != shown:
                    change = f"{control} {shown / 127} {round(value) / 127}"
                    events.append(report(t + chance.uniform(0.02, 0.045), change))
                t, shown, value = t + gap, round(value), min(127, max(0, value + step))
    assert touched(under_ai(*events)) == []


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.integers(0, 54), st.integers(0, 255), max_size=4), st.integers(0, 55))
def test_a_damaged_report_is_counted_or_read_and_never_fails(damage, length):
    whole = report(1, "1 volume 1 0", "0 crossfader 0 1").data
    data = tuple(damage.get(at, byte) for at, byte in enumerate(whole))[: length or None]
    night = under_auto_dj(midi(1, *data, port=MIXXX), reports=snapshots(0, 2, auto_dj=True))
    try:
        read_changes(data)
    except ValueError:
        assert night.control.snapshot(DURATION).malformed
        assert not night.takeovers


@pytest.mark.parametrize(
    ("ports", "reports", "status", "words"),
    [
        (WITH_AI, snapshots(0, 1), "ok", "are watched through Mixxx."),
        ([TELEMETRY], snapshots(0, 1), "ok", "once Auto DJ plays alone"),
        (WITH_AI, snapshots(0, 1, changes=False), "warning", "an older mapping"),
        (WITH_AI, [], "note", "only while Mixxx reports"),
        (WITH_BOTH[1:], [], "note", "are not watched"),
    ],
)
def test_check_says_whether_the_mouse_is_watched(ports, reports, status, words):
    finding = judge_mouse(configured(midi=ports), {}, reports)
    assert finding.status == status
    assert words in finding.text
