"""Which way an array faces. The sound does not say, so it is a convention, or the talker tells."""

from collections.abc import Sequence

import numpy as np

from rtbss.errors import InputError
from rtbss.geometry.acoustics import Doubles
from rtbss.geometry.positions import LEVEL, THIN, Places, Solution

TOLERANCE = 30.0  # degrees; how well people know where they stand
SQUAT = 0.45  # height over width
ONE_SIDED = 0.8  # the share of syllables from one side, less that from the other


def lay_down(solution: Solution) -> Doubles:
    """(mics, 3). A line runs along +x. Otherwise the first mic that is off the centre is on +x,
    and the next that is off that axis is on the side of +y."""
    axes = solution.positions.shape[1]
    points = np.pad(solution.positions, ((0, 0), (0, 3 - axes)))
    if axes == 1:
        return np.asarray(points * np.sign(points[-1, 0] - points[0, 0] or 1))
    if axes == 3:  # up is where the talkers are least, and their mouths are above the array
        around = np.r_[solution.waves, THIN * points / np.linalg.norm(points)]
        points = points @ (level := np.linalg.svd(around)[2]).T
        points[:, 2] *= np.sign(solution.waves.sum(axis=0) @ level[2] or 1)
    plan = points[:, 0] + 1j * points[:, 1]
    plan *= np.exp(-1j * np.angle(_first_large(plan)))
    side = np.sign(_first_large(plan.imag).real)
    return np.column_stack([plan.real, side * plan.imag, points[:, 2]])


def stand_up(solution: Solution, places: Places) -> Doubles | None:
    """(mics, 3), facing +y, if a flat array seems to hang on a wall.

    Little sound comes from above or below, so such an array sounds squat. Every mouth is on one
    side of its long axis, which is above it.
    """
    if solution.positions.shape[1] != 2 or solution.thickness > SQUAT:
        return None
    axes = np.linalg.svd(solution.positions)[2]
    along, across = axes @ solution.positions.T
    syllables = [len(each) for each in places.syllables]
    side = np.average(np.sign(solution.waves @ axes[1]), weights=syllables)
    if abs(side) < ONE_SIDED:
        return None
    return np.column_stack([along, np.zeros_like(along), across * np.sign(side)])


def check_azimuths(azimuths: Sequence[float]) -> None:
    if len(azimuths) > 2:
        raise InputError(
            "there are over two azimuths; give where the talk starts, and where it ends"
        )
    if len(azimuths) == 2 and abs((azimuths[1] - azimuths[0]) % 180 - 90) > 90 - TOLERANCE:
        raise InputError(
            "the two azimuths are in line with the array's centre, and a mirror image would fit "
            "them too; end about a quarter of a turn from where you start"
        )


def face(points: Doubles, places: Places, azimuths: Sequence[float]) -> tuple[Doubles, bool]:
    """Turn the mics about their centre, so that the talk starts at one azimuth and ends at another.

    A line reports its left side. The flag says to list its mics in reverse, for that to be right.
    """
    if not places.syllables:
        raise InputError(
            "too little sound reached the mics directly to tell its direction; speak nearer"
        )
    points = points - points.mean(axis=0)
    plan = points[:, 0] + 1j * points[:, 1]
    if is_line := np.linalg.matrix_rank(points[:, :2], rtol=LEVEL) == 1:
        if np.linalg.matrix_rank(points, rtol=LEVEL) > 1:
            raise InputError(
                "the array stands upright, and its directions count from its own width, with its "
                "front at 90 degrees; leave the azimuths out"
            )
        plan = (plan * np.exp(-1j * np.angle(plan[-1] - plan[0]))).real
    # Not by the outermost syllables, as a stray one may fall into any place.
    start = np.argmin([each[1] for each in places.syllables])
    end = np.argmax([each[-2] for each in places.syllables])
    x, y, _ = (
        np.linalg.pinv(np.c_[plan.real, plan.imag, points[:, 2]], LEVEL)
        @ places.leads[[start, end]].T
    )
    heard = np.degrees(np.arccos(np.clip(x, -1, 1)) if is_line else np.arctan2(y, x))
    swing, side = _turn(*heard), 1.0
    if len(azimuths) == 2:
        said = _turn(*azimuths)
        if abs(abs(swing) - abs(said)) > TOLERANCE or start == end:
            raise InputError(
                f"the talk ended {abs(swing):.0f} degrees from where it started, and the azimuths "
                f"are {abs(said):.0f} apart; speak first from one and last from the other, for a "
                f"few seconds each{', on one side of the line of mics' if is_line else ''}"
            )
        side = np.sign(swing * said)
    heading = np.exp(1j * np.radians(azimuths - side * heard[: len(azimuths)])).sum()
    plan = (plan.real + 1j * side * plan.imag) * heading / abs(heading)
    return np.c_[plan.real, plan.imag, points[:, 2]], bool(is_line and side < 0)


def _turn(start: float, end: float) -> float:
    return float(np.angle(np.exp(1j * np.radians(end - start)), deg=True))


def _first_large(values: Doubles) -> complex:
    return complex(values[np.argmax(abs(values) > abs(values).max() / 3)])
