import numpy as np
import pytest

from tests.decks.music import A_MINOR, C_MAJOR, OUT, RATE, chords, clock, drums, hear

TIME = clock(16)
DRUMS = drums(TIME * 2)


def key_of(sound):
    return hear(sound)[0].key(OUT, 0, 16)


@pytest.mark.parametrize(
    ("progression", "tonic", "minor"), [(A_MINOR, 9, True), (C_MAJOR, 0, False)]
)
@pytest.mark.parametrize("semitones", [0, -5, -3, 1, 5, 0.35, -1.3])
def test_the_key_follows_the_pitch_to_the_nearest_semitone(progression, tonic, minor, semitones):
    key = key_of(DRUMS + chords(TIME, TIME / 2, progression, semitones))
    assert (key.tonic, key.minor) == ((tonic + round(semitones)) % 12, minor)
    assert 0.5 <= key.confidence <= 1


@pytest.mark.parametrize(
    ("progression", "tonic", "minor"), [(A_MINOR, 9, True), (C_MAJOR, 0, False)]
)
def test_one_held_chord_has_a_key(progression, tonic, minor):
    key = key_of(DRUMS + chords(TIME, 0 * TIME, progression))
    assert (key.tonic, key.minor, key.confidence >= 0.5) == (tonic, minor, True)


@pytest.mark.parametrize(
    "sound",
    [
        0 * TIME,
        np.random.default_rng(0).normal(0, 0.1, len(TIME)),
        DRUMS,
        0.1 * np.sin(2 * np.pi * 440 * TIME),
        0.1 * (TIME * 55 % 1),
        chords(TIME, TIME / 2, semitones=0.5),
    ],
    ids=["silence", "noise", "drums", "one note", "buzz", "a quarter tone out"],
)
def test_these_have_no_confident_key(sound):
    key = key_of(sound)
    assert key is None or 0 <= key.confidence < 0.5


def test_drums_that_ring_faintly_on_a_chord_have_no_confident_key():
    ring = 0.8 * chords(TIME, 0 * TIME) * np.exp(-10 * (TIME % 0.5))
    rumble = np.resize(np.random.default_rng(0).normal(0, 0.03, RATE // 2), len(TIME))
    assert key_of(0.2 * DRUMS + ring + rumble).confidence < 0.5


def test_a_loud_moment_does_not_outvote_the_rest():
    stab = 30 * chords(TIME, 0 * TIME, C_MAJOR, 6) * (abs(TIME - 8) < 1.5)
    noise = np.random.default_rng(0).normal(0, 0.1, len(TIME))
    key = key_of(noise + chords(TIME, TIME / 2) + stab)
    assert (key.tonic, key.minor) == (9, True)
    assert key.confidence >= 0.5


def test_a_passage_that_is_half_in_each_of_two_keys_is_not_confident():
    key = key_of(chords(TIME, TIME / 2, semitones=np.where(TIME < 8, 0, 5)[:, None]))
    assert key.confidence < 0.5
