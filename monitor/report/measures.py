"""How each of the ten metrics is named, and the one number that stands for it in a run."""

from dataclasses import dataclass

from monitor.model.metric import Metric
from monitor.model.words import number


@dataclass(frozen=True)
class Measure:
    title: str
    statistic: str
    """What the headline number is, in words."""
    key: str
    """Where it is in the metric's value."""
    unit: str
    digits: int = 1
    scale: float = 1
    per_transition: str | None = None
    """The field of a transition that the metric's distribution is made of."""

    def headline(self, metric: Metric) -> float | None:
        value = (metric.value or {}).get(self.key)
        return None if value is None else float(value) * self.scale

    def show(self, value: float | None) -> str:
        return number(value, self.digits, self.unit)


MEASURES = {
    "beat_error": Measure("Beat error", "median", "median", "ms", per_transition="beat_error_ms"),
    "phrase_error": Measure(
        "Phrase error", "median", "median", "beats", 2, per_transition="phrase_error_beats"
    ),
    "clipping": Measure("Clipping", "of the master's samples", "fraction", "%", 4, 100),
    "bass_overlap": Measure(
        "Bass overlap", "median", "median", "s", per_transition="bass_overlap_s"
    ),
    "silence": Measure("Silence", "in all", "seconds", "s"),
    "energy_continuity": Measure(
        "Energy continuity",
        "median change, either way",
        "median_abs_lu",
        "LU",
        per_transition="loudness_change_lu",
    ),
    "harmonic_compatibility": Measure(
        "Harmonic compatibility",
        "compatible",
        "share_compatible",
        "%",
        0,
        100,
        per_transition="harmonic_compatible",
    ),
    "tempo_change": Measure("Tempo change", "in all", "count", "", 0),
    "transition_duration": Measure(
        "Transition duration", "median", "median", "s", per_transition="duration_s"
    ),
    "human_takeover": Measure("Human takeover", "per AI minute", "per_ai_minute", "takeovers", 3),
}
