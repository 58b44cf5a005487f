"""Every vote here is scripted."""

import io
import json
import re
import subprocess
import urllib.error
from collections import Counter

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace
from playwright.sync_api import expect

from monitor.experiment.listen.preference import summarise, summary_text
from monitor.experiment.listen.trials import excerpts, match_trials, schedule, window
from monitor.experiment.listen.votes import Answer, Vote, VotedExcerpt, read_votes
from monitor.model.config import MasterTap, SilenceConfig, Taps
from monitor.model.documents import append_json
from monitor.model.errors import InputError
from tests.daemon import setwatch
from tests.experiment.lab import SYSTEMS, fetch, serving
from tests.needs import program

SLOW_MS = 120_000  # the first excerpt may have to compile the meter


def trials_of(lab, systems=SYSTEMS):
    return match_trials(lab.pairing(systems).pairs)[0]


def cast(lab, trial, listener, system):
    first, second = map(VotedExcerpt.of, trial.takes)
    answer = {first.system: Answer.FIRST, second.system: Answer.SECOND, None: Answer.NEITHER}
    append_json(
        lab.runs / "votes.jsonl", Vote(1, "now", listener, 0, first, second, answer[system])
    )


def ffmpeg_lufs(wav):
    meter = "aresample=48000,ebur128"
    command = [program("ffmpeg"), "-i", "-", "-af", meter, "-f", "null", "-"]
    log = subprocess.run(command, input=wav, capture_output=True, check=True).stderr
    return float(re.findall(rb"I: +(\S+) LUFS", log)[-1])


def summary_of(lab):
    return summarise(lab.pairing(), lab.runs / "votes.jsonl")


def test_the_order_is_seeded_and_each_system_comes_first_equally_often(lab):
    def heard(seed, listener, systems=SYSTEMS):
        turns = schedule(trials_of(lab, systems), seed, listener)
        return [(turn.trial.pair.name, turn.sides[0].system) for turn in turns]

    assert heard(0, "one") == heard(0, "one", SYSTEMS[::-1])
    assert heard(1, "one") != heard(0, "one") != heard(0, "two")
    assert Counter(system for _, system in heard(0, "one")) == {"veteran": 3, "rookie": 3}


def test_transitions_between_the_same_tracks_are_heard_together(lab):
    lab.score("veteran", 1, seconds=56)
    result = lab.score("rookie", 1, seconds=56)
    lab.restate(result, lambda stored: stored["transitions"].pop(0))
    [trial], unmatched = match_trials(lab.pairing().pairs[:1])
    assert [take.transition.title_to for take in trial.takes] == ["Simulated track 3"] * 2
    assert unmatched == 1


def test_excerpts_share_size_header_and_loudness_and_never_clip(lab):
    # A quiet mono master at another rate, with a shorter blend and one spike far over the music.
    audio, events, config = lab.write("rookie", 1, rate=11_025)
    sound = soundfile.read(audio)[0][:, 0] / 10
    sound[10 * 11_025] = 1.5
    soundfile.write(audio, sound, 11_025, "FLOAT")
    result = lab.replay((audio, events, config), "rookie", 1, taps=Taps(MasterTap((1,))))
    lab.restate(result, lambda stored: stored["transitions"][0].update(duration_s=2.0))

    trial = trials_of(lab)[0]
    first, second = excerpts(trial, window(trial)).values()
    assert len(first) == len(second)
    assert first[:44] == second[:44]
    assert first[36:40] == b"data"  # nothing but the format comes before the samples
    assert soundfile.info(io.BytesIO(first)).duration > 20
    assert ffmpeg_lufs(first) == pytest.approx(ffmpeg_lufs(second), abs=0.2)
    peak = max(np.abs(soundfile.read(io.BytesIO(each))[0]).max() for each in (first, second))
    assert 0.5 < peak < 0.9


def test_runs_with_no_recording_are_refused_with_the_remedy(lab):
    for recording in lab.runs.glob("*/recording.wav"):
        recording.unlink()
    assert "storage.record" in setwatch("listen", *SYSTEMS, "--runs", lab.runs, status=2).stderr


def test_many_votes_on_one_pair_count_as_one(lab):
    for listener in range(30):
        cast(lab, trials_of(lab)[0], str(listener), "rookie")
    summary = summary_of(lab)
    assert (summary.votes.b, summary.pairs.b, summary.p, summary.preferred) == (30, 1, 1, None)
    assert "Too few" in summary_text(summary)


