"""The ownership rules, the alerts that go with them, and the daily rollover."""

import msgspec
import pytest

from monitor.model.alerts import Alert, AlertKind
from monitor.model.events import Autopilot, Heartbeat, Owner, OwnerDeclared, Port
from monitor.model.ownership import OwnershipCarry
from monitor.model.taps import Tap
from monitor.ownership.watcher import OwnershipWatcher
from tests.ownership.booth import AI, DJ, OPENING, PORTS, act, configured, midi, play, stream, tap

WATCHING = OPENING[:1]
AI_FIRST = ("ai", "start", 0)


def declare(t, owner, **details):
    return OwnerDeclared(t=t, owner=Owner(owner), **details)


def beats(first, last):
    return [Heartbeat(t=t) for t in range(first, last + 1)]


def fault(start, end=None, kind=AlertKind.SILENCE):
    raised = Alert(kind=kind, tap=Tap.MASTER, start_s=start, raised_s=start + 3)
    return [raised] + [msgspec.structs.replace(raised, end_s=end, cleared_s=end)] * bool(end)


def times(night):
    return [(alert.kind, alert.start_s, alert.raised_s, alert.end_s) for alert in night.alerts]


def test_the_first_to_act_has_the_set_and_that_is_no_takeover():
    night = play([*tap(5), act(10), act(16)], opening=WATCHING)
    assert night.spans == [("none", "start", 0), ("human", "start", 5), ("ai", "handback", 16)]


def test_an_ai_that_was_already_playing_can_be_taken_over():
    night = play(tap(5), configured(ownership={"initial": "ai"}), opening=WATCHING)
    assert night.spans == [AI_FIRST, ("human", "takeover", 5)]


def test_an_action_does_not_overtake_a_gesture_that_is_still_being_judged():
    assert play([*tap(30), *tap(39.995), act(40.005)]).starts == [30]


def test_declared_human_control_lasts_until_another_declaration():
    events = [*tap(10), declare(12, "human"), Autopilot(t=13, on=True), act(50), declare(90, "ai")]
    assert play(events).spans == [AI_FIRST, ("human", "takeover", 10), ("ai", "declared", 90)]


def test_a_planned_handover_is_excluded():
    metric = play([declare(30, "human", planned=True), *tap(35)]).metric
    assert (metric.value["count"], metric.exclusions["handovers"]) == (0, 1)


def test_the_autopilot_takes_the_set_back_and_gives_way_when_switched_off():
    night = play([Autopilot(t=0, on=True), *tap(30), Autopilot(t=100, on=False)], opening=WATCHING)
    assert night.spans[2:] == [("ai", "handback", 40), ("none", "declared", 100)]


def test_an_ai_that_acted_keeps_the_set_when_the_autopilot_goes_off():
    events = [Autopilot(t=0, on=True), act(5), Autopilot(t=9, on=False)]
    assert play(events, opening=WATCHING).spans == [("ai", "declared", 0)]


def test_a_heartbeat_clears_the_alert_but_only_an_action_regains_the_set():
    night = play([*beats(0, 40), *beats(50, 120), act(60)])
    assert times(night) == [("ai_lost", 40, 45, 50)]
    assert night.spans == [AI_FIRST, ("none", "ai_lost", 45), ("ai", "handback", 60)]


def test_a_heartbeat_on_the_deadline_is_in_time():
    assert play([Heartbeat(t=t) for t in range(0, 121, 5)]).alerts == []


@pytest.mark.parametrize(("step_in", "count"), [(104, 1), (106, 0)])
def test_a_rescue_within_a_minute_is_a_takeover(step_in, count):
    night = play([*beats(0, 40), *tap(step_in)])
    assert [takeover.rescue for takeover in night.takeovers] == [True] * count


