"""Each kernel against its equation in plain NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtbss import clusters, framing, fuzzy, hermitian, levels, memberships, network, wiener
from rtbss.jit import kernel
from rtbss.lanes import WIDTH, angle, exp2, lanes, log2, rough_log2, zeros
from rtbss.ring import Ring, degrees_apart
from scenes import circle, line

BAND = slice(WIDTH, 2 * WIDTH)  # the one in use, in a row of three
normalise, assign, apply = (
    kernel(routine.py_func) for routine in (memberships.normalise, memberships.assign, wiener.apply)
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def complex_noise(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def covariances(rng, mics, *shape):
    """Of shape (..., WIDTH, M, M)."""
    roots = complex_noise(rng, *shape, WIDTH, mics, mics + 2)
    return roots @ roots.conj().mT / (2 * mics)


def packed(matrices):
    """From (..., WIDTH, M, M) to (..., M * M * WIDTH)."""
    reals = np.tril(matrices.real) + np.triu(matrices.imag.mT, 1)
    return np.moveaxis(reals, -3, -1).reshape(*matrices.shape[:-3], -1).astype(np.float32)


def between_spare_bands(band):
    return np.stack([0 * band, band, 0 * band], axis=-2)


def frame_of(x):
    """For (WIDTH, M) mics' vectors, with the rows of levels and the vectors as scaled."""
    level, spectrum = zeros(levels.MINIMA, 3 * WIDTH), zeros(x.shape[1], 2, 3 * WIDTH)
    power = level[levels.POWER, BAND] = level[levels.SMOOTH, BAND] = np.mean(abs(x) ** 2, axis=1)
    spectrum[:, 0, BAND], spectrum[:, 1, BAND] = x.T.real, x.T.imag
    frame = memberships.Frame.create(x.shape[1], 3)
    normalise(spectrum, level, frame)
    return frame, level, x / np.sqrt(power)[:, None]


@numba.njit
def functions(inputs, results):
    x, out = lanes(inputs), lanes(results)
    for band in range(x.shape[1]):
        out[0, band], out[1, band] = log2(x[0, band]), rough_log2(x[0, band])
        out[2, band], out[3, band] = exp2(x[1, band]), angle(x[2, band], x[3, band])


def test_the_fast_functions_are_as_near_as_they_say(rng):
    size = 1000 * WIDTH
    positive, exponent = np.logspace(-30, 30, size), np.linspace(-80, 80, size)
    y, x = rng.standard_normal((2, size)) * 10.0 ** rng.integers(-9, 9, size)
    y[:4], x[:4] = (0, 0, 1, -1), (1, -1, 0, 0)
    results = zeros(4, size)
    functions(np.float32([positive, exponent, y, x]), results)
    np.testing.assert_allclose(results[0], np.log2(positive), atol=0.002)
    np.testing.assert_allclose(results[1], np.log2(positive), atol=0.05)
    np.testing.assert_allclose(results[2], np.exp2(exponent.clip(-60, 60)), rtol=0.0002)
    np.testing.assert_allclose(results[3], np.arctan2(y, x), atol=0.0001)


@numba.njit
def invert(matrix, column, logarithm):
    lanes(logarithm)[0] = hermitian.invert(lanes(matrix), lanes(column))


@pytest.mark.parametrize("mics", range(2, 9))
def test_the_inverse_and_determinant_of_a_hermitian_matrix(rng, mics):
    matrices, logarithm = covariances(rng, mics), zeros(WIDTH)
    invert(inverse := packed(matrices), zeros(mics, 2 * WIDTH), logarithm)
    np.testing.assert_allclose(inverse, packed(np.linalg.inv(matrices)), atol=1e-3)
    np.testing.assert_allclose(logarithm, np.log2(np.linalg.det(matrices).real), atol=0.002 * mics)


@pytest.mark.parametrize(("mics", "softness"), [(2, 1), (3, 1), (5, 1 / 2), (8, 2 / 7)])
def test_memberships_are_gustafson_kessel(rng, mics, softness):
    matrices, which = covariances(rng, mics, 4), np.array([0, 1, 3])
    inverses, determinants = np.linalg.inv(matrices), np.linalg.det(matrices).real
    frame, _, x = frame_of(complex_noise(rng, WIDTH, mics))
    model = between_spare_bands(np.c_[packed(inverses), np.float32(np.log2(determinants))])
    rows = zeros(4, clusters.ROWS, 3 * WIDTH)
    assign(frame.outers, model, which, rows, clusters.DISTANCE)

    distances = np.einsum("fi,kfij,fj->kf", x.conj(), inverses, x).real[which] / mics
    likelihoods = (determinants[which] * distances**mics) ** -softness
    np.testing.assert_allclose(rows[which, clusters.DISTANCE, BAND], distances, rtol=1e-4)
    shares = likelihoods / likelihoods.sum(axis=0)
    np.testing.assert_allclose(rows[which, clusters.MEMBERSHIP, BAND], shares, rtol=0.01)
    assert not rows[2].any()


