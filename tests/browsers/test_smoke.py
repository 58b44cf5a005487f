"""The booth page and the report in Firefox and WebKit, each with its clips playing.

apt-get install firefox-esr webkit2gtk-driver gstreamer1.0-plugins-good libpulse0 xvfb
micromamba create -p ./gecko -c conda-forge geckodriver pulseaudio-daemon
PATH=$PATH:$PWD/gecko/bin uv run --with "selenium<5" pytest -n 0 tests/browsers
"""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.daemon import Daemon, setwatch
from tests.needs import program
from tests.rig import wait_until

pytestmark = [pytest.mark.live, pytest.mark.timeout(600)]

TOKEN = "a-token-for-the-browsers"
PATIENCE_S = 120
GROUPS = {"severe", "takeover", "transition"}


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """The demo, once it has a clip of each kind."""
    config = {"http": {"token": TOKEN}}
    with Daemon(tmp_path_factory.mktemp("night"), config, ["demo"]) as daemon:

        def playable():
            _, body = daemon.request("/api/tonight", headers={"Authorization": f"Bearer {TOKEN}"})
            return {entry["group"] for entry in json.loads(body)["entries"] if "clip" in entry}

        wait_until(lambda: playable() >= GROUPS, "the clips", PATIENCE_S)
        setwatch("report", "-c", daemon.config_file, "--html", daemon.folder / "night.html")
        yield daemon


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """With a sound server of its own, as Firefox plays nothing without an output."""
    folder = tmp_path_factory.mktemp("pulse")
    command = [program("pulseaudio"), "-n", "--exit-idle-time=-1", "--use-pid-file=no"]
    command += ["-L", "module-null-sink"]
    command += ["-L", f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1"]
    with subprocess.Popen(command, env={"HOME": folder, "XDG_RUNTIME_DIR": folder}) as server:
        try:
            wait_until((folder / "socket").exists, "the sound server")
            yield os.environ | {"PULSE_SERVER": f"unix:{folder}/socket"}
        finally:
            server.terminate()


def firefox(_, environment):
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("--headless")
    service = webdriver.FirefoxService(program("geckodriver"), env=environment)
    return webdriver.Firefox(options, service)


def webkit(stack, environment):
    command = [program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    screen = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(screen.terminate)
    environment = environment | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
    options = webdriver.WebKitGTKOptions()
    service = webdriver.WebKitGTKService(program("WebKitWebDriver"), env=environment)
    return webdriver.WebKitGTK(options, service)


@pytest.fixture(scope="module", params=[firefox, webkit])
def browser(request, environment):
    with ExitStack() as stack:
        driver = stack.enter_context(request.param(stack, environment))
        driver.implicitly_wait(PATIENCE_S)
        yield driver


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def assert_plays(browser, audio):
    def state():
        script = "const [a] = arguments; return [a.error?.message, a.played.length && a.played]"
        script += ".map((x) => x?.end ? x.end(0) - x.start(0) : x ?? null)"
        return browser.execute_script(script, audio)

    wait_until(lambda: (now := state())[0] is not None or now[1] > 0.5, "it to play", PATIENCE_S)
    assert state()[0] is None


def assert_report_plays(browser):
    for kind in "clip", "blend":
        audio = find(browser, f"[id^={kind}-] audio")
        find(browser, "h1").click()  # a browser plays nothing until the page has been used
        browser.execute_script("arguments[0].play()", audio)
        assert_plays(browser, audio)


def test_the_booth_page_is_live_and_plays_each_kind_of_clip(browser, night):
    browser.get(f"{night.url}/?token={TOKEN}")
    find(browser, "[data-link=live] [data-owner=ai], [data-link=live] [data-owner=human]")
    for group in sorted(GROUPS):
        button = find(browser, f"#entries .{group} button")
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", button)
        button.click()
        assert button.get_attribute("data-clip") in find(browser, "#player").get_attribute("src")
        assert_plays(browser, find(browser, "#player"))

    browser.get(find(browser, "#tonight a").get_attribute("href"))
    assert_report_plays(browser)


def test_the_report_plays_from_a_file(browser, night):
    browser.get((night.folder / "night.html").as_uri())
    assert_report_plays(browser)
