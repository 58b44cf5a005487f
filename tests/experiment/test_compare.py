import shutil
import sqlite3

import pytest
import soundfile
from msgspec.structs import replace

from monitor.experiment.comparison import Verdict, paired_interval
from monitor.experiment.page import comparison_page
from monitor.experiment.views import comparison_text, headline, regressions
from monitor.model.alerts import AlertKind
from monitor.model.config import (
    EstimateConfig,
    Limiter,
    MasterTap,
    OwnershipConfig,
    SilenceConfig,
    Split,
    Taps,
)
from monitor.model.errors import InputError
from monitor.model.events import Owner
from tests.browser import watched_page
from tests.daemon import setwatch


def reasons(comparison):
    return [(run.reason, run.labels.system, run.labels.seed) for run in comparison.left_out]


def test_the_difference_is_b_less_a_and_its_interval_holds_the_truth(experiment):
    beat = experiment.compare().metrics["beat_error"]
    assert (beat.verdict, beat.pairs) == ("lower", 6)
    assert beat.interval[0] < -15 < beat.interval[1] < -10
    assert beat.a.distribution["median"] == pytest.approx(19, abs=1.5)
    assert beat.b.distribution["median"] == pytest.approx(4, abs=1.5)
    mirrored = experiment.compare(("rookie", "veteran")).metrics["beat_error"]
    assert (mirrored.verdict, mirrored.difference) == ("higher", -beat.difference)
    alone = experiment.compare(names=["beat_error"]).metrics["beat_error"]
    assert beat.interval[0] < alone.interval[0] < alone.interval[1] < beat.interval[1]


def test_with_few_pairs_it_says_so_and_finds_nothing(experiment):
    for pair in experiment.pairing().pairs[:2]:
        shutil.rmtree(pair.a.folder)
    comparison = experiment.compare()
    beat = comparison.metrics["beat_error"]
    assert (beat.verdict, beat.interval, comparison.findings) == ("too_few_pairs", None, [])
    assert "Too few pairs" in comparison_text(comparison)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": {"track_pool": "techno"}}, "track pools differ.*techno"),
        ({"labels": {"starting_conditions": "cold"}}, "starting conditions differ.*cold"),
        ({"labels": {"split": "tuning"}}, "tuning and held-out.*--split"),
        (
            {"sections": {"silence": SilenceConfig(below_lufs=-50.0)}},
            "below_lufs is -45.0 .* but -50.0",
        ),
        ({"sections": {"estimate": EstimateConfig(min_pulse=0.3)}}, "thresholds differ.*min_pulse"),
        ({"sections": {"ownership": OwnershipConfig(Owner.AI)}}, "starting conditions.*initial"),
        ({"declared": False}, "evidence differ: .* is declared .* but (estimated|measured)"),
    ],
)
def test_unlike_runs_are_refused_by_name(experiment, change, message):
    experiment.score("veteran", 7)
    odd = experiment.score("rookie", 7, **change)
    with pytest.raises(InputError, match=message) as refusal:
        experiment.compare()
    assert odd.run_id in str(refusal.value)


def test_other_gates_for_the_estimates_are_named_once_and_rule_out_every_metric(experiment):
    experiment.score("rookie", 1, sections={"estimate": EstimateConfig(min_pulse=0.3)})
    for names in (["beat_error", "tempo_change"], ["bass_overlap"]):
        with pytest.raises(InputError, match=r"estimate\.min_pulse") as refusal:
            experiment.compare(names=names)
        assert str(refusal.value).count("differ") == 1


def test_other_versions_and_another_place_for_the_tap_are_refused(experiment):
    audio, events, config = files = experiment.write("rookie", 1)
    result = experiment.replay(files, "rookie", 1)
    experiment.restate(result, lambda stored: stored["run"]["analysis"].update(mix=99))
    with pytest.raises(InputError, match=r"analysis versions differ: mix is .* but 99"):
        experiment.compare()
    experiment.restate(result, lambda stored: stored["metrics"]["silence"].update(version=99))
    refusal = setwatch(
        "compare", "veteran", "rookie", "--runs", experiment.runs, "--json", status=2
    )
    assert "definitions differ: silence's version" in refusal.stderr
    assert not refusal.stdout
    assert experiment.compare(names=["beat_error"]).findings == ["beat_error"]

    taps = replace(config.taps, master=replace(config.taps.master, limiter=Limiter.POST))
    experiment.replay((audio, events, config), "rookie", 1, taps=taps)
    with pytest.raises(InputError, match=r"clipping's limiter is pre .* but post"):
        experiment.compare()


