"""The loop of every run, live or not: from a source, through the engine, to the store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

import numpy as np
import structlog

from monitor.engine import Engine
from monitor.model.events import Track
from monitor.model.facts import Fact
from monitor.model.guard import Arguments, Guard
from monitor.model.inputs import Carry, Gap, Input, ObserverFailed, Start, StorageStatus
from monitor.model.taps import Block
from monitor.model.words import printable
from monitor.runtime.lookups import Lookups
from monitor.sources.source import Delivery, Interleaved, NewRate, Source
from monitor.store.format import INTERRUPTED
from monitor.store.journal import StorageError
from monitor.store.writer import RunWriter

log = structlog.get_logger()

MENDED_S = 1.0  # a disk that works only now and then is one alert


class Observer(Protocol):
    """An analysis that needs more than the audio, such as the user's music, and so is not pure.

    What it observes is journalled as inputs, so a stored run replays without it.
    """

    name: str

    def begin(self, rate: int) -> Iterable[Input]:
        """A run starts, at frame 0."""

    def hear(self, audio: Block | Gap) -> Iterable[Input]:
        """The engine has had this. A block ends at each whole second of the run, so answering
        only then keeps block size from changing the result."""

    def finish(self) -> Iterable[Input]:
        """The run's audio has ended."""


class Loop:
    """`take` is the way in for whatever comes from outside, and `apply` for the loop's own inputs.

    With no `lookups`, the source is a stored run. Its inputs already hold all that the loop would
    add: the start, the mappings, the look-ups' answers, observations and the storage's status.
    """

    engine: Engine
    writer: RunWriter

    def __init__(self, lookups: Lookups | None, observers: Iterable[Observer] = ()) -> None:
        self.observers = list(observers)
        self._lookups = lookups
        self._trouble: str | None = None
        self._mended_s = 0.0

    @contextmanager
    def running(self, writer: RunWriter, carry: Carry | None = None) -> Iterator[None]:
        """From the first run's start to the last one's end. A failure is stored with its run."""
        try:
            self.begin(writer, carry)
            yield
            self.finish()
            self.writer.keep_up(last=True)
            self._judge_storage()
            self.writer.end()
        except BaseException as error:
            cause = INTERRUPTED if isinstance(error, KeyboardInterrupt) else str(error)
            with suppress(StorageError):
                self.writer.end(printable(cause) or type(error).__name__)
            raise

    def play(self, source: Source, is_over: Callable[[], bool]) -> None:
        while not is_over():
            for delivery in source.poll():
                self.take(delivery)
            self._take_answers()
            self.after_poll()

    def begin(self, writer: RunWriter, carry: Carry | None = None) -> None:
        self.writer = writer
        self.engine = Engine(writer.config, writer.rate)
        self._guard = Guard(self._observer_failed)
        self._mended_s = MENDED_S
        if carry and carry.storage:
            self._trouble = self._trouble or carry.storage.detail
        if self._lookups:
            self.apply(Start(carry))
            for mapping in self._lookups.mappings:
                self.apply(mapping)
        for observer in self.observers:
            self._observe(observer, observer.begin, writer.rate)

    def take(self, delivery: Delivery) -> None:
        if isinstance(delivery, np.ndarray):
            self.feed(delivery)
        elif isinstance(delivery, Interleaved):
            self._feed(delivery.block, delivery.inputs)
        elif isinstance(delivery, NewRate):
            self.roll_over(delivery.rate)
        elif isinstance(delivery, Gap):
            self.apply(delivery)
            for observer in self.observers:
                self._observe(observer, observer.hear, delivery)
        else:
            self.apply(delivery)
            if self._lookups and isinstance(delivery, Track):
                self._lookups.ask(delivery)
                self._take_answers()

    def feed(self, block: Block) -> None:
        self._feed(block, ())

    def _feed(self, block: Block, inputs: Sequence[tuple[int, Input]]) -> None:
        engine, rate = self.engine, self.writer.rate
        while len(block):
            frames = rate - engine.frame % rate if self.observers else len(block)
            piece, block = block[:frames], block[frames:]
            self.writer.add_block(engine.frame, piece)
            inside = [each for each in inputs if 0 <= each[0] - engine.frame < len(piece)]
            for frame, event in inside:
                self.writer.add_input(frame, event)
            self._keep(engine.feed(piece, inside))
            for observer in self.observers:
                self._observe(observer, observer.hear, piece)

    def apply(self, event: Input) -> None:
        self.writer.add_input(self.engine.frame, event)
        # What a run starts with was an incident of the run before, and has its clip there.
        self._keep(self.engine.apply(event), clips=not isinstance(event, Start))

    def after_poll(self) -> None:
        self.writer.keep_up()
        self._judge_storage()

    def finish(self) -> None:
        for observer in self.observers:
            self._observe(observer, observer.finish)
        self._keep(self.engine.finish())
        self.writer.cut_clips((), last=True)

    def roll_over(self, rate: int) -> None:
        """End this run and begin the next. Only a daemon has more than one."""
        raise NotImplementedError

    def announce(self, facts: list[Fact]) -> None:
        """Takes the facts as they are stated. Only a daemon has anyone to tell."""

    def _keep(self, facts: list[Fact], *, clips: bool = True) -> None:
        engine = self.engine
        self.writer.add_results(engine.frame, engine.now, engine.take_readings(), facts)
        self.writer.cut_clips(facts if clips else ())
        if facts:
            self.announce(facts)

    def _take_answers(self) -> None:
        for answer in self._lookups.answers() if self._lookups else ():
            self.apply(answer)

    def _observe(
        self, observer: Observer, method: Callable[[*Arguments], Iterable[Input]], *args: *Arguments
    ) -> None:
        for event in self._guard.run(observer.name, lambda: list(method(*args))) or ():
            self.apply(event)

    def _observer_failed(self, name: str, error: str) -> None:
        self.apply(ObserverFailed(name, error, t=self.engine.now))

    def _judge_storage(self) -> None:
        trouble, now = self.writer.trouble, self.engine.now
        if trouble:
            self._mended_s = now + MENDED_S
        if trouble == self._trouble or (not trouble and now < self._mended_s):
            return
        self._trouble = trouble
        if trouble:
            log.warning("trouble with the storage", detail=trouble)
        if self._lookups:  # a stored run's alerts are its own, not this disk's
            self.apply(StorageStatus(trouble and printable(trouble), t=now))
