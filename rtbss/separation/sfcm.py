"""The state of sliding-window sFCM: all that is learned for one set of mics."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rtbss.kernels.jit import glue
from rtbss.kernels.simd import WIDTH, zeros
from rtbss.kernels.state import Counters, counters
from rtbss.location.clusters import Clusters
from rtbss.location.directions import Directions
from rtbss.results import Floats, Indices
from rtbss.separation import bins, covariances
from rtbss.separation.context import REGIONS, Context
from rtbss.separation.covariances import Covariances
from rtbss.separation.envelopes import Envelopes
from rtbss.separation.harmonics import Combs
from rtbss.separation.memberships import Frame
from rtbss.separation.wiener import Wiener
from rtbss.settings import Settings

# A cluster's covariance and its prior are rebuilt once in so many hops, so that no hop is slow.
REBUILD_HOPS, PRIOR_HOPS = 5, 31


class Separation(NamedTuple):
    rows: Floats  # of `bins`
    voices: Floats  # a spectrum for each cluster
    model: Covariances
    priors: Covariances  # by the centroids alone, in the lower bands
    frame: Frame
    combs: Combs
    envelopes: Envelopes
    context: Context
    wiener: Wiener
    awake: Indices  # the clusters that sound, at its start
    counters: Counters

    @classmethod
    def create(
        cls, directions: Directions, clusters: int, hertz: Floats, settings: Settings, weights: Path
    ) -> Self:
        positions = directions.positions
        model = Covariances.create(clusters, positions, hertz)
        bands = int((hertz < REGIONS["middle"]).sum()) // WIDTH + 1
        priors = Covariances.create(clusters, positions, hertz[: bands * WIDTH])
        return cls(
            bins.create(clusters, len(hertz)),
            zeros(clusters, 2, len(hertz)),
            model,
            priors._replace(gains=model.gains),
            Frame.create(len(positions), len(hertz) // WIDTH),
            Combs.create(clusters, hertz),
            Envelopes.create(
                clusters, hertz, directions.traits, settings.hop_time, weights, settings.keep_reverb
            ),
            Context.create(clusters, hertz, directions.traits, weights, settings.keep_reverb),
            Wiener.create(len(positions), settings.hop_time),
            np.zeros(clusters, np.intp),
            counters(hops=0),
        )

    def restart(self, clusters: Clusters, k: int) -> None:
        """Let cluster k know nothing but its centroid."""
        self.rows[k] = self.model.heard[k] = self.context.states[k] = 0
        self.envelopes.states[k] = 0
        for model in self.model, self.priors:
            covariances.rebuild(model, clusters, k)


@glue
def rebuild_some(part: Separation, clusters: Clusters, awake: Indices) -> None:
    """Bring up to date the covariances whose turn it is."""
    part.counters[0].hops += 1
    hops = part.counters[0].hops
    for place in range(hops % REBUILD_HOPS, len(awake), REBUILD_HOPS):
        covariances.rebuild(part.model, clusters, awake[place])
    if hops % PRIOR_HOPS < len(awake):
        covariances.rebuild(part.priors, clusters, awake[hops % PRIOR_HOPS])
