"""Real Mixxx plays real music on JACK, with the telemetry mapping and the daemon listening."""

import shlex
import subprocess
import sys
import time

import pytest
import soundfile

from benchmarks.mixxx_sets import (
    AUTO_DJ,
    LIBRARY,
    MOVES,
    MUTE_SAMPLER,
    PLAY_SAMPLER,
    QUEUE,
    focus_mixxx,
    mapping_with_notes,
)
from tests import needs
from tests.daemon import Daemon
from tests.rig import Player, wait_until

pytestmark = pytest.mark.live

TRACK, TRACK_BPM = "music/aba_noiz2sa_stg4.ogg", 124
SPARE_TRACK = "music/aba_tumiki-fighters_we_are_tumiki_fighters.ogg"
PERIOD_FRAMES = 1024
PERIOD_MS = PERIOD_FRAMES / 48
RELEASE_S = 2

# The controls of the rig's own mapping.
DECK1, DECK2, MIXER = 0xB0, 0xB1, 0xB2
PLAY, FADER, GAIN, SEEK_HIGH, SEEK_LOW = 1, 2, 3, 12, 44
MASTER_GAIN, BROWSE, UNMAPPED = 2, 3, 20
UNITY, SEEK_STEPS = 25, 16_384

CONFIG = {
    "audio": {"device": "Mixxx"},
    "taps": {
        "master": {"channels": [1, 2], "limiter": "pre"},
        "deck1": {"channels": [3, 4], "fader": "post"},
        "deck2": {"channels": [5, 6], "fader": "post"},
    },
    "midi": [
        {"port": "ai-dj", "role": "ai"},
        {"port": "controller", "role": "human"},
        {"port": "monitor_out", "role": "telemetry"},
    ],
    "ownership": {"release_s": RELEASE_S},
}


