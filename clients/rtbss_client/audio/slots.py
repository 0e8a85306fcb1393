"""Talkers who come and go, on a fixed number of channels."""

from collections.abc import Mapping

import numpy as np

from rtbss_client.items import Block, Floats

KEEP = 1.0  # s of silence before a talker can lose their slot; longer than a breath
FLOOR_TIME = 0.15  # s over which a talker's power is averaged
TAKE_OVER = 5.0  # times the main talker's power, which it takes to become the main talker


class Slots:
    """A talker takes a free slot, or else that of whoever has been silent longest."""

    def __init__(self, count: int) -> None:
        self.talkers: list[int | None] = [None] * count
        self._heard = [0.0] * count
        self._session = ""

    def __call__(self, block: Block) -> Floats:
        """The slots' voices, shaped (slots, samples)."""
        if block.session != self._session:  # time starts again
            latest, self._session = max(self._heard, default=0.0), block.session
            self._heard = [heard - latest + block.time for heard in self._heard]
        self.talkers = [talker if talker in block.voices else None for talker in self.talkers]
        sounding = [talker for talker, voice in block.voices.items() if voice.any()]
        for slot, holder in enumerate(self.talkers):
            if holder in sounding:
                self._heard[slot] = block.time
        for talker in sounding:
            if talker not in self.talkers:
                self._seat(talker, block.time)
        voices = np.zeros((len(self.talkers), len(block.rest)), np.float32)
        for slot, holder in enumerate(self.talkers):
            if holder is not None:
                voices[slot] = block.voices[holder]
        return voices

    def merge(self, talker: int, into: int) -> None:
        """The voice stays in the slot where it was last heard, and any other slot is freed."""
        if talker in self.talkers:
            heirs: Mapping[int | None, int | None] = {talker: into, into: None}
            self.talkers = [heirs.get(holder, holder) for holder in self.talkers]

    def _seat(self, talker: int, time: float) -> None:
        if None in self.talkers:
            slot = self.talkers.index(None)
        elif self._heard and time - min(self._heard) > KEEP:
            slot = self._heard.index(min(self._heard))
        else:
            return
        self.talkers[slot], self._heard[slot] = talker, time


class MainTalker:
    """Whoever holds the floor. They keep it until they fall silent, or another is much louder."""

    def __init__(self) -> None:
        self.talker: int | None = None
        self._powers: dict[int | None, float] = {}

    def __call__(self, block: Block) -> Floats:
        """Their voice. A change of talker is a crossfade, one block long."""
        count, before = len(block.rest), self.talker
        step = min(count / block.rate / FLOOR_TIME, 1)
        self._powers = {
            talker: (1 - step) * self._powers.get(talker, 0) + step * float(voice @ voice) / count
            for talker, voice in block.voices.items()
            if voice.any()
        }
        loudest = max(self._powers, key=self._powers.__getitem__, default=None)
        if self._powers.get(loudest, 0) > TAKE_OVER * self._powers.get(before, 0):
            self.talker = loudest
        elif before not in block.voices:
            self.talker = None
        old, new = (block.voice(talker or 0) for talker in (before, self.talker))
        return new if before == self.talker else old + (new - old) * _fade(count)

    def merge(self, talker: int, into: int) -> None:
        if self.talker == talker:
            self.talker, self._powers[into] = into, self._powers.get(talker, 0)


def _fade(count: int) -> Floats:
    return np.linspace(0, 1, count, dtype=np.float32)