LOST_AT_45 = [act(0), *beats(0, 40)]
AUTO = [Autopilot(t=0, on=True)]
INTERPLAY = {  # the events, then the takeovers and the AI's seconds
    "a rescue counts once": ([*LOST_AT_45, *tap(50), *tap(80)], 1, 45),
    "a declared rescue": ([*LOST_AT_45, declare(60, "human")], 1, 45),
    "a planned rescue": ([*LOST_AT_45, declare(60, "human", planned=True)], 0, 45),
    "a rescue after heartbeats return": ([*LOST_AT_45, *beats(60, 120), *tap(70)], 1, 45),
    "a slow rescue that starts in time": ([*LOST_AT_45, *stream(104, 0.5, 7, range(20))], 1, 45),
    "a lost AI says it is back": ([*LOST_AT_45, *beats(60, 120), declare(80, "ai")], 0, 85),
    "a lost autopilot says it is back": ([*AUTO, *beats(0, 40), Autopilot(t=80, on=True)], 0, 85),
    "heartbeats alone claim nothing": (beats(0, 120), 0, 0),
    "a second touch delays the autopilot": ([*AUTO, *tap(30), *tap(38)], 1, 102),
    "the autopilot goes off under a human": ([*AUTO, *tap(30), Autopilot(t=35, on=False)], 1, 30),
    "the autopilot waits for an idle human": ([*tap(10), Autopilot(t=12, on=True)], 0, 100),
    "an early hand-back is taken again": ([act(0), *tap(30), declare(33, "ai"), *tap(36)], 2, 33),
    "nobody is displaced from none": ([act(0), declare(30, "none"), *tap(40)], 0, 30),
}


@pytest.mark.parametrize("name", INTERPLAY)
def test_the_rules_work_together(name):
    events, count, ai_seconds = INTERPLAY[name]
    value = play(events, opening=WATCHING).metric.value
    assert (value["count"], round(value["ai_minutes"] * 60, 3)) == (count, ai_seconds)


def test_the_autopilot_does_not_hand_the_set_to_an_ai_that_is_lost():
    night = play([Autopilot(t=0, on=True), *beats(0, 30), *tap(30), *beats(80, 120)])
    assert night.spans[-1] == ("ai", "handback", 80)


def test_the_ai_is_lost_only_when_all_its_ports_have_gone():
    config = configured(midi=[*PORTS, {"port": "second", "role": "ai"}])
    gone = [Port(t=20, port=AI, connected=False), Port(t=50, port="second", connected=False)]
    night = play([Port(t=0, port="second", connected=True), *gone, act(70)], config)
    assert night.spans == [AI_FIRST, ("none", "ai_lost", 50), ("ai", "handback", 70)]
    assert ("ai_lost", 50, 50, 70) in times(night)


def test_an_autopilot_is_lost_with_the_software_that_reports_it():
    config = configured(midi=[PORTS[1], {"port": "mixxx", "role": "telemetry"}])
    events = [midi(0, 0xB0, 1, 1, port="mixxx"), Autopilot(t=1, on=True)]
    night = play([*events, Port(t=50, port="mixxx", connected=False)], config, opening=WATCHING)
    assert night.spans[1:] == [("ai", "declared", 1), ("none", "ai_lost", 50)]


def test_a_minute_of_silence_under_the_ai_loses_it_the_set():
    night = play(fault(10, 90))
    assert night.spans == [AI_FIRST, ("none", "ai_lost", 70)]
    assert times(night) == [("ai_lost", 10, 70, 90)]


def test_short_silence_and_lost_audio_do_not():
    assert play(fault(10, 69)).spans == [AI_FIRST]
    assert play(fault(10) + fault(20, 100, AlertKind.AUDIO_LOST)).spans == [AI_FIRST]


def test_silence_counts_against_the_ai_only_from_when_it_has_the_set():
    assert play([*fault(0), act(50)], opening=WATCHING).spans[-1] == ("none", "ai_lost", 110)


