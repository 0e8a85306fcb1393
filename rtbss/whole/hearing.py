"""The engine on a recording, giving each source's sound and noting who may be speaking."""

import numpy as np
from numpy.typing import NDArray

from rtbss.array import MicArray
from rtbss.engine import Engine
from rtbss.results import Outputs
from rtbss.separator import Separator
from rtbss.settings import Settings
from rtbss.talkers.speech import DIMENSIONS, VOICED

# One look at a source that may be speaking. The chances are those of a `speech.VERDICT`.
LOOK = np.dtype(
    [
        ("time", np.float64),
        ("source", np.int32),
        ("talker", np.int32),  # the id that the live engine gave it then, or 0
        ("bearing", np.float32),
        ("azimuth", np.float32),
        ("speech", np.float32),
        ("nearest", np.float32),
        ("person", np.float32),
        ("voice", np.float16, DIMENSIONS),
    ]
)
Looks = NDArray[np.void]


class Listener(Engine):
    """In place of talkers, its outputs have the sources, numbered as they were found."""

    def __init__(self, array: MicArray, settings: Settings, playback: bool) -> None:
        super().__init__(array, settings, playback)
        self._looks = bytearray()
        self._numbers: dict[tuple[int, float], int] = {}
        self._all, self._sounded = np.arange(len(self.sources.clusters)), set[int]()

    def looks(self) -> Looks:
        """Once all is heard."""
        return np.frombuffer(self._looks, LOOK)

    def identify(self) -> None:
        super().identify()
        verdicts, sources = self.roster.identity.verdicts, self.sources
        ids = {row: talker for talker, row in self.roster.talkers.items()}
        for k in np.flatnonzero(verdicts["speech"] > VOICED).tolist():
            owner, bearing, side = sources.clusters[["owner", "bearing", "side"]].item(k)
            place = bearing, sources.directions.azimuth(bearing, side)
            heard = verdicts[["speech", "nearest", "person", "voice"]].item(k)
            look = self.time, self._number(k), ids.get(owner, 0), *place, *heard
            self._looks += np.array(look, LOOK).tobytes()

    def synthesise(self) -> Outputs:
        """A source that has just fallen asleep has a last hop, to fade."""
        stages = (self.follower or self).stages
        awake = set(stages.separation.awake[1 : stages.counters["awake"].item()].tolist())
        sounding, self._sounded = sorted(awake | self._sounded), awake
        rows = self.sum_clusters(np.array(sounding, np.intp), self._all)
        return tuple(map(self._number, sounding)), rows

    def _number(self, k: int) -> int:
        source = k, self.sources.clusters["born"].item(k)
        return self._numbers.setdefault(source, len(self._numbers))


class Hearing(Separator):
    """A `Listener`, for blocks of any length at any rate."""

    engine: Listener

    def _start(self, playback: bool) -> Listener:
        return Listener(self.array, self.settings, playback)
