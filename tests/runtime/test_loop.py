"""The loop without a disk, and the observers that it runs beside the engine."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from monitor.engine import input_cuts_audio
from monitor.model.alerts import AlertKind
from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.model.events import Heartbeat, Owner, OwnerDeclared
from monitor.report.result import store_result
from monitor.runtime.lookups import Lookups
from monitor.runtime.loop import Loop
from monitor.runtime.replay import play_through, replay_files
from monitor.runtime.rescore import replay_run
from monitor.sources.files import FileSource
from monitor.sources.playback import Playback
from monitor.store.format import Mode, Origin
from monitor.store.run import Run
from monitor.store.writer import RunWriter

RATE = 8000


@pytest.fixture
def audio(tmp_path):
    """Two seconds of noise, and then a silence."""
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (2 * RATE, 2))
    soundfile.write(tmp_path / "a.wav", np.concatenate([noise, np.zeros((6 * RATE, 2))]), RATE)
    return tmp_path / "a.wav"


@pytest.fixture
def config(tmp_path):
    tables = {
        "taps": {"master": {"channels": [1, 2]}},
        "silence": {"hold_s": 2},
        "storage": {"dir": str(tmp_path / "runs"), "record": True, "min_free_gb": 0},
    }
    return convert(tables, Config)


def test_a_run_that_is_not_stored_has_the_same_result(tmp_path, audio, config):
    unstored = replay_files(audio, config, store=False)
    assert list(tmp_path.iterdir()) == [audio]
    stored = replay_files(audio, config)
    assert [alert.kind for alert in stored.alerts] == [AlertKind.SILENCE]
    for field in "taps", "alerts", "ownership", "metrics":
        assert getattr(unstored, field) == getattr(stored, field)
    assert unstored.run.status == "finished"


@pytest.mark.parametrize("block_frames", [777, None])
@pytest.mark.parametrize("human_s", [4.4, 4.6])
def test_inputs_inside_a_block_count_as_if_they_had_cut_it(tmp_path, config, block_frames, human_s):
    """The AI is lost at 4.5 s, with the alert for silence, unless a human has come by then."""
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (6 * RATE, 2))
    noise[round(2.5 * RATE) :] = 0
    soundfile.write(tmp_path / "a.wav", noise, RATE)
    config = replace(config, ownership=replace(config.ownership, silence_s=1))
    events = [OwnerDeclared(Owner.AI, t=0), OwnerDeclared(Owner.HUMAN, t=human_s)]
    events += [Heartbeat(t=n / 4) for n in range(30)]
    inputs = [(round(each.t * RATE), each) for each in sorted(events, key=lambda each: each.t)]

    def played(cuts):
        writer = RunWriter(config, RATE, Origin(Mode.REPLAY))
        reader = FileSource.open({"audio": tmp_path / "a.wav"})
        with closing(Playback(reader, inputs, block_frames, cuts=cuts)) as source:
            play_through(Loop(Lookups(config, Path())), source, writer)
        result = store_result(writer.folder)
        with Run(writer.folder) as run:
            return result.alerts, result.ownership, list(run.inputs())

    alerts, _, journalled = uncut = played(input_cuts_audio(config))
    assert uncut == played(lambda _: True)
    assert any(alert.kind is AlertKind.AI_LOST for alert in alerts) == (human_s > 4.5)
    assert journalled[-1][0] == len(noise)


class ThirdSecond:
    name = "third_second"

    def __init__(self, observe):
        self._observe = observe

    def begin(self, _):
        self._frames = 0
        return ()

    def hear(self, block):
        self._frames += len(block)
        return self._observe() if self._frames == 3 * RATE else ()

    def finish(self):
        return ()


def observed(audio, config, observe, block_frames=None):
    writer = RunWriter(config, RATE, Origin(Mode.REPLAY), record=True)
    loop = Loop(Lookups(config, Path()), [ThirdSecond(observe)])
    source = Playback(FileSource.open({"audio": audio}), (), block_frames)
    play_through(loop, source, writer)
    source.close()
    return store_result(writer.folder), replay_run(writer.folder)


@pytest.mark.parametrize("block_frames", [777, 5 * RATE])
def test_what_an_observer_says_is_journalled_at_any_block_size(audio, config, block_frames):
    result, again = observed(audio, config, lambda: [OwnerDeclared(Owner.AI, t=3)], block_frames)
    assert (result.ownership[-1].owner, result.ownership[-1].start_s) == ("ai", 3)
    assert again.ownership == result.ownership


def test_a_bug_in_an_observer_is_an_alert_that_replays(audio, config):
    result, again = observed(audio, config, lambda: 1 / 0)
    assert {alert.kind for alert in result.alerts} == {"silence", "analysis_failed"}
    assert again.alerts == result.alerts
