import itertools
import json
import signal
import sys
from datetime import datetime

import psutil
import pytest
import tomli_w

from monitor.cli.options import load_live_config
from monitor.model.alerts import Alert, AlertKind, PlannedWindow
from monitor.model.config import Config, NotifyConfig
from monitor.model.errors import InputError
from monitor.outputs.notify import delivery
from monitor.outputs.notify.delivery import Service, send_test
from monitor.outputs.notify.notifier import Notifier
from monitor.outputs.notify.policy import Notice, NoticeKind, Notification, compose
from tests.daemon import Daemon
from tests.outputs.receiver import SECRET, Webhook
from tests.outputs.threaded_daemon import ThreadedDaemon
from tests.rig import wait_until

pytestmark = pytest.mark.live

FALLBACK = """
import json, os, pathlib, sys, time
with open("calls", "a") as calls:
    print(json.dumps(dict(os.environ, pid=os.getpid(), argv=sys.argv[1:])), file=calls)
while os.environ["SETWATCH_EVENT"] != "recovery" and not pathlib.Path("stop").exists():
    time.sleep(0.02)
"""


def calls(folder):
    file = folder / "calls"
    return list(map(json.loads, file.read_text().split("\n")[:-1])) if file.exists() else []


def test_the_daemon_calls_for_help_past_dead_receivers_and_keeps_their_urls_secret(tmp_path):
    with Webhook() as good, Webhook(stalled=True) as dead, Webhook(itertools.repeat(500)) as bad:
        notify = {"name": "Bar", "urls": [dead.url, bad.url, good.url], "retries": 1}
        notify["command"] = ["true", SECRET]
        tables = {"notify": notify, "silence": {"below_lufs": -10, "hold_s": 0.5}}
        with Daemon(tmp_path, tables, command=["demo"]) as daemon:
            assert good.wait_for("Bar: Silence on master")["type"] == "failure"
            failures = "setwatch_notification_failures_total"
            wait_until(lambda: daemon.metric(failures, receiver="url 2"), "a counted failure")
            assert daemon.metric("setwatch_notification_retries_total", receiver="url 2") >= 1
            assert daemon.metric(failures, receiver="url 3") == 0

            daemon.configure({"notify": {"urls": [good.url, f"nonsense://{SECRET}"]}})
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: "url 2 is not one" in daemon.log_file.read_text(), "a refusal")
            daemon.configure({"notify": notify, "silence": {"below_lufs": -60}})
            daemon.process.send_signal(signal.SIGHUP)
            assert "It lasted" in good.wait_for("Silence on master is over")["message"]
            daemon.stop()

    failure = next(line for line in daemon.log() if line["event"] == "a notification failed")
    assert (failure["receiver"], failure["tries"]) == ("url 2", 2)
    kept = [daemon.log_file, *(path for path in daemon.runs()[0].rglob("*") if path.is_file())]
    assert len(kept) > 1
    assert not [path for path in kept if SECRET.encode() in path.read_bytes()]


def test_fallback_music_starts_once_while_reminders_go_on(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "systemd"))
    argv = [sys.executable, "-c", FALLBACK, "$(no shell)"]
    with Webhook() as hook:
        notify = {"urls": [hook.url], "remind_s": 1, "command_dir": str(tmp_path)}
        notify |= {"command": argv, "recovery_command": argv}
        with ThreadedDaemon(gain=0, notify=notify) as running:
            try:
                [call] = wait_until(lambda: calls(tmp_path), "the command")
                assert (call["SETWATCH_KIND"], call["SETWATCH_TAP"]) == ("silence", "master")
                assert call["argv"] == ["$(no shell)"]
                assert "NOTIFY_SOCKET" not in call
                assert psutil.Process(call["pid"]).net_connections("all") == []

                running.reload()
                running.roll_over()
                hook.wait_for(", still")
                running.gain = 0.25
                hook.wait_for("is over")
                wait_until(lambda: len(calls(tmp_path)) > 1, "the recovery command")
            finally:
                (tmp_path / "stop").touch()
            wait_until(lambda: not psutil.pid_exists(call["pid"]), "the command to be reaped")
    assert [call["SETWATCH_EVENT"] for call in calls(tmp_path)] == ["alert", "recovery"]
    assert [body["type"] for body in hook.received].count("failure") == 1


