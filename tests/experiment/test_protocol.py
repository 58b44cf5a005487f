"""Runs the commands of docs/experiments.md as they are written. The votes are scripted."""

import json
import re

import pytest

from monitor.experiment.listen.trials import match_trials, schedule
from tests.daemon import setwatch
from tests.experiment.experiments import Experiment, fetch, serving
from tests.manual import commands


def vote_for(system, url, experiment):
    """The page cannot tell which side a system is on, so this looks behind the curtain."""
    trials, _ = match_trials(experiment.pairing(("old", "new")).pairs)
    turns = schedule(trials, 0, "script")
    listed = json.loads(fetch(f"{url}api/trials?listener=script")[0])
    for trial, turn in zip(listed, turns, strict=True):
        answer = "first" if turn.sides[0].system == system else "second"
        fetch(f"{url}api/votes?listener=script", {"trial": trial["id"], "answer": answer})


@pytest.mark.live
def test_the_protocol_finds_the_planted_difference_and_no_other(tmp_path):
    printed = []
    for arguments in commands("experiments.md"):
        if arguments[0] == "listen" and "--summary" not in arguments:
            with serving(*arguments, cwd=tmp_path) as url:
                vote_for("new", url, Experiment(tmp_path / "trial"))
        else:
            printed.append(setwatch(*arguments, cwd=tmp_path).stdout)

    *_, batch, planted, equal, summary = printed
    assert "18 scored." in batch
    found = re.search(r"Beat error is (\S+) ms lower in new than in old", planted)
    assert float(found[1]) == pytest.approx(15, abs=1.5)
    assert found[0] in (tmp_path / "old-new.html").read_text()
    assert "No difference was found in beat error (" in equal
    assert not re.search(r" (higher|lower) in twin than", equal)
    assert "The listeners preferred new (p = 0.031" in summary
    assert re.search(r"lower beat error +6 of 6", summary)
