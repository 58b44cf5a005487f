import csv
from datetime import date, datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from monitor.model.errors import InputError
from monitor.model.mix import TempoChanged
from monitor.report.gate import RuleStatus, parse_rule
from monitor.report.joined import TIMES, join
from monitor.report.nights import findings_of, last_night, nights_between, parse_time
from monitor.report.result import Result, load_result
from monitor.report.text import night_table
from monitor.report.verdict import Tone
from monitor.runtime.replay import replay_files
from monitor.store.booth import BoothIdentity
from monitor.store.folders import list_runs
from monitor.store.format import JOURNAL, Mode
from tests.browser import watched_page
from tests.daemon import result_of, setwatch
from tests.report.scripted import live_run
from tests.sets import scored, write_set

NOON = 12


def at(day, hour, minute=0, second=0):
    return datetime(2026, 3, day, hour, minute, second).astimezone()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Monday is quiet, Tuesday has no run, and Wednesday is a bad night of three."""
    runs = tmp_path_factory.mktemp("runs")
    (runs / "booth.toml").write_text('[storage]\ndir = "."')
    live_run(runs, at(2, 22), "m" * 30)
    live_run(runs, at(4, 22), "m" * 10 + "s" * 5 + "mmmmm" + "h" + "m" * 9, "killed")
    second = live_run(runs, at(4, 22, 2), "m" * 10 + "g" * 5 + "m" * 11 + "s" * 4)
    live_run(runs, at(4, 22, 2, 30), "sss" + "m" * 27, carry=second.engine.carry)
    live_run(runs, at(5, 12), "mmm")
    return runs


def test_last_night_covers_all_its_runs_and_the_time_between_them(runs):
    night = last_night(runs, NOON, at(5, 15))
    assert (len(night.runs), night.down_s, night.run.duration_s) == (3, 90, 180)
    silences = [(a.start_s, a.end_s) for a in night.alerts if a.kind == "silence"]
    assert [edge for pair in silences for edge in pair] == pytest.approx(
        [10, 15, 146, 153], abs=0.2
    )
    assert night.metrics["silence"].value["seconds"] == pytest.approx(12, abs=0.3)
    assert night.metrics["human_takeover"].value["per_ai_minute"] == pytest.approx(60 / 80)
    said = " ".join(f"{each.headline} {each.detail}" for each in findings_of(night))
    assert "The music stopped twice." in said
    assert "The monitor was killed, or lost power. At 22:00:30" in said
    assert "The monitor was down once, for 1 min 30 s" in said


def test_a_night_with_no_run_is_never_passed_over_in_silence(runs):
    first = findings_of(last_night(runs, NOON, at(9, 9)))[0]
    assert first.headline == "No run covers the night of Sun 08 Mar."
    with pytest.raises(InputError, match="nothing is known"):
        nights_between(runs, NOON, at(3, 0), at(4, 0))


def test_a_demo_stands_in_only_where_there_has_been_no_real_run(tmp_path):
    live_run(tmp_path, at(3, 22), "mmm", mode=Mode.DEMO)
    assert [night.date.day for night in last_night(tmp_path, NOON, at(4, 9)).nights] == [3]
    live_run(tmp_path, at(2, 22), "mmm")
    first = findings_of(last_night(tmp_path, NOON, at(4, 9)))[0]
    assert first.headline == "No run covers the night of Tue 03 Mar."


def all_clears(report):
    passed = parse_rule("alerts.silence==0").check(report).status is RuleStatus.PASSED
    return [each.headline for each in findings_of(report) if each.tone is Tone.GOOD] + [
        "passed"
    ] * passed


def test_a_quiet_run_clears_no_night_that_it_did_not_watch(tmp_path):
    live_run(tmp_path, at(2, 22), "mmm")
    assert len(all_clears(last_night(tmp_path, NOON, at(2, 23)))) == 5
    assert len(all_clears(last_night(tmp_path, NOON, at(3, 9)))) == 5
    assert not all_clears(last_night(tmp_path, NOON, at(4, 9)))
    week = nights_between(tmp_path, NOON, at(1, 9), at(6, 9))
    assert findings_of(week)[0].headline == (
        "No run covers the night of Sun 01 Mar, or the nights of Tue 03 Mar to Thu 05 Mar."
    )
    assert not all_clears(week)

    live_run(tmp_path, at(4, 13), "mmm")  # started again, after a night with none
    afternoon = last_night(tmp_path, NOON, at(4, 14))
    assert findings_of(afternoon)[0].headline == "No run covers the night of Tue 03 Mar."
    assert not all_clears(afternoon)


def test_a_range_whose_first_nights_have_no_run_fails_a_gate(tmp_path):
    (tmp_path / "booth.toml").write_text('[storage]\ndir = "."')
    live_run(tmp_path, at(1, 22), "mmm")
    live_run(tmp_path, at(5, 22), "mmm")
    week = "--since", "2026-03-02", "--until", "2026-03-05", "--require", "alerts.severe==0"
    refused = setwatch("report", "-c", tmp_path / "booth.toml", *week, status=3)
    assert "no run covers the nights of Mon 02 Mar to Wed 04 Mar" in refused.stderr


def test_a_closed_night_needs_no_run_and_hides_no_open_one(tmp_path):
    live_run(
        tmp_path, at(2, 22), "mmm", hours={"monday": "22:00-22:01", "wednesday": "20:00-22:00"}
    )
    assert all_clears(last_night(tmp_path, NOON, at(4, 9)))
    closed = nights_between(tmp_path, NOON, at(1, 9), at(4, 19))
    assert [str(row[1]) for row in night_table(closed)[1:]] == ["closed", "3.0 s", "closed"]
    assert all_clears(closed)
    for report in (
        last_night(tmp_path, NOON, at(6, 9)),
        nights_between(tmp_path, NOON, at(1, 9), at(6, 9)),
        nights_between(tmp_path, NOON, at(1, 9), at(4, 21)),
    ):
        assert findings_of(report)[0].headline == "No run covers the night of Wed 04 Mar."
        assert not all_clears(report)
    assert report.nights[-1].unwatched_s == 3600


def test_a_run_whose_rollover_is_late_covers_the_start_of_the_next_night(tmp_path):
    live_run(tmp_path, at(2, 11, 59, 59), "m" * 40, hours={"daily": "11:59-14:00"})
    assert all_clears(nights_between(tmp_path, NOON, at(2, 11), at(2, 12, 1, 30)))
    assert not all_clears(nights_between(tmp_path, NOON, at(2, 11), at(2, 12, 2)))


@pytest.mark.parametrize(("hours", "told"), [("23:00-03:00", False), ("22:30-03:00", True)])
def test_a_run_is_told_of_a_power_cut_before_it_unless_the_venue_was_closed(tmp_path, hours, told):
    live_run(tmp_path, at(2, 22), "mmm", "killed", hours={"daily": hours})
    folder = live_run(tmp_path, at(2, 22, 59), "mmm").writer.folder
    first = findings_of(load_result(folder), folder)[0]
    assert first.headline.startswith("The run before was killed") == told


def test_a_night_with_a_run_that_cannot_be_read_is_not_all_clear(tmp_path):
    live_run(tmp_path, at(2, 22), "mmm")
    (live_run(tmp_path, at(2, 23), "sssss").writer.folder / JOURNAL).write_bytes(b"torn" * 999)
    assert not all_clears(last_night(tmp_path, NOON, at(3, 9)))


def test_the_rest_of_a_night_whose_monitor_died_counts_as_unwatched(tmp_path):
    live_run(tmp_path, at(2, 22), "mmm", "killed")
    for now, hours in ((at(3, 9), 11), (at(3, 15), 14)):
        [night] = last_night(tmp_path, NOON, now).nights
        assert (night.watched_s, night.unwatched_s) == (3, hours * 3600 - 3)


@pytest.mark.parametrize(
    ("hours", "missed_s"),
    [("22:00-03:00", 5 * 3600 - 3), ("21:00-22:00", 3600), ("21:59-22:00", 0), ("closed", 0)],
)
def test_opening_hours_with_no_run_are_not_all_clear(tmp_path, hours, missed_s):
    live_run(tmp_path, at(2, 22), "mmm", hours={"daily": hours})
    report = last_night(tmp_path, NOON, at(3, 9))
    assert (report.nights[0].missed_open_s, report.nights[0].unwatched_s) == (missed_s, missed_s)
    assert bool(all_clears(report)) == (not missed_s)
    assert all_clears(nights_between(tmp_path, NOON, at(2, 22), at(2, 22, 1)))


@pytest.mark.parametrize(("back_s", "clear"), [(100, True), (110, False)])
def test_a_booth_that_is_switched_off_is_a_fault_only_while_open(tmp_path, back_s, clear):
    live_run(tmp_path, at(2, 22), "mmmmmcuggg", "killed")
    live_run(tmp_path, at(2, 22) + timedelta(seconds=back_s), "mmm")
    report = last_night(tmp_path, NOON, at(3, 9))
    assert {alert.kind for alert in report.alerts} == {"audio_lost", "midi_lost"}
    assert (report.nights[0].severe_alerts, report.nights[0].unwatched_s) == (0, 0 if clear else 5)
    assert ({each.tone for each in findings_of(report)} == {Tone.GOOD}) == clear
    assert (parse_rule("alerts.severe==0").check(report).status is RuleStatus.PASSED) == clear


def test_a_booth_that_is_still_off_at_the_rollover_is_no_fault_of_the_next_night(tmp_path):
    before = live_run(tmp_path, at(2, 11, 59, 50), "mmcugggggg")
    live_run(tmp_path, at(2, 12), "ggg", carry=before.engine.carry)
    report = last_night(tmp_path, NOON, at(3, 9))
    assert [alert.start_s < -1 for alert in report.alerts] == [True, True]
    assert report.nights[0].severe_alerts == 0


def test_between_two_runs_only_the_opening_hours_are_missed(tmp_path):
    for day in (2, 4):
        live_run(tmp_path, at(day, 22), "mmm", hours={"daily": "22:00-22:10"})
    said = [each.detail for each in findings_of(nights_between(tmp_path, NOON, None, at(5, 9)))]
    assert any(each.startswith("The monitor was down twice, for 19 min 57 s") for each in said)


def test_closing_time_excuses_no_clipping_and_no_fault_from_before_it(tmp_path):
    live_run(tmp_path, at(2, 22), "mmummmcmoooommm")
    bad = [s.headline for s in findings_of(last_night(tmp_path, NOON, at(3, 9))) if s.tone == "bad"]
    assert sorted(bad) == ["It clipped once.", "MIDI lost, once."]


def test_booths_that_share_a_folder_each_have_their_own_night(tmp_path):
    bar = {"audio": {"device": "bar"}, "http": {"listen": "127.0.0.1:9480"}}
    main = live_run(tmp_path, at(2, 22), "m" * 10).writer
    other = live_run(tmp_path, at(2, 22, 0, 1), "msssssmm", **bar).writer
    live_run(tmp_path, at(3, 22), "mmm", **bar)

    def night(now, writer):
        return last_night(tmp_path, NOON, now, BoothIdentity.of(writer.config, Mode.LIVE))

    assert (night(at(3, 9), main).runs, night(at(3, 9), other).runs) == ([main.id], [other.id])
    assert not all_clears(night(at(4, 9), main))
    with pytest.raises(InputError, match="several booths"):
        last_night(tmp_path, NOON, at(3, 9))


def test_a_booth_whose_whole_config_changed_keeps_its_earlier_runs(tmp_path):
    live_run(tmp_path, at(2, 22), "mmm")
    changed = {"audio": {"device": "new"}, "http": {"listen": "127.0.0.1:9480"}}
    config = live_run(tmp_path, at(2, 23), "mmm", **changed).writer.config
    assert len(last_night(tmp_path, NOON, at(3, 9), BoothIdentity.of(config, Mode.LIVE)).runs) == 2


def test_every_field_in_seconds_is_known_as_a_time_to_shift_or_as_none():
    schemas = msgspec.json.schema_components([Result, TempoChanged])[1].values()
    names = {name for each in schemas for name in each.get("properties", ())}
    lengths = {"duration_s", "held_s", "contested_s", "heard_s", "audio_s", "wall_s"}
    others = {"ended_silent_s", "position_s", "bass_overlap_s", "bpm_per_s"}
    times = {name for name in names if name.endswith("_s")} - lengths - others
    assert times | {"t"} == TIMES | {"reloads_s"}


def test_a_later_runs_reloads_are_on_the_nights_clock(runs):
    first, second = (load_result(folder) for folder in list_runs(runs)[1:3])
    both = [replace(each, run=replace(each.run, reloads_s=[5.0])) for each in (first, second)]
    assert join(both)[0].run.reloads_s == [5, 125]


def test_a_week_has_a_row_for_each_night_and_unknown_is_not_zero(runs):
    week = nights_between(runs, NOON, at(1, 9), at(5, 9))
    rows = {n.date.day: (n.dead_air_s, n.severe_alerts, n.unwatched_s) for n in week.nights}
    assert rows == {
        1: (None, None, None),
        2: (0, 0, 0),
        3: (None, None, None),
        4: (pytest.approx(12, abs=0.3), 3, 95),
    }


def test_joining_one_run_changes_none_of_its_numbers(tmp_path):
    audio, events, config, _ = write_set(tmp_path, 130, rate=8000)
    result = replay_files(audio, config, events)
    assert result.metrics["tempo_change"].value["count"]
    ours, theirs = scored(join([load_result(tmp_path / "runs" / result.run_id)])[0]), scored(result)
    for metric in ours["metrics"].values():
        assert metric["missing"].pop("runs") == 0
    for metrics in (ours["metrics"], theirs["metrics"]):
        takeover = metrics["human_takeover"]["value"]
        takeover |= {key: pytest.approx(takeover[key], abs=1e-4) for key in ("per_ai_minute",)}
        del takeover["interval_95"]
    assert ours == theirs


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7d", at(2, 9)),
        (" 12H", at(8, 21)),
        ("2026-03-04", at(5, 0)),
        ("2026-03-04 21:30", at(4, 21, 30)),
    ],
)
def test_a_time_is_a_time_ago_or_a_date(text, expected):
    assert parse_time("--until", text, at(9, 9), day_end=True) == expected


def test_the_command_reports_and_gates_a_range(runs, tmp_path):
    options = ("-c", runs / "booth.toml", "--since", "2026-03-04", "--until", "2026-03-04")
    report = result_of("report", *options, "--csv", tmp_path)
    assert (len(report["runs"]), report["down_s"]) == (3, 90)
    assert report["nights"][0]["date"] == str(date(2026, 3, 4))
    with (tmp_path / "alerts.csv").open() as file:
        assert [row["run_id"] for row in csv.DictReader(file)] == [
            report["runs"][n] for n in (0, 1, 1)
        ]
    refused = setwatch("report", *options, "--require", "alerts.clipping==0", status=3)
    assert "not measured  alerts.clipping == 0: it is 0 (the monitor was down" in refused.stderr
    assert "give a time ago" in setwatch("report", "--since", "3/4/26", status=2).stderr


def test_the_page_fits_a_phone_and_paper_and_hatches_what_was_not_watched(runs, tmp_path, browser):
    file = tmp_path / "night.html"
    setwatch(
        "report",
        "-c",
        runs / "booth.toml",
        "--since",
        "2026-03-04",
        "--until",
        "2026-03-04",
        "--html",
        file,
    )
    with watched_page(browser, viewport={"width": 360, "height": 740}) as page:
        page.goto(file.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        lane = page.locator("span:text-is('Transitions') + .lane").first
        assert lane.inner_text() == "not watched"
        page.locator("span:text-is('Silence') + .lane .severe").first.click()
        assert "Silence" in page.locator(".card:target").inner_text()
        page.locator("details").evaluate_all("all => all.forEach((each) => (each.open = true))")
        assert not {*"`{"} & {*page.locator("main").inner_text()}
        page.emulate_media(media="print")
        assert page.locator("tbody tr:visible").count() == page.locator("tbody tr").count()
