"""Whether a cluster is awake, where it moves and whether it sounds, each against its equation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernels.equations import BINS, HOP_TIME, callable_from_python
from rtbss.location import votes
from rtbss.location.directions import degrees_apart
from rtbss.separation import activity, bins, tracking
from rtbss.signal import levels

wake, follow, listen = map(callable_from_python, (tracking.wake, tracking.follow, activity.follow))
KNOWN = np.arange(3)


def test_a_cluster_is_awake_while_it_holds_salient_bins_or_gets_votes(stages):
    part, clusters, vote = stages.separation, stages.clusters[:3], stages.votes.rows
    own, salience = bins.view(part.rows[:3]), stages.levels.rows[levels.SALIENCE]
    own.membership[1], clusters["bearing"][1], clusters["awake"][1] = 0.1, 290, 0
    presence = own.membership**3 @ salience / (salience.sum() + 32)
    gaps = degrees_apart(vote[votes.BEARING], clusters["bearing"][:, None])
    near = np.exp(-0.5 * (gaps / tracking.REACH) ** 2)
    near[0] = 1
    fresh, before = near @ vote[votes.WEIGHT], clusters.copy()

    assert wake(part.rows, stages.levels.rows, vote, clusters, KNOWN, HOP_TIME, part.awake) == 2
    assert part.awake[:2].tolist() == [0, 2]
    assert_allclose(clusters["presence"], presence, rtol=1e-4)
    assert_allclose(clusters["fresh"], fresh, rtol=0.01, atol=1e-4)
    recent = before["votes"] * np.exp(-HOP_TIME / tracking.VOTES_TIME) + fresh
    assert_allclose(clusters["votes"], recent, rtol=0.01)
    change = (presence - before["activity"]) * HOP_TIME / tracking.ACTIVITY_TIME
    assert_allclose(clusters["activity"], before["activity"] + change, rtol=1e-4)


@pytest.mark.parametrize("offset", [2, 10])
def test_a_centroid_moves_to_the_mean_of_its_votes_by_their_squared_memberships(
    stages, rng, offset
):
    part, cluster, vote = stages.separation, stages.clusters[1], stages.votes.rows
    bearings = cluster["bearing"] + offset + rng.normal(0, 3, 512)
    turns, share = np.radians(bearings), bins.view(part.rows).last_share[1, BINS]
    share[:] = rng.random(512)
    vote[:, BINS] = np.cos(turns), np.sin(turns), 0 * turns, bearings, rng.random(512)
    cluster["mass"], cluster["anchor"], cluster["walked"] = 5, cluster["bearing"], 0
    gaps = degrees_apart(bearings, cluster["bearing"]) / tracking.GRASP
    weights = vote[votes.WEIGHT, BINS] * share**2
    near = weights * np.maximum(1 - gaps**2, 0)
    new = near.sum() - weights[(gaps > 1) & (gaps < 2)].sum()
    haste = 1 + (cluster["drift"] / tracking.DRIFTING) ** 2
    mass = 5 * np.exp(-HOP_TIME * haste / tracking.WINDOW_TIME) + new
    pull = np.average(vote[:3, BINS], axis=1, weights=near) - cluster["direction"]
    centroid = cluster["direction"] + pull * new / (mass + tracking.INERTIA)
    heard = part.model.heard[1].copy()

    follow(part.rows, vote, stages.clusters, KNOWN[:2], False, HOP_TIME, part.model.heard)
    assert_allclose(cluster["direction"], centroid, atol=1e-4)
    assert_allclose(cluster["mass"], mass, rtol=1e-4)
    assert degrees_apart(cluster["bearing"], np.degrees(np.arctan2(*centroid[1::-1]))) < 0.01
    assert_allclose(part.model.heard[1], heard * (tracking.SURVIVING if offset == 10 else 1))


@pytest.mark.parametrize(
    ("power", "fresh", "salient", "sounds"),
    [(1, 1, True, True), (1, 0, True, False), (0.01, 1, True, False), (1, 1, False, False)],
)
def test_sounding_takes_votes_and_a_share_of_the_rooms_power(stages, power, fresh, salient, sounds):
    clusters = stages.clusters[:3]
    clusters["power"], clusters["fresh"], clusters["sounding"] = (1, power, 0), fresh, 0
    level = clusters["level"] + HOP_TIME / activity.LEVEL_TIME * (
        2 * clusters["power"] - clusters["level"]
    )
    listen(clusters, KNOWN, 2.0, HOP_TIME, 9.0, salient)
    assert_allclose(clusters["level"], level, rtol=1e-5)
    assert_allclose(clusters["loudness"][0], level.sum(), rtol=1e-5)
    assert (clusters["sounding"] > 0).tolist() == [False, sounds, False]
    assert (clusters["heard"][1] == 9) == sounds
