"""A Debian 13 virtual machine with setwatch installed as the manual says.

It is built once, in SETWATCH_VM or the user's cache folder, and each session boots a fresh copy.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import platformdirs
import pytest

from tests import needs

FOLDER = Path(os.environ.get("SETWATCH_VM") or platformdirs.user_cache_path("setwatch-vm"))
CHECKOUT = "/opt/checkout"
# The emulator is far too slow to compile the kernels, so the host does it for any processor.
ANY_PROCESSOR = "NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES="
PREPARE = f"""
echo 'APT::Get::Assume-Yes "true";' > /etc/apt/apt.conf.d/yes
apt-get update -qq && apt-get install -qq jq
id dj || useradd --create-home --groups audio dj
echo 'dj ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/dj
for manager in system user; do
    mkdir -p /etc/systemd/$manager.conf.d
    printf '[Manager]\\nDefaultEnvironment={ANY_PROCESSOR}' > /etc/systemd/$manager.conf.d/vm.conf
done
"""
AS_DJ = (
    f"runuser -u dj -- env XDG_RUNTIME_DIR=/run/user/$(id -u dj) {ANY_PROCESSOR} "
    "PATH=/opt/setwatch/bin:/usr/local/bin:/usr/bin"
)


def recipe(page, heading):
    """The shell blocks under a heading of the manual."""
    text = (needs.ROOT / "docs" / page).read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^##|\Z)", text, re.MULTILINE | re.DOTALL)[1]
    return re.findall(r"^```sh\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


class Machine:
    def __init__(self):
        self._tool = needs.shared("rig/linux-vm")

    def tool(self, verb, *arguments, script=None):
        done = subprocess.run(
            [self._tool, verb, FOLDER, *arguments], input=script, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{script or verb}\n{done.stdout}{done.stderr}"
        return done.stdout

    def install(self):
        """At the host's speed, and with its network."""
        if not (FOLDER / "root/share").exists():
            self.tool("build")
        checkout = FOLDER / "root" / CHECKOUT.lstrip("/")
        shutil.rmtree(checkout, ignore_errors=True)
        shutil.copytree(needs.ROOT, checkout, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        [midi] = recipe("wiring.md", "MIDI on Python 3.13 and later")
        steps = [
            f'set -e; cd {CHECKOUT}; sudo() {{ "$@"; }}',
            "unset ${!PIP_*} ${!SSL_*} ${!REQUESTS_*}  # They name the host's files.",
            "export PIP_CERT=/etc/ssl/certs/ca-certificates.crt DEBIAN_FRONTEND=noninteractive",
            f"export {ANY_PROCESSOR}",
            PREPARE,
            recipe("operating.md", "Under systemd")[0],
            ". /opt/setwatch/bin/activate",
            f"python -c 'import rtmidi' || {{ {midi} }}",
            f"chown -R dj: {CHECKOUT}",
        ]
        self.tool("chroot", "bash", "-c", "\n".join(steps))

    def run(self, script, seconds=900):
        """As the user `dj`, in the checkout. Any command that fails ends it, and the test."""
        script = shlex.quote(f"cd {CHECKOUT}\n{script}")
        return self.tool("run", str(seconds), script=f"{AS_DJ} bash -ec {script}")

    def state(self, condition, seconds=780):
        """The daemon's first state for which a jq expression is true."""
        look = f"curl -s 127.0.0.1:9470/api/state | jq -ce {shlex.quote(f'select({condition})')}"
        wait = f"until {look}; do [ $SECONDS -lt {seconds} ] || {{ {LOG}; false; }}; sleep 3; done"
        return json.loads(self.run(wait))


LOG = "curl -s 127.0.0.1:9470/api/state; sudo journalctl -n 30 -t setwatch -t setwatch-main"


@pytest.fixture(scope="session")
def vm():
    needs.program("qemu-system-x86_64")
    needs.program("mmdebstrap")
    machine = Machine()
    machine.install()
    machine.tool("boot")
    machine.tool("run", script="loginctl enable-linger dj; systemctl start user@$(id -u dj)")
    yield machine
    machine.tool("stop")
