"""Time `rtbss separate`, whole and `--live`, on a short and a long file and at 48 kHz.

    python benchmarks/files.py [--minutes 18] [--runs 3] [--speech FOLDER]

The two rates take turns, and the mean of their runs counts. The long file is ten times
the short one. With its result it takes 7 GB in the temporary folder.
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
SEATS = (30, 120, 210, 300)
TURNS = [[(14 * n, 14 * n + 15)] for n in range(4)]  # and then a break, in each minute
MODES = {"whole": ((), 25), "live": (("--live",), 80)}  # options, and the target of times real time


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


def separate(minute, rate, minutes, folder, options):
    with soundfile.SoundFile(folder / "mix.wav", "w", rate, 3, "PCM_16") as file:
        for _ in range(minutes):
            file.write(minute)
    cost = run(
        "separate", folder / "mix.wav", "--array", "triangle", "--out", folder / "out", *options
    )
    shutil.rmtree(folder / "out")
    return cost


@click.command(help=__doc__)
@click.option("--minutes", default=18, help="The length of the short file.")
@click.option("--runs", default=3, help="Of each short file.")
@click.option("--speech", default=VOICES, type=Path, help="A folder with a file for each talker.")
def main(minutes, runs, speech):
    sources = [Source(n, SEATS[n], spans=spans) for n, spans in enumerate(TURNS)]
    minute = np.pad(simulate(sources, 57, speech=speech).mix, ((3 * RATE, 0), (0, 0)))
    fast = resample_poly(minute, 3, 1)
    with tempfile.TemporaryDirectory() as name:
        separate(fast[: 30 * RATE], 3 * RATE, 1, folder := Path(name), ())  # compiles the kernels
        for mode, (options, target) in MODES.items():
            inputs = (minute, RATE), (fast, 3 * RATE)
            costs = [
                [separate(*each, minutes, folder, options) for each in inputs] for _ in range(runs)
            ]
            (wall, cpu, memory), cost = np.mean(costs, axis=0)
            print(f"{mode}, {minutes} min: {wall:.1f} s, {cpu:.1f} s of CPU, {memory:.0f} MB")
            print(f"  {60 * minutes / wall:.0f} times real time (target {target})")
            print(f"  at 48 kHz: {cost[0] / wall:.2f} times the time (target 1.25)")
            cost = separate(minute, RATE, 10 * minutes, folder, options)
            print(
                f"  {10 * minutes} min: {cost[0] / wall:.1f} times the time (target 10), "
                f"{cost[2]:.0f} MB (target 1000)",
                flush=True,
            )


if __name__ == "__main__":
    main()
