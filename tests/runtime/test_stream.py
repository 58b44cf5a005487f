import shutil
import threading
import time
from contextlib import ExitStack, suppress

import pytest

from monitor.model.config import AudioConfig
from tests.daemon import Daemon, result_of, setwatch
from tests.media import encode, music
from tests.needs import ROOT
from tests.radio import PASSWORD, Files, serve


@pytest.mark.live
def test_a_stream_is_heard_lost_and_heard_again_and_its_password_is_kept_nowhere(tmp_path):
    data = encode(tmp_path / "a.ogg", music(3), title="First").read_bytes()
    watching = threading.Event()

    class Station(Files):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] else 401)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(data)
                while not watching.wait(3):
                    self.wfile.write(data)

    with ExitStack() as stack:
        url = serve(stack, Station).replace("//", f"//dj:{PASSWORD}@") + f"/live?key={PASSWORD}"
        config = {"storage": {"record": True, "max_total_gb": 1e-9}}
        old = shutil.copytree(ROOT / "tests/store/formats/1", tmp_path / "booth/runs/old")
        daemon = stack.enter_context(Daemon(tmp_path / "booth", config, ("run", "--url", url)))
        daemon.wait_for("state", lambda state: state["taps"]["master"]["peak_dbfs"] is not None)
        daemon.wait_for("state", lambda state: state["mix"]["stream_title"] == "First")
        watching.set()
        since = time.monotonic()
        daemon.wait_for("alert", lambda alert: alert["end_s"], after=since, kind="audio_lost")
        daemon.stop()
    assert not old.exists() and daemon.runs(), "the daemon prunes all but its own run"
    result = daemon.report()
    assert {alert["kind"] for alert in result["alerts"]} == {"audio_lost"}
    assert result["alerts"][-1]["detail"].endswith("ended")
    assert [(play["title"], play["path"]) for play in result["tracklist"]] == [("First", None)]
    daemon.configure({"audio": {"device": "what --url took the place of"}})
    again = result_of("replay", daemon.runs()[-1], "-c", daemon.config_file)
    assert all(again[key] == result[key] for key in ("alerts", "taps", "tracklist"))
    for path in filter(lambda path: path.is_file(), daemon.folder.rglob("*")):
        assert PASSWORD.encode() not in path.read_bytes(), path


@pytest.mark.parametrize(
    "url",
    ["file:///etc/hosts", "host/live", "http://", "http://dj:a/b@host/", "http://dj:12/b@host/"],
)
def test_what_is_no_streams_address_is_refused(url):
    with pytest.raises(ValueError, match="must be like"):
        AudioConfig(url=url)


def test_a_refused_address_is_not_quoted(tmp_path):
    url = f"icy://dj:{PASSWORD}@127.0.0.1/live"
    (config := tmp_path / "booth.toml").write_text(f'[audio]\nurl = "{url}"')
    for arguments in ("--url", url), ("-c", config):
        said = setwatch("run", *arguments, status=2).stderr
        assert "must be like" in said and PASSWORD not in said
