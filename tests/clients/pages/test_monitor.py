import json
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import numpy as np
import pytest
import zmq.auth
from playwright.sync_api import expect

from rtbss_client import Control, Keys
from rtbss_client.access import default_endpoint
from rtbss_client.monitor import background
from rtbss_daemon.commands.demo import RECORDING
from scripted import RATE, REST, Scripted, hummers
from service.live import free_port, until

# Puts an analyser between the page and the loudspeaker.
TAP = """
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target) {
  const { context } = this;
  if (window.tap?.context !== context) window.tap = new AnalyserNode(context, { fftSize: 4096 });
  connect.call(this, window.tap);
  return connect.call(this, target);
};
window.played = () => {
  const samples = new Float32Array(4096);
  if (window.tap?.context.state === "running") tap.getFloatTimeDomainData(samples);
  return [...samples];
};
"""
# The seconds from the end of a lane's last turn to "now".
SINCE = """(track) => {
  const [turns, view] = [track.firstChild.getBBox(), track.viewBox.baseVal];
  return view.x + view.width - turns.x - turns.width;
}"""
# An element's colour and its background's, as sRGB bytes.
COLOURS = """(element) => ["color", "backgroundColor"].map((name) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.fillStyle = getComputedStyle(element)[name];
  pen.fillRect(0, 0, 1, 1);
  return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3);
})"""
RING = [[0.05 * np.cos(turn), 0.05 * np.sin(turn), 0.0] for turn in np.arange(4) * np.pi / 2]


class Staged(Scripted):
    """Its states also get `fields`, its talkers theirs from `marks`, and `others` are rooms too.

    Its voices are as faint as those in a real room.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.fields, self.marks, self.others = {}, {}, {}

    def send(self, *parts, **fields):
        if parts == ("state",):
            talkers = [each | self.marks.get(each["id"], {}) for each in fields["talkers"]]
            fields |= {"talkers": talkers} | self.fields
            own = self.room
            for name, changes in self.others.items():
                self.room = name
                super().send(*parts, **fields | changes)
            self.room = own
        else:
            fields["pcm"] = (np.frombuffer(fields["pcm"], "f") / 10).tobytes()
        super().send(*parts, **fields)


@pytest.fixture
def room():
    with Staged() as staged:
        yield staged


@pytest.fixture
def page(page):
    page.add_init_script(TAP)
    return page


@pytest.fixture
def hurried(monkeypatch):
    """The page counts a silence in the monitor's pulses."""
    monkeypatch.setattr("rtbss_client.monitor.viewer.PULSE", 0.1)


def plays(page, talkers):
    """Wait until just these are heard, and at an ordinary loudness."""

    def so():
        samples = np.array(page.evaluate("played()"))
        ordinary = -25 < 10 * np.log10(samples.var() + 1e-12) < -14
        return hummers(samples, RATE) == talkers and ordinary == bool(talkers)

    return until(so, 20)


def azimuths(page, selector):
    def centres(selector):
        boxes = [element.bounding_box() for element in page.locator(selector).all()]
        return np.array([b["x"] + b["width"] / 2 - 1j * (b["y"] + b["height"] / 2) for b in boxes])

    return pytest.approx(list(np.angle(centres(selector) - centres(".board"), deg=True)), abs=3)


