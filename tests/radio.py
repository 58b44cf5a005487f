"""A radio station on loopback: real Icecast, real Liquidsoap, and a web server for its HLS."""

import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from hashlib import md5
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests

from tests.media import RATE, encode, music

PASSWORD = "s3cret-word"
TRACK_S, SILENT_S = 12, 8
TITLES = {"Ambre - Été's end", "Noor - Second"}
MOUNTS = {
    "mp3": "%mp3(bitrate=128)",
    "ogg": "%vorbis(quality=0.4)",
    "opus": "%opus(bitrate=96)",
    "flac": "%ogg(%flac)",
    "aac": '%ffmpeg(format="adts", %audio(codec="aac", b="96k", aac_coder="fast"))',
}
ICECAST = """<icecast>
  <limits><sources>10</sources></limits>
  <authentication>
    <source-password>source</source-password>
    <admin-user>admin</admin-user><admin-password>admin</admin-password>
  </authentication>
  <listen-socket><port>{port}</port><bind-address>127.0.0.1</bind-address></listen-socket>
  <hostname>127.0.0.1</hostname>
  <mount><mount-name>/mp3</mount-name><charset>UTF-8</charset>
    <authentication type="htpasswd"><option name="filename" value="{folder}/users"/>
      <option name="allow_duplicate_users" value="1"/></authentication></mount>
  <paths><logdir>{folder}</logdir><webroot>{folder}</webroot><adminroot>{folder}</adminroot></paths>
  <logging><errorlog>-</errorlog><accesslog>-</accesslog></logging>
  <security><changeowner><user>nobody</user><group>nogroup</group></changeowner></security>
</icecast>"""
LIQUIDSOAP = """
settings.init.allow_root.set(true)
radio = mksafe(playlist(mode="normal", "{folder}/tracks.m3u"))
"""
HLS = """output.file.hls(playlist="live.m3u8", segment_duration=4., segments=5, "{folder}/hls",
  [("aac", %ffmpeg(format="mpegts", %audio(codec="aac", b="96k", aac_coder="fast")))], radio)
"""
OUTPUT = """output.icecast({encoder}, host="127.0.0.1", port={port}, password="source",
  mount="{mount}", encoding="UTF-8", format="{mime}", radio)
"""
MIME = {"mp3": "audio/mpeg", "aac": "audio/aac"}


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def serve(stack, handler):
    """The address of a new server, which lasts as long as the stack."""
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


class Radio(ExitStack):
    """Plays two tracks in turn. The second has SILENT_S of digital silence in its middle."""

    def __init__(self, formats):
        super().__init__()
        self.folder = folder = Path(self.enter_context(TemporaryDirectory()))
        folder.chmod(0o755)  # started as root, Icecast becomes nobody
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        (folder / "hls").mkdir()
        (folder / "users").write_text(f"dj:{md5(PASSWORD.encode()).hexdigest()}\n")
        half = music(TRACK_S / 2, seed=1)
        quiet = np.concatenate([half, np.zeros((SILENT_S * RATE, 2), np.float32), half])
        for name, title, audio in zip("ab", sorted(TITLES), [music(TRACK_S), quiet], strict=True):
            artist, title = title.split(" - ")
            encode(folder / f"{name}.flac", audio, artist=artist, title=title)
        (folder / "tracks.m3u").write_text(f"{folder}/a.flac\n{folder}/b.flac\n")
        (folder / "icecast.xml").write_text(ICECAST.format(port=self.port, folder=folder))
        script = LIQUIDSOAP.format(folder=folder)
        script += HLS.format(folder=folder) if "hls" in formats else ""
        for mount in MOUNTS.keys() & set(formats):
            encoder = MOUNTS[mount]
            mime = MIME.get(mount, "application/ogg")
            script += OUTPUT.format(encoder=encoder, port=self.port, mount=mount, mime=mime)
        (folder / "radio.liq").write_text(script)
        hls = serve(self, partial(Files, directory=folder / "hls"))
        self.urls = {mount: f"http://127.0.0.1:{self.port}/{mount}" for mount in MOUNTS}
        self.urls["mp3"] = f"http://dj:{PASSWORD}@127.0.0.1:{self.port}/mp3"
        self.urls["hls"] = f"{hls}/live.m3u8"
        self.urls = {name: self.urls[name] for name in formats}

    def start(self):
        self.start_icecast()
        self.liquidsoap = self._run("liquidsoap", self.folder / "radio.liq")
        deadline = time.monotonic() + 170
        while not all(map(self._is_on_air, self.urls)):
            assert self.liquidsoap.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)

    def start_icecast(self):
        self.icecast = self._run("icecast2", "-c", self.folder / "icecast.xml")

    def _is_on_air(self, name):
        if name == "hls":
            return len(list(self.folder.glob("hls/*.ts"))) >= 4
        with suppress(OSError), requests.get(self.urls[name], stream=True, timeout=5) as answer:
            return answer.ok
        return False

    def _run(self, *command):
        log = self.enter_context((self.folder / f"{command[0]}.log").open("a"))
        process = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(process.kill)
        return process
