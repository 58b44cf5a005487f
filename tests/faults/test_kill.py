from random import Random

import pytest

from tests.faults.booth import Booth
from tests.faults.kills import kill_once

pytestmark = pytest.mark.live


def test_a_killed_run_holds_all_that_was_called_durable_and_leaves_nothing_behind(tmp_path, rig):
    booth, random = Booth(tmp_path, rig), Random(7)
    booth.plug_in()
    kill_once(booth, random, 0.5)
    assert sum(kill_once(booth, random, seconds, when_ready=True) for seconds in (0.3, 2)) > 0
    last = booth.published("state")[0]["run_id"]
    assert booth.report(last)["run"]["status"] == "killed"
    assert not list((tmp_path / "runs").glob(".*"))
