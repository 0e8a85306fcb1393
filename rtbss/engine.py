"""The engine, a hop at a time, at its own rate."""

from functools import cache

import numpy as np

from rtbss import counting, stages
from rtbss.array import MicArray
from rtbss.box import Box
from rtbss.echo import EchoCanceller
from rtbss.evidence import Evidence
from rtbss.framing import Frames
from rtbss.health import MicWatch
from rtbss.hum import Hum
from rtbss.lanes import zeros
from rtbss.levels import HERTZ, Levels
from rtbss.results import Fault, Sound
from rtbss.ring import Ring
from rtbss.roster import Roster
from rtbss.separation import Separation
from rtbss.settings import Settings
from rtbss.votes import Votes

COUNT_TIME = 0.125  # s between looks for duplicates; a resting engine also learns the noise then


class Engine:
    """`input` is (channels, hop): the mics, and then the playback if there is one."""

    def __init__(self, array: MicArray, settings: Settings, playback: bool = False) -> None:
        mics, rate, hop = len(array), settings.engine_rate, settings.hop
        self.array, self.settings, self.time = array, settings, 0.0
        self.ring = Ring(array.positions)
        self.roster = Roster(settings, self.ring)
        self.faults: dict[int, Fault] = {}
        self.input = zeros(mics + playback, hop)
        self._canceller = EchoCanceller(mics, rate, hop) if playback else None
        self._watch = MicWatch.create(mics, settings.hop_time)
        self._frames = Frames.create(mics, len(self.roster.clusters), settings)
        self._tally = stages.new_tally()
        self._hop_time, self._hops = settings.hop_time, 0
        self._period = max(round(COUNT_TIME / settings.hop_time), 1)
        self._talkers: dict[int, int] = {}  # of the last hop
        self._use_working_mics()

    def step(self) -> Sound:
        """Take the hop in `input`, and give the hop before it."""
        self.take_in()
        due = self._hops % self._period == 0
        cell = self.locate(due)
        if due:
            self._prune()
        if cell >= 0:
            self._admit(cell)
        stages.assign(self._box, self.roster.known)
        return self.separate()

    def take_in(self) -> None:
        """Leave out what is no sound, broken mics, and the echo."""
        self._hops += 1
        self.time += self._hop_time
        if stages.screen(self._box):
            self._use_working_mics()
        if self._canceller:
            self._canceller.cancel(self.input[:-1], self.input[-1])
            self.stages.levels.expect_echo(self._canceller.residual)

    def locate(self, due: bool) -> int:
        """The cell of a newcomer, or -1."""
        roster = self.roster
        lacking = len(roster.talkers) < (roster.told or 0)
        return stages.locate(self._box, self.time, due, roster.placed, lacking)

    def separate(self) -> Sound:
        """Whoever was forgotten on this hop still has a last one, in which their voice fades."""
        roster = self.roster
        talkers, voiced = self._talkers, roster.voiced
        if talkers != roster.talkers:
            talkers, self._talkers = talkers | roster.talkers, roster.talkers.copy()
            voiced = np.array(list(talkers.values()), np.intp)
        rows = np.empty((1 + len(talkers), self.settings.hop), np.float32)
        stages.separate(self._box, self.time, roster.known, voiced, rows)
        return tuple(talkers), rows

    def _prune(self) -> None:
        """Forget who is gone, and join who was found twice."""
        roster = self.roster
        roster.expire(self.time)
        if self.faults:  # fewer mics can put two talkers at one bearing
            return
        if pair := counting.duplicate(self.stages.evidence, roster.clusters, roster.voiced):
            roster.merge(*pair)

    def _admit(self, cell: int) -> None:
        """Give what is heard from a cell a cluster: a new one, or that of someone who has moved."""
        roster, clusters, evidence = self.roster, self.roster.clusters, self.stages.evidence
        direction = counting.newcomer(evidence, clusters, roster.placed, cell)
        if self._canceller and self._canceller.may_explain(direction, self.ring):
            return
        bearing = self.ring.bearing(direction)
        if k := counting.moved(evidence, clusters, roster.voiced, bearing, self.time):
            roster.aim(k, direction)
        if k := k or roster.admit(direction, self.time):
            self.stages.separation.restart(k)

    def _use_working_mics(self) -> None:
        """Build all that depends on which mics there are. Talkers keep their ids and places."""
        self.faults = self._watch.faults()
        mics = [mic for mic in range(len(self.array)) if mic not in self.faults]
        if self._canceller:
            self._canceller.use(mics)
        positions = self.array.positions[mics]
        if apart := bool(np.ptp(positions[:, :2], axis=0).any()):
            self.ring = Ring(positions)
            self.roster.place_on(self.ring)
        ring, clusters, hop_time = self.ring, self.roster.clusters, self._hop_time
        levels = Levels.create(self.settings, self._frames.analysis)
        votes = Votes.create(ring, levels.rows[HERTZ])
        self.stages = stages.Stages(
            self.input,
            self._watch,
            self._frames.use(mics),
            Hum.create(len(mics), self.settings, self._frames.analysis),
            levels,
            votes,
            Evidence.create(levels.rows[HERTZ], ring.traits, hop_time),
            Separation.create(ring, clusters, levels.rows, votes.rows, hop_time),
            apart,
            hop_time,
            self._tally,
        )
        self._box = Box(self.stages)
        if self._canceller:  # compiles
            levels.expect_echo(self._canceller.residual)
        for k in self.roster.known.tolist():
            self.stages.separation.restart(k)


@cache
def load_kernels() -> None:
    """Compile or load every kernel now, so that none holds up a live hop."""
    engine = Engine(MicArray(0.04 * np.eye(3)), Settings(max_talkers=1))
    engine.step()
    counting.load_kernels(engine.stages.evidence, engine.roster.clusters, engine.roster.placed)
