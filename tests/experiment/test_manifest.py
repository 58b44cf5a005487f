import pytest

from monitor.experiment.manifest import read_manifest
from monitor.model.errors import InputError
from monitor.runtime.batch import Batch
from tests.daemon import setwatch
from tests.needs import ROOT


def test_the_example_fills_in_defaults_seeds_and_paths():
    folder = ROOT / "configs"
    manifest = read_manifest(folder / "manifest.toml")
    assert manifest.runs == folder / "runs"
    assert len(manifest.entries) == 13
    second, last = manifest.entries[7], manifest.entries[-1]
    assert second.audio == {"audio": folder / "renders/v2/peak-time-2.flac"}
    assert (second.labels["seed"], second.labels["split"]) == (2, "held-out")
    assert list(last.files) == ["master", "deck1", "deck2", "events"]
    assert (last.labels["scenario"], last.labels["seed"]) == ("warm-up", 1)


def test_a_manifest_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "manifest.toml"
    path.write_bytes(b'\xef\xbb\xbf[[Recording]]\r\nAudio = "a {b}.wav"\r\nSplit = "Tuning"\r\n')
    [entry] = read_manifest(path).entries
    assert (entry.audio["audio"].name, entry.labels) == ("a {b}.wav", {"split": "tuning"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists nothing"),
        ('[[recording]]\nsystem = "a"', "recording 1: give `audio`"),
        ('[[recording]]\naudio = "a"\nsytem = "a"', "did you mean `system`"),
        ('[[recording]]\naudio = "a"\ntaps.master = "b"', "`audio` or `taps`, not both"),
        ('[[recording]]\ntaps.deck9 = "b"', "deck9"),
        ('[[recording]]\naudio = "{seed}.wav"', "so give `seed`"),
        ('[[recording]]\naudio = "a\\u0000"', "not a usable path"),
        ('[[recording]]\naudio = "a"\nsystem = "x"\nseeds = [1, 1]', "two recordings are labelled"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_cause(tmp_path, text, message):
    path = tmp_path / "manifest.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        Batch(path)


def test_simulating_again_keeps_the_manifest_and_gives_the_same_files(tmp_path):
    manifest = tmp_path / "manifest.toml"
    manifest.write_text("# mine")
    options = ("simulate", tmp_path, "--seconds", 1, "--rate", 8000)
    setwatch(*options, "--seeds", "1,2")
    before = (tmp_path / "sets/simulated/blends-2.wav").read_bytes()
    setwatch(*options, "--seeds", "2-3")
    assert (tmp_path / "sets/simulated/blends-2.wav").read_bytes() == before
    assert manifest.read_text().startswith("# mine\n")
    assert [entry.labels["seed"] for entry in read_manifest(manifest).entries] == [1, 2, 3]
    manifest.write_text(inline := 'recording = [{audio = "mine.wav"}]')
    setwatch(*options, status=2)
    assert manifest.read_text() == inline
    assert "names a file" in setwatch(*options, "--system", "../up", status=2).stderr
