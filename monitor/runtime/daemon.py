"""The loop in real time: events from the network, the outputs, reloads and rollovers."""

import gc
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import structlog
from msgspec.structs import replace

from drivers.child import TICK_S
from drivers.memory import trim_heap
from drivers.systemd import SystemdNotifier
from monitor.alerts.preview import Preview
from monitor.model.alerts import Alert, PlannedWindow
from monitor.model.config import Config
from monitor.model.config_file import runs_folder
from monitor.model.errors import InputError, RunError
from monitor.model.events import Autopilot, Owner, OwnerDeclared, PlannedSilence, TransitionDeclared
from monitor.model.facts import Fact
from monitor.model.inputs import Carry, Gap, Input, Reload, Start, Tick
from monitor.model.metric import Evidence
from monitor.model.ownership import OwnerChange
from monitor.model.taps import Block
from monitor.model.words import printable
from monitor.outputs.outputs import Outputs
from monitor.outputs.publisher import TOPICS
from monitor.outputs.state import Health, State, state_of
from monitor.runtime.checkpoint import CheckpointWriter, carry_after, find_checkpoint
from monitor.runtime.kernels import load_kernels
from monitor.runtime.lookups import FileThread, Lookups
from monitor.runtime.loop import Loop
from monitor.sources.hours import OpeningHours
from monitor.sources.source import RealTimeSource
from monitor.store.folders import check_runs_folder, sweep_drafts
from monitor.store.format import Anchor, Mode, Origin
from monitor.store.retention import keep_pruning
from monitor.store.writer import BackgroundWriter, RunWriter
from monitor.tracks.background import PoolWatcher

log = structlog.get_logger()

STATE_EVERY_S = 3 * TICK_S
IN_FLIGHT_S = 0.003  # a MIDI message stamped this recently may not have been delivered yet
SWITCH_INTERVAL_S = 0.001  # how long another thread can keep the interpreter from the loop
LAST_WRITE_S = 12
ANCHOR_EVERY_S = 60
CARRY_EVERY_S = 2.0
TRIM_EVERY_S = 10  # clips, and blocks of unequal sizes, leave holes of tens of megabytes
CARRIED = Alert, PlannedWindow, OwnerChange
PREVIEWED = Start, Gap, PlannedSilence, Reload  # they change what the meter and the alerts do
AFTER_AUDIO = *PREVIEWED, TransitionDeclared  # any other input may overtake audio that is held
CLOCK_JUMP_S = 0.25
MAX_ROLLOVER_DELAY_S = 3600  # a "transition" this long is a wiring fault, not a blend
NEEDS_RESTART = ("audio", "taps", "midi", "osc", "library", "zmq", "http", "storage", "labels")


