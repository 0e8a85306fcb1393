"""The daemon's CPU beside the engine's, its delay, its start-up time and its memory."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
import psutil

import rtbss
from rtbss_client.protocol import Audio

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scenes import Source, simulate
from service.live import HOP, RATE, Tap, cpu_seconds, paced, until
from soundcard import MAPS, PROGRAMS, SoundCard

RTBSS = [sys.executable, "-m", "rtbss_daemon"]
WARM_UP = 3  # s, in which the talkers are found
CLICKS = 20


@contextmanager
def serving(*options, env=os.environ):
    """A daemon, a subscriber that has had its first audio, and the seconds that took."""
    with tempfile.TemporaryDirectory() as folder, Tap(f"ipc://{folder}/s") as tap:
        began = time.time()
        command = [*RTBSS, "serve", "--array", "triangle", "--bind", f"ipc://{folder}/s", *options]
        command.append("--no-state")
        daemon = psutil.Popen([*command, "--log-level", "error"], env=env)
        try:
            until(tap.hops)
            yield daemon, tap, next(t for t, m in tap.messages if isinstance(m.body, Audio)) - began
        finally:
            daemon.terminate()
            daemon.wait()


def engine_alone(scene, speed):
    """Seconds of CPU for a second of audio."""
    separator = rtbss.Separator(rtbss.MicArray(scene.mics))
    separator.process(scene.mix[: WARM_UP * RATE])
    audio = scene.mix[WARM_UP * RATE :]
    blocks = np.split(audio, range(HOP, len(audio), HOP))
    began = time.process_time()
    for block in (block for _, block in paced(audio, speed=speed)) if speed else blocks:
        separator.process(block)
    return (time.process_time() - began) * RATE / len(audio)


def watch(daemon, tap, seconds):
    """Report a running daemon's delay and memory, and return its CPU for a second."""
    time.sleep(WARM_UP)
    began, before = time.time(), cpu_seconds(daemon)
    time.sleep(seconds)
    cpu = (cpu_seconds(daemon) - before) / (time.time() - began)
    memory = sum(each.memory_info().rss for each in (daemon, *daemon.children(recursive=True)))
    delays = [
        t - m.body.captured for t, m in tap.messages if t > began and isinstance(m.body, Audio)
    ]
    median, p99, worst = 1000 * np.percentile(delays, [50, 99, 100])
    print(f"  captured to subscriber: median {median:.1f}, 99% {p99:.1f}, worst {worst:.1f} ms")
    print(f"  {memory / 1e6:.0f} MB resident, {len(tap.gaps())} gaps in seq")
    return cpu


def clicks(card, tap):
    """A player with 2 ms of buffer is idle, so a click meets the mics as it is written."""
    options = f"-p --raw -d mic --format=float32le --rate={RATE} --channels=3 --latency-msec=2"
    command = ["pacat", *options.split(), f"--channel-map={MAPS[3]}"]
    sound = np.zeros((RATE // 100, 3), "<f4")
    sound[0] = 0.9
    true, error = [], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=card.env, bufsize=0) as player:
        time.sleep(2)
        for _ in range(CLICKS):
            seen, written = len(tap.messages), time.time()
            player.stdin.write(sound.tobytes())
            time.sleep(0.3071)  # no multiple of a hop
            hops = [(t, m.body) for t, m in tap.messages[seen:] if isinstance(m.body, Audio)]
            arrival, hop = max(hops, key=lambda each: each[1].samples.max())
            true.append(arrival - written)
            error.append(hop.captured + hop.samples.argmax() / RATE - written)
    for name, values in (("click to subscriber", true), ("captured minus the click's time", error)):
        low, median, high = 1000 * np.percentile(values, [0, 50, 100])
        print(f"  {name}: median {median:.1f} ms, from {low:.1f} to {high:.1f}")


@click.command(help=__doc__)
@click.option("--seconds", default=30, show_default=True, help="The length of each measurement.")
@click.option("--compile/--no-compile", "compiling", default=True, help="Time a first start too.")
def main(seconds, compiling):
    sources = [Source(n, 20 + 90 * n) for n in range(4)]
    scene = simulate(sources, seconds=WARM_UP + seconds + 2)
    gc.freeze()  # or collecting among numba's objects stalls the subscriber for 0.1 s
    flat_out, in_time = engine_alone(scene, None), engine_alone(scene, 1)
    print("3 mics, 4 talkers. CPU is in seconds for a second of audio.")
    print(f"Engine alone: CPU {flat_out:.4f} flat out, {in_time:.4f} fed in real time")

    def compare(cpu):
        ratios = f"{cpu / flat_out:.2f} x the engine flat out, {cpu / in_time:.2f} x in real time"
        print(f"  CPU {cpu:.4f}: {ratios}")

    with tempfile.TemporaryDirectory() as folder:
        mix, _ = scene.write(folder)
        with serving("--input", mix) as (daemon, tap, start):
            print(f"Daemon on a file, one subscriber: first audio after {start:.2f} s")
            compare(watch(daemon, tap, seconds))
        if compiling:
            with serving("--input", mix, env=os.environ | {"NUMBA_CACHE_DIR": folder}) as served:
                print(f"First start, compiling: first audio after {served[2]:.1f} s")
    if all(map(shutil.which, PROGRAMS)):
        with SoundCard() as card, serving("--device", "mic", env=card.env) as (daemon, tap, start):
            print(f"Daemon on the PulseAudio sound card: first audio after {start:.2f} s")
            player = card.play(scene.mix)
            compare(watch(daemon, tap, seconds))
            player.wait()
            clicks(card, tap)
    began = time.perf_counter()
    subprocess.run([*RTBSS, "--help"], capture_output=True, check=True)
    print(f"rtbss --help: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
