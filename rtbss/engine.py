"""The engine, a hop at a time, at its own rate. Read from the top, it is every stage in its order.

A few kernels do what each hop needs. Between them, Python sees to what is rare.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np

from rtbss.array import MicArray
from rtbss.echo.canceller import EchoCanceller
from rtbss.follower import Follower
from rtbss.kernels.jit import kernel
from rtbss.kernels.network import WEIGHTS
from rtbss.kernels.simd import zeros
from rtbss.kernels.state import Box, opened
from rtbss.location import counting, evidence, votes
from rtbss.location.directions import Directions
from rtbss.location.sources import Sources
from rtbss.results import Fault, Floats, Indices, Outputs
from rtbss.separation import (
    activity,
    context,
    covariances,
    envelopes,
    harmonics,
    memberships,
    sfcm,
    tracking,
    wiener,
)
from rtbss.settings import Settings
from rtbss.signal import framing, health, hum, levels, reverb
from rtbss.stages import Stages, new_counters
from rtbss.talkers import features, speech
from rtbss.talkers.roster import Roster

COUNT_TIME = 0.125  # s between waFCM's steps; a resting engine also learns the noise then
QUIET = 0.01  # the mean salience of a frame under which there is nothing to separate
QUIET_TIME = 0.3  # s of such frames after which the engine rests


class Engine:
    """`input` is (channels, hop): the mics, and then the playback if there is one."""

    def __init__(
        self, array: MicArray, settings: Settings, playback: bool = False, weights: Path = WEIGHTS
    ) -> None:
        mics, rate, hop = len(array), settings.engine_rate, settings.hop
        self.array, self.settings, self.time = array, settings, 0.0
        self.sources = Sources(settings, Directions(array.positions))
        self.roster = Roster(settings, self.sources, weights)
        self.faults: dict[int, Fault] = {}
        self.input = zeros(mics + playback, hop)
        self._weights = weights
        self._canceller = EchoCanceller(mics, rate, hop) if playback else None
        self._watch = health.MicWatch.create(mics, settings.hop_time)
        self._frames = framing.Frames.create(mics, len(self.sources.clusters), settings)
        self._counters = new_counters()
        self._hop_time, self._hops = settings.hop_time, 0
        self._period = max(round(COUNT_TIME / settings.hop_time), 1)
        self._stride = max(round(features.STEP / settings.hop_time), 1)
        ahead = settings.hops_ahead
        self.follower = Follower(self.sources.clusters, mics, settings) if ahead else None
        self._use_working_mics()

    def step(self) -> Outputs:
        """Take the hop in `input`, and give the hop before it, less the lookahead."""
        self.take_in()
        due = self._hops % self._period == 0
        self.count(*self.locate(due), due)
        _assign(self._box, self.sources.known)
        self.separate()
        if self._hops % self._stride == 0:
            self.identify()
        if self.follower:
            self.follow(self.follower, due)
        return self.synthesise()

    def take_in(self) -> None:
        """Leave out what is no sound, broken mics, and the echo."""
        self._hops += 1
        self.time += self._hop_time
        if _screen(self._box):
            self._use_working_mics()
        if self._canceller:
            self._canceller.cancel(self.input[:-1], self.input[-1])
            self.stages.levels.expect_echo(self._canceller.residual)

    def locate(self, due: bool) -> tuple[int, bool]:
        """The cell of what may be a new source, or -1; and whether its evidence leaves no doubt."""
        return _locate(self._box, self.time, due, self.sources.placed, self.roster.lacking)

    def count(self, cell: int, sure: bool, due: bool) -> None:
        """A step of waFCM: one source more, one fewer, or the same."""
        sources, pooled, change = self.sources, self.stages.evidence, int(sure)
        if due and not sure:
            pair = counting.closest(sources.clusters, sources.found)
            change = counting.change(pooled, sources.clusters, sources.placed, cell, pair)
            if change < 0 and not self.faults:  # fewer mics can put two sources at one bearing
                sources.merge(*pair[1:])
        if change > 0:
            self._add(counting.newcomer(pooled, sources.clusters, sources.placed, cell))

    def separate(self) -> None:
        _separate(self._box, self.time, self.sources.known)

    def identify(self) -> None:
        """Say which sources are speech, and whose."""
        _listen(self._box)
        self.roster.update(self.time)

    def follow(self, follower: Follower, due: bool) -> None:
        """Separate the hop of a moment ago again."""
        known, echo = self.sources.known, self._canceller.residual if self._canceller else None
        follower.take(self.input, self._counters["sounds"].item(), echo)
        if due:
            follower.catch_up(known)
        _locate(follower.box, self.time, due, self.sources.placed, False)
        _assign(follower.box, known)
        _separate(follower.box, self.time, known)

    def synthesise(self) -> Outputs:
        talkers, people = self.roster.in_this_hop()
        rows = self.sum_clusters(people, (self.follower or self.sources).clusters["owner"])
        self.roster.hush(talkers, rows[1:])
        return talkers, rows

    def sum_clusters(self, people: Indices, owners: Indices) -> Floats:
        """A hop of the rest, and of the clusters of each of `people`."""
        rows = np.empty((1 + len(people), self.settings.hop), np.float32)
        _synthesise(self.follower.box if self.follower else self._box, people, owners, rows)
        return rows

    def restart(self, clusters: list[int]) -> None:
        """These clusters have been given other places."""
        for k in clusters:
            self.stages.speech.restart(k)
            self._restart_separation(k)

    def _restart_separation(self, k: int) -> None:
        self.stages.separation.restart(self.sources.clusters, k)
        if self.follower:
            self.follower.restart(k)

    def _add(self, direction: Floats) -> None:
        """Give what is heard from there a cluster: a new one, or that of a source that moved."""
        sources, pooled = self.sources, self.stages.evidence
        if self._canceller and self._canceller.may_explain(direction, sources.directions):
            return
        bearing = sources.directions.bearing(direction)
        if k := counting.moved(pooled, sources.clusters, sources.found, bearing, self.time):
            sources.aim(k, direction)
        elif k := sources.add(direction, self.time):
            self.stages.speech.restart(k)
            self.roster.identity.restart(k)
        if k:
            self._restart_separation(k)

    def _use_working_mics(self) -> None:
        """Build all that depends on which mics there are. Talkers keep their ids and places."""
        self.faults = self._watch.faults()
        mics = [mic for mic in range(len(self.array)) if mic not in self.faults]
        positions, sources = self.array.positions[mics], self.sources
        if apart := bool(np.ptp(positions[:, :2], axis=0).any()):
            self.roster.place_on(Directions(positions))
        create = partial(
            Stages.create,
            watch=self._watch,
            verdicts=self.roster.identity.verdicts,
            directions=sources.directions,
            apart=apart,
            settings=self.settings,
            weights=self._weights,
        )
        self.stages = create(self.input, self._frames.use(mics), sources.clusters, self._counters)
        self._box = Box(self.stages)
        if behind := self.follower:
            own = behind.input, behind.frames.use(mics), behind.clusters, behind.counters
            behind.use(create(*own), self.stages)
        if self._canceller:
            self._canceller.use(mics)
            self.stages.levels.expect_echo(self._canceller.residual)  # compiles
        for k in sources.known.tolist():
            self._restart_separation(k)


@kernel
def _screen(box: Box[Stages]) -> bool:
    """Clean the input, and say whether the mics' faults have changed."""
    stages = opened(box)
    stages.counters[0].sounds = framing.clean(stages.input)
    return health.judge(stages.watch, stages.input)


