"""Fit the context networks through the covariances that they teach and the Wiener filter.

`voices` is the engine's update and filter, written so that they have a gradient. A test holds it
to what the engine makes.
"""

import math
from collections import defaultdict

import numpy as np
import torch
from torch.nn.functional import pad

from rtbss.separation import context, covariances
from training.networks import fit
from training.takes import DRAWN, Take

MOMENTS = 160  # frames of a bin at which the error is taken, each step
BATCH = 4  # takes
CHUNKS = 8  # into which a take is cut, for the networks' states
COMPRESSION, KNEE = 0.6, 0.05  # of amplitudes, as the ear does; and the power at which it sets in
HOLES = 1.0  # more weight on what is missing from a voice


def chance(log_odds):
    return torch.sigmoid(log_odds * math.log(2))


def pack(matrix):
    """As in `rtbss.kernels.hermitian`."""
    return (matrix.real.tril() + matrix.imag.tril(-1).mT).flatten(-2)


def unpack(packed, mics):
    matrix = packed.unflatten(-1, (mics, mics))
    low, high = matrix.tril(-1), matrix.triu(1)
    return torch.complex(matrix.tril() + low.mT, high.mT - high)


def run(nets, take: Take, chunks=1):
    """Each region's network's outputs, for each cluster in each frame. Takes may be joined."""
    regions = (
        part.transpose(1, 2).unflatten(0, (-1, len(nets), DRAWN)).unbind(1)
        for part in (take.inputs, take.share > 0)
    )
    outputs = [
        net(x.flatten(0, 2), running.flatten(0, 2), chunks).unflatten(0, x.shape[:3])
        for net, x, running in zip(nets, *regions, strict=True)
    ]
    return torch.stack(outputs, 1).flatten(0, 2).transpose(1, 2)


def voices(outputs, take: Take, frames):
    """The talkers' voices in these (bins, moments) frames."""
    mics, now = take.vector.shape[-1], (torch.arange(len(frames))[:, None], frames)
    factor, update, masking, kept = outputs.unbind(-1)

    weight = take.share * chance(update)
    left = (torch.log1p(-covariances.FORGETTING * weight) + take.survival.log()).cumsum(1).exp()
    weight = weight * take.survival / take.distance.clamp(min=covariances.NEAR) / left
    outer = pack(take.vector[..., None] * take.vector[..., None, :].conj())
    heard = (weight[..., None] * outer).cumsum(1)
    built = take.built[now]
    before = now[0][..., None], (built - 1).clamp(min=0), torch.arange(built.shape[-1])
    sums = heard[before] * (left[before] * (built > 0))[..., None] + take.others[now]
    traces = sums[..., :: mics + 1].sum(-1, keepdim=True)
    matrices = sums * (mics / (traces + 1e-9)) + covariances.LOADING * torch.eye(mics).flatten()

    widest = context.WIDEST_FACTOR
    variance = take.variance[now] * torch.exp2(factor[now].clamp(-widest, widest))
    variance = variance.maximum(pad(take.noise[now], (0, variance.shape[-1] - 1)))
    parts, x = variance[..., None] * matrices, take.vector[now]
    y = torch.linalg.solve_ex(unpack(parts.sum(2), mics), x[:, :, 0, :, None])[0][..., 0]
    talkers = parts[:, :, 1:]
    first_rows = torch.complex(talkers[..., ::mics], pad(-talkers[..., 1:mics], (1, 0)))
    filtered = (first_rows * y[:, :, None]).sum(-1)
    masked = (variance / variance.sum(-1, keepdim=True))[..., 1:] * x[..., 0]
    masking, kept = chance(masking[now][..., 1:]), chance(kept[now][..., 1:])
    return kept * (filtered + masking * (masked - filtered))


def _power(z):
    return torch.view_as_real(z).square().sum(-1)


def _as_heard(made, target):
    """The compressed waveform's error. A hole in a voice costs a word sooner than a leak does."""
    made, target = (z * (_power(z) + KNEE) ** ((COMPRESSION - 1) / 2) for z in (made, target))
    envelopes = [(_power(z) + 1e-8).sqrt() for z in (made, target)]
    return _power(made - target) + HOLES * (envelopes[1] - envelopes[0]).relu().square()


def errors(nets, take: Take, keep_reverb):
    """Each bin's mean weighted error, from frames drawn by how much can go wrong in them."""
    odds = (take.weight * take.scale.square() * (take.share[..., 1:] > 0)).sum(-1) ** 0.5
    odds = (odds + 0.1 * odds.mean(1, keepdim=True) + 1e-9).nan_to_num(1e-9)
    odds /= odds.sum(1, keepdim=True)
    frames = torch.multinomial(odds, MOMENTS, replacement=True)
    now = torch.arange(len(frames))[:, None], frames
    made, target = voices(run(nets, take, CHUNKS), take, frames), take.target[now]
    made, target = made * take.scale[now], target * take.scale[now]
    missed = _power(made - target) if keep_reverb else _as_heard(made, target)
    return ((missed * take.weight[now]).sum(-1) / (odds.shape[1] * odds[now])).mean(1)


def fit_context(nets, takes, keep_reverb, rng, steps, rate):
    """A batch is of takes that have as many mics and clusters as each other."""
    alike = defaultdict(list)
    for take in takes:
        alike[take.others.shape].append(Take(*map(torch.tensor, take)))
    groups = [Take(*map(torch.stack, zip(*alike.pop(key), strict=True))) for key in list(alike)]
    sizes = np.array([len(group.share) for group in groups])
    for region, net in enumerate(nets):
        own = slice(None), slice(region * DRAWN, (region + 1) * DRAWN), slice(None, None, 20)
        net.standardise(torch.cat([g.inputs[own][g.share[own] > 0] for g in groups]).float())

    def loss():
        group = groups[rng.choice(len(groups), p=sizes / sizes.sum())]
        batch = torch.randperm(len(group.share))[:BATCH]
        missed = errors(nets, Take(*(part[batch].flatten(0, 1) for part in group)), keep_reverb)
        return missed.view(len(batch), -1).sum(1).log1p().mean()

    fit(nets, loss, steps, rate)
