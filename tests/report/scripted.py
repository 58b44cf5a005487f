"""Stored live runs, written as a letter for each second."""

from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from monitor.model.config import Config
from monitor.model.events import Owner, OwnerDeclared, PlannedSilence, Port, Producer
from monitor.model.inputs import Gap
from monitor.runtime.lookups import Lookups
from monitor.runtime.loop import Loop
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from monitor.store.format import LOCK, Anchor, Mode, Origin
from monitor.store.writer import RunWriter

RATE = 8000
MUSIC_S = 60
# Music, silence, an overload, one sample over full scale, and a dead left channel.
SOUNDS = {
    "m": lambda music: music,
    "s": np.zeros_like,
    "o": lambda music: np.clip(music * 40, -1, 1),
    "p": lambda music: np.vstack([music[1:], np.float32([[1.4, 1.4]])]),
    "l": lambda music: music * np.float32([0, 1]),
}
# With music: the controller is unplugged, a takeover, the AI's return, and the venue closing
# for 100 s. `g` is a gap.
EVENTS = {
    "u": lambda t: Port(t=t, port="controller", connected=False),
    "h": lambda t: OwnerDeclared(t=t, owner=Owner.HUMAN),
    "a": lambda t: OwnerDeclared(t=t, owner=Owner.AI),
    "c": lambda t: PlannedSilence(100, t=t, source="hours", producer=Producer.HOURS),
}


@cache
def music():
    return (
        SimulatedSet(Scenario(rate=RATE, incidents=False)).render(0, MUSIC_S * RATE)[:, :2].copy()
    )


def live_run(
    runs,
    began,
    script,
    ending="finished",
    carry=None,
    limiter="unknown",
    record=False,
    mode=Mode.LIVE,
    **more,
):
    tables = more | {
        "taps": {"master": {"channels": [1, 2], "limiter": limiter}},
        "midi": [{"port": "controller", "role": "human"}],
        "ownership": {"initial": "ai"},
        "storage": {"dir": str(runs), "min_free_gb": 0},
    }
    config = msgspec.convert(tables, Config)
    loop, writer = (
        Loop(Lookups(config, Path())),
        RunWriter(config, RATE, Origin(mode), record=record),
    )
    loop.begin(writer, carry)
    writer.backlog.add_anchor(Anchor(0, 0, began.timestamp(), began.utcoffset().seconds))
    loop.apply(Port(port="controller", connected=True))
    writer.journal.commit()
    for t, letter in enumerate(script):
        if letter in EVENTS:
            loop.apply(EVENTS[letter](t))
        second = music()[t % MUSIC_S * RATE :][:RATE]
        loop.take(Gap(RATE) if letter == "g" else SOUNDS.get(letter, SOUNDS["m"])(second))
        writer.keep_up()
    if ending == "finished":
        loop.finish()
    writer.keep_up(last=True)
    if ending == "killed":
        writer.journal.commit()
        writer.journal.close()
    else:
        writer.end(None if ending == "finished" else ending)
    (writer.folder / LOCK).write_text(began.isoformat())
    return loop
