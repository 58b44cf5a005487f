from contextlib import closing

import psutil
import pytest

from drivers.child import wait_for
from drivers.midi import READER, MidiInputs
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