@pytest.mark.parametrize("survives", [True, False])
def test_a_fallback_whose_id_was_never_stored_plays_once(tmp_path, survives):
    command = sys.executable, "-c", FALLBACK
    config = Config(notify=NotifyConfig(command=command, command_dir=str(tmp_path)))
    silence, stored = Alert(kind=AlertKind.SILENCE, start_s=0, raised_s=3), []

    def starts():
        calls = tmp_path / "calls"
        return calls.read_text().splitlines() if calls.exists() else []

    killed = Notifier(config, lambda _: stored.append(killed.carry()))
    try:
        killed.on_fact(silence)
        pid = json.loads(wait_until(starts, "the fallback")[0])["pid"]
        if not survives:  # which the next daemon cannot tell from one that never started
            psutil.Process(pid).kill()
            wait_until(lambda: not psutil.pid_exists(pid), "its end")
        before_its_start = next(carry for carry in stored if carry.running)
        assert before_its_start.running["command"].pid == 0
        notifier = Notifier(config)
        notifier.resume(before_its_start, whole=True)
        if survives:
            assert notifier.carry().running["command"].pid == pid
        else:
            wait_until(lambda: notifier.on_fact(silence) or len(starts()) == 2, "a second start")
    finally:
        (tmp_path / "stop").touch()


def test_a_closed_booth_is_planned_silence_and_pages_only_once_it_opens():
    closed = {"daily": "closed"}
    with (
        Webhook() as hook,
        ThreadedDaemon(gain=0, notify={"urls": [hook.url]}, hours=closed) as running,
    ):
        wait_until(lambda: running.state()["t"] > 1, "a second of silence")
        running.gain = None
        [alert] = wait_until(lambda: running.state()["alerts"], "an alert")
        assert alert["kind"] == "audio_lost"
        window = next(fact for fact in running.stored_facts() if isinstance(fact, PlannedWindow))
        assert (window.start_s, window.source) == (0, "hours")
        assert running.metric("setwatch_silent_seconds_total") == 0
        assert running.metric("setwatch_venue_open") == 0
        assert hook.attempts == 0

        running.reload(hours={})
        hook.wait_for("Audio lost")
        assert running.metric("setwatch_venue_open") == 1
        wait_until(lambda: running.metric("setwatch_planned_silence") == 0, "the plan to end")


def test_a_send_is_retried_in_order_and_a_full_queue_drops_its_oldest(monkeypatch):
    monkeypatch.setattr(delivery, "RETRY_WAITS_S", [60])
    monkeypatch.setattr(delivery, "MAX_WAITING", 2)
    with Webhook([503]) as hook:
        counts = delivery.Counts()
        sender = delivery.DeliveryQueue(Service(hook.url, 1), counts)
        sender.retries = 1
        sender.send(Notification(NoticeKind.ALERT, "first", "."))
        wait_until(lambda: sender.failing, "a failure")
        for title in "dropped", "second", "third":
            sender.send(Notification(NoticeKind.ALERT, title, "."))
        sender.close()
        sender.join(20)
    assert hook.titles == ["first", "second", "third"]
    assert (counts.dropped, counts.retried.total(), counts.failed.total()) == (1, 1, 0)


def test_a_port_name_is_neither_markup_nor_a_mention():
    port = "@everyone <!channel> [a](b) *c*\r\nBcc: d"
    alert = Alert(kind=AlertKind.MIDI_LOST, port=port, start_s=0, raised_s=0)
    with Webhook() as hook:
        message = compose(Notice(NoticeKind.ALERT, alert, 0), NotifyConfig(), datetime.now())
        Service(hook.url, 1).deliver(message)
    [body] = hook.received
    assert "everyone" in body["title"]
    assert not set("@<[*\r") & set(body["title"] + body["message"])
    assert "\n" not in body["title"]


def test_the_test_message_says_who_took_it_and_does_not_leave_music_playing(monkeypatch):
    monkeypatch.setattr(delivery, "STARTED_S", 0.5)
    with Webhook() as good, Webhook([401]) as bad:
        notify = NotifyConfig(
            urls=(good.url, bad.url), command=("sleep", "600"), recovery_command=("false",)
        )
        results = dict(send_test(Config(notify=notify)))
    assert results == {"url 1": True, "url 2": False, "command": True, "recovery_command": False}
    assert "a test" in good.titles[0]
    assert "sleep" not in [child.name() for child in psutil.Process().children()]


@pytest.mark.parametrize(
    ("notify", "names"),
    [
        ({"urls": ["json://127.0.0.1:1", f"tgram://{SECRET}"]}, "url 2"),
        ({"urls": [f"json://[{SECRET}"]}, "url 1"),
        ({"urls": [SECRET]}, "url 1"),
        ({"urls": f"json://{SECRET}"}, "notify.urls"),
        ({"command": [f"play --key {SECRET}"]}, "notify.command"),
    ],
)
def test_a_bad_receiver_is_named_by_its_place_alone(tmp_path, notify, names, caplog):
    file = tmp_path / "booth.toml"
    file.write_text(tomli_w.dumps({"notify": notify}))
    with pytest.raises(InputError, match=names) as refusal:
        load_live_config(file)
    assert SECRET not in str(refusal.value) + caplog.text