@pytest.mark.parametrize("mics", [2, 3, 8])
@pytest.mark.parametrize("masking", [0, 0.3])
def test_the_wiener_filter(rng, mics, masking):
    matrices, variances = covariances(rng, mics, 3), rng.uniform(0.01, 1, (3, WIDTH))
    frame, level, x = frame_of(heard := complex_noise(rng, WIDTH, mics))
    rows, voices = zeros(3, clusters.ROWS, 3 * WIDTH), zeros(3, 2, 3 * WIDTH)
    rows[:, clusters.GUESS, BAND], rows[:, clusters.KEPT] = variances, 1
    rows[:, clusters.MASKING] = masking
    model, records = between_spare_bands(packed(matrices)), np.zeros(3, clusters.CLUSTER)
    scratch = wiener.Wiener.create(mics, 0.016)
    apply(scratch, model, frame.vectors, level, np.arange(3), rows, records, voices)

    inverse = np.linalg.inv(np.einsum("kf,kfij->fij", variances, matrices))
    filtered = variances * np.einsum("kfi,fij,fj->kf", matrices[:, :, 0], inverse, heard)
    masked = variances / variances.sum(axis=0) * heard[:, 0]
    expected = (1 - masking) * filtered + masking * masked
    np.testing.assert_allclose(voices[:, 0, BAND] + 1j * voices[:, 1, BAND], expected, atol=1e-4)
    np.testing.assert_allclose(records["power"], np.sum(abs(expected) ** 2, axis=1), rtol=1e-4)

    y = np.einsum("fij,fj->fi", inverse, x)
    found = np.einsum("fi,kfij,fj->kf", y.conj(), matrices, y).real
    likelier = variances * np.sqrt(found / np.einsum("fij,kfji->kf", inverse, matrices).real)
    np.testing.assert_allclose(rows[:, clusters.VARIANCE, BAND], likelier, rtol=1e-3)


@numba.njit
def perceive(layers, room, results):
    out = lanes(results)
    out[0], out[1], out[2], out[3] = network.run(layers, room)
    room[0, : network.WIDEST] = room[0, : network.WIDEST * WIDTH : WIDTH].copy()
    return network.run_one(layers, room)


@pytest.mark.parametrize("name", sorted(path.stem for path in network.WEIGHTS.glob("*.npz")))
def test_a_network_is_two_rectified_layers_and_a_linear_one(rng, name):
    layers, room, results = network.load(name), network.scratch(), zeros(4 * WIDTH)
    units = rng.standard_normal((layers[0].shape[1] - 1, WIDTH))
    room[0, : units.size] = units.ravel()
    first = perceive(layers, room, results)
    for weights in layers:
        sums = weights[:, :-1] @ units + weights[:, -1:]
        units = np.maximum(sums, 0)
    np.testing.assert_allclose(results[: sums.size], sums.ravel(), rtol=1e-3, atol=1e-3)
    assert first == pytest.approx(sums[0, 0], abs=1e-3)


@pytest.mark.parametrize("outlier", [np.inf, 0.5])
def test_fuzzy_memberships_and_centres(rng, outlier):
    points, centroids = rng.random((50, 2), np.float32), rng.random((3, 2), np.float32)
    weights = rng.random(50, np.float32)
    closeness = 1 / np.square(points - centroids[:, None]).sum(axis=2)
    members = fuzzy.memberships(points, centroids, outlier)
    np.testing.assert_allclose(members, closeness / (closeness.sum(0) + outlier**-2), rtol=1e-4)
    centres = [np.average(points, axis=0, weights=weights * row**2) for row in members]
    np.testing.assert_allclose(fuzzy.centres(points, weights, members), centres, rtol=1e-4)


def test_the_measures_choose_as_many_clusters_as_there_are(rng):
    places = np.float32([[1, 0], [-1, 0], [0, 1], [1.05, 0]])
    points = np.float32(places[:3].repeat(50, axis=0) + rng.normal(0, 0.05, (150, 2)))
    partitions = [places[:2], places[:3], places]
    assert fuzzy.best_partition(points, np.ones(150, np.float32), partitions) == 1


@given(st.integers(4, 128), st.data())
def test_the_window_pair_overlaps_to_one(sixty_fourths, data):
    frame = 64 * sixty_fourths
    hop = data.draw(st.integers(64, frame // 2))
    analysis, synthesis = framing.windows(frame, hop)
    both = analysis[-2 * hop :] * synthesis
    assert len(analysis) == frame
    np.testing.assert_allclose(both[:hop] + both[hop:], 1, atol=1e-6)


@given(st.integers(3, 8), st.floats(0, 360))
def test_an_azimuth_comes_back_from_a_flat_ring(mics, azimuth):
    ring = Ring(circle(mics, 0.04))
    assert degrees_apart(ring.azimuth(ring.bearing(ring.direction(azimuth))), azimuth) < 1e-3


@given(st.integers(2, 8), st.floats(0, 360), st.floats(-180, 180))
def test_a_line_reports_its_left_side(mics, heading, swing):
    along = [np.cos(np.radians(heading)), np.sin(np.radians(heading)), 0]
    ring = Ring(line(mics, 0.04)[:, :1] * along)
    azimuth = ring.azimuth(ring.bearing(ring.direction(heading + swing)))
    assert degrees_apart(azimuth, heading + abs(swing)) < 0.05
