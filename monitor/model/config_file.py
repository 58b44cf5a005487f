"""Reads a config file, and resolves the paths in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from msgspec.structs import asdict, replace

from monitor.model.config import Config, Labels, LibraryConfig
from monitor.model.documents import convert, path_from, plain_values, read_toml_and_tables
from monitor.model.errors import InputError
from monitor.model.schema import fold_keys

WIRING = ("audio", "taps", "midi", "osc")


@dataclass(frozen=True)
class Changes:
    """A config file, with the tables and keys that it states."""

    config: Config
    tables: Mapping[str, Any]

    def over(self, base: Config) -> Config:
        """Wiring is replaced whole, and the rest key by key."""
        sections = {}
        try:
            for name, keys in self.tables.items():
                given = getattr(self.config, name)
                if name not in WIRING:
                    given = replace(getattr(base, name), **{k: getattr(given, k) for k in keys})
                sections[name] = given
            return replace(base, **sections)
        except ValueError as error:
            raise InputError(f"the config does not fit the run's own: {error}") from error


def load_config(path: Path | None) -> Config:
    return load_changes(path).config


def load_changes(path: Path | None) -> Changes:
    if path is None:
        return Changes(Config(), {})
    config, tables = read_toml_and_tables(path, Config)
    return Changes(_resolved(config, path), tables)


def config_of(tables: Mapping[str, Any]) -> Config:
    """Its paths follow the current folder."""
    try:
        return _resolved(convert(fold_keys(plain_values(dict(tables))), Config), Path("config"))
    except ValueError as error:
        raise InputError(f"config: {error}") from error


def _resolved(config: Config, path: Path) -> Config:
    def beside(name: str) -> str:
        try:
            return str(path_from(path.parent, name)).encode().decode()
        except UnicodeEncodeError as error:  # a run could not store it
            raise InputError(f"the name {error.object!r} is not valid UTF-8; rename it") from error
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error

    notify, library = config.notify, config.library
    if notify.command or notify.recovery_command:
        notify = replace(notify, command_dir=beside(notify.command_dir or "."))
    return replace(
        config,
        notify=notify,
        midi=tuple(replace(p, mapping=p.mapping and beside(p.mapping)) for p in config.midi),
        library=LibraryConfig(
            tuple(map(beside, library.paths)), tuple(map(beside, library.tracks))
        ),
        storage=replace(config.storage, dir=config.storage.dir and beside(config.storage.dir)),
    )


def with_labels(config: Config, labels: Mapping[str, object]) -> Config:
    """The config with these labels laid over its own. A seed may be given as text."""
    try:
        merged = convert(asdict(config.labels) | dict(labels), Labels, strict=False)
    except ValueError as error:
        raise InputError(f"labels: {error}") from error
    return replace(config, labels=merged)


def with_tracks(config: Config, paths: Sequence[Path]) -> Config:
    """The config with these tracks in place of its own, if any are given."""
    if not paths:
        return config
    # Encoding raises on a name that a run could not store.
    tracks = tuple(str(path.expanduser().resolve()).encode().decode() for path in paths)
    return replace(config, library=replace(config.library, tracks=tracks))


def runs_folder(config: Config) -> Path:
    return Path(config.storage.dir or platformdirs.user_data_path("setwatch") / "runs")
