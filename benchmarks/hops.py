"""What `Separator.process` costs, fed 256 samples at a time, against a plain NumPy loop.

    python benchmarks/hops.py [--speech FOLDER] [--seconds S]

The loop windows and transforms 3 channels, and inverts and overlap-adds 4. It takes turns with the
engine, a second of audio each, so that both meet the same state of the machine.
"""

import sys
import time
from pathlib import Path

import click
import numpy as np
from scipy import fft

import rtbss

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from scenes import RATE, TRIANGLE, VOICES, Source, circle, simulate, voice
from service.live import HOP, in_hops

FRAME = 1024
TURN = 64  # hops
CASES = [  # mics, talkers
    (TRIANGLE, 4),
    (TRIANGLE, 0),
    (TRIANGLE, 1),
    (TRIANGLE, 2),
    (TRIANGLE, 6),
    (circle(4, 0.032), 3),
    (circle(6, 0.0463), 3),
    (circle(8, 0.1), 3),
]


class Baseline:
    def __init__(self):
        self.window = np.hanning(FRAME).astype(np.float32)
        self.heard = np.zeros((3, FRAME), np.float32)
        self.spectra = np.zeros((4, FRAME // 2 + 1), np.complex64)
        self.sums = np.zeros((4, FRAME), np.float32)

    def process(self, block):
        self.heard[:, :-HOP] = self.heard[:, HOP:]
        self.heard[:, -HOP:] = block[:, :3].T
        self.spectra[:3] = fft.rfft(self.heard * self.window)
        self.sums[:, :-HOP] = self.sums[:, HOP:]
        self.sums[:, -HOP:] = 0
        self.sums += fft.irfft(self.spectra) * self.window
        return self.sums[:, :HOP].copy()


def take_turns(*runs):
    """The seconds of each hop, for each run: a system, then the sounds that it takes."""
    times = [[] for _ in runs]
    for first in range(0, len(runs[0][1]), TURN * HOP):
        for (system, *sounds), spent in zip(runs, times, strict=True):
            turn = (in_hops(sound[first : first + TURN * HOP]) for sound in sounds)
            for blocks in zip(*turn, strict=True):
                start = time.perf_counter()
                system.process(*blocks)
                spent.append(time.perf_counter() - start)
    return times


def call(talkers, seconds, speech):
    """What echo removal adds, against an engine in the same room with the loudspeaker off."""
    sources = [Source(k, 20 + 75 * k, distance=1.2) for k in range(talkers)]
    room = simulate(sources, seconds, seed=5, speech=speech).mix
    played = np.resize(voice(5, speech), len(room))
    echo = simulate([Source(np.roll(played, RATE // 10), 310, 0.6, level_db=6)], seconds).mix
    array = rtbss.MicArray(TRIANGLE)
    times = take_turns(
        (rtbss.Separator(array), room),
        (rtbss.Separator(array, playback=True), room + echo, played),
        (rtbss.Separator(array, playback=True), room, 0 * played),
    )
    alone, sounding, silent = np.mean(times, axis=1)
    print(
        f"A call, {talkers} talkers: {sounding / alone:.2f} times the engine alone (target 2), "
        f"{silent / alone:.2f} with silent playback; "
        f"slowest 0.1% {np.percentile(times[1], 99.9) * 1e3:.2f} ms"
    )


@click.command(help=__doc__)
@click.option("--speech", default=VOICES, type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=64, show_default=True, help="Of each scene.")
def main(speech, seconds):
    print("mics talkers found  loop µs  engine µs  ratio  of busy  CPU s/s  slowest 0.1% ms")
    busy = None
    for mics, talkers in CASES:
        sources = [Source(k, 20 + 360 * k / talkers, distance=1.2) for k in range(talkers)]
        mix = simulate(sources, seconds, mics=mics, seed=5, speech=speech).mix
        separator = rtbss.Separator(rtbss.MicArray(mics))
        ours, plain = take_turns((separator, mix), (Baseline(), mix))
        cost, loop = np.mean(ours), np.mean(plain)
        busy = busy or cost / loop
        print(
            f"{len(mics):4}{talkers:8}{separator.state().count:6}"
            f"{loop * 1e6:9.1f}{cost * 1e6:11.1f}"
            f"{cost / loop:7.2f}{cost / loop / busy:9.2f}{cost * RATE / HOP:9.4f}"
            f"{np.percentile(ours, 99.9) * 1e3:17.2f}",
            flush=True,
        )
    print("Targets: a ratio of 5 for 3 mics and 22 for 8; 0.33 of busy with no talker; 2 ms.")
    for talkers in 2, 4:
        call(talkers, seconds, speech)


if __name__ == "__main__":
    main()
