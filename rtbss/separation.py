"""Sliding-window sFCM: from a frame and the clusters to each cluster's spectrum."""

from typing import NamedTuple

import numpy as np

from rtbss import context, covariances, memberships, tracking, wiener
from rtbss.box import Tally, tally
from rtbss.clusters import DISTANCE, PRIOR_DISTANCE, ROWS, Clusters
from rtbss.covariances import Covariances
from rtbss.framing import Indices
from rtbss.jit import glue
from rtbss.lanes import WIDTH, zeros
from rtbss.levels import HERTZ, SALIENCE
from rtbss.results import Floats
from rtbss.ring import Ring

# A cluster's covariance and its prior are rebuilt once in so many hops, so that no hop is slow.
TURNS, PRIOR_TURNS = 5, 31


class Separation(NamedTuple):
    """All that is learned for one set of mics."""

    clusters: Clusters
    levels: Floats
    votes: Floats
    rows: Floats  # (clusters, ROWS, row)
    voices: Floats  # a spectrum for each cluster
    model: Covariances
    priors: Covariances  # by the centroids alone, in the lower bands
    frame: memberships.Frame
    context: context.Context
    wiener: wiener.Wiener
    awake: Indices  # the clusters that sound, at its start
    is_line: bool
    hop_time: float
    tally: Tally

    @classmethod
    def create(
        cls, ring: Ring, clusters: Clusters, levels: Floats, votes: Floats, hop_time: float
    ) -> "Separation":
        hertz, mics, count = levels[HERTZ], len(ring.positions), len(clusters)
        model = Covariances.create(count, ring.positions, hertz)
        bands = int((hertz < context.REGIONS["middle"]).sum()) // WIDTH + 1
        priors = Covariances.create(count, ring.positions, hertz[: bands * WIDTH])
        return cls(
            clusters,
            levels,
            votes,
            zeros(count, ROWS, len(hertz)),
            zeros(count, 2, len(hertz)),
            model,
            priors._replace(gains=model.gains),
            memberships.Frame.create(mics, len(hertz) // WIDTH),
            context.Context.create(count, hertz, ring.traits),
            wiener.Wiener.create(mics, hop_time),
            np.zeros(count, np.intp),
            ring.is_line,
            hop_time,
            tally(hops=0),
        )

    def restart(self, k: int) -> None:
        """Let cluster k know nothing but its centroid."""
        self.rows[k] = self.model.heard[k] = 0
        for model in self.model, self.priors:
            covariances.rebuild(model, self.clusters, k)


@glue
def assign(part: Separation, spectrum: Floats, known: Indices) -> int:
    """Share each bin among those of `known` that sound. They go in `awake`; returns how many."""
    rows, levels, frame, clusters = part.rows, part.levels, part.frame, part.clusters
    memberships.normalise(spectrum, levels, frame)
    memberships.assign(frame.outers, part.model.inverses, known, rows, DISTANCE)
    count = tracking.wake(rows, levels, part.votes, clusters, known, part.hop_time, part.awake)
    awake = part.awake[:count]
    memberships.assign(frame.outers, part.priors.inverses, awake, rows, PRIOR_DISTANCE)
    wiener.estimate(part.wiener, part.model.matrices, frame.vectors, levels, awake, rows)
    context.find_harmonics(part.context.combs, levels, awake, rows)
    context.summarise(levels, clusters, awake, rows, part.context.summaries)
    return count


@glue
def separate(part: Separation, awake: Indices) -> None:
    """Bring in each bin's context, fill in the voices, and learn from them."""
    rows, levels, frame, clusters = part.rows, part.levels, part.frame, part.clusters
    model, step = part.model, part.hop_time
    context.weigh(part.context, levels, awake, rows)
    wiener.apply(
        part.wiener, model.matrices, frame.vectors, levels, awake, rows, clusters, part.voices
    )
    covariances.learn(model, rows, awake, frame.outers, levels[SALIENCE], step)
    tracking.follow(rows, part.votes, clusters, awake, part.is_line, step, model.heard)
    part.tally[0].hops += 1
    turn = part.tally[0].hops
    for place in range(turn % TURNS, len(awake), TURNS):
        covariances.rebuild(model, clusters, awake[place])
    if turn % PRIOR_TURNS < len(awake):
        covariances.rebuild(part.priors, clusters, awake[turn % PRIOR_TURNS])
