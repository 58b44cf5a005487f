"""A profile: a small TOML file that describes a controller, or corrects its Mixxx mapping."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import tomli_w
from msgspec import Meta
from msgspec.structs import asdict, replace

from monitor.model.config import ControlRole
from monitor.model.documents import read_toml, writing
from monitor.model.errors import InputError
from monitor.model.midi import describe, parse_selector
from monitor.model.ownership import UNKNOWN, ControlMap, ControlSpec, Kind
from monitor.model.schema import Name, Section
from monitor.model.taps import Tap
from monitor.ownership.mixxx_mapping import read_mixxx

MAX_ADDRESSES = 50_000


class ProfileEntry(Section, frozen=True):
    midi: Name
    name: Name | None = None
    deck: Annotated[int, Meta(ge=1, le=4)] | None = None
    mix: bool | None = None
    kind: Kind | None = None
    role: ControlRole | None = None
    jitter: Annotated[int, Meta(ge=0, le=127)] | None = None
    touch: Name | None = None

    def __post_init__(self) -> None:
        parse_selector(self.midi, for_role=self.role is not None)
        if self.touch and self.kind is not Kind.MOTORISED:
            raise ValueError('`touch` is for a platter with kind = "motorised"')
        if self.touch and parse_selector(self.touch).size != 1:
            raise ValueError('`touch` must name one control, such as "ch1 note 54"')

    def changes(self) -> dict[str, object]:
        stated = {key: value for key, value in asdict(self).items() if value is not None}
        del stated["midi"]
        if self.deck:
            stated["deck"] = Tap(f"deck{self.deck}")
        if self.touch:
            stated["touch"] = describe(next(parse_selector(self.touch).addresses()))
        if self.kind is Kind.HANDBACK:
            stated |= {"mix": True, "role": ControlRole.HUMAN, "name": self.name or "hand-back"}
        return stated


class Profile(Section, frozen=True):
    name: Name | None = None
    mixxx: Name | None = None
    control: tuple[ProfileEntry, ...] = ()


def read_profile(path: Path) -> ControlMap:
    """Later entries correct earlier ones, and all of them correct the Mixxx mapping."""
    profile = read_toml(path, Profile)
    if profile == Profile():
        raise InputError(f"{path}: the profile is empty; add a [[control]], or drop `mapping`")
    selectors = [parse_selector(entry.midi) for entry in profile.control]
    if sum(selector.size for selector in selectors) > MAX_ADDRESSES:
        raise InputError(f"{path}: names over {MAX_ADDRESSES} controls; narrow its ranges")
    base = read_mixxx(path.parent / profile.mixxx) if profile.mixxx else ControlMap()
    controls = dict(base.controls)
    for entry, selector in zip(profile.control, selectors, strict=True):
        changes = entry.changes()
        for address in map(describe, selector.addresses()):
            controls[address] = replace(controls.get(address, UNKNOWN), **changes)
    return ControlMap(profile.name or base.name, controls)


def write_profile(
    path: Path,
    controls: Mapping[str, ControlSpec],
    name: str | None = None,
    mixxx: Path | None = None,
) -> None:
    """`controls` is by address, and `mixxx` is a mapping to build on. Replaces any file there."""
    header = {"name": name, "mixxx": mixxx and os.path.relpath(mixxx, path.parent)}
    tables = [tomli_w.dumps({key: value for key, value in header.items() if value})]
    for address, spec in controls.items():
        entry = {"midi": address} | msgspec.to_builtins(spec)
        if spec.deck:
            entry["deck"] = int(spec.deck[-1])
        tables.append("[[control]]\n" + tomli_w.dumps(entry))
    with writing(path):
        path.write_text("\n".join(tables).lstrip(), encoding="utf-8")


READERS = {".xml": read_mixxx, ".toml": read_profile}


def load_mapping(path: Path) -> ControlMap:
    """Reads whichever kind of file a port's `mapping` names."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: not a mapping; name a Mixxx .midi.xml file or a .toml profile")
    return reader(path)
