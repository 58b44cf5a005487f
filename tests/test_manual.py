"""Keeps the manual true: its links, keys, messages and commands."""

import json
import re
import shlex
import signal
import tomllib

import numpy as np
import pytest
import soundfile
import tomli_w
import typer.main

from monitor.cli.main import app
from monitor.model.config import Config
from monitor.model.documents import convert
from setwatch import score
from tests import config_reference, manual
from tests.daemon import START_S, free_port, result_of, setwatch
from tests.media import RATE, encode, music
from tests.needs import ROOT
from tests.outputs.receiver import Webhook
from tests.rig import Rig, wait_until
from tests.sets import BOOTH_TOML, write_set
from tests.setup.terminal import Terminal
from tests.tracks import songs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"],
    ids=lambda page: page.name,
)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_config_reference_is_current():
    stored = config_reference.PAGE.read_text()
    assert stored == config_reference.page(), "run `python -m tests.config_reference`"


def test_every_config_in_the_manual_is_valid():
    secret = "0a" * 20  # passes for a token and for a key
    examples = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    for example in examples:
        assert convert(tomllib.loads(example.replace('"..."', f'"{secret}"')), Config) != Config()


def test_troubleshooting_quotes_real_messages_in_order():
    source = "".join(
        path.read_text()
        for folder in ("monitor", "drivers")
        for path in (ROOT / folder).rglob("*.py")
    )
    section = (ROOT / "docs/operating.md").read_text().partition("## Troubleshooting")[2]
    quoted = re.findall(r"^\| `(.*?)` \|", section, re.M)
    assert quoted
    assert [message for message in quoted if message not in source] == []
    assert quoted == sorted(quoted, key=str.lower)


def test_every_command_in_the_manual_has_the_options_that_it_is_given():
    commands = typer.main.get_command(app).commands
    lines = re.findall(
        r"(?:^ *|`|/|run )setwatch ([a-z]+ ?[^`\n|]*)", MANUAL.replace("\\\n", ""), re.M
    )
    shown = set()
    for name, *words in (shlex.split(line.replace("'s ", " "), comments=True) for line in lines):
        if name in commands or any(word.startswith("-") for word in words):
            known = {option for each in commands[name].params for option in each.opts}
            assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, (name, words)
            shown.add(name)
    assert shown == set(commands)


def test_the_list_of_commands_cuts_no_summary_short():
    listed = setwatch("--help").stdout
    assert "analyse" in listed and "...\n" not in listed.partition("Commands:")[2]


def first_config(page):
    return tomllib.loads(manual.code_blocks(page, "toml")[0])


def test_the_first_config_allows_a_longer_pause():
    paused = np.concatenate([music(2), np.zeros((5 * RATE, 2)), music(2)])
    assert [alert.kind for alert in score(paused, RATE).alerts] == ["silence"]
    assert score(paused, RATE, config=first_config("configuration.md")).alerts == []


def test_the_roles_of_two_ports_are_enough_to_count_a_takeover():
    ports = [
        {"type": "port", "t": 0, "port": port, "connected": True} for port in ("ai-dj", "DDJ-400")
    ]
    presses = [
        {"type": "midi", "t": t, "port": port, "bytes": [0x90, 11, 127]}
        for t, port in ((1, "ai-dj"), (3, "DDJ-400"))
    ]
    result = score(music(5), RATE, events=ports + presses, config=first_config("controllers.md"))
    assert result.metrics["human_takeover"].value["count"] == 1


