"""How the sound contradicts an array file, and the cure, in plain words."""

from collections.abc import Collection

from rtbss import MicArray
from rtbss.layout import BUILT_IN, Array, built_in
from rtbss.results import Floats
from rtbss_daemon.check.geometry import GROSS, Fit, Limits, judge

FEWEST_TO_SHIFT = 4  # mics; any three channels of a larger array would fit
MOST_SPARE = 4  # channels beside the mics'


def diagnose(
    sound: Floats,
    rate: int,
    array: Array,
    faulty: Collection[int],
    limits: Limits = GROSS,
    azimuth: float | None = None,
) -> tuple[Fit | None, str]:
    """The fit of the mics that work, if there is enough direct sound, and what is wrong, if any.

    `sound` has all of the source's channels. `azimuth` is where the talker says they were.
    """
    used = [mic for mic in range(len(array.mics)) if mic not in faulty]
    fit = None
    if len(used) > 1:
        channels = [array.channels[mic] for mic in used]
        fit = judge(sound[:, channels], rate, MicArray(array.mics.positions[used]), azimuth, limits)
    if (faulty or not fit or fit.is_wrong) and (shifted := _shifted(sound, rate, array, limits)):
        return shifted
    return fit, _advice(fit, array, used, azimuth) if fit else ""


def _shifted(sound: Floats, rate: int, array: Array, limits: Limits) -> tuple[Fit, str] | None:
    """If the mics are all some channels along from where the file has them."""
    count, mics = sound.shape[1], len(array.mics)
    if mics < FEWEST_TO_SHIFT or not 0 < count - mics <= MOST_SPARE:
        return None
    fits = {}
    for shift in range(count):
        channels = [(channel + shift) % count for channel in array.channels]
        if fit := judge(sound[:, channels], rate, array.mics, None, limits._replace(swaps=False)):
            fits[shift] = fit, channels
    right = [shift for shift, (fit, _) in fits.items() if not fit.is_wrong]
    if not right or 0 in right:
        return None
    fit, channels = fits[min(right, key=lambda shift: fits[shift][0].misfit)]
    cause = f"The mics are on channels {channels}, and the array file says {list(array.channels)}."
    others = [name for name in BUILT_IN if list(built_in(name).channels) == channels]
    hat = " A ReSpeaker HAT's stream can start some channels along: then start it again."
    cure = f"write channels = {channels} in an array file"
    cure = f" Use {' or '.join(others)}, or {cure}." if others else f" For this sound, {cure}."
    return fit, cause + hat * (count == 8) + cure


def _advice(fit: Fit, array: Array, used: list[int], azimuth: float | None) -> str:
    cure = ""
    if fit.order:
        channels = list(array.channels)
        for place, heard in zip(used, fit.order, strict=True):
            channels[place] = array.channels[used[heard]]
        cure = f"channels = {channels}"
    if fit.coincident:
        return (
            "The two channels hear each sound at the same moment, and differ only in level: a "
            "coincident pair, as in an XY recorder. rtbss tells directions by the delay between "
            "mics, so it cannot use one. Record with mics 3 to 6 cm apart."
        )
    if fit.turned:
        return (
            f"The sound did not come from {azimuth:.0f} degrees, counter-clockwise from +x. "
            "Check which way the array faces."
        ) + f" If that is right, channels are swapped: write {cure}." * bool(cure)
    if fit.order:
        mirror = " That may be a mirror image, which `rtbss check --azimuth` rules out."
        swapped = f"Channels are swapped: the sound fits the array file with {cure}."
        return swapped + mirror * (azimuth is None)
    if fit.wrong_shape:
        return (
            "The sound fits the array file in no order. Measure the positions, and check that "
            "each of its channels is a raw mic."
        )
    if fit.scale:
        width = 1000 * array.mics.spacing.max()
        return (
            f"The spacing is wrong: the array file makes it {width:.0f} mm wide, and it sounds "
            f"like about {width * fit.scale:.0f} mm. Measure it, and write it in metres."
        )
    return ""
