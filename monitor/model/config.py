"""The config: every key, its default and its range.

The docstrings of the tables and keys are the manual's reference. After changing one, run
`python -m tests.config_reference`.
"""

import re
import string
from datetime import datetime, time, timedelta
from enum import auto
from ipaddress import ip_network
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import replace

from monitor.model.alerts import ALERTS, AlertKind
from monitor.model.events import Owner
from monitor.model.midi import parse_selector
from monitor.model.schema import Choice, Name, Section, Share, Text
from monitor.model.taps import Layout, Tap

# The sound card and where its channels are tapped.

MIN_RATE, MAX_RATE = 8000, 384_000
MAX_CHANNELS = 256
MAX_URL = 8192

Channels = Annotated[
    tuple[Annotated[int, Meta(ge=1, le=MAX_CHANNELS)], ...], Meta(min_length=1, max_length=2)
]


class Limiter(Choice):
    UNKNOWN = auto()
    PRE = auto()
    POST = auto()


class FaderPoint(Choice):
    PRE = auto()
    POST = auto()


class AudioConfig(Section, frozen=True):
    """Where a live run gets its audio. A replay ignores this table."""

    device: Name | None = None
    """Part of the input's name, as `setwatch devices` lists it."""
    sample_rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)] | None = None
    """Left out, the device's own rate is used."""
    url: str | None = None
    """The address of an Icecast, HTTP or HLS stream, in place of a device. An Ogg FLAC stream
    sends nothing during digital silence, so if it stalls you get `silence` before `audio_lost`."""

    def __post_init__(self) -> None:
        if self.url is not None:
            _check_url(self.url)
            if self.device:
                raise ValueError("give `device` or `url`, not both")

    @property
    def public_url(self) -> str | None:
        """Without the user, the password and the query, which often holds a key."""
        if self.url is None:
            return None
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _check_url(url: str) -> None:
    """No message quotes it, as it may hold a password."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        # A bare / ? or # in a password ends the host early, and the rest would be kept as a path.
        spilled = "@" in url.replace(parts.netloc, "", 1) and ":" in parts.netloc
    except ValueError:
        valid = spilled = False
    if not valid or spilled or len(url) > MAX_URL or not url.isprintable():
        raise ValueError(
            "the stream's address must be like http://user:password@host:8000/mount, with any "
            "other @ / ? or # in it written as %40 %2F %3F or %23"
        )


class MasterTap(Section, frozen=True):
    """The master. With no taps given, it is channels 1 and 2. With only decks given, it is their
    sum."""

    channels: Channels
    """One channel for mono or two for stereo, counted from 1."""
    limiter: Limiter = Limiter.UNKNOWN
    """Whether the tap comes before or after a limiter. The result repeats this."""


class DeckTap(Section, frozen=True):
    """The audio of one deck."""

    channels: Channels
    """One channel for mono or two for stereo, counted from 1."""
    fader: FaderPoint
    """It is `pre` if the deck still sounds on this tap with its fader closed."""
    limiter: Limiter = Limiter.UNKNOWN
    """Whether the tap comes before or after a limiter. The result repeats this."""


class Taps(Section, frozen=True):
    master: MasterTap | None = None
    deck1: DeckTap | None = None
    deck2: DeckTap | None = None
    deck3: DeckTap | None = None
    deck4: DeckTap | None = None

    def __post_init__(self) -> None:
        used = [channel for tap in self.wired.values() for channel in tap.channels]
        if len(set(used)) < len(used):
            twice = max(used, key=used.count)
            raise ValueError(f"channel {twice} is used twice; give each tap its own channels")
        if self.master is None and self.pre_fader:
            raise ValueError(
                f'{self.pre_fader[0]} has fader = "pre", so the decks cannot stand in for the '
                "master; add [taps.master]"
            )

    @property
    def wired(self) -> dict[Tap, MasterTap | DeckTap]:
        return {tap: wiring for tap in Tap if (wiring := getattr(self, tap.value))}

    @property
    def decks(self) -> list[Tap]:
        return [tap for tap in self.wired if tap is not Tap.MASTER]

    @property
    def pre_fader(self) -> list[Tap]:
        return [
            tap
            for tap, wiring in self.wired.items()
            if isinstance(wiring, DeckTap) and wiring.fader is FaderPoint.PRE
        ]

    @property
    def channels(self) -> list[int]:
        """The source's channels, counted from 1, in the order of the engine's columns."""
        return [channel for tap in self.wired.values() for channel in tap.channels]

    def layout(self, rate: int) -> Layout:
        """With no master tap, further columns at the end hold the sum of the decks."""
        order = self.channels
        columns = {
            tap: tuple(order.index(channel) for channel in wiring.channels)
            for tap, wiring in self.wired.items()
        }
        if self.master is None:
            stereo = any(len(deck) == 2 for deck in columns.values())
            columns = {Tap.MASTER: tuple(range(len(order), len(order) + 1 + stereo))} | columns
        return Layout(rate, columns)


# The control ports and the ownership settings.

Patterns = Annotated[tuple[Name, ...], Meta(max_length=256)]


class Role(Choice):
    HUMAN = auto()
    AI = auto()
    TELEMETRY = auto()


class ControlRole(Choice):
    """Whom the messages of a single control speak for."""

    HUMAN = auto()
    AI = auto()
    IGNORE = auto()


class Exceptions(Section, frozen=True):
    """Controls on a shared bus that do not have their port's role."""

    human: Patterns = ()
    """The controls that count as a human's."""
    ai: Patterns = ()
    """The controls that count as the AI's."""
    ignore: Patterns = ()
    """The controls that count as nobody's."""

    def __post_init__(self) -> None:
        if twice := {*self.human} & {*self.ai} | {*self.ignore} & {*self.human, *self.ai}:
            raise ValueError(f"{min(twice)!r} has two roles; keep one")

    @property
    def roles(self) -> dict[str, ControlRole]:
        return {pattern: role for role in ControlRole for pattern in getattr(self, role.value)}


