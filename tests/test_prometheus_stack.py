"""The real daemon, scraped by real Prometheus with the shipped files, and real Alertmanager."""

import difflib
import json
import re
import subprocess
import threading
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from tests import manual, needs
from tests.daemon import Daemon, free_port
from tests.rig import Rig, wait_until

pytestmark = pytest.mark.live

CONFIGS = needs.ROOT / "configs" / "prometheus"
REFERENCE = Path(__file__).with_name("prometheus_series.txt")
TOKEN = "a-token-for-this-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BOOTH = {
    "audio": {"device": "booth"},
    "taps": {"master": {"channels": [1, 2]}},
    "midi": [{"port": "hands", "role": "human"}],
    "silence": {"hold_s": 1},
    "notify": {"command": ["true"]},
    "http": {"token": TOKEN},
}
GRAFANA_VARIABLES = {"$booth": "terrace", "$__rate_interval": "1m", "$__range": "5m"}
EMPTY_HERE = {
    "setwatch_last_transition_bass_overlap_seconds": "this booth has no deck taps",
    "setwatch_last_transition_loudness_change_lu": "no music comes before or after the blend",
}


@contextmanager
def webhook():
    """Its address, and the (path, alert) pairs that it has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend((self.path, alert) for alert in body["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", received
        server.shutdown()


@contextmanager
def serving(program, config, *options):
    address = f"127.0.0.1:{free_port()}"
    command = [needs.program(program), f"--config.file={config}", f"--web.listen-address={address}"]
    with subprocess.Popen([*command, *options]) as process:
        try:
            yield address
        finally:
            process.kill()


def alertmanager(folder, receiver):
    config = folder / "alertmanager.yml"
    config.write_text((CONFIGS / config.name).read_text().replace("127.0.0.1:5001", receiver))
    options = f"--storage.path={folder / 'silences'}", "--cluster.listen-address="
    return serving("prometheus-alertmanager", config, *options)


def prometheus(folder, booth, manager):
    """The shipped config, scraping faster, with its example of a remote booth as the one job."""
    text = (CONFIGS / "prometheus.yml").read_text()
    above, job, rest = text.partition("  # - job_name")
    settings = yaml.safe_load(above + (job + rest).replace("  # ", "  "))
    remote = settings["scrape_configs"][-1]
    remote["static_configs"] = [remote["static_configs"][0] | {"targets": [booth]}]
    (folder / remote["authorization"]["credentials_file"]).write_text(TOKEN + "\n")
    settings["scrape_configs"] = [remote]
    settings["global"] = dict.fromkeys(settings["global"], "250ms")
    settings["rule_files"] = [str(CONFIGS / name) for name in settings["rule_files"]]
    settings["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [manager]}]
    config = folder / "prometheus.yml"
    config.write_text(yaml.safe_dump(settings))
    return serving("prometheus", config, f"--storage.tsdb.path={folder / 'tsdb'}")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """A booth under the AI, with two tracks in a blend."""
    folder = tmp_path_factory.mktemp("stack")
    with ExitStack() as held:
        rig = held.enter_context(Rig())
        daemon = Daemon(folder, BOOTH)
        receiver, received = held.enter_context(webhook())
        manager = held.enter_context(alertmanager(folder, receiver))
        server = held.enter_context(prometheus(folder, daemon.config["http"]["listen"], manager))

        def ask(path, **query):
            url = f"http://{server}/api/v1/{path}?{urlencode(query)}"
            with urllib.request.urlopen(url, timeout=20) as response:
                return json.load(response)["data"]

        def scraped():
            with suppress(OSError):
                return ask("query", query='setwatch_owner{owner="ai"} == 1')["result"]

        music = SimulatedSet(Scenario(incidents=False)).render(0, 4 * 48_000)[:, :2]
        player = rig.player("booth", music, midi=["hands"])
        held.enter_context(daemon)
        now = daemon.wait_for("state", lambda state: state["control"]["watched"])["unix"]
        daemon.push({"type": "owner", "owner": "ai"})
        for deck in ("deck1", "deck2"):
            daemon.push({"type": "track", "deck": deck, "bpm": 128, "first_beat_s": 0, "at": now})
            playhead = {"playing": True, "position_s": 0, "rate": 1, "at": now}
            daemon.push({"type": "transport", "deck": deck} | playhead)
        daemon.push({"type": "transition", "phase": "start", "from": "deck1", "to": "deck2"})
        wait_until(scraped, "the first scrape", seconds=60, step=0.2)
        yield SimpleNamespace(daemon=daemon, player=player, received=received, ask=ask)
        daemon.stop()


def series_in(text):
    """One line for each family: its name, type and labels."""
    kinds = re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE)
    families = text_string_to_metric_families(text)
    for (name, kind), family in zip(kinds, families, strict=True):
        labels = {label for sample in family.samples for label in sample.labels} - {"le"}
        yield " ".join([name, kind, *sorted(labels)])


def test_the_series_are_those_of_the_reference_list(stack):
    stack.daemon.wait_for("state", lambda state: state["taps"]["master"]["lra_lu"] is not None)
    text = stack.daemon.request("/metrics", headers=BEARER)[1].decode()
    subprocess.run([needs.program("promtool"), "check", "metrics"], input=text.encode(), check=True)
    expected, found = REFERENCE.read_text().splitlines(), sorted(series_in(text))
    changes = "\n".join(difflib.unified_diff(expected, found, n=0, lineterm=""))
    assert not changes, f"the names are public: change {REFERENCE.name} and the manual\n{changes}"


def test_the_manual_names_every_series_and_the_shipped_files_use_no_other():
    names = {line.split()[0] for line in REFERENCE.read_text().splitlines()}
    page = (needs.ROOT / "docs" / "prometheus.md").read_text().partition("## Series")[2]
    rows = re.findall(r"^\|.*\| (`.*) \|$", page, re.MULTILINE)
    assert {f"setwatch_{name}" for name in re.findall(r"`(\w+)", " ".join(rows))} == names
    for file in ("rules.yml", "grafana-dashboard.json"):
        used = re.findall(r"setwatch_\w+", (CONFIGS / file).read_text())
        assert {name.removesuffix("_bucket") for name in used} <= names


@pytest.mark.parametrize("program", ["prometheus", "prometheus-alertmanager"])
def test_the_manuals_commands_start_the_servers(program, tmp_path, monkeypatch):
    [(config, _address, *options)] = manual.commands("prometheus.md", program)
    options = [option.replace("/tmp/", f"{tmp_path}/") for option in options]
    monkeypatch.chdir(needs.ROOT)
    with serving(program, config.removeprefix("--config.file="), *options) as address:

        def ready():
            with suppress(OSError), urllib.request.urlopen(f"http://{address}/-/ready", timeout=5):
                return True

        wait_until(ready, program, seconds=60, step=0.2)


def test_a_silence_reaches_the_receiver_and_the_dashboard_shows_the_night(stack):
    def silences():
        return [each for each in stack.received if each[1]["labels"].get("kind") == "silence"]

    wait_until(
        lambda: stack.ask("query", query="setwatch_beat_offset_seconds")["result"], "a blend"
    )
    assert not silences()
    stack.daemon.push({"type": "transition", "phase": "end", "from": "deck1", "to": "deck2"})
    stack.player.pause()
    [(path, alert)] = wait_until(silences, "a notification", seconds=60)
    assert path == "/on-duty"
    assert (alert["status"], alert["labels"]["alertname"]) == ("firing", "SetwatchSilence")
    assert alert["annotations"]["summary"] == "terrace: silence"
    rules = [rule for group in stack.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}

    dashboard = json.loads((CONFIGS / "grafana-dashboard.json").read_text())
    selector = re.fullmatch(
        r"label_values\((.*), booth\)", dashboard["templating"]["list"][1]["query"]
    )
    assert stack.ask("label/booth/values", **{"match[]": selector[1]}) == ["terrace"]
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            query = re.sub(r"\$\w+", lambda name: GRAFANA_VARIABLES[name[0]], target["expr"])

            def drawn(query=query):
                return stack.ask("query", query=f"last_over_time(({query})[2m:250ms])")["result"]

            if not drawn() and query.partition("{")[0] not in EMPTY_HERE:
                wait_until(drawn, query, step=0.2)
