"""The run's transitions and its seven mix metrics, from the facts stated so far."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import asdict

from monitor.decks.keys import HARMONIC_MODEL
from monitor.meter.summary import ReadingStats
from monitor.model.config import Config
from monitor.model.metric import Evidence, Metric, distribution, joint_evidence
from monitor.model.mix import (
    NO_TIME,
    DeckTime,
    MetricFailed,
    MissingReason,
    MixMetric,
    Part,
    Rejected,
    RejectionReason,
    SumPeak,
    TempoChanged,
    Transition,
    TransitionStatus,
)
from monitor.model.recognition import Played
from monitor.transitions.titles import with_final_names

WINDOW_RULES = ("audible_lufs", "bridge_s", "cut_s")
RATE_FLAWS = (
    RejectionReason.PLAYHEAD_DISAGREES_WITH_RATE,
    RejectionReason.TEMPO_DISAGREES_WITH_AUDIO,
)
POSITION_FLAWS = (
    RejectionReason.IMPOSSIBLE_GRID,
    RejectionReason.STOPPED_WHILE_AUDIBLE,
    *RATE_FLAWS,
    RejectionReason.LOOKUP_FAILED,
)
MUSIC = "the music that was played (`--tracks`)"
NEEDS_WINDOWS = f"{MUSIC}, taps on two decks, or `transition` events"


@dataclass(frozen=True, kw_only=True)
class Definition:
    text: str
    field: str
    """The fact's field that the distribution is of."""
    units: dict[str, str]
    rules: tuple[str, ...]
    """Its keys in the config's [mix] table."""
    needs: str
    flaws: tuple[RejectionReason, ...] = ()
    relies_on: tuple[Part, ...] = ()


DEFINITIONS = {
    MixMetric.BEAT_ERROR: Definition(
        text="The distance from each beat of the outgoing deck inside the overlap to the incoming "
        "deck's nearest beat; per transition, the median. Half and double tempo count as matched.",
        field="beat_error_ms",
        units={
            "median": "ms",
            "share_over_threshold": "fraction",
            "share_bars_apart": "fraction",
            "anchors": "beats",
        },
        rules=("beat_error_ms", "max_uncertainty_ms", "arrival_jitter_ms", "latency_ms"),
        needs=f"Needs {MUSIC}; or taps on two decks; or a blend declared by `transition` events, "
        "with a beatgrid (`track`) and positions (`transport`) for both decks.",
        flaws=(*POSITION_FLAWS, RejectionReason.PHASE_DISAGREES_WITH_AUDIO),
        relies_on=(Part.ESTIMATOR,),
    ),
    MixMetric.PHRASE_ERROR: Definition(
        text="The distance in beats from the transition's start to the outgoing track's nearest "
        "phrase boundary, given or found by analysing the track.",
        field="phrase_error_beats",
        units={"median": "beats"},
        rules=("phrase_confidence", "latency_ms"),
        needs=f"Needs {MUSIC}; or a transition whose outgoing track has a beatgrid and confident "
        "`phrases` (in a `track` event or the library), and positions from `transport` events.",
        flaws=POSITION_FLAWS,
    ),
    MixMetric.BASS_OVERLAP: Definition(
        text="The time in a transition for which both decks' low bands, smoothed over a beat, are "
        "neither faded, cut by EQ, swapped nor buried under the mix. A heuristic, not a defect.",
        field="bass_overlap_s",
        units={"median": "s", "total_s": "s"},
        rules=("bass_faded_db", "bass_cut_db", "bass_swap_db", "bass_buried_db", "bass_faint_db"),
        needs=f"Needs {MUSIC}, or taps on two decks.",
    ),
    MixMetric.ENERGY_CONTINUITY: Definition(
        text="The master's loudness after a transition less that before it. The dip is how far "
        "its quietest second between them falls under the quieter of the two.",
        field="loudness_change_lu",
        units={"median": "LU", "median_abs_lu": "LU", "max_dip_lu": "LU"},
        rules=("energy_window_s",),
        needs=f"Needs {NEEDS_WINDOWS}.",
    ),
    MixMetric.HARMONIC_COMPATIBILITY: Definition(
        text="Whether the two keys, as played, are the same, one step apart on the Camelot wheel, "
        "or relative major and minor. A changed rate without key lock shifts the key.",
        field="harmonic_compatible",
        units={"compatible": "transitions", "share_compatible": "fraction"},
        rules=("key_confidence",),
        needs=f"Needs {MUSIC}; or taps on two decks; or `transition` events, with a `key` for "
        "both tracks.",
        flaws=(RejectionReason.UNKNOWN_KEY_SPELLING, RejectionReason.LOOKUP_FAILED),
        relies_on=(Part.ESTIMATOR,),
    ),
    MixMetric.TEMPO_CHANGE: Definition(
        text="The count, size and rate of tempo changes applied to an audible deck. A ramp is one "
        "change, and a nudge that returns to the same tempo is none.",
        field="change_bpm",
        units={
            "count": "changes",
            "median": "BPM",
            "max_change_bpm": "BPM",
            "max_bpm_per_s": "BPM/s",
        },
        rules=("min_tempo_change_bpm", "tempo_settle_s", "audible_lufs"),
        flaws=RATE_FLAWS,
        needs=f"Needs {MUSIC}, an audible deck with a steady beat on its tap, or `transport` "
        "events from a deck that is playing.",
    ),
    MixMetric.TRANSITION_DURATION: Definition(
        text="A declared window; else from when the incoming deck becomes audible beside the "
        "outgoing one until the outgoing one stays inaudible. A cut lasts 0. An abandoned blend "
        "is excluded.",
        field="duration_s",
        units={"median": "s", "median_frames": "frames", "cuts": "transitions"},
        rules=(*WINDOW_RULES, "max_transition_s"),
        needs=f"Needs {NEEDS_WINDOWS}.",
        flaws=(RejectionReason.END_WITHOUT_START, RejectionReason.TOO_MANY_WINDOWS),
    ),
}


