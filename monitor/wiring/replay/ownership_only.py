"""Scores a run's ownership again from its journal alone. What was heard is copied as it stands."""

from collections import deque
from collections.abc import Iterable

from monitor.alerts.facts import Alert, AlertKind
from monitor.control.facts import ControlFact
from monitor.engine.desk import Desk
from monitor.engine.reports import Reports
from monitor.evaluate.result import Result
from monitor.facts import Fact
from monitor.guard import Guard
from monitor.inputs import Input, Start
from monitor.mix.facts import MetricFailed
from monitor.store.run import Run
from monitor.wiring.new_run import NewRun
from monitor.wiring.replay.player import COMMIT_EVERY_INPUTS

DESK_ALERTS = {AlertKind.MIDI_LOST, AlertKind.AI_LOST, AlertKind.STORAGE}


def rescore_ownership(source: Run, run: NewRun, inputs: Iterable[tuple[int, Input]]) -> Result:
    rate, progress, backlog = source.layout.rate, source.progress, run.backlog
    heard = [fact for fact in source.facts() if not _is_from_the_desk(fact)]
    backlog.frames, backlog.duration_s = progress.frames, progress.duration_s
    for readings in filter(len, source.readings()):
        backlog.add_readings(readings)
        run.journal.commit()
    for fact in heard:
        backlog.add_facts([fact])
        if backlog.facts % COMMIT_EVERY_INPUTS == 0:
            run.journal.commit()

    def failed(name: str, error: str) -> None:
        backlog.add_facts([MetricFailed(t=desk.latest_s, metric=name, error=error)])

    desk: Desk
    desk, reports = Desk(run.config, rate, Guard(failed)), Reports(run.config)
    alerts = deque(fact for fact in heard if isinstance(fact, Alert))

    def follow(frame: int) -> None:
        decided = []
        while alerts and round(alerts[0].t * rate) <= frame:
            decided.append(alerts.popleft())
        backlog.add_facts(desk.follow(decided, frame))

    for count, (frame, event) in enumerate(inputs):
        if not isinstance(event, Start):
            follow(frame)
        backlog.add_input(frame, event)
        for each in (event, *reports.within(event)):
            backlog.add_facts(desk.apply(each))
        if count % COMMIT_EVERY_INPUTS == 0:
            run.journal.commit()
    follow(progress.frames)
    backlog.add_facts(desk.control.finish(progress.duration_s))
    return run.end(None)


def _is_from_the_desk(fact: Fact) -> bool:
    return fact.kind in DESK_ALERTS if isinstance(fact, Alert) else isinstance(fact, ControlFact)
