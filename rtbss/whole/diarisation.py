"""Who spoke when, by all that a recording holds.

What one source said between two breaks, under one of the live engine's ids, is a stay. Stays are
joined into people, the likeliest pair first, by their voices and their places.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rtbss.results import Floats, Indices
from rtbss.talkers import voiceprints
from rtbss.talkers.features import STEP
from rtbss.talkers.identity import SPEAKS
from rtbss.talkers.owners import FAR, IS_PERSON_AT_LAST, TRUST
from rtbss.talkers.people import BREAK_TIME
from rtbss.talkers.voiceprints import SECONDS, Matcher
from rtbss.whole.hearing import Looks

PAUSE = 0.6  # s that end a turn
HASTY_TIME = 2.5  # s of a turn in which the live engine may still correct itself
HANDOVER = 1.0  # s within which one stay goes on from another
MOST_BREAKS = 300  # only the longest count, as the work grows with the square of the stays
NEAR = 12.0  # degrees within which two stays are at one place
FEWEST_SECONDS = 0.6  # of speech, that make a person

# log2 of the odds that two stays are one person's, before their voices are compared.
# Between the same two breaks: by place, and by the id of someone who moves or who does not.
SAME_PLACE, ROAMER, SAME_ID, ELSEWHERE = 6.0, 5.0, -1.0, -5.0
SAME_SEAT, OTHER_SEAT = 3.0, 0.0  # across a break
# A seat colours a voice. So a full match is worth this much less in one seat, and more in two.
COLOURED, UNCOLOURED = 2.0, 3.0
CLASH = 10.0  # against, for each second of speech at once, over the root of the seconds spoken


def diarise(looks: Looks, count: int | None, most: int, weights: Path) -> Indices:
    """The talker of each look, or 0. Ids rise from 1, in the order of their first words."""
    if not len(looks):
        return np.zeros(0, np.intp)
    pauses = np.diff(looks["time"], prepend=0)
    breaks = np.cumsum(pauses > max(BREAK_TIME, np.sort(pauses)[-MOST_BREAKS:][0]))
    keys = np.column_stack([breaks, looks["source"], _settled_ids(looks)])
    keys, stays = np.unique(keys, axis=0, return_inverse=True)
    people = _Groups(looks, stays, keys, Matcher.create(weights)).join(count, most)[stays]
    found, first = np.unique(people[people >= 0], return_index=True)
    ids = np.zeros(len(keys) + 1, np.intp)
    ids[found[first.argsort()]] = 1 + np.arange(len(found))
    return ids[people]


def _settled_ids(looks: Looks) -> Indices:
    """Within a turn, an id that was soon replaced gives way, and so does having none."""
    order = np.argsort(looks["source"], kind="stable")
    time, source, talker = (looks[field][order] for field in ("time", "source", "talker"))
    turns = np.r_[True, (np.diff(time) > PAUSE) | (np.diff(source) != 0)]
    starts = np.flatnonzero(turns | np.r_[True, np.diff(talker) != 0])
    lengths, ids, opens = np.diff(starts, append=len(looks)), talker[starts], turns[starts]
    for n in reversed(range(1, len(starts))):
        if not opens[n] and ids[n] and (not ids[n - 1] or lengths[n - 1] * STEP < HASTY_TIME):
            ids[n - 1] = ids[n]
    for n in range(1, len(starts)):
        if not opens[n] and not ids[n]:
            ids[n] = ids[n - 1]
    return np.repeat(ids, lengths)[order.argsort()].astype(np.intp)


def _together(stays: Indices, moments: NDArray[np.float64], weights: NDArray[np.float64]) -> Floats:
    """For each pair of stays, the product of their weights, summed over the moments."""
    table = sparse.csr_array((weights, (stays, np.unique(moments, return_inverse=True)[1])))
    return np.asarray((table @ table.T).toarray(), np.float32)


class _Groups:
    """At first each stay is a group. The matrices have a row and a column for each."""

    def __init__(self, looks: Looks, stays: Indices, keys: Indices, matcher: Matcher) -> None:
        size, (breaks, _, ids) = len(keys), keys.T
        members = sparse.csr_array((np.ones(len(looks), "f"), (stays, np.arange(len(looks)))))
        self._matcher, self._prints = matcher, voiceprints.blank(size)
        for n in range(SECONDS):
            self._prints[:, n] = STEP * (members @ looks["voice"][:, n].astype("f"))
        self._prints[:, SECONDS] = STEP * np.bincount(stays)
        person = members @ looks["person"] / np.bincount(stays)
        self._had_id = ids > 0
        self._group = np.where(self._had_id | (person > IS_PERSON_AT_LAST), np.arange(size), -1)

        places = (members @ np.exp(1j * np.radians(looks["bearing"]))).astype(np.complex64)
        gaps = abs(np.angle(places[:, None] * places.conj(), deg=True))
        near = gaps < NEAR
        together = breaks[:, None] == breaks
        same_id = together & (ids[:, None] == ids) & self._had_id
        goes_on = same_id & (_together(stays, looks["time"] // HANDOVER, np.ones(len(looks))) > 0)
        roams = (same_id & (goes_on & ~near & (gaps < FAR)).any(axis=1)).any(axis=1)
        within = np.select(
            [near, same_id & roams, same_id], [SAME_PLACE, ROAMER, SAME_ID], ELSEWHERE
        )
        self._within = np.where(together, within, -np.inf).astype("f")
        self._near = near

        leading = 1.0 * (looks["speech"] * looks["nearest"] > SPEAKS)
        self._clash = STEP * _together(stays, looks["time"], leading) * ~goes_on
        self._spoken = STEP * np.bincount(stays, leading)
        self._odds = np.array([self._odds_with(n) for n in range(size)])

    def join(self, count: int | None, most: int) -> Indices:
        """The group of each stay, or -1 if it is nobody's."""
        bounds = self._odds.max(axis=1)  # no row's best odds are higher
        while bounds[first := int(bounds.argmax())] > 0:
            second = int(self._odds[first].argmax())
            if self._odds[first, second] == bounds[first]:
                self._join(first, second)
                bounds = np.maximum(bounds, self._odds[first])
            bounds[first] = self._odds[first].max()
        groups = np.unique(self._group[self._group >= 0])
        groups = groups[np.argsort(-self._spoken[groups])]
        people = groups[self._had_id[groups] & (self._spoken[groups] >= FEWEST_SECONDS)].tolist()
        while len(people) > (count or most):
            odds = self._odds[np.ix_(people, people)]
            first, second = sorted(divmod(int(odds.argmax()), len(people)))
            self._join(people[first], people.pop(second))
        return np.where(np.isin(self._group, people), self._group, -1)

    def _join(self, first: int, second: int) -> None:
        self._group[self._group == second] = first
        for row in self._prints, self._spoken, self._had_id:
            row[first] += row[second]
        for matrix, rule in (
            (self._within, np.maximum),
            (self._near, np.maximum),
            (self._clash, np.add),
        ):
            matrix[first] = matrix[:, first] = rule(matrix[first], matrix[second])
        for n in first, second:
            self._odds[n] = self._odds[:, n] = self._odds_with(n)

    def _odds_with(self, n: int) -> Floats:
        """log2 of those that each group is the same person as this one."""
        others: NDArray[np.bool] = (self._group == np.arange(len(self._group))) & (
            self._group[n] == n
        )
        others[n] = False
        voice = np.zeros(len(others))
        voice[others] = TRUST * voiceprints.match_each(
            self._matcher, self._prints[n], self._prints[others]
        )
        seconds = np.minimum(self._spoken, self._spoken[n])
        full = np.minimum(seconds / voiceprints.ENOUGH, 1)
        across = np.where(
            self._near[n], SAME_SEAT - COLOURED * full, OTHER_SEAT + UNCOLOURED * full
        )
        place = np.where(np.isinf(self._within[n]), across, self._within[n])
        clash = self._clash[n] / np.sqrt(seconds + STEP)
        return np.where(others, voice + place - CLASH * clash, -np.inf).astype(np.float32)
