"""Simulated sets as files, and as stored runs."""

import msgspec
import soundfile
from msgspec.structs import replace

from monitor.experiment.samples import event_line
from monitor.model.config import StorageConfig
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet

SCORED = ("taps", "alerts", "ownership", "takeovers", "transitions", "metrics")

BOOTH_TOML = """
[taps.master]
channels = [1, 2]
[taps.deck1]
channels = [3, 4]
fader = "post"
[taps.deck2]
channels = [5, 6]
fader = "post"
[storage]
dir = "runs"
"""


def write_set(folder, seconds, **scenario):
    """The audio file, the events file, the config (with its runs in `folder`) and the truth."""
    simulated = SimulatedSet(Scenario(**scenario))
    rate = simulated.scenario.rate
    audio, events = folder / "set.wav", folder / "set.jsonl"
    soundfile.write(audio, simulated.render(0, round(seconds * rate)), rate, "FLOAT")
    events.write_bytes(b"".join(event_line(event) for event in simulated.events(0, seconds)))
    config = replace(simulated.config, storage=StorageConfig(dir=str(folder / "runs")))
    return audio, events, config, simulated.truth(seconds)


def scored(result):
    """The parts of a result, or of its JSON, that a replay must reproduce exactly."""
    plain = msgspec.json.decode(msgspec.json.encode(result))
    return {key: plain[key] for key in SCORED}
