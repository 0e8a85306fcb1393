"""Reading array files."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from rtbss import InputError
from rtbss.layout import BUILT_IN, MOST_CHANNELS, Array
from rtbss_daemon.config.tomlfile import Table, load_toml, locate

Channel = Annotated[int, Field(ge=0, lt=MOST_CHANNELS, strict=True)]


class ArrayFile(Table):
    mics: list[list[float]]
    channels: list[Channel] | None = None
    playback_channel: Channel | None = None
    playback_optional: bool = False

    def array(self) -> Array:
        return Array.of(self.mics, self.channels, self.playback_channel, self.playback_optional)

    @model_validator(mode="after")
    def _is_an_array(self) -> Self:
        self.array()
        return self


def load_array(name: str | Path, folder: Path = Path()) -> Array:
    """A built-in array by its name, or an array file by its path from `folder`."""
    path = BUILT_IN.get(str(name)) or locate(name, folder)
    if not path.exists() or path.is_dir():
        raise InputError(
            f"there is no array {str(name)!r}; "
            f"give the path of an array file, or one of {', '.join(BUILT_IN)}"
        )
    return load_toml(path, ArrayFile).array()
