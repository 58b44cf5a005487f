import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.child import BATCH_S
from monitor.model.inputs import Gap
from monitor.sources.clock import WINDOW, Arrival, FrameClock

RATE = 48_000
FRAMES = 960
START = 5000.0


class Device:
    """Numbers its frames, and plays them into a clock."""

    def __init__(self, speed=1.0, frames=FRAMES):
        self.clock = FrameClock(RATE, START)
        self.speed, self.frames = speed, frames
        self.now, self.made, self.out = START, 0, []

    def play(self, blocks=1, late=0.0, **flags):
        for _ in range(blocks):
            block = np.arange(self.made, self.made + self.frames, dtype=np.float32)[:, None]
            self.skip(self.frames)
            self.out += self.clock.add(Arrival(block, self.now + late, **flags))
            flags = {}

    def skip(self, frames):
        self.made += frames
        self.now += frames / RATE / self.speed

    @property
    def gaps(self):
        return [item for item in self.out if isinstance(item, Gap)]

    @property
    def shift(self):
        """How far the newest frame is from where the device made it."""
        assert not isinstance(self.out[-1], Gap)
        return self.clock.position - 1 - int(self.out[-1][-1, 0])


@given(st.lists(st.tuples(st.floats(0, 0.02), st.booleans()), min_size=20, max_size=200))
def test_jitter_and_overflow_flags_alone_make_no_gap(turns):
    device = Device()
    for late, overflowed in turns:
        device.play(late=late, overflowed=overflowed)
    assert (device.gaps, device.clock.dropped) == ([], 0)
    assert device.clock.position == device.made


@given(st.lists(st.floats(0, 0.12), min_size=1, max_size=100))
def test_a_server_that_waits_for_its_clients_makes_no_gap_and_events_follow_it(waits):
    device = Device()
    for wait in waits:
        device.now += wait
        device.play()
    device.play(WINDOW)
    assert (device.gaps, device.clock.dropped, device.shift) == ([], 0, 0)
    assert device.clock.time_at(device.now) == pytest.approx(device.made / RATE, abs=1e-6)


@pytest.mark.parametrize("rate", [44_100, 48_000, 96_000])
@pytest.mark.parametrize("period", [256, 1024, 2048])
def test_events_are_dated_to_5_ms_though_a_batch_holds_only_whole_periods(rate, period):
    clock, errors = FrameClock(rate, START), []
    for seconds in np.arange(1, 120) * BATCH_S:
        frames = int(seconds * rate) // period * period - clock.position
        clock.add(Arrival(np.zeros((frames, 1), np.float32), START + seconds))
        errors.append(seconds - clock.time_at(START + seconds))
    assert max(errors[WINDOW:]) < 0.005


@pytest.mark.parametrize(
    ("frames", "flags"),
    [(9600, {"overflowed": True}), (2400, {"overflowed": True}), (9600, {}), (256, {"lost": 256})],
)
def test_lost_frames_are_one_gap_and_later_audio_is_not_shifted(frames, flags):
    device = Device()
    device.play(50)
    device.skip(frames)
    device.play(50, **flags)
    assert [(gap.t, gap.frames) for gap in device.gaps] == [(1.0, frames)]
    assert (device.clock.dropped, device.shift) == (frames, 0)


def test_audio_that_was_only_queued_is_no_gap():
    device = Device()
    device.play(50)
    for queued in range(10, 0, -1):
        device.play(late=queued * FRAMES / RATE, overflowed=queued == 10)
    device.play(5)
    assert (device.gaps, device.shift, device.clock.position) == ([], 0, device.made)


def test_a_loss_that_there_was_no_time_for_is_not_believed():
    device = Device()
    device.play(50)
    device.play(50, lost=2**30)
    assert device.clock.dropped < 0.03 * RATE


def test_audio_that_a_gap_has_already_covered_is_not_counted_twice():
    device = Device()
    device.play(50)
    device.out += device.clock.gap_until(device.now + 0.4, "stalled")
    device.frames = RATE // 2
    device.play(2)
    assert (device.shift, device.clock.dropped) == (0, 0.4 * RATE)


def test_time_without_a_device_is_a_gap_but_no_dropped_audio():
    device = Device()
    device.play(50)
    device.out += device.clock.end_stream(device.now, "unplugged")
    for _ in range(30):
        device.skip(4800)
        device.out += device.clock.gap_until(device.now, "unplugged")
    device.skip(1000)
    device.play(10)
    assert sum(gap.frames for gap in device.gaps) == 30 * 4800 + 1000
    assert {gap.reason for gap in device.gaps} == {"unplugged"}
    assert (device.shift, device.clock.dropped) == (0, 0)


@pytest.mark.parametrize("ppm", [-100, 100])
def test_events_stay_aligned_with_a_drifting_card_for_twelve_hours(ppm):
    clock, speed = FrameClock(RATE, START), 1 + ppm / 1e6
    block = np.zeros((RATE // 2, 1), np.float32)
    lateness = np.random.default_rng(0).uniform(0, 0.002, 12 * 3600 * 2)
    for index, late in enumerate(lateness.tolist(), 1):
        made_at = START + index / 2 / speed
        assert len(clock.add(Arrival(block, made_at + late))) == 1
        assert abs(clock.time_at(made_at) - index / 2) < 0.003
    assert clock.position == 12 * 3600 * RATE


def test_rebasing_moves_frames_and_events_together():
    device = Device()
    device.play(100)
    device.clock.rebase()
    device.play(5)
    assert (device.clock.position, device.gaps) == (5 * FRAMES, [])
    assert device.clock.time_at(device.now) == pytest.approx(0.1)


STEPS = st.tuples(st.sampled_from(["play", "count", "flag", "stall", "close"]), st.integers(1, 40))


@given(st.lists(STEPS, max_size=40))
def test_blocks_and_gaps_cover_all_time_in_order(steps):
    device = Device()
    device.play(5)
    for step, size in steps:
        if step == "play":
            device.play(size)
            continue
        frames = (size + 1) * FRAMES
        device.skip(frames)
        if step in ("count", "flag"):
            device.play(5, **({"lost": frames} if step == "count" else {"overflowed": True}))
        else:
            cover = device.clock.gap_until if step == "stall" else device.clock.end_stream
            device.out += cover(device.now, step)
    device.play(5)
    position = 0
    for item in device.out:
        if isinstance(item, Gap):
            assert item.frames > 0
            assert item.t == position / RATE
            position += item.frames
        else:
            assert item[0, 0] == position
            position += len(item)
    assert position == device.made == device.clock.position
