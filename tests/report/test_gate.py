"""The gate, and the ranking that says what to listen to when it fails."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from monitor.model.errors import InputError
from monitor.model.mix import MissingReason, MixMetric
from monitor.report.export import write_cue_sheet
from monitor.report.gate import NUMBERS, parse_rule
from monitor.report.nights import Nights
from monitor.report.ranking import worst_first
from monitor.report.result import TracklistEntry
from monitor.runtime.replay import replay_files
from tests.daemon import setwatch
from tests.sets import BOOTH_TOML, write_set


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    audio, events, config, _ = write_set(folder, 130, rate=8000, beat_error_ms=30)
    (folder / "booth.toml").write_text(BOOTH_TOML)
    return folder, replay_files(
        audio, replace(config, storage=replace(config.storage, record=True)), events
    )


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ("beat_error.p95<=40", "passed"),
        (" Beat_Error <= 2e1", "failed"),
        ("alerts.silence==1", "passed"),
        ("alerts.severe==0", "failed"),
        ("alerts.dead_channel.severe=0", "passed"),
        ("transitions.duration_s.min>5", "passed"),
        ("taps.master.peak_dbfs<-1", "failed"),
        ("taps.deck3.peak_dbfs<-1", "not_measured"),
    ],
)
def test_a_rule_is_checked_against_the_result(played, rule, status):
    assert parse_rule(rule).check(played[1]).status == status


def test_samples_that_are_not_numbers_count_as_unwatched_and_no_total_passes(played):
    audio, rate = soundfile.read(played[0] / "set.wav", dtype="float32")
    audio[45 * rate : 100 * rate] = np.nan
    soundfile.write(played[0] / "nan.wav", audio, rate, "FLOAT")
    totals = "alerts.silence<9", "transition_duration.cuts==0", "transitions.duration_s.count<9"
    rules = [f"--require={rule}" for rule in (*totals, "transition_duration.max<99")]
    done = setwatch("replay", "nan.wav", "-c", "booth.toml", *rules, status=3, cwd=played[0])
    assert [line[:6] for line in done.stderr.splitlines()] == [*["not me"] * 3, "passed"]
    assert "There was no audio for 55.0 s" in done.stdout
    assert "\nok " not in done.stdout


def test_a_sum_over_transitions_needs_all_of_them_but_the_cuts(played):
    result, rule = played[1], parse_rule("bass_overlap.total_s<999")
    for reason, status in (MissingReason.CUT, "passed"), (MissingReason.NOT_HEARD, "not_measured"):
        lacking = replace(result.transitions[0], missing={MixMetric.BASS_OVERLAP: reason})
        assert rule.check(replace(result, transitions=[lacking])).status == status


def test_no_rule_on_transitions_passes_if_a_run_is_left_out(played):
    result = played[1]
    fields = {"runs": [], "down_s": 0, "run_spans": [], "nights": []}
    for unreadable, status in ({}, "passed"), ({"run": "torn"}, "not_measured"):
        nights = Nights(**asdict(result), **fields, unreadable=unreadable)
        assert parse_rule("beat_error.p95<=40").check(nights).status == status


def test_every_number_of_every_metric_can_be_named(played):
    for name, metric in played[1].metrics.items():
        numbers = {key for key, value in metric.value.items() if type(value) in (int, float)}
        assert numbers <= set(NUMBERS[name]) <= set(metric.value)


@given(st.text("abeilrst._<=>1 e-", max_size=20) | st.text(max_size=20))
def test_any_other_text_is_refused_in_words(text):
    with pytest.raises(InputError, match="--require"):
        parse_rule(f"x{text}")


def test_the_command_prints_a_line_for_each_rule_and_an_unmeasured_one_fails(played):
    command = ("replay", "set.wav", "-c", "booth.toml", "--json", "--require", "silence<10")
    done = setwatch(*command, "--require", "human_takeover.count==0", status=3, cwd=played[0])
    assert [line[:14] for line in done.stderr.splitlines()] == ["passed        ", "not measured  "]
    assert done.stdout.startswith("{")
    assert setwatch(*command, cwd=played[0]).stderr.startswith("passed")
    misspelt = setwatch(*command, "--require", "human_takeover.cont==0", status=2, cwd=played[0])
    assert "try human_takeover.count" in misspelt.stderr


def test_transitions_are_ranked_and_said_in_words(played):
    result = played[1]
    good = replace(result.transitions[0], beat_error_ms=2.0, beat_offset_ms=2.0)
    changes = [
        {},
        {"loudness_change_lu": -6.2},
        {"beat_error_ms": 48.0, "beat_offset_ms": 47.6},
        {"bar_error_beats": 2, "beat_error_ms": 30.0, "beat_offset_ms": -3.0},
    ]
    ranked = worst_first(replace(result, transitions=[replace(good, **each) for each in changes]))
    assert [each.summary for each in ranked] == [
        "bars two beats apart; beats drift, 30 ms apart",
        "the incoming track is 48 ms late",
        "level falls 6 LU",
        "nothing stands out",
    ]


def test_the_page_plays_and_draws_each_transition_and_sorts_its_columns(played, page):
    folder, result = played
    setwatch("report", folder / "runs" / result.run_id, "--html", folder / "page.html")
    page.goto((folder / "page.html").as_uri())
    worst = page.locator("#blend-1")
    assert "Simulated track" in worst.locator("summary").inner_text()
    assert worst.locator("svg").count() == 3
    assert page.locator(".blends audio").count() == len(result.transitions)
    assert (
        worst.locator("audio").evaluate("a => (a.muted = true) && a.play().then(() => a.duration)")
        > 15
    )
    page.get_by_role("button", name="Level step (LU)").click()
    steps = page.locator("td[data-title='Level step (LU)']").all_inner_texts()
    assert [*map(float, steps)] == sorted(map(float, steps), reverse=True)


def test_the_cue_sheet_counts_in_frames_and_keeps_titles_as_text(played, tmp_path):
    known = TracklistEntry("/music/a.flac", 'Say "yes"\nFILE x', 0.0, 70.0, 0.0, 1.0, None, "deck1")
    plays = [known, replace(known, path=None, title=None, start_s=61.4)]
    write_cue_sheet(replace(played[1], tracklist=plays), tmp_path / "set.cue")
    assert (tmp_path / "set.cue").read_text().splitlines() == [
        'FILE "set.wav" WAVE',
        "  TRACK 01 AUDIO",
        "    TITLE \"Say 'yes'\ufffdFILE x\"",
        "    INDEX 01 00:00:00",
        "  TRACK 02 AUDIO",
        '    TITLE "Unknown"',
        "    INDEX 01 01:01:30",
    ]


def test_no_cue_sheet_points_past_the_end_of_its_file(played, tmp_path):
    result = played[1]
    first = result.run.origin.files[0]
    origin = replace(result.run.origin, files=(first, replace(first, role="audio.2")))
    play = TracklistEntry(None, None, 0.0, None, None, None, None, "deck1")
    in_parts = replace(result, tracklist=[play], run=replace(result.run, origin=origin))
    with pytest.raises(InputError, match="several files"):
        write_cue_sheet(in_parts, tmp_path / "set.cue")
