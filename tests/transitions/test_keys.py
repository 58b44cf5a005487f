import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.decks.keys import Key, parse_key

ALL_KEYS = [Key(tonic, minor) for tonic in range(12) for minor in (False, True)]


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("Am", ["Am", "A minor", "Amin", "a MIN", "8A", "08a", "1m", " A:min "]),
        ("C", ["C", "C major", "Cmaj", "8B", "1d", "B#"]),
        ("F#", ["F#", "F♯", "Gb", "G♭ major", "F-sharp major", "2B", "7d"]),
        ("Ebm", ["Ebm", "EBM", "D#m", "E flat minor", "2A", "7m"]),
        ("Bb", ["Bb", "bb", "A#"]),
        ("Bm", ["Bm", "bm", "10A", "3m"]),
    ],
)
def test_every_spelling_of_a_key_comes_out_the_same(name, spellings):
    assert {str(parse_key(text)) for text in spellings} == {name}


@pytest.mark.parametrize("text", ["", "H", "13A", "0A", "8C", "A dorian", "Amm", "unknown", "8"])
def test_an_unknown_spelling_is_no_key(text):
    assert parse_key(text) is None


@given(st.text(max_size=12) | st.text("abm#1089 ", max_size=4))
def test_any_text_is_a_key_or_none(text):
    assert parse_key(text) in [None, *ALL_KEYS]


def test_names_and_wheel_positions_read_back():
    for key in ALL_KEYS:
        assert parse_key(str(key)) == parse_key(f"{key.hour}{'BA'[key.minor]}") == key


def test_a_key_mixes_with_itself_its_two_neighbours_and_its_relative():
    friends = {str(key) for key in ALL_KEYS if parse_key("Am").compatible(key)}
    assert friends == {"Am", "Em", "Dm", "C"}
    assert parse_key("12B").compatible(parse_key("1B"))


def test_transposing_wraps_round_the_octave():
    assert str(parse_key("Bm").transposed(2)) == "C#m"
    assert str(parse_key("C").transposed(-1)) == "B"