class Daemon(Loop):
    writer: BackgroundWriter
    _lookups: Lookups

    def __init__(
        self,
        config: Config,
        read_config: Callable[[], Config],
        base: Path,
        mode: Mode,
        held: ExitStack,
    ) -> None:
        """Claims its addresses and reads its files, so that bad input is refused early."""
        self._systemd = SystemdNotifier()  # before any child can inherit its variables
        self._files = FileThread()
        super().__init__(Lookups(config, base, self._files))
        self._tracks = tracks = PoolWatcher(config.library)
        if config.library.tracks:
            from monitor.runtime.recognition import LiveRecognition  # a run with no pool is spared

            self.observers.append(LiveRecognition(config, lambda: tracks.pool.tracks))
        self.config = config
        self._checkpoints = CheckpointWriter(config, mode)
        held.callback(self._checkpoints.close)  # after the notifier's last words
        self.outputs = Outputs(config, mode, held, self._checkpoints.save)
        self._checkpoints.notifier = self.outputs.notifier.carry
        self._read_config = self._systemd.reloading()(read_config)
        self._mode = mode
        self._held = held
        self._opening_hours = OpeningHours(config.hours)
        self._state_due = self._carry_due = 0.0
        self._unfed: list[Block] = []
        self._unfed_frames = 0
        self._last_state: State | None = None
        self._offset_moves = False
        self._gap_reason: str | None = None
        signal.signal(signal.SIGHUP, lambda *_: self.reload())
        check_runs_folder(runs_folder(config))
        sweep_drafts(runs_folder(config))

    def watch(
        self,
        open_source: Callable[[], RealTimeSource],
        stop: threading.Event,
        seconds: float = math.inf,
    ) -> Path | None:
        """Returns the last run's folder, or None if it was stopped before it began."""
        load_kernels(self.config, stop)
        if stop.is_set():
            return None
        self._source = source = open_source()
        self._held.callback(source.close)
        self._held.enter_context(self._tracks)
        gc.collect()  # the warm-up's engine
        trim_heap()
        gc.freeze()  # all of start-up's objects would otherwise be scanned again and again
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        carry = self._resume()
        self.writer = BackgroundWriter(self.config, source.rate, Origin(self._mode))
        try:
            with self.running(self.writer, carry):
                self.outputs.open(self._state())
                self._systemd.ready()
                if self.config.storage.prunes and self._mode is Mode.LIVE:
                    self._held.callback(keep_pruning(runs_folder(self.config), self.config.storage))
                until = time.monotonic() + seconds
                self.play(source, lambda: stop.is_set() or time.monotonic() >= until)
                self.outputs.inbox.close()
                for delivery in source.drain():
                    self.take(delivery)
                self._take_inbox()  # their senders were told that they had been accepted
            self._offer_carry()
            self._checkpoints.stopped = True
        except RunError:
            raise
        except Exception as error:
            # Whatever it was, it is no fault of the config: systemd should start the daemon again.
            log.exception("the loop failed")
            raise RunError(printable(str(error)) or type(error).__name__) from error
        finally:
            self._systemd.stopping()
            self.writer.join(time.monotonic() + LAST_WRITE_S)
        if not all(writer.stored for writer in (*self.writer.unstored, self.writer)):
            cause = self.writer.trouble or "the disk is too slow"
            raise RunError(f"the end of the run is not stored: {cause}")
        return self.writer.folder

    def reload(self) -> None:
        """Read the config again. Safe in a signal handler."""
        self._files.jobs.put(self._read_again)

    def begin(self, writer: RunWriter, carry: Carry | None = None) -> None:
        self._anchor: Anchor | None = None
        self._state_s, self._state_frame, self._heard_frames = 0.0, 0, 0
        super().begin(writer, carry)
        self._health_before = copy(self._source.health)
        self._checked_second = -1
        self._day = self._today()
        self._overdue_since: float | None = None
        self._follow_wall_clock()

    def apply(self, event: Input) -> None:
        # An alert names only its first cause, and the operator needs the present one.
        if isinstance(event, Gap) and event.reason != self._gap_reason:
            self._gap_reason = event.reason
            log.info("audio is missing", cause=event.reason)
        self._last_state = None
        if isinstance(event, AFTER_AUDIO):
            self._feed_engine()
        super().apply(event)
        if isinstance(event, PREVIEWED):
            self.preview.follow(self.engine.frame)
            self.preview.urgent = True  # so that the next state shows its effect

    def feed(self, block: Block) -> None:
        """Holds it back, unless it may decide an alert or move the live beat offset."""
        preview = self.preview
        preview.hear(self.engine.frame + self._unfed_frames, block)
        self._unfed.append(block)
        self._unfed_frames += len(block)
        if preview.urgent or self._offset_moves:
            self._feed_engine()

    @property
    def preview(self) -> Preview:
        return self.engine.preview

    def at_tick(self, now: float) -> bool:
        if now >= self._state_due and self._last_state:  # new levels need no turn of the loop
            self._publish_state(now)
        return now >= self._state_due or bool(self.outputs.inbox.waiting)

    @property
    def ai_has_control(self) -> bool:
        return self._last_state is not None and self._last_state.owner is Owner.AI

    @property
    def due(self) -> float:
        return self.engine.due + IN_FLIGHT_S

    def announce(self, facts: list[Fact]) -> None:
        if any(isinstance(fact, CARRIED) for fact in facts):
            self._offer_carry()  # first, so that nobody is told what a restart would forget
            self._checkpoints.save(0)
        urgent = any(type(fact) in TOPICS for fact in facts)
        await_commit = self.writer.hurry() if urgent else lambda _: False
        self.outputs.publisher.announce(self.writer.id, facts, await_commit)

    def after_poll(self) -> None:
        now = time.monotonic()
        self._take_inbox()
        if self.engine.due <= (t := self._source.time_at(now) - IN_FLIGHT_S):
            self.apply(Tick(t=t))
        if self.engine.frame // self.writer.rate != self._checked_second:
            self._check(now)
        # If there has been no audio since the last state, this tick's may be about to come.
        if now >= self._state_due + TICK_S / 2 * (self.preview.frame == self._state_frame):
            self._publish_state(now)

    def finish(self) -> None:
        self._feed_engine()
        self._note_totals()
        super().finish()

    def roll_over(self, rate: int) -> None:
        if rate != self.writer.rate:
            log.info("the device has another sample rate", sample_rate=rate)
        self.finish()
        self.writer.end()
        self._last_state = None
        self.outputs.publisher.publish(self._state())  # the old run's last counts
        self._lookups.roll_over()
        origin = Origin(self._mode, previous_run=self.writer.id)
        self.begin(BackgroundWriter(self.config, rate, origin, self.writer), self.engine.carry)
        gc.collect()  # the old engine is large and has cycles, and a steady loop seldom collects

    def _feed_engine(self) -> None:
        blocks, self._unfed, self._unfed_frames = self._unfed, [], 0
        if not blocks:
            return
        started, self._last_state = time.monotonic(), None
        super().feed(np.concatenate(blocks))
        if self.preview.urgent:  # or else it is still right, and may be further on
            self.preview.follow(self.engine.frame)
        self.outputs.exporter.block_seconds.observe(time.monotonic() - started)

    def _check(self, now: float) -> None:
        """Looks at what changes slowly: the disk, the wall clock and the outputs' threads."""
        self._checked_second = self.engine.frame // self.writer.rate
        if not self.outputs.alive:
            raise RunError("an output has stopped; the log above says why")
        super().after_poll()
        if self._checked_second % TRIM_EVERY_S == 0:
            trim_heap()
        self._follow_wall_clock()
        if now >= self._carry_due:
            self._offer_carry()
        self._note_totals()
        if self._day_is_over():
            self._source.rebase()
            self.roll_over(self.writer.rate)

    def _note_totals(self) -> None:
        self.writer.pool_hash = self._tracks.pool.hash
        backlog, health, before = self.writer.backlog, self._source.health, self._health_before
        backlog.underruns = health.underruns - before.underruns
        backlog.dropped_frames = health.dropped_frames - before.dropped_frames

    def _resume(self) -> Carry | None:
        """Takes over from the booth's last daemon."""
        found = find_checkpoint(runs_folder(self.config), self._checkpoints.booth)
        if found is None:
            return None
        self._checkpoints.path, checkpoint = found
        anchor = self._read_clocks()
        carry = carry_after(checkpoint, self.config, anchor.unix - anchor.t)
        self.outputs.notifier.resume(checkpoint.notifier, whole=carry is not None)
        return carry

    def _offer_carry(self) -> None:
        self._carry_due = time.monotonic() + CARRY_EVERY_S
        anchor = self._anchor or self._read_clocks()
        unix = anchor.unix + self.engine.now - anchor.t
        self._checkpoints.offer(self.writer.folder, unix, self.engine.carry_now())

    def _take_inbox(self) -> None:
        inbox = self.outputs.inbox
        for event in inbox.drain(self._source.time_at) if inbox.waiting else ():
            try:
                self.take(self._reloaded(event) if isinstance(event, Reload) else event)
            except UnicodeError as error:  # the journal refused it, before the engine saw it
                inbox.refuse(f"an input is not valid text: {error}")
            if isinstance(event, OwnerDeclared | Autopilot):  # it may state no fact, and still hold
                self._offer_carry()
                self._checkpoints.save(0)

    def _read_again(self) -> None:
        try:
            new = self._read_config()
        except InputError as error:
            log.error("the config is not reloaded, and the old one stays", cause=str(error))
            return
        fixed = {name: getattr(self.config, name) for name in NEEDS_RESTART}
        if changed := [name for name, old in fixed.items() if getattr(new, name) != old]:
            log.warning("these changes wait for a restart", tables=changed)
        self.outputs.inbox.put(Reload(replace(new, **fixed)))

    def _reloaded(self, reload: Reload) -> Reload:
        """Puts the config in force, and gives it without its secrets, for the journal."""
        self._opening_hours.hours, self._checked_second = reload.config.hours, -1
        self.outputs.configure(reload.config)
        self.config = reload.config
        log.info("config reloaded")
        return replace(reload, config=reload.config.public())

    def _follow_wall_clock(self) -> None:
        """Declares closed time, and ties the run's clock to the wall's in the journal."""
        anchor = self._read_clocks()
        for event in self._opening_hours.follow(self.writer.id, self.engine.now, anchor.unix):
            self.apply(event)
        if self._anchor is None or _is_news(anchor, self._anchor):
            self._anchor = anchor
            self.writer.backlog.add_anchor(anchor)

    def _read_clocks(self) -> Anchor:
        monotonic, unix = time.monotonic(), time.time()
        offset_s = time.localtime(unix).tm_gmtoff
        return Anchor(self._source.time_at(monotonic), monotonic, unix, offset_s)

    def _day_is_over(self) -> bool:
        """True once the rollover hour has passed and no transition or takeover is unsettled."""
        if (today := self._today()) <= self._day:
            self._day = today  # a clock that is set back must not put the rollover off for days
            return False
        self._overdue_since = self._overdue_since or self.engine.now
        overdue_s = self.engine.now - self._overdue_since
        busy = self.engine.in_transition or self.engine.takeover_in_doubt
        return not busy or overdue_s > MAX_ROLLOVER_DELAY_S

    def _today(self) -> date:
        return (datetime.now() - timedelta(hours=self.config.storage.rollover_hour)).date()

    def _publish_state(self, now: float) -> None:
        self._state_due = (now // STATE_EVERY_S + 1) * STATE_EVERY_S
        only_levels = self._last_state is not None
        self.outputs.publisher.publish(self._state(), only_levels=only_levels)
        self._systemd.feed_watchdog()

    def _state(self) -> State:
        """While the engine has had nothing new, only the time and the levels move."""
        preview, engine = self.preview, self.engine
        self._state_s = max(self._state_s, engine.now, preview.frame / self.writer.rate)
        self._state_frame = preview.frame
        heard = self._heard_frames = max(self._heard_frames, preview.frame - engine.missing_frames)
        if last := self._last_state:
            levels = engine.levels(preview.meter)
            return replace(last, t=self._state_s, unix=time.time(), taps=levels, audio_frames=heard)
        snapshot = replace(engine.snapshot(preview.meter), t=self._state_s, audio_frames=heard)
        # An offset that is estimated from audio changes only at whole seconds.
        self._offset_moves = snapshot.mix.beat_offset_evidence not in (None, Evidence.ESTIMATED)
        self._last_state = state_of(self.writer.id, self.writer.rate, snapshot, self._health())
        return self._last_state

    def _health(self) -> Health:
        source, writer, totals = self._source.health, self.writer, self.writer.totals
        return Health(
            underruns=source.underruns,
            dropped_frames=source.dropped_frames,
            dropped_midi=source.dropped_midi,
            driver_restarts=source.restarts,
            lag_s=source.lag_s,
            journal_waiting=writer.backlog.waiting,
            journal_errors=totals["errors"],
            lost_journal_entries=totals["lost_entries"],
            dropped_clips=totals["dropped_clips"],
            recording_waiting_s=writer.audio.waiting_frames / writer.rate,
        )


def _is_news(anchor: Anchor, last: Anchor) -> bool:
    elapsed_s = anchor.t - last.t
    jumped = abs(anchor.unix - last.unix - elapsed_s) > CLOCK_JUMP_S
    return elapsed_s >= ANCHOR_EVERY_S or jumped or anchor.utc_offset_s != last.utc_offset_s
