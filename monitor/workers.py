"""Runs tasks through joblib, so that a task which kills its worker fails alone."""

import re
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.externals.loky import ProcessPoolExecutor

from monitor.model.errors import InputError

Task = TypeVar("Task")
Done = TypeVar("Done")

LOCAL = "loky"
BACKENDS = (LOCAL, "threading", "dask")


@dataclass(frozen=True)
class Crash:
    cause: str


class Workers:
    def __init__(self, backend: str, jobs: int | None, scheduler: str | None = None) -> None:
        """With no `jobs`, every core is used."""
        if scheduler and backend != "dask":
            raise InputError("--scheduler is the address of a Dask cluster; add --backend dask")
        self._local = backend == LOCAL
        self._single: ProcessPoolExecutor | None = None
        if backend not in BACKENDS:
            raise InputError(f"--backend {backend}: use one of {', '.join(BACKENDS)}")
        options: dict[str, Any] = {"scheduler_host": scheduler} if scheduler else {}
        if self._local:
            options = {"inner_max_num_threads": 1}
        try:
            self._config = parallel_config(backend, **options)
            self._jobs: int = effective_n_jobs(jobs or -1)
        except (ValueError, ImportError, OSError) as error:
            raise InputError(f"--backend {backend}: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._config.unregister()
        if self._single:
            self._single.shutdown(kill_workers=True)

    def map(
        self, work: Callable[[Task], Done], tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, Done | Crash]]:
        """Each task with its outcome, as they finish. `work` must not raise."""
        waiting = dict(enumerate(tasks))
        while waiting:
            jobs = min(self._jobs, len(waiting))
            if jobs > 1:
                try:
                    calls = [delayed(_numbered)(work, *item) for item in waiting.items()]
                    with _spawning():
                        outcomes = _parallel(jobs)(calls)
                    for number, done in outcomes:
                        yield waiting.pop(number), done
                except Exception:
                    pass  # one death takes down every worker, so those that were busy go singly
            for number in list(waiting)[:jobs]:
                task = waiting.pop(number)
                yield task, self._alone(work, task)

    def _alone(self, work: Callable[[Task], Done], task: Task) -> Done | Crash:
        """Asked for one job, joblib would work in this process, which a crash would then end."""
        done: Done
        try:
            if self._local:
                with _spawning():
                    self._single = self._single or ProcessPoolExecutor(1)
                    future = self._single.submit(work, task)
                done = future.result()
            else:
                [done] = _parallel(2)([delayed(work)(task)])
        except BrokenExecutor as error:
            self._single = None
            names = ", ".join(re.findall(r"(SIG[A-Z]+|EXIT)\(-?\d+\)", str(error)))
            return Crash(f"the worker died ({names or error}): a crash, or too little memory")
        except Exception as error:  # each backend has its own word for a lost worker
            return Crash(f"the worker was lost: {error}")
        return done


def _parallel(jobs: int) -> Parallel:
    return Parallel(jobs, return_as="generator_unordered", batch_size=1, pre_dispatch=jobs)


def _numbered(work: Callable[[Task], Done], number: int, task: Task) -> tuple[int, Done]:
    return number, work(task)


@contextmanager
def _spawning() -> Iterator[None]:
    """Ctrl-C reaches the whole process group. Workers started here leave it to their parent."""
    if threading.current_thread() is not threading.main_thread():  # which alone may set handlers
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
