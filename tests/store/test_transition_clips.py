import io

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.model.config import MasterTap, StorageConfig, Taps
from monitor.model.mix import Transition, TransitionStatus
from monitor.model.taps import Tap
from monitor.store import transition_clips
from monitor.store.audio_writer import AudioWriter
from monitor.store.clips import Harm, PendingClip
from monitor.store.format import Clip
from monitor.store.journal import Backlog
from monitor.store.transition_clips import TransitionBuffer

RATE = 44_100
LAYOUT = Taps(MasterTap((1, 2))).layout(RATE)
RAMP = np.repeat(np.linspace(0, 1, 30 * RATE, dtype=np.float32)[:, None], 2, axis=1)


def blend(start_s, end_s, status=TransitionStatus.MEASURED):
    decks = {"outgoing": Tap.DECK1, "incoming": Tap.DECK2}
    return Transition(t=30, id=1, status=status, start_s=start_s, end_s=end_s, **decks)


@settings(max_examples=10)
@given(st.integers(999, 30_000), st.integers(0, 2 * RATE))
def test_a_clip_holds_its_own_time_whatever_the_blocks_and_gaps(size, gap):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transition_clips, "HISTORY_S", 20)  # so that it wraps
        buffer = TransitionBuffer(LAYOUT)
    buffer.hear(0, RAMP[: RATE + 1])
    for frame in range(RATE + 1 + gap, len(RAMP), size):
        buffer.hear(frame, RAMP[frame : frame + size])
    [cut] = buffer.cuts([blend(16, None, TransitionStatus.STARTED), blend(16, 22)])
    assert (cut.clip.start_s, cut.clip.at_s, cut.clip.end_s) == (12, 16, 26)
    audio, rate = soundfile.read(io.BytesIO(cut.encode()))
    np.testing.assert_allclose(audio, np.linspace(12 / 30, 26 / 30, 14 * rate), atol=3e-4)


def test_transitions_give_way_to_an_incident_and_are_no_trouble(tmp_path):
    noise = np.random.default_rng(0).uniform(-1, 1, (10 * RATE, 2)).astype(np.float32)
    storage = StorageConfig(max_clips_gb=0.0015, min_free_gb=0)
    writer = AudioWriter(tmp_path, storage, RATE, False, Backlog())
    buffer = TransitionBuffer(LAYOUT)
    buffer.hear(0, noise)

    def kept():
        writer.write()
        assert (writer.trouble, writer.dropped_clips) == (None, 0)
        return sorted(path.stem for path in tmp_path.glob("clips/*"))

    for _ in range(5):
        writer.transitions.extend(buffer.cuts([blend(4, 6)]))
        kept()
    assert kept() == [f"transition-000{number}" for number in (2, 3, 4, 5)]
    clip = Clip("clips/silence", "silence", 1, Tap.MASTER, 0, 4)
    writer.add_cut(PendingClip(clip, Harm(0), LAYOUT, 0, 4 * RATE, [(0, noise)]))
    writer.transitions.extend(buffer.cuts([blend(4, 6)]))
    assert kept() == ["silence"]
