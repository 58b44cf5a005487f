"""The manual's ALSA and PipeWire recipes and both units, on a real kernel and a real systemd.

The emulator is slow, so these test what happens, and never how soon.
"""

import json

import pytest

from tests.system.conftest import recipe

pytestmark = pytest.mark.timeout(3600, func_only=False)

# `yes` prints the bytes 79 0a, which as 16-bit or 32-bit samples are a level of -21.7 dBFS.
HEARD = "(.taps.master.peak_dbfs // 0 | . > -21.8 and . < -21.7)"
LOST = 'any(.alerts[]; .kind == "audio_lost")'
CONTROLLER = '\n[[midi]]\nport = "Club Mixer"\nrole = "human"\n'
_, USER_UNIT, SYSTEM_UNIT = recipe("operating.md", "Under systemd")


def aplay(sample_format, rate, channels=2, options=""):
    settings = f"-f {sample_format} -r {rate} -c {channels} {options}"
    return f"yes | aplay -q -t raw -B 2000000 -D hw:Loopback,0 {settings}"


def play(vm, command):
    stop_playing(vm)
    vm.run(f"systemd-run --user --collect --unit player sh -c '{command}'")


def stop_playing(vm):
    vm.run("systemctl --user stop player || true")


def heard_at(vm, rate):
    return vm.state(f"{HEARD} and .sample_rate == {rate} and ({LOST} | not)")


def waiting(vm):
    """Returns when the driver has found the loopback, and has no audio from it."""
    held = "sudo ls -l /proc/$(pgrep -f 'drivers[.]capture')/fd"
    vm.run(f"until {held} | grep controlC; do sleep 5; done")
    vm.state(LOST)


def player_format(vm):
    lines = vm.run("cat /proc/asound/Loopback/pcm0p/sub0/hw_params").splitlines()
    settings = dict(line.split(": ") for line in lines)
    return settings["format"], int(settings["rate"].split()[0]), int(settings["channels"])


def devices(vm):
    return json.loads(vm.run("setwatch devices --json 2> /dev/null"))


class UnitTests:
    """What holds under either unit. `systemctl` and `config` come from the subclass."""

    @classmethod
    def unit(cls, vm, verb):
        return vm.run(cls.systemctl.format(verb)).strip()

    def test_a_reload_fails_if_the_config_is_refused(self, vm):
        vm.run(rf"sudo sed -i '/^\[silence/a hold_s = soon' {self.config}")
        with pytest.raises(AssertionError, match=r"Job for setwatch.* failed"):
            self.unit(vm, "reload")
        assert "was refused" in self.unit(vm, "show -P StatusText")
        vm.run(f"sudo sed -i s/soon/9/ {self.config}")
        self.unit(vm, "reload")
        assert self.unit(vm, "show -P StatusText") == ""
        assert self.unit(vm, "show -P NRestarts") == "0"

    @pytest.mark.parametrize("signal", ["KILL", "STOP"], ids=["crash", "watchdog"])
    def test_it_is_started_again_and_hears_the_player(self, vm, signal):
        run = vm.state(HEARD)["run_id"]
        self.unit(vm, f"kill --kill-whom main -s {signal}")
        vm.state(f'.run_id != "{run}" and {HEARD}')


