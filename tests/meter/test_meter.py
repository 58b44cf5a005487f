import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.meter.meter import Meter
from monitor.meter.summary import ReadingStats, summarise_taps
from monitor.model.config import ClippingConfig, Config
from monitor.model.levels import Levels, to_db_array
from monitor.model.taps import FLOOR_DB, Layout, Tap
from tests.meter.signals import RATE, layout_of, measure, noise, read, tone, zeros


@pytest.fixture
def meter():
    return Meter(layout_of(zeros(0)), Config())


def master(meter):
    return meter.levels()[Tap.MASTER]


@given(
    rate=st.sampled_from([8000, 11025, 22050, 44100, 96000]),
    width=st.integers(1, 10),
    frames=st.integers(1, 9000),
)
def test_readings_cover_every_frame_of_every_tap(rate, width, frames):
    audio = noise(-6, frames / rate, rate, width)
    layout = layout_of(audio, rate)
    readings, _ = read(audio, rate)
    assert layout.reading_frame(len(readings) - 1) < frames <= layout.reading_frame(len(readings))
    for index, row in enumerate(readings):
        span = np.abs(audio[layout.reading_frame(index) : layout.reading_frame(index + 1)])
        for reading, columns in zip(row, layout.columns.values(), strict=True):
            assert reading["frames"] == len(span)
            assert reading["peak"] == span[:, columns].max()
            assert reading["clipped"] == (span[:, columns] >= 10 ** (-0.01 / 20)).sum()


@given(
    seed=st.integers(0, 999),
    width=st.integers(1, 10),
    rate=st.sampled_from([8000, 44100]),
    smoothing=st.sampled_from([1, 2, 8]),
)
def test_skipping_interpolation_misses_no_true_peak(seed, width, rate, smoothing):
    rng, hop = np.random.default_rng(seed), rate // 100
    rough = rng.uniform(-1, 1, (20 * hop + smoothing, width))
    audio = sum(rough[shift : shift + 20 * hop] for shift in range(smoothing)) / smoothing
    audio = (audio * rng.uniform(0.2, 0.4, (20, width)).repeat(hop, 0)).astype(np.float32)
    distances = np.arange(12) - 5.5 - np.array([[-0.25], [0], [0.25]])
    weights = np.sinc(distances) * np.cos(np.pi * distances / 12) ** 2
    points = [[np.convolve(each, column)[: len(audio)] for column in audio.T] for each in weights]
    highest = np.maximum(np.abs(points).max(axis=0).T, np.abs(audio))

    layout = layout_of(audio, rate)
    meter, taps, readings = Meter(layout, Config()), layout.columns.values(), []
    for start in range(0, len(audio), 4 * hop):  # so that a showing falls inside a reading
        readings += [*meter.feed(audio[start : start + 4 * hop]).readings["true_peak"]]
        shown = [10 ** (levels.true_peak_dbtp / 20) for levels in meter.levels().values()]
        expected = [highest[start : start + 4 * hop, tap].max() for tap in taps]
        assert shown == pytest.approx(expected, rel=1e-3)  # rounded to 0.01 dB
    expected = [[half[:, tap].max() for tap in taps] for half in np.split(highest, 2)]
    assert np.allclose(readings, expected, rtol=1e-5)


@pytest.mark.parametrize("rate", [8000, RATE, 384000])
@pytest.mark.parametrize("hz", [20, 1000])
def test_rounding_does_not_move_the_loudness_even_over_much_dc(rate, hz):
    loud, faint = (read(tone(dbfs, 2, hz, rate) + dc, rate)[0] for dbfs, dc in ((0, 0), (-60, 0.5)))
    assert faint["momentary"][-1] * 1e6 == pytest.approx(loud["momentary"][-1], rel=1e-3)


def test_a_tap_reads_the_same_wherever_its_columns_are():
    audio = noise(-20, 1, channels=9) * np.linspace(0.1, 1, 9, dtype=np.float32)
    layout = Layout(RATE, dict(zip(Tap, [(7, 8), (0,), (2, 1), (3, 4), (5, 6)], strict=True)))
    results = summarise_taps(ReadingStats(layout, [Meter(layout, Config()).feed(audio).readings]))
    assert results == {tap: measure(audio[:, pair]) for tap, pair in layout.columns.items()}


