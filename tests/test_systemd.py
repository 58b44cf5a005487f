"""The units under systemd's own checks, and the real daemon against a notification socket."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress

import msgspec
import numpy as np
import psutil
import pytest

from drivers.systemd import SystemdNotifier
from monitor.report.result import load_result
from monitor.runtime.daemon import LAST_WRITE_S
from tests import needs
from tests.daemon import START_S, Daemon, result_of, setwatch
from tests.rig import Rig, wait_until
from tests.sets import scored

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")

UNITS = needs.ROOT / "systemd"
# Each unit's manager, and the most exposure that it may have, in tenths.
MANAGERS = {"setwatch@.service": ("--system", 22), "setwatch.service": ("--user", 68)}
BREAKS_AUDIO = {"MemoryDenyWriteExecute", "PrivateDevices", "PrivateIPC", "RestrictRealtime"}
# Python runs a signal handler on the loop's thread, so this holds up the loop and nothing else.
STALL_ON_SIGUSR1 = """
import os, signal, time

def stall(*_):
    while os.path.exists(os.environ["STALL_FILE"]):
        time.sleep(0.01)

signal.signal(signal.SIGUSR1, stall)
"""


class Manager:
    """Listens as systemd does. `heard` holds (the sender's pid, one assignment)."""

    def __init__(self, link, address):
        self.env = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"}
        self.heard = []
        self._link = link

    def count(self, assignment):
        return sum(line == assignment for _, line in self.heard)

    def wait_for(self, assignment, times=1, seconds=20):
        wait_until(lambda: self.count(assignment) >= times, f"{assignment} x{times}", seconds)

    def said(self, *names):
        return [line for _, line in self.heard if line.startswith(names)]

    def listen(self):
        while True:
            message, ancillary, *_ = self._link.recvmsg(4096, socket.CMSG_SPACE(12))
            if not message:
                return
            pid = int.from_bytes(ancillary[0][2][:4], sys.byteorder)
            self.heard += [(pid, line) for line in message.decode().splitlines()]


@contextmanager
def manager_at(abstract):
    with (
        tempfile.TemporaryDirectory() as folder,  # short enough for a socket's path
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link,
    ):
        link.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
        link.bind("\0" * abstract + f"{folder}/notify")
        manager = Manager(link, "@" * abstract + f"{folder}/notify")
        listener = threading.Thread(target=manager.listen, daemon=True)
        listener.start()
        try:
            yield manager
        finally:
            link.shutdown(socket.SHUT_RD)
            listener.join()


def settings_of(unit):
    return dict(re.findall(r"^(\w+)=(.*)", (UNITS / unit).read_text(), re.MULTILINE))


def allowed_calls(unit):
    listing = subprocess.check_output(
        [needs.program("systemd-analyze"), "syscall-filter"], text=True
    )
    groups = dict(re.findall(r"^(@\S+)\n((?: .*\n)+)", listing, re.MULTILINE))

    def calls(name):
        members = re.findall(r"^ +([^#\s]+)$", groups.get(name, ""), re.MULTILINE)
        return set().union(*map(calls, members)) if name in groups else {name}

    allowed = set()
    for line in re.findall(r"^SystemCallFilter=(.*)", (UNITS / unit).read_text(), re.MULTILINE):
        named = set().union(*map(calls, line.removeprefix("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    return allowed


@pytest.mark.parametrize("unit", MANAGERS)
def test_the_unit_passes_systemd_analyze(unit, tmp_path):
    scope, exposure = MANAGERS[unit]
    for check in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", f"--threshold={exposure}"],
    ):
        command = [needs.program("systemd-analyze"), scope, *check, UNITS / unit]
        subprocess.run(command, env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}, check=True)


@pytest.mark.parametrize("unit", MANAGERS)
def test_the_unit_lets_audio_through_and_the_run_finish(unit):
    settings = settings_of(unit)
    assert not BREAKS_AUDIO & settings.keys()
    assert (settings["Type"], settings["NotifyAccess"]) == ("notify", "main")
    assert (settings["Restart"], settings["StartLimitIntervalSec"]) == ("always", "0")
    assert settings["KillMode"] == "mixed"
    assert int(settings["TimeoutStopSec"]) > 2 * LAST_WRITE_S


def test_a_bad_config_exits_as_the_units_expect_and_is_never_ready(tmp_path):
    (tmp_path / "booth.toml").write_text("[silence]\nhold = 3\n")
    [status] = {int(settings_of(unit)["RestartPreventExitStatus"]) for unit in MANAGERS}
    with manager_at(abstract=False) as manager:
        setwatch("run", "-c", tmp_path / "booth.toml", status=status, env=os.environ | manager.env)
    assert not manager.heard


def test_a_reload_outside_the_run_and_another_process_s_watchdog_are_not_told(monkeypatch):
    with manager_at(abstract=False) as manager:
        for name, value in (manager.env | {"WATCHDOG_PID": "1"}).items():
            monkeypatch.setenv(name, value)
        notifier = SystemdNotifier()
        reload = notifier.reloading()(lambda: None)
        for step in (reload, notifier.ready, notifier.feed_watchdog, notifier.stopping, reload):
            step()
    assert [line for _, line in manager.heard] == ["READY=1", "STOPPING=1"]


@pytest.mark.parametrize("unit", MANAGERS)
def test_the_units_reload_command_fails_with_the_cause_of_a_refusal(unit, tmp_path, monkeypatch):
    answer = tmp_path / "reload"
    monkeypatch.setenv("SETWATCH_RELOAD_FILE", str(answer))
    line = settings_of(unit)["ExecReload"].replace("$$", "$")
    command = shlex.split(line.replace("${SETWATCH_RELOAD_FILE}", str(answer)))
    notifier = SystemdNotifier()
    with suppress(ValueError), notifier.reloading():
        raise ValueError("hold_s is no number")
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "hold_s is no number" in refused.stdout
    with notifier.reloading():
        pass
    subprocess.run(command, check=True)


@pytest.mark.live
def test_the_watchdog_is_fed_with_no_device_and_not_while_the_loop_is_stuck(tmp_path):
    stall = tmp_path / "stall"
    (tmp_path / "sitecustomize.py").write_text(STALL_ON_SIGUSR1)
    config = {"audio": {"device": "not plugged in"}}
    with Rig(), manager_at(abstract=False) as manager:
        env = manager.env | {"PYTHONPATH": str(tmp_path), "STALL_FILE": str(stall)}
        with Daemon(tmp_path, config, env=env) as daemon:
            manager.wait_for("READY=1", seconds=START_S)
            daemon.wait_for("state", lambda state: state["alerts"])
            assert daemon.metric("setwatch_alert_active", kind="audio_lost") == 1
            wait_until(
                lambda: any("not plugged in" in line.get("cause", "") for line in daemon.log()),
                "the cause to be logged",
            )
            manager.wait_for("WATCHDOG=1", manager.count("WATCHDOG=1") + 3)

            def stuck():
                """Unfed for twice the watchdog's time, while the other threads answer."""
                before = daemon.state()["seq"], manager.count("WATCHDOG=1")
                time.sleep(0.8)
                return before == (daemon.state()["seq"], manager.count("WATCHDOG=1"))

            stall.touch()
            daemon.process.send_signal(signal.SIGUSR1)
            wait_until(stuck, "the watchdog to go unfed")
            fed = manager.count("WATCHDOG=1")
            stall.unlink()
            manager.wait_for("WATCHDOG=1", fed + 1)
            daemon.stop()
    assert manager.heard[0][1] == "READY=1"
    assert manager.heard[-1][1] == "STOPPING=1"
    assert {pid for pid, _ in manager.heard} == {daemon.process.pid}


class TracedDaemon(Daemon):
    """Notes each socket, and each system call that a unit would refuse, in all its processes."""

    def start(self):
        unremarkable = set.intersection(*map(allowed_calls, MANAGERS)) - {"socket"}
        others = "trace=!" + ",".join(f"?{name}" for name in unremarkable)
        strace = [needs.program("strace"), "-D", "-f", "--seccomp-bpf", "-e", others]
        self._command = [*strace, "-o", self.folder / "trace", *self._command]
        super().start()

    def check_trace(self):
        trace = (self.folder / "trace").read_text()
        calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
        assert calls - {"fchown"} == {"socket"}  # SQLite calls fchown only when it runs as root
        for unit in MANAGERS:
            families = settings_of(unit)["RestrictAddressFamilies"].split()
            assert set(re.findall(r"socket\((\w+)", trace)) <= set(families)


@pytest.mark.live
def test_sighup_changes_thresholds_with_no_gap_and_a_bad_config_changes_nothing(tmp_path):
    """As the fullest run here, it also shows that the units' filters let the daemon through."""
    quiet = 0.03 * np.sin(np.arange(48_000) * np.pi / 24)  # -33 LUFS
    command_env = tmp_path / "command.env"
    config = {
        "audio": {"device": "booth"},
        "taps": {"master": {"channels": [1]}},
        "storage": {"record": True},
        "notify": {"command": ["sh", "-c", f"env > {command_env}"]},
    }
    with Rig() as rig, manager_at(abstract=True) as manager:
        player = rig.player("booth", quiet)
        with TracedDaemon(tmp_path, config, env=manager.env) as daemon:
            before = daemon.wait_for("state", lambda state: state["audio_frames"] > 24_000)
            children = psutil.Process(daemon.process.pid).children()
            assert children
            assert not any(manager.env.keys() & child.environ().keys() for child in children)
            graph_changes = player.graph_changes

            daemon.configure({"silence": {"below_lufs": -20, "hold_s": 0.5}})
            daemon.process.send_signal(signal.SIGHUP)
            raised = daemon.wait_for("alert", kind="silence", active=True)
            wait_until(lambda: command_env.exists() and command_env.read_text(), "the command")
            assert "NOTIFY_SOCKET" not in command_env.read_text()

            daemon.configure({"silence": {"below_lufs": -60, "hold_s": "soon"}})
            daemon.process.send_signal(signal.SIGHUP)
            manager.wait_for("READY=1", 3)
            refused_at = daemon.state()["t"]
            after = daemon.wait_for("state", lambda state: state["t"] > refused_at + 0.5)
            assert [alert["kind"] for alert in after["alerts"]] == ["silence"]
            assert after["missing_frames"] == before["missing_frames"]
            assert player.graph_changes == graph_changes
            daemon.stop()

    daemon.check_trace()
    cycle = ["RELOADING=1", "READY=1"]
    assert manager.said("RE", "STOP") == ["READY=1", *cycle, *cycle, "STOPPING=1"]
    assert ["refused" in line for line in manager.said("STATUS")] == [False, True]
    assert any("hold_s" in line.get("cause", "") for line in daemon.log())
    [run] = daemon.runs()
    live = msgspec.to_builtins(load_result(run))
    [reloaded_s] = live["run"]["reloads_s"]
    assert before["t"] - 0.25 < reloaded_s < raised["t"]
    [change] = live["metrics"]["silence"]["thresholds"]["changes"]
    assert (change["t"], change["thresholds"]["below_lufs"]) == (reloaded_s, -20)
    assert scored(result_of("replay", run, "--block-frames", 777)) == scored(live)
