import os
import shutil

import pytest

from tests.experiment.experiments import SEEDS, Experiment


@pytest.fixture(scope="session")
def scored_once(tmp_path_factory):
    experiment = Experiment(tmp_path_factory.mktemp("experiment"))
    for seed in SEEDS:
        experiment.score("veteran", seed, beat_error_ms=19)
        experiment.score("rookie", seed)
    return experiment


@pytest.fixture
def experiment(scored_once, tmp_path):
    """Six pairs: `veteran` is 15 ms further off the beat than `rookie`."""
    shutil.copytree(scored_once.runs, tmp_path / "runs", copy_function=os.link)
    return Experiment(tmp_path)