def test_a_mono_tap_is_one_channel_loud():
    assert measure(tone(-20, 1)[:, :1]).integrated_lufs == pytest.approx(-23, abs=0.1)


@pytest.mark.parametrize("rate", [8000, RATE, 384000])
@pytest.mark.parametrize(("hz", "dbfs"), [(50, -13.05), (150, -16), (600, -61.1)])
def test_the_low_band_ends_at_150_hz(rate, hz, dbfs):
    _, meter = read(tone(-10, 1, hz, rate), rate)
    assert master(meter).low_band_dbfs == pytest.approx(dbfs, abs=0.4)


def test_dc_is_not_bass():
    assert master(read(zeros(1) + 0.5)[1]).low_band_dbfs < -100


def test_levels_are_unknown_before_audio_and_in_a_gap_but_floored_in_silence(meter):
    assert master(meter) == Levels()
    meter.feed(zeros(3))
    silent = master(meter)
    assert silent.peak_dbfs == silent.short_term_lufs == silent.low_band_dbfs == FLOOR_DB
    meter.feed(zeros(0.1))
    meter.skip(RATE)
    assert master(meter) == Levels()


def test_a_peak_is_shown_once_however_short_and_held_until_more_audio_comes(meter):
    meter.feed(np.concatenate([zeros(0.2), tone(-6, 0.001), zeros(0.3)]))
    assert master(meter).peak_dbfs == master(meter).peak_dbfs == pytest.approx(-6)
    meter.feed(zeros(0.05))
    assert master(meter).peak_dbfs == FLOOR_DB


def test_a_gap_is_missing_from_the_readings_and_does_not_lower_the_loudness(meter):
    parts = [meter.feed(tone(-23, 2.05)), meter.skip(RATE), meter.feed(tone(-23, 1.95))]
    readings = np.concatenate([part.readings for part in parts])
    assert readings["frames"][19:32, 0].tolist() == [4800, 2400, *[0] * 9, 2400, 4800]
    assert np.isnan(readings[25, 0].tolist()[3:]).all()
    result = summarise_taps(ReadingStats(layout_of(zeros(0)), [readings]))[Tap.MASTER]
    assert result.integrated_lufs == pytest.approx(-23, abs=0.02)
    assert result.heard_s == 4


def test_joining_audio_across_a_gap_invents_no_true_peak(meter):
    meter.feed(np.linspace([0, 0], [0.9, 0.9], 1000, dtype=np.float32))
    meter.skip(100)
    meter.feed(zeros(0.2) - 0.9)
    levels = master(meter)
    assert levels.true_peak_dbtp == pytest.approx(levels.peak_dbfs, abs=0.02)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_invalid_samples_are_counted_and_spoil_nothing(bad):
    audio = tone(-23, 4)
    audio[1000::24000, 1] = bad
    result = measure(audio)
    assert (result.invalid_samples, result.clipped_samples) == (8, 0)
    assert result.integrated_lufs == pytest.approx(-23, abs=0.1)


def test_the_meter_recovers_from_the_largest_floats():
    audio = tone(-23, 5)
    audio[100:110] = np.finfo(np.float32).max * np.array([1, -1])
    readings, meter = read(audio)
    assert not np.isinf(readings.ravel().tolist()).any()
    assert to_db_array(readings["peak"][0, 0]) == 60
    assert master(meter).short_term_lufs == pytest.approx(-23, abs=0.1)


def test_the_ceiling_can_change_in_a_run(meter):
    meter.feed(zeros(0.1) + 0.6)
    meter.configure(Config(clipping=ClippingConfig(ceiling_dbfs=-6)))
    meter.feed(zeros(0.1) + 0.6)
    assert master(meter).clipped_samples == 9600


def test_a_block_is_left_as_it_was(meter):
    block = zeros(0.1) + np.nan
    meter.feed(block)
    assert np.isnan(block).all() and block.flags.writeable


def test_a_block_of_the_wrong_width_is_refused(meter):
    with pytest.raises(ValueError, match="1 columns, not 2"):
        meter.feed(zeros(1)[:, :1])


def test_a_run_with_no_readings_has_unknown_levels():
    result = summarise_taps(ReadingStats(layout_of(zeros(0)), []))[Tap.MASTER]
    assert result.peak_dbfs is result.integrated_lufs is result.lra_lu is None
