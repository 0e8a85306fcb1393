"""Loudness by FFmpeg's meter, and synthetic speech at a given loudness."""

import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import soundfile as sf

VOICES = sorted((Path(__file__).parent / "voices").glob("*.flac"))


def loudness(samples, rate=16_000):
    """Integrated, in LUFS."""
    command = f"ffmpeg -nostats -f f32le -ar {rate} -i - -af ebur128=framelog=verbose -f null -"
    pcm = np.asarray(samples, "<f4").tobytes()
    report = subprocess.run(command.split(), input=pcm, capture_output=True, check=True).stderr
    return float(re.findall(rb" I:\s+(\S+) LUFS", report)[-1])


@cache
def speech(voice, lufs):
    """Ten seconds at 16 kHz."""
    samples = sf.read(VOICES[voice], 160_000, dtype="float32")[0]
    return samples * 10 ** ((lufs - loudness(samples)) / 20)
