"""Who speaks through each source. The place gives the prior odds, and the voice overrules them."""

import math
from typing import NamedTuple

from rtbss.kernels.jit import inline, kernel, routine
from rtbss.kernels.state import Box, opened
from rtbss.location.clusters import NOBODY
from rtbss.location.directions import turn
from rtbss.results import Indices
from rtbss.talkers import people, voiceprints
from rtbss.talkers.identity import (
    SPEAKS,
    SURE_TIME,
    UPSET,
    Identity,
    gather,
    hear,
    is_home,
    leads,
    sum_up,
)
from rtbss.talkers.voiceprints import SECONDS

# Prior odds, against those of a known person who may be anywhere:
STRANGER = 0.3
STRANGER_IF_FULL = 0.003  # when as many are known as the user has said there are
GATHERING_TIME = 7.5  # s of speech since the last newcomer, at which a stranger's are halved
LATE = 0.15  # the least part of them that is left
SEATS = 4.0  # of a known place, for someone who moves
TAKEN = 10.0  # degrees within which a bearing is someone's place
SAME = 0.6  # of whoever spoke through a source's neighbour, if the network gives even odds

TRUST = 1.3  # scales the matcher's log odds, as it is fitted on harder pairs than a room has
CLASH = 28.0  # log2 of the odds against someone still, for each second of speech from two places

# log2 of the odds that it takes:
CLAIM = 0.0  # for someone to get a source
KEEP = -2.0  # for them to keep it
SURE = 5.0  # for them to be its sure owner at once
KNOWN = 0.5  # for a voice to be known as its owner's
STRANGE = -4.0  # for it to raise the doubt that they are still there
MERGE = 2.5  # for two ids to be one person
NEW = 1.5  # for a new id at once
NEW_AT_LAST = 0.5  # for one after NEW_TIME

KEEP_TIME = 0.3  # s of speech before which a source is not taken from its owner
NEW_TIME = 1.5  # s of speech
IS_PERSON = 0.85  # the chance that a source needs, to get a new id at once
IS_PERSON_AT_LAST = 0.6
FAR = 45.0  # degrees; someone who turns up this far off has left their other sources
STRANGE_MOVES = 0.2  # that are expected of someone, for each second of a strange voice there
DISPLACED = 2.0  # the same, when another person turns up there
SEATING_TIME = 3.0  # s of speech that fix a person's seat
GHOST = 0.8  # the chance that a source is none, at which it is dropped
STALE_TIME = 30.0  # s of silence after which one is dropped that is nobody's home


class News(NamedTuple):
    """What Python has to see to. Each is 0 if there is none."""

    stranger: int  # the cluster of someone who needs an id
    stale: int  # a cluster to drop
    older: int  # the rows of one person who has two ids
    newer: int


@kernel
def update(
    box: Box[Identity], found: Indices, known: Indices, time: float, full: bool
) -> tuple[int, int, int, int]:
    """Take in the verdicts on the `found` sources, give each to one of the `known` people or to
    nobody, and return the `News`."""
    state = opened(box)
    now, stranger, stale, older, newer = state.counters[0], 0, 0, 0, 0
    seconds, now.time = time - now.time, time
    pause = people.in_break(seconds, time - now.spoken)
    now.gathered += seconds * (time - now.spoken < 1)
    prior = STRANGER * max(GATHERING_TIME / (GATHERING_TIME + now.gathered), LATE)
    for p in known:
        people.wait(state.people, p, seconds, time - now.spoken)
    for k, cluster in enumerate(state.clusters):
        if not cluster.found and state.recent[k, SECONDS] > 0:  # a voiceprint goes with its source
            voiceprints.scale(state.recent[k], 0.0)
    for k in found:
        hear(state, k, known, seconds, pause)
    for k in found:
        cluster, source = state.clusters[k], state.sources[k]
        if state.verdicts[k].speech > SPEAKS:
            odds = _assign(state, k, known, seconds, STRANGER_IF_FULL if full else prior)
            if _deserves_id(state, k, odds):
                stranger = k
            elif is_home(state, k) and older == NOBODY:
                older, newer = _same(state, cluster.owner, known), cluster.owner
        unreal = cluster.owner == NOBODY and source.ghost > GHOST
        if unreal or (time - cluster.heard > STALE_TIME and not is_home(state, k)):
            stale = k
    for p in known:
        sum_up(state, p, found)
    return stranger, stale, older, newer * (older != NOBODY)


@inline
def _deserves_id(state: Identity, k: int, odds: float) -> bool:
    """At first a stranger has to be clear. The longer they speak, the less will do."""
    early = max(1 - state.recent[k, SECONDS] / NEW_TIME, 0)
    needed = NEW_AT_LAST + early * (NEW - NEW_AT_LAST)
    person = IS_PERSON_AT_LAST + early * (IS_PERSON - IS_PERSON_AT_LAST)
    return bool(odds > needed and state.sources[k].person > person)


