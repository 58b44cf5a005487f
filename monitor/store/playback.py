"""Finds a stretch of a stored run's audio, for people to listen to."""

import soundfile

from monitor.store.format import RECORDING
from monitor.store.run import Run
from monitor.taps import Block, Tap, with_master


def recorded_master(run: Run, start_s: float, end_s: float) -> Block | None:
    """None if the recording lacks any of it: there is none, it stopped, or there was a gap."""
    path = run.folder / RECORDING
    rate = run.layout.rate
    first, end = max(0, round(start_s * rate)), min(run.progress.frames, round(end_s * rate))
    if not path.exists() or any(at < end and at + frames > first for at, frames in run.gaps):
        return None
    skipped = sum(frames for at, frames in run.gaps if at < first)
    audio, _ = soundfile.read(
        path, start=first - skipped, stop=end - skipped, dtype="float32", always_2d=True
    )
    if len(audio) < end - first:
        return None
    return with_master(audio, run.layout)[:, list(run.layout.columns[Tap.MASTER])]
