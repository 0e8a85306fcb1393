"""Fit the context network, through the covariances that it teaches and the Wiener filter.

The engine runs with the network as it is, and its inputs at a few frequencies are recorded. The
network is then fitted to those, and the two steps are repeated, since its output shapes its inputs.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from scipy.ndimage import uniform_filter1d

from rtbss import MicArray, Settings, context, covariances, framing, levels, separation
from rtbss.array import SOUND_SPEED
from rtbss.clusters import DISTANCE, SHARE, VARIANCE
from rtbss.engine import Engine
from rtbss.lanes import WIDTH, lanes
from rtbss.ring import degrees_apart

from locating import bearings
from perceptron import Perceptron
from simulation import HOP

FRAME = 1024
EDGES = 0, 64, 192, 512  # bins; of the regions
DRAWN = 6, 3, 2  # bins of each region that are recorded from a scene
BINS = sum(DRAWN)
HIDDEN = (48, 20), (16, 8), (6, 6)
BOLDER = 2.0  # with fixed inputs a wrong lesson does not feed on itself, so the engine takes less
MOMENTS = 96  # frames of a bin at which the error is taken, each step
SLOTS = Settings().max_talkers + 2  # clusters: the background and the spare one too


class Take(NamedTuple):
    """One scene at a few bins. Axes are (bins, frames, clusters, ...) as far as they apply."""

    inputs: torch.Tensor
    share: torch.Tensor
    distance: torch.Tensor
    variance: torch.Tensor  # 0 for a cluster that sleeps
    others: torch.Tensor  # the packed covariance, but for what this bin has heard itself
    outer: torch.Tensor  # packed
    vector: torch.Tensor
    target: torch.Tensor  # on the scale of `vector`
    weight: torch.Tensor


def spectra(signals):
    padded = np.pad(signals, ((0, 0), (FRAME - HOP, 0)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME, axis=1)[:, ::HOP]
    return np.fft.rfft(frames * framing.windows(FRAME, HOP)[0])[..., :-1]


@njit(error_model="numpy")
def record_inputs(rows, level, traits, summaries, which, places, room, out):
    row, mix, inputs = lanes(rows), lanes(level), lanes(room)[0]
    for n, place in enumerate(places):
        context.describe_bin(row, mix, place // WIDTH, which, traits, inputs)
        for k in which:
            own = inputs[context.SHARED :]
            context.describe_cluster(row[k], mix, place // WIDTH, own)
            for i in range(context.SUMMARY):
                out[n, k, context.SHARED + context.OWN + i] = summaries[k, i]
            for i in range(context.SHARED + context.OWN):
                out[n, k, i] = room[0, i * WIDTH + place % WIDTH]
            for i, kind in enumerate((SHARE, DISTANCE, VARIANCE)):
                out[n, k, context.INPUTS + i] = rows[k, kind, place]


def pack(matrix):
    packed = np.tril(matrix.real) + np.tril(matrix.imag, -1).swapaxes(-1, -2)
    return packed.reshape(*packed.shape[:-2], -1)


def unpack(packed, mics):
    matrix = packed.unflatten(-1, (mics, mics))
    low, high = matrix.tril(-1), matrix.triu(1)
    return torch.complex(matrix.tril() + low.mT, high.mT - high)


def record(scene, rng) -> Take | None:
    """None if the engine merged or invented a talker, which is no lesson in separating."""
    x, truth, mics = spectra(scene.mix.T), spectra(scene.voices), len(scene.mics)
    chance = np.square(abs(truth)).sum(axis=(0, 1)) ** 0.75
    bins = []
    for low, high, count in zip(EDGES, EDGES[1:], DRAWN, strict=False):
        chance[low:high] /= chance[low:high].sum()
        bins += [*rng.choice(range(low, high), count, p=chance[low:high])]
    bins = np.array(bins)
    engine, frames, places = Engine(MicArray(scene.mics), Settings()), x.shape[1], WIDTH + bins
    stages, separate = engine.stages, engine.separate
    part, model = stages.separation, stages.separation.model
    seen = np.zeros((frames, BINS, SLOTS, context.INPUTS + 3), np.float32)
    beside = np.zeros((frames, SLOTS, mics * mics, BINS), np.float32)
    directions, gains = np.zeros((frames, SLOTS, 3)), np.ones((frames, BINS, mics))
    heard = np.zeros((SLOTS, frames + 1, HOP), np.float32)

    def recording():
        if len(awake := part.awake[: stages.tally["awake"].item()]):
            given = part.rows, part.levels, part.context.traits, part.context.summaries, awake
            record_inputs(*given, places, part.context.room, seen[t])
            beside[t] = model.heard[..., places - 1] + model.heard[..., places + 1]
            directions[t], gains[t] = part.clusters["direction"], model.gains[places // WIDTH]
        return separate()

    engine.separate = recording
    for t in range(frames):
        engine.input[:] = scene.mix[t * HOP : (t + 1) * HOP].T
        talkers, rows = engine.step()
        if engine.faults or any(talker != engine.roster.talkers.get(talker) for talker in talkers):
            return None
        heard[list(talkers), t] = rows[1:]
    gaps = degrees_apart(engine.roster.bearings[engine.roster.voiced, None], bearings(scene))
    whose, count = gaps.argmin(axis=1), len(gaps) + 1
    if count == 1 or len(set(whose)) < len(whose) or gaps.min(axis=1).max() > 20:
        return None

    error = np.square(heard[1:count, 1:] - scene.voices[whose].reshape(-1, frames, HOP)).sum(axis=2)
    loud = np.square(scene.mix[:, 0]).reshape(frames, HOP).sum(axis=1)
    bearable = uniform_filter1d(error + 2e-3 * loud, 90) + 0.05 * error.mean(axis=1, keepdims=True)
    power = np.square(abs(x[..., bins])).mean(axis=0).T + 1e-20
    weight = (power / (FRAME * chance[bins, None]))[..., None] / bearable.T
    vector = x[..., bins].T / np.sqrt(power)[..., None]
    wavenumbers = 2 * np.pi * part.levels[levels.HERTZ, places] / SOUND_SPEED
    wave = np.exp(
        1j * wavenumbers[:, None, None, None] * (directions[:, :count] @ engine.ring.positions.T)
    )
    wave[:, :, 0] = 0
    diffuse = model.diffuse.reshape(-1, mics * mics, WIDTH)[places // WIDTH, :, places % WIDTH]
    gains = np.sqrt(gains / gains.mean(axis=-1, keepdims=True)).swapaxes(0, 1)[:, :, None]
    prior = pack(wave[..., None] * wave[..., None, :].conj()) + diffuse[:, None, None]
    prior *= (gains[..., None] * gains[..., None, :]).reshape(BINS, frames, 1, -1)
    beside = np.moveaxis(beside[:, :count], -1, 0)
    seen = torch.tensor(seen[:, :, :count].swapaxes(0, 1)).contiguous()
    return Take(
        seen[..., :-3].half(),
        seen[..., -3].clone(),
        seen[..., -2].clone(),
        seen[..., -1].clone(),
        torch.tensor(covariances.PRIOR * mics**2 * prior + covariances.NEIGHBOURS * beside).float(),
        torch.tensor(pack(vector[..., None] * vector[..., None, :].conj())).float(),
        torch.tensor(vector).cfloat(),
        torch.tensor(truth[whose][..., bins].T / np.sqrt(power)[..., None]).cfloat(),
        torch.tensor(weight).float(),
    )


def error(net, take: Take):
    """The engine's covariance update and Wiener filter, written so that they have a gradient."""
    (bins, frames, _), mics = take.share.shape, take.vector.shape[-1]
    outputs = net(take.inputs.float())
    lesson = (
        BOLDER * context.GREATEST_LESSON * take.share * torch.sigmoid(outputs[..., 1] * np.log(2))
    )
    kept = torch.log1p(-covariances.FORGETTING * lesson).cumsum(1).exp()
    heard = (
        (lesson / take.distance.clamp(min=covariances.NEAR) / kept)[..., None]
        * take.outer[:, :, None]
    ).cumsum(1)
    chance = take.weight.sum(-1) ** 0.7
    chance[:, : separation.TURNS] = 0
    chance /= chance.sum(1, keepdim=True)
    now = torch.arange(bins)[:, None], torch.multinomial(chance, MOMENTS, replacement=True)
    before = now[0], now[1] - torch.randint(1, 1 + separation.TURNS, (1,))
    packed = heard[before] * kept[before][..., None] + take.others[now]
    packed = packed * (mics / packed[..., :: mics + 1].sum(-1, keepdim=True))
    packed = packed + covariances.LOADING * torch.eye(mics).flatten()
    variance = take.variance[now] * torch.exp2(outputs[now][..., 0].clamp(-12, 12))
    variance = variance + 1e-9 * (variance.sum(-1, keepdim=True) == 0)
    parts = variance[..., None] * packed
    y = torch.linalg.solve(unpack(parts.sum(2), mics), take.vector[now])
    imag = torch.nn.functional.pad(-parts[:, :, 1:, 1:mics], (1, 0))
    voices = (torch.complex(parts[:, :, 1:, ::mics], imag) * y[:, :, None]).sum(-1)
    masking, share = torch.sigmoid(outputs[now][..., 1:, 2:] * np.log(2)).unbind(-1)
    masked = (variance / variance.sum(-1, keepdim=True))[..., 1:] * take.vector[now][..., :1]
    voices = share * (voices + masking * (masked - voices))
    missed = torch.view_as_real(voices - take.target[now]).square().sum(-1)
    return ((missed * take.weight[now]).sum(-1) / (frames * chance[now])).mean()


def fit_region(takes, place, net, steps, rate):
    """Go on with a region's network, or with None start one."""
    first, rng = sum(DRAWN[:place]), np.random.default_rng(steps)
    takes = [Take(*(part[first : first + DRAWN[place]] for part in take)) for take in takes]
    if net is None:
        examples = torch.cat([take.inputs[take.share > 0][::50] for take in takes]).float()
        net = Perceptron(examples, *HIDDEN[place], outputs=4)
        net.layers[-1].bias.data[:] = torch.tensor([0, -2, -3, 6])

    def loss():
        return sum(error(net, takes[n]).log1p() for n in rng.integers(len(takes), size=4))

    net.fit(loss, steps, rate)
    net.save(list(context.REGIONS)[place])
    return net
