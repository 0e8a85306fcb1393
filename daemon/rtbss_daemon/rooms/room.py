"""A room takes blocks through the engine to the publisher. `local` and `remote` feed it."""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rtbss import InputError, Seat
from rtbss_client.protocol import Mics, Playback, ProtocolError, Status, unpack
from rtbss_daemon.config.service import RoomConfig
from rtbss_daemon.errors import explain
from rtbss_daemon.rooms.rawmics import RawMics
from rtbss_daemon.rooms.saved import Adjustable, Saved
from rtbss_daemon.rooms.session import Session
from rtbss_daemon.sources.buffer import RawBlock
from rtbss_daemon.sources.playback import PlaybackLine
lazy from rtbss.kernels import jit
lazy from rtbss.signal import resample

STATE_EVERY = 0.1  # s, at most
LONGEST_BLOCK = 0.5  # s
REVIEW_EVERY = 1.0  # s between looks at whether the people need saving

# A process gives its rooms one core. Taking turns is cheaper than their fighting over the GIL.
LOCK = threading.Lock()
LOADING, LOADED = threading.Lock(), threading.Event()

log = logging.getLogger(__name__)


@contextmanager
def _loading() -> Iterator[None]:
    """One engine at a time. Collecting among numba's objects slows the start, and later hops."""
    with LOADING:
        gc.disable()
        try:
            yield
        finally:
            if not LOADED.is_set():
                gc.freeze()
                LOADED.set()
            gc.enable()