class MidiPort(Section, frozen=True):
    """Write one such table for each MIDI port."""

    port: Name
    """Part of the port's name, as `setwatch devices` lists it."""
    role: Role
    """Who sends on this port. A `telemetry` port carries Mixxx's reports."""
    mapping: Name | None = None
    """The path of a Mixxx mapping or of a profile, which names the controls. A mapping may hold
    8 MB."""
    exceptions: Exceptions = field(default=Exceptions(), name="except")

    def __post_init__(self) -> None:
        for pattern in self.exceptions.roles:
            parse_selector(pattern, for_role=True)


class OscPort(Section, frozen=True):
    """Write one such table for each OSC port."""

    role: Role
    """Who sends to this port."""
    listen: Name = "127.0.0.1:9473"
    """The UDP address to listen on."""
    port: Name = "osc"
    """The port's name in the journal and in events files."""
    exceptions: Exceptions = field(default=Exceptions(), name="except")

    def __post_init__(self) -> None:
        for pattern in self.exceptions.roles:
            if not pattern.startswith(("/", "*")):
                raise ValueError(f'{pattern!r} is no OSC address; write it like "/deck/*/meter"')


class OwnershipConfig(Section, frozen=True):
    """How setwatch decides who has the set."""

    initial: Owner = Owner.NONE
    """Who has the set at the start. Use `ai` if it is already playing by then."""
    release_s: Annotated[float, Meta(ge=0.1, le=3600)] = 10.0
    """How long the human must be idle before the AI can have the set again."""
    self_reported: bool = False
    """Set this if every takeover is announced by an `owner` event."""
    watch_mixxx: bool | None = None
    """Whether an unexplained change in Mixxx is a human's. Left out, it is so wherever the AI's
    commands can be seen."""
    heartbeat_s: Annotated[float, Meta(ge=0.5, le=3600)] = 5.0
    """The AI is lost this long after its last heartbeat."""
    silence_s: Annotated[float, Meta(ge=1, le=3600)] = 60.0
    """The AI is lost after this much unplanned silence while it has the set."""
    rescue_s: Annotated[float, Meta(ge=0, le=3600)] = 60.0
    """A human who steps in this soon after the AI was lost has made a takeover."""


# Thresholds of the meter and the audio alerts.


