"""Follows docs/building.md word for word, with real ffmpeg and real music."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from tests.daemon import SETWATCH, setwatch
from tests.experiment.experiments import fetch, serving
from tests.manual import code_blocks, commands
from tests.needs import program, shared

TRACKS = ("Adventure", "Dishy", "Electricity", "Frogmusic", "Party", "Watching", "Herbs")


@pytest.mark.live
def test_a_beatmatched_mix_beats_a_crossfade_from_the_masters_alone(tmp_path):
    program("ffmpeg")
    (tmp_path / "music").mkdir()
    for name in TRACKS:
        [track] = shared("dance").glob(f"*_{name}.ogg")
        opening, rate = soundfile.read(track, frames=75 * 44_100, dtype="float32")
        soundfile.write(tmp_path / "music" / f"{name}.wav", opening, rate)
    (tmp_path / "manifest.toml").write_text(*code_blocks("building.md", "ini"))
    path = {"PATH": f"{Path(SETWATCH).parent}{os.pathsep}{os.environ['PATH']}"}
    _, scored = (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | path)
        for code in code_blocks("building.md", "python")
    )
    assert float(scored) < 20

    printed = []
    for arguments in commands("building.md"):
        if arguments[0] == "listen":
            with serving(*arguments, cwd=tmp_path) as url:
                trials = json.loads(fetch(f"{url}api/trials?listener=script")[0])
                excerpt, _ = fetch(f"{url}audio/{trials[0]['id']}/1.flac?listener=script")
        else:
            printed.append(setwatch(*arguments, cwd=tmp_path))

    first, _, _, compared, *gates = printed
    assert re.search(r"Listen to these first.*\n.*\w+ > \w+.*(ms|bars)", first.stdout)
    assert (tmp_path / "mix.cue").read_text().count("TRACK") == 2
    assert re.search(r"Beat error is \d\d+\.\d ms lower in matched", compared.stdout)
    assert all(line.startswith("passed") for gate in gates for line in gate.stderr.splitlines())
    assert (len(trials), excerpt[:4]) == (6, b"fLaC")
