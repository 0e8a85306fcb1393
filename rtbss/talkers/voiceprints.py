"""Voiceprints, and the odds that two are of one voice.

A voiceprint is a sum of embeddings, and then the seconds of speech in that sum.
"""

import math
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rtbss.kernels import network
from rtbss.kernels.jit import allocating_kernel, inline, routine
from rtbss.kernels.network import Network
from rtbss.kernels.simd import store, zeros
from rtbss.results import Floats
from rtbss.talkers.features import STEP
from rtbss.talkers.speech import DIMENSIONS

SECONDS = DIMENSIONS  # their place in a voiceprint
ENOUGH = 6.0  # s; more speech than this makes a match no surer


class Pair(NamedTuple):
    """The network's inputs. Seconds and strengths are log2."""

    cosine: float
    seconds: float
    other_seconds: float
    strength: float  # the length of the mean embedding, which is less for a muddled voice
    other_strength: float


OUTPUTS = ("same",)  # log2 of the likelihood ratio


class Matcher(NamedTuple):
    network: Network
    scratch: Floats

    @classmethod
    def create(cls, weights: Path) -> Self:
        net = network.load(weights / "match.npz", Pair._fields, OUTPUTS)
        return cls(net, network.scratch(net))


def blank(count: int) -> Floats:
    return zeros(count, DIMENSIONS + 1)


@inline
def add(voiceprint: Floats, other: Floats, weight: float) -> None:
    for n in range(len(other)):
        voiceprint[n] += weight * other[n]


@inline
def scale(voiceprint: Floats, factor: float) -> None:
    """What is left of a voice that was heard long ago is nothing, rather than a slow subnormal."""
    factor *= voiceprint[SECONDS] > STEP / 100
    for n in range(len(voiceprint)):
        voiceprint[n] *= factor


@inline
def describe(first: Floats, second: Floats) -> Pair:
    both, one, other = 0.0, 1e-12, 1e-12
    for n in range(DIMENSIONS):
        both += first[n] * second[n]
        one += first[n] * first[n]
        other += second[n] * second[n]
    return Pair(
        cosine=both / math.sqrt(one * other),
        seconds=math.log2(min(first[SECONDS], ENOUGH)),
        other_seconds=math.log2(min(second[SECONDS], ENOUGH)),
        strength=math.log2(math.sqrt(one) / first[SECONDS]),
        other_strength=math.log2(math.sqrt(other) / second[SECONDS]),
    )


@routine
def match(matcher: Matcher, first: Floats, second: Floats) -> float:
    """log2 of how much likelier these are if they are of one voice."""
    if min(first[SECONDS], second[SECONDS]) < STEP:
        return 0.0
    units = matcher.scratch
    store(units[0], describe(first, second))
    return float(units[network.run(matcher.network, units, units[3, :0]), 0])


@allocating_kernel
def match_each(matcher: Matcher, voiceprint: Floats, others: Floats) -> Floats:
    """`match` with each of `others`, the mean of both ways round."""
    odds = np.empty(len(others), np.float32)
    for n, other in enumerate(others):
        odds[n] = (match(matcher, voiceprint, other) + match(matcher, other, voiceprint)) / 2
    return odds
