"""What a daemon of a cluster says of a room that it does not run."""

from rtbss import InputError
from rtbss_daemon.service.supervisor import Entry, Supervisor
lazy from rtbss_daemon.service.cluster.member import Member


class ElsewhereError(InputError):
    """Another daemon may do what this one cannot."""


def all_rooms(member: Member) -> set[str]:
    if (rooms := member.rooms()) is None:
        raise ElsewhereError("this daemon is cut off from Kubernetes; see its log")
    return set(rooms)


def find(name: str, supervisor: Supervisor, member: Member | None) -> Entry:
    entry = supervisor.rooms.get(name)
    if member and (not entry or entry.leaving):
        rooms = member.rooms()
        if rooms is None or name in rooms:
            raise ElsewhereError(
                f"this daemon does not run the room {name!r}; connect to cluster://NAME:PORT, "
                "and check that a daemon is ready and has a place for it"
            )
    return supervisor.find(name)