@kernel
def _locate(
    box: Box[Stages], time: float, due: bool, placed: Indices, lacking: bool
) -> tuple[int, bool]:
    """Pool the frame's votes, and look for a new source.

    In a quiet room, the votes and the next three kernels run only when they are `due`.
    """
    stages = opened(box)
    now, frames, level = stages.counters[0], stages.frames, stages.levels
    framing.remember(frames, stages.input)
    framing.analyse(frames)
    whole = now.sounds and level.counters[0].unbroken >= level.filling
    hum.remove(stages.hum, frames.spectrum, whole)
    if not stages.keep_reverb:
        reverb.remove(stages.reverb, frames.spectrum, level.rows[levels.FORETOLD])
        if stages.leads and now.quiet < QUIET_TIME:
            reverb.learn(stages.reverb)
    now.salient = levels.measure(level, frames.spectrum, now.sounds) > QUIET
    now.quiet = 0 if now.salient else now.quiet + stages.hop_time
    now.listened += stages.hop_time * now.salient
    now.busy = stages.apart and (now.quiet < QUIET_TIME or due)
    if not now.busy:
        return -1, False
    votes.cast(stages.votes, frames.spectrum, level.rows)
    if not stages.leads:
        return -1, False
    age = level.counters[0].unbroken * stages.hop_time
    evidence.pool(stages.evidence, stages.votes.rows, level.rows, time, age)
    needed = counting.odds_needed(now.listened, lacking)
    cell, odds = counting.candidate(
        stages.evidence, stages.clusters, placed, needed - counting.DOUBT
    )
    return cell, odds > needed