@contextmanager
def tunnel(url):
    """The address by way of a relay, and a function that cuts its connections."""
    port, ends = urlsplit(url).port, []

    def carry(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def accept():
        with suppress(OSError):
            while near := relay.accept()[0]:
                far = socket.create_connection(("127.0.0.1", port))
                ends.extend([near, far])
                for pair in (near, far), (far, near):
                    threading.Thread(target=carry, args=pair, daemon=True).start()

    def cut(*more):
        for end in (*more, *ends):
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    relay = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield url.replace(f":{port}/", f":{relay.getsockname()[1]}/"), cut
    finally:
        cut(relay)


def test_the_page_shows_the_room(url, room, page):
    room.names = {2: "<img src=x onerror=alert(1)>"}
    room.health |= {"dropped": 1.5}
    room.go_live({1: False, 2: True})
    page.goto(url)
    expect(page.locator("#tally")).to_have_text("2 talkers heard lately")  # as of an older daemon
    expect(page.locator(".talker b")).to_have_text(["Talker 1", room.names[2]])
    expect(page.locator(".talker.speaking .level")).to_have_text("\N{MINUS SIGN}17 dB")
    expect(page.locator("#dropped")).to_have_text("1.5 s")
    expect(page.locator("#legend li:visible")).to_have_text(["3 mics, 40 mm across"])
    assert azimuths(page, ".seat .head") == [0, 90]
    assert azimuths(page, ".mic circle") == [0, 120, -120]
    silent, speaking = page.locator(".track path").all()
    assert until(lambda: speaking.bounding_box()["width"] > 10)
    assert silent.get_attribute("d") == ""
    room.talkers = {}
    expect(page.locator("#nobody")).to_be_visible()
    expect(page.locator("#nobody")).to_contain_text("knows nobody now")


def test_a_click_plays_a_talker_alone_or_the_raw_mic(url, room, page):
    room.go_live({1: True, 2: True})
    page.goto(url)
    for selector, talkers in [
        (".hear >> nth=1", {2}),
        (".seat >> nth=0", {1}),
        ("#mic", {1, 2, REST}),
        ("#clean", {1, 2}),
        ("#clean", set()),
        (".hear >> nth=0", {1}),
    ]:
        page.click(selector)
        assert plays(page, talkers)
    page.click(".hear >> nth=1")
    assert plays(page, {2})
    with room.lock:
        room.talkers, room.merged = {1: True, 3: True}, {1: [2]}
    assert plays(page, {1})
    room.restart()  # talker 1 is now someone else
    assert plays(page, set())


@pytest.mark.parametrize(("stop", "word"), [("close", "No daemon"), ("end", "Ended")])
def test_nobody_speaks_or_plays_in_a_room_that_has_stopped(url, room, page, stop, word):
    room.go_live({1: True, 2: True})
    page.goto(url)
    page.click(".hear >> nth=1")
    assert plays(page, {2})
    getattr(room, stop)()
    expect(page.locator("#status")).to_have_text(word)
    expect(page.locator(".talker small")).to_have_text(["0°", "90°"])
    expect(page.locator("#hearing, .level")).to_have_text(["", "", ""])
    expect(
        page.locator(".speaking, main [aria-pressed=true], main button:enabled:visible")
    ).to_have_count(0)
    page.click(".seat >> nth=0", force=True)
    assert page.evaluate("tap.context.state") == "closed"
    assert until(lambda: page.locator(".track").last.evaluate(SINCE) > 0.5)
    expect(page.locator("#hearing")).to_be_empty()


def test_the_count_says_what_it_counts(url, room, page):
    room.fields = {"count": 1, "count_window": 7.5}
    room.marks = {2: {"counted": False}, 3: {"counted": False, "muted": True}}
    room.go_live({1: False, 2: False, 3: False})
    page.goto(url)
    expect(page.locator("#tally")).to_have_text("1 talker heard in the last 7.5 s")
    expect(page.locator(".talker small")).to_have_text(
        ["0° · silent", "90° · not counted", "180° · muted · not counted"]
    )
    expect(page.locator(".head").nth(0)).to_have_css("stroke-dasharray", "none")
    expect(page.locator(".head").nth(1)).not_to_have_css("stroke-dasharray", "none")
    room.fields = {"count": 4, "count_window": 7.5, "count_fixed": True}
    expect(page.locator("#tally")).to_have_text("4 talkers by a fixed count")


def test_the_plan_has_empty_seats_ignored_directions_and_other_sounds(url, room, page):
    room.names = {1: "Window"}
    room.fields = {
        "seats": [{"name": "Window", "azimuth": 355.0}, {"name": "Door", "azimuth": 60.0}],
        "ignored": [130.0],
        "sources": [{"azimuth": 250.0, "level_db": -40.0}],
    }
    room.go_live({1: True})
    page.goto(url)
    expect(page.locator("#names text:visible")).to_have_text(["Window", "Door"])
    expect(page.locator("#legend li:visible")).to_contain_text(["empty", "ignored", "other sound"])
    assert azimuths(page, "#plan :is(.ignored, .source, .empty)") == [130, -110, 60]
    room.fields = {}
    expect(page.locator("#plan :is(.ignored, .source, .empty)")).to_have_count(0)


def test_a_banner_names_a_faulty_mic_and_says_whether_directions_hold(url, room, page):
    room.health |= {"mics": ["ok", "dead", "ok"]}
    room.go_live({1: True})
    page.goto(url)
    banner = page.locator("#notices")
    expect(banner).to_contain_text("Mic 1 is dead. Directions cannot be trusted")
    expect(banner).to_be_in_viewport(ratio=1)
    expect(page.locator("#mics li")).to_have_text(["Mic 0", "Mic 1: dead", "Mic 2"])
    expect(page.locator("#seats")).to_have_css("filter", "grayscale(1)")
    expect(page.locator(".talker small")).to_have_text("speaking")
    with room.lock:
        room.fields = {"mics": np.array(RING).tolist()}
        room.health |= {"mics": ["ok", "ok", "ok", "noise"]}
    expect(banner).to_contain_text("Mic 3 gives only noise. The other mics still give directions")
    expect(page.locator("#seats")).to_have_css("filter", "none")


def test_a_banner_keeps_the_words_of_the_daemon(url, room, page):
    room.health |= {"status": "failed", "detail": "mics.wav is <b>gone</b>; see `rtbss devices`"}
    room.go_live()
    page.goto(url)
    expect(page.locator("#notices")).to_contain_text("mics.wav is <b>gone</b>; see rtbss devices.")
    expect(page.locator("#notices code")).to_have_text("rtbss devices")


def test_a_hundred_rooms_are_in_order_searched_and_kept_in_the_address(url, room, page):
    room.others = {f"hall {number}": {} for number in range(99, 0, -1)}
    room.others["hall 42"] = {"health": {"status": "waiting"}}
    room.go_live(speed=0.25)
    page.goto(url)
    expect(page.locator("#pick")).to_have_text("hall 1")
    expect(page.locator("#elsewhere")).to_have_text("hall 42: No audio")
    page.click("#pick")
    expect(page.locator(".room b")).to_have_text([*reversed(room.others), "main"])
    page.keyboard.type("ALL 77")
    expect(page.locator(".room b")).to_have_text(["hall 77"])
    page.keyboard.press("Enter")
    expect(page.locator("#directory")).to_be_hidden()
    page.reload()
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator("#pick")).to_have_text("hall 77")
    page.click("#elsewhere")
    expect(page.locator(".room b")).to_have_text(["hall 42"])
    page.click(".room")
    expect(page.locator("#status")).to_have_text("No audio")
    expect(page.locator("#elsewhere")).to_be_hidden()
    page.go_back()
    expect(page.locator("#pick")).to_have_text("hall 77")


