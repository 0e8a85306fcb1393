"""Fit the envelope networks to each source's true power in each band."""

import numpy as np
import torch

from rtbss import MicArray, Settings
from rtbss.engine import Engine
from rtbss.kernels.simd import WIDTH
from rtbss.separation import envelopes
from training import takes
from training.filtering import COMPRESSION, KNEE, chance
from training.networks import fit
from training.simulation import HOP, HOPS

BATCH, FRAMES = 16, 128
USUAL = 0.04  # of a sequence's error; one far above it has a misplaced cluster, and counts less
KEEPS_REVERB = 0.25  # of the scenes


def record(scene, weights, rng):
    """For each frame in which a true source is awake: the inputs, the facts, the band's and the
    source's power on the ear's scale, and how much the frame matters. None if there is none."""
    keep_reverb = bool(rng.random() < KEEPS_REVERB)
    settings = Settings(max_talkers=4, keep_reverb=keep_reverb)
    engine, notes = Engine(MicArray(scene.mics), settings, weights=weights), []
    for samples in scene.mix.reshape(HOPS, HOP, -1):
        engine.input[:] = samples.T
        engine.step()
        part, awake = engine.stages.separation, np.zeros(len(engine.sources.clusters), bool)
        awake[part.awake[: engine.stages.counters["awake"].item()]] = True
        shapes = part.envelopes
        power = shapes.room[envelopes.POWER].copy()
        notes.append((np.float16(shapes.inputs), np.float16(shapes.facts), power, awake))
    whose, care = takes.whose_are(scene, engine.sources)
    if engine.faults or not care.any():
        return None
    inputs, facts, mix, awake = map(np.array, zip(*notes, strict=True))
    truth = abs(takes.spectra(scene.stacked("whole" if keep_reverb else "early")[whose])) ** 2
    truth = np.add.reduceat(truth, shapes.edges[:-1] - WIDTH, axis=2).swapaxes(0, 1)
    scale = takes.audible(truth, mix[:, None], scene.lately(0.4)[whose].T) ** 2
    powers = np.float32(np.stack([mix[:, None] * scale, truth * scale], -1))
    times, own = np.arange(HOPS)[:, None] * settings.hop_time, slice(1, 1 + len(whose))
    used = awake[:, own] & (times > engine.sources.clusters["born"][own] - 0.02) & (care > 0)
    sources, frames = used.T.nonzero()
    inputs = inputs[frames, sources + 1].reshape(-1, envelopes.SIZE, WIDTH).mT
    return inputs, facts[frames, sources + 1], powers[frames, sources], np.float32(care[sources])


def parts(nets, inputs, facts):
    """As `envelopes.estimate` has them. `inputs` is (sequences, frames, bands, INPUTS)."""
    digester, follower, parter = nets
    hints = follower(torch.cat([digester(inputs).mT.flatten(2), facts], -1))
    odds = parter(torch.cat([inputs, hints.unflatten(-1, (-1, WIDTH)).mT], -1))[..., 0]
    return envelopes.MOST * chance(odds).square()


def error(nets, inputs, facts, powers, care):
    mix, truth = powers.unbind(-1)
    made = mix * parts(nets, inputs.float(), facts.float())
    made, truth = ((power + KNEE) ** (COMPRESSION / 2) for power in (made, truth))
    missed = ((made - truth).square().mean(-1) * care).mean(-1)
    return USUAL * (missed / USUAL).log1p().mean()


def fit_envelopes(nets, recorded, steps, rate):
    data = [torch.as_tensor(np.concatenate(part)) for part in zip(*recorded, strict=True)]
    inputs, facts = (part[::41].float() for part in data[:2])
    nets[0].standardise(inputs.flatten(0, 1))
    for net, given, before, after in (nets[1], facts, 1, 0), (nets[2], inputs.flatten(0, 1), 0, 1):
        learned = torch.randn(len(given), len(net.inputs) - given.shape[1])
        net.standardise(torch.cat([learned] * before + [given] + [learned] * after, 1))

    def loss():
        frames = torch.randint(len(data[0]) - FRAMES, (BATCH, 1)) + torch.arange(FRAMES)
        return 10 * error(nets, *(part[frames] for part in data))

    fit(nets, loss, steps, rate, decay=0.05)
