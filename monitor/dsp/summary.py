"""Each tap's levels over a whole run, from its readings."""

from monitor.dsp.digest import Digest
from monitor.dsp.gating import integrated_lufs, loudness_range_lu
from monitor.dsp.levels import to_db, to_lufs
from monitor.schema import Record
from monitor.taps import Tap

DIGITS = 3


class TapResult(Record, frozen=True, kw_only=True):
    peak_dbfs: float | None
    true_peak_dbtp: float | None
    integrated_lufs: float | None
    lra_lu: float | None
    max_momentary_lufs: float | None
    max_short_term_lufs: float | None
    heard_s: float
    clipped_samples: int
    invalid_samples: int


def summarise_taps(digest: Digest) -> dict[Tap, TapResult]:
    return {tap: _summarise(digest, index) for index, tap in enumerate(digest.layout.taps)}


def peak_dbfs(digest: Digest, tap: int) -> float | None:
    return _rounded(to_db(digest.highest["peak"][tap]))


def _summarise(digest: Digest, tap: int) -> TapResult:
    highest, totals = digest.highest, digest.totals
    return TapResult(
        peak_dbfs=peak_dbfs(digest, tap),
        true_peak_dbtp=_rounded(to_db(highest["true_peak"][tap])),
        integrated_lufs=_rounded(integrated_lufs(*digest.windows("momentary", tap))),
        lra_lu=_rounded(loudness_range_lu(*digest.windows("short_term", tap))),
        max_momentary_lufs=_rounded(to_lufs(highest["max_momentary"][tap])),
        max_short_term_lufs=_rounded(to_lufs(highest["max_short_term"][tap])),
        heard_s=round(int(totals["frames"][tap]) / digest.layout.rate, DIGITS),
        clipped_samples=int(totals["clipped"][tap]),
        invalid_samples=int(totals["invalid"][tap]),
    )


def _rounded(level: float | None) -> float | None:
    return None if level is None else round(level, DIGITS) + 0.0  # never -0.0
