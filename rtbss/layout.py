"""An array as it is wired: where the mics are, and which channels carry them."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from numpy.typing import ArrayLike

from rtbss.array import MicArray
from rtbss.errors import InputError
from rtbss.results import Floats

MOST_CHANNELS = 64  # of a device or a file
BUILT_IN = {
    path.stem: path for path in sorted(Path(__file__).with_name("builtin_arrays").glob("*.toml"))
}


@dataclass(frozen=True)
class Array:
    """The mics, the channel of each, and the channel that carries the loudspeaker's signal."""

    mics: MicArray
    channels: tuple[int, ...]
    playback_channel: int | None = None
    playback_optional: bool = False  # whether a source may lack that channel

    def __post_init__(self) -> None:
        if len(self.channels) != len(self.mics):
            raise InputError(
                f"channels lists {len(self.channels)} for {len(self.mics)} mics; "
                "list one for each mic"
            )
        for index, channel in enumerate((*self.channels, self.playback_channel)):
            if channel in self.channels[:index]:
                raise InputError(
                    f"channel {channel} is used twice; "
                    "give each mic, and playback_channel, its own channel, counting from 0"
                )

    @classmethod
    def of(
        cls,
        mics: ArrayLike,
        channels: Sequence[int] | None = None,
        playback_channel: int | None = None,
        playback_optional: bool = False,
    ) -> Self:
        """From the keys of an array file."""
        positions = MicArray(mics)
        order = tuple(range(len(positions)) if channels is None else channels)
        return cls(positions, order, playback_channel, playback_optional)

    def text(self) -> str:
        """An array file that loads back equal."""
        lines = ["mics = [", *(f"    {point}," for point in self.mics.positions.tolist()), "]"]
        lines.append(f"channels = [{', '.join(map(str, self.channels))}]")
        if self.playback_channel is not None:
            lines.append(f"playback_channel = {self.playback_channel}")
        if self.playback_optional:
            lines.append("playback_optional = true")
        return "\n".join(lines) + "\n"

    @property
    def channels_needed(self) -> int:
        """The fewest channels that a source can have."""
        return 1 + max(*self.channels, 0 if self.playback_optional else self.playback_channel or 0)

    def check_channels(self, source: str, channels: int) -> None:
        """Refuse a source that lacks one of the array's channels."""
        if channels < self.channels_needed:
            playback = f" and playback on {self.playback_channel}" * (not self.playback_optional)
            raise InputError(
                f"{source} has {channels} channel(s), and the array needs {self.channels_needed} "
                f"(mics on {list(self.channels)}{playback * (self.playback_channel is not None)}); "
                "give it every raw channel, or describe the ones that it has in an array file"
            )

    def split(self, block: Floats) -> tuple[Floats, Floats | None]:
        """A source's block, as the mics (samples, mics) and the playback (samples,)."""
        channel = self._playback_among(block.shape[1])
        return block[:, self.channels], None if channel is None else block[:, channel]

    def choice_among(self, channels: int) -> str:
        """Which channels are in use, if a source has more."""
        playback = self._playback_among(channels)
        if channels == len(self.channels) + (playback is not None):
            return ""
        echo = "" if playback is None else f", and channel {playback} for the playback"
        return f"Of its {channels} channels, {list(self.channels)} are taken for the mics{echo}."

    def _playback_among(self, channels: int) -> int | None:
        channel = self.playback_channel
        return channel if channel is not None and channel < channels else None


def built_in(name: str) -> Array:
    """An array that rtbss knows by name, such as "respeaker-usb"."""
    if name not in BUILT_IN:
        raise InputError(f"there is no array {name!r}; use one of {', '.join(BUILT_IN)}")
    return Array.of(**tomllib.loads(BUILT_IN[name].read_text("utf-8")))
