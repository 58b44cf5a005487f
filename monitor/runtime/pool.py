"""Gives a run its pool of tracks, and the recognition that needs one."""

from collections.abc import Collection
from pathlib import Path

import structlog

from monitor.model.config import Config
from monitor.model.errors import InputError
from monitor.runtime.loop import Observer
from monitor.tracks.pool import OnProgress, Pool, log_problems, pool_builder

log = structlog.get_logger()


def load_pool(
    config: Config, recordings: Collection[Path] = (), on_progress: OnProgress | None = None
) -> Pool:
    """Analyses whichever of the config's tracks are new. Empty if the config names none."""
    if not config.library.tracks:
        return Pool()
    builder = pool_builder(config, recordings)
    if builder.waiting and not on_progress:
        log.info("analysing tracks", count=len(builder.waiting))
    pool = builder.finish(on_progress)
    log_problems([*map(str, builder.problems)])
    if not pool.tracks:
        raise InputError(f"{', '.join(config.library.tracks)}: holds no track that can be used")
    return pool


def replay_observers(config: Config, pool: Pool) -> list[Observer]:
    if not pool.tracks:
        return []
    from monitor.runtime.recognition import ReplayRecognition  # a run with no pool is spared it

    return [ReplayRecognition(config, pool.tracks)]
