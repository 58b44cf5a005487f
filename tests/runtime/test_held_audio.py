"""The daemon holds audio back, and inputs overtake it. What is stated must not show that."""

import threading
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pytest

from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.model.events import Phase, Track, TransitionDeclared, Transport
from monitor.model.inputs import Gap
from monitor.model.mix import TempoChanged, Transition
from monitor.model.taps import Tap
from monitor.runtime import daemon
from monitor.runtime.rescore import replay_run
from monitor.sources.source import SourceHealth
from monitor.store.format import Mode
from monitor.store.run import Run
from tests.daemon import free_port

RATE, TICKS_PER_S = 8000, 40
DECKS = {f"deck{n}": {"channels": [n], "fader": "post"} for n in (1, 2)}


class Booth:
    """Noise on deck 1, a tick at a time, with no wait. It takes a state after each tick."""

    rate = RATE

    def __init__(self, running, seconds, events, lost_ticks):
        self.health, self.stop, self.states = SourceHealth(), threading.Event(), []
        self._daemon, self._seconds, self._events = running, seconds, events
        self._lost_ticks, self._tick = lost_ticks, 0
        self._random = np.random.default_rng(0)

    def poll(self):
        self.states.append(self._daemon._state())
        start_s, self._tick = self.time_at(None), self._tick + 1
        if (end_s := self.time_at(None)) >= self._seconds:
            self.stop.set()
        block = np.zeros((RATE // TICKS_PER_S, 2), np.float32)
        block[:, 0] = self._random.normal(0, 0.1, len(block))
        audio = Gap(len(block), t=start_s) if self._tick in self._lost_ticks else block
        return [audio, *(event for event in self._events if start_s <= event.t < end_s)]

    def drain(self):
        return []

    def time_at(self, _):
        return self._tick / TICKS_PER_S

    def close(self):
        pass


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Gives the run's facts and states, and checks that it replays to the same facts."""
    monkeypatch.setattr(daemon.signal, "signal", lambda *_: None)
    monkeypatch.setattr(daemon.gc, "freeze", lambda: None)
    monkeypatch.setattr(daemon.sys, "setswitchinterval", lambda _: None)

    def play(seconds, events=(), lost_ticks=(), **tables):
        tables |= {
            "taps": DECKS,
            "zmq": {key: f"tcp://127.0.0.1:{free_port()}" for key in ("publish", "events")},
            "http": {"listen": f"127.0.0.1:{free_port()}"},
            "storage": {"dir": str(tmp_path / "runs"), "record": True, "min_free_gb": 0},
        }
        config = convert(tables, Config)
        with ExitStack() as held:
            running = daemon.Daemon(config, lambda: config, tmp_path, Mode.LIVE, held)
            booth = Booth(running, seconds, events, lost_ticks)
            folder = running.watch(lambda: booth, booth.stop)
        again = replay_run(folder)
        with Run(folder) as live, Run(folder.parent / again.run_id) as replayed:
            assert replayed.header.origin.mode is Mode.REPLAY
            assert replayed.facts() == live.facts()
            return live.facts(), booth.states

    return play


def test_a_transition_starts_at_its_own_time_with_the_track_that_was_just_loaded(play):
    events = [Track(Tap.DECK2, title, t=t) for title, t in (("old", 0.1), ("new", 2.8))]
    facts, _ = play(4, [*events, TransitionDeclared(Phase.START, Tap.DECK1, Tap.DECK2, t=2.91)])
    started = next(fact for fact in facts if isinstance(fact, Transition))
    assert (started.title_to, started.t) == ("new", pytest.approx(2.9))


@pytest.mark.parametrize(("settle_s", "stops_s"), [(0.5, 9), (3, 4.85)])
def test_a_tempo_change_that_ends_within_the_held_second_is_audible(play, settle_s, stops_s):
    events = [
        Transport(Tap.DECK1, t < stops_s, t, 1.05 if t > 4.15 else 1, t=t)
        for t in (tenth / 10 for tenth in range(60))
    ]
    track = Track(Tap.DECK1, bpm=120, t=0)
    facts, _ = play(6, [track, *events], mix={"tempo_settle_s": settle_s})
    assert [fact.audible for fact in facts if isinstance(fact, TempoChanged)] == [True]


def test_the_frames_of_each_state_add_up_to_its_time(play):
    _, states = play(3, lost_ticks=range(50, 55))
    assert states[-1].missing_frames == 5 * RATE // TICKS_PER_S
    for state in states:
        assert state.audio_frames + state.missing_frames == round(state.t * RATE)
    assert all(one.audio_frames <= other.audio_frames for one, other in pairwise(states))


def test_a_peak_is_not_shown_again_while_the_audio_is_lost(play):
    _, states = play(2, lost_ticks=range(50, 55))
    peaks = [state.taps[Tap.DECK1].peak_dbfs for state in states[49:56]]
    assert [peak is None for peak in peaks] == [False, *[True] * 5, False]
