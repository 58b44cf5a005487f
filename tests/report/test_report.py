import csv
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from monitor.model.config import Labels, StorageConfig
from monitor.model.events import Owner, Port, Track
from monitor.model.inputs import Gap
from monitor.report.pages import _prose
from monitor.report.result import clock_readings, load_result, when
from monitor.report.verdict import findings
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from monitor.store.format import Anchor
from tests.daemon import result_of, setwatch
from tests.store.nights import begin

RATE = 16_000
TEN_PM = datetime(2027, 1, 2, 21, tzinfo=UTC).timestamp()
NASTY = '=cmd|<img src=x onerror="alert(1)">\x1b[2J'


def store(folder, seconds, gap=range(0), end=True, controller=True, **labels):
    """A live run of the demo that starts at 22:00, one hour east of Greenwich."""
    simulated = SimulatedSet(Scenario(rate=RATE))
    config = replace(
        simulated.config, storage=StorageConfig(dir=str(folder)), labels=Labels(**labels)
    )
    loop = begin(config, RATE)
    loop.writer.backlog.add_anchor(Anchor(0, 0, TEN_PM, 3600))
    loop.writer.journal.commit()
    for t in range(seconds):
        for event in simulated.events(t, t + 1):
            if controller or not isinstance(event, Port):
                loop.apply(replace(event, title=NASTY) if isinstance(event, Track) else event)
        loop.apply(Gap(RATE)) if t in gap else loop.feed(simulated.render(t * RATE, RATE))
    if end:
        loop.finish()
        loop.writer.audio.write()
        loop.writer.end()
    else:
        loop.writer.journal.commit()
        loop.writer.journal.close()
    return loop.writer.folder


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return store(tmp_path_factory.mktemp("runs"), 90, gap=range(80, 89), system=NASTY)


def history(folder):
    return " ".join(f"{f.headline} {f.detail}" for f in findings(load_result(folder)))


def test_the_report_opens_with_what_happened_in_local_time(night):
    text = " ".join(setwatch("report", night).stdout.split())
    assert "The music stopped once. At 22:00:54 for 6.0 s." in text
    assert "It clipped once. At 22:00:23" in text
    assert "A human took over once. At 22:00:17." in text
    assert "There was no audio for 9.0 s, 10.0% of the time." in text


@pytest.mark.parametrize(
    ("options", "said", "not_said"),
    [
        ({}, "The music did not stop. ", "unknown"),
        ({"gap": range(5)}, "Whether the music stopped is unknown.", "did not"),
        ({"gap": range(2, 4)}, "did not stop while it was watched", "All of the audio"),
        ({"controller": False}, "Takeovers were not watched.", "Nobody took over"),
        ({"end": False}, "killed, or lost power. Nothing after 22:00:05 is known.", "going"),
    ],
)
def test_a_quiet_run_claims_no_more_than_was_watched(tmp_path, options, said, not_said):
    folder = store(tmp_path, 5, **options)
    assert said in history(folder)
    assert not_said not in history(folder)
    setwatch("report", folder, "--html", tmp_path / "page.html")


def test_a_night_on_which_the_ai_was_never_seen_is_no_all_clear(tmp_path):
    result = load_result(store(tmp_path, 5))
    unowned = [replace(span, owner=Owner.NONE) for span in result.ownership]
    headlines = [finding.headline for finding in findings(replace(result, ownership=unowned))]
    assert "The AI was never seen to have the set." in headlines


def test_local_time_follows_a_jump_of_the_clock_and_the_end_of_summer_time():
    anchors = [
        Anchor(0, 0, TEN_PM, 7200),
        Anchor(60, 60, TEN_PM + 60.1, 7200),
        Anchor(120, 120, TEN_PM + 720, 7200),
        Anchor(180, 180, TEN_PM + 780, 3600),
    ]
    clock = clock_readings(anchors)
    assert len(clock) == 3
    assert [when(clock, t) for t in (61, 121, 181)] == ["23:01:01", "23:12:01", "22:13:01"]


def test_the_page_works_offline_and_plays_its_clips(night, tmp_path, page):
    setwatch("report", night, "--html", tmp_path / "night.html")
    page.goto((tmp_path / "night.html").as_uri())
    assert "The music stopped once." in page.locator(".findings li").first.inner_text()
    assert page.locator("img").count() == 0
    assert NASTY[:20] in page.locator("main").inner_text()
    assert page.locator(".timeline .severe").count() == 3
    assert page.locator(".timeline .tall .gap").count() == 1
    lengths = page.locator("audio").evaluate_all(
        "all => Promise.all(all.map(a => (a.muted = true) && a.play().then(() => a.duration)))"
    )
    assert lengths == pytest.approx([20] * 4, abs=0.01)


def test_a_name_in_backticks_is_set_as_code_and_other_markup_stays_text():
    assert _prose("send `owner` <b>") == "send <code>owner</code> &lt;b&gt;"


def test_csv_holds_text_as_text_and_unknowns_as_empty_cells(night, tmp_path):
    result = result_of("report", night, "--csv", tmp_path)
    with (tmp_path / "transitions.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert first["title_from"] == "'" + NASTY.replace("\x1b", "\ufffd")
    assert first["local_time"] == "2027-01-02T22:00:07+01:00"
    assert float(first["beat_error_ms"]) == result["transitions"][0]["beat_error_ms"]
    with (tmp_path / "takeovers.csv").open(newline="") as file:
        [takeover] = csv.DictReader(file)
    assert (takeover["number"], takeover["reason"]) == ("1", "")


def test_runs_are_listed_and_filtered_and_a_damaged_one_is_not_dropped(tmp_path):
    config = tmp_path / "booth.toml"
    config.write_text('[storage]\ndir = "."')
    first = store(tmp_path, 1, system=NASTY, seed=0).name
    killed = store(tmp_path, 2, gap=range(2), end=False, system="b", seed=1).name
    (tmp_path / "30000101-000000-0000").mkdir()
    soundfile.write(
        tmp_path / "30000101-000000-0000/journal.sqlite", np.ones(999), RATE, format="WAV"
    )

    def ids(*options):
        return [run["run_id"] for run in result_of("runs", "-c", config, *options)]

    assert ids("--seed", 0) == ids("--seed", 0, "--since", "1h") == [first]
    assert ids("--seed", 0, "--since", "2999-01-01") == []
    assert ids("--status", "Killed", "--alert", "audio_lost") == [killed]
    table = setwatch("runs", "-c", config).stdout
    assert [line.split()[0] for line in table.splitlines()[1:3]] == [first, killed]
    assert "unreadable" in table
    assert "\x1b" not in table
