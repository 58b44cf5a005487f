import numpy as np
import pytest

from drivers import readers
from monitor.sources import pcm


@pytest.mark.parametrize("kind", ["<i2", "<i3", ">i2", ">i3", "<i4"])
@pytest.mark.parametrize("count", [0, 1, 31, 32, 1001])
def test_the_compiled_conversion_gives_numpys_samples(kind, count):
    data = np.random.default_rng(count).integers(0, 256, count * int(kind[-1]), np.uint8)
    assert pcm.to_floats(data, kind).tolist() == readers.to_floats(data, kind).tolist()
