"""Simulated talk round arrays, and how far a survey of it is off."""

from functools import cache

import numpy as np
import pyroomacoustics as pra
from pyroomacoustics.directivities import Cardioid, DirectionVector
from scipy.spatial.distance import pdist

from rtbss import built_in
from scenes import CENTRE, RATE, ROOM, TRIANGLE, Source, circle, line, simulate, voice

SHAPES = {
    "triangle": TRIANGLE,
    "square": built_in("respeaker-usb").mics.positions,
    "pair": line(2, 0.1),
    "shuffled line": line(4, 0.04)[[1, 3, 0, 2]],
    "wide": circle(3, 0.35),
    "tetrahedron": np.r_[circle(3, 0.04), [[0, 0, 0.055]]],
    "ten": circle(10, 0.06),
}
SEATS = (20, 150, 260, 100)


@cache
def talk(shape="triangle", seats=SEATS):
    """Three seconds from each seat in turn."""
    turns = [Source(n, seat, 1.3, spans=[(3 * n, 3 * n + 3)]) for n, seat in enumerate(seats)]
    return simulate(turns, 3 * len(seats), mics=SHAPES[shape], rt60=0.25).mix


def xy():
    """A coincident pair."""
    absorption, _ = pra.inverse_sabine(0.3, ROOM)
    room = pra.ShoeBox(ROOM, fs=RATE, materials=pra.Material(absorption), max_order=12)
    facing = [Cardioid(DirectionVector(azimuth, 90, degrees=True)) for azimuth in (45, 135)]
    room.add_microphone_array(pra.MicrophoneArray(np.c_[CENTRE, CENTRE], RATE, directivity=facing))
    for n, place in enumerate([[0.8, 0.9, 0.3], [-0.7, 1.0, 0.3]]):
        room.add_source(CENTRE + place, signal=voice(n)[: 4 * RATE], delay=3 * n)
    room.simulate()
    return room.mic_array.signals.T


def spacing_error(array, mics):
    """Of the worst pair, as a share of the array's width."""
    return abs(pdist(array.mics.positions) - pdist(mics)).max() / pdist(mics).max()
