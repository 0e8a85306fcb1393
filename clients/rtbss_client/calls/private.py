"""The two files that hold an SRTP key, each for its owner alone."""

import base64
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

KEY_BYTES = 30  # a master key of 16, and a salt of 14


def srtp_key(path: Path | None = None) -> bytes:
    """A new key, or the one that a file holds in base64. A missing file is made."""
    key = secrets.token_bytes(KEY_BYTES)
    if path is None:
        return key
    with suppress(FileExistsError), open(path, "xb", opener=_private) as file:
        file.write(base64.b64encode(key) + b"\n")
    with path.open("rb") as file, suppress(ValueError):
        if len(key := base64.b64decode(file.read(100).strip(), validate=True)) == KEY_BYTES:
            if path.stat().st_mode & 0o007:
                raise PermissionError(f"anyone can use the key in {path}; `chmod 600` it")
            return key
    raise ValueError(
        f"{path} is no SRTP key of {KEY_BYTES} bytes in base64; name a new file to have one made"
    )


def save_sdp(path: Path, text: str) -> None:
    """The file appears whole. It replaces an earlier SDP file, and nothing else."""
    with suppress(FileNotFoundError):
        if path.is_symlink() or not _is_sdp(path):
            raise FileExistsError(f"{path} exists, and is no SDP file; choose another --sdp")
    path.parent.stat()  # so that an error names the folder
    with tempfile.NamedTemporaryFile(
        dir=path.parent, prefix=f"{path.name}.", delete_on_close=False
    ) as file:
        file.write(text.encode())
        file.close()
        Path(file.name).replace(path)


def _is_sdp(path: Path) -> bool:
    if not path.stat().st_size:
        return path.is_file()
    with path.open("rb") as file:
        return file.read(3) == b"v=0"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
