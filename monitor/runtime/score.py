"""The Python API: turns a caller's arguments into a replay."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from numpy.typing import ArrayLike

from monitor.model.config import Config
from monitor.model.config_file import config_of, load_config, runs_folder, with_tracks
from monitor.model.errors import InputError
from monitor.outputs.log import diverted_warnings
from monitor.report.result import Result
from monitor.runtime.replay import replay_files, replay_source
from monitor.sources.files import ArrayAudio, FileSource
from monitor.store.folders import check_runs_folder

PathLike = str | os.PathLike[str]

logger = logging.getLogger("setwatch")
logger.addHandler(logging.NullHandler())


def score(
    audio: PathLike | ArrayLike,
    sample_rate: int | None = None,
    *,
    tracks: PathLike | Iterable[PathLike] = (),
    events: PathLike | Iterable[Mapping[str, Any]] = (),
    config: PathLike | Mapping[str, Any] | None = None,
    store: bool = False,
) -> Result:
    """Score a recording, and return what `setwatch replay` would.

    `audio` is a file, or an array of frames by channels with its `sample_rate`. `tracks` are the
    files, folders, playlists or DJ libraries that the mix may be made of. `events` are dicts with
    a `type` and a time `t`, or a file of them. `config` is a TOML file, or its tables as a dict.
    With `store`, the run is kept as any other.

    Raises InputError for a bad argument or file, and RunError if the disk fails. Warnings go to
    the standard library's logger `setwatch`.
    """
    settings = config_of(config) if isinstance(config, Mapping) else load_config(_path(config))
    pool = [tracks] if isinstance(tracks, str | os.PathLike) else tracks
    settings = with_tracks(settings, [Path(each) for each in pool])
    if store:
        check_runs_folder(runs_folder(settings))
    given = Path(events) if isinstance(events, str | os.PathLike) else events or None
    with diverted_warnings(logger.warning):
        if not isinstance(audio, str | os.PathLike):
            reader = FileSource(ArrayAudio(audio, sample_rate), "the array")
            return replay_source(reader, _recording(settings), given, store=store)
        if sample_rate is not None:
            raise InputError("a file has its own sample rate; leave out `sample_rate`")
        return replay_files(Path(audio), settings, given, store=store)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


def _recording(config: Config) -> Config:
    """An array has no file from which its stored run could be scored again."""
    record = config.storage.record is not False
    return replace(config, storage=replace(config.storage, record=record))
