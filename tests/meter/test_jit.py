import subprocess
import sys
from pathlib import Path

import monitor

KERNEL = """
import numpy as np
from monitor.meter.jit import compiled
from parts.derived import DOUBLE

@compiled()
def value():
    return np.full(3, DOUBLE).max()
"""
SHOW = """
import sys
from parts.kernel import value
print(value(), sum(value.stats.cache_hits.values()))
assert bool(value.stats.cache_hits) != ("numba.np.arraymath" in sys.modules), "loaded the compiler"
"""


def test_a_cached_kernel_is_compiled_again_when_a_constant_two_files_away_changes(tmp_path):
    parts = tmp_path / "parts"
    parts.mkdir()
    (parts / "kernel.py").write_text(KERNEL)
    (parts / "derived.py").write_text("from parts import base\nDOUBLE = 2 * base.ONE")

    def value_and_hits(one):
        (parts / "base.py").write_text(f"ONE = {one}")
        return subprocess.check_output([sys.executable, "-B", "-c", SHOW], cwd=tmp_path).split()

    assert [value_and_hits(one) for one in (1, 1, 2)] == [[b"2", b"0"], [b"2", b"1"], [b"4", b"0"]]


def test_no_kernel_is_cached_by_any_other_means():
    sources = Path(monitor.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text()] == []
