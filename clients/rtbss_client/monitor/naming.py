"""The one thing that a page can change: a talker's name."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, Field

from rtbss_client.access import SUFFIXES
from rtbss_client.control import Control
from rtbss_client.protocol import Count, RefusedError


def own_controls(endpoints: Iterable[str]) -> dict[str, Control]:
    """Whoever may open an `ipc://` endpoint may also open the control endpoint beside it."""
    local = [endpoint for endpoint in endpoints if endpoint.startswith("ipc://")]
    return {endpoint: Control(endpoint + SUFFIXES["control"]) for endpoint in local}


class Naming(BaseModel):
    """What a page wants a talker to be called. No name takes theirs away."""

    endpoint: str
    room: str
    session: str
    talker: Count
    name: Annotated[str, Field(max_length=200)] | None

    def send(self, control: Control) -> None:
        """In another session, or on another daemon, the same id is someone else."""
        state = control.rooms().get(self.room)
        if state is None or state.session != self.session:
            raise RefusedError(
                f"the room has restarted or ended, or {control.endpoint} is another daemon's"
            )
        control.name(self.room, self.talker, self.name)
