"""A night's report, made by a process of its own: it takes seconds, which the loop cannot give."""

import asyncio
import os
import sys
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from enum import StrEnum, auto
from pathlib import Path

import msgspec

from monitor.model.config import Config
from monitor.model.config_file import runs_folder
from monitor.model.errors import InputError, RunError
from monitor.model.words import printable
from monitor.store.booth import BoothIdentity
from monitor.store.format import Mode

TIMEOUT_S = 600
NICENESS = 10
CHUNK_BYTES = 64 << 10


class Form(StrEnum):
    PAGE = auto()
    VERDICT = auto()


def last_night() -> date:
    """The one that holds the latest midnight."""
    return date.today() - timedelta(days=1)


class NightReports:
    """Makes one at a time. Those who ask for the same one meanwhile share it."""

    def __init__(self, config: Config, mode: Mode) -> None:
        booth = msgspec.json.encode(BoothIdentity.of(config, mode)).decode()
        self._arguments = str(runs_folder(config)), str(config.storage.rollover_hour), booth
        self._lock = asyncio.Lock()
        self._making: dict[tuple[Form, date], asyncio.Task[list[bytes]]] = {}

    async def make(self, form: Form, night: date) -> list[bytes]:
        """In pieces, as a page with its audio is tens of megabytes. Raises RunError."""
        if (form, night) not in self._making:
            task = self._making[form, night] = asyncio.create_task(self._run(form, night))
            task.add_done_callback(lambda _: self._making.pop((form, night)))
        return await asyncio.shield(self._making[form, night])

    async def serve(self) -> None:
        """Until it is cancelled, which ends any process that is at work."""
        try:
            await asyncio.Future()
        finally:
            tasks = list(self._making.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, form: Form, night: date) -> list[bytes]:
        command = sys.executable, "-P", "-m", __name__, form, str(night), *self._arguments
        try:
            async with self._lock, asyncio.timeout(TIMEOUT_S):
                return await _output_of(*command)
        except TimeoutError:
            raise RunError(f"it took over {TIMEOUT_S // 60} minutes") from None
        except OSError as error:
            raise RunError(f"it could not be started: {error.strerror}") from error


async def _output_of(*command: str) -> list[bytes]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, process_group=0
    )
    assert process.stdout and process.stderr
    errors, chunks = asyncio.create_task(process.stderr.read()), []
    try:
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, process.pid, max(os.nice(0), NICENESS))
        while chunk := await process.stdout.read(CHUNK_BYTES):
            chunks.append(chunk)
        status = await process.wait()
    except BaseException:
        with suppress(ProcessLookupError):
            process.kill()
        await process.stdout.read()
        raise
    if status:
        said = (await errors).decode(errors="replace").strip().rpartition("\n")[2]
        raise RunError(printable(said[:500]) or f"it ended with status {status}")
    return chunks


def _report(
    form: Form, night: date, runs: Path, rollover_hour: int, booth: BoothIdentity
) -> list[bytes]:
    from monitor.report import html, nights, verdict

    midnight = datetime.combine(night + timedelta(days=1), time())
    result = nights.last_night(runs, rollover_hour, midnight, booth)
    statements = nights.findings_of(result)
    if form is Form.PAGE:
        return html.report_page(result, runs, statements)
    lines = [f"{each.headline} {each.detail}".strip().replace("`", "") for each in statements]
    return ["\n".join(map(printable, [f"{verdict.period(result)}.", *lines])).encode()]


if __name__ == "__main__":
    form, night, runs, hour, identity = sys.argv[1:]
    booth = msgspec.json.decode(identity, type=BoothIdentity)
    try:
        pieces = _report(Form(form), date.fromisoformat(night), Path(runs), int(hour), booth)
    except InputError as error:
        sys.exit(str(error))
    sys.stdout.buffer.writelines(pieces)