def test_a_filter_separates_tuning_from_held_out(experiment):
    for split, seconds in (("tuning", 2), ("held-out", 3)):
        for system in ("veteran", "rookie"):
            experiment.score(system, 1, {"split": split}, seconds=seconds)
    with pytest.raises(InputError, match="may not be mixed"):
        experiment.compare()
    comparison = experiment.compare(split=Split.TUNING)
    assert (len(comparison.pairs), comparison.filtered_out) == (1, 14)


def test_a_run_with_nothing_to_measure_is_missing_and_not_zero(experiment):
    experiment.score("rookie", 1, seconds=4)  # over before its first transition
    comparison = experiment.compare()
    beat = comparison.metrics["beat_error"]
    assert (beat.pairs, beat.b.values[0], beat.b.missing_runs) == (5, None, 1)
    assert beat.b.distribution["min"] > 0
    assert beat.a.distribution["count"] == 5
    assert "rookie has no value for 1 run" in comparison_text(comparison)
    assert "differ in length" in comparison.metrics["silence"].notes[0]


def test_no_tempo_change_is_counted_where_no_tempo_was_watched(experiment):
    result = experiment.score("rookie", 1)
    assert experiment.compare().metrics["tempo_change"].b.values[0] == 0
    experiment.restate(
        result, lambda stored: stored["metrics"]["tempo_change"].update(eligible={"s": 0})
    )
    assert experiment.compare().metrics["tempo_change"].b.values[0] is None


def test_an_announced_takeover_is_an_outcome_and_not_other_evidence(experiment):
    _, events, _ = files = experiment.write("rookie", 1)
    with events.open("a") as file:
        file.write('{"type": "owner", "owner": "human", "t": 20}\n')
    assert experiment.replay(files, "rookie", 1).metrics["human_takeover"].evidence == "mixed"
    assert experiment.compare().metrics["human_takeover"].difference > 0


def test_every_run_that_is_left_out_is_listed(experiment):
    short = experiment.write("rookie", 1, seconds=1)
    experiment.replay(short, "veteran", 7)
    killed = experiment.runs / experiment.replay(short, "rookie", 7).run_id
    with sqlite3.connect(killed / "journal.sqlite") as journal:
        journal.execute("DELETE FROM meta WHERE key = 'ending'")
    journal.close()
    (killed / "result.json").unlink()
    for seed in (8, 9):
        experiment.replay(short, "veteran", seed)
        experiment.replay(short, "rookie", seed)
    experiment.replay(short, "rookie", 8)
    experiment.replay(short, None, 1)
    experiment.replay(short, "bystander", 1)
    (experiment.runs / "torn").mkdir()
    (experiment.runs / "torn/journal.sqlite").write_text("not a database")

    comparison = experiment.compare()
    assert reasons(comparison) == [
        ("killed", "rookie", 7),
        ("unreadable", None, None),
        ("unpaired", "veteran", 7),
        ("repeated", "veteran", 9),
        ("repeated", "rookie", 9),
        ("superseded", "rookie", 8),
        ("unlabelled", None, 1),
    ]
    assert (comparison.b.runs, comparison.b.failed, len(comparison.pairs)) == (9, 1, 7)
    for view in (comparison_text(comparison), comparison_page(comparison)):
        assert all(run.run_id in view for run in comparison.left_out)
        assert "defect" not in view.replace("not a defect", "")


def test_a_corrected_label_replaces_the_run_with_the_wrong_one(experiment):
    files = experiment.write("rookie", 7, seconds=1)
    experiment.replay(files, "rookie", 7, {"split": "tuning"})
    experiment.replay(files, "rookie", 7)
    assert reasons(experiment.compare()) == [("unpaired", "rookie", 7), ("superseded", "rookie", 7)]


def test_an_unknown_system_is_answered_with_the_known_ones(experiment):
    with pytest.raises(InputError, match="the systems there are rookie, veteran"):
        experiment.compare(("veteran", "Rookie"))


