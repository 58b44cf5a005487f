"""Whether an overload can be heard in the room, which is what makes `clipping` severe."""

import numpy as np

from monitor.model.taps import Block, Layout, Tap

AUDIBLE = 0.02  # of the frames in two seconds, on the worse channel
EASED_S = 15  # with only strays for so long, the severe overload is over
IN_MASTER = 0.25  # a correlation: the deck is at most 12 dB under the rest of the master
COMPARED_FRAMES = 1 << 15


class Overloads:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._previous = [0] * len(layout.taps)
        self._heavy_s = dict.fromkeys(layout.taps, 0)

    def add(self, frames: list[int], now_s: int) -> None:
        """Each tap's overloaded frames in the second that ends now."""
        for tap, latest, previous in zip(self._heavy_s, frames, self._previous, strict=False):
            if latest + previous > 2 * AUDIBLE * self._layout.rate:
                self._heavy_s[tap] = now_s
        self._previous = frames

    def audible(self, tap: Tap, blocks: list[Block], now_s: int) -> bool:
        if self._heavy_s[tap] != now_s:
            return False
        return tap is Tap.MASTER or (bool(blocks) and self._in_master(tap, np.concatenate(blocks)))

    def eased_s(self, tap: Tap, now_s: int) -> float | None:
        """When a heavy overload ended, if that is long enough ago."""
        return float(self._heavy_s[tap]) if now_s - self._heavy_s[tap] >= EASED_S else None

    def _in_master(self, deck: Tap, audio: Block) -> bool:
        """By the waveforms, at any delay: a cued deck may well be in time with the master."""
        latest = np.nan_to_num(audio[-COMPARED_FRAMES:], posinf=0, neginf=0)
        one, other = (
            np.diff(latest[:, self._layout.columns[tap]].sum(axis=1, dtype=float))
            for tap in (deck, Tap.MASTER)
        )
        spectra = np.fft.rfft([one, other], COMPARED_FRAMES)
        shared = np.fft.irfft(spectra[0] * spectra[1].conj())
        return bool(np.abs(shared).max() > IN_MASTER * np.sqrt((one @ one) * (other @ other)))
