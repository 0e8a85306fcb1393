"""Networks of any depth, with and without state, and weights that do not fit."""

import shutil

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernels.equations import network_outputs
from rtbss import InputError, MicArray, Settings
from rtbss.engine import Engine
from rtbss.kernels import network
from rtbss.kernels.simd import WIDTH, lanes, zeros
from scenes import TRIANGLE


@numba.njit
def run_both_ways(net, bands, band_states, numbers, states):
    return network.run(net, lanes(bands), lanes(band_states)), network.run(net, numbers, states)


@pytest.mark.parametrize(
    "layers",
    [
        [("linear", 3)],
        [("rectified", 16), ("rectified", 7), ("linear", 3)],
        [*[("rectified", 300)] * 5, ("linear", 3)],
        [("linear", 15), ("recurrent", 5), ("linear", 9), ("recurrent", 3)],
    ],
)
def test_a_network_is_its_layers_in_turn(rng, tmp_path, layers):
    matrices, size, path = [], 6, tmp_path / "net.npz"
    for kind, units in layers:
        shape = (size, units + 1) if kind == "recurrent" else (units, size + 1)
        matrices.append((kind, rng.standard_normal(shape) / size**0.5))
        size = units
    network.save(path, list("abcdef"), list("xyz"), matrices)
    net, states = network.load(path, tuple("abcdef"), tuple("xyz")), {}
    bands, numbers = network.scratch(net), network.scratch(net)
    memory = zeros(net.memory * WIDTH), zeros(net.memory)
    for _ in range(5):
        inputs = rng.standard_normal((6, WIDTH))
        bands[0, : inputs.size], numbers[0, :6] = inputs.ravel(), inputs[:, 0]
        row, other = run_both_ways(net, bands, memory[0], numbers, memory[1])
        expected = network_outputs(path, inputs, states)
        assert_allclose(bands[row, : 3 * WIDTH], expected.ravel(), atol=1e-3)
        assert_allclose(numbers[other, :3], expected[:, 0], atol=1e-3)


@pytest.mark.parametrize("name", sorted(path.name for path in network.WEIGHTS.glob("*.npz")))
@pytest.mark.parametrize(
    ("key", "damage", "cause"),
    [
        ("layer0", lambda matrix: matrix[:, 4:], "layer 0 is"),
        ("layer1", lambda matrix: matrix[2:], "(layer 2 is|they give)"),
        ("last", lambda matrix: np.r_[matrix, matrix], "outputs"),
        ("layer1", lambda matrix: matrix * np.nan, "NaN"),
        ("inputs", lambda names: names[:-4], "is missing"),
        ("inputs", lambda names: names[::-1], "input 0 is"),
        ("outputs", lambda names: ["other"], "output 0 is other"),
        ("kinds", lambda kinds: ["recurrent", *kinds[1:]], "cannot be recurrent"),
    ],
)
def test_weights_that_do_not_fit_the_code_are_refused(tmp_path, name, key, damage, cause):
    shutil.copytree(network.WEIGHTS, tmp_path, dirs_exist_ok=True)
    content = dict(np.load(tmp_path / name))
    key = key.replace("last", f"layer{len(content['kinds']) - 1}")
    np.savez(tmp_path / name, **content | {key: damage(content[key])})
    with pytest.raises(InputError, match=f"{name} do not fit.*{cause}.*make train"):
        Engine(MicArray(TRIANGLE), Settings(keep_reverb="reverb" in name), weights=tmp_path)