class TestAlsaUnderTheSystemUnit(UnitTests):
    systemctl = "sudo systemctl {} setwatch@main"
    config = "/etc/setwatch/main.toml"

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def booth(cls, vm):
        """setwatch starts first, as it does at boot."""
        vm.run(recipe("wiring.md", "Plain ALSA")[0])
        vm.run(f"echo '{CONTROLLER}' >> setwatch.toml")
        vm.run(r"""sed -i '/^\[ownership/a initial = "ai"' setwatch.toml""")
        vm.run(SYSTEM_UNIT)
        waiting(vm)
        play(vm, aplay("S16_LE", 48_000))
        heard_at(vm, 48_000)
        yield
        stop_playing(vm)
        cls.unit(vm, "disable --now")

    def test_the_player_gets_its_own_format_each_time(self, vm):
        assert player_format(vm) == ("S16_LE", 48_000, 2)
        play(vm, f"{aplay('S16_LE', 48_000, options='-d 10')}; {aplay('S32_LE', 44_100, 6)}")
        heard_at(vm, 44_100)
        assert player_format(vm) == ("S32_LE", 44_100, 6)
        stop_playing(vm)
        vm.state(LOST)
        assert set(vm.run("cat /proc/asound/Loopback/pcm*/sub*/hw_params").split()) == {"closed"}
        play(vm, aplay("S16_LE", 22_050))
        heard_at(vm, 22_050)

    def test_a_busy_device_and_a_missing_card_are_waited_for(self, vm):
        play(vm, aplay("S16_LE", 22_050))
        heard_at(vm, 22_050)
        self.unit(vm, "stop")
        record = "arecord -q -D hw:Loopback,1 -f S16_LE -r 22050 -c 2 /dev/null"
        vm.run(f"systemd-run --user --collect --unit recorder {record}")
        self.unit(vm, "start")
        waiting(vm)
        vm.run("systemctl --user stop recorder")
        heard_at(vm, 22_050)
        driver = "echo snd_aloop.0 | sudo tee /sys/bus/platform/drivers/snd_aloop"
        vm.run(f"{driver}/unbind")
        vm.state(LOST)
        vm.run(f"{driver}/bind; sudo udevadm settle")
        play(vm, aplay("S16_LE", 22_050))
        heard_at(vm, 22_050)

    def test_a_takeover_comes_over_usb(self, vm):
        vm.run("sudo usb-controller plug")
        vm.state(".control.watched")
        # The player's DC is silence, and a minute of that loses the AI its ownership.
        vm.run("""curl -sS 127.0.0.1:9470/api/events -d '{"type": "owner", "owner": "ai"}'""")
        vm.state('.owner == "ai"')
        vm.run('for v in 10 20 30 40 50 60; do amidi -p hw:fmidi -S "B0 13 $v"; done')
        vm.state(".takeovers > 0")
        vm.run("sudo usb-controller unplug")
        vm.state('any(.alerts[]; .kind == "midi_lost")')

    def test_a_user_outside_the_audio_group_is_told(self, vm):
        said = vm.run("sudo -u nobody /opt/setwatch/bin/setwatch devices")
        assert "may not open the ALSA sequencer" in said
        assert "may not open the sound cards" in said
        assert "No MIDI ports" not in said


class TestPipeWireUnderTheUserUnit(UnitTests):
    systemctl = "systemctl --user {} setwatch"
    config = "~/.config/setwatch/booth.toml"
    player = "yes | pw-play --raw --latency 1s --format s16 --rate 48000 --target booth {} -"

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def booth(cls, vm):
        vm.run("systemctl --user start pipewire wireplumber")
        # The machine has no network, and has the package already.
        vm.run("\n".join(recipe("wiring.md", "PipeWire")))
        vm.run(USER_UNIT)
        cls.play(vm)
        heard_at(vm, 48_000)
        yield
        stop_playing(vm)
        cls.unit(vm, "disable --now")

    @classmethod
    def play(cls, vm):
        named = '-P "{ node.description = \\"Radio (AI) [1]\\" }"'
        play(vm, cls.player.format(f"--channel-map AUX0,AUX1 {named}"))

    def test_programs_and_sinks_are_found_with_no_prefix(self, vm):
        found = devices(vm)
        inputs = {device["name"]: device for device in found["audio"]}
        assert inputs["booth"]["ports"][0] == "monitor_AUX0"
        assert inputs["pw-play/Radio (AI) [1]"]["input_channels"] == 2
        assert any("microphone" in note for note in found["notes"])
        assert [port["api"] for port in found["midi"] if "Through" in port["name"]] == ["ALSA"]

    def test_the_audio_returns_after_pipewire_does(self, vm):
        vm.run("systemctl --user stop pipewire.socket pipewire")
        vm.state(LOST)
        vm.run("systemctl --user start pipewire.socket pipewire wireplumber; sleep 10")
        self.play(vm)
        heard_at(vm, 48_000)