class SilenceConfig(Section, frozen=True):
    """What counts as silence."""

    below_lufs: Annotated[float, Meta(ge=-90, le=-10)] = -45.0
    """The master is silent below this loudness."""
    hold_s: Annotated[float, Meta(ge=0.5, le=3600)] = 3.0
    """A silence this long raises an alert."""
    min_pause_s: Annotated[float, Meta(ge=0.1, le=60)] = 0.4
    """The silence metric adds up every pause that is at least this long."""


class ClippingConfig(Section, frozen=True):
    """What counts as clipping."""

    ceiling_dbfs: Annotated[float, Meta(ge=-40, le=6)] = -0.01
    """A sample at or above this level is clipped."""


class DeadChannelConfig(Section, frozen=True):
    """What counts as a dead channel."""

    hold_s: Annotated[float, Meta(ge=1, le=3600)] = 8.0
    """One side that is dead for this long raises an alert."""


# Thresholds of the mix metrics.

DEFAULT_SOURCE = "default"


class MixConfig(Section, frozen=True):
    """The thresholds of the mix metrics."""

    audible_lufs: Annotated[float, Meta(ge=-90, le=-10)] = -50.0
    """A deck is audible above this momentary loudness."""
    bridge_s: Annotated[float, Meta(ge=0, le=30)] = 2.0
    """A deck stays audible through gaps that are shorter than this."""
    cut_s: Annotated[float, Meta(ge=0, le=5)] = 0.3
    """An overlap no longer than this is a cut."""
    max_transition_s: Annotated[float, Meta(ge=10, le=1500)] = 900.0
    """A transition that has not ended after this long is unfinished."""
    beat_error_ms: Annotated[float, Meta(ge=0, le=1000)] = 20.0
    """The result gives the share of transitions with a larger beat error."""
    arrival_jitter_ms: Annotated[float, Meta(ge=0, le=1000)] = 10.0
    """The timing error assumed of events without `at`, if too few came to measure it."""
    max_uncertainty_ms: Annotated[float, Meta(ge=0, le=1000)] = 25.0
    """A declared beat error that is less certain than this is left out."""
    phrase_confidence: Share = 0.5
    """A phrase boundary with less confidence is not used."""
    key_confidence: Share = 0.5
    """A key with less confidence is not used."""
    bass_faded_db: Annotated[float, Meta(ge=0, le=90)] = 20.0
    """A deck's bass is out when it is this far under its own full level."""
    bass_cut_db: Annotated[float, Meta(ge=0, le=90)] = 6.0
    """A deck's bass is out when it has fallen this much further than the whole deck."""
    bass_buried_db: Annotated[float, Meta(ge=0, le=90)] = 26.0
    """A deck's bass is out when it is this far under the two decks' loudness."""
    bass_faint_db: Annotated[float, Meta(ge=0, le=90)] = 15.0
    """A track has no bass if its low band is always this far under its loudness."""
    bass_swap_db: Annotated[float, Meta(ge=0, le=90)] = 2.0
    """Basses are swapped when one falls by this much just as the other rises."""
    energy_window_s: Annotated[float, Meta(ge=1, le=60)] = 8.0
    """Loudness is compared over this long before and after a transition."""
    min_tempo_change_bpm: Annotated[float, Meta(ge=0.01, le=50)] = 0.2
    """Smaller moves of the tempo are not changes."""
    tempo_settle_s: Annotated[float, Meta(ge=0.1, le=30)] = 3.0
    """A declared tempo change has ended once the rate has held this long."""
    latency_ms: dict[str, Annotated[float, Meta(ge=-5000, le=5000)]] = field(default_factory=dict)
    """How long after an event's time its sound reaches the taps. The table's keys are the events'
    `source`, or `default`."""

    @property
    def arrival_jitter_s(self) -> float:
        return self.arrival_jitter_ms / 1000

    def latency_s(self, source: str | None) -> float:
        by_source = {name.lower(): ms for name, ms in self.latency_ms.items()}
        return by_source.get((source or "").lower(), by_source.get(DEFAULT_SOURCE, 0.0)) / 1000


