"""The filtering stages once more, a little behind the engine, with what it has learned since.

So a first word has its cluster and its owner, and a turn's first frames their covariances.
"""

from collections import deque
from copy import copy

import numpy as np

from rtbss.kernels.state import Box
from rtbss.location.clusters import CLUSTER, NOBODY, Clusters
from rtbss.location.directions import degrees_apart
from rtbss.results import Floats, Indices
from rtbss.separation import bins, covariances
from rtbss.settings import Settings
from rtbss.signal.framing import Frames
from rtbss.stages import Stages, new_counters

TRACKING_LAG = 0.1  # s by which a centroid is behind someone who moves
STILL = 8.0  # degrees; from further off, what is learned later is of another place


class Follower:
    def __init__(self, leader: Clusters, mics: int, settings: Settings) -> None:
        self.clusters, self.input = np.zeros_like(leader), np.zeros((mics, settings.hop), "f")
        self.frames, self.counters = Frames.create(mics, len(leader), settings), new_counters()
        self._leader, hops = leader, settings.hops_ahead
        self._inputs: deque[tuple[Floats, bool, Floats | None]] = deque(maxlen=hops + 1)
        self._past = deque(
            [leader.tobytes()], max(hops - round(TRACKING_LAG / settings.hop_time), 1)
        )

    def use(self, stages: Stages, leader: Stages) -> None:
        """Take these stages as its own, but for the leader's prediction of the reverberation."""
        reverb = stages.reverb._replace(filters=leader.reverb.filters)
        self.stages = stages._replace(reverb=reverb, leads=False)
        self.box, self._ahead = Box(self.stages), leader.separation

    def take(self, hop: Floats, sounds: bool, echo: Floats | None) -> None:
        """Go on to the hop of a moment ago. `echo` is what a canceller expects to have left."""
        self._inputs.append((hop[: len(self.input)].copy(), sounds, copy(echo)))
        if len(self._inputs) == self._inputs.maxlen:
            self.input[:], self.counters["sounds"], echo = self._inputs[0]
            if echo is not None:
                self.stages.levels.expect_echo(echo)
        self._past.append(self._leader.tobytes())
        now, then = self._leader["owner"], self._then()
        before = then["owner"] * (then["born"] == self._leader["born"])
        self.clusters["owner"] = np.where(now == NOBODY, before, now)

    def restart(self, k: int) -> None:
        self.clusters[k] = self._leader[k]
        self.stages.separation.restart(self.clusters, k)

    def catch_up(self, known: Indices) -> None:
        """Take over what the leader knows of each cluster that sounds, unless it has moved on."""
        own, part, then, now = self.clusters, self.stages.separation, self._then(), self._leader
        for k in known[(own["awake"][known] > 0) | (now["awake"][known] > 0)].tolist():
            sounded = then["born"][k] == now["born"][k] and then["sounding"][k] > 0
            moves = sounded and degrees_apart(then["bearing"][k], now["bearing"][k]) > STILL
            for field in "direction", "bearing":
                own[field][k] = (then if moves else now)[field][k]
            if not moves:
                own["anchor"][k] = now["bearing"][k]
                part.model.heard[k] = self._ahead.model.heard[k]
                part.rows[k, bins.MASS] = self._ahead.rows[k, bins.MASS]
                covariances.rebuild(part.model, own, k)

    def _then(self) -> Clusters:
        return np.frombuffer(self._past[0], CLUSTER)
