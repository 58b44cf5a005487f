import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numba import njit

from monitor.meter.mono import mix_down

SAMPLES = st.sampled_from([*map(np.float32, [0, 0, 1e-20, 0.1, -0.3, 1e9, np.nan, -np.inf])])


@njit
def mixed(block, columns, mono):
    return mix_down(block, columns, (1.0, -0.5), mono)


@given(
    arrays(np.float32, st.tuples(st.integers(0, 20), st.just(3)), elements=SAMPLES),
    st.sampled_from([(0, 1), (1, 2), (1, 1), (2, 2)]),
)
def test_a_block_of_any_length_is_mixed_down_without_what_is_not_audio(block, columns):
    with np.errstate(invalid="ignore"):
        wanted = block[:, columns[0]] - block[:, columns[1]] / 2
    wanted[~((abs(wanted) > 1e-6) & (abs(wanted) < 1))] = 0
    mono = np.ones(len(block) + 8, np.float32)
    assert mixed(block, columns, mono) == wanted.any()
    assert mono.tolist() == [*wanted, *[1] * 8]
