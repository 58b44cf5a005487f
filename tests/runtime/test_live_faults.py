"""Real PortAudio and RtMidi on a JACK server, while things go wrong."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from drivers import soundcard
from monitor.model.events import Port
from monitor.model.inputs import Gap
from monitor.sources.source import NewRate
from tests import needs
from tests.rig import Rig, wait_until
from tests.runtime.listening import Listening, child, numbered

pytestmark = pytest.mark.live


@pytest.fixture
def rig():
    with Rig() as rig:
        yield rig


def start_deck(rig):
    return rig.player("deck", numbered(frames=1 << 16), midi=["pads"])


def assert_all_is_heard(live, player):
    live.hear(0.2)
    live.until_port("pads", connected=True)
    before = len(live.midi)
    player.send("pads", [0x90, 1, 1])
    live.until(lambda: len(live.midi) > before)
    assert live.audio[-1].all()


def test_a_source_is_awaited_then_followed_when_it_quits_and_returns(rig):
    rig.player("other", numbered(frames=64), midi=["keys"])
    with Listening(ports=["pads"]) as live:
        live.until(lambda: len(live.gaps) >= 3)
        assert live.heard == 0
        assert '"other"' in live.gaps[-1].reason
        assert 'ports seen: "other:keys"' in live.of(Port)[0].reason
        player = start_deck(rig)
        assert_all_is_heard(live, player)
        player.quit()
        player = start_deck(rig)
        live.until_gap()
        live.until(lambda: len(live.states("pads")) == 4)
        assert_all_is_heard(live, player)
    assert live.states("pads") == [False, True, False, True]
    assert live.health.dropped_frames == 0


def test_a_port_that_returns_at_once_in_another_place_is_reopened(rig):
    player = start_deck(rig)
    with Listening(ports=["pads"]) as live:
        player.unplug("pads")
        player.plug("keys")
        player.plug("pads")
        live.until(lambda: live.states("pads") == [True, False, True])
        player.send("keys", [0x90, 9, 9])
        assert_all_is_heard(live, player)
    assert [event.data for event in live.midi] == [(0x90, 1, 1)]


def test_a_device_and_a_port_that_will_not_open_say_so():
    # This server refuses the connections that clients ask for themselves.
    with Rig(options=["--autoconnect", "A"]) as rig:
        start_deck(rig)
        with Listening(ports=["pads"]) as live:
            live.until_gap()
    assert '"deck" would not open' in live.gaps[0].reason
    assert '"deck:pads" would not open' in live.of(Port)[0].reason
    assert live.states("pads") == [False]


def test_a_killed_server_is_a_gap_and_its_return_at_another_rate_a_new_run(rig):
    start_deck(rig)
    with Listening(ports=["pads"]) as live:
        live.hear(0.1)
        rig.kill()
        live.until_gap()
        live.until_port("pads", connected=False)
        rig.start(rate=44_100)
        player = start_deck(rig)
        assert_all_is_heard(live, player)
    assert live.of(NewRate) == [NewRate(44_100)]
    assert (live.source.rate, live.health.dropped_frames) == (44_100, 0)


def test_a_frozen_server_is_a_gap_and_does_not_hold_up_closing(rig):
    player = start_deck(rig)
    with Listening(ports=["pads"]) as live:
        live.hear(0.1)
        rig.freeze()
        live.until_gap("delivers nothing")
        live.until_port("pads", connected=False)
        rig.thaw()
        assert_all_is_heard(live, player)
        children = [child("capture"), child("midi_reader")]
        rig.freeze()
    assert not any(process.is_running() for process in children)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_children_that_are_killed_or_frozen_are_replaced(fault):
    with Rig(sync=False) as rig:
        player = start_deck(rig)
        with Listening(ports=["pads"]) as live:
            live.hear(0.1)
            for module in ("capture", "midi_reader"):
                child(module).send_signal(fault)
            live.until_gap("capture process")
            live.until_port("pads", connected=False)
            assert_all_is_heard(live, player)
    assert sum(gap.frames for gap in live.gaps) > 0.5 * rig.rate
    assert live.health.restarts == 2


def test_cycles_that_the_capture_missed_are_a_gap_of_their_length():
    with Rig(sync=False) as rig:
        rig.player("deck", numbered())
        with Listening() as live:
            live.hear(0.2)
            capture = child("capture")
            capture.suspend()
            time.sleep(0.2)
            capture.resume()
            live.hear(0.3)
    covered = sum(item.frames if isinstance(item, Gap) else len(item) for item in live.got)
    played = live.audio[-1, 0] - live.audio[0, 0] + 1
    assert live.health.dropped_frames == covered - live.heard >= 0.15 * rig.rate
    assert covered >= played - 2 * rig.period
    assert live.health.underruns > 0


def test_a_full_ring_drops_audio_and_counts_every_frame(monkeypatch):
    monkeypatch.setattr(soundcard, "RING_S", 0.5)
    with Rig() as rig:
        rig.player("deck", numbered())
        with Listening() as live:
            live.hear(0.1)
            time.sleep(1)
            live.until_gap()
            live.hear(0.1)
    skipped = live.audio[-1, 0] - live.audio[0, 0] + 1 - live.heard
    assert live.health.dropped_frames == skipped > 0
    assert live.health.restarts == 0


PARENT = """
from tests.runtime.listening import Listening
live = Listening(ports=["pads"])
live.hear(0.1)
print(flush=True)
live.hear(60)
"""


def test_kill_9_of_the_parent_leaves_nothing_behind_even_of_a_frozen_child(rig):
    start_deck(rig)
    command = [sys.executable, "-c", PARENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=needs.ROOT) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        children[0].suspend()
        parent.kill()
    assert len(children) == 2
    wait_until(lambda: not any(map(is_alive, children)), "the children to end")
    wait_until(lambda: not [port for port in rig.ports() if "setwatch" in port], "ports to go")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
