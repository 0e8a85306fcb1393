"""A room's people in plain terms, for another engine to go on with."""

import hashlib
import math
from functools import cache
from pathlib import Path

import numpy as np

from rtbss.location.directions import Directions
from rtbss.results import Person
from rtbss.talkers import people
from rtbss.talkers.identity import SURE_TIME, Identity
from rtbss.talkers.owners import DISPLACED
from rtbss.talkers.voiceprints import SECONDS

LONG_BREAK = 60.0  # s without a word, after which people may have changed seats


@cache
def voice_model(weights: Path) -> str:
    """Voiceprints compare only with those of the same model."""
    return hashlib.sha256((weights / "voice.npz").read_bytes()).hexdigest()


def describe(identity: Identity, directions: Directions, p: int, talker: int, now: float) -> Person:
    """The person in row p, with all that is surely of their voice."""
    person, owned = identity.people[p], identity.clusters["owner"] == p
    sure = owned & (identity.sources["tenure"] >= SURE_TIME)
    voiceprint = (identity.prints[p] + identity.recent[sure].sum(axis=0)).tolist()
    bearing, seat, side, born, heard, home = person[
        ["bearing", "seat", "side", "born", "heard", "home"]
    ].item()
    return Person(
        id=talker,
        azimuth=directions.carried(bearing, side),
        first_azimuth=directions.carried(seat, side),
        in_place=bool(owned[home]),
        known_for=now - born,
        silent_for=now - heard,
        voiceprint=tuple(voiceprint[:SECONDS]),
        speech=voiceprint[SECONDS],
    )


def bring_back(
    identity: Identity, directions: Directions, p: int, person: Person, now: float, quiet: float
) -> None:
    """Put a person in row p. Nobody in the room has spoken for `quiet` seconds."""
    row = identity.people[p]
    row["bearing"] = row["place"] = row["usual"] = _bearing(directions, person.azimuth)
    row["seat"], row["side"] = _bearing(directions, person.first_azimuth), person.azimuth
    row["born"] = now - person.known_for
    row["heard"] = row["placed"] = now - person.silent_for
    row["moves"] = (
        person.silent_for * people.MOVES
        + max(quiet - LONG_BREAK, 0) * people.BREAK_MOVES
        + DISPLACED * (not person.in_place)
    )
    if len(person.voiceprint) == SECONDS and math.hypot(*person.voiceprint) > 0:
        identity.prints[p] = np.array([*person.voiceprint, person.speech])


def seat(identity: Identity, p: int, k: int) -> None:
    """Cluster k is surely the person's in row p."""
    identity.clusters["owner"][k], identity.people["home"][p] = p, k
    identity.clusters["side"][k] = identity.people["side"][p]
    identity.sources["tenure"][k] = SURE_TIME


def trust_places(identity: Identity, rows: list[int]) -> list[int]:
    """Until their voice is known again, people stay put. Returns the rows for which that holds."""
    rows = [p for p in rows if identity.prints[p, SECONDS] < SURE_TIME]
    identity.people["moves"][rows] = 0
    return rows


def _bearing(directions: Directions, azimuth: float) -> float:
    return directions.bearing(directions.direction(azimuth))
