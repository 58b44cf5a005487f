"""Many runs, a line each."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from monitor.model.alerts import AlertKind
from monitor.model.config import Labels
from monitor.model.errors import InputError
from monitor.model.schema import Record
from monitor.model.words import columns, duration, number, printable
from monitor.report.result import load_result

UNREADABLE = "unreadable"


class Listed(Record, frozen=True, kw_only=True):
    run_id: str
    folder: str
    status: str
    failure: str | None = None
    mode: str | None = None
    created_at: str | None = None
    duration_s: float | None = None
    labels: Labels = Labels()
    alerts: dict[AlertKind, int] | None = None
    takeovers: int | None = None
    transitions: int | None = None


def listed(folder: Path) -> Listed:
    place = printable(str(folder))
    try:
        result = load_result(folder)
    except InputError as error:
        name, cause = printable(folder.name), printable(str(error))
        return Listed(run_id=name, folder=place, status=UNREADABLE, failure=cause)
    takeovers, durations = (
        result.metrics[n].value for n in ("human_takeover", "transition_duration")
    )
    return Listed(
        run_id=result.run_id,
        folder=place,
        status=result.run.status,
        failure=result.run.failure,
        mode=result.run.origin.mode,
        created_at=result.run.created_at,
        duration_s=result.run.duration_s,
        labels=result.run.labels,
        alerts=Counter(alert.kind for alert in result.alerts),
        takeovers=takeovers["count"] if takeovers else None,
        transitions=durations["count"] if durations else None,
    )


def listing(runs: Iterable[Listed]) -> str:
    rows = [["Run", "Mode", "Status", "Length", "Takeovers", "Transitions", "Alerts", "Labels"]]
    for run in runs:
        labels = ((name, getattr(run.labels, name)) for name in Labels.__struct_fields__)
        rows.append(
            [
                run.run_id,
                run.mode or "",
                run.status,
                "" if run.duration_s is None else duration(run.duration_s),
                number(run.takeovers, 0),
                number(run.transitions, 0),
                ", ".join(f"{count} {kind}" for kind, count in (run.alerts or {}).items()),
                " ".join(f"{name}={value}" for name, value in labels if value is not None),
            ]
        )
    return columns(rows)
