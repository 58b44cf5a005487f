import subprocess
import sys

SCRIPT = """
import sys
import monitor.runtime.daemon
assert not {"scipy.linalg", "scipy.special"} & sys.modules.keys()
"""


def test_the_daemon_starts_without_scipy():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
