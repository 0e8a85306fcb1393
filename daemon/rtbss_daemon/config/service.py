"""The service's configuration. docs/configuration.md describes each key."""

# ruff: noqa: RUF012 (pydantic copies defaults)

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from rtbss import InputError, Settings
from rtbss.layout import BUILT_IN, Array
from rtbss_client.access import SUFFIXES, Right, default_endpoint, is_local
from rtbss_client.protocol import LONGEST_STALL, check_room
from rtbss_daemon.config.arrays import ArrayFile, load_array
from rtbss_daemon.config.raw import Raw
from rtbss_daemon.config.tomlfile import Table, locate, validate

MOST_ROOMS = 512
CORES = os.process_cpu_count() or 1


def _folder(info: ValidationInfo) -> Path:
    return Path(info.context["folder"] if info.context else "")


def _array(value: object, info: ValidationInfo) -> Array:
    if isinstance(value, str):
        return load_array(value, _folder(info))
    return validate(value, ArrayFile).array()


def _state(value: object, info: ValidationInfo) -> Path | bool:
    if not isinstance(value, str | bool):
        raise InputError("write the path of a folder, or false to save nothing")
    return value if isinstance(value, bool) else locate(value, _folder(info))


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _usual_buffer(room: dict[str, Any]) -> float:
    return LONGEST_STALL + 2 if room.get("remote") else 0.5


def _endpoint(endpoint: str) -> str:
    is_local(endpoint)
    return endpoint


def _metrics_address(address: str) -> str:
    try:
        is_local(f"tcp://{address}")
    except ValueError:
        raise InputError(
            f'{address!r} is not HOST:PORT; write one such as "127.0.0.1:7713"'
        ) from None
    return address


File = Annotated[Path, AfterValidator(lambda path, info: locate(path, _folder(info)))]
Files = Annotated[list[File], BeforeValidator(_listed)]
Endpoint = Annotated[str, AfterValidator(_endpoint)]


class RoomKeys(Table):
    listen: Files = []
    send: Files = []


class RoomConfig(Table):
    array: Annotated[Any, PlainValidator(_array)]
    device: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    input: Files = []
    raw: Annotated[Any, PlainValidator(lambda text: Raw.parse(str(text)))] = None
    remote: bool = False
    playback: bool = False
    buffer: float = Field(default_factory=_usual_buffer, ge=0.05, le=10)  # s
    keys: RoomKeys = RoomKeys()
    save_mics: File | None = None
    settings: Settings = Settings()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if bool(self.device) + bool(self.input) + self.remote != 1:
            raise InputError("a room has one source; give one of device, input and remote")
        if self.raw and not self.input:
            raise InputError("raw describes an input file; leave it out, or give input")
        if (
            self.playback
            and self.array.playback_channel is not None
            and not self.array.playback_optional
        ):
            raise InputError("the array has a playback_channel already; leave playback out")
        return self


class Endpoints(Table):
    listen: Endpoint | None = None
    send: Endpoint | None = None
    control: Endpoint | None = None
    metrics: Annotated[str, AfterValidator(_metrics_address)] | None = None

    def of(self, right: Right) -> str | None:
        """Unless they are given, the other two lie beside an `ipc://` listen endpoint."""
        listen = self.listen or default_endpoint()
        beside = right == "listen" or listen.startswith("ipc://")
        return getattr(self, right) or (listen + SUFFIXES[right] if beside else None)


class KeyFiles(RoomKeys):
    daemon: File
    control: Files = []


class Allow(Table):
    """What a request may make the daemon open, spelt as the request has to spell it."""

    arrays: list[str] = []
    devices: list[str] = []
    inputs: list[str] = []

    def check(self, room: dict[str, Any]) -> None:
        """Look at a request's table before anything in it is opened."""
        array, inputs = room.get("array"), _listed(room.get("input", []))
        for key, values, allowed in (
            ("arrays", [array] if isinstance(array, str) else [], [*BUILT_IN, *self.arrays]),
            ("devices", [room["device"]] if "device" in room else [], self.devices),
            ("inputs", inputs if isinstance(inputs, list) else [inputs], self.inputs),
        ):
            for value in values:
                if value not in allowed:
                    built_in = f", or use one of {', '.join(BUILT_IN)}" * (key == "arrays")
                    raise InputError(
                        f"{value!r:.200} is not allowed; list it in allow.{key} in the "
                        f"daemon's configuration{built_in}"
                    )
        for key in room.keys() & {"save_mics", "keys"}:
            raise InputError(f"a request cannot set {key}; set it in the daemon's configuration")


class ClusterConfig(Table):
    kubeconfig: File | None = None  # instead of the pod's service account
    lease: Annotated[int, Field(ge=2, le=600)] = 2  # s
    settle: Annotated[float, Field(ge=0, le=600)] = 40  # s; DNS is cached for 30, and clients for 5


class Config(Table):
    endpoints: Endpoints = Endpoints()
    keys: KeyFiles | None = None
    allow: Allow = Allow()
    cluster: ClusterConfig | None = None
    workers: Annotated[int, Field(ge=0, le=MOST_ROOMS)] = CORES
    max_rooms: Annotated[int, Field(ge=1, le=MOST_ROOMS)] = 64
    state: Annotated[Any, PlainValidator(_state)] = True  # a folder, or whether to use the default
    rooms: dict[str, RoomConfig] = {}

    def requested(self, table: dict[str, Any], folder: Path) -> RoomConfig:
        """The room that a request describes, if it is allowed."""
        self.allow.check(table)
        return self._movable(validate(table, RoomConfig, folder=folder))

    def _movable(self, room: RoomConfig) -> RoomConfig:
        if self.cluster and not room.remote:
            raise InputError(
                "a room of a cluster moves between machines, so it has no device or input; "
                "set remote = true, and run `rtbss send` beside its array"
            )
        return room

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        for name, room in self.rooms.items():
            check_room(name)
            self._movable(room)
            if (room.keys.listen or room.keys.send) and not self.keys:
                raise InputError(
                    f"the room {name!r} has keys, and the daemon none; add keys.daemon"
                )
        if self.cluster and (not self.workers or "state" in self.model_fields_set):
            raise InputError(
                "a cluster needs workers, and saves its rooms in Kubernetes; "
                "leave out workers = 0 and state"
            )
        metrics = self.endpoints.metrics
        if metrics and not self.cluster and not is_local(f"tcp://{metrics}"):
            raise InputError(
                f"endpoints.metrics: {metrics!r} is not HOST:PORT on loopback, where metrics stay "
                'since they have no keys; write one such as "127.0.0.1:7713", and put a proxy or '
                "an agent in front"
            )
        if len(self.rooms) > self.max_rooms and not self.cluster:
            raise InputError(f"there are {len(self.rooms)} rooms; raise max_rooms to that or more")
        for right in SUFFIXES:
            endpoint = getattr(self.endpoints, right)
            tables = (self.keys, *(room.keys for room in self.rooms.values()))
            has_list = any(keys and right in keys.model_fields_set for keys in tables)
            if endpoint and not is_local(endpoint) and not (self.keys and has_list):
                raise InputError(
                    f"{endpoint} can be reached from other machines, so it needs keys; make them "
                    "with `rtbss keys`, and give --key and --allow, "
                    f"or keys.daemon and keys.{right}"
                )
        return self
