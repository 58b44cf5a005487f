"""Plays sets on real Mixxx with the telemetry mapping, and records their MIDI as events files."""

import contextlib
import json
import math
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
AI_PORT, TELEMETRY_PORT = "ai-dj", "monitor_out"
SNAPSHOT = [0xF0, 0x7D, *b"SW"]

# The rig's own mapping. A deck's status is CC + its index.
CC, MIXER = 0xB0, 0xB2
PLAY, FADER, GAIN, LOW, MID, HIGH, FILTER, KEYLOCK, QUANTIZE, SYNC, SPEED, SEEK, LOAD = range(1, 14)
CROSSFADER, BROWSE = 1, 3
UNITY = 25

# What that mapping lacks, as notes. A deck's status is NOTE + its index.
NOTE, LIBRARY = 0x90, 0x92
DECK_NOTES = ["beatloop_4_activate", "loop_halve", "reloop_toggle", "beatlooproll_0.5_activate"]
DECK_NOTES += ["beatjump_8_forward"]
LOOP, HALVE, LEAVE_LOOP, ROLL, JUMP = range(len(DECK_NOTES))
LIBRARY_NOTES = [("[Playlist]", "AutoDjAddBottom"), ("[AutoDJ]", "enabled")]
LIBRARY_NOTES += [("[Sampler1]", "mute"), ("[Sampler1]", "LoadSelectedTrackAndPlay")]
QUEUE, AUTO_DJ, MUTE_SAMPLER, PLAY_SAMPLER = range(len(LIBRARY_NOTES))


def mapping_with_notes(folder: Path) -> Path:
    shutil.copytree(ROOT / "configs/mixxx", folder)
    notes = [(LIBRARY, note, *control) for note, control in enumerate(LIBRARY_NOTES)]
    for deck in (0, 1):
        group = f"[Channel{deck + 1}]"
        notes += [(NOTE + deck, note, group, key) for note, key in enumerate(DECK_NOTES)]
    controls = "".join(
        f"<control><group>{group}</group><key>{key}</key><status>{status}</status>"
        f"<midino>{note}</midino><options><normal/></options></control>"
        for status, note, group, key in notes
    )
    mapping = folder / "setwatch.midi.xml"
    mapping.write_text(
        mapping.read_text().replace("<controls/>", f"<controls>{controls}</controls>")
    )
    return mapping


