"""A simulated conversation whose words are known, and the words that a recogniser gets wrong."""

import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import click
import jiwer
import numpy as np
import soundfile
from scipy.signal import resample_poly

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "clients" / "examples")]
os.environ.setdefault("USE_HUB_KERNELS", "NO")  # or transformers asks for another package

from transcribe import Recogniser  # noqa: E402

from scenes import LEVEL, RATE, Source, simulate  # noqa: E402

OVERLAP = (-0.3, 3.0)  # s by which a turn starts before the last has ended
LONGEST = 30.0  # s of a turn; Whisper hears no more
PLAIN = jiwer.Compose([jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.wer_default])


class Turn(NamedTuple):
    talker: int
    samples: slice
    words: str


def utterances(folder):
    """{talker: [(path, words)]}. Files are named TALKER-anything, and their words are in a .txt
    file of the same name, or on a line that starts with that name, as in LibriSpeech."""
    texts = {path.stem: path.read_text() for path in folder.rglob("*.txt")}
    texts |= dict(line.partition(" ")[::2] for text in texts.values() for line in text.splitlines())
    talkers = defaultdict(list)
    for path in sorted([*folder.rglob("*.flac"), *folder.rglob("*.wav")]):
        if path.stem in texts and soundfile.info(path).duration < LONGEST:
            talkers[path.stem.split("-")[0]].append((path, " ".join(texts[path.stem].split())))
    return talkers


def converse(folder, rng, mics, people, seconds, rt60):
    """A scene and its turns. People speak in turn, and the last to start within `seconds` ends."""
    known = utterances(folder)
    if len(known) < people:
        raise click.UsageError(f"{folder} has words for {len(known)} talkers; give {people}")
    left = [rng.permutation(known[name]).tolist() for name in rng.permutation([*known])[:people]]
    turns, sounds, start = [], defaultdict(list), RATE
    while start < seconds * RATE and left[talker := len(turns) % people]:
        path, words = left[talker].pop()
        sound, rate = soundfile.read(path, always_2d=True)
        sounds[talker].append(sound := resample_poly(sound[:, 0], RATE, rate))
        turns.append(Turn(talker, slice(start, start + len(sound)), words))
        start += max(len(sound) - round(rng.uniform(*OVERLAP) * RATE), RATE)
    seats = rng.uniform(0, 360) + 360 / people * (np.arange(people) + rng.random(people) / 2)
    sources = []
    for talker, own in sounds.items():
        spans = [(at.start / RATE, at.stop / RATE) for who, at, _ in turns if who == talker]
        sources.append(Source(np.concat(own), seats[talker], rng.uniform(0.9, 2), spans=spans))
    length = 1 + max(turn.samples.stop for turn in turns) / RATE
    return simulate(sources, length, mics=mics, rt60=rt60, noise_db=-30), turns


class Listener:
    def __init__(self, model):
        self._recognise = Recogniser(model, "en")

    def errors(self, voices, turns):
        """Of each turn, cut at its true times from its talker's voice: the wrong words, and all.

        A turn counts for no more errors than it has words.
        """
        for talker, samples, words in turns:
            sound = voices[talker][samples]
            heard = self._recognise(LEVEL * sound / (sound.std() + 1e-9), RATE)
            edits = jiwer.process_words(words, heard, PLAIN, PLAIN)
            count = len(edits.references[0])
            yield min(edits.substitutions + edits.deletions + edits.insertions, count), count
