from datetime import datetime, timedelta

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.model.alerts import AlertKind
from monitor.model.taps import Tap
from monitor.report.gate import RuleStatus, parse_rule
from monitor.report.nights import findings_of
from monitor.report.result import load_result, store_result
from monitor.report.verdict import Tone, findings
from monitor.runtime.rescore import replay_run
from tests.report.scripted import live_run

EVENING = datetime(2027, 1, 1, 22).astimezone()
stretches = st.tuples(st.sampled_from("mmsopguha"), st.sampled_from([1, 5]))
scripts = st.lists(stretches, max_size=4).map(lambda parts: "".join(c * n for c, n in parts))


def stored(runs, script, began=EVENING, **options):
    return load_result(live_run(runs, began, script, **options).writer.folder)


def told(statements):
    return " ".join(f"{each.headline} {each.detail}" for each in statements)


@given(
    scripts,
    st.sampled_from(["finished", "finished", "killed", "interrupted"]),
    st.sampled_from(["unknown", "post"]),
)
@example("", "finished", "unknown")
@example("mmmmm", "finished", "unknown")
def test_no_green_tick_contradicts_what_happened(tmp_path_factory, script, ending, limiter):
    result = stored(tmp_path_factory.mktemp("runs"), script, ending=ending, limiter=limiter)
    whole = ending == "finished"
    heard = whole and bool(script) and "g" not in script
    true = {
        "The music did not stop.": heard and "sssss" not in script,
        "It did not clip.": heard and limiter != "post" and not {*"op"} & {*script},
        "Nobody took over at a controller.": whole and bool(script) and not {*"uh"} & {*script},
        "All of the audio was watched.": heard,
    }
    green = [each.headline for each in findings(result) if each.tone is Tone.GOOD]
    assert [headline for headline in green if not true[headline]] == []
    if set(script) == {"m"} and whole and limiter != "post":
        assert len(green) == 4
    passed = parse_rule("alerts.silence==0").check(result).status is RuleStatus.PASSED
    assert not passed or true["The music did not stop."]
    levels = parse_rule("taps.master.clipped_samples>=0").check(result).status
    assert (levels is RuleStatus.PASSED) == heard


def test_an_ai_that_was_never_seen_is_not_known_to_have_been_there(tmp_path):
    result = stored(tmp_path, "mmm")
    for rule in map(parse_rule, ("alerts.ai_lost==0", "human_takeover.count==0")):
        assert rule.check(result).status is RuleStatus.PASSED
        assert rule.check(replace(result, ownership=[])).status is RuleStatus.NOT_MEASURED


def test_a_run_killed_in_a_silence_says_so_and_so_does_its_replay(tmp_path):
    folder = live_run(tmp_path, EVENING, "mmmmmss", "killed", record=True).writer.folder
    for result in (store_result(folder), replay_run(folder)):
        first, *rest = findings(result)
        assert "was killed" in first.headline
        assert "silent for 2.0 s" in first.detail
        assert Tone.GOOD not in [each.tone for each in rest]


def test_a_run_says_that_the_one_before_was_killed(tmp_path):
    stored(tmp_path, "mmm", ending="killed")
    after = stored(tmp_path, "mmm", EVENING + timedelta(seconds=63))
    said = told(findings_of(after, tmp_path / after.run_id))
    assert "The run before was killed, or lost power. At 22:00:03, 1 min 0 s before" in said
    later = stored(tmp_path, "mmm", EVENING + timedelta(seconds=70))
    assert "killed" not in told(findings_of(later, tmp_path / later.run_id))


def test_lost_audio_is_not_stopped_music(tmp_path):
    result = stored(tmp_path, "mmm" + "s" * 4 + "g" * 20 + "ss" + "mmm")
    assert "The music stopped once. At 22:00:03 for 6.0 s." in told(findings(result))


def test_one_overload_on_several_taps_is_counted_once(tmp_path):
    result = stored(tmp_path, "mmooomm")
    [clipped] = [alert for alert in result.alerts if alert.kind is AlertKind.CLIPPING]
    alerts = [replace(clipped, tap=tap) for tap in Tap]
    assert "It clipped once. The alerts cover 3.0 s." in told(
        findings(replace(result, alerts=alerts))
    )


def test_the_most_harmful_comes_first(tmp_path):
    result = stored(tmp_path, "mmoomm" + "l" * 30 + "mmm")
    assert [each.headline for each in findings(result)[:2]] == [
        "A channel was dead once.",
        "It clipped once.",
    ]
