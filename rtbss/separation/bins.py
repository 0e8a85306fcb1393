"""What sFCM keeps on each cluster in each bin."""

from typing import NamedTuple

from rtbss.kernels.jit import inline
from rtbss.kernels.simd import Lanes, lanes, named, zeros
from rtbss.results import Floats


class Bins(NamedTuple):
    """One cluster's rows, each with a value for every bin. Variances are parts of its power."""

    distance: Lanes  # of the bin from the cluster, under the cluster's covariance
    membership: Lanes  # by that distance alone
    log_determinant: Lanes  # log2 of that covariance's, over the number of mics
    prior_distance: Lanes  # these three are the same, by its centroid alone
    prior_membership: Lanes
    prior_log_determinant: Lanes
    guess: Lanes  # the cluster's variance before a Wiener filter
    variance: Lanes  # and after one
    share: Lanes  # of that variance in all clusters'
    power: Lanes  # that variance as a power
    comb: Lanes  # how near the bin lies to a harmonic of the cluster's pitch
    envelope: Lanes  # its part of the power in the bin's band
    correction: Lanes  # that part, over its share of the band
    last_power: Lanes  # these two are final, of the last frame
    last_share: Lanes
    tail: Lanes  # of its power, dying as a room's echo does
    usual: Lanes  # its long-term power
    mass: Lanes  # the weight of all that its covariance was learned from
    update_weight: Lanes  # with which its covariance learns from this frame
    masking: Lanes  # how far its voice is taken by a mask instead of the filter
    kept: Lanes  # the part of its voice that is not left to the rest


POWER, ENVELOPE, CORRECTION, MASS = map(
    Bins._fields.index, ("power", "envelope", "correction", "mass")
)


def create(clusters: int, row: int) -> Floats:
    """The rows of all clusters, in one array."""
    return zeros(clusters, len(Bins._fields), row)


def view(rows: Floats) -> Bins:
    """For NumPy: each is (clusters, row)."""
    return Bins(*rows.swapaxes(0, 1))


@inline
def of(rows: Floats, k: int) -> Bins:
    """For a kernel: the bands of cluster k."""
    own: Bins = named(Bins, lanes(rows)[k])
    return own