def test_the_page_shows_every_run_and_keeps_labels_as_text(experiment, page):
    comparison = experiment.compare()
    name = '<img src=x onerror="alert(1)">\x1b[2J'
    comparison = replace(comparison, b=replace(comparison.b, name=name))
    (experiment.folder / "page.html").write_text(comparison_page(comparison))
    page.goto((experiment.folder / "page.html").as_uri())
    assert "ms lower in <img" in " ".join(page.locator(".answer").all_inner_texts())
    assert page.locator("img").count() == 0
    assert page.locator("#beat_error circle.a, #beat_error circle.b").count() == 12
    assert page.locator("section.card").count() == 10
    assert "\x1b" not in comparison_text(comparison)


def test_the_headline_leads_with_what_was_measured_and_names_a_severe_alert(experiment):
    for seed in range(1, 7):
        audio, _, config = experiment.write("plain", seed, seconds=34)
        master = {"taps": Taps(MasterTap((1, 2)))}
        experiment.replay((audio, None, config), "plain", seed, **master)
        sound, rate = soundfile.read(audio)
        soundfile.write(audio, sound * [0, 1, 1, 1, 1, 1], rate, "FLOAT")
        experiment.replay((audio, None, config), "broken", seed, **master)
    comparison = experiment.compare(("plain", "broken"))
    measured, alerts, level = headline(comparison)
    assert measured.startswith("2 of 10 metrics could be measured")
    assert "Nothing is known of beat error" in measured
    assert "Dead channel: a severe alert in 0 of 6 runs of plain, and in 6 of 6 of broken" in alerts
    assert level.startswith("No difference was found in clipping (")
    failed = [
        each.rule for each in regressions(comparison, chosen=False) if each.status != "passed"
    ]
    assert failed == ["Severe alerts, not higher"]
    assert regressions(comparison, chosen=True)[0].status == "not_measured"


@pytest.mark.parametrize(
    ("errors_ms", "status"),
    [([40, 30, 60, 250, 45, 170], "not_measured"), ([5.1, 5.2, 5.1, 8, 5.3, 5.1], "passed")],
)
def test_an_erratic_system_does_not_pass_by_its_wide_interval(experiment, errors_ms, status):
    comparison = experiment.compare(names=["beat_error"])
    beat = comparison.metrics["beat_error"]
    interval = paired_interval([ms - 5 for ms in errors_ms], 0, tests=10)
    assert interval[0] < 0
    a, b = replace(beat.a, values=[5] * 6), replace(beat.b, values=errors_ms)
    beat = replace(beat, a=a, b=b, interval=interval, verdict=Verdict.NONE_FOUND)
    checks = regressions(replace(comparison, metrics={"beat_error": beat}), chosen=True)
    assert checks[0].status == status


def test_a_new_fault_in_every_run_is_not_offset_by_an_old_one(experiment):
    comparison = experiment.compare(names=["beat_error"])
    assert regressions(comparison, chosen=True)[1].status == "passed"
    kinds = {AlertKind.CLIPPING: (6, 0), AlertKind.DEAD_CHANNEL: (0, 6)}
    alerts = replace(comparison.severe_alerts, a=[1] * 6, b=[1] * 6, runs_by_kind=kinds)
    assert regressions(replace(comparison, severe_alerts=alerts), chosen=True)[1].status == "failed"


def test_a_regression_fails_the_command_and_an_improvement_does_not(experiment):
    gate = ("--runs", experiment.runs, "--metric", "beat_error", "--fail-on-regression")
    assert "(interval: 1" in setwatch("compare", "veteran", "rookie", *gate).stdout
    refusal = setwatch("compare", "rookie", "veteran", *gate, status=3).stderr
    assert refusal.startswith("failed        Beat error, not higher: +1")


@pytest.mark.parametrize("width", [360, 1100])
def test_long_names_hide_no_figure_and_no_verdict(experiment, browser, width):
    comparison = experiment.compare()
    a, b = (
        replace(comparison.a, name="baseline_v12"),
        replace(comparison.b, name="transformer_2026_10"),
    )
    (experiment.folder / "page.html").write_text(comparison_page(replace(comparison, a=a, b=b)))
    with watched_page(browser, viewport={"width": width, "height": 700}) as page:
        page.goto((experiment.folder / "page.html").as_uri())
        overflowing = "all => all.filter((e) => e.scrollWidth > e.clientWidth).length"
        assert page.locator("html, .card, .scroll:has(#metrics)").evaluate_all(overflowing) == 0
