"""Whether a source is speech, and how its voice sounds. Two recurrent networks say so."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rtbss.kernels import network
from rtbss.kernels.jit import routine
from rtbss.kernels.network import Network
from rtbss.kernels.simd import zeros
from rtbss.location.clusters import Clusters
from rtbss.location.directions import Traits
from rtbss.results import Floats, Indices
from rtbss.separation.harmonics import Combs
from rtbss.talkers.features import INPUTS, SIZE, Features

# log2 of the odds that someone speaks at the source's place; that no other source is nearer to
# them; that the source deserves an id, by all that it has heard; that nothing is there at all; and
# that it is who last spoke through its neighbour.
OUTPUTS = ("speech", "nearest", "person", "ghost", "same")
DIMENSIONS = 64  # of a voice's embedding
EMBEDDING = tuple(f"dimension {n}" for n in range(DIMENSIONS))
VOICED = 0.3  # the chance of speech from which the voice is embedded
BREAK = 16  # looks without speech, after which the voice is forgotten: it may be another's

# Each output as a chance, and this look's part of an embedding, which is a sum over looks.
VERDICT = np.dtype(
    [
        *((name, np.float32) for name in OUTPUTS),
        ("voice", np.float32, DIMENSIONS),
        ("awake", np.bool),
        ("neighbour", np.int64),  # its cluster
        ("pause", np.int64),  # looks since the last speech
    ],
    align=True,
)
Verdicts = NDArray[np.void]


class Speech(NamedTuple):
    verdicts: Verdicts  # of each cluster
    features: Features
    networks: tuple[Network, Network]  # for speech, and for the voice
    states: Floats  # (clusters, 2, a network's memory)
    scratch: Floats

    @classmethod
    def create(
        cls, verdicts: Verdicts, hertz: Floats, combs: Combs, traits: Traits, weights: Path
    ) -> Self:
        nets = (
            network.load(weights / "speech.npz", INPUTS, OUTPUTS),
            network.load(weights / "voice.npz", INPUTS, EMBEDDING),
        )
        return cls(
            verdicts,
            Features.create(len(verdicts), hertz, combs, traits),
            nets,
            zeros(len(verdicts), 2, max(net.memory for net in nets)),
            network.scratch(*nets),
        )

    def restart(self, k: int) -> None:
        self.states[k] = self.features.powers[k] = 0


@routine
def listen(heard: Speech, clusters: Clusters, which: Indices) -> None:
    """Give the verdict on each source. One that is not among `which` is silent."""
    for k, verdict in enumerate(heard.verdicts):
        verdict.speech, verdict.awake = 0, False
        verdict.pause += 1
        if verdict.pause == BREAK + 1:
            for unit in range(heard.states.shape[2]):
                heard.states[k, 1, unit] = 0
            for n in range(DIMENSIONS):
                verdict.voice[n] = 0
    for k in which:
        if not clusters[k].found:
            continue
        verdict, odds = heard.verdicts[k], heard.scratch[_run(heard, k, 0)]
        for n in range(len(OUTPUTS)):
            odds[n] = 1 / (1 + 2.0 ** -odds[n])
        verdict.speech, verdict.nearest = odds[0], odds[1]
        verdict.person, verdict.ghost, verdict.awake = odds[2], odds[3], True
        verdict.same, verdict.neighbour = odds[4], heard.features.neighbours[k]
        if verdict.speech > VOICED:
            voice, verdict.pause = heard.scratch[_run(heard, k, 1)], 0
            for n in range(DIMENSIONS):
                verdict.voice[n] = voice[n]


@routine
def _run(heard: Speech, k: int, which: int) -> int:
    """The row of the scratch that has a network's outputs."""
    units = heard.scratch
    for n in range(SIZE):
        units[0, n] = heard.features.rows[k, n]
    return network.run(heard.networks[which], units, heard.states[k, which])
