"""One room, playing a file."""

import os
import resource
import signal
import subprocess
import time
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from service.live import RATE, Tap, noise, until


def test_live_and_separate_give_the_same_voices(cli, spawn, tap, pair, tmp_path):
    mix, array = tmp_path / "mix.wav", "triangle"
    audio = pair.mix[:-77]
    soundfile.write(mix, audio, RATE, "FLOAT")
    assert (
        cli("separate", "--live", mix, "--array", array, "--out", tmp_path / "out").returncode == 0
    )
    assert spawn("serve", "--array", array, "--input", mix).wait() == 0
    last = tap.ended()

    sound = tap.sound()
    assert len(sound) == len(list((tmp_path / "out").glob("*.wav"))) == 3
    for talker, live in sound.items():
        saved, _ = soundfile.read(
            tmp_path / "out" / f"{f'talker-{talker}' if talker else 'rest'}.wav"
        )
        np.testing.assert_allclose(live, saved, atol=1e-6)
    np.testing.assert_allclose(sum(sound.values()), audio[:, 0], atol=1e-5)
    assert not tap.gaps()
    assert (last.time, last.count) == (len(audio) / RATE, 2)
    assert max(b.time - a.time for a, b in pairwise(tap.states())) <= 0.1

    known, voices = set(), []
    for arrival, (_, talker, body) in tap.messages:
        if hasattr(body, "health"):
            known |= {each.id for each in body.talkers}
            continue
        assert arrival > body.captured
        if talker:
            assert talker in known
            voices.append(talker)
        else:
            assert body.talkers == voices
            voices = []
    starts = [hop.captured - hop.sample / RATE for hop in tap.hops()]
    assert np.ptp(starts) < 0.02
    assert tap.messages[-1][0] - starts[0] > 3.9  # it played at its own pace


def test_raw_pcm_at_another_rate_on_standard_input(spawn, tap):
    tone = 0.2 * np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100)
    audio = tone[:, None] + noise(1, rate=44_100) / 10
    options = "serve --array triangle --input - --raw s16le:44100:3 --wait"
    daemon = spawn(*options.split(), stdin=subprocess.PIPE)
    daemon.communicate((audio * 2**15).astype("<i2").tobytes())
    assert daemon.returncode == 0
    assert tap.ended().time == 1
    expected = 0.2 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE)
    assert abs(sum(tap.sound().values()) - expected)[100:-100].max() < 0.01


def test_a_daemon_that_falls_behind_drops_the_oldest_and_says_so(spawn, tap, hiss, tmp_path):
    options = ("--array", "triangle", "--input", hiss, "--save-mics", tmp_path / "mics")
    daemon = spawn("serve", *options, stderr=subprocess.PIPE, text=True)
    tap.wait(status="live")
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    daemon.send_signal(signal.SIGCONT)
    state, _ = tap.wait(where=lambda state: state.health.dropped)
    assert state.health.dropped >= 0.9
    assert state.health.lost == 0
    until(lambda: time.time() - tap.hops()[-1].captured < 0.2, timeout=5)
    tap.wait(where=lambda later: later.time > state.time + 1)
    daemon.kill()
    assert "fell behind" in daemon.stderr.read()
    assert not tap.gaps()

    # The saved mics open after that kill, with the gap in its place.
    (path,) = (tmp_path / "mics").iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    saved, played = soundfile.read(path)[0], soundfile.read(hiss)[0]
    kept = saved.any(axis=1)
    assert len(saved) > state.time * RATE
    assert (~kept).sum() / RATE == pytest.approx(tap.states()[-1].health.dropped, abs=0.001)
    assert np.array_equal(saved[kept], played[: len(saved)][kept])


def test_a_full_disk_interrupts_the_saving_and_not_the_room(spawn, tap, hiss, tmp_path):
    options = ("--array", "triangle", "--input", hiss, "--save-mics", tmp_path)
    daemon = spawn("serve", *options, stderr=subprocess.PIPE, text=True)
    tap.wait(status="live")
    until(lambda: list(tmp_path.iterdir()))
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    assert any("stopped saving" in line for line in daemon.stderr)
    state, _ = tap.wait(status="live", where=lambda state: "too large" in state.health.saving)
    tap.wait(where=lambda later: later.time > state.time + 3)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    tap.wait(status="live", where=lambda state: not state.health.saving)
    before, after = sorted(tmp_path.iterdir())
    assert min(len(soundfile.read(path)[0]) for path in (before, after)) >= RATE / 2


def test_a_raw_file_plays_at_its_own_pace(spawn, tap, tmp_path):
    noise(4).tofile(tmp_path / "raw")
    spawn("serve", "--array", "triangle", "--input", tmp_path / "raw", "--raw", "f32le:16000:3")
    tap.ended()
    assert np.ptp([hop.captured - hop.sample / RATE for hop in tap.hops()]) < 0.02


def test_a_faulty_mic_is_in_the_state(spawn, tap, pair, tmp_path):
    soundfile.write(tmp_path / "dead.wav", pair.mix * [1, 0, 1], RATE)
    spawn("serve", "--array", "triangle", "--input", tmp_path / "dead.wav")
    until(lambda: ["ok", "dead", "ok"] in [state.health.mics for state in tap.states()])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--array triangle", "one of --device"),
        ("--array triangle --input missing.wav", "check the path"),
        ("--array respeaker-usb --input {hiss}", "has 3 channel(s)"),
        ("--array triangle --remote --bind localhost:5555", "not an endpoint"),
        ("--array triangle --remote --bind ipc://missing/socket", "check the path"),
        ("--array triangle --remote --talkers 40", "talkers is 40"),
        ("--config a.toml --talkers 2", "move the other options"),
    ],
)
def test_bad_input_gets_one_message(cli, hiss, tmp_path, options, words):
    result = cli("serve", "--log-level", "error", *options.format(hiss=hiss).split(), cwd=tmp_path)
    assert result.returncode != 0
    assert result.stderr.count(words) == 1
    assert "Traceback" not in result.stderr


def test_it_runs_with_nowhere_to_keep_its_kernels(spawn, runtime_folder, hiss, monkeypatch):
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", os.devnull)  # not even root can write under it
    monkeypatch.setenv("TMPDIR", runtime_folder)
    options = ("serve", "--array", "triangle", "--input", hiss)
    for stopped_early in (True, False):
        daemon = spawn(*options, stderr=subprocess.PIPE, text=True)
        assert any("compiling" in line for line in daemon.stderr)
        if not stopped_early:
            with Tap(f"ipc://{runtime_folder}/rtbss-{os.getuid()}/daemon") as tap:
                tap.wait(status="live", timeout=170)
        daemon.terminate()
        assert daemon.wait(2) == 0
