"""Blocking and asyncio subscribers. They differ only in how they wait."""

import asyncio
import select
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import NamedTuple, Self

from rtbss_client.access import Keys, default_endpoint
from rtbss_client.audio.formats import Converter, Format
from rtbss_client.items import Block, Event, Item, State, Utterance
from rtbss_client.protocol import ProtocolError, check_room
from rtbss_client.receive.feed import TICK, Feed, log
from rtbss_client.receive.utterances import Cutter

LIVE = 1.0  # s of lag allowed where being late is worse than missing something
PATIENT = 60.0  # s of lag allowed where it is the other way round


class Plan[T](NamedTuple):
    """What an iteration needs, and what it makes of each item."""

    stage: Callable[[Item], Iterable[T]]
    audio: bool
    max_lag: float


def _only[T](kind: type[T], max_lag: float) -> Plan[T]:
    return Plan(lambda item: [item] if isinstance(item, kind) else [], False, max_lag)


def _by_room[T](make: Callable[[], Callable[[Item], Iterable[T]]], max_lag: float) -> Plan[T]:
    make()  # refuses bad options at the call, not at the first message
    stages: dict[tuple[str, str], Callable[[Item], Iterable[T]]] = {}

    def stage(item: Item) -> Iterable[T]:
        key = item.endpoint, item.room
        if key not in stages:
            if isinstance(item, Event) or (
                isinstance(item, State) and item.health.status != "live"
            ):
                return ()
            stages[key] = make()
        if isinstance(item, Event) and item.kind == "ended":
            return stages.pop(key)(item)
        return stages[key](item)

    return Plan(stage, True, max_lag)


EVERYTHING: Plan[Item] = Plan(lambda item: [item], True, LIVE)


class _Subscription:
    def __init__(
        self,
        *endpoints: str,
        room: str | None = None,
        keys: Keys | Mapping[str, Keys] | None = None,
        timeout: float | None = 5.0,
        max_lag: float | None = None,
        forever: bool = False,
    ) -> None:
        """Subscribe to one `room`, or all, of the daemons at `endpoints`, or of this user's own.

        Every iteration has connections of its own, made when it starts. It raises `NoDaemonError`
        if nothing answers in `timeout` seconds; after that it waits out any absence. It ends when
        all its rooms have ended, unless `forever` is set. One that falls `max_lag` seconds behind
        skips to the present: by default 60 for events and utterances, and 1 for all else.
        `keys` are for all endpoints, or by endpoint.
        """
        if max_lag is not None and not max_lag >= TICK:
            raise ValueError(f"max_lag is {max_lag}; use {TICK} seconds or more")
        self.endpoints = tuple(dict.fromkeys(endpoints)) or (default_endpoint(),)
        self.room = None if room is None else check_room(room)
        self.rejected = 0  # malformed or oversized messages, which were dropped
        self._keys, self._timeout, self._max_lag, self._forever = keys, timeout, max_lag, forever
        self._closed = False

    def close(self) -> None:
        """End every iteration. Safe from another thread, and from a signal handler."""
        self._closed = True

    def _open[T](self, plan: Plan[T]) -> closing[Feed]:
        keys = self._keys
        feed = Feed(
            self.endpoints,
            room=self.room,
            keys=keys.get if isinstance(keys, Mapping) else lambda _: keys,
            audio=plan.audio,
            timeout=self._timeout,
            max_lag=self._max_lag or plan.max_lag,
            reject=self._reject,
        )
        return closing(feed)

    def _goes_on(self, feed: Feed) -> bool:
        return not self._closed and (self._forever or not feed.ended)

    def _reject(self, error: ProtocolError) -> None:
        self.rejected += 1
        if self.rejected.bit_count() == 1:  # ever more rarely, so a flood cannot fill the log
            log.warning("%s; dropped it (%d so far)", error, self.rejected)


class Subscriber(_Subscription):
    """Iterate over it for states, blocks and events in their order, or ask for one kind."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Item]:
        return self._run(EVERYTHING)

    def states(self) -> Iterator[State]:
        return self._run(_only(State, LIVE))

    def events(self) -> Iterator[Event]:
        return self._run(_only(Event, PATIENT))

    def audio(self, talker: int | None = None, format: Format | None = None) -> Iterator[Block]:
        """Aligned blocks of all voices, or of one, with the others counted to the rest."""
        return self._run(_by_room(lambda: Converter(talker, format), LIVE))

    def utterances(self, *, pause: float = 0.5, longest: float = 30.0) -> Iterator[Utterance]:
        """Each talker's speech, cut at a `pause`, or where it would pass `longest` seconds."""
        return self._run(_by_room(lambda: Cutter(pause, longest), PATIENT))

    def _run[T](self, plan: Plan[T]) -> Iterator[T]:
        with self._open(plan) as feed:
            while self._goes_on(feed):
                if feed.idle:
                    poller = select.poll()
                    for descriptor in feed.descriptors:
                        poller.register(descriptor, select.POLLIN)
                    poller.poll(1000 * TICK)
                for item in feed.step():
                    yield from plan.stage(item)


class AsyncSubscriber(_Subscription):
    """`Subscriber`, for `async with` and `async for`."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()

    def __aiter__(self) -> AsyncIterator[Item]:
        return self._run(EVERYTHING)

    def states(self) -> AsyncIterator[State]:
        return self._run(_only(State, LIVE))

    def events(self) -> AsyncIterator[Event]:
        return self._run(_only(Event, PATIENT))

    def audio(
        self, talker: int | None = None, format: Format | None = None
    ) -> AsyncIterator[Block]:
        return self._run(_by_room(lambda: Converter(talker, format), LIVE))

    def utterances(self, *, pause: float = 0.5, longest: float = 30.0) -> AsyncIterator[Utterance]:
        return self._run(_by_room(lambda: Cutter(pause, longest), PATIENT))

    async def _run[T](self, plan: Plan[T]) -> AsyncIterator[T]:
        with self._open(plan) as feed:
            while self._goes_on(feed):
                await (_readable(feed.descriptors) if feed.idle else asyncio.sleep(0))
                for item in feed.step():
                    for result in plan.stage(item):
                        yield result


async def _readable(descriptors: list[int]) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    for descriptor in descriptors:
        loop.add_reader(descriptor, ready.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(TICK):
                await ready.wait()
    finally:
        for descriptor in descriptors:
            loop.remove_reader(descriptor)
