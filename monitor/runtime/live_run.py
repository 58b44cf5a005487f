"""A session in real time: its facts are committed and announced as they come."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

import structlog

from monitor.model.config import Config
from monitor.model.facts import Fact
from monitor.model.inputs import Input
from monitor.model.taps import Block
from monitor.outputs.publisher import TOPICS, Publisher
from monitor.runtime.session import Session
from monitor.runtime.writer import JournalWriter
from monitor.sources.source import Source
from monitor.store.format import Anchor, Origin

log = structlog.get_logger()

ANCHOR_EVERY_S = 60
CLOCK_JUMP_S = 0.25
MAX_ROLLOVER_DELAY_S = 3600  # a "transition" this long is a wiring fault, not a blend


class LiveRun:
    def __init__(
        self, config: Config, source: Source, origin: Origin, publisher: Publisher
    ) -> None:
        self.session = Session(config, source.rate, origin, record=config.records)
        self.engine = self.session.engine
        self.id = self.session.run.id
        self.writer = JournalWriter(self.session)
        self._source = source
        self._publisher = publisher
        self._health_before = replace(source.health)
        self._anchor: Anchor | None = None
        self._day = self._today()
        self._overdue_since: float | None = None
        log.info("run started", run_id=self.id, folder=str(self.session.run.folder))

    def feed(self, block: Block) -> None:
        self._announce(self.session.feed(block))

    def apply(self, event: Input) -> None:
        self._announce(self.session.apply(event))

    def finish(self) -> None:
        self._announce(self.session.finish())
        self.writer.end()

    def keep_books(self) -> None:
        backlog, health = self.session.run.backlog, self._source.health
        backlog.underruns = health.underruns - self._health_before.underruns
        backlog.dropped_frames = health.dropped_frames - self._health_before.dropped_frames
        monotonic, unix = time.monotonic(), time.time()
        offset_s = time.localtime(unix).tm_gmtoff
        anchor = Anchor(self._source.time_at(monotonic), monotonic, unix, offset_s)
        if self._anchor is None or _is_news(anchor, self._anchor):
            self._anchor = anchor
            backlog.add_anchor(anchor)

    def is_over(self) -> bool:
        """True once the rollover hour has passed and no transition is in progress."""
        if (today := self._today()) <= self._day:
            self._day = today  # a clock that is set back must not put the rollover off for days
            return False
        self._overdue_since = self._overdue_since or self.engine.now
        overdue_s = self.engine.now - self._overdue_since
        return not self.engine.in_transition or overdue_s > MAX_ROLLOVER_DELAY_S

    def _today(self) -> date:
        hour = self.session.run.config.storage.rollover_hour
        return (datetime.now() - timedelta(hours=hour)).date()

    def _announce(self, facts: Sequence[Fact]) -> None:
        if not facts:
            return
        urgent = any(type(fact) in TOPICS for fact in facts)
        self._publisher.announce(self.id, facts, self.writer.hurry() if urgent else lambda _: False)


def _is_news(anchor: Anchor, last: Anchor) -> bool:
    elapsed_s = anchor.t - last.t
    jumped = abs(anchor.unix - last.unix - elapsed_s) > CLOCK_JUMP_S
    return elapsed_s >= ANCHOR_EVERY_S or jumped or anchor.utc_offset_s != last.utc_offset_s
