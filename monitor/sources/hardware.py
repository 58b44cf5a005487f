"""The live source: a sound card and MIDI ports, on one frame clock."""

import heapq
import time
from operator import attrgetter

import numpy as np

from drivers.child import TICK_S, IdleTimer, wait_for
from drivers.midi import MidiInputs, MidiMessage, PortState
from drivers.soundcard import Audio, Missing, Opened, SoundCard
from monitor.model.config import Config, Role
from monitor.model.errors import InputError
from monitor.model.events import Midi, Port
from monitor.model.schema import MAX_TEXT
from monitor.sources.clock import Arrival, FrameClock
from monitor.sources.source import Delivery, NewRate, SourceHealth

DEFAULT_RATE = 48_000
START_S = 8.0
# A little over the capture child's turn, so that it is the audio that wakes the loop.
POLL_S = 1.5 * TICK_S
STALL_S = 0.3
GAP_S = 0.1

STALLED = "the audio input is open, but delivers nothing"
NO_ANSWER = "the driver has not answered yet; the audio server may be stuck"

AudioNews = Opened | Missing | Audio
MidiNews = MidiMessage | PortState


class LiveSource:
    """Frame 0 is when it is made. It holds several seconds of audio until the first `poll`."""

    def __init__(self, config: Config) -> None:
        if config.audio.device is None:
            raise InputError("[audio] has no `device`; give a name that `setwatch devices` lists")
        if not config.taps.channels:
            raise InputError("there is no tap; add [taps.master] with `channels = [1, 2]`")
        self.rate = config.audio.sample_rate or DEFAULT_RATE
        self.health = SourceHealth()
        self._width = len(config.taps.channels)
        self._ports = [port.port for port in config.midi]
        self._card = SoundCard(config.audio.device, config.taps.channels, config.audio.sample_rate)
        human = [port.port for port in config.midi if port.role is Role.HUMAN]
        self._midi = MidiInputs(self._ports, urgent=human) if self._ports else None
        self._children = [driver.child for driver in (self._card, self._midi) if driver]
        self._stream: Opened | None = None
        self._reason = NO_ANSWER
        self._no_audio = IdleTimer()
        self._gap_at = 0.0
        self._event_t = 0.0
        self._early_audio: list[AudioNews] = []
        self._early_midi: list[MidiNews] = []
        try:
            self._clock = self._start()
        except BaseException:
            self.close()
            raise

    def poll(self) -> list[Delivery]:
        if not self._early_audio and not self._early_midi:
            self._wait()
        audio, self._early_audio = self._early_audio + self._card.read(), []
        midi, self._early_midi = self._early_midi + self._read_midi(), []
        now = time.monotonic()
        deliveries: list[Delivery] = []
        for news in heapq.merge(audio, midi, key=attrgetter("stamp")) if midi else audio:
            deliveries += self._take(news, now)
        self._no_audio.update(active=Audio in map(type, audio))
        if self._without_audio() and now - self._gap_at >= GAP_S:
            self._gap_at = now
            deliveries += self._clock.gap_until(now, self._reason)
        self._update_health()
        return deliveries

    def time_at(self, monotonic: float) -> float:
        return self._clock.time_at(monotonic)

    def rebase(self) -> None:
        """The new run is told each port's state again, at the next poll."""
        self._clock.rebase()
        self._event_t = 0.0
        self._early_midi = [*self._port_states(), *self._early_midi]

    def close(self) -> None:
        for child in self._children:
            child.dismiss()
        self._card.close()
        if self._midi:
            self._midi.close()

    def _start(self) -> FrameClock:
        """Wait for each driver's first word, and set the clock by the first audio."""
        deadline = time.monotonic() + START_S
        while not self._answered() and time.monotonic() < deadline:
            wait_for(self._children, POLL_S)
            self._early_audio += self._card.read()
            self._early_midi += self._read_midi()
        start = time.monotonic()
        answered = {state.port for state in self._port_states()}
        silent = [port for port in self._ports if port not in answered]
        self._early_midi += [PortState(start, port, False, NO_ANSWER) for port in silent]
        for news in self._early_audio:
            if isinstance(news, Missing) and news.misconfigured:
                raise InputError(news.reason)
            if isinstance(news, Opened):
                self.rate = news.rate
            if isinstance(news, Audio):
                start = news.stamp - len(self._arrival(news).block) / self.rate
                break
        return FrameClock(self.rate, start)

    def _wait(self) -> None:
        # Just after a human's message the caller judges it by what followed, up to the present.
        # So return only when the MIDI child has reported, and nothing is still on its way.
        if self._midi and self._midi.expecting:
            wait_for([self._midi.child], POLL_S)
            wait_for(self._children, 0)
        else:
            wait_for(self._children, POLL_S)

    def _answered(self) -> bool:
        verdict = any(not isinstance(news, Opened) for news in self._early_audio)
        return verdict and len(self._port_states()) == len(self._ports)

    def _read_midi(self) -> list[MidiNews]:
        return self._midi.read() if self._midi else []

    def _port_states(self) -> list[PortState]:
        return list(self._midi.states.values()) if self._midi else []

    def _without_audio(self) -> bool:
        return self._stream is None or self._no_audio.seconds >= STALL_S

    def _take(self, news: AudioNews | MidiNews, now: float) -> list[Delivery]:
        match news:
            case Audio():
                self._reason = STALLED
                self.health.underruns += news.overflows
                self.health.lag_s = now - news.stamp
                return [*self._clock.add(self._arrival(news))]
            case Opened():
                self._stream = news
                return self._change_rate(news) if news.rate != self.rate else []
            case Missing():
                was_open = self._stream is not None
                self._stream, self._reason = None, news.reason[:MAX_TEXT]
                return [*self._clock.end_stream(news.stamp, self._reason)] if was_open else []
            case _:
                return [self._event(news)]

    def _arrival(self, audio: Audio) -> Arrival:
        block = np.frombuffer(audio.samples, np.float32).reshape(-1, self._width)
        counted = self._stream is not None and self._stream.counts_losses
        return Arrival(block, audio.stamp, audio.lost, audio.overflows > 0 and not counted)

    def _event(self, news: MidiNews) -> Midi | Port:
        t = self._event_t = max(self._event_t, self.time_at(news.stamp))
        if isinstance(news, MidiMessage):
            return Midi(t=t, on_arrival=True, port=news.port, data=tuple(news.data))
        reason = news.reason and news.reason[:MAX_TEXT]
        return Port(t=t, port=news.port, connected=news.connected, reason=reason)

    def _change_rate(self, stream: Opened) -> list[Delivery]:
        dropped = self._clock.dropped
        self.rate, self._event_t = stream.rate, 0.0
        self._clock = FrameClock(self.rate, stream.stamp)
        self._clock.dropped = dropped
        return [NewRate(self.rate), *map(self._event, self._port_states())]

    def _update_health(self) -> None:
        self.health.dropped_frames = self._clock.dropped
        self.health.restarts = sum(child.restarts for child in self._children)
        self.health.dropped_midi = self._midi.dropped if self._midi else 0