def thresholds(name: MixMetric, config: Config) -> dict[str, Any]:
    values = {key: getattr(config.mix, key) for key in DEFINITIONS[name].rules}
    if name in (MixMetric.BEAT_ERROR, MixMetric.TEMPO_CHANGE):
        values["estimate"] = asdict(config.estimate)
    return values | ({"model": HARMONIC_MODEL} if name is MixMetric.HARMONIC_COMPATIBILITY else {})


EXCLUDED = {
    MissingReason.CUT,
    MissingReason.NO_ANCHORS,
    MissingReason.UNSURE_PHRASES,
    MissingReason.UNKNOWN_KEY,
    MissingReason.SILENT_WINDOW,
    MissingReason.POSITIONS_DISAGREE,
}
"""Left out by the definition. Every other reason is missing data."""
FINDING = (MixMetric.TRANSITION_DURATION, Part.WINDOWS, Part.FADER_RECOVERY, Part.RECOGNITION)
"""All that it takes to find transitions."""
UNMATCHED = "No pre-fader deck was found in the master; `setwatch check` tests the wiring. "
NONE_RECOGNISED = "None of the music was found among the tracks that were given. "


def transitions(
    facts: Iterable[object], status: TransitionStatus = TransitionStatus.MEASURED
) -> list[Transition]:
    facts = list(facts)
    chosen = [each for each in _latest(facts) if each.status is status]
    chosen = with_final_names(chosen, [fact for fact in facts if isinstance(fact, Played)])
    return sorted(chosen, key=lambda each: (each.start_s, each.id))


def plays(facts: Iterable[object]) -> list[Played]:
    """What was recognised, in order."""
    latest = {fact.id: fact for fact in facts if isinstance(fact, Played)}.values()
    return sorted((each for each in latest if not each.withdrawn), key=lambda each: each.start_s)


def sum_peak_dbfs(facts: Iterable[object]) -> float | None:
    """The peak before the master's clamp or limiter, if the decks were seen to sum to it."""
    return max((fact.peak_dbfs for fact in facts if isinstance(fact, SumPeak)), default=None)


def mix_metrics(facts: Iterable[object], stats: ReadingStats, config: Config) -> dict[str, Metric]:
    run = _MixSummary(list(facts), stats, config)
    return {
        name.value: run.tempo_change()
        if name is MixMetric.TEMPO_CHANGE
        else run.of_transitions(name)
        for name in MixMetric
    }


