"""Every vote here is scripted."""

import io
import json
import re
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace
from playwright.sync_api import expect

from monitor.experiment.listen import routes
from monitor.experiment.listen.preference import summarise, summary_text
from monitor.experiment.listen.routes import ListeningTest
from monitor.experiment.listen.trials import excerpts, match_trials, schedule, window
from monitor.experiment.listen.votes import Vote, VoteAnswer, VotedExcerpt, read_votes
from monitor.model.config import MasterTap, SilenceConfig, Taps
from monitor.model.documents import append_json
from monitor.model.errors import InputError
from monitor.outputs.outputs import Network
from monitor.outputs.web import server
from tests.daemon import setwatch
from tests.experiment.experiments import SYSTEMS, fetch, serving
from tests.needs import program

SLOW_MS = 120_000  # the first excerpt may have to compile the meter


def trials_of(experiment, systems=SYSTEMS):
    return match_trials(experiment.pairing(systems).pairs)[0]


def cast(experiment, trial, listener, system):
    first, second = map(VotedExcerpt.of, trial.takes)
    answer = {
        first.system: VoteAnswer.FIRST,
        second.system: VoteAnswer.SECOND,
        None: VoteAnswer.NEITHER,
    }
    append_json(
        experiment.runs / "votes.jsonl", Vote(1, "now", listener, 0, first, second, answer[system])
    )


def ffmpeg_lufs(wav):
    meter = "aresample=48000,ebur128"
    command = [program("ffmpeg"), "-i", "-", "-af", meter, "-f", "null", "-"]
    log = subprocess.run(command, input=wav, capture_output=True, check=True).stderr
    return float(re.findall(rb"I: +(\S+) LUFS", log)[-1])


def summary_of(experiment):
    return summarise(experiment.pairing(), experiment.runs / "votes.jsonl")


def test_the_order_is_seeded_and_each_system_comes_first_equally_often(experiment):
    def heard(seed, listener, systems=SYSTEMS):
        turns = schedule(trials_of(experiment, systems), seed, listener)
        return [(turn.trial.pair.name, turn.sides[0].system) for turn in turns]

    assert heard(0, "one") == heard(0, "one", SYSTEMS[::-1])
    assert heard(1, "one") != heard(0, "one") != heard(0, "two")
    assert Counter(system for _, system in heard(0, "one")) == {"veteran": 3, "rookie": 3}


def test_transitions_between_the_same_tracks_are_heard_together(experiment):
    experiment.score("veteran", 1, seconds=56)
    result = experiment.score("rookie", 1, seconds=56)
    experiment.restate(result, lambda stored: stored["transitions"].pop(0))
    [trial], unmatched = match_trials(experiment.pairing().pairs[:1])
    assert [take.transition.title_to for take in trial.takes] == ["Simulated track 3"] * 2
    assert unmatched == 1


def test_excerpts_share_size_length_and_loudness_and_never_clip(experiment):
    # A quiet mono master at another rate, with a shorter blend and one spike far over the music.
    audio, events, config = experiment.write("rookie", 1, rate=11_025)
    sound = soundfile.read(audio)[0][:, 0] / 10
    sound[10 * 11_025] = 1.5
    soundfile.write(audio, sound, 11_025, "FLOAT")
    result = experiment.replay((audio, events, config), "rookie", 1, taps=Taps(MasterTap((1,))))
    experiment.restate(result, lambda stored: stored["transitions"][0].update(duration_s=2.0))

    trial = trials_of(experiment)[0]
    first, second = excerpts(trial, window(trial)).values()
    assert len(first) == len(second)
    assert len({soundfile.read(io.BytesIO(each))[0].shape for each in (first, second)}) == 1
    assert soundfile.info(io.BytesIO(first)).duration > 20
    assert ffmpeg_lufs(first) == pytest.approx(ffmpeg_lufs(second), abs=0.2)
    peak = max(np.abs(soundfile.read(io.BytesIO(each))[0]).max() for each in (first, second))
    assert 0.5 < peak < 0.9


