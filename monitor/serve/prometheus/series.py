"""The Prometheus series that are read from the state. Their names are public API."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from monitor.events import Owner
from monitor.serve.state import State

Values = float | None | Mapping[str, float | None]
"""One value, or one for each value of the series' label. None is unknown, and is left out."""


class Series(NamedTuple):
    name: str
    help: str
    read: Callable[[State], Values]
    label: str | None = None


def _per_tap(name: str, help: str, field: str) -> Series:
    def read(state: State) -> Values:
        return {tap.value: getattr(levels, field) for tap, levels in state.taps.items()}

    return Series(name, help, read, "tap")


def _per_port(name: str, help: str, field: str) -> Series:
    def read(state: State) -> Values:
        return {port: getattr(status, field) for port, status in state.control.ports.items()}

    return Series(name, help, read, "port")


def _last_transition(name: str, help: str, field: str, scale: float = 1) -> Series:
    def read(state: State) -> Values:
        return _scaled(getattr(state.mix.last_transition, field, None), scale)

    return Series(f"last_transition_{name}", f"{help}, for the last measured transition.", read)


def _scaled(value: float | None, scale: float) -> float | None:
    return None if value is None else value * scale


# The engine counts these from each run's start. The exporter adds the earlier runs.
RUN_COUNTERS = [
    Series(
        "takeovers",
        "Human takeovers, with any that were later withdrawn.",
        lambda s: (s.takeovers or 0) + s.control.withdrawn,
    ),
    Series(
        "withdrawn_takeovers",
        "Takeovers that proved to be a keep-alive's or a motor's doing.",
        lambda s: s.control.withdrawn,
    ),
    Series("handovers", "Planned handovers to a human.", lambda s: s.control.handovers),
    Series(
        "ai_controlled_seconds",
        "Time under the AI while a takeover could have been seen.",
        lambda s: s.control.ai_seconds,
    ),
    Series("audio_frames", "Frames of audio analysed.", lambda s: s.audio_frames),
    Series(
        "audio_missing_seconds", "Time with no audio.", lambda s: s.missing_frames / s.sample_rate
    ),
    Series("silent_seconds", "Unplanned silence on the master.", lambda s: s.silent_s),
    _per_tap("clipped_samples", "Samples at or above the ceiling.", "clipped_samples"),
    _per_tap("invalid_samples", "NaN or infinite samples.", "invalid_samples"),
    _per_port("port_messages", "MIDI or OSC messages.", "messages"),
    _per_port("port_malformed_messages", "MIDI or OSC that could not be read.", "malformed"),
    Series(
        "malformed_telemetry", "Telemetry that could not be read.", lambda s: s.malformed_telemetry
    ),
    Series("transitions", "Measured transitions.", lambda s: s.mix.totals.transitions),
    Series("abandoned_transitions", "Blends that were given up.", lambda s: s.mix.totals.abandoned),
    Series(
        "beat_errors_over_threshold",
        "Transitions whose beat error was over the threshold.",
        lambda s: s.mix.totals.beat_errors_over_threshold,
    ),
    Series(
        "key_clashes", "Transitions between incompatible keys.", lambda s: s.mix.totals.key_clashes
    ),
    Series(
        "bass_overlap_seconds",
        "Time with two basses playing.",
        lambda s: s.mix.totals.bass_overlap_s,
    ),
    Series(
        "tempo_changes", "Tempo changes on an audible deck.", lambda s: s.mix.totals.tempo_changes
    ),
    Series(
        "rejected_evidence", "Declared evidence that was not used.", lambda s: s.mix.totals.rejected
    ),
    Series(
        "metric_failures",
        "Errors inside an analysis, which then goes missing.",
        lambda s: sum(s.mix.totals.failures.values()),
    ),
]

DAEMON_COUNTERS = [
    Series(
        "dropped_frames",
        "Frames lost while the device was open.",
        lambda s: s.health.dropped_frames,
    ),
    Series("underruns", "Overflows that the audio driver flagged.", lambda s: s.health.underruns),
    Series("dropped_midi_messages", "MIDI lost to a full queue.", lambda s: s.health.dropped_midi),
    Series("driver_restarts", "Restarts of a capture process.", lambda s: s.health.driver_restarts),
    Series("journal_errors", "Commits that the disk refused.", lambda s: s.health.journal_errors),
    Series(
        "lost_journal_entries",
        "Entries dropped because the disk was too far behind.",
        lambda s: s.health.lost_journal_entries,
    ),
    Series("dropped_clips", "Clips that were not kept.", lambda s: s.health.dropped_clips),
]

GAUGES = [
    Series("run_info", "1 for the run being written.", lambda s: {s.run_id: 1}, "run_id"),
    Series("sample_rate_hertz", "The run's sample rate.", lambda s: s.sample_rate),
    Series(
        "owner",
        "1 for whoever has the set.",
        lambda s: {owner.value: s.owner is owner for owner in Owner},
        "owner",
    ),
    Series("takeovers_watched", "1 while a takeover could be seen.", lambda s: s.control.watched),
    Series(
        "takeovers_configured",
        "1 if the config gives any way to see a takeover.",
        lambda s: s.takeovers is not None,
    ),
    Series(
        "planned_silence",
        "1 while silence is intended.",
        lambda s: s.planned_silence_until_s is not None,
    ),
    _per_port("port_connected", "1 while the port is there.", "connected"),
    _per_tap("peak_dbfs", "The latest sample peak.", "peak_dbfs"),
    _per_tap("true_peak_dbtp", "The latest true peak.", "true_peak_dbtp"),
    _per_tap("momentary_lufs", "Loudness over 400 ms.", "momentary_lufs"),
    _per_tap("short_term_lufs", "Loudness over 3 s.", "short_term_lufs"),
    _per_tap("integrated_lufs", "Gated loudness of the run.", "integrated_lufs"),
    _per_tap("loudness_range_lu", "Loudness range of the run.", "lra_lu"),
    _per_tap("low_band_dbfs", "Level of the bass.", "low_band_dbfs"),
    Series(
        "tempo_bpm",
        "A deck's tempo.",
        lambda s: {deck.value: state.bpm for deck, state in s.mix.decks.items()},
        "tap",
    ),
    Series(
        "beat_offset_seconds",
        "How late the incoming deck's beat is, during a blend.",
        lambda s: _scaled(s.beat_offset_ms, 1e-3),
    ),
    _last_transition("duration_seconds", "Duration", "duration_s"),
    _last_transition("beat_error_seconds", "Beat error", "beat_error_ms", 1e-3),
    _last_transition("phrase_error_beats", "Phrase error", "phrase_error_beats"),
    _last_transition("bass_overlap_seconds", "Bass overlap", "bass_overlap_s"),
    _last_transition("loudness_change_lu", "Loudness after less before", "loudness_change_lu"),
    _last_transition("harmonic_compatible", "1 if the keys fit", "harmonic_compatible"),
    Series(
        "lag_seconds",
        "How old the newest audio was when the loop got it.",
        lambda s: s.health.lag_s,
    ),
    Series(
        "recording_backlog_seconds",
        "Audio waiting to be written to the recording.",
        lambda s: s.health.recording_waiting_s,
    ),
    Series("state_timestamp_seconds", "When the loop last made progress.", lambda s: s.unix),
]
