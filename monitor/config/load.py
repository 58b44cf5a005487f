"""Reads a config file, and resolves the paths in it."""

from collections.abc import Mapping
from pathlib import Path

import platformdirs
from msgspec.structs import asdict, replace

from monitor.config import Config
from monitor.config.runs import Labels
from monitor.documents import convert, read_toml
from monitor.errors import InputError


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    config = read_toml(path, Config)

    def beside(name: str) -> str:
        try:
            return str((path.parent / Path(name).expanduser()).resolve())
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{path}: {name!r} is not a usable path: {error}") from error

    notify = config.notify
    if notify.command or notify.recovery_command:
        notify = replace(notify, command_dir=beside(notify.command_dir or "."))
    return replace(
        config,
        notify=notify,
        midi=tuple(replace(p, mapping=p.mapping and beside(p.mapping)) for p in config.midi),
        library=replace(config.library, paths=tuple(map(beside, config.library.paths))),
        storage=replace(config.storage, dir=config.storage.dir and beside(config.storage.dir)),
    )


def with_labels(config: Config, labels: Mapping[str, object]) -> Config:
    """The config with these labels laid over its own. A seed may be given as text."""
    try:
        merged = convert(asdict(config.labels) | dict(labels), Labels, strict=False)
    except ValueError as error:
        raise InputError(f"labels: {error}") from error
    return replace(config, labels=merged)


def runs_folder(config: Config) -> Path:
    return Path(config.storage.dir or platformdirs.user_data_path("setwatch") / "runs")
