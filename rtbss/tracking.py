"""What each cluster does from hop to hop: whether it sounds, where it moves, whether it speaks."""

import math

from rtbss import levels
from rtbss.clusters import BACKGROUND, LAST_POWER, LAST_SHARE, MASS, MEMBERSHIP, TAIL, Clusters
from rtbss.framing import Indices
from rtbss.jit import routine
from rtbss.lanes import TINY, exp2, full, lanes, total
from rtbss.results import Floats
from rtbss.ring import apart, swing, turn
from rtbss.votes import BEARING, WEIGHT, X, Y, Z

REACH = 7.0  # degrees; the standard deviation of a talker's votes round their centroid
VOTES_TIME = 0.1  # s
ACTIVITY_TIME = 0.25  # s
WAKING_PRESENCE = 0.05
WAKING_VOTES = 0.3
AWAKE_TIME = 0.6  # s; past the echo of a last word

GRASP = 15.0  # degrees from a centroid within which votes move it; half as many again if it walks
WINDOW_TIME = 1.0  # s; of the votes that place a centroid
DRIFT_VOTES = 40.0  # over which the drift of the latest votes is averaged
DRIFTING = 1.0  # degrees of drift at which the window is halved
WALK_TIME = 4.0  # s
WALKING = 10.0  # degrees covered in that time
PASSING = 25.0  # degrees from a walker within which the others stay put
INERTIA = 15.0  # votes; the least that a centroid's window is taken to hold
MOVED = 4.0  # degrees from where a covariance was learned, at which it is half forgotten

LEVEL_TIME = 0.05  # s
LOUDNESS_TIME = 2.0  # s of speaking
SPEECH_SHARE = 0.03  # of all the power in the room
SPEECH_VOTES = 0.25  # in one frame
SOFTEST, LOUD = 0.002, 0.017  # of a talker's loudness
PAUSE = 0.25  # s between words
ECHOING_PAUSE = 0.18  # s; the same from when a voice is last loud, which its echo prolongs


@routine
def wake(
    rows: Floats,
    level: Floats,
    votes: Floats,
    clusters: Clusters,
    known: Indices,
    hop_time: float,
    awake: Indices,
) -> int:
    """List in `awake` the clusters that are worth separating, and return how many they are."""
    row, vote, salience = lanes(rows), lanes(votes), lanes(level)[levels.SALIENCE]
    count = 0
    for k in known:
        cluster, sure, salient, near = clusters[k], full(0.0), full(1.0), full(0.0)
        for band in range(1, len(salience) - 1):
            membership = row[k, MEMBERSHIP, band]
            sure += membership * membership * membership * salience[band]
            salient += salience[band]
            gap = apart(vote[BEARING, band], cluster.bearing) * (1 / REACH)
            near += vote[WEIGHT, band] * (full(1.0) if k == BACKGROUND else exp2(-0.72 * gap * gap))
        cluster.presence = total(sure) / total(salient)
        cluster.activity += hop_time / ACTIVITY_TIME * (cluster.presence - cluster.activity) + TINY
        cluster.fresh = total(near)
        cluster.votes = cluster.votes * math.exp(-hop_time / VOTES_TIME) + cluster.fresh + TINY
        if k == BACKGROUND or cluster.presence > WAKING_PRESENCE or cluster.fresh > WAKING_VOTES:
            if cluster.awake <= 0:
                for band in range(len(salience)):
                    row[k, LAST_POWER, band] = row[k, LAST_SHARE, band] = full(0.0)
                    row[k, TAIL, band] = full(0.0)
            cluster.awake = AWAKE_TIME
        if cluster.awake > 0:
            awake[count], count = k, count + 1
    return count


