"""Count the planted faults that the alerts catch, and their false alarms on real music.

    python -m benchmarks.alerts planted MUSIC [--tracks N] [--every N] [--kind KIND]
    python -m benchmarks.alerts clean FOLDER [--split tune]

MUSIC is a folder with a tracks.csv. Debian's packages of game music are unpacked in FOLDER.
"""

import argparse
import csv
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks.corpus import READERS, TUNING_PACKAGES, digest, run, unpack
from benchmarks.faults import AFTER_S, FORMS, START_S, Form, Scene, gain
from monitor.alerts.audio import AudioAlerts
from monitor.meter.meter import Meter
from monitor.model.alerts import ALERTS, Alert, AlertKind
from monitor.model.config import Config
from monitor.model.taps import Layout, Tap
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet

PACKAGES = {
    "tune": "amoebax-data ardentryst asc-music berusky2-data btanks-data colobot-common-sounds "
    "davegnukem-data drascula-music extremetuxracer-data fillets-ng-data flare-game freedink-data "
    "freedroidrpg-data frozen-bubble-data hedgewars-data hyperrogue-music lincity-ng-data "
    "marsshooter-data naev-data neverball-common nexuiz-music openclonk-data planetblupi-music-ogg "
    "singularity-music starfighter-data supertux-data trackballs-data ufoai-music warmux-data "
    "warzone2100-music wesnoth-1.16-music xmoto-data",
    "held": "0ad-data freecol freeorion-data hex-a-hop-data megaglest-data miceamaze pathological "
    "powermanga-data pushover-data redeclipse-data supertuxkart-data torcs-data unknown-horizons "
    "widelands-data wizznic-data " + TUNING_PACKAGES["module"],
}
"""By package, as a game's tracks share their composers. Whatever informs a rule goes in tune."""
SOUND_EFFECTS = {"ambient", "library", "sfx", "soundfx", "sounds", "video"}
"""Folders of rain, wind, engines and film, unless they have one named music."""
AUDIO = ".ogg", ".opus", ".mp3", ".flac"
SHORTEST_S = 45
SET_RATE = 44_100
LOUD = gain(-30)  # of a track's peak: its first and last loud notes


class Listener:
    """The meter and the alerts, as the engine joins them, with default settings."""

    def __init__(self, rate: int) -> None:
        layout = Layout(rate, {Tap.MASTER: (0, 1)})
        self._meter, self._alerts = Meter(layout, Config()), AudioAlerts(layout, Config())
        self._facts, self._rate, self.seconds = [], rate, 0.0

    def play(self, audio: np.ndarray) -> "Listener":
        self._facts += self._alerts.hear(self._meter.feed(audio))
        self.seconds += len(audio) / self._rate
        return self

    def finish(self) -> list[Alert]:
        facts = self._facts + self._alerts.hear(self._meter.finish()) + self._alerts.finish()
        return list({(f.subject, f.raised_s): f for f in facts if isinstance(f, Alert)}.values())


def read(path: Path, seconds: float | None = None) -> tuple[np.ndarray, int]:
    """From the first loud note to the last, in stereo, as a 16-bit player would clamp it."""
    frames = int(seconds * soundfile.info(path).samplerate) if seconds else -1
    audio, rate = soundfile.read(path, frames, dtype="float32", always_2d=True)
    audio = audio.repeat(2, axis=1) if audio.shape[1] == 1 else audio[:, :2]
    level = np.abs(audio.clip(-1, 32767 / 32768, out=audio)[::16, 0])
    first, last = 16 * np.flatnonzero(level >= LOUD * level.max())[[0, -1]]
    return audio[first:last], rate


def in_words(alert: Alert) -> str:
    end = "the end" if alert.end_s is None else f"{alert.end_s:.1f}"
    return (
        f"{alert.severity} {alert.kind} from {alert.start_s:.1f} to {end}, "
        f"raised at {alert.raised_s:.1f} ({alert.detail})"
    )