def test_daemons_that_are_down_or_come_back_with_other_rooms(hurried, room, page, runtime_folder):
    other = f"ipc://{runtime_folder}/other"
    room.go_live({1: True})
    with background(default_endpoint(), other) as url:
        page.goto(url)
        expect(page.locator("#notices p")).to_contain_text([f"No daemon answers at {other}"])
        expect(page.locator("#status")).to_have_text("Live")
        with Scripted(other) as second:  # a room of the same name
            second.go_live()
            expect(page.locator("#notices")).to_be_empty()
            page.click("#pick")
            page.click(".room:has-text('other')")
            expect(page.locator("#count")).to_have_text("0")
        with Scripted(other, "hall") as second:
            second.go_live()
            expect(page.locator("#notices p")).to_contain_text(["no longer has this room"])
            page.reload()
            expect(page.locator("#notices p")).to_contain_text(["has the room “main”"])


def test_with_no_daemon_the_page_says_so_and_draws_no_room(hurried, url, page):
    page.goto(url)
    expect(page.locator("#notices")).to_contain_text(f"No daemon answers at {default_endpoint()}")
    expect(page.locator("main")).to_be_hidden()


def test_a_cut_tunnel_is_called_that_and_heals(url, room, page):
    room.go_live({1: True})
    with tunnel(url) as (address, cut):
        page.goto(address)
        page.click(".hear")
        cut()
        expect(page.locator("#notices")).to_contain_text("The link to the monitor is cut")
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#hearing")).to_contain_text("Pick one")


def test_the_page_lets_go_of_rooms_that_have_ended(hurried, url, room, page):
    page.clock.install()
    room.others = {"call": {"health": {"status": "ended"}}}
    room.go_live()
    page.goto(f"{url}#room=main")
    page.click("#pick")
    expect(page.locator(".room .pill")).to_have_text(["Ended", "Live"])
    room.others = {}
    until(lambda: page.clock.fast_forward(31_000) or page.locator(".room").count() == 1)
    expect(page.locator(".room b")).to_have_text(["main"])


