"""EBU Tech 3341 and 3342, and ITU-R BS.2217."""

import csv

import numpy as np
import pytest
import soundfile

from monitor.model.levels import to_lufs_array
from tests import needs
from tests.meter.signals import RATE, measure, read, tone, zeros

RESULT_FIELDS = {
    "I": "integrated_lufs",
    "maxS": "max_short_term_lufs",
    "maxM": "max_momentary_lufs",
    "true_peak": "true_peak_dbtp",
}


def tones(*steps):
    return np.concatenate([tone(dbfs, seconds) for seconds, dbfs in steps])


def test_every_official_file_reads_within_tolerance():
    folder = needs.shared("loudness")
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) == 57
    for row in rows:
        audio, rate = soundfile.read(folder / row["file"], dtype="float32", always_2d=True)
        if row["measure"] == "M_after_1s":
            values = to_lufs_array(read(audio, rate)[0]["momentary"][10:-1, 0])
        else:
            values = np.array(getattr(measure(audio, rate), RESULT_FIELDS[row["measure"]]))
        errors = values - float(row["expected"])
        assert errors.min() >= -float(row["tol_minus"]), row
        assert errors.max() <= float(row["tol_plus"]), row


@pytest.mark.parametrize(
    "steps",
    [
        [(10, -36), (60, -23), (10, -36)],
        [(10, -72), (10, -36), (60, -23), (10, -36), (10, -72)],
        [(20, -26), (20.1, -20), (20, -26)],
    ],
)
def test_the_gates_leave_out_quiet_passages_live_and_in_the_result(steps):
    audio = tones(*steps)
    assert measure(audio).integrated_lufs == pytest.approx(-23, abs=0.1)
    assert read(audio)[1].levels()["master"].integrated_lufs == pytest.approx(-23, abs=0.1)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [((-20, -30), 10), ((-20, -15), 5), ((-40, -20), 20), ((-50, -35, -20, -35, -50), 15)],
)
def test_loudness_range_is_right_live_and_in_the_result(levels, expected):
    audio = tones(*((20, dbfs) for dbfs in levels))
    assert measure(audio).lra_lu == pytest.approx(expected, abs=0.1)
    assert read(audio)[1].levels()["master"].lra_lu == pytest.approx(expected, abs=0.1)


def test_short_term_loudness_is_steady_over_a_three_second_pattern():
    readings, _ = read(tones(*[(1.34, -20), (1.66, -30)] * 5))
    assert to_lufs_array(readings["short_term"][29:, 0]) == pytest.approx(-23, abs=0.1)


@pytest.mark.parametrize(
    ("field", "window_s", "shift_s"), [("max_short_term", 3, 0.15), ("max_momentary", 0.4, 0.02)]
)
def test_bursts_between_readings_reach_their_full_loudness(field, window_s, shift_s):
    bursts = [
        part
        for i in range(20)
        for part in (zeros(i * shift_s), tone(i - 38, window_s), zeros(window_s - i * shift_s))
    ]
    readings, _ = read(np.concatenate(bursts))
    highest = np.nanmax(to_lufs_array(readings[field][:, 0]).reshape(20, -1), axis=1)
    assert highest == pytest.approx(np.arange(-38, -18), abs=0.1)


@pytest.mark.parametrize("rate", [11025, 22050, 44100, RATE, 88200, 192000, 384000])
def test_a_tone_reads_the_same_at_any_sample_rate(rate):
    result = measure(tone(-23, 3.5, rate=rate), rate)
    assert result.integrated_lufs == pytest.approx(-23, abs=0.1)
    assert result.max_short_term_lufs == pytest.approx(-23, abs=0.1)
    assert result.true_peak_dbtp == pytest.approx(-23, abs=0.1)