def test_runs_with_no_recording_are_refused_with_the_remedy(experiment):
    for copies in experiment.runs.glob("*/sources"):
        shutil.rmtree(copies)
    assert (
        "storage.record" in setwatch("listen", *SYSTEMS, "--runs", experiment.runs, status=2).stderr
    )


def test_many_votes_on_one_pair_count_as_one(experiment):
    for listener in range(30):
        cast(experiment, trials_of(experiment)[0], str(listener), "rookie")
    summary = summary_of(experiment)
    assert (summary.votes.b, summary.pairs.b, summary.p, summary.preferred) == (30, 1, 1, None)
    assert "Too few" in summary_text(summary)


def test_the_summary_gives_the_preference_and_each_metrics_agreement(experiment):
    for trial in trials_of(experiment):
        for listener, system in (("a", "veteran"), ("a", "rookie"), ("b", "rookie"), ("c", None)):
            cast(experiment, trial, listener, system)
    summary = summary_of(experiment)
    assert (summary.votes.a, summary.votes.b, summary.votes.neither) == (0, 12, 6)
    assert (summary.preferred, summary.p, summary.listeners) == ("rookie", 2 / 64, 3)
    beat = summary.agreement["beat_error"]
    assert (beat.agreed, beat.disagreed, beat.share) == (6, 0, 1)
    assert beat.p > summary.p  # several metrics are tested
    assert summary.agreement["clipping"].share is None


def test_votes_follow_the_audio_when_it_is_scored_again(experiment):
    files = experiment.write("rookie", 1)
    experiment.replay(files, "rookie", 1)
    cast(experiment, trials_of(experiment)[0], "a", "rookie")
    experiment.replay(files, "rookie", 1, silence=SilenceConfig(hold_s=9))
    summary = summary_of(experiment)
    assert summary.votes.b == 1
    assert "hold_s" in summary.agreement["silence"].not_comparable
    experiment.score("rookie", 1, beat_error_ms=50)
    assert (summary_of(experiment).votes.b, summary_of(experiment).other_votes) == (0, 1)


def test_half_a_line_from_a_crash_costs_no_other_vote(experiment):
    path = experiment.runs / "votes.jsonl"
    cast(experiment, trials_of(experiment)[0], "zoë", "rookie")
    whole = path.read_bytes()
    path.write_bytes(whole + whole[: whole.index("ë".encode()) + 1])
    cast(experiment, trials_of(experiment)[0], "b", "rookie")
    votes, damaged = read_votes(path)
    assert ([vote.listener for vote in votes], damaged) == (["zoë", "b"], [2])
    append_json(path, replace(votes[0], format=2))
    with pytest.raises(InputError, match="upgrade"):
        read_votes(path)


def at_trial(page, number):
    expect(page.locator("#place")).to_have_text(f"Trial {number} of 6")
    expect(page.locator("#play-1")).to_be_enabled(timeout=SLOW_MS)


def hear_both(page):
    page.evaluate("document.querySelectorAll('audio').forEach((each) => (each.playbackRate = 8))")
    for number in (0, 1):
        expect(page.locator("#first")).to_be_disabled()
        page.keyboard.press(str(number + 1))
        page.keyboard.press("t")
        page.wait_for_function(
            "(n) => document.querySelectorAll('audio')[n].currentTime > 11", arg=number, polling=20
        )
    expect(page.locator("#first")).to_be_enabled()


def give_name(page, url, name):
    page.goto(url)
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def status_of(url, body=None, headers=None):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        fetch(url, body, headers)
    return refusal.value.code


