"""What people are told about each kind of alert."""

from monitor.alerts.facts import Alert, AlertKind
from monitor.schema import Record
from monitor.words import duration


class AlertText(Record, frozen=True, kw_only=True):
    priority: int
    """The highest is the most urgent."""
    title: str
    remedy: str
    notifies: bool = True


ALERTS: dict[AlertKind, AlertText] = {
    AlertKind.SILENCE: AlertText(
        priority=80,
        title="Silence",
        remedy="Start a deck, or bring up its fader, the crossfader and the master.",
    ),
    AlertKind.AUDIO_LOST: AlertText(
        priority=70,
        title="Audio lost",
        remedy="Listen to the room, then check the sound card, its cable and the audio server.",
    ),
    AlertKind.AI_LOST: AlertText(
        priority=60,
        title="AI lost",
        remedy="Take over before the track ends, or restart the AI.",
    ),
    AlertKind.ANALYSIS_FAILED: AlertText(
        priority=55,
        title="Analysis failed",
        remedy="Part of the set is not being watched. Restart setwatch, and report the error.",
    ),
    AlertKind.CLIPPING: AlertText(
        priority=50,
        title="Clipping",
        remedy="Turn down the gain ahead of this tap: the deck's trim and EQ, then the master.",
    ),
    AlertKind.DEAD_CHANNEL: AlertText(
        priority=40,
        title="Dead channel",
        remedy="Check that side's cable, the balance knob, and the tap's channels in the config.",
    ),
    AlertKind.MIDI_LOST: AlertText(
        priority=30,
        title="MIDI lost",
        remedy="Plug the controller back in, or start the program that owns the port.",
    ),
    AlertKind.STORAGE: AlertText(
        priority=20,
        title="Storage failing",
        remedy="Free some space, or make the runs folder writable again.",
    ),
    AlertKind.FLAT_TOPS: AlertText(
        priority=10,
        title="Flat tops",
        remedy="If it sounds distorted, turn down an earlier gain stage. It may be the track.",
        notifies=False,
    ),
}


def describe(alert: Alert) -> str:
    """One line, such as "Silence on master is over, after 8.8 s"."""
    title = ALERTS[alert.kind].title
    if place := alert.tap or alert.port:
        title += f" on {place}"
    if alert.end_s is not None:
        return f"{title} is over, after {duration(alert.end_s - alert.start_s)}"
    return f"{title}: {alert.detail}" if alert.detail else title
