import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import NotifyConfig
from monitor.outputs.notify.policy import (
    DEAD_AIR_SPACING_S,
    LASTING_SHARE,
    NoticeKind,
    Policy,
    PolicyCarry,
    PolicySettings,
)

REMIND_S, SETTLE_S = 300, 100
ALERT, REMINDER, RECOVERY = NoticeKind.ALERT, NoticeKind.REMINDER, NoticeKind.RECOVERY


class PolicyHarness:
    """One kind of fault, a second at a time."""

    def __init__(self, kind=AlertKind.AUDIO_LOST):
        self.policy = Policy(PolicySettings(NotifyConfig().kinds, REMIND_S, SETTLE_S))
        self.kind, self.alert = kind, None
        self.now = self.run = self.run_began = 0
        self.muted = self.closed = False
        self.told = []

    @property
    def events(self):
        return [notice.event for _, notice in self.told]

    def wait(self, seconds=0):
        for step in [0] + [1] * seconds:
            self.now += step
            active = [self.alert] if self.alert else []
            self.policy.follow(str(self.run), self.now - self.run_began, active, self.now)
            due = self.policy.due(self.now, muted=self.muted, closed=self.closed)
            self.told += [(self.now, notice) for notice in due]

    def flip(self, then_wait=0):
        t = self.now - self.run_began
        if self.alert:
            self.policy.hear(replace(self.alert, end_s=t, cleared_s=t), self.now)
            self.alert = None
        else:
            self.alert = Alert(kind=self.kind, start_s=t, raised_s=t)
            self.policy.hear(self.alert, self.now)
        self.wait(then_wait)

    def roll_over(self, from_zero=False):
        t, self.run_began = self.now - self.run_began, self.now
        self.run += 1
        if self.alert:
            start_s = 0 if from_zero else self.alert.start_s - t
            self.alert = replace(self.alert, start_s=start_s, raised_s=start_s)
            self.policy.hear(self.alert, self.now)

    def acknowledge(self):
        self.policy.acknowledge(history.number for history in self.policy.histories.values())


def test_an_alert_is_repeated_until_acknowledged_and_its_recovery_has_its_duration():
    night = PolicyHarness()
    night.flip(700)
    night.acknowledge()
    night.wait(1000)
    night.flip()
    assert [(at, n.event) for at, n in night.told] == [
        (0, ALERT),
        (300, REMINDER),
        (600, REMINDER),
        (1700, RECOVERY),
    ]
    assert night.told[-1][1].duration_s == 1700


def test_an_acknowledgement_does_not_cover_the_next_fault():
    night = PolicyHarness()
    night.flip(5)
    night.acknowledge()
    night.flip(5)
    night.flip(REMIND_S)
    assert night.events == [ALERT, RECOVERY, ALERT, REMINDER]


def test_flat_tops_tell_nobody():
    night = PolicyHarness(AlertKind.FLAT_TOPS)
    night.flip(1000)
    night.flip(1000)
    assert night.told == []


def test_a_flapping_fault_is_told_three_times_and_then_summed_up():
    night = PolicyHarness()
    for _ in range(50):
        night.flip(2)
        night.flip(3)
    night.wait(SETTLE_S)
    assert night.events == [ALERT, RECOVERY] * 3
    last = night.told[-1][1]
    assert (last.times, last.duration_s) == (48, 96)


def test_a_flapping_fault_that_stays_is_told_again_though_acknowledged():
    night = PolicyHarness()
    for _ in range(6):
        night.flip(1)
    night.acknowledge()
    night.flip(int(LASTING_SHARE * SETTLE_S) + REMIND_S)
    assert night.events[-3:] == [ALERT, ALERT, REMINDER]


def test_a_mute_ends_with_what_is_still_active_and_nothing_else():
    night = PolicyHarness()
    night.muted = True
    for _ in range(3):
        night.flip(10)
    assert night.told == []
    night.muted = False
    night.wait()
    assert night.events == [ALERT]


