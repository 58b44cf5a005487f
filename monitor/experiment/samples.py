"""Writes simulated sets as files, and lists them in a manifest."""

import re
import tomllib
from pathlib import Path

import msgspec
import soundfile
import tomli_w

from monitor.experiment.manifest import given, read_manifest
from monitor.model.config import Labels
from monitor.model.documents import MAX_TOML_BYTES, read_text
from monitor.model.errors import InputError
from monitor.model.events import FileEvent
from monitor.simulate.set import SimulatedSet

MANIFEST = "manifest.toml"
FILE_NAME = re.compile(r"\w[\w.-]{0,63}")
CHUNK_S = 10


def write_sample(folder: Path, simulated: SimulatedSet, seconds: float, labels: Labels) -> Path:
    """Returns the audio file. A set that is written again replaces the one before."""
    for name in (labels.system, labels.scenario):
        if not FILE_NAME.fullmatch(name or ""):
            raise InputError(f"{name!r} names a file here; use letters, digits, `.`, `_` and `-`")
    stem = f"sets/{labels.system}/{labels.scenario}-{labels.seed}"
    files = {"audio": f"{stem}.wav", "events": f"{stem}.jsonl", "config": f"{stem}.toml"}
    audio = folder / files["audio"]
    audio.parent.mkdir(parents=True, exist_ok=True)
    _list_in(folder / MANIFEST, given(labels), files)

    _write_audio(audio, simulated, seconds)
    events = simulated.events(0, seconds)
    (folder / files["events"]).write_bytes(b"".join(map(event_line, events)))
    config = msgspec.to_builtins(simulated.config)
    booth = {
        "taps": {tap: wiring for tap, wiring in config["taps"].items() if wiring},
        "midi": [{"port": port["port"], "role": port["role"]} for port in config["midi"]],
    }
    (folder / files["config"]).write_text(tomli_w.dumps(booth), "utf-8")
    truth = msgspec.json.encode(simulated.truth(seconds))
    (folder / f"{stem}.truth.json").write_bytes(msgspec.json.format(truth) + b"\n")
    return audio


def event_line(event: FileEvent) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(event) | {"t": event.t}) + b"\n"


def _write_audio(path: Path, simulated: SimulatedSet, seconds: float) -> None:
    rate, channels = simulated.scenario.rate, len(simulated.config.taps.channels)
    frames = round(seconds * rate)
    # Floats keep the overloads, and RF64 has room for a whole night.
    with soundfile.SoundFile(path, "w", rate, channels, "FLOAT", format="RF64") as file:
        for start in range(0, frames, CHUNK_S * rate):
            file.write(simulated.render(start, min(CHUNK_S * rate, frames - start)))


def _list_in(manifest: Path, labels: dict[str, object], files: dict[str, str]) -> None:
    """Appends, so that whatever the user wrote in the manifest stays as it is."""
    if not manifest.exists():
        manifest.write_text('runs = "runs"\n', "utf-8")
    audio = (manifest.parent / files["audio"]).resolve()
    for entry in read_manifest(manifest).entries:
        if audio in entry.audio.values():
            if not labels.items() <= entry.labels.items():
                raise InputError(
                    f"{manifest} lists {files['audio']} under other labels; "
                    "choose other seeds or another scenario"
                )
            return
    table = "\n[[recording]]\n" + tomli_w.dumps(msgspec.to_builtins(labels | files))
    try:
        tomllib.loads(read_text(manifest, MAX_TOML_BYTES) + table)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{manifest}: to add to it, write it as [[recording]] tables") from error
    with manifest.open("a", encoding="utf-8") as file:
        file.write(table)
