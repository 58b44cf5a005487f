from msgspec.structs import replace

from monitor.model.mix import Titled
from monitor.transitions.titles import with_titles

TITLES = [Titled(t=t, title=title) for t, title in [(0, "A"), (100, "B"), (200, "C"), (300, "D")]]


def listed(plays):
    return [(play.title, play.start_s, play.end_s) for play in with_titles(plays, TITLES)]


def test_with_no_pool_the_titles_are_the_tracklist():
    assert listed([]) == [("A", 0, 100), ("B", 100, 200), ("C", 200, 300), ("D", 300, None)]


def test_titles_cut_and_name_unknown_music_and_leave_the_rest():
    blank = replace(with_titles([], TITLES)[0], title=None)
    known = replace(blank, path="a.flac", title="Mine", end_s=105)
    plays = [known, replace(blank, start_s=92, end_s=310), replace(blank, start_s=305, end_s=None)]
    assert listed(plays) == [("Mine", 0, 105), ("B", 92, 200), ("C", 200, 310), ("D", 305, None)]
