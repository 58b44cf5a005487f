import sys
from contextlib import closing

import psutil
import pytest

from drivers.child import wait_for
from drivers.midi import READER, MidiInputs
from tests import manual
from tests.rig import Rig, wait_until

pytestmark = pytest.mark.live


def test_a_first_child_that_dies_before_it_answers_is_no_lost_port():
    with Rig() as rig:
        rig.player("desk", midi=["hands"])
        with closing(MidiInputs(["hands"])) as inputs:

            def readers():
                return [child for child in psutil.Process().children() if READER in words(child)]

            def news():
                wait_for([inputs.child], 0.02)
                return inputs.read()

            wait_until(readers, "the child")[0].kill()
            [state] = wait_until(news, "the port's state")
            assert state.connected
            assert inputs.child.restarts >= 1


def words(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.mark.parametrize(
    ("library", "state"),
    [
        ("raise ImportError", "is not installed"),
        (
            "API_UNIX_JACK, API_RTMIDI_DUMMY = 3, 5\nget_compiled_api = lambda: [3]\n"
            "get_api_display_name = str",
            "was built without ALSA",
        ),
    ],
)
def test_with_no_alsa_back_end_a_port_gives_the_manuals_line(tmp_path, monkeypatch, library, state):
    (tmp_path / "rtmidi.py").write_text(library)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with closing(MidiInputs(["DDJ"])) as inputs:
        [port] = wait_until(lambda: wait_for([inputs.child], 0.05) or inputs.read(), "a state")
    [line] = [block for block in manual.code_blocks("wiring.md", "sh") if "rtmidi" in block]
    assert state in port.reason
    assert line.strip() in port.reason.replace(f"{sys.executable} -m ", "")
