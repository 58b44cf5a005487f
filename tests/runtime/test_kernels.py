import os
import subprocess
import sys

LOAD = """
import sys, threading
from numba.core import event
from monitor.model.config import Config, DeckTap, FaderPoint, MasterTap, Taps
from monitor.meter.kernel import advance
from monitor.runtime.kernels import load_kernels

stop = threading.Event()
if "stop" in sys.argv:
    stop.set()
taps = Taps(MasterTap((1, 2)), DeckTap((3, 4), FaderPoint.PRE), DeckTap((5, 6), FaderPoint.POST))
with event.install_recorder("numba:run_pass") as passes:
    load_kernels(Config(taps=taps), stop)
print(len(advance.signatures), len(passes.buffer))
"""


def load(cache, *arguments):
    """How many versions of the meter are loaded, and how many compiler passes ran."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", LOAD, *arguments]
    return tuple(map(int, subprocess.check_output(command, env=env).split()))


def test_a_first_start_compiles_nothing_in_the_process_that_stays(tmp_path):
    assert load(tmp_path) == (1, 0)


def test_a_stop_does_not_wait_for_the_compiler(tmp_path):
    assert load(tmp_path, "stop") == (0, 0)
    assert not list(tmp_path.rglob("*.nbc"))
