import os
import shutil

import pytest

from tests.experiment.lab import SEEDS, Lab


@pytest.fixture(scope="session")
def scored_once(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("experiment"))
    for seed in SEEDS:
        lab.score("veteran", seed, beat_error_ms=19)
        lab.score("rookie", seed)
    return lab


@pytest.fixture
def lab(scored_once, tmp_path):
    """Six pairs: `veteran` is 15 ms further off the beat than `rookie`."""
    shutil.copytree(scored_once.runs, tmp_path / "runs", copy_function=os.link)
    return Lab(tmp_path)
