"""Topics and messages on the wire. docs/protocol.md describes them for other languages."""

import functools
import re
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgpack
import numpy as np
import zmq
import zmq.backend
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

VERSION = 1
LARGEST_MESSAGE = 1 << 20  # bytes; a larger one is dropped and counted
LONGEST_STALL = 3.0  # s for which a sender's link may hold its blocks back, and lose none
PCM = np.dtype("<f4")
ROOM_NAME = r"\w[\w .-]{0,63}"
TOPIC = re.compile(
    rf"({ROOM_NAME})/(?:(state|mics|playback|find)|audio/(?:rest|([1-9][0-9]{{0,8}})))/"
)
MORE = int(zmq.SNDMORE)

Count = Annotated[int, Field(ge=0, lt=2**53)]
Rate = Annotated[int, Field(ge=8000, le=192_000)]
Session = Annotated[str, Field(max_length=64)]
Name = Annotated[str, Field(max_length=200)]
Status = Literal["starting", "live", "waiting", "failed", "ended"]


class ProtocolError(ValueError):
    """A message that does not follow the protocol."""


class RefusedError(ValueError):
    """The daemon's reason for not doing what it was asked."""


class Map(BaseModel):
    """A msgpack map. Keys that this version does not know are passed over."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


class Talker(Map):
    """Someone the room remembers. Azimuth is in degrees, level in dB of full scale."""

    id: Annotated[int, Field(ge=1, lt=10**9)]
    azimuth: float
    speaking: bool
    level_db: float
    name: str | None = None
    merged: list[Count] = Field(default_factory=list)  # later ids that were this same person
    counted: bool = True
    muted: bool = False


class Seat(Map):
    """A name for whoever first sits at an azimuth."""

    name: str
    azimuth: float


class Source(Map):
    """Something that sounds now, and is nobody's voice."""

    azimuth: float
    level_db: float


class Health(Map):
    """How a room is doing."""

    status: Status = "starting"
    detail: str = ""  # the cause of the status, for people
    mics: list[str] = []  # for each mic: "ok", "dead", "duplicated" or "noise"
    array: str = ""  # how the sound contradicts the array file, if it does
    saving: str = ""  # why the mics are not being saved, if they should be
    dropped: float = 0.0  # s of input dropped because the room fell behind
    lost: float = 0.0  # s of input that never came
    rejected: Count = 0  # messages to the daemon that were malformed, oversized, late or repeated
    restarts: Count = 0
    hops: Count = 0
    busy: float = 0.0  # s that the engine took for those hops


class State(Map):
    """A room after `time` seconds of input.

    With a new `session`, time and seq start again. With a new `roster`, so do ids.
    """

    session: Session
    roster: Session = ""
    seq: Count
    time: Annotated[float, Field(ge=0)]
    count: Count
    talkers: list[Talker]
    sources: list[Source] = []
    seats: list[Seat] = []
    ignored: list[float] = []  # azimuths
    count_window: float | None = None  # s
    count_fixed: bool = False
    lookahead: float = 0.0  # s by which the voices and `time` are held back
    rate: Rate  # of the room's audio topics
    mics: list[Annotated[list[float], Field(min_length=3, max_length=3)]]  # (x, y, z) in metres
    health: Health


class Samples(Map):
    """Samples on a timeline, the first of which is number `sample`, at Unix time `captured`."""

    session: Session
    rate: Rate
    sample: Count
    captured: Annotated[float, Field(ge=0, lt=2**33)]
    pcm: Annotated[bytes, Field(repr=False)]

    @property
    def samples(self) -> NDArray[np.float32]:
        """A read-only view of `pcm`."""
        return np.frombuffer(self.pcm, PCM)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.pcm or len(self.pcm) % (PCM.itemsize * vars(self).get("channels", 1)):
            raise ValueError("pcm does not hold whole float32 samples")
        return self


class Audio(Samples):
    """One hop of a voice, or of the rest, which is the last message of its hop."""

    seq: Count
    talkers: list[int] = Field(default_factory=list)  # in the rest: whose voices this hop had
    roster: Session = ""  # in the rest


class Sent(Samples):
    """A block for a room. One that is sent again has `waited` so many seconds at its sender."""

    waited: Annotated[float, Field(ge=0, le=60)] = 0.0