@pytest.fixture
def mixxx(tmp_path, monkeypatch):
    """Mixxx with one track on both decks, so that the offset between them needs no grid."""
    for program in ("mixxx", "jackd", "Xvfb", "xdotool", "cc"):
        needs.program(program)
    command = [sys.executable, needs.shared("rig/mixxx-rig")]
    command += [needs.shared(track) for track in (TRACK, TRACK, SPARE_TRACK)]
    command += ["--period", str(PERIOD_FRAMES)]
    command += ["--monitor-mapping", mapping_with_notes(tmp_path / "mapping")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as rig:
        try:
            _, *settings = shlex.split(rig.stdout.readline() or pytest.fail("Mixxx did not start"))
            for setting in settings:
                monkeypatch.setenv(*setting.split("=", 1))
            yield
        finally:
            rig.terminate()


@pytest.fixture
def booth(mixxx, tmp_path):
    player = Player(tmp_path, "booth")
    try:
        for port, into in [("ai-dj", "in"), ("controller", "in"), ("mouse", "monitor_in")]:
            player.plug(port)
            subprocess.run(["jack_connect", f"booth:{port}", f"mixxx-midi:{into}"], check=True)
        yield player
    finally:
        player.quit()


def let_play(daemon, seconds):
    until_s = daemon.state()["t"] + seconds
    return daemon.wait_for("state", lambda state: state["t"] >= until_s)["t"]


def move(booth, status, control, start, end):
    step = 3 if end > start else -3
    values = [*range(start, end, step), end]
    booth.send("controller", *([status, control, value] for value in values), per_second=100)


def click(booth, note):
    """On a port that the daemon does not see."""
    booth.send("mouse", [LIBRARY, note, 127], [LIBRARY, note, 0])


def cue_deck2_ahead(booth, beats, extra_ms):
    """Returns by how many ms it is off the beat, given how finely Mixxx can seek."""
    length_s, beats_s = soundfile.info(needs.shared(TRACK)).duration, beats * 60 / TRACK_BPM
    steps = round((beats_s + extra_ms / 1000) / length_s * SEEK_STEPS)
    booth.send("ai-dj", [DECK2, SEEK_HIGH, steps // 128], [DECK2, SEEK_LOW, steps % 128])
    return (steps / SEEK_STEPS * length_s - beats_s) * 1000


def ai_blends(booth, daemon):
    """Returns the blend's start and end."""
    booth.send("ai-dj", [DECK1, GAIN, 10], [DECK2, GAIN, 10], [DECK2, FADER, 0])
    let_play(daemon, 0.2)
    booth.send("ai-dj", [DECK1, PLAY, 127], [DECK2, PLAY, 127])
    daemon.wait_for("ownership", owner="ai")
    start_s = let_play(daemon, 3)
    booth.send("ai-dj", [DECK2, FADER, 127])
    end_s = let_play(daemon, 5)
    booth.send("ai-dj", [DECK1, FADER, 0], [DECK1, PLAY, 0])
    let_play(daemon, 2.5)
    return start_s, end_s


def human_overloads_then_cuts(booth, daemon):
    since = time.monotonic()
    move(booth, MIXER, MASTER_GAIN, UNITY, 125)
    daemon.wait_for("alert", after=since, kind="clipping", tap="master", active=True)
    move(booth, MIXER, MASTER_GAIN, 125, 0)
    raised = daemon.wait_for("alert", after=since, kind="silence", active=True)
    move(booth, MIXER, MASTER_GAIN, 0, UNITY)
    daemon.wait_for("alert", after=raised["received"], kind="silence", active=False)


def auto_dj_plays_and_is_interrupted(booth, daemon):
    booth.send("ai-dj", [MIXER, BROWSE, 65])
    let_play(daemon, 0.3)
    click(booth, QUEUE)
    click(booth, QUEUE)
    let_play(daemon, RELEASE_S)
    assert daemon.state()["owner"] == "human"
    click(booth, AUTO_DJ)
    wait_until(lambda: daemon.state()["owner"] == "ai", "Auto DJ to have the set")
    let_play(daemon, 1)
    since = time.monotonic()
    move(booth, DECK2, FADER, 127, 100)
    let_play(daemon, 0.8)
    move(booth, DECK2, UNMAPPED, 0, 30)
    daemon.wait_for("ownership", after=since, cause="takeover")
    daemon.wait_for("ownership", after=since, cause="handback")


def mouse_and_keyboard_take_over(daemon):
    focus_mixxx()
    for name in ("mouse: high EQ", "key: bass kill"):
        since = time.monotonic()
        subprocess.run(["xdotool", *MOVES[name][1].split()], check=True)
        daemon.wait_for("ownership", after=since, cause="takeover")
        daemon.wait_for("ownership", after=since, cause="handback")


def a_sampler_takes_over(booth, daemon):
    since = time.monotonic()
    click(booth, MUTE_SAMPLER)
    click(booth, PLAY_SAMPLER)
    daemon.wait_for("ownership", after=since, cause="takeover")
    daemon.wait_for("ownership", after=since, cause="handback")


def test_a_set_on_mixxx_is_monitored_from_end_to_end(booth, tmp_path):
    with Daemon(tmp_path, CONFIG) as daemon:
        wait_until(lambda: daemon.state()["taps"]["master"]["peak_dbfs"] is not None, "audio")
        for port in ("booth:ai-dj", "booth:controller", "mixxx-midi:monitor_out"):
            wait_until(lambda port=port: is_tapped(port), f"the daemon to open {port}")
        planted_ms = cue_deck2_ahead(booth, beats=16, extra_ms=60)
        start_s, end_s = ai_blends(booth, daemon)
        human_overloads_then_cuts(booth, daemon)
        auto_dj_plays_and_is_interrupted(booth, daemon)
        mouse_and_keyboard_take_over(daemon)
        a_sampler_takes_over(booth, daemon)
        daemon.stop()
    result = daemon.report()

    spans = [(span["owner"], span["cause"]) for span in result["ownership"]]
    assert spans[-10:] == [("human", "takeover"), ("ai", "handback")] * 5
    assert result["metrics"]["human_takeover"]["value"]["count"] == 5
    assert [(one["controls"], one["no_effect"]) for one in result["takeovers"]] == [
        (["ch3 cc 2"], []),
        (["ch2 cc 2", "ch2 cc 20"], ["ch2 cc 20"]),
        (["deck 2 high EQ"], []),
        (["deck 2 EQ kill"], []),
        (["sampler"], []),
    ]

    alerts = [alert for alert in result["alerts"] if alert["start_s"] > start_s]
    assert [(a["kind"], a["tap"]) for a in alerts] == [
        ("clipping", "master"),
        ("silence", "master"),
    ]
    assert all(alert["end_s"] for alert in alerts)

    (blend,) = result["transitions"]
    assert (blend["from"], blend["to"]) == ("deck1", "deck2")
    assert (blend["start_s"], blend["end_s"]) == pytest.approx((start_s, end_s), abs=1.5)
    assert (blend["bpm_from"], blend["bpm_to"]) == pytest.approx((TRACK_BPM, TRACK_BPM), abs=0.01)
    assert blend["harmonic_compatible"]
    assert result["metrics"]["beat_error"]["evidence"] == "declared"
    # Mixxx may act on the two play buttons in consecutive audio buffers.
    assert blend["beat_error_ms"] in [
        pytest.approx(planted_ms - n * PERIOD_MS, abs=0.5) for n in (0, 1)
    ]


def is_tapped(port):
    listed = subprocess.run(["jack_lsp", "-c", port], capture_output=True, text=True).stdout
    return any(line.startswith(" ") and "mixxx-midi" not in line for line in listed.splitlines())
