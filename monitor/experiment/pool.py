"""Runs tasks through joblib, so that a task which kills its worker fails alone."""

import re
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from monitor.errors import InputError

Task = TypeVar("Task")
Done = TypeVar("Done")

LOCAL = "loky"


@dataclass(frozen=True)
class Crash:
    cause: str


class Pool:
    def __init__(self, backend: str, jobs: int | None, scheduler: str | None = None) -> None:
        """With no `jobs`, every core is used."""
        if scheduler and backend != "dask":
            raise InputError("--scheduler is the address of a Dask cluster; add --backend dask")
        options: dict[str, Any] = {"scheduler_host": scheduler} if scheduler else {}
        if backend == LOCAL:
            # Ctrl-C reaches the whole process group. The parent alone answers it.
            options = {"initializer": _ignore_interrupts, "inner_max_num_threads": 1}
        try:
            self._config = parallel_config(backend, **options)
            self._jobs: int = effective_n_jobs(jobs or -1)
            self._parallel(self._jobs)
        except (ValueError, ImportError, OSError) as error:
            raise InputError(f"--backend {backend}: {error}") from error

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self._config.unregister()

    def map(
        self, work: Callable[[Task], Done], tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, Done | Crash]]:
        """Each task with its outcome, as they finish."""
        waiting = dict(enumerate(tasks))
        while waiting:
            try:
                calls = [delayed(_numbered)(work, *item) for item in waiting.items()]
                for number, done in self._parallel(self._jobs)(calls):
                    yield waiting.pop(number), done
            except BrokenExecutor:
                # One death takes down every worker. Those that were busy are tried one by one.
                for number in list(waiting)[: self._jobs]:
                    task = waiting.pop(number)
                    yield task, self._alone(work, task)

    def _alone(self, work: Callable[[Task], Done], task: Task) -> Done | Crash:
        try:
            done: list[Done] = list(self._parallel(1)([delayed(work)(task)]))
        except BrokenExecutor as error:
            names = ", ".join(re.findall(r"(SIG[A-Z]+|EXIT)\(-?\d+\)", str(error)))
            return Crash(f"the worker died ({names or error}): a crash, or too little memory")
        return done[0]

    def _parallel(self, at_once: int) -> Parallel:
        # Asked for one job, joblib would work in this process, which a crash would then end.
        return Parallel(
            max(2, self._jobs), return_as="generator_unordered", batch_size=1, pre_dispatch=at_once
        )


def _numbered(work: Callable[[Task], Done], number: int, task: Task) -> tuple[int, Done]:
    return number, work(task)


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
