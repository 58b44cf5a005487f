"""No input ends the daemon, and no failure reads as all clear."""

import json
import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from datetime import datetime, timedelta

import msgspec
import numpy as np
import pytest
import soundfile
from structlog.testing import capture_logs
from typer.testing import CliRunner

from monitor.alerts.audio import AudioAlerts
from monitor.alerts.plans import Plans
from monitor.cli.main import app
from monitor.engine import Engine
from monitor.meter.meter import Meter
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config, HoursConfig
from monitor.model.documents import convert
from monitor.model.errors import InputError, RunError
from monitor.model.events import DAY_S, PlannedSilence, Producer, Track, Transport
from monitor.model.inputs import Gap, LookupMissed, Reload, Start
from monitor.model.taps import Tap
from monitor.outputs.notify import notifier
from monitor.outputs.publisher import FactLogger
from monitor.ownership.watcher import OwnershipWatcher
from monitor.report.result import compute_result
from monitor.runtime import daemon
from monitor.runtime.replay import replay_files
from monitor.sources.source import SourceHealth
from monitor.store.folders import list_runs
from monitor.store.format import JOURNAL, Mode
from monitor.store.run import Run
from monitor.tracks.catalogue import Catalogue
from monitor.transitions.live import LiveState
from monitor.transitions.mix import Mix
from tests.daemon import free_port

RATE = 48_000
MASTER = {"master": {"channels": [1, 2]}}


class ScriptedSource:
    """A source that gives each step of a script, and a second of silence, per poll."""

    rate = RATE

    def __init__(self, steps, stop):
        self.health, self._steps, self._stop, self._t = SourceHealth(), iter(steps), stop, 0

    def poll(self):
        time.sleep(daemon.STATE_EVERY_S)
        if (step := next(self._steps, None)) is None:
            self._stop.set()
        else:
            step()
        self._t += 1
        return [np.zeros((RATE, 2), np.float32)]

    def drain(self):
        return []

    def time_at(self, _):
        return self._t

    def rebase(self):
        self._t = 0

    def close(self):
        pass


def watch(tmp_path, monkeypatch, script, **tables):
    monkeypatch.setattr(daemon.signal, "signal", lambda *_: None)
    monkeypatch.setattr(daemon.gc, "freeze", lambda: None)
    monkeypatch.setattr(daemon.sys, "setswitchinterval", lambda _: None)
    addresses = {key: f"tcp://127.0.0.1:{free_port()}" for key in ("publish", "events")}
    tables |= {"taps": MASTER, "zmq": addresses, "storage": {"dir": str(tmp_path / "runs")}}
    config = convert(tables | {"http": {"listen": f"127.0.0.1:{free_port()}"}}, Config)
    stop = threading.Event()
    with ExitStack() as held:
        running = daemon.Daemon(config, lambda: config, tmp_path, Mode.LIVE, held)
        running.watch(lambda: ScriptedSource(script(running), stop), stop)
    return list_runs(tmp_path / "runs")


def inputs(folder, kind):
    with Run(folder) as run:
        return [event for _, event in run.inputs() if isinstance(event, kind)]


def idle():
    pass


def test_closed_time_outlasts_a_rollover(tmp_path, monkeypatch):
    over = iter([False, True])
    monkeypatch.setattr(daemon.Daemon, "_day_is_over", lambda _: next(over, False))
    options = {"hours": {"daily": "closed"}, "silence": {"hold_s": 0.5}}
    runs = watch(tmp_path, monkeypatch, lambda _: [idle] * 6, **options)
    assert len(runs) == 2
    for folder in runs:
        with Run(folder) as run:
            assert compute_result(run).alerts == []


def test_closed_time_outlasts_a_reload_and_steps_of_the_clock(tmp_path, monkeypatch):
    real_time = time.time
    much_later = f"{datetime.now() + timedelta(days=3):%A}".lower()

    def step(seconds):
        return lambda: monkeypatch.setattr(daemon.time, "time", lambda: real_time() + seconds)

    def script(running):
        def reload():
            hours = HoursConfig(**{much_later: "12:00-13:00"})
            running.outputs.inbox.put(Reload(msgspec.structs.replace(running.config, hours=hours)))

        return [idle, reload, idle, step(600), idle, step(-600), idle, idle]

    options = {"hours": {"daily": "closed"}, "silence": {"hold_s": 0.5}}
    [folder] = watch(tmp_path, monkeypatch, script, **options)
    assert len(inputs(folder, Reload)) == 1
    lengths_s = [event.duration_s for event in inputs(folder, PlannedSilence)]
    reloaded = [seconds for seconds in lengths_s if 0 < seconds < 5 * DAY_S]
    assert max(reloaded) - min(reloaded) == pytest.approx(1200, abs=100)
    with Run(folder) as run:
        assert compute_result(run).alerts == []