def test_the_summary_gives_the_preference_and_each_metrics_agreement(lab):
    for trial in trials_of(lab):
        for listener, system in (("a", "veteran"), ("a", "rookie"), ("b", "rookie"), ("c", None)):
            cast(lab, trial, listener, system)
    summary = summary_of(lab)
    assert (summary.votes.a, summary.votes.b, summary.votes.neither) == (0, 12, 6)
    assert (summary.preferred, summary.p, summary.listeners) == ("rookie", 2 / 64, 3)
    beat = summary.agreement["beat_error"]
    assert (beat.agreed, beat.disagreed, beat.share) == (6, 0, 1)
    assert beat.p > summary.p  # several metrics are tested
    assert summary.agreement["clipping"].share is None


def test_votes_follow_the_audio_when_it_is_scored_again(lab):
    files = lab.write("rookie", 1)
    lab.replay(files, "rookie", 1)
    cast(lab, trials_of(lab)[0], "a", "rookie")
    lab.replay(files, "rookie", 1, silence=SilenceConfig(hold_s=9))
    summary = summary_of(lab)
    assert summary.votes.b == 1
    assert "hold_s" in summary.agreement["silence"].not_comparable
    lab.score("rookie", 1, beat_error_ms=50)
    assert (summary_of(lab).votes.b, summary_of(lab).other_votes) == (0, 1)


def test_half_a_line_from_a_crash_costs_no_other_vote(lab):
    path = lab.runs / "votes.jsonl"
    cast(lab, trials_of(lab)[0], "zoë", "rookie")
    whole = path.read_bytes()
    path.write_bytes(whole + whole[: whole.index("ë".encode()) + 1])
    cast(lab, trials_of(lab)[0], "b", "rookie")
    votes, damaged = read_votes(path)
    assert ([vote.listener for vote in votes], damaged) == (["zoë", "b"], [2])
    append_json(path, replace(votes[0], format=2))
    with pytest.raises(InputError, match="upgrade"):
        read_votes(path)


@pytest.mark.live
def test_a_listener_votes_by_keyboard_resumes_and_learns_nothing(lab, page):
    replies = []
    page.on("response", lambda reply: replies.append((reply.url, reply.headers)))

    def answer(number, key):
        expect(page.locator("#place")).to_have_text(f"Trial {number} of 6")
        expect(page.locator("#play-1")).to_be_enabled(timeout=SLOW_MS)
        page.keyboard.press("1")
        page.keyboard.press("f")  # too soon: the second has not been heard
        page.keyboard.press("2")
        expect(page.locator("#play-2")).to_have_attribute("aria-pressed", "true")
        page.keyboard.press(key)

    with serving("listen", *SYSTEMS, "--runs", lab.runs, "--port", 0) as url:
        page.goto(url)
        page.get_by_label("Your name").fill("Script One")
        page.keyboard.press("Enter")
        answer(1, "s")
        answer(2, "n")
        expect(page.locator("#place")).to_have_text("Trial 3 of 6")
        assert len(read_votes(lab.runs / "votes.jsonl")[0]) == 2

        page.goto(f"{url}?listener=script+ONE")
        expect(page.locator("#play-1")).to_be_enabled()
        page.keyboard.press("b")
        answer(2, "f")
        for number in range(3, 7):
            answer(number, "f")
        expect(page.locator("#done")).to_be_visible()

        listed = fetch(f"{url}api/trials?listener=another")[0]
        assert not any(trial["voted"] for trial in json.loads(listed))
        sent = f"{page.content()} {replies} {listed}"
        names = [*SYSTEMS, "Simulated", *(run.name for run in lab.runs.iterdir())]
        assert not [name for name in names if name in sent]

        vote = {"listener": "another", "trial": json.loads(listed)[0]["id"], "answer": "first"}
        for change, headers, status in (
            ({"answer": "both"}, {}, 400),
            ({"listener": " "}, {}, 400),
            ({"trial": "0"}, {}, 404),
            ({}, {"Origin": "http://elsewhere.invalid"}, 403),
            ({}, {"Host": "elsewhere.invalid"}, 403),
        ):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                fetch(f"{url}api/votes", vote | change, headers)
            assert refusal.value.code == status

    votes, _ = read_votes(lab.runs / "votes.jsonl")
    assert [vote.answer for vote in votes] == ["second", "neither", *["first"] * 5]
    assert summary_of(lab).trials_without_votes == 0
