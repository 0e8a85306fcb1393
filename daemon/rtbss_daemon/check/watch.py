"""Holding a room's or a file's sound against its array file, while the engine runs."""

import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from rtbss.geometry.excerpt import is_lively
from rtbss.layout import Array
from rtbss.results import Floats
lazy from rtbss_daemon.check.diagnosis import diagnose

PIECE, SHORTEST = 8.0, 2.0  # s that are judged at once
LONGEST_REST = 112.0  # s between pieces
APART = 12.0  # s between the pieces of a process's live rooms, which would else stall them all


class ArrayWatch:
    """Pieces are judged ever more rarely, until one contradicts the file.

    `verdict` says how the last that could be judged did so, and `fits` counts those that did not.
    """

    def __init__(self, array: Array, rate: int) -> None:
        self.verdict, self.fits = "", 0
        self._array, self._rate = array, rate
        self._blocks: list[bytes] = []
        self._faulty: set[int] = set()
        self._channels = 0
        self._samples = 0  # in hand; less than 0 during a rest
        self._rest = 0.0  # s

    def add(self, pcm: bytes, channels: int) -> bool:
        """Take float32 samples of all the source's channels, and say whether a piece is ready."""
        if channels != self._channels:
            self._channels, self._blocks, self._samples = channels, [], 0
        if self._samples >= 0:
            self._blocks.append(pcm)
        self._samples += len(pcm) // (4 * channels)
        return self._samples >= PIECE * self._rate

    def leave_out(self, mics: Collection[int]) -> None:
        """Those that the engine finds faulty now."""
        self._faulty.update(mics)

    def judge(self) -> None:
        """The piece in hand, even if it is not whole."""
        self._judge(*self._take_piece())

    def _take_piece(self) -> tuple[Floats, set[int]]:
        sound = np.frombuffer(b"".join(self._blocks), "<f4").reshape(-1, self._channels or 1)
        faulty, self._faulty = self._faulty, set()
        self._blocks, self._samples = [], -round(self._rest * self._rate)
        return sound, faulty

    def _judge(self, sound: Floats, faulty: set[int]) -> None:
        too_short = len(sound) < SHORTEST * self._rate
        if too_short or not is_lively(sound[:, self._array.channels], self._rate):
            self._rest = 0
            return
        sound = np.nan_to_num(sound, posinf=0, neginf=0)
        fit, problem = diagnose(sound, self._rate, self._array, faulty)
        if fit:
            self.verdict, self.fits = problem, self.fits + (not problem)
        self._rest = PIECE if self.verdict else min(max(2 * self._rest, PIECE / 4), LONGEST_REST)


class LiveWatch(ArrayWatch):
    """The rooms of a process take turns, and one thread judges for all."""

    _thread = ThreadPoolExecutor(1)
    _next_turn = 0.0

    def __init__(self, array: Array, rate: int) -> None:
        super().__init__(array, rate)
        self._has_turn = False

    def hear(self, pcm: bytes, channels: int) -> None:
        if self.add(pcm, channels):
            self._has_turn = False
            with suppress(RuntimeError):  # no thread can be started now
                judging = self._thread.submit(self._judge, *self._take_piece())
                judging.add_done_callback(Future.result)  # which logs a fault
        elif self._blocks and not self._has_turn:
            now, self._has_turn = time.monotonic(), True
            turn = max(LiveWatch._next_turn, now)
            LiveWatch._next_turn = turn + APART
            self._blocks, self._samples = [], -round((turn - now) * self._rate)
