"""The folder that `rtbss separate` and `rtbss record` write."""

import fcntl
import json
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rtbss_client.audio import wav
from rtbss_client.audio.files import FORMATS, SoundFile
from rtbss_client.audio.loudness import Leveller
from rtbss_client.result_page import write_page
from rtbss_client.textfiles import Lines, Turns

LAYOUT = re.compile(
    rf"(talker-\d+|rest)\.({'|'.join(FORMATS)})"
    r"|states\.jsonl|talkers\.rttm|index\.html|transcript\.json"
)
SAVE_EVERY = 1.0  # s of audio; the most that is held in memory, and so the most that a kill loses


def earlier_result(folder: Path) -> list[Path]:
    """The files in `folder` that a recording would replace or be mixed up with."""
    return sorted(path for path in folder.glob("*") if LAYOUT.fullmatch(path.name))


def _remove_result(folder: Path) -> None:
    for path in earlier_result(folder):
        path.unlink()


def check_folder(folder: Path, *, overwrite: bool) -> None:
    """Refuse early what a `Recording` would refuse."""
    if folder.is_dir():
        os.close(_claim(folder, overwrite))


def _claim(folder: Path, overwrite: bool) -> int:
    """A descriptor that keeps other recordings out of the folder while it is open."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        refusal = "is being written by another rtbss; stop that one, or choose another folder"
    else:
        if overwrite or not (found := earlier_result(folder)):
            return descriptor
        refusal = (
            f"already holds a result ({found[0].name}); "
            "choose another folder, or pass --overwrite to replace it"
        )
    os.close(descriptor)
    raise FileExistsError(f"{folder} {refusal}")


class Recording:
    """Streams `talker-<id>.wav`, `rest.wav`, `states.jsonl` and `talkers.rttm` into a folder.

    The WAV files are 32-bit float, so they still add up to the mic, and all start at sample 0.
    `format` makes them flac or opus instead, and `level` brings the voices to an even loudness.
    Every file opens at every moment, for its owner alone. `name` is the recording's in the RTTM.
    `close` adds `index.html`.

    `overwrite` removes an earlier result at once. With `when_whole` that waits until a `with` ends
    without an error, and meanwhile `folder` is a new one inside the one given.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        rate: int,
        *,
        name: str = "main",
        overwrite: bool = False,
        when_whole: bool = False,
        format: str = "wav",
        level: bool = False,
    ) -> None:
        if format not in FORMATS:
            raise ValueError(f"format is {format!r}; use one of {', '.join(FORMATS)}")
        self.folder = self._destination = Path(folder)
        self.rate = rate
        self.length = 0  # samples
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._format, self._leveller = format, Leveller() if level else None
        self._saved = 0  # samples on disk
        self._unsaved: dict[int | None, bytearray] = {}  # from `_saved` on; None is the rest
        self._files: dict[int | None, SoundFile] = {}
        with ExitStack() as stack:
            stack.callback(os.close, _claim(self.folder, overwrite))
            if when_whole and earlier_result(self.folder):
                self.folder /= Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder)).name
            _remove_result(self.folder)
            self._states = Lines(self.folder / "states.jsonl")
            self._turns = Turns(self.folder / "talkers.rttm", name)
            self._add(None)
            self._claim: ExitStack | None = stack.pop_all()

    @property
    def talkers(self) -> list[int]:
        """The ids that have a file."""
        return sorted(talker for talker in self._files if talker is not None)

    def write(
        self,
        voices: Mapping[int, NDArray[np.float32]],
        rest: NDArray[np.float32],
        *,
        sample: int | None = None,
    ) -> None:
        """Add a block, by default right after the last. A gap before `sample` becomes silence."""
        if sample is not None and sample != self.length:
            if sample < self.length:
                raise ValueError(f"sample {sample} is written already; go on from {self.length}")
            self.length = sample
            self.save()
        if self._leveller:
            voices = self._leveller.level(voices, self.rate)
        offset = (self.length - self._saved) * wav.FLOAT.itemsize
        for talker, samples in (*voices.items(), (None, rest)):
            self._add(talker)
            pcm = self._unsaved.setdefault(talker, bytearray())
            pcm += bytes(offset - len(pcm))
            pcm += np.ascontiguousarray(samples, wav.FLOAT).data
        self.length += len(rest)
        if self.length - self._saved >= SAVE_EVERY * self.rate:
            self.save()

    def write_state(self, state: Mapping[str, Any]) -> None:
        """Add a state map, whose `time` counts seconds from sample 0."""
        for talker in state["talkers"]:
            self._add(talker["id"])
        self._turns.follow(state["time"], state["talkers"])
        self._states.add(json.dumps(state) + "\n")

    def save(self) -> None:
        """Put what is held on disk. Turns still going on are written as far as they have come."""
        for talker, file in self._files.items():
            file.write(self.length, self._saved, self._unsaved.get(talker, b""))
        self._unsaved, self._saved = {}, self.length
        self._states.save()
        self._turns.save(self.length / self.rate)

    def close(self, *, whole: bool = True) -> None:
        """Save, and give every file the same length: with WAV, even if the disk is full."""
        claim, self._claim = self._claim, None
        if not claim:
            return
        with claim:
            try:
                self.save()
            finally:
                for file in self._files.values():
                    file.close(self._saved)
            if whole and self.folder != self._destination:
                _remove_result(self._destination)
                for path in earlier_result(self.folder):
                    path.move_into(self._destination)
                self.folder.rmdir()
                self.folder = self._destination
            write_page(self.folder)

    def discard(self) -> None:
        """Close, and remove what was written."""
        claim, self._claim = self._claim, None
        with claim or ExitStack():
            _remove_result(self.folder)
            if self.folder != self._destination:
                self.folder.rmdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        if error and not self.length and self._claim:
            self.discard()
        self.close(whole=not error)

    def _add(self, talker: int | None) -> None:
        if talker not in self._files:
            stem = "rest" if talker is None else f"talker-{talker:d}"
            path = self.folder / f"{stem}.{self._format}"
            self._files[talker] = FORMATS[self._format](path, self.rate)
