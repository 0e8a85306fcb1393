"""What outlasts a run of a room. docs/restarts.md describes the format."""

import hashlib
import logging
import secrets
import time
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rtbss import InputError, Memory, Seat, Settings
from rtbss_client.protocol import Rate
lazy from rtbss.location.directions import degrees_apart

VERSION = 1
SAVE_EVERY = 30.0  # s, for as long as people speak and nothing else changes
MOVED = 15.0  # degrees
LEARNING = 8.0  # s of speech, up to which a voiceprint is saved each time that it doubles

log = logging.getLogger(__name__)


def new_id() -> str:
    return secrets.token_hex(6)


def key_of(room: str) -> str:
    """A name for a room's file or object, which holds for any room's name on any system."""
    return f"room-{hashlib.sha256(room.encode()).hexdigest()[:20]}"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Versioned(Record):
    version: int = VERSION


class Adjustable(Record):
    """The settings that a request can change."""

    talkers: int | None
    seats: tuple[Seat, ...]
    ignore: tuple[float, ...]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls.model_validate(settings, from_attributes=True)


class Saved(Versioned):
    """`memory` is as it was at Unix `time`. Its people last for `keep` seconds of silence."""

    room: str
    added: dict[str, Any] | None = None  # the table of the request that added the room
    configured: Adjustable
    adjusted: Adjustable
    roster: str = Field(default_factory=new_id)
    rate: Rate | None = None  # of its last input, so that the right engine is loaded at once
    time: float = 0.0
    keep: float
    memory: Memory | None = Field(default=None, repr=False)

    @classmethod
    def blank(cls, room: str, settings: Settings, added: dict[str, Any] | None = None) -> Self:
        given = Adjustable.of(settings)
        return cls(room=room, added=added, configured=given, adjusted=given, keep=settings.memory)

    @classmethod
    def read(cls, text: bytes) -> Self:
        return cls.model_validate_json(text)

    @classmethod
    def salvage(cls, text: bytes, place: object) -> Self | None:
        """What was stored, or None if it is damaged. A later format is refused, and not spoilt."""
        try:
            if (version := Versioned.model_validate_json(text).version) > VERSION:
                raise InputError(
                    f"{place} is saved in format {version}, of a later release; "
                    "run that release, or delete what it saved"
                )
            return cls.read(text)
        except ValidationError:  # whose text would quote voiceprints
            log.warning("%s: what was saved is damaged, and is dropped", place)
            return None

    def text(self) -> bytes:
        return self.model_dump_json().encode()

    def but(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def under(self, settings: Settings) -> Self:
        """What a request has changed holds until the configuration changes that same setting."""
        given = Adjustable.of(settings)
        held = {
            key: value
            for key, value in self.adjusted
            if getattr(self.configured, key) == getattr(given, key)
        }
        if (held.get("talkers") or 0) > settings.max_talkers:
            del held["talkers"]
        adjusted = given.model_copy(update=held)
        return self.but(configured=given, adjusted=adjusted, keep=settings.memory)

    def applied(self, settings: Settings) -> Settings:
        return replace(settings, **dict(self.adjusted))

    def forgotten(self) -> Self:
        return self.but(roster=new_id(), memory=None)

    def away(self) -> float:
        return max(time.time() - self.time, 0)

    def unexpired(self) -> Self:
        """Itself, unless someone's time is up."""
        away, memory = self.away(), self.memory
        if not memory or all(each.silent_for + away <= self.keep for each in memory.people):
            return self
        return self.but(time=self.time + away, memory=memory.after(away, self.keep))

    def lags(self, memory: Memory, now: float) -> bool:
        """Whether going on from this, and not from `memory`, would make a difference."""
        before, passed = self.memory.people if self.memory else (), now - self.time
        if [each.id for each in before] != [each.id for each in memory.people]:
            return True
        return any(
            degrees_apart(old.azimuth, new.azimuth) > MOVED
            or (old.speech < LEARNING and new.speech > 2 * old.speech + 0.5)
            or (passed > min(SAVE_EVERY, self.keep / 4) and new.silent_for < passed)
            for old, new in zip(before, memory.people, strict=True)
        )
