import subprocess
import sys

SCRIPT = """
import sys
from monitor.cli.options import skip_optional_imports
skip_optional_imports()
import monitor.runtime.daemon, numba.np.arraymath
assert not {"scipy.linalg", "scipy.special"} & sys.modules.keys()
import scipy.linalg, scipy.fft
"""


def test_the_daemon_starts_without_scipy_and_can_still_load_it():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