@routine
def follow(
    rows: Floats,
    votes: Floats,
    clusters: Clusters,
    which: Indices,
    is_line: bool,
    hop_time: float,
    heard: Floats,
) -> None:
    """sFCM's centroid update, warm-started: the window's votes, by their final memberships.

    A silent talker has no memberships, so their centroid stays where it is.
    """
    row, vote = lanes(rows), lanes(votes)
    for k in which:
        cluster, mass, x, y, z = clusters[k], full(0.0), full(0.0), full(0.0), full(0.0)
        if not cluster.id:
            continue
        reach, beside = GRASP * (1.5 if abs(cluster.walked) > WALKING else 1.0), full(0.0)
        for band in range(1, vote.shape[1] - 1):
            gap = apart(vote[BEARING, band], cluster.bearing) * (1 / reach)
            share, near = row[k, LAST_SHARE, band], max(1 - gap * gap, 0.0)
            weight = vote[WEIGHT, band] * share * share
            beside += weight * (gap > 1.0) * (full(2.0) > gap)
            weight *= near
            mass += weight
            x += weight * vote[X, band]
            y += weight * vote[Y, band]
            z += weight * vote[Z, band]
        votes_in, centroid, before = total(mass), cluster.direction, cluster.bearing
        new = votes_in * max(1 - total(beside) / (votes_in + TINY), 0)  # not a neighbour's strays
        for other in which:  # a walker who passes someone coasts on, and takes nobody along
            gap, pace = abs(turn(before, clusters[other].bearing)), abs(clusters[other].walked)
            if clusters[other].id and pace > max(WALKING, abs(cluster.walked)) and gap < PASSING:
                new = 0.0
            elif clusters[other].id and abs(cluster.walked) > max(WALKING, pace) and gap < GRASP:
                new = 0.0
                cluster.bearing = swing(centroid, cluster.walked * hop_time / WALK_TIME, is_line)
        if new < 0.01:
            continue
        haste = 1 + (cluster.drift / DRIFTING) ** 2
        cluster.mass = cluster.mass * math.exp(-hop_time * haste / WINDOW_TIME) + new
        step = new / (cluster.mass + INERTIA)
        for axis, moment in enumerate((total(x), total(y), total(z))):
            centroid[axis] += step * (moment / votes_in - centroid[axis])
        cluster.bearing = swing(centroid, 0.0, is_line)
        offset = turn(before, cluster.bearing) / step
        cluster.drift += (offset - cluster.drift) * new / (new + DRIFT_VOTES)
        if abs(turn(cluster.anchor, cluster.bearing)) > MOVED:
            cluster.anchor = cluster.bearing
            for band in range(row.shape[2]):
                row[k, MASS, band] *= 0.5
                for at in range(heard.shape[1]):
                    lanes(heard)[k, at, band] *= 0.5


@routine
def listen(
    clusters: Clusters, known: Indices, scale: float, hop_time: float, time: float, salient: bool
) -> None:
    """Follow each cluster's level, and say who speaks. The background's loudness is the room's.

    Speech starts with votes for the talker's place, and lasts while their voice stays loud.
    """
    room, clusters[BACKGROUND].loudness = TINY, 0
    for k in known:
        cluster = clusters[k]
        cluster.power *= scale
        cluster.level += min(hop_time / LEVEL_TIME, 1) * (cluster.power - cluster.level) + TINY
        clusters[BACKGROUND].loudness += cluster.level
        room += cluster.power
    for k in known:
        cluster = clusters[k]
        power, cluster.power = cluster.power, 0
        cluster.walked = turn(cluster.origin, cluster.bearing)
        cluster.origin += cluster.walked * hop_time / WALK_TIME
        cluster.awake -= hop_time
        cluster.speaking -= hop_time
        if k == BACKGROUND or not salient or power < SPEECH_SHARE * room:
            continue
        if cluster.fresh > SPEECH_VOTES and power > SOFTEST * cluster.loudness:
            cluster.speaking = PAUSE
        if cluster.speaking > 0:
            cluster.heard, cluster.awake = time, AWAKE_TIME
            cluster.loudness = max(cluster.loudness * (1 - hop_time / LOUDNESS_TIME), power)
            if power > LOUD * cluster.loudness:
                cluster.speaking = max(cluster.speaking, ECHOING_PAUSE)
        else:
            cluster.loudness *= 1 - hop_time / LOUDNESS_TIME * (cluster.fresh > SPEECH_VOTES)
