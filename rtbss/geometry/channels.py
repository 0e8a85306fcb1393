"""Which channels of a recording are raw mics of one array, and what the others are.

Raw mics hear each sound within a few milliseconds of one another, and the same pauses between.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfftfreq
from scipy.ndimage import maximum_filter1d
from scipy.optimize import nnls
from scipy.sparse.csgraph import connected_components

from rtbss.array import MOST_MICS, SOUND_SPEED, WIDEST
from rtbss.geometry.acoustics import TINY, Doubles, spectrogram
from rtbss.geometry.excerpt import MOMENT, PIECE, SPEECH, powers
from rtbss.results import Floats

SURE = 10.0  # standard deviations, by which a correlation stands above that of unrelated sounds
# Ratios of power, in dB.
SILENT = -100.0  # to the loudest channel
COPY = -45.0  # what other channels leave unexplained; mics that hear a room differ by more
FAINT = -22.0  # to the others; gain and distance put less between two working mics
DRIER = 10.0  # by which its pauses are deeper than the others'
SWING = 15.0  # by which it strays from the others as people talk; mics 1 m apart do less
IDLE, TALKING = -45.0, -15.0  # to a channel's loud moments
DULLER = 0.75  # the share of the depth of the others' pauses that a channel may lack
DEAF = "does not hear the room"
ECHO = 1.0  # s, within which a room answers its loudspeaker
LOCAL_SPEECH = 0.3  # s that the mics must hear while the playback is idle


class Roles(NamedTuple):
    """`left_out` has the rest of a sentence for each other channel: "Channel 3 ..."."""

    mics: list[int]
    playback: int | None
    left_out: dict[int, str]


class Links(NamedTuple):
    """(channels, channels): the top of each pair's GCC-PHAT."""

    heights: Doubles  # in standard deviations; negative if one channel is inverted
    tops: Doubles  # the same before scaling, which fall with the distance between two mics
    lags: Doubles  # s by which the column's channel follows the row's

    @classmethod
    def among(cls, sound: Floats, rate: int) -> Links:
        frame = round(PIECE * rate / 2) * 2
        hertz = rfftfreq(frame, 1 / rate)
        top = np.searchsorted(hertz, SPEECH[1])
        phases = np.stack([spectrogram(channel, frame)[:top] for channel in sound.T], axis=1)
        phases *= (hertz[:top, None, None] > SPEECH[0]) / (abs(phases) + TINY)
        deviations, tops, lags = np.zeros((3, sound.shape[1], sound.shape[1]))
        for row in range(sound.shape[1]):
            correlations = irfft(np.vecdot(phases[:, row, None], phases).T, frame)
            best = abs(correlations).argmax(axis=1)
            deviations[row] = 1.5 * np.median(abs(correlations), axis=1) + TINY
            tops[row] = correlations[np.arange(len(best)), best]
            lags[row] = ((best + frame // 2) % frame - frame // 2) / rate
        return cls(tops / deviations, tops, lags)


def assign(sound: Floats, rate: int) -> Roles:
    """The mics are in the order of their channels. There may be fewer than two."""
    levels = 10 * np.log10(powers(sound, rate) + TINY, dtype=float)
    quiet, loud = np.quantile(levels, [0.1, 0.95], axis=1)
    spans = np.ptp(sound, axis=0)
    silent = np.flatnonzero(spans < 10 ** (SILENT / 20) * spans.max())
    left_out = dict.fromkeys(silent.tolist(), "is silent")
    left_out |= _copies(sound, [each for each in range(len(levels)) if each not in left_out])
    sounding = [each for each in range(len(levels)) if each not in left_out]
    links = Links.among(sound, rate)

    together = (links.heights > SURE) & (abs(links.lags) <= WIDEST / SOUND_SPEED)
    groups = connected_components(together[np.ix_(sounding, sounding)], directed=False)[1]
    candidates = [np.compress(groups == group, sounding) for group in np.unique(groups)]
    # Of two groups as large, the processed one has the deeper pauses.
    group = max(candidates, key=lambda each: (len(each), np.mean((quiet - loud)[each]))).tolist()
    unlike = _unlike(levels, group)
    mics = [each for each in group if not unlike[each]]
    mics = mics if len(mics) > 1 else group  # two mics cannot outvote each other

    playback = []
    for channel in (each for each in sounding if each not in mics):
        height, lag = (np.median(each[channel, mics]) for each in (links.heights, links.lags))
        if abs(height) > SURE and lag > 0 and _idles(levels[channel], levels[mics[0]]):
            playback.append(channel)
        elif abs(height) < SURE:
            left_out[channel] = DEAF
        elif abs(lag) > WIDEST / SOUND_SPEED:
            left_out[channel] = "is out of step with the mics, as a processed or a far one is"
        else:
            left_out[channel] = unlike[channel] or "is inverted"
    left_out |= dict.fromkeys(playback[1:], "is playback too, and one such channel is used")

    nearest = sorted(mics[1:], key=lambda each: -links.tops[mics[0], each])
    left_out |= dict.fromkeys(nearest[MOST_MICS - 1 :], f"is past the limit of {MOST_MICS} mics")
    mics = [each for each in mics if each not in left_out]
    return Roles(mics, min(playback, default=None), left_out)


def _copies(sound: Floats, channels: list[int]) -> dict[int, str]:
    """Those that are another one scaled, or a sum of others. Of two copies the first stays."""
    slopes = np.diff(sound[:, channels], axis=0).astype(float)
    slopes /= np.sqrt(np.einsum("nc,nc->c", slopes, slopes))
    values, vectors = np.linalg.eigh(slopes.T @ slopes)
    columns = dict(zip(channels, vectors * np.sqrt(values.clip(0)), strict=True))
    found, limit = {}, 10 ** (COPY / 10)
    for channel in reversed(channels):
        own = columns.pop(channel)
        if twins := [each for each, other in columns.items() if 1 - (own @ other) ** 2 < limit]:
            found[channel] = f"is a copy of channel {min(twins)}"
        elif columns and nnls(np.transpose([*columns.values()]), own)[1] ** 2 < limit:
            found[channel] = "is a mix of other channels"
        else:
            columns[channel] = own
    return found


def _unlike(levels: Doubles, group: list[int]) -> list[str]:
    """For each channel, how its level fails to follow that of the group, if it does."""
    usual = np.median(levels[group], axis=0)
    order, tenth = usual.argsort(), len(usual) // 10
    above = (levels - usual)[:, order]  # from the quietest moment to the loudest
    in_pauses, in_speech = np.median([above[:, :tenth], above[:, -tenth:]], axis=2)
    swing = np.ptp(np.quantile(above[:, len(usual) // 2 :], [0.05, 0.95], axis=1), axis=0)
    depth = usual[order[-tenth]] - usual[order[tenth]]
    reasons = {
        DEAF: (in_pauses - in_speech > DULLER * depth) | (in_speech < FAINT),
        "is processed, or is at someone's mouth": (in_speech - in_pauses > DRIER) | (swing > SWING),
    }
    return np.select([*reasons.values()], [*reasons], "").tolist()  # type: ignore[no-any-return]


def _idles(channel: Doubles, mic: Doubles) -> bool:
    """Whether a channel has nothing of some speech in the room, as no mic in it would."""
    idle = maximum_filter1d(channel, 2 * round(ECHO / MOMENT)) < np.quantile(channel, 0.99) + IDLE
    quiet, loud = np.quantile(mic, [0.1, 0.95])
    speech = mic > max(loud + TALKING, (quiet + loud) / 2)
    return bool((idle & speech).sum() * MOMENT > LOCAL_SPEECH)
