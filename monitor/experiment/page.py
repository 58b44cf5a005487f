"""A comparison as one self-contained page."""

from collections.abc import Iterable

from monitor.experiment import views
from monitor.experiment.comparison import Comparison
from monitor.experiment.pairing import describe
from monitor.report.pages import render

LEFT, RIGHT = 14, 306  # of a chart, in its own units


def comparison_page(comparison: Comparison) -> str:
    return render(
        "experiment/compare.html",
        comparison=comparison,
        views=views,
        describe=describe,
        axis=Axis,
        figure=views.figure,
    )


class Axis:
    """Places values on a chart. It always includes zero, so that small differences look small."""

    def __init__(self, values: Iterable[float | None]) -> None:
        known = [0.0, *(value for value in values if value is not None)]
        self.low, self.high = min(known), max(known)

    def x(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(LEFT + share * (RIGHT - LEFT), 1)
