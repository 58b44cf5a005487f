"""Scores a DJ mix from Python, just as `setwatch replay` does.

result = setwatch.score("mix.m4a", tracks=["music/"])
result.transitions[0].beat_error_ms
"""

from importlib.util import find_spec
from pathlib import Path


def _refuse_shadows() -> None:
    """These are common names, and the caller's own folder comes first on the path."""
    for name in ("monitor", "drivers"):
        spec = find_spec(name)
        found = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
        if found and Path(found).resolve().parents[1] != Path(__file__).resolve().parents[1]:
            raise ImportError(
                f"{found} hides setwatch's own `{name}` package; rename it, or call setwatch from "
                "another folder"
            )


_refuse_shadows()

from monitor.model.errors import InputError, RunError  # noqa: E402
from monitor.model.metric import Metric  # noqa: E402
from monitor.model.mix import Transition  # noqa: E402
from monitor.report.result import Result  # noqa: E402
from monitor.runtime.score import score  # noqa: E402

__all__ = ["InputError", "Metric", "Result", "RunError", "Transition", "score"]