class EstimateConfig(Section, frozen=True):
    """How sure an estimate from deck audio must be before it is reported."""

    min_pulse: Share = 0.15
    """How well the onsets must repeat, as a correlation, to give a tempo. Noise reaches 0.12."""
    min_attack: Share = 0.1
    """How sharply a deck's beats must start to be timed. A click is 0.8, and a pad under 0.1."""
    min_beat_confidence: Share = 0.7
    """How likely a beat offset must be. A lower value reports more offsets, and more wrong ones."""
    min_tempo_change_bpm: Annotated[float, Meta(ge=0.2, le=20)] = 0.5
    """The smallest tempo change that is reported from audio."""


# How runs are kept and labelled.

Days = Annotated[float, Meta(gt=0, le=36_500)]
"""Never 0, which other programs take to mean no limit."""
GB = 1e9
Gigabytes = Annotated[float, Meta(ge=0, le=1e6)]


class Split(Choice):
    TUNING = auto()
    HELD_OUT = "held-out"


class StorageConfig(Section, frozen=True):
    """Where runs are kept, and how much they may take. Sizes and ages have no limit if left out."""

    dir: Name | None = None
    """The folder of runs, on a local disk. Left out, it is `~/.local/share/setwatch/runs`, or
    `~/Library/Application Support/setwatch/runs` on macOS."""
    record: bool | None = None
    """Whether a run keeps all its audio. Left out, only a run with labels does."""
    max_clips_gb: Gigabytes = 2.0
    """The room for one run's clips. With 0, none are kept."""
    max_recording_gb: Gigabytes | None = None
    """The room for one run's recording."""
    min_free_gb: Gigabytes = 0.2
    """No audio is written when the disk has less free space, so that the journal has room."""
    rollover_hour: Annotated[int, Meta(ge=0, le=23)] = 12
    """The local hour at which a new run begins each day."""
    keep_audio_days: Days | None = None
    """Recordings and clips are deleted at this age. The reports stay."""
    keep_runs_days: Days | None = None
    """Whole runs are deleted at this age, with their notes."""
    max_total_gb: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    """Past this total, the oldest audio is deleted, and then the oldest runs."""

    @property
    def prunes(self) -> bool:
        return any((self.keep_audio_days, self.keep_runs_days, self.max_total_gb))


class Labels(Section, frozen=True):
    """What a run is of. A run with any label is an experiment."""

    system: Name | None = None
    """The AI, or the version of it, that played."""
    scenario: Name | None = None
    """The task that it was given."""
    seed: int | None = None
    """Its random seed. Runs are paired by scenario and seed."""
    track_pool: Name | None = None
    """A name for the music that it could choose from."""
    starting_conditions: Name | None = None
    """The state of the decks at the start, in your own words."""
    split: Split | None = None
    """Whether the system was tuned on this scenario."""


class LibraryConfig(Section, frozen=True):
    """Your music, and what is known about it."""

    paths: tuple[Name, ...] = ()
    """DJ libraries to take grids, keys and phrases from: Mixxx databases, rekordbox XML files or
    ANLZ folders, and Traktor NML files."""
    tracks: tuple[Name, ...] = ()
    """The music that may be played: folders, playlists, DJ libraries or single tracks."""


# Where a live run listens and publishes, and who may reach it.

TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,}")
CURVE_KEY_DIGITS = 40
Z85_DIGITS = "0123456789" + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
Z85_LARGEST = [82, 23, 54, 12, 0]  # 2**32 - 1

Names = Annotated[tuple[Name, ...], Meta(max_length=256)]


class ZmqConfig(Section, frozen=True):
    """The ZeroMQ sockets. An address may start with `tcp://` or `ipc://`."""

    publish: Name = "tcp://127.0.0.1:9471"
    """The PUB socket, which streams states, alerts, owners and transitions."""
    events: Name = "tcp://127.0.0.1:9472"
    """The PULL socket, which takes events."""
    secret_key: Name | None = None
    """This machine's CURVE key, which an address beyond loopback needs."""
    clients: Names = ()
    """The public keys of the programs that may connect to such an address."""
    server_key: Name | None = None
    """The daemon's public key, for `setwatch tail` on another machine."""

    def __post_init__(self) -> None:
        keys = {"`secret_key`": self.secret_key, "`server_key`": self.server_key}
        keys |= {f"key {number} of `clients`": key for number, key in enumerate(self.clients, 1)}
        for name, key in keys.items():
            if key is not None and not _is_curve_key(key):
                raise ValueError(f"{name} is not a CURVE key; `setwatch keys` makes them")
        if self.server_key and not self.secret_key:
            raise ValueError("`server_key` needs this machine's `secret_key` beside it")


