from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.alerts.audio import Plans
from monitor.model.config import HoursConfig
from monitor.sources.hours import OpeningHours, next_closure

BERLIN = ZoneInfo("Europe/Berlin")
CLUB = HoursConfig(friday="22:00-04:00", saturday="12:00-15:00, 22:00 - 6:00")
CAFE = HoursConfig(daily="08:00-08:03, 08:05-08:06", sunday="Closed")


def unix(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


def is_closed(hours, moment):
    closure = next_closure(hours, moment, BERLIN)
    return closure is not None and closure.start <= moment


@pytest.mark.parametrize(
    ("moment", "closed"),
    [
        ("2027-01-01 21:59:59", True),
        ("2027-01-01 22:00", False),
        ("2027-01-02 03:59:59", False),
        ("2027-01-02 04:00", True),
        ("2027-01-02 13:00", False),
        ("2027-01-03 05:00", False),
        ("2027-01-05 23:00", True),
    ],
)
def test_a_night_belongs_to_the_day_on_which_it_began(moment, closed):
    assert is_closed(CLUB, unix(moment)) == closed


@pytest.mark.parametrize(("saturday", "hours"), [("2027-03-27", 7), ("2027-10-30", 9)])
def test_the_night_on_which_the_clocks_change_ends_by_the_clock_on_the_wall(saturday, hours):
    opening = unix(f"{saturday} 22:00")
    assert next_closure(CLUB, opening, BERLIN).start - opening == hours * 3600


@pytest.mark.parametrize(
    "hours", [HoursConfig(), HoursConfig(daily="00:00-24:00"), HoursConfig(daily="6:00-6:00")]
)
def test_a_venue_that_never_closes_has_no_closure(hours):
    assert next_closure(hours, unix("2027-03-28 01:30"), BERLIN) is None


def test_a_venue_that_never_opens_is_closed():
    assert is_closed(HoursConfig(daily="closed"), unix("2027-03-28 01:30"))


@pytest.mark.parametrize("text", ["9-17", "25:00-03:00", "22:00-24:01", "22:00-02:00,", "open"])
def test_hours_that_cannot_be_read_are_refused_by_day(text):
    with pytest.raises(ValueError, match="`monday`"):
        HoursConfig(monday=text)


def test_a_closed_night_is_declared_once_from_the_first_frame():
    opening_hours, start = OpeningHours(CLUB, BERLIN), unix("2027-01-02 10:00")
    events = [event for t in range(7000) for event in opening_hours.follow("run", t, start + t)]
    assert [(e.t, e.duration_s, e.source) for e in events] == [(0, 7200, "hours")]


UPSETS = st.one_of(
    st.integers(-400, 400), st.sampled_from([86_400, -86_400, "new run", CAFE, CLUB, HoursConfig()])
)


@given(st.lists(st.tuples(UPSETS, st.integers(1, 200)), max_size=8))
def test_planned_silence_is_the_closed_time_through_jumps_new_runs_and_reloads(upsets):
    opening_hours, plans = OpeningHours(CAFE, BERLIN), Plans()
    run, t, wall = 0, 0, unix("2027-01-02 07:58")
    for upset, seconds in [(0, 150), *upsets]:
        if upset == "new run":
            run, t, plans = run + 1, 0, Plans(plans.carry(t))
        elif isinstance(upset, HoursConfig):
            opening_hours.hours = upset
        else:
            wall += 2 * upset
        for second in range(seconds):
            if wall % 60 == 0 or not second:
                closed = is_closed(opening_hours.hours, wall)
            covered_already = plans.until_s(t) is not None
            assert not second or covered_already == closed
            for event in opening_hours.follow(str(run), t, wall):
                plans.add(event, t)
                assert not (closed and covered_already) or plans.until_s(t)
            assert (plans.until_s(t) is not None) == closed == (opening_hours.opens_at is not None)
            t, wall = t + 1, wall + 1
