"""Kills a daemon at a random moment of a busy night, and checks what it leaves."""

import time
from pathlib import Path

import psutil

from monitor.runtime.rescore import replay_run
from tests.daemon import START_S
from tests.faults.booth import holds, stored
from tests.rig import wait_until
from tests.runtime.test_live_faults import is_alive

SHARED_MEMORY = Path("/dev/shm")


def shared_memory():
    """Less sockets: libjack leaves its own, which is empty, if it is killed as it connects."""
    return {path.name for path in SHARED_MEMORY.glob("*setwatch*") if path.is_file()}


def kill_once(booth, random, longest_s, when_ready=False):
    """Returns how many durable announcements were checked. It may die while starting."""
    booth.messages.clear()
    booth.player.load(booth.music * 8)
    earlier, shared_before = set(booth.runs()), shared_memory()
    booth.start()
    try:
        daemon = psutil.Process(booth.process.pid)
        wait_until(daemon.children, "the drivers to be started", START_S)
        if when_ready:
            booth.wait_for("state")
        until = time.monotonic() + random.uniform(0, longest_s)
        while time.monotonic() < until:
            booth.push({"type": "owner", "owner": random.choice(["ai", "human"])})
            time.sleep(random.uniform(0, 0.02))
        children = daemon.children()
        booth.kill()
    finally:
        booth.__exit__()

    wait_until(lambda: not any(map(is_alive, children)), "the children to end")
    suffixes = tuple(f"-{child.pid}" for child in children)
    wait_until(
        lambda: not [f for f in shared_memory() - shared_before if f.endswith(suffixes)],
        "shared memory to be freed",
    )

    promised = booth.published("alert", durable=True)
    promised += booth.published("ownership", cause="takeover", durable=True)
    begun = set(booth.runs()) - earlier
    if not promised and not begun:
        return 0
    [folder] = begun
    result = stored(folder)
    assert result.run.status == "killed"
    assert [message for message in promised if not holds(result, message)] == []
    replayed = replay_run(folder)
    starts = [[takeover.start_s for takeover in each.takeovers] for each in (result, replayed)]
    assert starts[1][: len(starts[0])] == starts[0]
    return len(promised)
