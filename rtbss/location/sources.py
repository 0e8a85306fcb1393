"""Whatever sounds from a place, be it a person or a noise, and which cluster models it."""

import math

import numpy as np

from rtbss.location.clusters import BACKGROUND, CLUSTER, NOBODY
from rtbss.location.directions import Directions, degrees_apart
from rtbss.results import Floats, Source
from rtbss.settings import Settings

SPARE = 4  # clusters beyond one for each talker
SILENT_TIME = 1.0  # s; no source that was heard since then gives way
IGNORED_REACH = 15.0  # degrees from a direction that is newly ignored, within which sources end


def decibels(level: float) -> float:
    return round(10 * math.log10(level + 1e-12), 1)


class Sources:
    """The clusters are the background, and room for the ignored directions and the sources.

    `known` lists those in use, `placed` those with a centroid, and `found` the sources', oldest
    first.
    """

    def __init__(self, settings: Settings, directions: Directions) -> None:
        self.directions = directions
        self._ignored = dict(enumerate(settings.ignore, BACKGROUND + 1))  # cluster to azimuth
        self.clusters = np.zeros(1 + len(settings.ignore) + settings.max_talkers + SPARE, CLUSTER)
        self._list([])

    def place_on(self, directions: Directions) -> None:
        """Carry all over to the directions of another set of mics."""
        azimuths = self._ignored.copy()
        for k in self.found.tolist():
            azimuths[k] = self.directions.carried(*self.clusters[["bearing", "side"]].item(k))
        self.directions = directions
        for k, azimuth in azimuths.items():
            self.aim(k, directions.direction(azimuth))
            self.clusters["side"][k] = azimuth

    def aim(self, k: int, direction: Floats) -> None:
        cluster = self.clusters[k]
        cluster["direction"] = direction
        cluster["bearing"] = cluster["anchor"] = self.directions.bearing(direction)
        cluster["origin"] = cluster["bearing"] - cluster["walked"]

    def add(self, direction: Floats, time: float) -> int | None:
        """A new source's cluster, unless all are in use and have just sounded."""
        if k := self._take(direction, time - SILENT_TIME):
            cluster = self.clusters[k]
            cluster["found"], cluster["born"], cluster["heard"] = True, time, time
            self._list([*self.found, k])
        return k or None

    def ignore(self, azimuths: tuple[float, ...]) -> list[int]:
        """Have these as the ignored directions, and return the clusters of the new ones."""
        self._ignored = {k: each for k, each in self._ignored.items() if each in azimuths}
        self._list(self.found.tolist())
        new = []
        for azimuth in sorted(set(azimuths).difference(self._ignored.values())):
            direction = self.directions.direction(azimuth)
            bearing = self.directions.bearing(direction)
            for k in self.found.tolist():
                if degrees_apart(self.clusters["bearing"].item(k), bearing) < IGNORED_REACH:
                    self.drop(k)
            new.append(k := self._take(direction, math.inf))
            self._ignored[k], self.clusters["side"][k] = azimuth, azimuth
            self._list(self.found.tolist())
        return new

    def unowned(self) -> tuple[Source, ...]:
        """What sounds now and is nobody's, in ignored directions too."""
        clusters = self.clusters
        owners, sounding = clusters["owner"].tolist(), clusters["sounding"].tolist()
        return tuple(
            Source(
                round(self.directions.azimuth(*clusters[["bearing", "side"]].item(k)), 1) % 360,
                decibels(clusters["level"].item(k)),
            )
            for k in self.placed.tolist()
            if owners[k] == NOBODY and sounding[k] > 0
        )

    def merge(self, older: int, newer: int) -> None:
        """Two are one. The one stays that is a person's, that sounds, or that has more votes."""
        owned, sounds = self.clusters["owner"] != NOBODY, self.clusters["sounding"] > 0
        self.drop(min(newer, older, key=lambda k: (owned[k], sounds[k], self.clusters["mass"][k])))

    def drop(self, k: int) -> None:
        self.clusters["found"][k], self.clusters["owner"][k] = False, NOBODY
        self._list([other for other in self.found.tolist() if other != k])

    def _take(self, direction: Floats, since: float) -> int:
        """A blank cluster, or 0. If none is free, one that is silent `since` then gives way: the
        longest silent, nobody's first."""
        clusters = self.clusters
        if len(self.known) == len(clusters):
            silent = self.found[clusters["heard"][self.found] < since].tolist()
            if not silent:
                return 0
            self.drop(min(silent, key=lambda k: (clusters[k]["owner"] > 0, clusters[k]["heard"])))
        k = min(set(range(len(clusters))).difference(self.known.tolist()))
        clusters[k] = 0
        self.aim(k, direction)
        clusters["side"][k] = self.directions.azimuth(clusters["bearing"].item(k))
        return k

    def _list(self, found: list[int]) -> None:
        self.known = np.array([BACKGROUND, *self._ignored, *found])
        self.placed, self.found = self.known[1:], self.known[1 + len(self._ignored) :]
