"""Weighted prediction error, against its equation and on a tail that can be foretold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernels.equations import BINS, as_complex, callable_from_python, complex_noise
from rtbss import Settings
from rtbss.kernels.simd import WIDTH, zeros
from rtbss.signal import reverb

remove, learn = map(callable_from_python, (reverb.remove, reverb.learn))
SETTINGS = Settings(frame=256, hop=128, engine_rate=8000)
BANDS = 4


def errors(x):
    """The state, and e for (frames, mics, bins)."""
    state, found = reverb.Reverb.create(x.shape[1], SETTINGS), []
    spectrum, removed = zeros(x.shape[1], 2, (BANDS + 2) * WIDTH), zeros((BANDS + 2) * WIDTH)
    for frame in x:
        spectrum[:, 0, BINS], spectrum[:, 1, BINS] = frame.real, frame.imag
        remove(state, spectrum, removed)
        learn(state)
        found.append(as_complex(spectrum)[:, BINS])
    return state, np.array(found)


@pytest.mark.parametrize("mics", [2, 3, 7])
def test_the_filter_is_the_weighted_least_squares_one(rng, mics):
    x = complex_noise(rng, 200, mics, BANDS * WIDTH)
    state, e = errors(x)
    x, e = x[..., 5], e[..., 5]  # a bin of band 0, which was solved on the last hop
    z = np.transpose(
        [np.r_[np.zeros(lag), x[:-lag, mic]] for lag, mic in state.taps[: reverb.TAPS]]
    )
    weights = 1 / (np.mean(abs(e) ** 2, 1) + reverb.FAINTEST * np.mean(abs(z) ** 2, 1))
    ages = np.arange(len(x))[::-1]
    weights *= (ages % reverb.STRIDE == 0) * state.kept ** (ages // BANDS)
    sums = (z.T * weights) @ z.conj() + reverb.PRIOR * np.eye(reverb.TAPS)
    expected = (x.T * weights) @ z.conj() @ np.linalg.inv(sums)
    assert_allclose(
        as_complex(state.filters[0].reshape(mics, -1, 2, WIDTH))[..., 5], expected, atol=1e-4
    )


def test_a_tail_is_removed_and_the_sound_that_made_it_is_kept(rng):
    dry = complex_noise(rng, 1500, 3, BANDS * WIDTH) * rng.lognormal(0, 1, (1500, 1, 1))
    wet = dry.copy()
    for frame in range(3, len(wet)):
        wet[frame] += 0.7j * np.roll(wet[frame - 3], 1, axis=0)
    before, after = (np.mean(abs(each - dry)[1000:] ** 2) for each in (wet, errors(wet)[1]))
    assert after < before / 30
