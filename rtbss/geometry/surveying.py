"""From a recording to its array, and what to tell the user of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from rtbss.array import CLOSEST, WIDEST
from rtbss.errors import InputError
from rtbss.geometry.acoustics import Acoustics, Doubles
from rtbss.geometry.channels import Roles, assign
from rtbss.geometry.excerpt import RATE, excerpts
from rtbss.geometry.orientation import check_azimuths, face, lay_down, stand_up
from rtbss.geometry.positions import AMPLE_PLACES, Evidence
from rtbss.layout import Array
from rtbss.results import Floats

SHORTEST = 2.0  # s of lively sound
MOST_STRETCHES = 5  # that are read while speech has come from too few places
NARROWEST = 0.012  # m; a narrower array has too little delay to go by
DECIMALS = 4  # of a metre
ORIENTATIONS = (
    "Directions are relative: the sound cannot tell which way the array faces, nor the array from "
    "its mirror image.",
    "Directions are right for where the talk started. The others may be mirrored about that one, "
    "which a second azimuth would rule out.",
    "Directions are fixed by the two azimuths.",
)


class Survey(NamedTuple):
    """An array as the sound shows it, and sentences that tell the user what was found."""

    array: Array
    notes: tuple[str, ...]


def survey(blocks: Iterable[Floats], rate: int, *, azimuths: Sequence[float] = ()) -> Survey:
    """Find the mics of a recording, given as (samples, channels) blocks, and their positions.

    It reads no more than it needs. `azimuths` are where the talk starts and, if known, ends.
    """
    check_azimuths(azimuths)
    sound, more, rate = _start(blocks, rate)
    mics, playback, left_out = roles = assign(sound, rate)
    if len(mics) < 2:
        raise InputError(
            f"no two channels are raw mics of one array ({'; '.join(_reasons(roles))}); "
            f"record two or more mics within {WIDEST:g} m, on one device, with no processing"
        )
    while True:
        evidence = _gather(sound, more, rate, mics, azimuths)
        points = lay_down(solution := evidence.solve())
        if not (twins := _at_one_spot(points, mics)):
            break
        left_out[twins[1]] = f"sounds the same as channel {twins[0]}"
        mics.remove(twins[1])
    shape = ("in a line", "in a plane", "in three dimensions")[points.any(axis=0).sum() - 1]
    if evidence.is_ample and (upright := stand_up(solution, evidence.places)) is not None:
        points, shape = upright, "in an upright plane"
    array = _array(points, mics, playback, evidence, azimuths)
    width = 1000 * array.mics.spacing.max()
    notes = [
        f"Found {len(mics)} mics {shape}, about {width:.0f} mm across, "
        f"on channels {list(array.channels)}."
    ]
    if playback is not None:
        notes.append(f"Channel {playback} is what a loudspeaker plays, and its echo is removed.")
    if left_out:
        notes.append(f"Left out: {'; '.join(_reasons(roles))}.")
    return Survey(array, (*notes, *_doubts(evidence), ORIENTATIONS[len(azimuths)]))


def refine(
    array: Array, blocks: Iterable[Floats], rate: int, *, azimuths: Sequence[float] = ()
) -> Survey:
    """Correct the positions if the sound contradicts them. Only `azimuths` turn the array."""
    check_azimuths(azimuths)
    sound, more, rate = _start(blocks, rate)
    array.check_channels("the sound", sound.shape[1])
    mics = list(array.channels)
    if left_out := sorted(set(range(len(mics))) - set(assign(sound[:, mics], rate).mics)):
        raise InputError(
            f"channel {mics[left_out[0]]} is no working mic; see what `rtbss check` says of it, "
            "or leave the array out, to find the mics afresh"
        )
    evidence, drawing = _gather(sound, more, rate, mics, azimuths), array.mics.positions
    points = evidence.refine(drawing)
    note = "The sound fits the array's shape and size."
    if points is not drawing or azimuths:
        refined = _array(points, mics, array.playback_channel, evidence, azimuths)
        array = replace(refined, playback_optional=array.playback_optional)
    if points is not drawing:
        moved = 1000 * np.linalg.norm(points - drawing, axis=1).max()
        now, before = (1000 * pdist(each).max() for each in (points, drawing))
        note = (
            f"The mics moved by up to {moved:.0f} mm. "
            f"The array is {now:.0f} mm across, and was {before:.0f} mm."
        )
    turned = [ORIENTATIONS[len(azimuths)]] if azimuths else []
    return Survey(array, (note, *_doubts(evidence), *turned))


def _start(blocks: Iterable[Floats], rate: int) -> tuple[Floats, Iterator[Floats], int]:
    """The first stretch of lively sound, the later ones, and their rate."""
    blocks = iter(blocks)
    first = list(islice(blocks, 1))
    if first and first[0].shape[1] < 2:
        raise InputError(
            "the sound is mono, and rtbss tells people apart by the delay between mics; "
            "give it the raw channels of two mics or more"
        )
    stretches, rate = excerpts(chain(first, blocks), rate), min(rate, RATE)
    sound = next(stretches, np.empty(0, np.float32))
    if len(sound) < SHORTEST * rate:
        raise InputError(
            f"there is too little sound to work out where the mics are: {len(sound) / rate:.1f} s "
            f"that rises and falls like speech; give {SHORTEST:g} s of talk or more"
        )
    return sound, stretches, rate


def _gather(
    sound: Floats, more: Iterator[Floats], rate: int, mics: list[int], azimuths: Sequence[float]
) -> Evidence:
    evidence = Evidence(acoustics := Acoustics(sound[:, mics], rate))
    later = islice(more, MOST_STRETCHES - 1)
    while len(azimuths) == 2 or not evidence.is_ample:
        if (stretch := next(later, None)) is None:
            break
        acoustics.hear(stretch[:, mics])
        evidence = Evidence(acoustics)
    return evidence


def _array(
    points: Doubles,
    channels: list[int],
    playback: int | None,
    evidence: Evidence,
    azimuths: Sequence[float],
) -> Array:
    if twins := _at_one_spot(points, channels):
        raise InputError(
            f"the sound does not tell channels {twins[0]} and {twins[1]} apart; "
            "record talk from more directions"
        )
    points = points * min(0.999 * WIDEST / pdist(points).max(), 1)
    if azimuths:
        points, backwards = face(points, evidence.places, azimuths)
        points, channels = (points[::-1], channels[::-1]) if backwards else (points, channels)
    return Array.of(np.round(points, DECIMALS) + 0.0, channels, playback)  # which has no -0.0


def _at_one_spot(points: Doubles, channels: list[int]) -> list[int]:
    """Two channels that are, as a lossy copy and its original. If all are, that is an error."""
    spacing = squareform(pdist(points))
    if spacing.max() < NARROWEST:
        raise InputError(
            "the channels hear each sound at the same moment, as those of an XY recorder do, and "
            "rtbss tells people apart by the delay between mics; record with mics 3 to 6 cm apart"
        )
    return [channels[mic] for mic in np.argwhere(np.triu(spacing < 2 * CLOSEST, 1))[:1].flat]


def _reasons(roles: Roles) -> list[str]:
    channels = defaultdict(list)
    for channel, reason in sorted(roles.left_out.items()):
        channels[reason].append(channel)
    return [
        f"{'channel' if len(each) == 1 else 'each of channels'} {', '.join(map(str, each))} {why}"
        for why, each in channels.items()
    ]


def _doubts(evidence: Evidence) -> list[str]:
    if evidence.is_ample:
        return []
    return [f"Clear speech came from under {AMPLE_PLACES} directions, so the positions are rough."]
