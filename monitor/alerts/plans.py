"""The windows of planned silence that are still to be honoured."""

from collections.abc import Iterable

from msgspec.structs import replace

from monitor.alerts.episodes import MAX_WINDOWS
from monitor.model.alerts import PlannedWindow
from monitor.model.events import PlannedSilence

KEEP_S = 1.0  # past its end, so that the hop under way still sees a window


class Plans:
    """Holds MAX_WINDOWS; past that, the one that would end first is ended at once."""

    def __init__(self, windows: Iterable[PlannedWindow] = ()) -> None:
        self.windows = list(windows)

    def add(self, event: PlannedSilence, now_s: float) -> list[PlannedWindow]:
        """The windows that the event opens or changes."""
        start_s, end_s = event.t, event.t + event.duration_s
        self.windows = [window for window in self.windows if window.end_s > now_s - KEEP_S]
        maker = event.producer, event.source
        own = [w for w in self.windows if (w.producer, w.source) == maker and w.end_s >= start_s]
        if event.duration_s == 0:
            return [self._move_end(window, max(start_s, window.start_s), now_s) for window in own]
        for window in own:
            if window.start_s <= start_s:
                return [self._move_end(window, end_s, now_s)] if end_s > window.end_s else []

        window = PlannedWindow(
            t=now_s, start_s=start_s, end_s=end_s, source=event.source, producer=event.producer
        )
        self.windows.append(window)
        return [window, self._drop(now_s)] if len(self.windows) > MAX_WINDOWS else [window]

    def until_s(self, now_s: float) -> float | None:
        """When the planned silence that is under way ends."""
        until_s = now_s
        for window in sorted(self.windows, key=lambda window: window.start_s):
            if window.start_s <= until_s:
                until_s = max(until_s, window.end_s)
        return until_s if until_s > now_s else None

    def carry(self, t: float) -> tuple[PlannedWindow, ...]:
        return tuple(
            replace(window, t=0.0, start_s=window.start_s - t, end_s=window.end_s - t)
            for window in self.windows
            if window.end_s > t
        )

    def _drop(self, now_s: float) -> PlannedWindow:
        window = min(self.windows, key=lambda window: window.end_s)
        self.windows.remove(window)
        end_s = min(max(now_s, window.start_s), window.end_s)
        return replace(window, t=now_s, end_s=end_s, dropped=end_s < window.end_s)

    def _move_end(self, window: PlannedWindow, end_s: float, now_s: float) -> PlannedWindow:
        moved = replace(window, t=now_s, end_s=end_s)
        self.windows[self.windows.index(window)] = moved
        return moved