def test_closing_time_does_not_come_early(tmp_path, monkeypatch):
    now = datetime.now()
    closes = (now + timedelta(seconds=65)).replace(second=0, microsecond=0)
    monkeypatch.setattr(daemon.time, "time", lambda: closes.timestamp() - 30)
    hours = {"daily": f"{now - timedelta(hours=1):%H:%M}-{closes:%H:%M}"}
    [folder] = watch(tmp_path, monkeypatch, lambda _: [], hours=hours)
    assert inputs(folder, PlannedSilence)[0].t == 30


def test_live_inputs_are_taken_as_in_a_replay(tmp_path, monkeypatch):
    (tmp_path / "a.json").write_text('{"bpm": 120, "first_beat_s": 0, "key": "Am"}')
    real = Catalogue.look_up

    def look_up(self, track, base):
        return Track(track.deck, key="\udce8") if track.title else real(self, track, base)

    monkeypatch.setattr(Catalogue, "look_up", look_up)

    def script(running):
        def send(**event):
            return lambda: running.outputs.inbox.submit(json.dumps(event).encode())

        yield send(type="track", deck="deck1", path="a.mp3", same_track=True, source="library")
        yield send(type="track", deck="deck2", title="not text", producer="lookup")
        answered = threading.Event()
        yield lambda: running._files.jobs.put(answered.set)
        yield lambda: answered.wait(60)

    [folder] = watch(tmp_path, monkeypatch, script)
    tracks = inputs(folder, Track)
    assert (tracks[0].source, tracks[0].producer) == ("library", None)
    assert [track.bpm for track in tracks if track.producer is Producer.LOOKUP] == [120]
    assert [miss.deck for miss in inputs(folder, LookupMissed)] == [Tap.DECK2]


def test_a_failure_after_start_up_is_one_that_systemd_restarts(tmp_path, monkeypatch):
    def fail():
        raise InputError("late")

    with pytest.raises(RunError, match="late"):
        watch(tmp_path, monkeypatch, lambda _: [fail])


def replay(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full((RATE, 2), 0.1), RATE)
    tables = {"storage": {"dir": str(tmp_path)}, "ownership": {"self_reported": True}}
    return replay_files(tmp_path / "a.wav", convert(tables, Config))


@pytest.mark.parametrize(
    ("part", "method", "lost", "kept"),
    [
        (Meter, "feed", "clipping", "human_takeover"),
        (AudioAlerts, "hear", "silence", "clipping"),
        (OwnershipWatcher, "advance", "human_takeover", "silence"),
        (Mix, "feed", "beat_error", "silence"),
    ],
)
def test_a_bug_in_one_part_is_an_alert(tmp_path, monkeypatch, part, method, lost, kept):
    monkeypatch.setattr(part, method, lambda *_: 1 / 0)
    result = replay(tmp_path)
    assert "ZeroDivisionError" in result.metrics[lost].reason
    assert result.metrics[lost].value is None
    assert "Zero" not in (result.metrics[kept].reason or "")
    assert AlertKind.ANALYSIS_FAILED in [alert.kind for alert in result.alerts]
    engine = Engine(convert({"taps": MASTER}, Config), RATE)
    engine.apply(Start())
    engine.feed(np.zeros((RATE, 2), np.float32))
    assert sum(engine.snapshot().mix.totals.failures.values()) == 1


@pytest.mark.parametrize(
    ("summary", "lost", "kept"),
    [
        ("mix_metrics", "beat_error", "silence"),
        ("silence_metric", "silence", "clipping"),
        ("clipping_metric", "clipping", "silence"),
        ("takeover_metric", "human_takeover", "silence"),
    ],
)
def test_a_bug_in_a_summary_spares_the_report(tmp_path, monkeypatch, summary, lost, kept):
    monkeypatch.setattr(f"monitor.report.result.{summary}", lambda *_: 1 / 0)
    metrics = (result := replay(tmp_path)).metrics
    assert metrics[lost].value is None
    assert "ZeroDivisionError" in metrics[lost].reason
    assert metrics[kept].value is not None
    for options in [], ["--html", str(tmp_path / "report.html")]:
        shown = CliRunner().invoke(app, ["report", str(tmp_path / result.run_id), *options])
        assert shown.exit_code == 0, shown.exception


