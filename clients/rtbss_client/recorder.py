"""A live room, saved in the layout of `rtbss separate`."""

from os import PathLike
from pathlib import Path
from typing import Any, Self

from rtbss_client.items import Block, Event, Item, State
from rtbss_client.receive.feed import log
from rtbss_client.recording import Recording, check_folder


class Recorder:
    """Give it every item of one room. The files start at the first block, and gaps are silence.

    After a restart the clock says how long the room was away. With a new roster the ids start
    again, and would put two people in one file, so they are numbered on from the highest so far.
    """

    def __init__(
        self, folder: str | PathLike[str], *, overwrite: bool = False, **options: Any
    ) -> None:
        """`options` are those of a `Recording`."""
        self.folder = Path(folder)
        self._options: dict[str, Any] = options | {"overwrite": overwrite}
        check_folder(self.folder, overwrite=overwrite)
        self.recording: Recording | None = None  # nothing is touched until there is audio
        self._session: tuple[str, str, str] | None = None
        self._shift = 0  # samples from the session's timeline to the files'
        self._roster = ""
        self._ids = 0  # added to the roster's ids
        self._captured = 0.0  # the Unix time at which the files end
        self._early: State | None = None  # the latest state before its session's first block

    def add(self, item: Item) -> None:
        if isinstance(item, Block):
            self._add_block(item)
        elif isinstance(item, State):
            self._add_state(item)
        if self.recording and _pauses(item):
            self.recording.save()

    def close(self) -> None:
        if self.recording:
            self.recording.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _add_block(self, block: Block) -> None:
        if self.recording is None:
            self.recording = Recording(self.folder, block.rate, name=block.room, **self._options)
            self._captured = block.captured
        if _session(block) != self._session:
            self._begin(self.recording, block)
        voices = {talker + self._ids: voice for talker, voice in block.voices.items()}
        self.recording.write(voices, block.rest, sample=block.sample + self._shift)
        self._captured = block.captured + len(block.rest) / block.rate

    def _begin(self, recording: Recording, block: Block) -> None:
        if self._session and self._session[:2] != _session(block)[:2]:
            raise ValueError("a recording holds one room of one daemon; subscribe to only one")
        if block.rate != recording.rate:
            raise ValueError(
                f"the room came back at {block.rate} Hz, and {self.folder} is at {recording.rate}; "
                "what it holds is saved, so go on in another folder"
            )
        self._session = _session(block)
        away = max(0, round((block.captured - self._captured) * block.rate))
        self._shift = recording.length + away - block.sample
        if (roster := block.roster or block.session) != self._roster:
            self._roster, self._ids = roster, max(recording.talkers, default=0)
            if self._ids:
                log.warning(
                    "from here on, the room's talker 1 is saved as talker %d", self._ids + 1
                )
        if self._early:
            self._add_state(self._early)

    def _add_state(self, state: State) -> None:
        if self.recording is None or _session(state) != self._session:
            self._early = state
            return
        fields = state.model_dump(include={"time", "count", "talkers", "session", "health"})
        fields["time"] = max(0.0, round(state.time + self._shift / self.recording.rate, 6))
        for talker in fields["talkers"]:
            talker["id"] += self._ids
            talker["merged"] = [later + self._ids for later in talker["merged"]]
        self.recording.write_state(fields)


def _session(item: State | Block) -> tuple[str, str, str]:
    return item.endpoint, item.room, item.session


def _pauses(item: Item) -> bool:
    """Whether it may be long until more audio pushes what is held to the disk."""
    if isinstance(item, Event):
        return item.kind == "silent"
    return isinstance(item, State) and item.health.status != "live"
