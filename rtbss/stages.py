"""The state of every stage, which the engine's kernels get in one box."""

from pathlib import Path
from typing import NamedTuple, Self

from rtbss.kernels.state import Counters, counters
from rtbss.location.clusters import Clusters
from rtbss.location.directions import Directions
from rtbss.location.evidence import Evidence
from rtbss.location.votes import Votes
from rtbss.results import Floats
from rtbss.separation.sfcm import Separation
from rtbss.settings import Settings
from rtbss.signal.framing import Frames
from rtbss.signal.health import MicWatch
from rtbss.signal.hum import Hum
from rtbss.signal.levels import HERTZ, Levels
from rtbss.signal.reverb import Reverb
from rtbss.talkers.speech import Speech, Verdicts


class Stages(NamedTuple):
    input: Floats  # (channels, hop): the mics, and then the playback if there is one
    watch: MicWatch
    frames: Frames
    hum: Hum
    reverb: Reverb
    levels: Levels
    votes: Votes
    evidence: Evidence
    clusters: Clusters
    separation: Separation
    speech: Speech
    apart: bool  # whether the mics that work can tell directions; if not, all goes to the rest
    keep_reverb: bool
    hop_time: float
    counters: Counters
    leads: bool = True  # whether it looks for sources and learns the reverberation

    @classmethod
    def create(
        cls,
        input: Floats,
        frames: Frames,
        clusters: Clusters,
        counters: Counters,
        *,
        watch: MicWatch,
        verdicts: Verdicts,
        directions: Directions,
        apart: bool,
        settings: Settings,
        weights: Path,
    ) -> Self:
        """The first six outlast a change of mics, and the other stages start afresh."""
        levels = Levels.create(settings, frames.analysis)
        hertz, hop_time = levels.rows[HERTZ], settings.hop_time
        separation = Separation.create(directions, len(clusters), hertz, settings, weights)
        return cls(
            input,
            watch,
            frames,
            Hum.create(len(frames.mics), settings, frames.analysis),
            Reverb.create(len(frames.mics), settings),
            levels,
            Votes.create(directions, hertz, weights),
            Evidence.create(hertz, directions.traits, hop_time, weights),
            clusters,
            separation,
            Speech.create(verdicts, hertz, separation.combs, directions.traits, weights),
            apart,
            settings.keep_reverb,
            hop_time,
            counters,
        )


def new_counters() -> Counters:
    return counters(
        sounds=False,  # whether the hop is more than digital silence
        salient=False,
        busy=False,  # whether it is located and separated
        awake=0,  # clusters that sound in it
        quiet=0.0,  # s since the last salient hop
        listened=0.0,  # s of salient hops
    )
