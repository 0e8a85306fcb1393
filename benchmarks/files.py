"""Time `rtbss separate` on a short and a long file and at 48 kHz.

    python benchmarks/files.py [--minutes 10] [--speech FOLDER]

The two rates take turns, and the mean of their runs counts. The long file is ten times the short
one. With its result it takes 3 GB in the temporary folder.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil
import soundfile
from scipy.signal import resample_poly

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from scenes import RATE, VOICES, Source, simulate

RTBSS = [sys.executable, "-m", "rtbss_daemon"]
RUNS = 9
SEATS = (30, 120, 210, 300)
SCENES = {
    "4 talkers in turns": [[(15 * n, min(15 * n + 17, 60))] for n in range(4)],
    "4 talkers at once": [None] * 4,
}


def run(*arguments):
    """Wall seconds, CPU seconds and the peak of resident MB, start-up included."""
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([*RTBSS, *map(str, arguments)], **quiet)
    while process.poll() is None:  # the system's own peak would count this process's memory too
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise click.ClickException(f"{process.args} failed")
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2]), peak / 1e6


def separate(minute, rate, minutes, folder):
    with soundfile.SoundFile(folder / "mix.wav", "w", rate, 3, "PCM_16") as file:
        for _ in range(minutes):
            file.write(minute)
    cost = run("separate", folder / "mix.wav", "--array", "triangle", "--out", folder / "out")
    shutil.rmtree(folder / "out")
    return cost


@click.command(help=__doc__)
@click.option("--minutes", default=10, help="The length of the short file.")
@click.option("--speech", default=VOICES, type=Path, help="A folder with a file for each talker.")
def main(minutes, speech):
    with tempfile.TemporaryDirectory() as name:
        for index, (scene, turns) in enumerate(SCENES.items()):
            sources = [Source(n, SEATS[n], spans=spans) for n, spans in enumerate(turns)]
            minute = simulate(sources, 60, speech=speech).mix
            fast = resample_poly(minute, 3, 1)
            separate(fast[: 3 * RATE], 3 * RATE, 1, Path(name))  # compiles the kernels
            inputs = (minute, RATE), (fast, 3 * RATE)
            runs = [[separate(*each, minutes, Path(name)) for each in inputs] for _ in range(RUNS)]
            (wall, cpu, memory), cost = np.mean(runs, axis=0)
            print(f"{scene}, {minutes} min: {wall:.1f} s, {cpu:.1f} s of CPU, {memory:.0f} MB")
            print(f"  {60 * minutes / wall:.0f} times real time (target 80)")
            print(f"  at 48 kHz: {cost[0] / wall:.2f} times the time (target 1.25)")
            if index == 0:
                cost = separate(minute, RATE, 10 * minutes, Path(name))
                print(
                    f"  {10 * minutes} min: {cost[0] / wall:.1f} times the time (target 10), "
                    f"{cost[2] / memory:.2f} times the memory (target 1)"
                )


if __name__ == "__main__":
    main()
