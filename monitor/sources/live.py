"""Live audio and MIDI as one source, in the order in which they happened."""

import heapq
import time
from itertools import takewhile
from operator import attrgetter
from typing import Protocol

from drivers.child import MAX_WAIT_S, TICK_S, wait_for
from drivers.soundcard import Audio
from monitor.alerts.preview import Preview
from monitor.model.config import Config
from monitor.sources.audio import AudioReport, AudioSource
from monitor.sources.midi import MidiReport, MidiSource
from monitor.sources.source import Delivery, NewRate, SourceHealth

START_S = 8.0
POLL_S = 1.5 * TICK_S  # a little over a child's turn, so that it is the child that wakes the loop
SOONEST_S = 0.005  # so that a time which stays due cannot keep the loop spinning


class Caller(Protocol):
    """What `poll` needs to know of its caller, while it waits for a batch of audio."""

    @property
    def preview(self) -> Preview:
        """It is shown the audio at each tick, and can have the batch delivered at once."""

    def at_tick(self, now: float) -> bool:
        """Called after that, with the monotonic time. True has `poll` return."""

    @property
    def ai_has_control(self) -> bool:
        """The AI's own messages then change nothing that is announced, so they can wait."""

    @property
    def due(self) -> float:
        """The run's time by which `poll` should return."""


class LiveSource:
    """Frame 0 is when it is made. It holds several seconds of audio until the first `poll`."""

    def __init__(self, config: Config, caller: Caller | None = None) -> None:
        self._caller = caller
        self.health = SourceHealth()
        self._audio = AudioSource(config, self.health)
        self._midi = MidiSource(config) if config.midi else None
        self._sources = [source for source in (self._audio, self._midi) if source]
        self._children = [source.driver.child for source in self._sources]
        self._restated: list[Delivery] = []
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    @property
    def rate(self) -> int:
        return self._audio.clock.rate

    def poll(self) -> list[Delivery]:
        audio, midi = self._audio, self._midi
        if not (audio.waiting or (midi and midi.waiting)):
            self._wait()
        reports: list[AudioReport | MidiReport] = [*audio.read()]
        if midi and (messages := midi.read()):
            reports = [*heapq.merge(reports, messages, key=attrgetter("stamp"))]
        now = time.monotonic()
        deliveries, self._restated = self._restated, []
        for report in reports:
            if isinstance(report, AudioReport):
                delivered = audio.deliver(report, now)
                deliveries += delivered
                if midi and delivered and isinstance(delivered[0], NewRate):
                    deliveries += midi.restate(audio.clock)
            elif midi:
                deliveries.append(midi.deliver(report, audio.clock))
        if self._caller and now - audio.heard_at > TICK_S / 2:  # it woke in place of a tick
            audio.look(self._caller.preview, now)
        deliveries += audio.cover(now)
        self.health.dropped_frames = audio.clock.dropped
        self.health.restarts = sum(child.restarts for child in self._children)
        self.health.dropped_midi = midi.driver.dropped if midi else 0
        return deliveries

    def drain(self) -> list[Delivery]:
        """Nothing but audio: a driver that ends now is being stopped too, and is no fault."""
        audio = self._audio
        audio.driver.child.wake()
        wait_for([audio.driver.child], POLL_S)
        batches = takewhile(lambda report: isinstance(report, Audio), audio.read())
        return [each for batch in batches for each in audio.deliver(batch, time.monotonic())]

    def time_at(self, monotonic: float) -> float:
        return self._audio.clock.time_at(monotonic)

    def rebase(self) -> None:
        """The new run is told the title and each port's state again, at the next poll."""
        self._audio.clock.rebase()
        self._restated = [*self._audio.restate()]
        if self._midi:
            self._restated += self._midi.restate(self._audio.clock)

    def close(self) -> None:
        for child in self._children:
            child.dismiss()
        for source in self._sources:
            source.driver.close()

    def _start(self) -> None:
        """Wait for each driver's first word, and set the clock by the first audio."""
        deadline = time.monotonic() + START_S
        while time.monotonic() < deadline:
            wait_for(self._children, POLL_S)
            answers = [source.has_answered() for source in self._sources]
            if all(answers):
                break
        now = time.monotonic()
        if self._midi:
            self._midi.stop_waiting(now)
        self._audio.start_clock(now)

    def _wait(self) -> None:
        audio, caller = self._audio, self._caller
        # Just after a human's message the caller judges it by what followed, up to the present.
        # So return only when the MIDI child has reported, and nothing is still on its way.
        if self._midi and self._midi.driver.expecting:
            wait_for([self._midi.driver.child], POLL_S)
            wait_for(self._children, 0)
        elif caller and audio.driver.callback_ring and audio.clock.steady:
            due_s = max(caller.due - self.time_at(time.monotonic()), SOONEST_S)
            preview = caller.preview

            def at_tick(now: float) -> bool:
                return not audio.look(preview, now) or caller.at_tick(now)

            routine = self._midi.driver.child if self._midi and caller.ai_has_control else None
            wait_for(self._children, min(due_s, MAX_WAIT_S), at_tick, routine)
        else:
            wait_for(self._children, POLL_S)
        if not caller:  # nobody looks at the ring, so the time between batches would read as a gap
            audio.driver.child.wake()
