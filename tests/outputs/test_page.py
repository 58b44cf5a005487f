import json
import re
import signal

import pytest
from playwright.sync_api import expect

from monitor.model.events import Port, Track
from monitor.model.mix import Transition, TransitionStatus
from monitor.model.recognition import Edge, Observation, Recognised
from monitor.model.taps import Tap
from tests.browser import watched_page
from tests.daemon import Daemon, free_port
from tests.outputs.receiver import Webhook
from tests.outputs.threaded_daemon import ThreadedDaemon

pytestmark = pytest.mark.live
expect.set_options(timeout=20_000)

MARKUP = '<img src=x onerror="alert(1)">'
FAILED_CONNECTION = re.compile("WebSocket|ERR_CONNECTION|ERR_EMPTY|status of 401")
PHONE = {"viewport": {"width": 360, "height": 740}}


def says(page, id, text):
    expect(page.locator(f"#{id}")).to_contain_text(text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def forget_failed_connections(page):
    page.problems[:] = [each for each in page.problems if not FAILED_CONNECTION.search(each)]


def transition(title):
    return Transition(
        t=0,
        id=1,
        start_s=0,
        duration_s=15,
        beat_error_ms=31.2,
        status=TransitionStatus.MEASURED,
        outgoing=Tap.DECK1,
        incoming=Tap.DECK2,
        title_to=title,
    )


def test_the_page_follows_the_daemon_and_knows_when_it_is_frozen_or_gone(page, tmp_path):
    with Daemon(tmp_path, command=["demo"]) as daemon:
        page.goto(daemon.url)
        says(page, "owner", "AI")
        expect(page.locator("#meters .peak").first).to_have_text(re.compile(r"\u2212\d+\.\d"))
        daemon.process.send_signal(signal.SIGSTOP)
        says(page, "status", "Monitor lost")
        assert set(page.locator(".peak, .figure, #owner").all_inner_texts()) == {"?"}
        expect(page.locator("footer button:enabled")).to_have_count(0)
        daemon.process.send_signal(signal.SIGCONT)
        says(page, "owner", "AI")
    says(page, "status", "Monitor lost")
    with ThreadedDaemon(http=daemon.config["http"]):
        says(page, "owner", "NOBODY")
        page.goto("about:blank")
    forget_failed_connections(page)


def test_each_button_does_what_it_says_and_a_late_page_catches_up(page):
    ownership = {"initial": "ai", "self_reported": True}
    with (
        Webhook() as hook,
        ThreadedDaemon(ownership=ownership, notify={"urls": [hook.url]}) as running,
    ):
        page.goto(running.url)
        press(page, "Take over")
        says(page, "owner", "HUMAN")
        says(page, "takeover-count", "1")
        press(page, "Hand back")
        says(page, "owner", "AI")

        press(page, "Mute")
        press(page, "5 min")
        says(page, "chips", "Muted for")
        running.gain = 0
        says(page, "status-title", "Silence")
        assert hook.attempts == 0
        press(page, "Unmute")
        # The page's requests pass our route only while Playwright is being called.
        expect(page.locator("#mute")).to_have_text("Mute")
        hook.wait_for("Silence on master")
        press(page, "Acknowledge")
        says(page, "status", "acknowledged")

        running.state_facts(transition("Last one"))
        running.roll_over()
        messages = []
        page.on("websocket", lambda link: link.on("framereceived", lambda m: messages.append(m)))
        page.reload()
        says(page, "status", "acknowledged")
        says(page, "entries", "! 31 ms")
        for listed in "Silence", "Takeover":
            expect(page.locator("#entries b", has_text=listed)).to_have_count(1)
        history, frame = map(json.loads, messages[:2])
        seconds = history["history"]["seconds"] + frame["seconds"]
        assert seconds[0][0] == 0 and any("Silence" in second for second in seconds)

        press(page, "Planned silence")
        press(page, "1 min")
        says(page, "status-title", "Planned silence")
        says(page, "chips", "Planned silence: ")
        press(page, "End planned silence")
        expect(page.locator("#status-title")).to_have_text("Silence")
        expect(page.locator("#acknowledge")).to_be_enabled()
        page.goto("about:blank")


def test_on_a_phone_unknown_is_not_zero_and_names_stay_text(browser):
    port, token = free_port(), "a-token-for-the-phone"
    with (
        ThreadedDaemon(
            gain=None,
            http={"listen": f"0.0.0.0:{port}", "token": token},
            midi=[{"port": MARKUP, "role": "human"}],
            notify={"name": MARKUP * 5},
        ) as running,
        watched_page(browser, **PHONE) as phone,
    ):
        phone.goto(f"http://127.0.0.1:{port}/?token={token}")
        assert token not in phone.url
        says(phone, "status-title", "Audio lost")
        says(phone, "meters", "no audio")
        says(phone, "takeovers", "Not watched")
        says(phone, "takeover-count", "?")

        running.outputs.inbox.put(Port(MARKUP, connected=True))
        running.state_facts(transition(MARKUP * 20))
        says(phone, "takeover-count", "0")
        says(phone, "takeover-note", "Mouse and keys not watched")
        for id in "name", "chips", "entries":
            says(phone, id, MARKUP)
        assert phone.locator("img").count() == 0
        assert phone.evaluate("document.documentElement.scrollWidth") == 360

        running.stuck = True
        says(phone, "status", "Monitor lost")
        assert phone.request.get(f"http://127.0.0.1:{port}/api/state").ok
        forget_failed_connections(phone)


def test_a_page_whose_token_has_changed_says_so_and_takes_the_new_one(page):
    http = {"listen": f"127.0.0.1:{free_port()}"}
    with ThreadedDaemon(http=http | {"token": "the-token-of-last-year"}):
        page.goto(f"http://{http['listen']}/?token=the-token-of-last-year")
        says(page, "status-title", "All clear")
    with ThreadedDaemon(http=http | {"token": "the-token-of-this-year"}):
        says(page, "status-title", "Token changed")
        page.reload()
        page.get_by_label("Token").fill("the-token-of-this-year")
        press(page, "Open the booth page")
        says(page, "status-title", "All clear")
        page.goto("about:blank")
    forget_failed_connections(page)


def test_the_page_names_the_track_that_is_recognised_in_the_master(page):
    track = Track(Tap.DECK1, title="Opener")
    play = Observation(play=1, tap=Tap.MASTER, track=track, start=Edge(0, 0))

    class Recognising(ThreadedDaemon):
        def poll(self):
            return [Recognised(t=self._t, heard_s=self._t, plays=(play,)), *super().poll()]

    with Recognising() as running:
        page.goto(running.url)
        says(page, "meters", "Opener")
        page.goto("about:blank")


def test_the_page_gives_reasons_and_is_red_only_for_what_is_severe(page):
    page.set_viewport_size({"width": 740, "height": 360})
    ownership = {"initial": "ai", "heartbeat_s": 0.5}
    with ThreadedDaemon(ownership=ownership, midi=[{"port": "hands", "role": "human"}]) as running:
        page.goto(running.url)
        says(page, "owner", "AI")
        running.overload_briefly()
        says(page, "status-facts", "minor")
        expect(page.locator("#status")).to_have_attribute("data-level", "notice")
        for owner in "human", "ai":
            running.post({"type": "owner", "owner": owner})
        says(page, "takeover-note", "leaves out 1")
        running.post({"type": "heartbeat"})
        says(page, "status-title", "AI lost")
        running.reload(ownership=ownership | {"heartbeat_s": 600})
        running.post({"type": "heartbeat"})
        says(page, "status-title", "Nobody in control")
        for id in "owner", "status-title":
            expect(page.locator(f"#{id}")).to_be_in_viewport(ratio=1)
        page.goto("about:blank")