def transition_value(
    name: MixMetric, measured: Iterable[Transition], limit_ms: float
) -> dict[str, Any]:
    usable = [each for each in measured if name in each.evidence]
    values = _known(usable, DEFINITIONS[name].field)
    if name is MixMetric.HARMONIC_COMPATIBILITY:
        models = {*_known(usable, "key_model_from"), *_known(usable, "key_model_to")}
        return {
            "count": len(values),
            "compatible": sum(values),
            "share_compatible": _share(values),
            "key_models": sorted(models),
        }
    value: dict[str, Any] = distribution(values)
    match name:
        case MixMetric.BEAT_ERROR:
            value["share_over_threshold"] = _share([ms > limit_ms for ms in values])
            value["anchors"] = sum(_known(usable, "beat_anchors"))
            bars = _known(usable, "bar_error_beats")
            value["share_bars_apart"] = _share([beats > 0 for beats in bars])
        case MixMetric.BASS_OVERLAP:
            value["total_s"] = round(sum(values), 3) if values else None
        case MixMetric.ENERGY_CONTINUITY:
            value["median_abs_lu"] = distribution([abs(lu) for lu in values])["median"]
            value["max_dip_lu"] = max(_known(usable, "loudness_dip_lu"), default=None)
        case MixMetric.TRANSITION_DURATION:
            value["median_frames"] = distribution(_known(usable, "duration_frames"))["median"]
            value["cuts"] = values.count(0)
    return value


def tempo_value(changes: list[dict[str, Any]]) -> dict[str, Any]:
    sizes, speeds = (
        [abs(change[key]) for change in changes if change[key] is not None]
        for key in ("change_bpm", "bpm_per_s")
    )
    return distribution(sizes) | {
        "count": len(changes),
        "max_change_bpm": max(sizes, default=None if changes else 0.0),
        "max_bpm_per_s": max(speeds, default=None),
        "changes": changes,
    }


def _latest(facts: Iterable[object]) -> list[Transition]:
    return list({fact.id: fact for fact in facts if isinstance(fact, Transition)}.values())


def _known(items: Iterable[object], name: str) -> list[Any]:
    return [value for item in items if (value := getattr(item, name)) is not None]


def _share(flags: list[bool]) -> float | None:
    return round(sum(flags) / len(flags), 4) if flags else None