def test_a_booth_that_is_off_pages_at_opening_time_whatever_was_acknowledged():
    night = PolicyHarness()
    night.flip(10)
    night.acknowledge()
    night.closed = True
    night.wait(2000)
    assert night.events == [ALERT]
    night.closed = False
    night.wait()
    assert night.events == [ALERT, REMINDER]


def test_a_failing_disk_pages_outside_the_hours_too():
    night = PolicyHarness(AlertKind.STORAGE)
    night.closed = True
    night.flip()
    assert night.events == [ALERT]


def test_a_recovery_that_was_never_stated_is_taken_from_the_state():
    night = PolicyHarness()
    night.flip(10)
    night.alert = None
    night.wait()
    assert night.events == [ALERT, RECOVERY]


@given(st.lists(st.tuples(st.integers(1, 50), st.booleans()), max_size=4))
def test_new_runs_and_new_details_are_no_news_and_keep_the_duration(runs):
    night = PolicyHarness()
    night.wait(7)
    night.flip(3)
    for seconds, from_zero in runs:
        night.roll_over(from_zero)
        night.policy.hear(replace(night.alert, detail="another cause"), night.now)
        night.wait(seconds)
    night.flip()
    assert night.events == [ALERT, RECOVERY]
    assert night.told[-1][1].duration_s == night.now - 7


STEPS = st.sampled_from(["flip"] * 4 + ["muted", "closed", "acknowledge", "roll_over"])


@settings(max_examples=80)
@given(st.lists(st.tuples(STEPS, st.sampled_from([0, 1, 5, 30, 150, 400])), max_size=40))
def test_whatever_happens_nobody_is_left_believing_something_false(steps):
    night = PolicyHarness()
    for step, seconds in steps:
        if step in ("muted", "closed"):
            setattr(night, step, not getattr(night, step))
        else:
            getattr(night, step)()
        before = len(night.told)
        night.wait(seconds)
        new = night.events[before:]
        assert not (night.muted and new)
        assert not (night.closed and {*new} - {RECOVERY})
        if night.alert and not night.muted and not night.closed:
            assert night.events[-1] is not RECOVERY
    night.muted = night.closed = False
    night.wait(SETTLE_S)
    believes_on = False
    for event in night.events:
        assert believes_on or event is ALERT
        believes_on = event is not RECOVERY
    assert believes_on == bool(night.alert)


@given(st.lists(st.integers(0, 15), min_size=20, max_size=300))
def test_however_fast_a_fault_flaps_the_messages_are_few(lengths):
    night = PolicyHarness()
    for seconds in lengths:
        night.flip(seconds)
    assert len(night.told) <= 5 + night.now // REMIND_S


def test_dead_air_that_keeps_returning_is_told_each_time_and_is_never_acknowledged_unseen():
    night = PolicyHarness(AlertKind.SILENCE)
    for _ in range(5):
        before = night.now
        night.flip(4)
        assert (before, ALERT) in [(at, notice.event) for at, notice in night.told]
        [history] = night.policy.histories.values()
        assert not history.acknowledged
        night.acknowledge()
        night.flip(DEAD_AIR_SPACING_S)
    assert night.events == [ALERT, RECOVERY] * 2 + [ALERT] * 3


@settings(max_examples=40)
@given(st.lists(st.tuples(STEPS, st.sampled_from([0, 1, 5, 30, 150, 400])), max_size=20))
def test_a_restart_changes_nothing_that_is_told(steps):
    steady, restarted = PolicyHarness(AlertKind.SILENCE), PolicyHarness(AlertKind.SILENCE)
    for step, seconds in steps:
        for night in steady, restarted:
            if step in ("muted", "closed"):
                setattr(night, step, not getattr(night, step))
            else:
                getattr(night, step)()
            night.wait(seconds)
        stored = msgspec.json.encode(restarted.policy.carry(restarted.now))
        restarted.policy = Policy(restarted.policy.rules)
        restarted.policy.resume(msgspec.json.decode(stored, type=PolicyCarry), 0, restarted.now)
        restarted.roll_over()
    told = [[(at, n.event, n.duration_s, n.times) for at, n in x.told] for x in (steady, restarted)]
    assert told[0] == told[1]
