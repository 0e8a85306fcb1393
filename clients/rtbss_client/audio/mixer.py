"""A room on a fixed set of tracks: all talkers, the main talker, and one talker to a slot."""

import numpy as np

from rtbss_client.audio.loudness import Leveller
from rtbss_client.audio.slots import MainTalker, Slots
from rtbss_client.items import Block, Floats, State
from rtbss_client.protocol import Talker

MOST_SLOTS = 30  # with the other two tracks, the channels that a sound server allows


class Mixer:
    """Give it one room's states and blocks, in their order."""

    def __init__(self, slots: int, *, level: bool = True) -> None:
        if not 0 <= slots <= MOST_SLOTS:
            raise ValueError(f"slots is {slots}; use 0 to {MOST_SLOTS}")
        self.names = ["clean", "main", *(f"slot{slot + 1}" for slot in range(slots))]
        self._leveller = Leveller() if level else None
        self._main, self._slots = MainTalker(), Slots(slots)
        self._known: dict[int | None, Talker] = {}
        self._roster = ""

    @property
    def talkers(self) -> dict[str, Talker]:
        """Who is on which track. An empty one is left out, and so is `clean`."""
        holders = zip(self.names[1:], [self._main.talker, *self._slots.talkers], strict=True)
        return {name: self._known[talker] for name, talker in holders if talker in self._known}

    def follow(self, state: State) -> None:
        self._meet(state.roster)
        if state.health.status == "live":  # a room that is starting lists nobody yet
            self._known = {talker.id: talker for talker in state.talkers}
        for talker in state.talkers:
            for later in talker.merged:
                self._main.merge(later, talker.id)
                self._slots.merge(later, talker.id)

    def mix(self, block: Block) -> Floats:
        """The tracks' audio, shaped (tracks, samples)."""
        self._meet(block.roster)
        if self._leveller:
            block = self._leveller(block)
        return np.vstack([block.clean, self._main(block), self._slots(block)])

    def _meet(self, roster: str) -> None:
        if roster != self._roster:
            self._main, self._slots = MainTalker(), Slots(len(self._slots.talkers))
            self._known, self._roster = {}, roster
