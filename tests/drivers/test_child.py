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
