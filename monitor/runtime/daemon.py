"""The loop: takes what a source delivers through the engine to the outputs, until told to stop."""

import gc
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import structlog
from msgspec.structs import replace

from drivers.systemd import Notifier
from monitor.model.config import Config
from monitor.model.config_file import runs_folder
from monitor.model.errors import RunError
from monitor.model.events import Track, TransitionDeclared, Transport
from monitor.model.inputs import Carry, Input, Reload, Start, StorageStatus, Tick
from monitor.model.words import printable
from monitor.outputs.outputs import Outputs
from monitor.outputs.state import Health, State, state_of
from monitor.runtime.kernels import load_kernels
from monitor.runtime.live_run import LiveRun
from monitor.runtime.lookups import Errands, from_sender, read_mappings
from monitor.runtime.writer import JournalWriter
from monitor.sources.hours import OpeningHours
from monitor.sources.inbox import ReceivedEvent
from monitor.sources.source import Delivery, NewRate, Source
from monitor.store.folders import check_runs_folder, sweep_drafts
from monitor.store.format import Mode, Origin

log = structlog.get_logger()

STATE_EVERY_S = 0.085
IN_FLIGHT_S = 0.003  # a MIDI message stamped this recently may not have been delivered yet
SWITCH_INTERVAL_S = 0.001  # how long another thread can keep the interpreter from the loop
LAST_WRITE_S = 12
MAX_UNSTORED_RUNS = 3
MENDED_S = 1.0  # a disk that works only now and then is one alert


