"""The text files of a recording, which only ever hold whole lines."""

import re
from array import array
from collections.abc import Mapping, Sequence
from io import FileIO
from itertools import batched
from pathlib import Path
from typing import Any

from rtbss_client.result_page.summary import STATE_HOLDS

NOT_IN_A_FIELD = re.compile(r'[\s\x00-\x1f\x7f-\x9f\ud800-\udfff"<>;]+')


class Lines:
    """A new file, for its owner alone."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600, exist_ok=False)
        self._path = path
        self._size = 0
        self._unsaved: list[str] = []

    def add(self, line: str) -> None:
        self._unsaved.append(line)

    def start_again(self) -> None:
        """The next save replaces all that was added so far."""
        self._size, self._unsaved = 0, []

    def save(self, draft: str = "") -> None:
        """Append the new lines, and after them a draft that the next save replaces."""
        lines = "".join(self._unsaved).encode()
        with self._path.open("r+b", buffering=0) as file:
            file.seek(self._size)
            kept = old = file.read()
            try:
                new = lines + draft.encode()
                self._put(file, new.ljust(len(old), b"\n"))  # whole lines even before the cut
                kept = new
            except OSError:
                self._put(file, old)
                raise
            finally:
                file.truncate(self._size + len(kept))
        self._unsaved, self._size = [], self._size + len(lines)

    def _put(self, file: FileIO, text: bytes) -> None:
        file.seek(self._size)
        while text:
            text = text[file.write(text) :]


class Turns:
    """Who spoke when, as RTTM. A talker's latest name labels all their turns, or else their id."""

    def __init__(self, path: Path, recording: str) -> None:
        self._lines = Lines(path)
        self._recording = re.sub(r"[^\w.-]+", "_", recording) or "main"
        self._names: dict[int, str | None] = {}
        self._turns = array("d")  # the talker, start and end of each that is over
        self._speaking: dict[int, float] = {}  # since when
        self._time = 0.0  # of the latest state

    def follow(self, time: float, talkers: Sequence[Mapping[str, Any]]) -> None:
        """Take in the talkers of a state."""
        if time - self._time > STATE_HOLDS:
            self._speak([])
        self._time = time
        self._name({id: t.get("name") for t in talkers for id in (t["id"], *t.get("merged", ()))})
        self._speak([talker["id"] for talker in talkers if talker["speaking"]])

    def save(self, seconds: float) -> None:
        """Turns still going on are written as far as they have come, in audio of that length."""
        end = min(seconds, self._time + STATE_HOLDS)
        self._lines.save("".join(self._line(*turn, end) for turn in self._speaking.items()))

    def _name(self, names: dict[int, str | None]) -> None:
        if any(self._names.get(talker) != name for talker, name in names.items()):
            self._names |= names
            self._lines.start_again()
            for talker, start, end in batched(self._turns, 3, strict=True):
                self._lines.add(self._line(int(talker), start, end))

    def _speak(self, talkers: list[int]) -> None:
        before = self._speaking
        self._speaking = {talker: before.get(talker, self._time) for talker in talkers}
        for talker, start in before.items():
            if talker not in talkers:
                self._turns.extend((talker, start, self._time))
                self._lines.add(self._line(talker, start, self._time))

    def _line(self, talker: int, start: float, end: float) -> str:
        if end - start < 0.001:
            return ""
        span = f"{start:.3f} {end - start:.3f}"
        label = NOT_IN_A_FIELD.sub("_", self._names.get(talker) or f"talker-{talker}")
        return f"SPEAKER {self._recording} 1 {span} <NA> <NA> {label} <NA> <NA>\n"
