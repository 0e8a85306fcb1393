"""The commands, the Node.js example and the manual's code, all on one run of the real daemon."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile as sf

from scenes import Source, degrees_apart, simulate
from scripted import RATE

ROOT = Path(__file__).parents[2]
RTBSS = [sys.executable, "-m", "rtbss_daemon"]
PAGES = "".join((ROOT / p).read_text() for p in ("docs/clients.md", "docs/calls.md", "README.md"))
MANUAL = re.findall(r"```python\n(.*?)```", PAGES, re.S)
PRINTED = "talker 2 peaks at", "main: talker 2 started", "1920", r"0\.[3-7]"
PRINTED += r"talker 2: \d", "talker 2 has the floor", r"\[1, 2]"
AZIMUTHS = 40, 160


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """The command that runs the example, or None without npm."""
    if not shutil.which("npm"):
        return None
    folder = tmp_path_factory.mktemp("node")
    for name in "package.json", "package-lock.json", "subscribe.js":
        shutil.copy(ROOT / "clients/examples/node" / name, folder)
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(["npm", "ci", *options], cwd=folder, check=True)
    return ["node", folder / "subscribe.js"]


@pytest.fixture(scope="module")
def run(tmp_path_factory, node):
    folder = tmp_path_factory.mktemp("run")
    first, second = AZIMUTHS
    sources = [Source(0, first, spans=[(0.2, 2.6)]), Source(1, second, spans=[(1.8, 4)])]
    mix = simulate(sources, seconds=5.12).mix
    quiet = np.random.default_rng(0).standard_normal((8192, 3), np.float32) * mix[:1000].std()
    clients = {
        "record": [*RTBSS, "record", "--out", folder / "recording"],
        "listen": [*RTBSS, "listen", "--wav", "--no-level"],
        **{f"manual-{n}": [sys.executable, "-uc", code] for n, code in enumerate(MANUAL)},
        **({"node": node} if node else {}),
    }
    with tempfile.TemporaryDirectory(prefix="rtbss-") as runtime, ExitStack() as stack:

        def start(command, **options):
            env = os.environ | {"XDG_RUNTIME_DIR": runtime}
            process = stack.enter_context(subprocess.Popen(command, env=env, **options))
            stack.callback(process.kill)
            return process

        serve = ["serve", "--array", "triangle", "--input", "-", "--raw", "f32le:16000:3"]
        daemon = start([*RTBSS, *serve], stdin=subprocess.PIPE)

        def play(sound, names):
            """Until those clients have said something, and then once more."""
            for _ in range(round(60 * RATE / len(sound))):
                all_there = all((folder / name).stat().st_size for name in names)
                daemon.stdin.write(sound.tobytes())
                if all_there:
                    return

        play(quiet, [])  # more than a pipe holds, so this returns once the daemon reads
        processes = {}
        for name, command in clients.items():
            out = stack.enter_context((folder / name).open("wb"))
            processes[name] = start(command, stdout=out, stderr=None if name == "listen" else out)
        play(quiet, ["record", "listen"])
        play(mix, clients)
        daemon.stdin.close()
        codes = {name: process.wait(60) for name, process in processes.items()}
        assert daemon.wait(60) == 0
    return SimpleNamespace(folder=folder, mic=mix[:, 0], codes=codes)


def voices(run):
    paths = (run.folder / "recording").glob("talker-*.wav")
    return {path.stem.removeprefix("talker-"): sf.read(path)[0] for path in paths}


def test_record_has_both_talkers_and_adds_up_to_the_mic(run):
    assert run.codes["record"] == 0
    last = json.loads((run.folder / "recording/states.jsonl").read_text().splitlines()[-1])
    found = sorted(talker["azimuth"] for talker in last["talkers"])
    assert len(found) == 2 and degrees_apart(np.array(found), AZIMUTHS).max() < 15
    total = sum(voices(run).values(), sf.read(run.folder / "recording/rest.wav")[0])
    assert last["time"] == pytest.approx(len(total) / RATE, abs=0.05)
    np.testing.assert_allclose(total[-len(run.mic) :], run.mic, atol=1e-5)


def test_listen_gives_what_record_saves(run):
    heard = sf.read(run.folder / "listen")[0][-2 * RATE :]
    assert run.codes["listen"] == 0 and heard.any()
    np.testing.assert_allclose(heard, sum(voices(run).values())[-2 * RATE :], atol=2**-15)


@pytest.mark.parametrize(("index", "expected"), list(enumerate(PRINTED)))
def test_the_manuals_code_runs(run, index, expected):
    assert len(MANUAL) == len(PRINTED)
    output = (run.folder / f"manual-{index}").read_text()
    assert run.codes[f"manual-{index}"] == 0 and re.search(expected, output), output[-2000:]


def test_the_node_example_gets_the_same_voices(run, node):
    if not node:
        pytest.skip("needs Node.js and npm")
    output = (run.folder / "node").read_text()
    assert run.codes["node"] == 0 and "talker 2 starts" in output and "lost" not in output, output
    for talker, voice in voices(run).items():
        seconds, level = map(
            float, re.search(rf"voice {talker}: (\S+) s at (\S+) dB", output).groups()
        )
        expected = 10 * np.log10(np.mean(voice[-round(seconds * RATE) :] ** 2))
        assert level == pytest.approx(expected, abs=1)


def test_the_node_example_says_where_it_looked(node, runtime_folder):
    if not node:
        pytest.skip("needs Node.js and npm")
    done = subprocess.run(node, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and f"ipc://{runtime_folder}/rtbss/daemon" in done.stderr
