import http.client
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from rtbss_client.access import default_endpoint
from rtbss_client.monitor import background, open_browser
from scripted import Scripted
from service.live import until

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def status(url, path=None, body=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    connection.request("POST" if body else "GET", path or parts.path, body, headers)
    with connection.getresponse() as response:
        connection.close()
        return response.status


def naming(**changes):
    fields = {"endpoint": default_endpoint(), "room": "main", "session": "", "talker": 1}
    return json.dumps(fields | {"name": "Ada"} | changes)


def test_everything_needs_the_token(url):
    token = urlsplit(url).path
    assert status(url) == status(url, f"{token}main.js") == 200
    assert status(url, f"{token}live", **UPGRADE) == 101
    for path in (
        "/",
        "/main.js",
        "/live",
        "/wrong",
        "/wrong/",
        "/wrong/live",
        f"{token[:-2]}/",
        "/%C3%A9/",
    ):
        assert status(url, path, **UPGRADE) == 403
    assert status(url, "/name", naming()) == status(url, "/wrong/name", naming()) == 403
    assert status(url, f"{token}../server.py") in (403, 404)
    with background() as other:
        assert status(other, token) == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test", "Origin": "http://localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(url, headers):
    assert status(url, **headers) == 403
    assert status(url, f"{urlsplit(url).path}live", **UPGRADE, **headers) == 403
    assert status(url, f"{urlsplit(url).path}name", naming(), **headers) == 403


def test_a_bad_naming_is_refused(url, runtime_folder):
    path = f"{urlsplit(url).path}name"
    for body in "{", naming(name="n" * 201), naming(talker=-1):
        assert status(url, path, body) == 400
    assert status(url, path, naming(name="n" * 5000)) == 413
    assert status(url, path, naming(endpoint=f"ipc://{runtime_folder}/other")) == 403


def test_the_address_works_without_its_last_slash(url, room, page):
    room.go_live()
    page.goto(f"{url[:-1]}#room=main")
    expect(page.locator("#status")).to_have_text("Live")
    assert page.url == f"{url}#room=main"


def test_a_tunnel_to_another_port_works(url):
    assert status(url, Host="localhost:9000", Origin="http://localhost:9000") == 200


def test_the_command_serves_on_loopback_until_it_is_stopped(spawn, cli, room, page):
    room.go_live()
    process = spawn("monitor", stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    url = process.stdout.readline().strip()
    page.goto(url)
    expect(page.locator("#status")).to_have_text("Live")
    port = urlsplit(url).port
    with socket.socket() as other:
        other.bind(("127.0.0.2", port))  # free only if the monitor took 127.0.0.1 alone
    assert "another --port" in cli("monitor", "--port", port).stderr
    process.send_signal(signal.SIGSTOP)
    expect(page.locator("#notices")).to_contain_text("The monitor does not answer")
    process.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("Live")
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=20)[1] and process.returncode == 0
    expect(page.locator("#notices")).to_contain_text("The monitor has stopped")


def test_control_endpoints_are_checked_at_the_start(cli):
    local = ["--control", default_endpoint("control")]
    assert "one --control for each --connect" in cli("monitor", *local, *local).stderr
    assert "is not an endpoint" in cli("monitor", "--control", "7712").stderr


def test_without_the_extra_it_says_what_to_install():
    code = "import sys; sys.modules['aiohttp'] = None; import rtbss_daemon.__main__"
    done = subprocess.run([sys.executable, "-c", code, "monitor"], capture_output=True, text=True)
    assert "pip install aiohttp" in done.stderr and "Traceback" not in done.stderr


def test_the_browser_is_opened_without_the_token_on_its_command_line(url, page, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    open_browser(url)
    [address] = until(lambda: opened)
    assert urlsplit(url).path not in address
    assert Path(urlsplit(address).path).stat().st_mode & 0o077 == 0
    page.goto(address)
    expect(page).to_have_title("rtbss monitor")


def test_a_page_hears_only_what_the_monitor_follows(room, page, runtime_folder):
    ask = """([url, choice]) => new Promise((resolve) => {
      const socket = new WebSocket(url.replace("http", "ws") + "live");
      let states = 0;
      socket.onopen = () => socket.send(JSON.stringify(choice));
      socket.onmessage = ({ data }) => {
        if (typeof data !== "string") resolve(true);
        else if (++states > 15) resolve(false);
      };
    })"""
    with Scripted(f"ipc://{runtime_folder}/other") as other, background() as url:
        page.goto(url)
        for source in room, other:
            source.go_live({1: True})
            choice = {"endpoint": source.endpoint, "room": "main", "session": source.session}
            assert page.evaluate(ask, [url, choice | {"voice": 1}]) == (source is room)
