"""Who the room remembers: ids, names, and which row of the people is whose."""

from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtbss.errors import InputError
from rtbss.kernels.state import Box
from rtbss.location.directions import Directions
from rtbss.location.sources import SILENT_TIME, Sources
from rtbss.results import Floats, Indices, Memory
from rtbss.settings import Settings
from rtbss.talkers import memory, owners
from rtbss.talkers.identity import Identity
from rtbss.talkers.owners import News
from rtbss.talkers.people import PERSON
from rtbss.talkers.report import Report

MOST_MERGED = 16  # ids that are listed on a talker
EXPIRY_TIME = 0.125  # s between looks for those who are to be forgotten


class Roster:
    """One row is spare, so that a newcomer does not take that of a voice that is dying away."""

    def __init__(self, settings: Settings, sources: Sources, weights: Path) -> None:
        self._free = deque(range(1, settings.max_talkers + 2))
        self.identity = Identity.create(sources.clusters, 1 + len(self._free), weights)
        self.people = self.identity.people
        self.talkers: dict[int, int] = {}  # id to row, oldest first
        self.told = settings.talkers
        self.settings, self._sources, self._box = settings, sources, Box(self.identity)
        self._weights = weights
        self._names: dict[int, str] = {}
        self._merged: dict[int, tuple[int, ...]] = {}
        self._muted: frozenset[int] = frozenset()
        self._hushed = self._muted  # in the last hop
        # The people, and who was muted, from the hop that is being given out up to now:
        self._past: deque[tuple[bytes, frozenset[int]]] = deque(maxlen=settings.hops_ahead + 1)
        self._unheard: list[int] = []  # the rows of people who came back without a voiceprint
        self._last_id, self._expired = 0, 0.0
        self._before: dict[int, int] = {}  # the talkers of the last hop
        self._list()

    def report(self, time: float) -> Report:
        people = np.frombuffer(self.people.tobytes(), PERSON)  # many times faster than copy()
        if self._past:  # they speak as they do in the voices, which are behind
            people, then = people.copy(), np.frombuffer(self._past[0][0], PERSON)
            there = then["born"] == people["born"]
            people["speaking"], people["level"] = then["speaking"] & there, then["level"] * there
            people["bearing"] = np.where(there, then["bearing"], people["bearing"])
        known = self.talkers.copy(), self._names.copy(), self._merged.copy(), self._muted
        return Report(time, people, *known, self.told, self._sources.directions, self.settings)

    def in_this_hop(self) -> tuple[tuple[int, ...], Indices]:
        """Ids and rows. Whoever was just forgotten has a last hop, for their voice to fade."""
        if self.settings.lookahead:
            self._past.append((self.people.tobytes(), self._muted))
        talkers, rows = self._before, self._rows
        if talkers != self.talkers:
            talkers, self._before = talkers | self.talkers, self.talkers.copy()
            rows = np.array(list(talkers.values()), np.intp)
        return tuple(talkers), rows

    def hush(self, talkers: tuple[int, ...], voices: Floats) -> None:
        """Silence a hop of those who are muted. A change takes a hop, so that it does not click."""
        muted = self._muted | self._past[0][1] if self._past else self._muted
        if muted or self._hushed:
            for talker, voice in zip(talkers, voices, strict=True):
                before = talker not in self._hushed
                now = talker not in muted and (before or talker in self.talkers)
                if not (before and now):
                    voice *= np.linspace(before, now, len(voice), dtype=np.float32)
            self._hushed = muted

    def update(self, time: float) -> None:
        """Give the sources to their people, and see to whoever is new, known twice, or gone."""
        found = self._sources.found
        told = owners.update(self._box, found, self._rows, time, self._full)
        if any(told):
            news = News(*told)
            if news.older:
                ids = {row: talker for talker, row in self.talkers.items()}
                self._merge(ids[news.older], ids[news.newer])
            elif news.stranger:
                self._admit(news.stranger, time)
            if news.stale and news.stale != news.stranger:
                self._sources.drop(news.stale)
        if time > self._expired + EXPIRY_TIME:
            self._expired, heard = time, self.people["heard"].tolist()
            for talker, row in list(self.talkers.items()):
                if time - heard[row] > self.settings.memory:
                    self._forget(talker)
        if self._unheard:
            self._unheard = memory.trust_places(self.identity, self._unheard)

    def remember(self, time: float) -> Memory:
        people = (
            replace(
                memory.describe(self.identity, self._sources.directions, row, talker, time),
                name=self._names.get(talker),
                merged=self._merged.get(talker, ()),
                muted=talker in self._muted,
            )
            for talker, row in self.talkers.items()
        )
        model = memory.voice_model(self._weights)
        return Memory(people=tuple(people), last_id=self._last_id, voice_model=model)

    def recall(self, past: Memory, time: float) -> list[int]:
        """Have these people and no others, and return the clusters that they are given."""
        for talker in list(self.talkers):
            self._forget(talker)
        for k in self._sources.found.tolist():
            self._sources.drop(k)
        people = sorted(past.people, key=lambda each: (each.name is None, each.silent_for))
        people = sorted(people[: self.told or self.settings.max_talkers], key=lambda each: each.id)
        quiet = min((each.silent_for for each in people), default=0)
        directions, clusters = self._sources.directions, []
        for person in people:
            if past.voice_model != memory.voice_model(self._weights):
                person = replace(person, voiceprint=())
            self.talkers[person.id] = row = self._free.popleft()
            memory.bring_back(self.identity, directions, row, person, time, quiet)
            self._merged[person.id] = person.merged
            self.name(person.id, person.name)
            self.mute(person.id, person.muted)
            direction = directions.direction(person.azimuth)
            if person.in_place and (k := self._sources.add(direction, time - person.silent_for)):
                self.identity.restart(k)
                memory.seat(self.identity, row, k)
                clusters.append(k)
        self._last_id, self._hushed = max(self._last_id, past.last_id), self._muted
        self._unheard = memory.trust_places(self.identity, list(self.talkers.values()))
        self._before = self.talkers.copy()
        self._list()
        return clusters

    def place_on(self, directions: Directions) -> None:
        """Carry everyone, and the sources, over to the directions of another set of mics."""
        before = self._sources.directions
        for row in self.talkers.values():
            person = self.people[row]
            azimuths = {
                field: before.carried(float(person[field]), float(person["side"]))
                for field in ("bearing", "place", "usual", "seat")
            }
            for field, azimuth in azimuths.items():
                person[field] = directions.bearing(directions.direction(azimuth))
            person["side"] = azimuths["bearing"]
        self._sources.place_on(directions)

    def fix_count(self, count: int | None) -> None:
        if count is not None:
            self.settings.check_count(count)
            while len(self.talkers) > count:
                self._forget(self._least_missed())
        self.told = count
        self._list()

    def name(self, talker: int, name: str | None) -> None:
        self._names.pop(self._known(talker), None)
        if name is not None:
            self._names[talker] = name

    def mute(self, talker: int, muted: bool) -> None:
        self._muted -= {self._known(talker)}
        if muted:
            self._muted |= {talker}

    def _known(self, talker: int) -> int:
        if talker not in self.talkers:
            raise InputError(f"there is no talker {talker}; use one of {list(self.talkers)}")
        return talker

    def _admit(self, k: int, time: float) -> None:
        """Give cluster k's voice an id. In a full room the longest silent gives way, if any is."""
        if len(self.talkers) >= (self.told or self.settings.max_talkers):
            oldest = min(self.talkers, key=self._last_heard)
            patience = self.settings.count_window if self.told else SILENT_TIME
            if time - self._last_heard(oldest) < patience:
                return
            self._forget(oldest)
        self._last_id += 1
        self.talkers[self._last_id] = row = self._free.popleft()
        self.identity.introduce(row, k, time)
        self._list()

    def _merge(self, older: int, newer: int) -> None:
        """One person has two ids, and keeps their first."""
        if newer in self._names:
            self._names.setdefault(older, self._names[newer])
        if newer in self._muted:
            self._muted |= {older}
        merged = *self._merged.get(older, ()), newer, *self._merged.get(newer, ())
        self._merged[older] = tuple(sorted(merged)[-MOST_MERGED:])
        self.identity.merge(self.talkers[older], self.talkers[newer])
        self._forget(newer)

    def _forget(self, talker: int) -> None:
        self.identity.erase(row := self.talkers.pop(talker))
        self._free.append(row)
        self._names.pop(talker, None)
        self._merged.pop(talker, None)
        self._muted -= {talker}
        self._unheard = [other for other in self._unheard if other != row]
        self._list()

    def _least_missed(self) -> int:
        """The longest silent, of those without a name if there are any."""
        return min(self.talkers, key=lambda id: (id in self._names, self._last_heard(id)))

    def _last_heard(self, talker: int) -> float:
        return float(self.people["heard"].item(self.talkers[talker]))

    def _list(self) -> None:
        self._rows = np.array(list(self.talkers.values()), np.intp)
        self.lacking = len(self.talkers) < (self.told or 0)  # fewer than the user has said
        self._full = self.told is not None and not self.lacking
