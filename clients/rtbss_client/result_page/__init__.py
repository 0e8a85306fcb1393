"""A result's index.html, which opens from disk and needs only the audio files beside it."""

import base64
import hashlib
import json
import re
import tempfile
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template

from rtbss_client.result_page.summary import summarise

__all__ = ["write_page"]

STYLES = ("drawing/base.css", "result_page/page/result.css")
# A page on disk may not import modules, so they are joined, each after those that it imports.
SCRIPTS = (
    *(f"drawing/{name}.js" for name in ("parts", "plan", "lanes", "rows")),
    *(f"result_page/page/{name}.js" for name in ("player", "transcript", "main")),
)


def write_page(folder: str | PathLike[str]) -> Path:
    """Write or renew the page of a finished result, for its owner alone, and give its path."""
    path = Path(folder, "index.html")
    style = "".join(map(_read, STYLES))
    script = re.sub(r"(?m)^import .*\n", "", "".join(map(_read, SCRIPTS)))
    page = Template(_read("result_page/page/index.html")).substitute(
        icon=f"data:image/svg+xml;base64,{_base64(_read('drawing/icon.svg').encode())}",
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        result=json.dumps(summarise(path.parent), separators=(",", ":")).replace("<", r"\u003c"),
    )
    with tempfile.NamedTemporaryFile(dir=folder, delete_on_close=False) as draft:
        draft.write(page.encode())
        draft.close()
        Path(draft.name).replace(path)
    return path


def _read(name: str) -> str:
    return (files("rtbss_client") / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"sha256-{_base64(hashlib.sha256(text.encode()).digest())}"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
