"""One room's messages, turned into states, aligned blocks and events."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rtbss_client import protocol
from rtbss_client.items import Block, Event, Item, Kind, State
from rtbss_client.protocol import Audio, ProtocolError, Talker

MOST_VOICES = 64  # in a hop; far more than a room remembers, so only nonsense is refused
SEAMLESS = 0.05  # s; the clocks tell no shorter gap across a restart


class Assembler:
    """`audio` says whether audio is subscribed to. If not, a loss is measured on the states."""

    def __init__(self, endpoint: str, name: str, audio: bool) -> None:
        self.endpoint, self.name, self._audio = endpoint, name, audio
        self._voices: dict[int, Audio] = {}
        self._roster = ""
        self._captured: float | None = None  # the Unix time at which these people's audio ends
        self._start(None)

    def _start(self, session: str | None) -> None:
        self.ended = False
        self._session = session
        self._state: protocol.State | None = None
        self._talkers: dict[int, Talker] = {}
        self._end: int | None = None  # the sample after the last block

    def take(self, talker: int | None, body: protocol.State | Audio) -> Iterator[Item]:
        """What follows from a message. One that cannot be right raises `ProtocolError`."""
        if talker is not None and isinstance(body, Audio):
            if len(self._voices) >= MOST_VOICES:
                self._voices.clear()
            self._voices[talker] = body
            return
        if body.session != self._session:
            roster = body.roster or body.session
            same = roster == self._roster
            if self._session is not None:
                for event in (*self._changes([]), self.event("restarted")):
                    yield replace(event, same_people=same)
            self._roster, self._captured = roster, self._captured if same else None
            self._start(body.session)
        if isinstance(body, protocol.State):
            yield from self._take_state(body)
        else:
            yield from self._close_hop(body)

    def event(
        self,
        kind: Kind,
        talker: Talker | None = None,
        *,
        time: float | None = None,
        seconds: float = 0.0,
        into: Talker | None = None,
    ) -> Event:
        """An event in this room, by default at the time of its latest state."""
        if time is None:
            time = self._state.time if self._state else 0.0
        return Event(
            kind=kind,
            endpoint=self.endpoint,
            room=self.name,
            time=time,
            talker=talker,
            seconds=seconds,
            into=into,
        )

    def _take_state(self, state: protocol.State) -> Iterator[Item]:
        if self._state and state.seq > self._state.seq + 1 and not self._audio:
            yield self.event("lost", seconds=state.time - self._state.time)
        self._state = state
        fields: dict[str, Any] = vars(state) | {"roster": self._roster}
        yield State.model_construct(endpoint=self.endpoint, room=self.name, **fields)
        if state.health.status != "ended":
            yield from self._changes(state.talkers)
        elif not self.ended:
            self.ended = True
            yield from self._changes([])
            yield self.event("ended")

    def _changes(self, talkers: list[Talker]) -> Iterator[Event]:
        before, self._talkers = self._talkers, {talker.id: talker for talker in talkers}
        for gone in before.values():
            if gone.id not in self._talkers:
                if gone.speaking:
                    yield self.event("stopped", gone)
                for known in talkers:
                    if gone.id in known.merged:
                        yield self.event("merged", gone, into=known)
                yield self.event("left", gone)
        for talker in talkers:
            if talker.id not in before:
                yield self.event("joined", talker)
            if talker.speaking != (talker.id in before and before[talker.id].speaking):
                yield self.event("started" if talker.speaking else "stopped", talker)

    def _close_hop(self, rest: Audio) -> Iterator[Item]:
        voices = {
            talker: voice.pcm
            for talker, voice in self._voices.items()
            if voice.session == rest.session
            and (voice.sample, len(voice.pcm)) == (rest.sample, len(rest.pcm))
        }
        self._voices = {}
        if not voices.keys() >= set(rest.talkers):
            return  # a hop with a voice missing is lost whole, which the next block reports
        end = rest.sample if self._end is None else self._end
        if rest.sample < end:
            raise ProtocolError("a hop came late, or twice")
        samples = np.frombuffer(bytearray().join([rest.pcm, *voices.values()]), protocol.PCM)
        if not np.isfinite(samples).all():
            raise ProtocolError("a message's pcm holds NaN or infinity")
        rows = samples.reshape(1 + len(voices), -1)
        if lost := rest.sample - end:
            yield self.event("lost", time=end / rest.rate, seconds=lost / rest.rate)
        elif self._end is None and self._captured and rest.captured - self._captured > SEAMLESS:
            yield self.event("lost", time=0.0, seconds=rest.captured - self._captured)
        block = Block(
            endpoint=self.endpoint,
            room=self.name,
            session=rest.session,
            rate=rest.rate,
            sample=rest.sample,
            captured=rest.captured,
            voices=dict(zip(voices, rows[1:], strict=True)),
            rest=rows[0],
            lost=lost,
            roster=self._roster,
        )
        self._end, self._captured = block.end, rest.captured + len(block.rest) / rest.rate
        yield block
