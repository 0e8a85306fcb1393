"""The part of a recording that is worth measuring, in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from rtbss.results import Floats
lazy from rtbss.signal.resample import Resampler

RATE = 16_000  # Hz; nothing above half of this is used
PIECE = 1.024  # s that are kept or passed over together
ENOUGH = 40.0  # s, in which a few people have usually spoken
MOMENT = 0.032  # s
LIVELY = 4.0  # the power of the loud moments over the quiet ones', in a piece worth measuring


def excerpt(blocks: Iterable[Floats], rate: int) -> tuple[Floats, int]:
    """The first lively pieces, joined, and their rate. No more blocks are read than that takes."""
    kept, resampler = [], None
    for piece in _pieces(blocks, round(PIECE * rate)):
        if not is_lively(piece, rate):
            continue
        if rate > RATE:
            resampler = resampler or Resampler(rate, RATE, piece.shape[1])
        kept.append(resampler.process(piece) if resampler else piece)
        if len(kept) * PIECE >= ENOUGH:
            break
    return np.concatenate(kept or [np.empty((0, 0), np.float32)]), min(rate, RATE)


def is_lively(sound: Floats, rate: int) -> bool:
    """Whether the level of some channel rises and falls, as that of speech does."""
    size = round(MOMENT * rate)
    if len(sound) < size:
        return False
    channels = np.ascontiguousarray(sound[: len(sound) // size * size].T)
    with np.errstate(all="ignore"):
        powers = np.nan_to_num(channels.reshape(len(channels), -1, size).var(axis=2))
    quiet, loud = np.quantile(powers, [0.1, 0.9], axis=1)
    return bool((loud / LIVELY > quiet).any())


def _pieces(blocks: Iterable[Floats], size: int) -> Iterator[Floats]:
    """The same sound in pieces of one size, and then what is left. NaN and infinity become 0."""
    held: list[Floats] = []
    count = 0
    for block in blocks:
        while len(block):
            held.append(np.nan_to_num(block[: size - count], posinf=0, neginf=0))
            block, count = block[size - count :], count + len(held[-1])
            if count == size:
                yield np.concatenate(held, dtype=np.float32)
                held, count = [], 0
    if held:
        yield np.concatenate(held, dtype=np.float32)