def test_long_names_are_told_apart_and_widen_nothing(url, room, page):
    room.room = "second floor north"
    room.names = {1: "Conference table left", 2: "Conference table right", 3: "W" * 200}
    room.health |= {"mics": ["ok", "dead", "ok"]}
    room.go_live(dict.fromkeys(range(1, 9), True))
    page.goto(url)
    page.click(".hear >> nth=2")
    expect(page.locator(".lane .badge")).to_have_text(list("12345678"))
    for width in 1280, 320:
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        for selector in ".talker b", ".lane .name", "#names text:visible":
            expect(page.locator(selector)).to_contain_text(["left", "right"])
        for text in page.locator(".talker b, .lane .name, #pick").all():
            assert text.evaluate("(text) => text.scrollWidth <= text.clientWidth")
        assert page.locator("#pick").bounding_box()["height"] < 40  # whole, on one line


def test_pills_can_be_read_and_focus_is_not_playing(url, room, page):
    room.health |= {"mics": ["ok", "dead", "ok"]}
    room.others = {"north": {"health": {"status": "waiting"}}}
    room.go_live({1: True, 2: True})
    page.goto(url)
    expect(page.locator(".pill:visible")).to_have_count(5)
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        for pill in page.locator(".pill").all():
            linear = ((np.array(pill.evaluate(COLOURS)) / 255 + 0.055) / 1.055) ** 2.4
            text, ground = linear @ [0.2126, 0.7152, 0.0722] + 0.05
            assert (ground / text if scheme == "light" else text / ground) >= 4.5
    page.locator(".seat").first.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator(".seat").first).to_have_attribute("aria-pressed", "true")
    strokes = "(marks) => marks.map((mark) => getComputedStyle(mark).stroke !== 'none')"
    assert page.locator(".ring").evaluate_all(strokes) == [True, False]
    assert page.locator(".focus").evaluate_all(strokes) == [False, True]


def test_a_talker_is_named_from_the_page(spawn, page, tmp_path):
    listen, control = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    server, _ = zmq.auth.create_certificates(tmp_path, "daemon")
    _, key = zmq.auth.create_certificates(tmp_path, "laptop")
    (tmp_path / "daemon.key_secret").chmod(0o600)
    (tmp_path / "rooms.toml").write_text(
        f'workers = 0\n[endpoints]\nlisten = "{listen}"\ncontrol = "{control}"\n'
        '[keys]\ndaemon = "daemon.key_secret"\nlisten = ["laptop.key"]\ncontrol = ["laptop.key"]\n'
        f'[rooms.main]\narray = "triangle"\ninput = [{json.dumps(str(RECORDING))}]'
    )
    options = ["--connect", listen, "--control", control, "--key", key, "--server-key", server]
    monitor = spawn("monitor", *options, "--wait", stdout=subprocess.PIPE)
    daemon = Control(control, keys=Keys.load(key, server))
    spawn("serve", "--config", tmp_path / "rooms.toml")
    page.goto(monitor.stdout.readline().decode())

    def name(text):
        page.locator(".rename").first.click(timeout=90_000)
        page.fill("#name", text)

    for text, kept in ("<i>Zoë</i> & co", "<i>Zoë</i> & co"), (" ", None):
        name(text)
        page.keyboard.press("Enter")
        expect(page.locator(".talker b").first).to_have_text(kept or "Talker 1")
        assert daemon.rooms()["main"].talkers[0].name == kept

    name("Too late")
    before = daemon.rooms()["main"].session
    daemon.reset("main")
    until(lambda: (now := daemon.rooms()["main"]).session != before and now.talkers)  # a new 1
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("the room has restarted")
    assert daemon.rooms()["main"].talkers[0].name is None


def test_naming_is_offered_only_where_the_monitor_has_a_control_endpoint(room, page):
    with Scripted(f"tcp://127.0.0.1:{free_port()}", "north") as far:
        room.go_live({1: True})
        far.go_live({1: True, 2: True})
        with background(room.endpoint, far.endpoint) as url:
            page.goto(f"{url}#room=main")
            expect(page.locator(".rename")).to_be_visible()
            page.goto(f"{url}#room=north")
            expect(page.locator(".talker")).to_have_count(2)
            expect(page.locator(".rename:visible")).to_have_count(0)
