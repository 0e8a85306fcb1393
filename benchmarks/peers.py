"""rtbss beside published methods, on the same simulated scenes.

    python benchmarks/peers.py [FOLDER OF SPEECH] [--trials N] [--seconds S]

The live engine, which finds the count, beside pyroomacoustics' AuxIVA and FastMNMF2, by SI-SDR.
They get the whole recording and the count, and run 30 iterations. AuxIVA cannot separate more
talkers than mics, and is left out there.

    python benchmarks/peers.py --words [FOLDER OF UTTERANCES] [--trials N] [--also=--live]

`rtbss separate` beside WPE with guided source separation, which is told who speaks when, by the
word errors of Whisper. The folder is laid out as LibriSpeech is, or as tests/voices.
"""

import io
import os
import shlex
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyroomacoustics as pra
import soundfile
from scipy.optimize import linear_sum_assignment
from scipy.signal import ShortTimeFFT, get_window
lazy import conversation
lazy import guided

import rtbss
from rtbss import papers
from rtbss_daemon.commands.separate import separate

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from scenes import RATE, TRIANGLE, VOICES, Source, circle, si_sdr, simulate

CASES = [(TRIANGLE, 2), (TRIANGLE, 3), (TRIANGLE, 4), (circle(6, 0.0463), 3)]  # mics, talkers
RT60S = (0.3, 0.45, 0.2)  # s; by trial
TABLES = [TRIANGLE, circle(6, 0.0463)]  # the mics, with PEOPLE round them
PEOPLE = 4
TABLE_RT60S = (0.5, 0.35, 0.7)
FLOOR = -10.0  # dB of SI-SDR, for an output that holds nothing of its talker


def live(mix, mics, talkers):
    separator = rtbss.Separator(rtbss.MicArray(mics))
    padded = np.pad(mix, ((0, separator.latency), (0, 0)))
    return [voice[separator.latency :] for voice in separator.process(padded).voices.values()]


def papers_sfcm(mix, mics, talkers):
    return list(papers.sfcm(mix, rtbss.MicArray(mics), talkers).T)


