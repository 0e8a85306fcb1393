"""What a diarisation says of each moment: whose each source's sound is, and the room's state."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtbss.location.sources import decibels
from rtbss.results import Floats, Indices, Talker
from rtbss.settings import Settings
from rtbss.talkers.features import STEP
from rtbss.talkers.identity import SPEAKS
from rtbss.talkers.owners import SEATING_TIME
from rtbss.talkers.report import seated
from rtbss.whole.hearing import Looks

Doubles = NDArray[np.float64]

REACH = 1.5  # s from a talker's speech, up to which the source's sound is theirs
FADE = 0.016  # s
LATE = 0.09  # s from a sound to the verdict on it
BRIDGED = 0.3  # s; a shorter pause is part of a turn
SHORTEST = 0.1  # s; a shorter turn is none


class Turn(NamedTuple):
    """A stretch of one talker's speech, in seconds."""

    talker: int
    start: float
    end: float


class Timeline:
    def __init__(self, looks: Looks, talkers: Indices, settings: Settings) -> None:
        self._settings, self.talkers = settings, list(range(1, talkers.max(initial=0) + 1))
        times = looks["time"] - LATE
        self._owners = {
            source: _changes(times[own], talkers[own]) for source, own in _by(looks["source"])
        }
        self._turns, self._places = dict[int, Doubles](), dict[int, tuple[Doubles, Doubles]]()
        for talker, own in _by(talkers):
            if talker:
                own = own[np.lexsort((-(looks["speech"] * looks["nearest"])[own], times[own]))]
                own = own[np.diff(times[own], prepend=-1) > 0]  # the likeliest source at each look
                self._turns[talker] = _turns(times[own][looks["speech"][own] > SPEAKS])
                self._places[talker] = times[own], looks["azimuth"][own].astype(float)
        first = round(SEATING_TIME / STEP)
        seats = {id: float(azimuths[:first][-1]) for id, (_, azimuths) in self._places.items()}
        self.names = seated(settings.seats, seats)

    def turns(self) -> list[Turn]:
        turns = (Turn(id, *span) for id, spans in self._turns.items() for span in spans.tolist())
        return sorted(turns, key=lambda turn: turn.start)

    def shares(self, source: int, times: Doubles) -> Iterator[tuple[int, Floats]]:
        """Each talker who has some of the source's sound then, and their part of each sample."""
        if source not in self._owners:
            return
        changes, owners = self._owners[source]
        first, last = np.searchsorted(changes, [times[0] - FADE, times[-1] + FADE])
        before, after = owners[first:last], owners[first + 1 : last + 1]
        faded = np.clip((times - changes[first:last, None]) / FADE + 0.5, 0, 1)
        for talker in set(owners[first : last + 1].tolist()) - {0}:
            steps = (after == talker) * 1.0 - (before == talker)
            yield talker, np.asarray((owners[first] == talker) + steps @ faded, np.float32)

    def state(self, time: float, voices: dict[int, Floats]) -> tuple[int, tuple[Talker, ...]]:
        """The count, and all who have spoken by then. `voices` has their last moment."""
        talkers, told = [], self._settings.talkers
        for id, (times, azimuths) in self._places.items():
            look = int(times.searchsorted(time + STEP)) - 1
            if look >= 0:
                talker = Talker(
                    id,
                    round(azimuths.item(look), 1) % 360,
                    bool(self._turns[id].ravel().searchsorted(time) % 2),
                    decibels(float(voices[id] @ voices[id]) / len(voices[id])),
                    self.names.get(id),
                    counted=bool(told or time - times[look] < self._settings.count_window),
                )
                talkers.append(talker)
        return told or sum(talker.counted for talker in talkers), tuple(talkers)


def _by(keys: Indices) -> Iterator[tuple[int, Indices]]:
    """Each key, and where it stands."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=False)


def _changes(times: Doubles, talkers: Indices) -> tuple[Doubles, Indices]:
    """When a source changes hands, and its owners before, between and after: the nearest look's."""
    middles = (times[1:] + times[:-1]) / 2
    starts = np.maximum(times - REACH, np.r_[-np.inf, middles])
    ends = np.minimum(times + REACH, np.r_[middles, np.inf])
    edges = np.column_stack([starts, ends]).ravel()
    owners = np.column_stack([talkers, 0 * talkers]).ravel()
    lasts = np.diff(edges, append=np.inf) > 0
    edges, owners = edges[lasts], owners[lasts]
    changed = np.diff(owners, prepend=0) != 0
    return edges[changed], np.r_[0, owners[changed]]


def _turns(times: Doubles) -> Doubles:
    """(turns, 2), from the times of the looks at which someone speaks."""
    starts = times[np.diff(times, prepend=-np.inf) > BRIDGED + STEP] - STEP / 2
    ends = times[np.diff(times, append=np.inf) > BRIDGED + STEP] + STEP / 2
    return np.column_stack([starts, ends])[ends - starts >= SHORTEST].clip(0)