class HttpConfig(Section, frozen=True):
    """The server of the booth page, `/metrics` and the API."""

    listen: Name = "127.0.0.1:9470"
    """The address to listen on."""
    token: Name | None = None
    """A secret of 16 characters or more, which an address beyond loopback needs."""

    def __post_init__(self) -> None:
        if self.token is not None and not TOKEN.fullmatch(self.token):
            raise ValueError(
                "`token` needs 16 or more letters, digits or ._~+/=-; `setwatch keys` makes one"
            )


class AccessConfig(Section, frozen=True):
    """Who may send from other machines."""

    osc_senders: Names = ()
    """The addresses or networks that may send to an OSC port that is beyond loopback."""

    def __post_init__(self) -> None:
        for sender in self.osc_senders:
            try:
                ip_network(sender, strict=False)
            except ValueError:
                raise ValueError(
                    f'`osc_senders` has {sender!r}; give an IP address, such as "192.168.1.20"'
                ) from None


def _is_curve_key(key: str) -> bool:
    """In Z85, each five digits stand for 32 bits."""
    if len(key) != CURVE_KEY_DIGITS or not set(key) <= set(Z85_DIGITS):
        return False
    digits = [Z85_DIGITS.index(digit) for digit in key]
    return all(digits[at : at + 5] <= Z85_LARGEST for at in range(0, len(digits), 5))


# Who is told of alerts, and when the venue is open.

DAY_MINUTES = 24 * 60
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
SPAN = re.compile(r"(\d\d?):([0-5]\d)\s*[-\u2013]\s*(\d\d?):([0-5]\d)")

Url = Annotated[str, Meta(min_length=1, max_length=8192)]
Argv = Annotated[tuple[Text, ...], Meta(max_length=256)]


class NotifyConfig(Section, frozen=True):
    """Who is told of alerts."""

    name: Name | None = None
    """The booth's name in messages and on the page. Left out, it is the machine's."""
    urls: Annotated[tuple[Url, ...], Meta(max_length=32)] = ()
    """The Apprise URLs that messages go to."""
    kinds: tuple[AlertKind, ...] = tuple(kind for kind in AlertKind if ALERTS[kind].notifies)
    """The kinds of alert that go to the URLs."""
    remind_s: Annotated[float, Meta(ge=1, le=86_400)] = 300.0
    """The time between reminders, until an alert ends or is acknowledged."""
    settle_s: Annotated[float, Meta(ge=1, le=86_400)] = 300.0
    """A fault that keeps returning is over once it has stayed away this long."""
    retries: Annotated[int, Meta(ge=0, le=20)] = 4
    """How often a failed message is tried again: after 1, 3, 9 and 27 s, then each minute."""
    command: Argv = ()
    """A program and its arguments, which is run without a shell when an alert is raised, and again
    if it fails within 2 s. Its environment has `SETWATCH_EVENT` (`alert`, `reminder`, `recovery` or
    `test`), `SETWATCH_KIND`, `SETWATCH_SEVERITY`, `SETWATCH_OWNER`, `SETWATCH_TAP`,
    `SETWATCH_PORT`, `SETWATCH_DETAIL`, `SETWATCH_DURATION_S`, `SETWATCH_TITLE` and
    `SETWATCH_MESSAGE`."""
    recovery_command: Argv = ()
    """A program and its arguments, which is run when that alert ends."""
    command_kinds: tuple[AlertKind, ...] = (AlertKind.SILENCE,)
    """The kinds of alert that run the commands."""
    command_dir: Name | None = None
    """The folder in which the commands run. Left out, it is the config's."""
    digest_at: Name | None = None
    """The local time, such as `08:30`, at which last night's verdict goes to the URLs."""

    @property
    def digest_time(self) -> time | None:
        found = TIME_OF_DAY.fullmatch((self.digest_at or "").strip())
        return time(int(found[1]), int(found[2])) if found else None

    def __post_init__(self) -> None:
        if self.digest_at and self.digest_time is None:
            raise ValueError(f'`digest_at` is {self.digest_at!r}; write it like "08:30"')
        if any("\0" in word for word in self.command + self.recovery_command):
            raise ValueError("a command cannot hold a NUL character")