def test_each_input_gives_the_metrics_that_the_manual_says(tmp_path):
    simulate, replay = manual.commands("metrics.md")
    setwatch(*simulate, cwd=tmp_path)
    everything = json.loads(setwatch(*replay, cwd=tmp_path).stdout)["metrics"]
    assert [name for name, metric in everything.items() if metric["value"] is None] == []

    audio, config, events = (tmp_path / word for word in replay[1:6:2])
    samples, rate = soundfile.read(audio)
    master = {"midi": tomllib.loads(config.read_text())["midi"]}

    def lacking(*audio, **given):
        return {name for name, each in score(*audio, **given).metrics.items() if not each.value}

    assert set(everything) - lacking(samples[:, :2], rate) == {"silence", "clipping"}
    assert lacking(audio, config=config) == {"phrase_error", "human_takeover"}
    assert lacking(samples[:, :2], rate, events=events, config=master) == {"bass_overlap"}


def test_the_test_of_notifications_reaches_the_receiver(tmp_path):
    config = first_config("alerts.md")
    [check] = manual.commands("alerts.md")
    with Webhook() as phone:
        config["notify"]["urls"] = [phone.url]
        (tmp_path / "setwatch.toml").write_text(tomli_w.dumps(config))
        setwatch(*check, cwd=tmp_path)
    [title] = phone.titles
    assert title.startswith("Main room")


def test_a_track_is_found_in_a_master_and_has_the_fields_that_are_listed(tmp_path):
    songs.save(tmp_path / "music" / "opener.flac")
    encode(tmp_path / "mix.m4a", songs.song(), songs.RATE)
    replay, analyse = manual.commands("tracks.md")
    assert [play["title"] for play in result_of(*replay, cwd=tmp_path)["tracklist"]] == ["opener"]
    [track] = json.loads(setwatch(*analyse, cwd=tmp_path).stdout)
    page = (ROOT / "docs/tracks.md").read_text()
    assert [field for field in track if f"`{field}`" not in page] == []


def test_the_commands_for_runs_work_in_the_order_given(tmp_path):
    audio, _, config, _ = write_set(tmp_path, 60, rate=8000)
    samples, rate = soundfile.read(audio)
    for name, tap in zip(("master", "deck1", "deck2"), np.hsplit(samples, 3), strict=True):
        soundfile.write(tmp_path / f"{name}.wav", tap, rate)
    ports = {"midi": [{"port": port.port, "role": port.role.value} for port in config.midi]}
    taps = {"taps": tomllib.loads(BOOTH_TOML)["taps"]}
    (tmp_path / "setwatch.toml").write_text(tomli_w.dumps(taps | ports))
    (tmp_path / "stricter.toml").write_text("[silence]\nhold_s = 1")

    for arguments in manual.commands("runs.md"):
        setwatch(*arguments, cwd=tmp_path)

    assert (tmp_path / "night.html").exists()
    tables = {path.name for path in (tmp_path / "tables").iterdir()}
    assert tables == {"transitions.csv", "takeovers.csv", "alerts.csv"}
    assert "The guest DJ came on early" in setwatch("report", "latest", "--json").stdout


@pytest.mark.live
def test_the_commands_for_set_up_lead_to_a_report(tmp_path):
    """`init` with no flags is a dialogue, which tests/setup/test_live.py holds."""
    devices, _, check, run, report, init, *_ = manual.commands("wiring.md")
    addresses = {
        "http": {"listen": f"127.0.0.1:{free_port()}"},
        "zmq": {key: f"ipc://{tmp_path}/{key}" for key in ("publish", "events")},
    }
    with Rig() as rig:
        rig.player("Mixxx", np.zeros((rig.rate, 6)), midi=["DDJ-400", "ai-dj"])
        assert "Mixxx" in setwatch(*devices).stdout
        setwatch(*init, cwd=tmp_path)
        with (tmp_path / "setwatch.toml").open("a") as config:
            config.write(tomli_w.dumps(addresses))
        setwatch(*check, cwd=tmp_path)
        with Terminal(tmp_path, *run) as user:
            wait_until(lambda: "silence" in user.screen, "the alert", START_S)
            user.process.send_signal(signal.SIGINT)
            assert user.ends() == 0
    setwatch(*report, cwd=tmp_path)
    assert "Silence" in (tmp_path / "night.html").read_text()
