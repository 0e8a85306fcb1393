"""Where the daemon is, and the keys that let a client in."""

import ipaddress
import os
import stat
import tempfile
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import zmq
import zmq.auth
from zmq.utils import z85

from rtbss_client.protocol import LARGEST_MESSAGE

Right = Literal["listen", "send", "control"]

SUFFIXES: dict[Right, str] = {"listen": "", "send": "-send", "control": "-control"}
# ZeroMQ ends the connection at a frame past this size, without reading it into memory.
LARGEST_FRAME = LARGEST_MESSAGE + 4096


class NoDaemonError(ConnectionError):
    """Nothing answers at an endpoint."""

    def __init__(self, endpoint: str, right: Right | None = None) -> None:
        which = f"that this is its {right} endpoint" if right else "the endpoint"
        keys = ", and that it lists this client's key" * (not endpoint.startswith("ipc://"))
        super().__init__(
            f"no daemon answers at {endpoint}; start one with `rtbss serve`, or check {which}{keys}"
        )


class Keys(NamedTuple):
    """A client's own pair of keys, and the public key of the daemon."""

    public: bytes
    secret: bytes
    server: bytes

    @classmethod
    def load(cls, key: str | PathLike[str], server_key: str | PathLike[str]) -> Keys:
        """From the client's `.key_secret` file and the daemon's `.key` file."""
        return cls(*secret_key(key), public_key(server_key))

    def __repr__(self) -> str:
        return f"Keys(public={self.public!r}, server={self.server!r})"


def public_key(path: str | PathLike[str]) -> bytes:
    return _read_keys(path)[0]


def secret_key(path: str | PathLike[str]) -> tuple[bytes, bytes]:
    """The public and the secret key in a `.key_secret` file."""
    public, secret = _read_keys(path)
    if secret is None:
        raise ValueError(f"{path} holds only a public key; name its .key_secret file")
    return public, secret


def _read_keys(path: str | PathLike[str]) -> tuple[bytes, bytes | None]:
    Path(path).open("rb").close()  # for the system's own account of why it cannot be read
    try:
        keys = zmq.auth.load_certificate(path)
        if all(key is None or len(z85.decode(key)) == 32 for key in keys):
            return keys
    except Exception:  # pyzmq raises four kinds, by where the damage is
        pass
    raise ValueError(f"{path} is not a key file; make one with `rtbss keys`")


def default_endpoint(right: Right = "listen") -> str:
    """A socket in a folder that only this user can enter."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    if os.access(runtime, os.W_OK) and Path(runtime).stat().st_uid == os.getuid():
        folder = Path(runtime, "rtbss")
    else:
        folder = Path(tempfile.gettempdir(), f"rtbss-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(
            f"{folder} is not a folder of this user's alone, so others could listen there; "
            "remove it, or set XDG_RUNTIME_DIR to a private folder"
        )
    return f"ipc://{folder}/daemon{SUFFIXES[right]}"


def is_local(endpoint: str) -> bool:
    """Whether an endpoint stays on this machine. Refuses what is not an endpoint."""
    scheme, _, address = endpoint.partition("://")
    host, _, port = address.rpartition(":")
    if scheme == "ipc" and address and address[0] not in "@*":  # those have no permissions
        return True
    if scheme != "tcp" or not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(f"{endpoint!r} is not an endpoint; write ipc://PATH or tcp://HOST:PORT")
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def check_keys(endpoint: str, keys: Keys | None, shown: str = "") -> None:
    if not is_local(endpoint) and keys is None:
        raise ValueError(
            f"{shown or endpoint} is beyond this machine, where a daemon asks for keys; "
            "make them with `rtbss keys`, and give --key and --server-key"
        )


def connect[Socket: zmq.Socket[bytes]](
    socket: Socket, endpoint: str, keys: Keys | None = None
) -> Socket:
    """Connect a socket whose other options are set. Keys are used on `tcp://` endpoints only."""
    check_keys(endpoint, keys)
    if keys and endpoint.startswith("tcp://"):
        socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = keys
    socket.ipv6 = "[" in endpoint
    socket.linger = 0
    socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 5, 1
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        raise ValueError(f"cannot use {endpoint}: {error.strerror}; check the endpoint") from None
    return socket
