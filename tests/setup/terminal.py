"""Runs the real command on a pseudo-terminal, and answers it as a user would."""

import os
import pty
import select
import subprocess
from contextlib import suppress

from tests.daemon import SETWATCH
from tests.rig import wait_until


class Terminal:
    def __init__(self, folder, *arguments, env=None):
        self._fd, theirs = pty.openpty()
        self.process = subprocess.Popen(
            [SETWATCH, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"TERM": "xterm", "COLUMNS": "100"} | (env or {}),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._screen, self._seen = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)
        print(self.screen[-3000:])

    @property
    def screen(self):
        with suppress(OSError):  # the other end has closed
            while select.select([self._fd], [], [], 0)[0] and (more := os.read(self._fd, 65536)):
                self._screen += more
        return self._screen.decode(errors="replace")

    def expect(self, text):
        """Waits for the text, after whatever was expected last."""
        wait_until(lambda: text in self.screen[self._seen :], repr(text), seconds=40)
        self._seen = self.screen.index(text, self._seen) + len(text)

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def answer(self, question, answer=""):
        self.expect(question)
        self.type(answer + "\n")

    def ends(self):
        wait_until(lambda: self.screen and self.process.poll() is not None, "the command to end")
        assert "Traceback" not in self.screen
        return self.process.returncode
