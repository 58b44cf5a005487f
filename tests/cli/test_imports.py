import subprocess
import sys

SCRIPT = """
import sys
import monitor.runtime.daemon
assert not {"scipy.linalg", "scipy.special"} & sys.modules.keys()
"""


FIRST_USE = """
import sys
import threading
from monitor.meter import jit
from monitor.model.inputs import Start
from monitor.runtime.kernels import warm_up
from monitor.runtime.loop import Loop
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from monitor.store.format import Mode, Origin
from monitor.store.writer import BackgroundWriter

def refuse(*what):
    if threading.current_thread() is threading.main_thread():
        print("first used in the loop:", *what)

simulated = SimulatedSet(Scenario())
warm_up(simulated.config)
assert "av" not in sys.modules  # the thread that writes float clips loads it
writer = BackgroundWriter(simulated.config, 48_000, Origin(Mode.DEMO))
jit._Cache.load_overload = lambda cache, *_: refuse(cache)
sys.addaudithook(lambda event, about: event == "import" and refuse(about[0]))
loop = Loop(None)
with loop.running(writer):
    loop.apply(Start())
    for second in range(90):
        loop.feed(simulated.render(second * 48_000, 48_000))
        loop.engine.snapshot()
writer.join(float(2**31))
print(sorted({path.suffix for path in writer.folder.glob("clips/*")}))
"""


def test_after_the_warm_up_the_loop_loads_no_module_and_no_kernel():
    said = subprocess.check_output([sys.executable, "-c", FIRST_USE], text=True)
    assert "first used" not in said
    assert "['.flac', '.wv']" in said


def test_the_daemon_starts_without_scipy():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