@pytest.mark.live
def test_a_listener_votes_by_keyboard_goes_back_and_forth_and_learns_nothing(experiment, page):
    replies = []
    page.on("response", lambda reply: replies.append((reply.url, reply.headers)))
    with serving("listen", *SYSTEMS, "--runs", experiment.runs, "--port", 0) as url:
        give_name(page, url, "Alex")
        at_trial(page, 1)
        page.locator("#play-2").focus()
        page.keyboard.press("Space")
        expect(page.locator("#play-2")).to_have_attribute("aria-pressed", "true")
        for key in "1f":  # both were started, but neither transition was heard
            page.keyboard.press(key)
        page.keyboard.press("1")
        expect(page.locator("#mark")).to_be_visible()
        for number, key in enumerate("snf", 1):
            at_trial(page, number)
            hear_both(page)
            page.keyboard.press(key)

        give_name(page, url, "alex")
        page.get_by_role("button", name="That was me").click()
        for number, key in ((4, "b"), (3, "b"), (2, "f"), (3, "b")):
            at_trial(page, number)
            page.keyboard.press(key)
        at_trial(page, 2)
        expect(page.locator("#first")).to_have_attribute("aria-pressed", "true")
        for number in (3, 4):
            page.keyboard.press("g")
            at_trial(page, number)
        expect(page.locator("#forward")).to_be_disabled()

        give_name(page, url, "ALEX")
        page.get_by_role("button", name="someone else").click()
        at_trial(page, 1)
        hear_both(page)
        page.keyboard.press("n")
        at_trial(page, 2)

        listed = fetch(f"{url}api/trials?listener=another")[0]
        sent = f"{page.content()} {replies} {listed}"
        names = [*SYSTEMS, "Simulated", *(run.name for run in experiment.runs.iterdir())]
        assert not [name for name in names if name in sent]

        vote = {"trial": json.loads(listed)[0]["id"], "answer": "first"}
        for name, change, headers, status in (
            ("another", {"answer": "both"}, {}, 400),
            ("+", {}, {}, 400),
            ("another", {"trial": "0"}, {}, 404),
            ("another", {}, {"Origin": "http://elsewhere.invalid"}, 403),
            ("another", {}, {"Host": "elsewhere.invalid"}, 403),
        ):
            assert status_of(f"{url}api/votes?listener={name}", vote | change, headers) == status

    votes, _ = read_votes(experiment.runs / "votes.jsonl")
    assert [(vote.listener, vote.answer) for vote in votes] == [
        *(("alex", answer) for answer in ("second", "neither", "first", "first")),
        ("alex 2", "neither"),
    ]
    assert votes[3].first == votes[1].first


@pytest.mark.live
def test_a_listeners_link_opens_their_answers_and_nothing_else(experiment, page):
    token, config = "a-token-that-is-long-enough", experiment.folder / "listen.toml"
    config.write_text(f'[http]\ntoken = "{token}"')
    command = ("listen", *SYSTEMS, "--runs", experiment.runs, "--port", 0, "--listener", "Ann")
    assert "token" in setwatch(*command, "--host", "0.0.0.0", status=2).stderr
    assert "two listeners" in setwatch(*command, "--listener", "ann", status=2).stderr
    for trial in trials_of(experiment):
        cast(experiment, trial, "ann", "rookie")
    with serving(*command, "-c", config) as link:
        page.goto(link)
        expect(page.locator("#done")).to_be_visible()
        page.keyboard.press("b")
        at_trial(page, 6)
        side = schedule(trials_of(experiment), 0, "ann")[-1].sides[0].system == "rookie"
        expect(page.locator("#hint")).to_contain_text("the first" if side else "the second")

        assert token not in link
        assert fetch(link, headers={"Host": "booth.example"})[0]
        for other in (link.replace("=ann", "=bob"), link[:-1], link.partition("?")[0]):
            assert status_of(other) == status_of(other.replace("/?", "/api/trials?")) == 401


@pytest.mark.live
def test_an_excerpt_arrives_whole_over_a_link_too_slow_for_one_deadline(experiment, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_S", 1.0)
    monkeypatch.setattr(routes, "excerpts", lambda *_: dict.fromkeys(SYSTEMS, bytes(4 << 20)))
    trials = trials_of(experiment)
    test = ListeningTest(
        {trial: window(trial) for trial in trials}, 0, experiment.runs / "votes", None
    )
    path = f"audio/{schedule(trials, 0, 'a')[0].token}/1.flac?listener=a"
    with (
        socket.create_server(("127.0.0.1", 0)) as link,
        closing(Network([lambda: test.serve(link)])),
    ):
        received = 0
        with urllib.request.urlopen(f"http://127.0.0.1:{link.getsockname()[1]}/{path}") as reply:
            while piece := reply.read(32 << 10):
                received += len(piece)
                time.sleep(0.015)
    assert received == 4 << 20
