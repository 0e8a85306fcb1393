"""What a few seconds of sound say of an array, in plain words."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rtbss import Settings, State
from rtbss.layout import Array
from rtbss.results import Fault, Floats
from rtbss_daemon.check.diagnosis import diagnose
from rtbss_daemon.check.geometry import FINE, Fit
from rtbss_daemon.offline import run_engine, start_engine

SILENT = -120.0  # dB
QUIET = -60.0  # dB; speech this faint is close to the last bits of a 16-bit converter
UNEVEN = 12.0  # dB between a mic and the loudest; the engine matches mics within this
FULL_SCALE = 0.998
CLIPPED = 1e-4  # of the samples; fewer do no harm
LASTING = 0.1  # of the time, for which a mic must be left out to be called faulty
CURES: dict[Fault, str] = {
    "dead": "is dead. Check its connection, and that the array file names the right channels.",
    "duplicated": "is a copy of another channel. Capture the raw channels, with no remixing; "
    "some arrays need other firmware for that.",
    "noise": "gives noise instead of the room's sound. Check its connection, or power it anew.",
}


class Finding(NamedTuple):
    text: str
    problem: bool = False


def examine(sound: Floats, rate: int, array: Array, azimuth: float | None) -> Iterator[Finding]:
    """`sound` has all of the source's channels. `azimuth` is where the talker says they were."""
    if broken := np.count_nonzero(~np.isfinite(sound)):
        yield Finding(f"{broken} samples are not numbers. Check the sample format.", True)
        sound = np.nan_to_num(sound, posinf=0, neginf=0)
    mics, playback = array.split(sound)
    levels = [_level(mic) for mic in mics.T]
    if max(levels) <= SILENT:
        yield Finding("Every mic is silent. Check that the device is the array, and unmuted.", True)
        return
    separator = start_engine(array, rate, Settings())
    states = [separator.state() for _ in run_engine(separator, array, [sound], rate)]
    seen = Counter(fault for state in states for fault in state.faults.items())
    faults = {
        mic: fault for (mic, fault), n in seen.most_common()[::-1] if n > LASTING * len(states)
    }
    working = [mic for mic in range(len(levels)) if mic not in faults]
    loudest = max((levels[mic] for mic in working), default=SILENT)

    for mic, channel in enumerate(array.channels):
        name = f"Mic {mic} (channel {channel})"
        level = "silent" if levels[mic] <= SILENT else f"{levels[mic]:.0f} dB"
        clipped = np.mean(abs(mics[:, mic]) >= FULL_SCALE)
        if mic in faults:
            yield Finding(f"{name}: {level}. It {CURES[faults[mic]]}", True)
        elif clipped > CLIPPED:
            yield Finding(
                f"{name}: {level}. It clips {clipped:.2%} of the time. Lower the gain.", True
            )
        elif (below := loudest - levels[mic]) > UNEVEN:
            cure = "Check its gain, and that nothing covers it."
            yield Finding(f"{name}: {level}, {below:.0f} dB below the loudest. {cure}", True)
        else:
            yield Finding(f"{name}: {level}{', which is faint' * (levels[mic] < QUIET)}.")
    if playback is not None:
        level = "silent" if _level(playback) <= SILENT else f"{_level(playback):.0f} dB"
        yield Finding(f"Playback (channel {array.playback_channel}): {level}.")
    yield _directions(states)
    fit, problem = diagnose(sound, rate, array, faults, FINE, azimuth)
    if problem or len(working) > 1:
        yield Finding(problem, True) if problem else _fit(fit, azimuth)


def _level(sound: Floats) -> float:
    """RMS in dB of full scale, without DC."""
    return float(10 * np.log10(sound.var(dtype=np.float64) + 1e-30))


def _directions(states: list[State]) -> Finding:
    last = {each.id: each.azimuth for state in states for each in state.talkers}
    if not last:
        return Finding("Heard no talker. Speak from about 1 m away for the whole check.", True)
    places = " and ".join(f"{azimuth:.0f}" for azimuth in last.values())
    return Finding(f"Heard {len(last)} talker(s), at {places} degrees.")


def _fit(fit: Fit | None, azimuth: float | None) -> Finding:
    if fit is None:
        return Finding(
            "Too little sound reached all mics directly to test the array file. Speak nearer, "
            "and check that each of its channels is a raw mic.",
            True,
        )
    text = "What the mics heard fits the array file."
    if fit.ambiguous:
        text += " From this direction some swaps would not show, so check from another too."
    if azimuth is None:
        text += " A mirror image of the array would fit as well; --azimuth rules that out."
    return Finding(text)