class Mics(Sent):
    """To the daemon: a block of a remote array's channels, interleaved."""

    channels: Annotated[int, Field(ge=1, le=64)]


class Playback(Sent):
    """To the daemon: a block of what a room's loudspeaker plays."""


class NewSeat(Seat):
    name: Name


class Request(Map):
    """To the control endpoint."""

    request: Literal["list", "add", "remove", "name", "mute", "count", "seats", "ignore", "reset"]
    room: str = ""
    config: dict[str, Any] = {}
    talker: Count = 0
    name: Name | None = None
    muted: bool = True
    count: Count | None = None
    seats: Annotated[list[NewSeat], Field(max_length=64)] = []
    azimuths: Annotated[list[float], Field(max_length=64)] = []


class Reply(Map):
    """From the control endpoint, and for a refused message from the send endpoint."""

    error: str | None
    rooms: dict[str, State] = {}
    elsewhere: list[str] = []  # the other rooms of a cluster
    here: bool | None = None  # whether this is the daemon to turn to
    resume: Count | None = None  # the sender's sample up to which it had the room's mics


class Message(NamedTuple):
    """`talker` is the id of a voice, and None for everything else, the rest included."""

    room: str
    talker: int | None
    body: State | Audio | Mics | Playback


BODIES: dict[str | None, type[State | Audio | Mics | Playback]] = {
    "state": State,
    "mics": Mics,
    "playback": Playback,
    None: Audio,
}


def check_room(name: str) -> str:
    if not re.fullmatch(ROOM_NAME, name):
        raise ValueError(
            f"{name!r:.80} cannot name a room; use up to 64 letters, digits and _, "
            "with spaces, dots or hyphens after the first"
        )
    return name


def topic(*parts: str | int) -> bytes:
    """`topic("main", "audio", 1)` is `main/audio/1/`. Fewer parts make a prefix to subscribe to."""
    return "".join(f"{part}/" for part in parts).encode()


def pack(**fields: Any) -> bytes:
    """A message's second frame."""
    payload: bytes = msgpack.packb({"v": VERSION, **fields})
    return payload


def send(socket: zmq.Socket[bytes], frames: list[bytes], flags: int = 0) -> None:
    """Send messages, given as topic, map, topic, map and so on."""
    send_frame = zmq.backend.Socket.send  # a quarter of the cost of `socket.send`, which wraps it
    for frame in frames:
        send_frame(socket, frame, flags := flags ^ MORE)


def check_size(payload: bytes) -> bytes:
    if len(payload) > LARGEST_MESSAGE:
        raise ProtocolError(f"a message of {len(payload)} bytes is past the limit of 1 MiB")
    return payload


def unpack[Model: Map](payload: bytes, model: type[Model]) -> Model:
    check_size(payload)
    try:
        fields = msgpack.unpackb(payload)
    except ValueError:
        raise ProtocolError("a message is not msgpack") from None
    if not isinstance(fields, dict) or fields.get("v") != VERSION:
        raise ProtocolError(f"a message is not a map of protocol version {VERSION}")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "map"
        raise ProtocolError(f"a message's {key} is wrong: {first['msg']}") from None


def read_topic(frames: list[bytes]) -> tuple[str, str | None, int | None]:
    """A message's room, its kind (None for audio), and its talker."""
    return _read_topic(frames[0] if len(frames) == 2 else b"")


@functools.lru_cache(4096)
def _read_topic(name: bytes) -> tuple[str, str | None, int | None]:
    if not (match := TOPIC.fullmatch(name.decode(errors="replace"))):
        raise ProtocolError("a message is not a known topic followed by a map")
    room, kind, talker = match.groups()
    return room, kind, int(talker) if talker else None


def decode(frames: list[bytes]) -> Message:
    """Check a message from anywhere. Whatever is wrong with it raises `ProtocolError`."""
    room, kind, talker = read_topic(frames)
    if kind not in BODIES:
        raise ProtocolError("a message is meant for a daemon")
    return Message(room, talker, unpack(frames[1], BODIES[kind]))


def accept(payload: bytes) -> Reply:
    """A reply, unless it is a refusal that no other daemon would overrule."""
    reply = unpack(payload, Reply)
    if reply.error is not None and reply.here is None:
        raise RefusedError(reply.error)
    return reply
