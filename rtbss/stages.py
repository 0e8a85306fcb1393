"""A hop's way through the kernels, in four calls. Between them, Python sees to what is rare."""

from typing import NamedTuple

from rtbss import counting, evidence, framing, health, hum, levels, separation, tracking, votes
from rtbss.box import Box, Tally, opened, tally
from rtbss.framing import Indices
from rtbss.jit import kernel
from rtbss.results import Floats

QUIET = 0.01  # the mean salience of a frame under which there is nothing to separate
QUIET_TIME = 0.3  # s of such frames after which the engine rests


class Stages(NamedTuple):
    input: Floats  # (channels, hop): the mics, and then the playback if there is one
    watch: health.MicWatch
    frames: framing.Frames
    hum: hum.Hum
    levels: levels.Levels
    votes: votes.Votes
    evidence: evidence.Evidence
    separation: separation.Separation
    apart: bool  # whether the mics that work can tell directions; if not, all goes to the rest
    hop_time: float
    tally: Tally


def new_tally() -> Tally:
    return tally(
        sounds=False,  # whether the hop is more than digital silence
        salient=False,
        busy=False,  # whether it is located and separated
        awake=0,  # clusters that sound in it
        quiet=0.0,  # s since the last salient hop
        listened=0.0,  # s of salient hops
    )


@kernel
def screen(box: Box[Stages]) -> bool:
    """Clean the input, and say whether the mics' faults have changed."""
    stages = opened(box)
    stages.tally[0].sounds = framing.clean(stages.input)
    return health.judge(stages.watch, stages.input)


@kernel
def locate(box: Box[Stages], time: float, due: bool, placed: Indices, lacking: bool) -> int:
    """Pool the frame's votes, and return the cell of a newcomer, or -1.

    In a quiet room, this and the next two stages run only when they are `due`.
    """
    stages = opened(box)
    now, frames, level = stages.tally[0], stages.frames, stages.levels
    framing.remember(frames, stages.input)
    framing.analyse(frames)
    whole = now.sounds and level.tally[0].unbroken >= level.filling
    hum.remove(stages.hum, frames.spectrum, whole)
    now.salient = levels.measure(level, frames.spectrum, now.sounds) > QUIET
    now.quiet = 0 if now.salient else now.quiet + stages.hop_time
    now.listened += stages.hop_time * now.salient
    now.busy = stages.apart and (now.quiet < QUIET_TIME or due)
    if not now.busy:
        return -1
    votes.cast(stages.votes, frames.spectrum, level.rows)
    age = level.tally[0].unbroken * stages.hop_time
    evidence.pool(stages.evidence, stages.votes.rows, level.rows, time, age)
    needed = counting.odds_needed(now.listened, lacking)
    return counting.candidate(stages.evidence, stages.separation.clusters, placed, needed)


@kernel
def assign(box: Box[Stages], known: Indices) -> None:
    """Share each bin among the clusters, before its context is weighed."""
    stages = opened(box)
    now = stages.tally[0]
    now.awake = 0
    if now.busy:
        now.awake = separation.assign(stages.separation, stages.frames.spectrum, known)


@kernel
def separate(box: Box[Stages], time: float, known: Indices, talkers: Indices, out: Floats) -> None:
    """Fill `out` with the hop before this one: the rest, and the voice of each of `talkers`."""
    stages = opened(box)
    now, part, frames = stages.tally[0], stages.separation, stages.frames
    if now.busy:
        separation.separate(part, part.awake[: now.awake])
    scale = 2 / (len(frames.analysis) * stages.levels.window_energy)  # to a mean square
    tracking.listen(part.clusters, known, scale, stages.hop_time, time, now.salient)
    framing.synthesise(frames, part.voices, part.awake[1 : now.awake], talkers, out)
