import zipfile

from hatchling.build import build_wheel

from tests.needs import ROOT


def test_the_wheel_holds_the_pages_and_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("HATCH_BUILD_NO_HOOKS", "true")  # .ci/run checks the compiled kernels
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        held = {name.rpartition("share/setwatch/")[2] for name in wheel.namelist()}
    wanted = {
        path.relative_to(ROOT).as_posix()
        for folder in ("monitor", "drivers", "configs")
        for path in (ROOT / folder).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {"monitor/outputs/web/page/index.html", "configs/mixxx/setwatch.js"} <= wanted
    assert wanted - held == set()