class Daemon:
    def __init__(
        self,
        config: Config,
        read_config: Callable[[], Config],
        base: Path,
        mode: Mode,
        held: ExitStack,
    ) -> None:
        """Claims its addresses and reads its files, so that bad input is refused early."""
        self._config = config
        self._mode = mode
        self._held = held
        self._opening_hours = OpeningHours(config.hours)
        self._systemd = Notifier()  # before any child can inherit its variables
        read_config = self._systemd.reloading()(read_config)
        self._mappings = read_mappings(config)
        self._outputs = Outputs(config, held)
        self._errands = Errands(config, read_config, base, self._outputs.inbox)
        signal.signal(signal.SIGHUP, lambda *_: self._errands.reload())
        check_runs_folder(runs_folder(config))
        sweep_drafts(runs_folder(config))
        self._writers: list[JournalWriter] = []
        self._earlier_errors = self._earlier_clips = self._earlier_entries = 0
        self._trouble: str | None = None
        self._mended_at = 0.0

    def watch(
        self, open_source: Callable[[], Source], stop: threading.Event, seconds: float = math.inf
    ) -> Path | None:
        """Returns the last run's folder, or None if it was stopped before it began."""
        load_kernels(self._config, stop)
        if stop.is_set():
            return None
        self._source = open_source()
        self._held.callback(self._source.close)
        gc.collect()  # the warm-up's engine
        gc.freeze()  # all of start-up's objects would otherwise be scanned again and again
        self._begin(None, None)
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        self._outputs.open(self._state())
        self._systemd.ready()
        try:
            self._loop(stop, time.monotonic() + seconds)
            self._run.finish()
        except BaseException as error:
            failure = printable(str(error)) or type(error).__name__
            self._run.writer.end(failure)
            if isinstance(error, RunError) or not isinstance(error, Exception):
                raise
            # Whatever it was, it is no fault of the config: systemd should start the daemon again.
            log.exception("the loop failed")
            raise RunError(failure) from error
        finally:
            self._systemd.stopping()
            deadline = time.monotonic() + LAST_WRITE_S
            for writer in self._writers:
                writer.join(deadline)
        if not all(writer.stored for writer in self._writers):
            cause = self._storage_trouble() or "the disk is too slow"
            raise RunError(f"the end of the run is not stored: {cause}")
        return self._run.session.run.folder

    def _loop(self, stop: threading.Event, until: float) -> None:
        state_due = 0.0
        while not stop.is_set() and time.monotonic() < until:
            for delivery in self._source.poll():
                self._deliver(delivery)
            now = time.monotonic()
            self._take_arrivals()
            t = self._source.time_at(now) - IN_FLIGHT_S
            if self._run.engine.due <= t:
                self._run.apply(Tick(t=t))
            if now >= state_due:
                state_due = max(state_due + STATE_EVERY_S, now)
                self._chores()
        self._outputs.inbox.close()
        self._take_arrivals()  # their senders were told that they had been accepted

    def _deliver(self, delivery: Delivery) -> None:
        if isinstance(delivery, np.ndarray):
            started = time.perf_counter()
            self._run.feed(delivery)
            self._outputs.exporter.block_seconds.observe(time.perf_counter() - started)
        elif isinstance(delivery, NewRate):
            log.info("the device has another sample rate", sample_rate=delivery.rate)
            self._roll_over()
        else:
            self._apply(delivery)

    def _take_arrivals(self) -> None:
        for arrival in self._outputs.inbox.drain():
            self._apply(from_sender(self._stamped(arrival)))
        for answer in self._errands.answers():
            self._keep(answer)

    def _stamped(self, arrival: ReceivedEvent) -> Input:
        event, true_at, arrived_at = arrival
        if not isinstance(event, Track | Transport | TransitionDeclared):
            true_at = min(true_at, arrived_at)  # only a playhead can be known in advance
        return replace(event, t=self._source.time_at(true_at), on_arrival=event.at is None)

    def _apply(self, event: Input) -> None:
        if isinstance(event, Reload):
            self._config = event.config
            self._opening_hours.hours = event.config.hours
            self._outputs.configure(event.config)
            event = replace(event, config=event.config.public())
            log.info("config reloaded")
        elif isinstance(event, Track):
            self._errands.look_up(event)
        self._keep(event)

    def _keep(self, event: Input) -> None:
        try:
            self._run.apply(event)
        except UnicodeError as error:  # the journal refused it, before the engine saw it
            self._outputs.inbox.refuse(f"an input is not valid text: {error}")

    def _follow_hours(self) -> None:
        for event in self._opening_hours.follow(self._run.id, self._run.engine.now, time.time()):
            self._run.apply(event)

    def _chores(self) -> None:
        if not self._outputs.alive:
            raise RunError("an output has stopped; the log above says why")
        self._judge_storage()
        self._follow_hours()
        self._run.keep_books()
        self._outputs.publisher.publish(self._state())
        self._systemd.feed_watchdog()
        if self._run.is_over():
            self._source.rebase()
            self._roll_over()

    def _judge_storage(self) -> None:
        trouble, now = self._storage_trouble(), time.monotonic()
        if trouble:
            self._mended_at = now + MENDED_S
        if trouble != self._trouble and (trouble or now >= self._mended_at):
            if trouble and self._trouble:
                log.warning("the trouble with the storage has changed", detail=trouble)
            self._trouble = trouble
            self._run.apply(StorageStatus(trouble and printable(trouble), t=self._run.engine.now))

    def _roll_over(self) -> None:
        self._run.finish()
        self._outputs.publisher.publish(self._state())  # the old run's last counts
        self._errands.roll_over()
        unstored = [writer for writer in self._writers if not writer.stored]
        if len(unstored) >= MAX_UNSTORED_RUNS:
            unstored.pop(0).abandon()
        self._earlier_errors += sum(each.errors for each in self._writers if each not in unstored)
        self._writers = unstored
        self._earlier_clips += self._run.session.audio_writer.dropped_clips
        self._earlier_entries += self._run.session.run.backlog.lost.total()
        self._begin(self._run.engine.carry, self._run.id)
        gc.collect()  # the old engine is large and has cycles, and a steady loop seldom collects

    def _begin(self, carry: Carry | None, previous_run: str | None) -> None:
        origin = Origin(self._mode, previous_run=previous_run)
        self._run = LiveRun(self._config, self._source, origin, self._outputs.publisher)
        self._writers.append(self._run.writer)
        self._run.apply(Start(carry))
        for mapping in self._mappings:
            self._run.apply(mapping)
        self._follow_hours()
        self._run.keep_books()

    def _storage_trouble(self) -> str | None:
        troubles = [writer.trouble for writer in self._writers]
        return "; ".join(filter(None, [*troubles, self._run.session.audio_writer.trouble])) or None

    def _state(self) -> State:
        source, session = self._source.health, self._run.session
        rate = session.engine.layout.rate
        health = Health(
            underruns=source.underruns,
            dropped_frames=source.dropped_frames,
            dropped_midi=source.dropped_midi,
            driver_restarts=source.restarts,
            lag_s=source.lag_s,
            journal_waiting=session.run.backlog.waiting,
            journal_errors=self._earlier_errors + sum(writer.errors for writer in self._writers),
            lost_journal_entries=self._earlier_entries + session.run.backlog.lost.total(),
            dropped_clips=self._earlier_clips + session.audio_writer.dropped_clips,
            recording_waiting_s=session.audio_writer.waiting_frames / rate,
        )
        return state_of(self._run.id, rate, session.engine.snapshot(), health)
