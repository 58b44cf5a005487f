"""The morning digest: last night's verdict, once a day. One that was missed is sent late."""

import asyncio
from datetime import datetime, time, timedelta

from monitor.model.errors import RunError
from monitor.outputs.night_report import Form, NightReports, last_night
from monitor.outputs.notify.notifier import Notifier

LOOK_EVERY_S = 1.0
MAX_CHARACTERS = 1900  # within what every chat service takes
MORE = "\nThere is more in the report."


def is_due(at: time, settled: datetime, now: datetime) -> bool:
    """Whether that time of day has come since `settled`. Each day has it once, DST or not."""
    today = datetime.combine(now.date(), at)
    latest = today if today.timestamp() <= now.timestamp() else today - timedelta(days=1)
    return latest.timestamp() > settled.timestamp()


async def send_digests(notifier: Notifier, reports: NightReports) -> None:
    while True:
        await asyncio.sleep(LOOK_EVERY_S)
        now, at = datetime.now(), notifier.settings.digest_time
        settled = datetime.fromtimestamp(notifier.digest_unix)
        if at is None or settled > now + timedelta(days=1):  # the clock was far ahead
            notifier.digest_unix = now.timestamp()
        elif is_due(at, settled, now) and not notifier.muted_s:
            notifier.send_digest(await _verdict(reports))


async def _verdict(reports: NightReports) -> str:
    try:
        text = b"".join(await reports.make(Form.VERDICT, last_night())).decode()
    except RunError as error:
        return f"Nothing is known of last night, as its report could not be made: {error}."
    if len(text) <= MAX_CHARACTERS:
        return text
    return text[: MAX_CHARACTERS - len(MORE)].rpartition("\n")[0] + MORE
