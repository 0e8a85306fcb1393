import json
import os
import pty
import re
import signal
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

from rtbss_daemon.commands.demo import RECORDING
from scenes import degrees_apart


def test_the_recording_is_small():
    assert RECORDING.stat().st_size <= 2_000_000


def test_the_demo_needs_no_terminal_and_no_portaudio(cli, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    hidden = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = cli("demo", "--out", tmp_path / "out", env=hidden, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    assert re.search(r"count 4 .*talker 4 at \d+ deg, -\d+ dB", done.stdout)
    assert f"Saved 4 voice(s) in {tmp_path / 'out'}" in done.stdout

    lines = (tmp_path / "out" / "states.jsonl").read_text().splitlines()
    states = [json.loads(line) for line in lines]
    counts = [state["count"] for state in states]
    assert counts[0] == 0
    assert counts[-1] < max(counts) == 4
    seats = json.loads(RECORDING.with_suffix(".json").read_text())["seats"].values()
    for talker, seat in zip(states[-1]["talkers"], seats, strict=True):
        assert degrees_apart(talker["azimuth"], seat["azimuth"]) < 10
    total = sum(soundfile.read(path)[0] for path in (tmp_path / "out").glob("*.wav"))
    mic = soundfile.read(RECORDING)[0][:, 0]
    assert len(total) > len(mic) - 1024
    assert np.mean(abs(total - mic[: len(total)]) < 1e-4) > 0.9  # a busy machine may drop a little


def test_in_a_terminal_with_the_monitor_until_ctrl_c(spawn, tmp_path):
    screen, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    settings = os.environ | {"TERM": "xterm", "COLUMNS": "80", "BROWSER": "true"}
    demo = spawn("demo", "--web", "--out", tmp_path, env=settings, process_group=0, **streams)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as reader:
        shown = b""
        while not re.search(rb"Count 1.* deg.* dB", shown, re.DOTALL):
            shown += reader.read(9999)
        url = re.search(rb"http://127\.0\.0\.1:\S+", shown)[0].decode()
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        assert opener.open(url).status == 200
        (daemon,) = (
            each for each in psutil.Process(demo.pid).children() if "serve" in each.cmdline()
        )
        Path(f"/proc/{daemon.pid}/fd/2").write_text("a warning\n")
        while b"a warning" not in shown:
            shown += reader.read(9999)
        os.killpg(demo.pid, signal.SIGINT)
        with suppress(OSError):  # when the last process has closed the terminal
            while more := reader.read(9999):
                shown += more
    assert demo.wait(60) == 0
    assert b"Saved 1 voice(s)" in shown
    assert b"Traceback" not in shown
    assert b"\x1b[2Ka warning" in shown  # the picture is wiped first, or a row of it would stay
    assert soundfile.read(tmp_path / "talker-1.wav")[0].any()


def test_a_daemon_that_dies_of_a_signal_is_reported_as_that(spawn, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    demo = spawn("demo", "--out", tmp_path, **pipes)
    assert any("count" in line for line in demo.stdout)
    (daemon,) = psutil.Process(demo.pid).children()
    daemon.kill()
    assert "the daemon died of signal 9 (Killed)" in demo.communicate()[1]
    assert demo.returncode == 1