class _MixSummary:
    def __init__(self, facts: list[object], stats: ReadingStats, config: Config) -> None:
        self._facts = facts
        self._layout = stats.layout
        self._config = config
        self._measured = transitions(facts)
        self._statuses = Counter(each.status for each in _latest(facts))
        self._flaws = Counter(fact.flaw for fact in facts if isinstance(fact, Rejected))
        self._failures = [fact for fact in facts if isinstance(fact, MetricFailed)]
        self._plays = plays(facts)
        self._gap_s = stats.gap_s
        self._times = [fact for fact in facts if isinstance(fact, DeckTime)]
        self._unmatched = bool(config.taps.pre_fader) and not self._times
        """No pre-fader deck was ever found in the master, so no transition could have been."""

    def of_transitions(self, name: MixMetric) -> Metric:
        usable = [each for each in self._measured if name in each.evidence]
        reasons = Counter(each.missing[name] for each in self._measured if name in each.missing)
        exclusions = {each.value: n for each, n in reasons.items() if each in EXCLUDED}
        missing = {each.value: n for each, n in reasons.items() if each not in EXCLUDED}
        statuses = self._statuses
        exclusions["abandoned"] = statuses[TransitionStatus.ABANDONED]
        exclusions["unfinished"] = (
            statuses[TransitionStatus.UNFINISHED] + statuses[TransitionStatus.STARTED]
        )
        missing["edge_not_captured"] = statuses[TransitionStatus.PARTIAL]
        evidence = joint_evidence(each.evidence[name] for each in usable)
        # Transitions may have gone unfound. That is one metric's failure; the others' values hold.
        if bugs := sum(fact.metric in FINDING for fact in self._failures):
            missing["bugs_in_finding_transitions"] = bugs
        failure = self._failure(*FINDING) if name is MixMetric.TRANSITION_DURATION else None
        if not usable:
            evidence = self._supported(name)
            failure = self._failure(name, *FINDING, *DEFINITIONS[name].relies_on)
        return self._metric(
            name,
            evidence,
            transition_value(name, usable, self._config.mix.beat_error_ms),
            {"transitions": len(usable)},
            exclusions,
            missing,
            failure,
        )

    def tempo_change(self) -> Metric:
        name = MixMetric.TEMPO_CHANGE
        latest = {(f.deck, f.start_s): f for f in self._facts if isinstance(f, TempoChanged)}
        stated = list(latest.values())
        changes = sorted((each for each in stated if each.audible), key=lambda each: each.start_s)
        time = self._times[-1] if self._times else NO_TIME
        watched = {
            Evidence.DECLARED: time.declared_s,
            Evidence.RECOGNISED: time.recognised_s,
            Evidence.ESTIMATED: time.estimated_s,
        }
        evidence = joint_evidence(
            [each.evidence for each in changes or stated]
            or [kind for kind, seconds in watched.items() if seconds]
        )
        failure = self._failure(name, Part.FADER_RECOVERY, Part.RECOGNITION)
        if evidence not in (Evidence.DECLARED, Evidence.RECOGNISED):
            failure = failure or self._failure(Part.ESTIMATOR, MixMetric.TRANSITION_DURATION)
        value = tempo_value([_without_bookkeeping(change) for change in changes])
        return self._metric(
            name,
            Evidence.UNAVAILABLE if self._unmatched else evidence,
            value,
            {"audible_deck_s": sum(watched.values())},
            {"deck_not_audible": len(stated) - len(changes)},
            {
                "size_in_bpm_unknown": len(changes) - len(_known(changes, "change_bpm")),
                "no_tempo_heard_s": time.unwatched_s,
            },
            failure,
        )

    def _supported(self, name: MixMetric) -> Evidence:
        """The evidence that a metric with no values would have had, going by the wiring."""
        two_decks = len(self._layout.decks) >= 2 and not self._unmatched
        levels = Evidence.ESTIMATED if self._config.taps.pre_fader else Evidence.MEASURED
        declared = bool(self._statuses)
        if any(play.path for play in self._plays) and not self._layout.decks:
            return Evidence.MEASURED if name is MixMetric.ENERGY_CONTINUITY else Evidence.RECOGNISED
        match name:
            case MixMetric.BEAT_ERROR | MixMetric.HARMONIC_COMPATIBILITY if two_decks:
                return Evidence.ESTIMATED
            case MixMetric.BASS_OVERLAP | MixMetric.TRANSITION_DURATION if two_decks:
                return levels
            case MixMetric.TRANSITION_DURATION if declared:
                return Evidence.DECLARED
            case MixMetric.ENERGY_CONTINUITY if two_decks or declared:
                return Evidence.MEASURED
        return Evidence.UNAVAILABLE

    def _failure(self, *names: MixMetric | Part) -> MetricFailed | None:
        return next((fact for fact in self._failures if fact.metric in names), None)

    def _metric(
        self,
        name: MixMetric,
        evidence: Evidence,
        value: dict[str, Any],
        eligible: dict[str, float],
        exclusions: dict[str, int],
        missing: dict[str, Any],
        failure: MetricFailed | None,
    ) -> Metric:
        definition = DEFINITIONS[name]
        flaws = {flaw.value: self._flaws[flaw] for flaw in definition.flaws if self._flaws[flaw]}
        lookups = flaws.pop(RejectionReason.LOOKUP_FAILED.value, 0)
        none_recognised = bool(self._plays) and not any(play.path for play in self._plays)
        reason = UNMATCHED * self._unmatched + NONE_RECOGNISED * none_recognised + definition.needs
        if failure:
            reason = f"A bug in {failure.metric} stopped it ({failure.error}); please report that."
            evidence = Evidence.UNAVAILABLE
        available = evidence is not Evidence.UNAVAILABLE
        return Metric(
            evidence=evidence,
            value=value if available else None,
            units=definition.units,
            thresholds=thresholds(name, self._config),
            eligible=eligible,
            exclusions={**exclusions, **flaws},
            missing={
                **missing,
                **({"failed_lookups": lookups} if lookups else {}),
                "gap_s": self._gap_s,
            },
            definition=definition.text,
            reason=None if available else reason,
        )


def _without_bookkeeping(change: TempoChanged) -> dict[str, Any]:
    fields = msgspec.to_builtins(change)
    return {name: value for name, value in fields.items() if name not in ("fact", "t", "audible")}