def scenes(folder: Path) -> Iterator[tuple[str, Scene]]:
    """Each track with the next that is at least 3% faster or slower, in any octave."""
    with (folder / "tracks.csv").open(encoding="utf-8-sig") as table:
        tempos = {row["file"]: float(row["bpm"]) for row in csv.DictReader(table) if row["bpm"]}
    names = [name for name in tempos if soundfile.info(folder / name).duration >= 2 * SHORTEST_S]
    names.sort(key=lambda name: digest(name.encode()))
    longest_s = START_S + max(form.seconds for form in FORMS) + AFTER_S

    def load(name: str) -> np.ndarray:
        audio, rate = read(folder / name)
        audio = audio if rate == SET_RATE else soxr.resample(audio, rate, SET_RATE)
        body = audio[len(audio) // 8 : -len(audio) // 8]  # as a DJ would leave out the ends
        return np.resize(body * (gain(-3) / np.abs(body).max()), (longest_s * SET_RATE, 2))

    for index, name in enumerate(names):
        later = names[index:] + names[:index]
        partner = next(n for n in later if 0.04 < np.log2(tempos[n] / tempos[name]) % 1 < 0.96)
        music, other = load(name), load(partner)
        other *= music.std() / other.std()
        yield name, Scene(music, other, SET_RATE, 60 / tempos[name], np.random.default_rng(index))


def verdict(form: Form, alerts: list[Alert], own: list[Alert]) -> str:
    """`own` are the alerts of the music itself, which count neither way."""
    found = [alert for alert in alerts if alert.kind == form.kind]
    others = [a for a in alerts if a not in found and not any(a.kind == b.kind for b in own)]
    if form.kind is None:
        return "raised" if others else "right"
    if not found or (ALERTS[found[0].kind].notifies and not any(a.severe for a in found)):
        return "missed"
    if len(found) > 1 or others:
        return "not one alert"
    alert, (start_s, end_s) = found[0], form.edges_s
    late = alert.raised_s - START_S > form.within_s
    off = abs(alert.start_s - START_S) > start_s or alert.end_s is None
    off = off or abs(alert.end_s - START_S - form.seconds) > end_s
    return "late" if late else "an edge off" if off else "right"


def planted(options: argparse.Namespace) -> None:
    counts: dict[str, Counter] = defaultdict(Counter)
    forms = [form for form in FORMS if not options.kind or (form.kind or "music") in options.kind]
    for index, (name, scene) in enumerate(islice(scenes(options.folder), options.tracks)):
        own = Listener(scene.rate).play(scene.music).finish()
        for form in forms[index % options.every :: options.every]:
            alerts = Listener(scene.rate).play(form.plant(scene)).finish()
            counts[form.kind or "music"][outcome := verdict(form, alerts, own)] += 1
            if outcome != "right":
                heard = "; ".join(map(in_words, alerts))
                print(f"{name}, {form.kind}, {form.name}: {outcome}. {heard}", flush=True)
    columns = "right", "missed", "not one alert", "late", "an edge off", "raised"
    print("| Kind | Planted |", " | ".join(columns), "|")
    for kind, count in counts.items():
        print(f"| {kind} | {count.total()} |", " | ".join(str(count[c]) for c in columns), "|")


def tracks_of(package: str, folder: Path) -> Iterator[Path]:
    root, seen = unpack(package, folder), set()
    for archive in *root.rglob("*.pk3"), *root.rglob("*.zip"):
        if not archive.with_suffix("").exists():
            with zipfile.ZipFile(archive) as packed:
                names = [name for name in packed.namelist() if name.endswith(AUDIO)]
                packed.extractall(archive.with_suffix(""), names)
    for module in (path for path in root.rglob("*") if path.suffix.lower() in READERS["module"][1]):
        run("ffmpeg", "-n", "-i", module, "-t", 600, "-sample_fmt", "s16", f"{module}.flac")
    for path in sorted(root.rglob("*")):
        is_audio = path.suffix in AUDIO and not path.is_symlink()
        folders = {part.lower() for part in path.relative_to(root).parent.parts}
        if is_audio and (path.parent.name == "music" or not SOUND_EFFECTS & folders):
            size = path.stat().st_size
            if size not in seen and size > 200_000 and soundfile.info(path).duration >= SHORTEST_S:
                seen.add(size)
                yield path


class Set:
    """An auto-mixer: tracks at one loudness, in unmatched crossfades of 4 to 20 s."""

    def __init__(self) -> None:
        self.listener = Listener(SET_RATE)
        self._tail = np.zeros((0, 2), np.float32)
        self._random = np.random.default_rng(0)

    def play(self, audio: np.ndarray, rate: int) -> None:
        audio = audio if rate == SET_RATE else soxr.resample(audio, rate, SET_RATE, "LQ")
        audio *= min(gain(-20) / audio[::97].std(), gain(-3) / max(audio.max(), -audio.min()))
        overlap = min(len(self._tail), len(audio) // 2)
        fade = np.linspace(0, 1, overlap, dtype=np.float32)[:, None]
        audio[:overlap] = audio[:overlap] * fade**0.5 + self._tail[:overlap] * (1 - fade) ** 0.5
        kept = min(int(self._random.uniform(4, 20) * SET_RATE), len(audio) // 2)
        self.listener.play(audio[:-kept])
        self._tail = audio[-kept:]


def clean(options: argparse.Namespace) -> None:
    counts, seconds, calling = Counter(), Counter(), Counter()

    def count(group: str, name: str, listener: Listener) -> None:
        alerts = listener.finish()
        seconds[group] += listener.seconds
        calling[group, any(alert.severe for alert in alerts)] += 1
        for alert in alerts:
            counts[group, alert.severity.value, alert.kind.value] += 1
            if alert.kind not in (AlertKind.CLIPPING, AlertKind.FLAT_TOPS) or alert.severe:
                print(f"{name}: {in_words(alert)}", flush=True)

    options.folder.mkdir(parents=True, exist_ok=True)
    for package in PACKAGES[options.split].split():
        mix = Set()
        for path in tracks_of(package, options.folder):
            audio, rate = read(path)
            count("tracks", f"{package} {path.name}", Listener(rate).play(audio))
            mix.play(audio, rate)
        count("sets", f"{package} as a set", mix.listener)
    simulated = SimulatedSet(Scenario(rate=SET_RATE, incidents=False))
    listener = Listener(SET_RATE)
    for minute in range(60):
        listener.play(simulated.render(minute * 60 * SET_RATE, 60 * SET_RATE)[:, :2].copy())
    count("simulated set", "the simulator's set", listener)
    for group, total_s in seconds.items():
        whole = calling[group, True] + calling[group, False]
        print(f"{whole} {group}, {total_s / 3600:.1f} h: {calling[group, True]} would call someone")
    for key, number in sorted(counts.items()):
        print(*key, number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test", choices=["planted", "clean"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tracks", type=int, help="plant faults in only so many")
    parser.add_argument("--every", type=int, default=1, help="give each track every Nth form")
    parser.add_argument("--kind", action="append", help='plant only this kind, or "music"')
    parser.add_argument("--split", choices=list(PACKAGES), default="held")
    options = parser.parse_args()
    {"planted": planted, "clean": clean}[options.test](options)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
