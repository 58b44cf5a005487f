"""A child that fails says why."""

import pytest

from drivers.child import DriverError, Message, ask


class Answer(Message, frozen=True):
    pass


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import no_such_library", "exit code 1 .*No module named 'no_such_library'"),
        (
            "os.write(2, b'noise\\n' * 5000 + b'\\x1b\\xff pa_alsa.c: Assertion failed\\n')\n"
            "os.abort()",
            'signal "Abort.*" \\(noise . pa_alsa.c: Assertion failed\\)',
        ),
        ("serve(lambda parent, request: 1 / 0, None)", "ZeroDivisionError at broken.py:3"),
    ],
)
def test_the_reason_names_the_cause(tmp_path, monkeypatch, code, expected):
    (tmp_path / "broken.py").write_text(f"import os\nfrom drivers.child import serve\n{code}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONFAULTHANDLER", "1")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DriverError, match=expected):
        ask("broken", Answer, "devices")


LATE = """
import time
from drivers.child import Message, serve

class Answer(Message, frozen=True):
    pass

def work(parent, _):
    with parent.allow(0.5):
        until = time.monotonic() + 1
        while time.monotonic() < until:
            {}
        parent.send(Answer())

serve(work, None)
"""


@pytest.mark.live
def test_a_child_that_is_late_is_waited_for_only_while_it_works(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "slow.py").write_text(LATE.format("pass"))
    assert ask("slow", Answer, "devices") == Answer()
    (tmp_path / "hung.py").write_text(LATE.format("time.sleep(10)"))
    with pytest.raises(DriverError, match="stopped answering"):
        ask("hung", Answer, "devices")
