"""Hops in, and blocks of any length out, at the input's rate and a fixed delay."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from rtbss.results import Floats, Outputs
from rtbss.settings import Settings
from rtbss.signal.resample import Resampler


class Delay:
    """`early` is the delay, in the engine's samples, of the resampler on the way in, if any."""

    def __init__(self, settings: Settings, rate: int, early: int) -> None:
        self.samples = -(-(2 + settings.hops_ahead) * settings.hop * rate // settings.engine_rate)
        self._queue: deque[Outputs] = deque([((), np.zeros((1, self.samples), np.float32))])
        self._up = None
        if early:
            self._up = Resampler(settings.engine_rate, rate, 1)
            self.samples += round((early / settings.engine_rate + self._up.delay) * rate)
            self._talkers: tuple[int, ...] = ()  # in the resampler
            self.put([((), np.zeros((1, early), np.float32))])

    def put(self, sounds: list[Outputs]) -> None:
        if not self._up:
            self._queue.extend(sounds)
            return
        for talkers, rows in _joined(sounds):
            if talkers != self._talkers:  # the filter rings on, in the rest for those who are gone
                moves = [1 + talkers.index(old) if old in talkers else 0 for old in self._talkers]
                self._up.remix(np.eye(len(rows), dtype=np.float32)[:, [0, *moves]])
                self._talkers = talkers
            self._queue.append((talkers, self._up.process(rows.T).T))

    def take(self, samples: int, talkers: Iterable[int]) -> tuple[dict[int, Floats], Floats]:
        """The next samples of `talkers` and anyone else who is heard in them, and of the rest."""
        sounds = self._pop(samples)
        heard, rows = sounds[0] if len(sounds) == 1 else _merged(sounds)
        voices = {talker: rows[row] for row, talker in enumerate(heard, 1)}
        for talker in talkers:
            if talker not in voices:
                voices[talker] = np.zeros(samples, np.float32)
        return voices, rows[0]

    def _pop(self, samples: int) -> list[Outputs]:
        sounds = []
        while samples:
            talkers, rows = self._queue.popleft()
            if rows.shape[1] > samples:
                self._queue.appendleft((talkers, rows[:, samples:]))
                rows = rows[:, :samples]
            sounds.append((talkers, rows))
            samples -= rows.shape[1]
        return sounds


def _joined(sounds: list[Outputs]) -> Iterator[Outputs]:
    """One sound for each run of them that has the same talkers."""
    for talkers, run in groupby(sounds, itemgetter(0)):
        yield talkers, np.concatenate([rows for _, rows in run], axis=1)


def _merged(sounds: list[Outputs]) -> Outputs:
    """One sound for all of them, in which a talker is silent where they were not remembered."""
    runs = list(_joined(sounds))
    if len(runs) == 1:
        return runs[0]
    everyone = sorted({talker for talkers, _ in runs for talker in talkers})
    merged, at = np.zeros((1 + len(everyone), sum(len(rows.T) for _, rows in runs)), np.float32), 0
    for talkers, rows in runs:
        places = [0, *(1 + everyone.index(talker) for talker in talkers)]
        merged[places, at : at + len(rows.T)], at = rows, at + len(rows.T)
    return tuple(everyone), merged