def test_blind_time_and_its_takeovers_stay_out_of_the_rate():
    config = configured(midi=[*PORTS, {"port": "pads", "role": "human"}])
    events = [Port(t=0, port="pads", connected=True), Port(t=60, port="pads", connected=False)]
    night = play([*events, *tap(90)], config)
    assert night.starts == [90]
    assert (night.metric.value["count"], night.metric.value["ai_minutes"]) == (0, 1)
    assert night.metric.exclusions["unwatched_takeovers"] == 1
    assert night.metric.missing == {
        "unwatched_s": 60,
        "unwatched_ai_s": 30,
        "mouse_unwatched_ai_s": 90,
    }


def test_a_controller_that_returns_under_another_number_recovers():
    away = Port(t=40, port="DDJ-400:ddj-400 MIDI 1 24:0", connected=False, reason="unplugged")
    night = play([away, Port(t=70, port="ddj-400 MIDI 1 28:0", connected=True)])
    assert times(night) == [("midi_lost", 40, 40, 70)]
    assert (night.alerts[0].port, night.alerts[0].detail) == (DJ, "unplugged")


@pytest.mark.parametrize(("appears", "alerts"), [(59, []), (90, [("midi_lost", 0, 60, 90)])])
def test_an_ai_port_has_a_minute_to_appear(appears, alerts):
    events = [Port(t=0, port=AI, connected=False), act(appears)]
    assert times(play(events, opening=WATCHING)) == alerts


def test_a_late_declaration_is_dated_back_as_far_as_is_consistent():
    control = play([*tap(10), act(30)], duration=50).control
    assert control.snapshot(50).ai_seconds == 30
    (change,) = control.apply(declare(20, "human"))
    assert change.t == 30
    assert control.snapshot(51).ai_seconds == 30
    assert control.snapshot(51).per_ai_minute == pytest.approx(2 / (10 / 60))


def test_new_settings_apply_at_once():
    control = play([Autopilot(t=0, on=True), *tap(30)], duration=31).control
    control.configure(configured(ownership={"release_s": 2}))
    assert [(change.t, change.owner) for change in control.advance(33)] == [(32, "ai")]


def test_with_nothing_watching_the_count_is_unknown():
    night = play([], configured(midi=PORTS[:1]))
    assert night.control.snapshot(120).takeovers is None
    assert (night.metric.value, night.metric.evidence) == (None, "unavailable")
    assert DJ in play([act(0)], opening=[]).metric.reason
    assert OwnershipWatcher(configured()).snapshot(0).takeovers == 0


def roll_over(before, after, **options):
    carry = play(before, **options).control.carry(120)
    stored = msgspec.json.decode(msgspec.json.encode(carry), type=OwnershipCarry)
    return play(after, opening=[], carry=stored)


def test_a_human_keeps_the_set_across_a_rollover():
    night = roll_over(tap(115), [act(4), act(6)])
    assert night.spans == [("human", "start", 0), ("ai", "handback", 6)]
    assert roll_over([declare(5, "human")], [act(60)]).spans == [("human", "start", 0)]


def test_control_positions_carry_across_a_rollover():
    wobble = [midi(5, 0xB0, 0, 63), midi(5, 0xB0, 32, 120), *stream(6, 1, 19, [20, 21])]
    night = roll_over(wobble, [*stream(1, 0.01, 32, [10, 60, 110]), midi(30, 0xB0, 19, 90)])
    assert night.starts == [30]
    assert night.metric.value["ai_minutes"] == 0.5


def test_deadlines_carry_across_a_rollover():
    assert roll_over(beats(0, 118), []).spans[-1] == ("none", "ai_lost", 3)
    assert roll_over(fault(100), fault(0)).spans[-1] == ("none", "ai_lost", 40)


def test_alerts_and_the_chance_of_a_rescue_carry_across_a_rollover():
    night = roll_over([Port(t=100, port=AI, connected=False)], [*tap(10), act(50)])
    assert times(night) == [("midi_lost", -20, -20, 50), ("ai_lost", -20, -20, 50)]
    assert night.starts == [10]
