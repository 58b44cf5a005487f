import pytest

from drivers.midi_reader import alsa_dropped
from drivers.names import best_matches, listed

DDJ = "DDJ-400:DDJ-400 MIDI 1 24:0"


@pytest.mark.parametrize(
    ("wanted", "names", "found"),
    [
        ("ddj-400", ["Midi Through:Midi Through Port-0 14:0", DDJ], [DDJ]),
        ("DDJ-400:DDJ-400 MIDI 1 20:0", [DDJ], [DDJ]),
        ("Scarlett: USB (hw:1,0)", ["Scarlett: USB (hw:2,0)"], ["Scarlett: USB (hw:2,0)"]),
        ("hw:1,0", ["A (hw:1,0)", "B (hw:2,0)"], ["A (hw:1,0)"]),
        ("hw:1,0", ["B (hw:2,0)"], []),
        ("(hw:1,0)", ["B (hw:2,0)"], []),
        ("Mixxx", ["Mixxx-01", "Mixxx"], ["Mixxx"]),
        ("ai", ["main:human", "main:ai"], ["main:ai"]),
        ("deck", ["deck-a", "deck-b"], ["deck-a", "deck-b"]),
        ("Scarlett", ["default", "pulse"], []),
    ],
)
def test_the_closest_names_are_found(wanted, names, found):
    assert best_matches(wanted, names) == found


@pytest.mark.parametrize(
    ("wanted", "rival", "name"),
    [("deck", "deck-ai", "dj:deck-ai"), ("X1:X1 20:0", "X1:X1 24:0", "X1:X1 24:0")],
)
def test_a_missing_port_does_not_take_its_neighbours(wanted, rival, name):
    assert best_matches(wanted, [name], rivals=[wanted, rival]) == []
    assert best_matches(rival, [name], rivals=[wanted, rival]) == [name]


def test_a_long_list_of_names_is_cut_short():
    assert listed([]) == "none"
    assert listed([str(number) for number in range(20)]).endswith('"11" and 8 more')


def test_a_dropped_alsa_subscription_is_seen_in_the_kernels_table():
    table = (
        'Client 128 : "ours" [User]\n  Port   0 : "in" (-We-)\n    Connected From: 24:0\n'
        'Client 129 : "also-ours" [User]\n  Port   0 : "in" (-We-)\n'
        'Client 130 : "Mixxx" [User]\n  Port   0 : "in" (-We-)\n    Connected From: 24:0\n'
    )
    assert not alsa_dropped(table, "ours", "24:0")
    assert alsa_dropped(table, "also-ours", "24:0")
    assert not alsa_dropped("a table of another shape", "ours", "24:0")