@contextlib.contextmanager
def running_mixxx(rig: Path, tracks: Sequence[Path]) -> Iterator[None]:
    """Inside, this process's environment names Mixxx's JACK server and its screen."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(rig), *map(str, tracks), "--period", "1024"]
        command += ["--monitor-mapping", str(mapping_with_notes(Path(folder, "mapping")))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            try:
                if not (line := process.stdout.readline()):
                    raise SystemExit("Mixxx did not start")
                os.environ.update(setting.split("=", 1) for setting in shlex.split(line)[1:])
                yield
            finally:
                process.terminate()


def drag(x: int, y: int, right: int, down: int, back: bool = True) -> str:
    path = [1, 2, 3, 4, 3, 2, 1, 0] if back else [1, 2, 3, 4]
    steps = (f"mousemove {x + right * n // 4} {y + down * n // 4} sleep 0.06" for n in path)
    return f"mousemove {x} {y} mousedown 1 {' '.join(steps)} mouseup 1"


def click(x: int, y: int) -> str:
    return f"mousemove {x} {y} mousedown 1 sleep 0.08 mouseup 1"


def keys(*names: str) -> str:
    return " sleep 0.5 ".join(f"keydown {name} sleep 0.08 keyup {name}" for name in names)


# What xdotool does if deck 1 is playing, and if deck 2 is. The skin is Shade, 1050 pixels wide.
MOVES = {
    "mouse: fader": (drag(477, 89, 0, 40), drag(574, 89, 0, 40)),
    "key: crossfader": (keys("h", "g"), keys("g", "h")),
    "mouse: high EQ": (drag(441, 112, 0, 30), drag(610, 112, 0, 30)),
    "key: loop": (keys("q", "q"), keys("u", "u")),
    "mouse: seek": (click(40, 170), click(700, 170)),
    "key: tempo": (keys("F2", "F1"), keys("F6", "F5")),
    "mouse: gain": (drag(441, 83, 0, 30), drag(610, 83, 0, 30)),
    "key: start the other deck": (keys("l", "l"), keys("d", "d")),
    "mouse: crossfader": (drag(526, 233, 30, 0), drag(526, 233, -30, 0)),
    "key: beat jump": (keys("a"), keys("j")),
    "mouse: tempo": (drag(361, 137, 0, 16), drag(1016, 137, 0, 16)),
    "key: bass kill": (keys("b", "b"), keys("n", "n")),
    "mouse: low EQ": (drag(441, 172, 0, -30), drag(610, 172, 0, -30)),
    "key: load": (keys("shift+Right"), keys("shift+Left")),
    "mouse: loop": tuple(f"{click(x, 215)} sleep 0.5 {click(x, 215)}" for x in (302, 957)),
    "key: nudge": (keys("F4"), keys("F8")),
    "mouse: master gain": (drag(563, 49, 0, 30),) * 2,
    "key: filter off": (keys("5", "5"), keys("0", "0")),
    "mouse: pause": tuple(f"{click(x, 236)} sleep 0.5 {click(x, 236)}" for x in (428, 623)),
    "key: sync": (keys("6"), keys("1")),
}


def focus_mixxx() -> None:
    window = ["search", "--onlyvisible", "--name", "Mixxx$"]
    subprocess.run(["xdotool", *window, "windowsize", "1050", "542", "windowfocus"], check=True)
    # In the library, so that keys are not typed into its search box.
    subprocess.run(["xdotool", "sleep", "1", *click(700, 325).split()], check=True)


class Hand:
    """Makes each move in turn, whatever the AI is doing, at a moment when one deck plays."""

    def __init__(self, moves: Sequence[str], apart_s: float) -> None:
        self.made: list[tuple[float, str]] = []
        self._moves, self._apart_s = list(moves), apart_s
        self._due_s = apart_s
        self._process: subprocess.Popen[bytes] | None = None
        focus_mixxx()

    def done(self, now: float) -> bool:
        return not self._moves and now > self._due_s

    def act(self, now: float, playing: Sequence[bool], ai_acted_s: float) -> None:
        if not self._moves or now < self._due_s or (self._process and self._process.poll() is None):
            return
        handed_back = not self.made or ai_acted_s > self.made[-1][0] + self._apart_s / 2
        if handed_back and sum(playing) == 1:
            name = self._moves.pop(0)
            self._process = subprocess.Popen(["xdotool", *MOVES[name][playing[1]].split()])
            self.made.append((round(now, 3), name))
            self._due_s = now + self._apart_s
        else:
            self._due_s = now + self._apart_s / 3


class Recorder:
    """Sends to Mixxx, and writes down what setwatch would see while it waits."""

    def __init__(self, path: Path) -> None:
        import rtmidi  # it has no wheel for every Python

        self._file = path.open("w", buffering=1)
        self._started = time.monotonic()
        self._inputs: dict[str, rtmidi.MidiIn] = {}
        self._outputs: dict[str, rtmidi.MidiOut] = {}
        self.hand: Hand | None = None
        self.playing = [False, False]
        self._ai_acted_s = math.inf  # Auto DJ takes the set back without acting
        for name in (AI_PORT, "unseen"):
            self._outputs[name] = rtmidi.MidiOut(rtmidi.API_UNIX_JACK, name)
            self._outputs[name].open_virtual_port("out")
            for into in ("in", "monitor_in"):
                subprocess.run(["jack_connect", f"{name}:out", f"mixxx-midi:{into}"], check=True)

    @property
    def now(self) -> float:
        return time.monotonic() - self._started

    def done(self, seconds: float) -> bool:
        return self.hand.done(self.now) if self.hand else self.now > seconds + 1

    def listen(self, *names: str) -> None:
        """The recording starts here."""
        import rtmidi  # it has no wheel for every Python

        for name in names:
            port = self._inputs[name] = rtmidi.MidiIn(rtmidi.API_UNIX_JACK, "recorder")
            port.ignore_types(sysex=False)
            port.open_port(next(n for n, found in enumerate(port.get_ports()) if name in found))
        self._started = time.monotonic()
        for name in names:
            self._write(type="port", port=name, connected=True)

    def wait(self, seconds: float) -> None:
        until = self.now + seconds
        while self.now < until:
            time.sleep(0.01)
            for name, port in self._inputs.items():
                while message := port.get_message():
                    self._write(type="midi", port=name, bytes=(data := message[0]))
                    if data[:4] == SNAPSHOT:
                        decks = {data[at]: data[at + 1] for at in range(6, len(data) - 1, 34)}
                        self.playing = [bool(decks.get(deck, 0) & 1) for deck in (1, 2)]
            if self.hand and self._inputs:
                self.hand.act(self.now, self.playing, self._ai_acted_s)

    def send(self, *message: int, port: str = AI_PORT) -> None:
        self._outputs[port].send_message(message)
        if port == AI_PORT:
            self._ai_acted_s = self.now

    def press(self, status: int, number: int, port: str = AI_PORT, held_s: float = 0.05) -> None:
        self.send(status, number, 127, port=port)
        self.wait(held_s)
        self.send(status, number, 0, port=port)

    def close(self) -> None:
        for port in (*self._inputs.values(), *self._outputs.values()):
            port.delete()
        self._file.close()

    def _write(self, **event: object) -> None:
        print(json.dumps({"t": round(self.now, 4), **event}), file=self._file)


def queue_tracks(recorder: Recorder, in_library: int, count: int) -> None:
    for number in range(count):
        step = 1 if number % in_library or not number else 1 - in_library
        recorder.send(MIXER, BROWSE, 64 + step, port="unseen")
        recorder.wait(0.4)
        recorder.press(LIBRARY, QUEUE, port="unseen")
        recorder.wait(0.4)


class ScriptedAi:
    """Mixes by MIDI with sync, loops, EQ and the filter. It never looks at the decks."""

    def __init__(self, recorder: Recorder, tracks: int, seed: int) -> None:
        self._recorder, self._tracks, self._random = recorder, tracks, random.Random(seed)
        self._row = 0
        self.deck = 0
        """The index of the deck that the room hears."""

    def start(self) -> None:
        self._recorder.send(MIXER, BROWSE, 65)
        self._recorder.send(MIXER, CROSSFADER, 0)
        self._recorder.send(CC, PLAY, 127)

    def mix(self) -> None:
        """Plays with the track for a while, and then blends into another."""
        chance, send, wait = self._random, self._recorder.send, self._recorder.wait
        old, new = CC + self.deck, CC + 1 - self.deck
        row = chance.randrange(self._tracks)
        send(MIXER, BROWSE, 64 + row - self._row)
        self._row = row
        wait(0.5)
        self._recorder.press(new, LOAD)
        for _ in range(chance.randint(2, 4)):
            wait(chance.uniform(2, 6))
            chance.choice([self._loop, self._loop, self._roll, self._filter, self._tempo])()
        self._send14(new, SEEK, chance.randrange(3000))
        by_fader = chance.random() < 0.5
        for control, value in [(LOW, 0), (GAIN, chance.randint(18, 26)), (FADER, 127)]:
            send(new, control, 0 if control == FADER and by_fader else value)
        send(new, QUANTIZE, chance.choice([0, 127]))
        for deck in chance.choice([(old, new), (new,), (old, new)]):
            send(deck, SYNC, 127)
        wait(chance.uniform(0.2, 2))
        send(new, PLAY, 127)
        side, seconds = 127 * self.deck, chance.uniform(3, 8)
        if by_fader:
            send(MIXER, CROSSFADER, 64)
        self.sweep(seconds, (new, FADER, 0, 127) if by_fader else (MIXER, CROSSFADER, side, 64))
        self.sweep(chance.uniform(0.3, 3), (old, LOW, UNITY, 0), (new, LOW, 0, UNITY))
        if chance.random() < 0.4:
            self._loop()
        self.sweep(seconds, (MIXER, CROSSFADER, 64, 127 - side), (old, HIGH, UNITY, 5))
        send(old, PLAY, 0)
        for control in (LOW, MID, HIGH):
            send(old, control, UNITY)
        if chance.random() < 0.5:
            send(old, SYNC, 0)
            send(new, SYNC, 0)
        self.deck = 1 - self.deck
        wait(chance.uniform(1, 4))

    def sweep(self, seconds: float, *moves: tuple[int, int, int, int]) -> None:
        """Each move is a status, a control, and its first and last values."""
        steps = max(2, round(seconds * self._random.choice([4, 10, 30])))
        for step in range(steps + 1):
            for status, control, first, last in moves:
                self._recorder.send(status, control, round(first + (last - first) * step / steps))
            self._recorder.wait(seconds / steps)

    def _send14(self, status: int, control: int, value: int) -> None:
        self._recorder.send(status, control, value // 128)
        self._recorder.send(status, control + 32, value % 128)

    def _loop(self) -> None:
        for note in (LOOP, *[HALVE] * self._random.randint(0, 3), LEAVE_LOOP):
            self._recorder.press(NOTE + self.deck, note)
            self._recorder.wait(self._random.uniform(1, 3))

    def _roll(self) -> None:
        note = self._random.choice([ROLL, JUMP])
        self._recorder.press(NOTE + self.deck, note, held_s=self._random.uniform(0.5, 2))

    def _filter(self) -> None:
        furthest = self._random.choice([20, 110])
        self.sweep(3, (CC + self.deck, FILTER, 64, furthest), (CC + self.deck, MID, UNITY, 15))
        self.sweep(0.5, (CC + self.deck, FILTER, furthest, 64), (CC + self.deck, MID, 15, UNITY))

    def _tempo(self) -> None:
        change = self._random.randint(-4000, 4000)
        for step in range(1, 21):
            self._send14(CC + self.deck, SPEED, 8192 + change * step // 20)
            self._recorder.wait(0.2)


def play_auto_dj(recorder: Recorder, tracks: int, seconds: float) -> None:
    queue_tracks(recorder, tracks, count=3 + round(seconds / 60))
    recorder.listen(TELEMETRY_PORT)
    recorder.wait(1)
    recorder.press(LIBRARY, AUTO_DJ, port="unseen")
    while not recorder.done(seconds):
        recorder.wait(1)


def play_ai(recorder: Recorder, tracks: int, seconds: float, seed: int) -> None:
    recorder.listen(AI_PORT, TELEMETRY_PORT)
    ai = ScriptedAi(recorder, tracks, seed)
    recorder.wait(1)
    ai.start()
    while not recorder.done(seconds):
        ai.mix()