class HoursConfig(Section, frozen=True):
    """When the venue is open. A day is `closed`, or has spans such as `12:00-15:00,
    21:00-04:00`."""

    daily: Name | None = None
    """The hours of every day that is not given."""
    monday: Name | None = None
    """The spans that open on Monday."""
    tuesday: Name | None = None
    """The spans that open on Tuesday."""
    wednesday: Name | None = None
    """The spans that open on Wednesday."""
    thursday: Name | None = None
    """The spans that open on Thursday."""
    friday: Name | None = None
    """The spans that open on Friday."""
    saturday: Name | None = None
    """The spans that open on Saturday."""
    sunday: Name | None = None
    """The spans that open on Sunday."""

    def __post_init__(self) -> None:
        for day in ("daily", *WEEKDAYS):
            _spans(day, getattr(self, day))

    def on(self, midnight: datetime) -> list[tuple[float, float]]:
        """The spans that open on the day that begins then, in Unix time."""

        def at(minutes: int) -> float:
            return (midnight + timedelta(minutes=minutes)).timestamp()  # by the clock, across DST

        day = WEEKDAYS[midnight.weekday()]
        spans = _spans(day, getattr(self, day) or self.daily)
        return [(at(opens), at(closes)) for opens, closes in spans]


def _spans(day: str, text: str | None) -> list[tuple[int, int]]:
    if text is None or text.strip().lower() == "closed":
        return []
    spans = []
    for part in text.split(","):
        if found := SPAN.fullmatch(part.strip()):
            opens, closes = (int(found[hour]) * 60 + int(found[hour + 1]) for hour in (1, 3))
        if not found or opens >= DAY_MINUTES or closes > DAY_MINUTES:
            raise ValueError(f'`{day}` is {text!r}; write it like "21:00-04:00", or "closed"')
        spans.append((opens, closes if closes > opens else closes + DAY_MINUTES))
    return spans


# The whole.


class Config(Section, frozen=True):
    audio: AudioConfig = AudioConfig()
    taps: Taps = Taps()
    midi: tuple[MidiPort, ...] = ()
    osc: tuple[OscPort, ...] = ()
    ownership: OwnershipConfig = OwnershipConfig()
    silence: SilenceConfig = SilenceConfig()
    clipping: ClippingConfig = ClippingConfig()
    dead_channel: DeadChannelConfig = DeadChannelConfig()
    mix: MixConfig = MixConfig()
    estimate: EstimateConfig = EstimateConfig()
    library: LibraryConfig = LibraryConfig()
    zmq: ZmqConfig = ZmqConfig()
    http: HttpConfig = HttpConfig()
    access: AccessConfig = AccessConfig()
    notify: NotifyConfig = NotifyConfig()
    hours: HoursConfig = HoursConfig()
    storage: StorageConfig = StorageConfig()
    labels: Labels = Labels()

    def __post_init__(self) -> None:
        names = [port.port.lower() for port in self.ports]
        if len(set(names)) < len(names):
            twice = max(names, key=names.count)
            raise ValueError(f'two ports are named "{twice}"; give each its own `port`')

    @property
    def ports(self) -> tuple[MidiPort | OscPort, ...]:
        return self.midi + self.osc

    @property
    def records(self) -> bool:
        return self.labels != Labels() if self.storage.record is None else self.storage.record

    def public(self) -> "Config":
        """The config as runs store it: without its secrets. A command's arguments may be one."""
        return replace(
            self,
            audio=replace(self.audio, url=self.audio.public_url),
            zmq=ZmqConfig(self.zmq.publish, self.zmq.events),
            http=HttpConfig(self.http.listen),
            notify=replace(self.notify, urls=(), command=(), recovery_command=(), command_dir=None),
        )
