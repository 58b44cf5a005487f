"""The meter: peaks, loudness and low-band level of every tap, in one pass over the audio."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from monitor.meter import filters, kernel
from monitor.meter.gating import integrated_lufs, loudness_range_lu
from monitor.meter.hops import HOP, HOPS_PER_READING, HOPS_PER_S, Hops, Metered
from monitor.meter.jit import direct
from monitor.meter.kernel import METER
from monitor.model.config import Config
from monitor.model.levels import Levels, from_db, power_to_db, to_db, to_lufs
from monitor.model.taps import READING, Block, Layout, Readings, Tap

BUFFER_HISTORIES = 6
TOP_OF_16_BITS = 32767 / 32768  # the positive rail, which a ceiling of 0 dBFS must catch too
_NO_SAMPLES = np.frombuffer(b"", np.float32)


class Meter:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._rate, self._width, self._taps = layout.rate, layout.width, layout.taps
        self._frame = self._hop = 0
        self._gated: list[tuple[float | None, float | None]] = []
        self._gated_second = -1

        history = kernel.HISTORY_HOPS * layout.rate // HOPS_PER_S * layout.width
        self._samples = np.zeros(BUFFER_HISTORIES * history, np.float32)
        self._state = np.zeros(1, METER)
        meter = self._state[0]
        meter["rate"], meter["width"] = layout.rate, layout.width
        meter["history"] = meter["measured"] = meter["filled"] = history
        meter["filters"] = filters.design(layout.rate)
        for tap, columns in zip(meter["taps"], layout.columns.values(), strict=False):
            tap["channels"], tap["columns"] = len(columns), (columns[0], columns[-1])
        self._live = meter["live"][: len(self._taps)]
        for level in ("peak", "true_peak", "momentary", "short_term", "low_power"):
            self._live[level] = np.nan
        self._shown = self._live["shown"]

        blank = np.zeros(len(self._taps), READING)
        for level in READING.names or ():
            if READING[level].kind == "f" and not level.endswith("power"):
                blank[level] = np.nan
        self._blank = blank.tobytes()
        self._reading = self._readings(self._blank)
        self._no_readings, self._no_hops = self._reading[:0], self._hops(0)
        self.configure(config)

    def configure(self, config: Config) -> None:
        ceiling = from_db(config.clipping.ceiling_dbfs)
        self._state["ceiling"] = np.float32(
            min(ceiling, TOP_OF_16_BITS) if ceiling <= 1 else ceiling
        )

    def feed(self, block: Block) -> Metered:
        if block.shape[1] != self._width:
            raise ValueError(f"a block has {block.shape[1]} columns, not {self._width}")
        flat = np.ascontiguousarray(block, np.float32).ravel()
        return self._advance(flat, len(block), kernel.AUDIO, block)

    @property
    def state(self) -> tuple[Any, Any]:
        """The first two arguments of `kernel.advance`."""
        return self._state, self._samples

    def follow(self, other: "Meter") -> None:
        """Go on from where another meter is. The peaks that are still to be shown stay."""
        peaks = self._live[["peak", "true_peak", "shown"]].tolist()
        self._state.data.cast("B")[:] = other._state.data.cast("B")
        self._samples[:] = other._samples
        self._frame, self._hop = other._frame, other._hop
        for live, (peak, true_peak, shown) in zip(self._live, peaks, strict=True):
            # The other's peaks are never shown, so they outlast the start of a gap.
            if math.isnan(live["peak"]) or (shown and math.isnan(live["momentary"])):
                peak = true_peak = math.nan
            live["peak"], live["true_peak"], live["shown"] = peak, true_peak, shown

    def skip(self, frames: int) -> Metered:
        """Let time pass with no audio."""
        return self._advance(_NO_SAMPLES, frames, kernel.GAP if frames else kernel.AUDIO)

    def finish(self) -> Metered:
        """Complete the last hop and the last reading, however short. Nothing may follow."""
        self._gated_second = -1
        hop_begun = self._frame > self._hop * self._rate // HOPS_PER_S
        if not hop_begun and self._hop % HOPS_PER_READING == 0:
            return self.skip(0)
        hops = self._hops(int(hop_begun))
        self._kernel(self._state, self._samples, _NO_SAMPLES, 0, kernel.END, hops, self._reading)
        return Metered(self._reading, hops, self._hop, self._frame)

    def levels(self) -> dict[Tap, Levels]:
        """Peaks are the highest since the last call. Gated figures are renewed once a second."""
        if (second := self._frame // self._rate) != self._gated_second:
            self._gated_second = second
            self._gated = [self._gate(index) for index in range(len(self._taps))]
        levels = {}
        for tap, live, gated in zip(self._taps, self._live.tolist(), self._gated, strict=True):
            peak, true_peak, momentary, short_term, low_power, clipped, invalid, _ = live
            levels[tap] = Levels(
                peak_dbfs=to_db(peak),
                true_peak_dbtp=to_db(true_peak),
                momentary_lufs=to_lufs(momentary),
                short_term_lufs=to_lufs(short_term),
                low_band_dbfs=power_to_db(low_power),
                integrated_lufs=gated[0],
                lra_lu=gated[1],
                clipped_samples=clipped,
                invalid_samples=invalid,
            )
        self._shown.fill(True)
        return levels

    def _advance(self, flat: Block, frames: int, kind: int, audio: Block | None = None) -> Metered:
        first_hop = self._hop
        self._frame = frame = self._frame + frames
        self._hop = hop = ((frame + 1) * HOPS_PER_S - 1) // self._rate
        hops, readings, completed = self._no_hops, self._reading, self._no_readings
        if hop > first_hop:
            hops = self._hops(hop - first_hop)
            if count := hop // HOPS_PER_READING - first_hop // HOPS_PER_READING:
                readings = self._readings(readings.tobytes() + self._blank * count)
                completed, self._reading = readings[:count], readings[count:]
        self._kernel(self._state, self._samples, flat, frames, kind, hops, readings)
        return Metered(completed, hops, first_hop, frame, audio)

    @cached_property
    def _kernel(self) -> Callable[..., None]:
        like = self._state, self._samples, _NO_SAMPLES, 0, 0, self._no_hops, self._reading
        return direct(kernel.advance, *like)

    def _hops(self, count: int) -> Hops:
        """Zeroed, in half the time that `np.zeros` takes over a structured array."""
        taps = len(self._taps)
        return np.ndarray((count, taps), HOP, bytearray(count * taps * HOP.itemsize))

    def _readings(self, rows: bytes) -> Readings:
        """Joining bytes is many times quicker than joining structured arrays."""
        return np.frombuffer(bytearray(rows), READING).reshape(-1, len(self._taps))

    def _gate(self, index: int) -> tuple[float | None, float | None]:
        tap = self._state["taps"][0, index]
        counts = tap["counts"]
        powers = tap["powers"] / np.maximum(counts, 1)
        return integrated_lufs(powers[0], counts[0]), loudness_range_lu(powers[1], counts[1])
