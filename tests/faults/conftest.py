import pytest

from tests.faults.host import Disk
from tests.rig import Rig


@pytest.fixture
def rig():
    with Rig() as rig:
        yield rig


@pytest.fixture
def disk(tmp_path):
    with Disk(tmp_path) as disk:
        yield disk
