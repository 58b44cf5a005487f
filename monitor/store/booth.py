"""Tells one booth's live runs from another's, as several may share a runs folder."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

from monitor.model.config import Config, HoursConfig
from monitor.model.errors import InputError
from monitor.model.schema import Record
from monitor.store.folders import began_at, list_runs
from monitor.store.format import Mode
from monitor.store.run import Run

AT_ONCE = timedelta(seconds=5)  # runs that follow each other can seem to overlap by a second


class BoothIdentity(Record, frozen=True):
    mode: Mode
    listen: str
    source: str | None
    channels: list[int]

    @classmethod
    def of(cls, config: Config, mode: Mode) -> Self:
        source = config.audio.public_url or config.audio.device
        return cls(mode, config.http.listen, source, config.taps.channels)

    def matches(self, other: Self) -> bool:
        """Two booths can share neither, and a restart is often made to change one of them."""
        same_audio = (self.source, self.channels) == (other.source, other.channels)
        return self.mode is other.mode and (same_audio or self.listen == other.listen)


class RunOutline(NamedTuple):
    """What is known of a run without computing its result."""

    folder: Path
    began: datetime
    ended: datetime
    booth: BoothIdentity | None = None
    """Unknown if the run cannot be read."""
    hours: HoursConfig = HoursConfig()
    cut_short: str | None = None

    @property
    def mode(self) -> Mode | None:
        return self.booth.mode if self.booth else None


def outline_of(folder: Path) -> RunOutline:
    began = began_at(folder)
    try:
        with Run(folder) as run:
            ended = began + timedelta(seconds=run.progress.duration_s)
            latest = [run.config, *(reload.config for reload in run.reloads())][-1]
            booth = BoothIdentity.of(run.config, run.header.origin.mode)
            return RunOutline(folder, began, ended, booth, latest.hours, run.cut_short)
    except InputError:
        return RunOutline(folder, began, began)


class BoothRuns:
    """Picks out the live runs of one booth, as several booths may share a folder.

    A booth's config can change in every way, so only running at once shows two to be different.
    """

    def __init__(self, runs: Path, booth: BoothIdentity | None) -> None:
        self._runs, self._booth = runs, booth

    def among(self, folders: Sequence[Path]) -> list[RunOutline]:
        found = list(map(outline_of, folders))
        if self._is_demo:
            ours = [each for each in found if each.mode in (Mode.DEMO, None)]
        else:
            ours = [each for each in found if not each.booth or self._owns(each.booth)]
        return ours if any(each.booth for each in ours) else []

    @cached_property
    def _is_demo(self) -> bool:
        """The demo's runs never stand in for a real booth's, once it has had one."""
        if self._booth and self._booth.mode is Mode.DEMO:
            return True
        return all(outline_of(each).mode is not Mode.LIVE for each in list_runs(self._runs))

    def _owns(self, booth: BoothIdentity) -> bool:
        if self._booth and self._booth.matches(booth):
            return True
        return booth.mode is Mode.LIVE and not any(map(booth.matches, self._other_booths))

    @cached_property
    def _other_booths(self) -> list[BoothIdentity]:
        live = [each for each in map(outline_of, list_runs(self._runs)) if each.mode is Mode.LIVE]
        booths = [
            booth
            for one, other in pairwise(live)
            if one.booth and other.booth and other.began + AT_ONCE < one.ended
            if not one.booth.matches(other.booth)
            for booth in (one.booth, other.booth)
        ]
        others = [booth for booth in booths if not (self._booth and self._booth.matches(booth))]
        if booths and others == booths:
            raise InputError(f"several booths keep runs in {self._runs}; give one's config with -c")
        return others
