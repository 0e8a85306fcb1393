"""The room at one moment, put in users' terms only when they ask."""

from typing import NamedTuple

from rtbss.location.directions import Directions, degrees_apart
from rtbss.location.sources import decibels
from rtbss.results import Talker
from rtbss.settings import Seat, Settings
from rtbss.talkers.people import People

SEAT_REACH = 20.0  # degrees from a seat within which a talker takes its name


class Report(NamedTuple):
    """A copy of the roster, which is cheap to take on every hop."""

    time: float
    people: People
    members: dict[int, int]  # id to row
    names: dict[int, str]
    merged: dict[int, tuple[int, ...]]
    muted: frozenset[int]
    told: int | None
    directions: Directions
    settings: Settings

    def heard(self) -> int:
        """The count."""
        return self.told or len(self._counted())

    def talkers(self) -> tuple[Talker, ...]:
        levels, speaking = self.people["level"].tolist(), self.people["speaking"].tolist()
        azimuths, names, counted = self._azimuths("bearing"), self.names, self._counted()
        if self.settings.seats:
            names = seated(self.settings.seats, self._azimuths("seat")) | names
        return tuple(
            Talker(
                talker,
                round(azimuths[talker], 1) % 360,
                speaking[row] and talker not in self.muted,
                decibels(levels[row]),
                names.get(talker),
                self.merged.get(talker, ()),
                talker in counted,
                talker in self.muted,
            )
            for talker, row in self.members.items()
        )

    def _counted(self) -> set[int]:
        """A count that the user has fixed takes in everyone."""
        since, times = self.time - self.settings.count_window, self.people["heard"].tolist()
        return {talker for talker, row in self.members.items() if self.told or times[row] > since}

    def _azimuths(self, field: str) -> dict[int, float]:
        bearings, sides = self.people[field].tolist(), self.people["side"].tolist()
        return {
            talker: self.directions.azimuth(bearings[row], sides[row])
            for talker, row in self.members.items()
        }


def seated(seats: tuple[Seat, ...], azimuths: dict[int, float]) -> dict[int, str]:
    """Each seat's name goes to the nearest talker, or to the first of two who are about as near.

    A talker takes the nearest seat's.
    """
    gaps = sorted(
        (gap // (SEAT_REACH / 2), talker, gap, seat.name)
        for seat in seats
        for talker, azimuth in azimuths.items()
        if (gap := degrees_apart(seat.azimuth, azimuth)) < SEAT_REACH
    )
    names: dict[int, str] = {}
    for _, talker, _, name in gaps:
        if talker not in names and name not in names.values():
            names[talker] = name
    return names
