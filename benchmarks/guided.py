"""WPE and guided source separation, as in Boeddeker et al. (CHiME-5 workshop, 2018).

The dereverberation is nara_wpe's, and the mixture model is ssspy's. The guidance and the beamformer
are here. One model is fitted to the whole recording, where the original fits one round each turn.
"""

import numpy as np
from nara_wpe.wpe import wpe
from scipy.signal import ShortTimeFFT, get_window
from ssspy.bss.cacgmm import CACGMM

FRAME, HOP = 1024, 256
TAPS, DELAY = 10, 2  # frames
WPE_ITERATIONS, MODEL_ITERATIONS = 3, 20
BINS_AT_ONCE = 8  # ssspy holds a matrix for every class, bin and frame
FLOOR = 1e-10


class GuidedModel(CACGMM):
    """A mixture of complex angular Gaussians, each allowed only in some (classes, frames)."""

    def __init__(self, allowed):
        super().__init__(len(allowed), permutation_alignment=False, record_loss=False)
        self.allowed = allowed[:, None]

    def _init_parameters(self, rng=None):
        """All alike, so that the first posterior is the guide."""
        super()._init_parameters(rng)
        self.mixing[:], self.covariance[:] = 1 / self.n_sources, np.eye(self.n_channels)

    def update_posterior(self, flooring_fn="self"):
        super().update_posterior(flooring_fn)
        guided = self.allowed * (self.posterior + FLOOR)
        self.posterior = guided / guided.sum(axis=0)


def separate(mix, rate, turns):
    """A voice for each talker. Each turn has `talker`, and `samples`, a slice."""
    transform = ShortTimeFFT(get_window("blackman", FRAME), HOP, rate)
    spectra = transform.stft(mix.T.astype(float)).swapaxes(0, 1)  # (bins, mics, frames)
    spectra = wpe(spectra, TAPS, DELAY, WPE_ITERATIONS)
    centres = transform.t(len(mix)) * rate
    spans = [(t.samples.start - HOP < centres) & (centres < t.samples.stop + HOP) for t in turns]
    allowed = np.zeros((2 + max(turn.talker for turn in turns), len(centres)), bool)
    allowed[-1] = True  # noise
    for turn, span in zip(turns, spans, strict=True):
        allowed[turn.talker] |= span
    voices = np.zeros((len(allowed) - 1, len(spectra), len(centres)), complex)
    for low in range(0, len(spectra), BINS_AT_ONCE):
        band, model = slice(low, low + BINS_AT_ONCE), GuidedModel(allowed)
        model(spectra[band].swapaxes(0, 1), n_iter=MODEL_ITERATIONS)
        for turn, span in zip(turns, spans, strict=True):
            mask = model.posterior[turn.talker][:, None, span]
            voices[turn.talker, band][:, span] = mvdr(spectra[band][..., span], mask)
    return list(transform.istft(voices, k1=len(mix)))


def mvdr(spectra, mask):
    """Souden's beamformer, for the first mic."""
    target, rest = ((share * spectra) @ spectra.conj().mT for share in (mask, 1 - mask))
    ratio = np.linalg.solve(rest + FLOOR * np.eye(rest.shape[1]), target)
    weights = ratio[..., 0] / (np.linalg.trace(ratio)[:, None] + FLOOR)
    return np.vecmat(weights, spectra)