def offline(method, frame, mix, mics, talkers):
    if method is pra.bss.auxiva and talkers > len(mics):
        return None
    np.random.seed(0)  # FastMNMF2 draws its start from NumPy's global generator
    transform = ShortTimeFFT(get_window("hann", frame), frame // 4, RATE)
    spectra = method(transform.stft(mix.T).T, n_src=talkers, n_iter=30)
    return list(transform.istft(spectra.T, k1=len(mix)))


METHODS = {"rtbss": live, "sFCM, as in the paper": papers_sfcm} | {
    f"{name}, frame {frame}": partial(offline, method, frame)
    for name, method in [("AuxIVA", pra.bss.auxiva), ("FastMNMF2", pra.bss.fastmnmf2)]
    for frame in (2048, 4096)
}


def match(scene, estimates):
    """An output for each talker. One who was not found gets the first mic."""
    voices = scene.voices.T
    outputs = estimates + [scene.mix[:, 0]] * (len(voices) - len(estimates))
    scores = [[max(si_sdr(out, voice), FLOOR) for out in outputs] for voice in voices]
    return [outputs[column] for column in linear_sum_assignment(scores, maximize=True)[1]]


def gain(scene, estimates):
    """Mean dB of SI-SDR over the first mic's."""
    pairs = zip(match(scene, estimates), scene.voices.T, strict=True)
    return np.mean(
        [max(si_sdr(out, own), FLOOR) - si_sdr(scene.mix[:, 0], own) for out, own in pairs]
    )


def draw(speech, trial, mics, talkers, seconds):
    rng = np.random.default_rng([trial, len(mics), talkers])
    files = sum(path.suffix in (".flac", ".wav") for path in speech.iterdir())
    if files < talkers:
        raise click.UsageError(f"{speech} holds {files} WAV or FLAC files; give one per talker")
    seats = rng.uniform(0, 360) + 360 / talkers * (np.arange(talkers) + rng.random(talkers) / 2)
    picks = zip(rng.choice(files, talkers, replace=False), seats, strict=True)
    sources = [Source(pick, seat % 360, rng.uniform(0.9, 1.5)) for pick, seat in picks]
    rt60 = RT60S[trial % len(RT60S)]
    return simulate(sources, seconds, mics=mics, rt60=rt60, seed=trial + 1, speech=speech)


def by_gain(speech, trials, seconds):
    gains, costs = defaultdict(list), defaultdict(list)
    rtbss.Separator(rtbss.MicArray(TRIANGLE))  # loads the kernels, outside the timing
    for mics, talkers in CASES:
        for trial in range(trials):
            scene = draw(speech, trial, mics, talkers, seconds)
            for name, method in METHODS.items():
                start = time.process_time()
                estimates = method(scene.mix, mics, talkers)
                if estimates is not None:
                    costs[name].append((time.process_time() - start) / seconds)
                gains[name].append(np.nan if estimates is None else gain(scene, estimates))
    print("SI-SDR gain in dB, and seconds of CPU for each second of sound")
    print(f"{'mics, talkers':24}", *(f"{len(mics):4}, {count}" for mics, count in CASES), "    CPU")
    for name in METHODS:
        means = np.reshape(gains[name], (len(CASES), trials)).mean(axis=1)
        cells = (f"{mean:7.1f}".replace("nan", "  -") for mean in means)
        print(f"{name:24}", *cells, f"{np.mean(costs[name]):7.3f}")


def command(options, scene, turns):
    """`rtbss separate`, from file to files, but in this process."""
    with tempfile.TemporaryDirectory() as folder:
        mix, array = scene.write(folder)
        arguments = [mix, "--array", array, "--out", out := Path(folder, "out")]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            separate.main([*map(str, arguments), *shlex.split(options)], standalone_mode=False)
        return [soundfile.read(path)[0] for path in sorted(out.glob("talker-*.wav"))]


def by_words(speech, trials, seconds, model, also):
    commands = {f"rtbss separate {each}": partial(command, each) for each in ("", *also)}
    methods = {
        "The first mic": lambda scene, turns: [],
        **commands,
        "WPE and guided separation": lambda scene, turns: guided.separate(scene.mix, RATE, turns),
        "Each person alone": lambda scene, turns: list(scene.voices.T),
    }
    listener, errors, costs = conversation.Listener(model), defaultdict(list), defaultdict(list)
    for mics in TABLES:
        for trial in range(trials):
            rng, rt60 = np.random.default_rng([trial, len(mics)]), TABLE_RT60S[trial % 3]
            scene, turns = conversation.converse(speech, rng, mics, PEOPLE, seconds, rt60)
            for name, method in methods.items():
                if name in commands and not trial:
                    method(scene, turns)  # loads the kernels, outside the timing
                start = sum(os.times()[:4])  # with that of any child
                estimates = method(scene, turns)
                costs[name, len(mics)].append((sum(os.times()[:4]) - start) * RATE / len(scene.mix))
                errors[name, len(mics)] += listener.errors(match(scene, estimates), turns)
    words = [np.sum(errors["The first mic", len(mics)], axis=0)[1] for mics in TABLES]
    print(f"Word errors in % of {' and '.join(map(str, words))} words, and CPU s for 1 s of sound")
    print(f"{'':36}", *(f"{len(mics):4} mics     CPU" for mics in TABLES))
    for name in methods:
        keys = [(name, len(mics)) for mics in TABLES]
        shares = [100 * np.divide(*np.sum(errors[key], axis=0)) for key in keys]
        cells = zip(shares, (np.mean(costs[key]) for key in keys), strict=True)
        print(f"{name:36}", *(f"{share:9.1f} {cost:7.3f}" for share, cost in cells))


@click.command(help=__doc__)
@click.argument("speech", default=VOICES, type=click.Path(True, False, path_type=Path))
@click.option("--trials", default=1, type=click.IntRange(1), help="Scenes for each column.")
@click.option("--seconds", type=click.FloatRange(2), help="Of each scene: 12, or 40 with --words.")
@click.option("--words", is_flag=True, help="Compare by word errors.")
@click.option("--model", default="openai/whisper-base", help="A hub name, or a folder.")
@click.option("--also", multiple=True, help="Options for another row of `rtbss separate`.")
def main(speech, trials, seconds, words, model, also):
    if words:
        by_words(speech, trials, seconds or 40, model, also)
    else:
        by_gain(speech, trials, seconds or 12)


if __name__ == "__main__":
    main()