def warm_up() -> None:
    """Load all that a remote room can need, so that one starts within milliseconds."""
    config, rate = RoomConfig(array="triangle", remote=True, playback=True), 48_000
    with _loading():
        Session("", config, rate).take(RawBlock(rate, 3, 0, 0.0, bytes(12 * rate // 10)))


class Room:
    """Call its methods with the `LOCK`. Whatever can take long, it does in a thread without.

    `emit(kind, ...)` gets "publish" with a state and audio frames, "reply", "rejected",
    "keep" and "save" with what a later run gets as `kept` and `saved`, and last "finished".
    """

    _session: Session  # from the first `_load` on

    def __init__(
        self,
        name: str,
        config: RoomConfig,
        session: str,
        emit: Callable[..., None],
        kept: dict[str, Any],
        saved: Saved,
    ) -> None:
        self._name, self._config, self._emit, self._kept = name, config, emit, dict(kept)
        self._next_session, self._saved, self._reviewed = session, saved, 0.0
        self._rate = 0  # of the session; 0 while a new one is wanted or loads
        self._state_at = 0.0  # the session's sample by which a state is due
        self._playback = PlaybackLine() if config.playback else None
        self._raw: RawMics | None = None
        self._stopped = False

    def start(self) -> None:
        if self._config.save_mics:
            self._raw = RawMics(self._config.save_mics, self._name)

    def step(self) -> bool:
        """Do a little of the work that has come. Returns whether there is more."""
        return False

    def tick(self) -> None:
        """Called a few times a second."""

    def save(self, *, always: bool = True) -> None:
        """Hand on the room as it is now. The people of a file are not kept."""
        if self._stopped:
            return
        if self._rate and not self._config.input:
            memory, now = self._session.separator.remember(), self._session.now
            self._reviewed = now
            if not always and not self._saved.lags(memory, now):
                return
            self._saved = self._saved.but(memory=memory, time=now, rate=self._rate)
        elif not always:
            return
        self._emit("save", self._saved.text())

    def hand_over(self) -> None:
        """Finish what has come, for another daemon to go on from there."""
        self.save()
        if self._rate and not self._stopped:
            self._emit("publish", None, self._session.finish())
        self.stop()
        self._emit("finished", None, False)

    def stop(self) -> None:
        self._stopped = True
        if self._raw:
            self._raw.close()

    def fail(self, error: Exception) -> None:
        self.stop()
        if isinstance(error, InputError | OSError):
            self._emit("finished", explain(error), True)
        else:
            log.error("the room %r stopped on a fault in rtbss", self._name, exc_info=error)
            self._emit("finished", f"{type(error).__name__}: {error}", False)

    def request(self, client: list[bytes], request: str, *arguments: Any) -> None:
        refusal: str | None = "the room failed; see its state"
        try:
            self._obey(request, *arguments)
            self.save()
            if self._rate:  # so that whoever asked finds it done
                self._emit("publish", self._state("live") | {"health": {}}, [])
            refusal = None
        except InputError as error:
            refusal = str(error)
        finally:
            self._emit("reply", client, refusal)

    def receive(self, kind: str, sender: bytes, payload: bytes) -> None:
        """Take a message from the send endpoint, or reject it."""
        try:
            body = unpack(payload, Mics if kind == "mics" else Playback)
            channels = body.channels if isinstance(body, Mics) else 1
            block = RawBlock(body.rate, channels, body.sample, body.captured, body.pcm)
            if block.length > LONGEST_BLOCK * block.rate:
                raise InputError(f"a block is longer than {LONGEST_BLOCK} s; send shorter ones")
            if not self._put(kind, body.session, block, body.waited):
                self._emit("rejected", sender, None)
        except (InputError, ProtocolError) as error:
            self._emit("rejected", sender, str(error))

    def _put(self, kind: str, session: str, block: RawBlock, waited: float) -> bool:
        """Keep a block that was sent, unless it is late or repeated."""
        return bool(self._playback and self._playback.put(session, block, waited))

    def _take(self, block: RawBlock) -> None:
        """A state goes before a new talker's audio, and when the next block would be too late."""
        session = self._session
        talkers = session.talkers
        frames = session.take(block, self._playback.read(block) if self._playback else None)
        changed = session.talkers is not talkers
        if changed or abs(session.now - self._reviewed) > REVIEW_EVERY:
            self.save(always=False)
        if changed or session.taken + block.length > self._state_at:
            self._state_at = session.taken + STATE_EVERY * block.rate
            self._emit("publish", self._state("live"), frames)
        elif frames:
            self._emit("publish", None, frames)
        if self._raw:
            self._raw.write(block)

    def _wait(self, reason: str) -> None:
        self._state_at = 0
        self._emit("publish", self._state("waiting", reason), [])

    def _obey(self, request: str, *arguments: Any) -> None:
        if request == "reset":
            self._rate, (self._next_session,) = 0, arguments
            self._saved = self._saved.forgotten()
            return
        if not self._rate:
            raise InputError(f"the room {self._name!r} is starting; ask again in a moment")
        separator = self._session.separator
        match request:
            case "name":
                separator.name(*arguments)
            case "mute":
                separator.mute(*arguments)
            case "count":
                separator.fix_count(*arguments)
            case "seats":
                separator.set_seats(Seat(*seat) for seat in arguments)
            case "ignore":
                separator.ignore(arguments)
        self._saved = self._saved.but(adjusted=Adjustable.of(separator.settings))

    def _keep(self, **what: Any) -> None:
        self._kept |= what
        self._emit("keep", what)

    def _state(self, status: Status, detail: str = "") -> dict[str, Any]:
        state = self._session.state(status, detail)
        state["health"]["saving"] = self._raw.trouble if self._raw else ""
        return state

    def _in_thread(self, job: Callable[[], None]) -> None:
        def run() -> None:
            try:
                job()
            except Exception as error:
                with LOCK:
                    self.fail(error)

        threading.Thread(target=run, name=self._name, daemon=True).start()

    def _load(self, rate: int) -> None:
        """Start a new engine with the saved people, without the `LOCK`.

        Another rate needs a new session, once the last one has had sound.
        """
        with LOCK:
            if self._rate:
                self.save()
            self._rate, settings = 0, self._saved.applied(self._config.settings)
            config = self._config.model_copy(update={"settings": settings})
        with _loading():
            if not jit.is_cached():
                log.warning("compiling the engine, which takes up to half a minute")
            session = Session(self._name, config, rate)
            # A device, a sender or the playback can bring any rate, and compiling stalls all rooms.
            if config.playback or not config.input:
                resample.Resampler(48_000, 16_000, 1).process(np.zeros((3, 1), np.float32))
        with LOCK:
            if self._next_session or not self._session.taken:
                session.id = self._next_session or self._session.id
            session.recall(self._saved)
            self._session, self._next_session, self._rate, self._state_at = session, "", rate, 0
