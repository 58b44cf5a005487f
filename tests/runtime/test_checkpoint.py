"""What a checkpoint carries, through the real engine."""

import json
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.engine import Engine
from monitor.model.alerts import Alert
from monitor.model.config import Config, Labels
from monitor.model.documents import convert
from monitor.model.events import Heartbeat, Owner, OwnerDeclared, PlannedSilence, Port
from monitor.model.inputs import Gap, Start
from monitor.outputs.notify.delivery import RunningProgram
from monitor.outputs.notify.notifier import Notifier
from monitor.outputs.state import state_of
from monitor.runtime import checkpoint
from monitor.runtime.checkpoint import Checkpoint, carry_after, find_checkpoint, write_checkpoint
from monitor.store.booth import BoothIdentity
from monitor.store.format import Mode
from tests.media import RATE, music
from tests.outputs.receiver import Webhook
from tests.outputs.test_page_state import HEALTH
from tests.rig import wait_until

TABLES = {
    "audio": {"device": "card"},
    "taps": {"master": {"channels": [1, 2]}},
    "midi": [{"port": "hands", "role": "human"}],
    "ownership": {"initial": "ai"},
}
CONFIG = convert(TABLES, Config)
BOOTH = BoothIdentity.of(CONFIG, Mode.LIVE)
UNIX = 1e9
MUSIC = music(3) / 4


def silence(seconds):
    return np.zeros((seconds * RATE, 2), np.float32)


def play(*steps, carry=None):
    engine, facts = Engine(CONFIG, RATE), []
    for step in Start(carry), *steps:
        facts += engine.feed(step) if isinstance(step, np.ndarray) else engine.apply(step)
    return engine, [fact for fact in facts if isinstance(fact, Alert)]


def saved(engine, **fields):
    with closing(Notifier(CONFIG)) as notifier:
        made = Checkpoint(
            booth=BOOTH,
            labels=Labels(),
            stopped=False,
            unix=UNIX,
            carry=engine.carry_now(),
            notifier=notifier.carry(),
        )
    return replace(made, **fields)


def restart(engine, down_s, *steps):
    return play(*steps, carry=carry_after(saved(engine), CONFIG, UNIX + down_s))


@pytest.mark.parametrize(
    ("fault", "goes_on", "cure"),
    [
        (silence(4), silence(1), MUSIC),
        (Gap(4 * RATE), Gap(RATE), MUSIC),
        (Port("hands", False, t=3), MUSIC[:RATE], Port("hands", True, t=1)),
    ],
)
def test_an_alert_goes_on_from_its_own_start_until_the_fault_is_seen_to_end(fault, goes_on, cure):
    before, [raised] = play(MUSIC, fault)
    _, [carried, ended] = restart(before, 100, goes_on, cure)
    assert carried == raised.carried(before.now).carried(100) and carried.raised_s < 0
    assert (ended.start_s, ended.owner) == (carried.start_s, Owner.AI)
    assert ended.end_s == pytest.approx(1, abs=0.1)


def test_time_that_nobody_watched_raises_nothing():
    before, _ = play(MUSIC, Heartbeat(t=3), silence(2))
    after, alerts = restart(before, 600, silence(2), Heartbeat(t=2), MUSIC)
    assert alerts == [] and after.snapshot().control.owner is Owner.AI


def test_planned_silence_runs_on_by_the_clock_and_a_declared_human_stays():
    before, _ = play(OwnerDeclared(Owner.HUMAN), PlannedSilence(64), silence(4))
    after, alerts = restart(before, 55, silence(7))
    assert alerts == [] and after.snapshot().control.owner is Owner.HUMAN
    [alert] = restart(before, 55, silence(9))[1]
    assert alert.start_s == pytest.approx(5)


def test_what_is_stale_or_another_set_is_not_carried():
    made, labelled = saved(play()[0]), replace(CONFIG, labels=Labels(system="a"))
    assert carry_after(replace(made, stopped=True), CONFIG, UNIX + checkpoint.RESUME_WITHIN_S)
    assert not carry_after(made, CONFIG, UNIX + checkpoint.RESUME_WITHIN_S + 1)
    assert not carry_after(made, CONFIG, UNIX - 3600)
    assert not carry_after(made, labelled, UNIX)
    assert carry_after(replace(made, labels=labelled.labels), labelled, UNIX)
    assert not carry_after(replace(made, labels=labelled.labels, stopped=True), labelled, UNIX)


def test_only_a_whole_checkpoint_of_this_version_and_booth_is_found(tmp_path):
    (folder := tmp_path / "run").mkdir()
    write_checkpoint(folder, made := saved(play(MUSIC, silence(4))[0]))
    path, found = find_checkpoint(tmp_path, BOOTH)
    assert found == made
    assert find_checkpoint(tmp_path, replace(BOOTH, source="a new card"))
    assert not find_checkpoint(tmp_path, replace(BOOTH, source="next door", listen="127.0.0.1:1"))
    assert not find_checkpoint(tmp_path, replace(BOOTH, mode=Mode.DEMO))
    whole = path.read_bytes()
    later = json.dumps(json.loads(whole) | {"version": 2}).encode()
    altered = whole.replace(b'"muted_s":0', b'"muted_s":9')
    for damaged in b"", whole[:200], bytes(500), b"[" * 99_999, b"\xff", later, altered:
        path.write_bytes(damaged)
        assert not find_checkpoint(tmp_path, BOOTH)


@pytest.mark.parametrize(("unit", "starts"), [("the same", 0), ("restarted", 1)])
def test_a_fallback_that_has_ended_starts_again_only_if_it_ended_with_the_daemon(
    tmp_path, monkeypatch, unit, starts
):
    monkeypatch.setenv("INVOCATION_ID", "the same")
    monkeypatch.setattr("monitor.outputs.notify.notifier.FIRST_LOOK_S", 0)
    engine, [alert] = play(MUSIC, silence(4))
    with subprocess.Popen(["true"]) as process, closing(Notifier(CONFIG)) as first:
        first.on_fact(alert)
        first.acknowledge(None)
        carry = replace(first.carry(), running={"command": RunningProgram.of(process.pid)})
    monkeypatch.setenv("INVOCATION_ID", unit)
    notify = {"command": ["touch", str(tmp_path / "started")]}
    with closing(Notifier(convert(TABLES | {"notify": notify}, Config))) as second:
        second.resume(carry, whole=True)
        second.on_state(state_of("next", RATE, engine.snapshot(), HEALTH))
    assert len(list(tmp_path.iterdir())) == starts


def test_a_message_that_had_not_got_through_is_sent_by_the_next_daemon():
    engine, [alert] = play(MUSIC, silence(4))
    with Webhook(statuses=[500, 500]) as hook:
        config = convert(TABLES | {"notify": {"urls": [hook.url]}}, Config)
        with closing(Notifier(config)) as first:
            first.on_fact(alert)
            wait_until(lambda: first.counts.retried.total() and first.carry().unsent["url 1"], "it")
            carry = replace(first.carry(), unix=time.time())
        with closing(Notifier(config)) as second:
            second.resume(carry, whole=True)
            second.on_state(state_of("next", RATE, engine.snapshot(), HEALTH))
        assert [title.endswith("Silence on master") for title in hook.titles] == [True]