@inline
def _vacancy(state: Identity, known: Indices, bearing: float) -> float:
    """How much likelier than elsewhere it is that someone has come to a bearing.

    People go to seats, but only if whoever sat there has moved too, as then is likelier.
    """
    vacancy = math.inf
    for p in known:
        if abs(turn(state.people[p].place, bearing)) < TAKEN:
            vacancy = min(vacancy, SEATS * math.sqrt(people.moved(state.people, p)))
    return 1.0 if vacancy == math.inf else vacancy


@routine
def _assign(state: Identity, k: int, known: Indices, seconds: float, stranger: float) -> float:
    """Choose the owner of a source that speaks, and return log2 of the odds of a stranger."""
    cluster, source, verdict = state.clusters[k], state.sources[k], state.verdicts[k]
    best, most, owners, everyone = NOBODY, 1e-30, 1e-30, 1e-30
    vacancy = _vacancy(state, known, cluster.bearing)
    stranger *= vacancy
    for p in known:
        moved = people.moved(state.people, p)
        odds = (1 - moved) * people.nearness(
            state.people, p, cluster.bearing, state.counters[0].time
        )
        odds += moved * vacancy * source.person
        if state.clusters[verdict.neighbour].owner == p:
            odds += SAME * verdict.same / (1.01 - verdict.same)
        gather(state, p, k, state.scratch[0])
        voice = TRUST * voiceprints.match(state.matcher, state.recent[k], state.scratch[0])
        odds *= 2.0 ** (
            voice - CLASH * state.clashes[k, p] / (1 + state.people[p].roaming / people.STILL)
        )
        everyone += odds
        if p == cluster.owner:
            owners, source.voice = odds, voice
        if odds > most:
            best, most = p, odds
    if _share(owners, everyone + stranger) < KEEP and state.recent[k, SECONDS] > KEEP_TIME:
        cluster.owner, source.voice = NOBODY, 0
    if cluster.owner == NOBODY and _share(most, everyone + stranger) > CLAIM:
        cluster.owner, source.tenure, owners = best, 0, most
    if cluster.owner != NOBODY:
        source.tenure += seconds + SURE_TIME * (_share(owners, everyone + stranger) > SURE)
        if source.tenure >= SURE_TIME and leads(state, k) > SPEAKS:
            _settle(state, k, known, seconds)
    return math.log2(stranger / everyone)


@inline
def _share(part: float, whole: float) -> float:
    return math.log2(part / max(whole - part, 1e-30))


@routine
def _settle(state: Identity, k: int, known: Indices, seconds: float) -> None:
    """Its owner surely speaks through this source."""
    cluster = state.clusters[k]
    p = cluster.owner
    person = state.people[p]
    if state.clusters[person.home].owner == p and leads(state, person.home) > leads(state, k):
        return
    if abs(turn(person.place, cluster.bearing)) > FAR and person.roaming < people.SPREAD:
        for other in known:
            displaced = abs(turn(state.people[other].place, cluster.bearing)) < TAKEN
            state.people[other].moves += DISPLACED if displaced else UPSET
        person.usual = cluster.bearing
    for source in state.clusters:
        if source.owner == p and abs(turn(source.bearing, cluster.bearing)) > FAR:
            source.owner = NOBODY
    familiar = state.sources[k].voice > KNOWN
    person.moves += seconds * STRANGE_MOVES * (state.sources[k].voice < STRANGE)
    person.home, person.placed = k, state.counters[0].time if familiar else person.placed
    people.place(state.people, p, cluster.bearing, seconds, familiar)
    if state.prints[p, SECONDS] + state.recent[k, SECONDS] < SEATING_TIME:
        person.seat = cluster.bearing


@routine
def _same(state: Identity, newer: int, known: Indices) -> int:
    """The row of someone who has not spoken since this person came and has their voice, if any."""
    best, most, person = NOBODY, MERGE, state.people[newer]
    gather(state, newer, 0, state.scratch[0])
    if state.scratch[0, SECONDS] < SURE_TIME:
        return NOBODY
    for p in known:
        if state.people[p].placed < person.born:
            moved = people.moved(state.people, p)
            odds = (1 - moved) * people.nearness(state.people, p, person.seat, person.born) + moved
            gather(state, p, 0, state.scratch[1])
            voice = TRUST * voiceprints.match(state.matcher, state.scratch[0], state.scratch[1])
            found = math.log2(odds / STRANGER) + voice
            if found > most:
                best, most = p, found
    return best