@kernel
def _assign(box: Box[Stages], known: Indices) -> None:
    """Share each bin among those of `known` that sound, before its context is weighed."""
    stages = opened(box)
    now, part, clusters = stages.counters[0], stages.separation, stages.clusters
    now.awake = 0
    if not now.busy:
        return
    rows, level, frame, vote = part.rows, stages.levels.rows, part.frame, stages.votes.rows
    memberships.normalise(stages.frames.spectrum, level, frame)
    memberships.assign(frame.outers, part.model.inverses, known, rows, np.bool_(False))
    now.awake = tracking.wake(rows, level, vote, clusters, known, stages.hop_time, part.awake)
    awake = part.awake[: now.awake]
    memberships.assign(frame.outers, part.priors.inverses, awake, rows, np.bool_(True))
    wiener.estimate(part.wiener, part.model.matrices, frame.vectors, level, awake, rows)
    harmonics.find(part.combs, level, awake, rows)
    context.summarise(level, clusters, awake, rows, part.context.summaries)
    envelopes.estimate(part.envelopes, level, vote, clusters, awake, rows, part.context.summaries)


@kernel
def _separate(box: Box[Stages], time: float, known: Indices) -> None:
    """Weigh each bin's context, filter out the sources, and learn from them."""
    stages = opened(box)
    now, part, clusters = stages.counters[0], stages.separation, stages.clusters
    rows, level, frame, model = part.rows, stages.levels.rows, part.frame, part.model
    awake, step, is_line = part.awake[: now.awake], stages.hop_time, stages.votes.pairs.is_line
    if now.busy:
        context.weigh(part.context, level, awake, rows)
        wiener.apply(
            part.wiener, model.matrices, frame.vectors, level, awake, rows, clusters, part.voices
        )
        covariances.learn(model, rows, awake, frame.outers, level[levels.SALIENCE], step)
        tracking.follow(rows, stages.votes.rows, clusters, awake, is_line, step, model.heard)
        sfcm.rebuild_some(part, clusters, awake)
    scale = 2 / (len(stages.frames.analysis) * stages.levels.window_energy)  # to a mean square
    activity.follow(clusters, known, scale, step, time, now.salient)


@kernel
def _listen(box: Box[Stages]) -> None:
    stages = opened(box)
    part, heard = stages.separation, stages.speech
    awake = part.awake[1 : stages.counters[0].awake]
    level, windows = stages.levels.rows, stages.evidence.windows
    features.describe(
        heard.features, part.voices, level, part.combs, windows, stages.clusters, awake
    )
    speech.listen(heard, stages.clusters, awake)


@kernel
def _synthesise(box: Box[Stages], people: Indices, owners: Indices, out: Floats) -> None:
    """`out` gets the hop before this one: the rest, and the voice of each of `people`."""
    stages = opened(box)
    part = stages.separation
    awake = part.awake[1 : stages.counters[0].awake]
    framing.synthesise(stages.frames, part.voices, awake, owners, people, out)


@cache
def load_kernels() -> None:
    """Compile or load every kernel now, so that none holds up a live hop."""
    engine = Engine(MicArray(0.04 * np.eye(3)), Settings(max_talkers=1))
    engine.step()
    engine.identify()
    counting.load_kernels(engine.stages.evidence, engine.sources.clusters, engine.sources.placed)
