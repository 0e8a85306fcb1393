"""The parts of a recording that are worth measuring, in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np
lazy from scipy.fft import rfft

from rtbss.results import Floats
lazy from rtbss.signal.resample import Resampler

RATE = 16_000  # Hz; nothing above half of this is used
PIECE = 1.024  # s that are kept or passed over together
STRETCH = 40.0  # s, in which a few people have usually spoken
MANY_CHANNELS = 16  # with more, a stretch is shorter in proportion
LOUDEST = 2.0**31  # integers that were never scaled are sound, and larger samples are damage
MOMENT = 0.032  # s
SPEECH = (200.0, 4000.0)  # Hz
LIVELY = 4.0  # the power of the loud moments over the quiet ones', in a piece worth measuring


def excerpts(blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
    """The lively pieces, joined into stretches, at RATE or under. Blocks are read lazily."""
    kept, resampler = [], None
    for piece in _pieces(blocks, round(PIECE * rate)):
        if not is_lively(piece, rate):
            continue
        if rate > RATE:
            resampler = resampler or Resampler(rate, RATE, piece.shape[1])
        kept.append(resampler.process(piece) if resampler else piece)
        if len(kept) * PIECE * max(piece.shape[1] / MANY_CHANNELS, 1) >= STRETCH:
            yield np.concatenate(kept)
            kept = []
    if kept:
        yield np.concatenate(kept)


def is_lively(sound: Floats, rate: int) -> bool:
    """Whether the level of some channel rises and falls, as that of speech does."""
    if len(sound) < MOMENT * rate:
        return False
    quiet, loud = np.quantile(powers(sound, rate), [0.1, 0.9], axis=1)
    return bool((loud / LIVELY > quiet).any())


def powers(sound: Floats, rate: int) -> Floats:
    """(channels, moments), in the band of speech, which has little hum, rumble or hiss."""
    size = round(MOMENT * rate)
    moments = sound[: len(sound) // size * size].T.reshape(sound.shape[1], -1, size)
    low, high = (round(hertz * MOMENT) for hertz in SPEECH)
    with np.errstate(all="ignore"):
        spectra = rfft(moments * np.hanning(size).astype(np.float32))[..., low:high]
        return np.asarray(np.nan_to_num(np.vecdot(spectra, spectra).real))


def _pieces(blocks: Iterable[Floats], size: int) -> Iterator[Floats]:
    """The same sound in pieces of one size, and then what is left. Damage and NaN become 0."""
    held: list[Floats] = []
    count = 0
    for block in blocks:
        while len(block):
            part, block = np.split(block, [size - count])
            held.append(np.where(abs(part) <= LOUDEST, part, 0))
            count += len(part)
            if count == size:
                yield np.concatenate(held, dtype=np.float32)
                held, count = [], 0
    if held:
        yield np.concatenate(held, dtype=np.float32)
