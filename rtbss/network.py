"""The small perceptrons that weigh evidence. training/ makes their weights."""

from functools import cache
from pathlib import Path

import numpy as np

from rtbss.jit import inline
from rtbss.lanes import WIDTH, Lanes, exp2, full, lanes, rough_log2, zeros
from rtbss.results import Floats

WEIGHTS = Path(__file__).with_name("weights")
LINEAR, RECTIFIED = -1e9, 1e-12  # the lowest output of a layer; 0 would cost an instruction more
WIDEST = 256  # inputs or units of a layer

Network = tuple[Floats, Floats, Floats]  # layers of (outputs, inputs + bias); outputs are even


@cache
def load(name: str) -> Network:
    with np.load(WEIGHTS / f"{name}.npz") as layers:
        return layers["arr_0"], layers["arr_1"], layers["arr_2"]


def scratch() -> Floats:
    """Room for a network's inputs, in row 0, its layers, and in row 3 sums that are used again."""
    return zeros(4, (WIDEST + 1) * WIDTH)  # rows of a power of two would share cache sets


@inline
def two_units(
    weights: Floats, unit: int, start: int, inputs: Lanes, first: Lanes, second: Lanes
) -> tuple[Lanes, Lanes]:
    """Add to two units' sums some inputs, whose weights begin at `start`."""
    ones, others = weights[unit, start:], weights[unit + 1, start:]
    for i in range(len(inputs)):
        first += inputs[i] * ones[i]
        second += inputs[i] * others[i]
    return first, second


@inline
def layer(weights: Floats, inputs: Lanes, lowest: float, out: Lanes) -> None:
    for unit in range(0, len(weights), 2):
        biases = full(weights[unit, -1]), full(weights[unit + 1, -1])
        first, second = two_units(weights, unit, 0, inputs, biases[0], biases[1])
        out[unit], out[unit + 1] = max(first, lowest), max(second, lowest)


@inline
def finish(network: Network, room: Floats) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Up to four outputs, from the first layer's in `room[1]`."""
    units = lanes(room)
    layer(network[1], units[1, : len(network[0])], RECTIFIED, units[2])
    layer(network[2], units[2, : len(network[1])], LINEAR, units[1])
    return units[1, 0], units[1, 1], units[1, 2], units[1, 3]


@inline
def run(network: Network, room: Floats) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The outputs for the inputs in `room[0]`."""
    layer(network[0], lanes(room)[0, : network[0].shape[1] - 1], RECTIFIED, lanes(room)[1])
    return finish(network, room)


@inline
def run_one(network: Network, room: Floats) -> float:
    """The first output for one set of inputs, which lie side by side in `room[0]`."""
    for depth, weights in enumerate(network):
        inputs = room[depth, : weights.shape[1] - 1]
        for unit in range(len(weights)):
            own, result = weights[unit], weights[unit, -1]
            for i in range(len(inputs)):
                result += own[i] * inputs[i]
            room[depth + 1, unit] = (
                max(result, np.float32(0)) if depth < len(network) - 1 else result
            )
    return float(room[len(network), 0])


@inline
def chance(log_odds: Lanes) -> Lanes:
    """The probability whose odds have this log2."""
    return 1 / (1 + exp2(0 - log_odds))


@inline
def compress(ratio: Lanes) -> Lanes:
    """A ratio of powers as an input: its log2, from -40 dB to 40 dB."""
    return rough_log2(min(ratio, 1e4) + 1e-4)