def test_a_bug_in_the_live_state_is_logged_once(monkeypatch):
    monkeypatch.setattr(LiveState, "_deck", lambda *_: 1 / 0)
    engine, logger = Engine(convert({"taps": MASTER}, Config), RATE), FactLogger()
    with capture_logs() as lines:
        for _ in range(2):
            engine.feed(np.zeros((RATE, 2), np.float32))
            logger.on_state(engine.snapshot())
    assert [line["error"] for line in lines] == ["ZeroDivisionError: division by zero"]


def carry_of_a_deck_at(position_s, **stamp):
    engine = Engine(convert({"taps": MASTER}, Config), RATE)
    for event in Start(), Transport(Tap.DECK1, True, position_s, 1, **stamp), Gap(2 * RATE):
        engine.apply(event)
    engine.finish()
    return engine.carry


def test_a_playhead_is_not_carried_past_the_end_of_any_track():
    assert carry_of_a_deck_at(100).decks[0].position_s == 102
    assert carry_of_a_deck_at(86_399).decks == ()


@pytest.mark.parametrize(("producer", "carried"), [(None, 1), (Producer.TELEMETRY, 0)])
def test_only_telemetry_loses_its_playhead_by_falling_silent(producer, carried):
    stamp = {"source": "mixxx", "on_arrival": True, "producer": producer}
    assert len(carry_of_a_deck_at(100, **stamp).decks) == carried


def test_a_sender_named_hours_cannot_end_closed_time():
    plans = Plans()
    plans.add(PlannedSilence(60, source="hours", producer=Producer.HOURS), 0)
    plans.add(PlannedSilence(0, t=1, source="hours"), 1)
    assert plans.until_s(2) == 60


@pytest.mark.parametrize(
    ("version", "producers"),
    [(1, [Producer.TELEMETRY, Producer.LOOKUP, None, Producer.HOURS]), (2, [None] * 4)],
)
def test_only_format_1_knew_its_own_events_by_name(tmp_path, version, producers):
    folder = tmp_path / replay(tmp_path).run_id
    events = [
        Start(carry_of_a_deck_at(100)),
        Track(Tap.DECK1, source="library"),
        Track(Tap.DECK1, title="a sender's", source="mixxx"),
        PlannedSilence(1, source="hours"),
    ]
    bodies = [msgspec.json.encode(event).decode() for event in events]
    bodies[0] = bodies[0].replace('"playing"', '"source":"mixxx","on_arrival":true,"playing"')
    with closing(sqlite3.connect(folder / JOURNAL)) as journal, journal:
        journal.executescript(f"PRAGMA user_version = {version}; DELETE FROM inputs")
        rows = [(json.loads(body)["type"], body) for body in bodies]
        journal.executemany("INSERT INTO inputs (frame, type, body) VALUES (0, ?, ?)", rows)
    start, *rest = inputs(folder, object)
    assert [event.producer for event in (*start.carry.decks, *rest)] == producers


def test_a_run_that_was_stored_with_such_a_playhead_is_read(tmp_path):
    folder = tmp_path / replay(tmp_path).run_id
    body = msgspec.json.encode(Start(carry_of_a_deck_at(100))).decode().replace("102.0", "172800.5")
    with closing(sqlite3.connect(folder / JOURNAL)) as journal, journal:
        journal.execute("UPDATE inputs SET body = ? WHERE type = 'start'", [body])
    assert inputs(folder, Start)[0].carry.decks[0].position_s == 172_800.5


@pytest.mark.parametrize(("hours", "told"), [({}, 2), ({"daily": "closed"}, 1)])
def test_closing_time_is_not_told_as_the_end_of_a_silence(monkeypatch, hours, told):
    notices = []
    monkeypatch.setattr(notifier, "compose", lambda notice, *_: notices.append(notice))
    silence = Alert(kind=AlertKind.SILENCE, tap=Tap.MASTER, start_s=0, raised_s=3)
    with closing(notifier.Notifier(Config())) as sender:
        sender.on_fact(silence)
        sender.configure(convert({"hours": hours}, Config))
        sender.on_fact(silence.recovered(9))
    assert len(notices) == told
