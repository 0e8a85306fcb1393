"""Daemons on loopback addresses of their own, with a real Kubernetes API server."""

import shutil
import signal
import socket
import time
from base64 import b64decode

import pytest

from rtbss import InputError
from rtbss_client import Control, RefusedError, Sender, Subscriber
from rtbss_client.protocol import State
from rtbss_client.receive.sessions import DOUBT, Sessions
from rtbss_daemon.config.service import Config
from rtbss_daemon.config.tomlfile import validate
from service.kube import PORTS, PROGRAMS, Cluster, Traffic, kill
from service.live import Tap, free_port, until

NAME, HOSTS = "rtbss.test", ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
ROOMS = ["north", "Süd", "west"]
WEST = 'rooms.west = {array = "triangle", remote = true}'


@pytest.fixture
def cluster(kernels, tmp_path, monkeypatch):
    if not all(map(shutil.which, PROGRAMS)):
        pytest.skip(f"needs {', '.join(PROGRAMS)}")
    look_up = socket.getaddrinfo

    def headless(host, *arguments, **options):
        hosts = HOSTS if host == NAME else [host]
        return [found for each in hosts for found in look_up(each, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", headless)
    with Cluster(tmp_path, ports={right: free_port() for right in PORTS}) as cluster:
        yield cluster.open()


def test_rooms_move_with_their_people(cluster, pair):
    """Through a drain, a frozen daemon that thaws, a kill, and a frozen API server."""
    assert "statefulset.apps/rtbss created" in cluster.applied
    daemons = {host: cluster.daemon(host, more=WEST) for host in HOSTS}
    cluster.until_ready(*HOSTS)
    at = {right: f"cluster://{NAME}:{port}" for right, port in cluster.ports.items()}
    control = Control(at["control"], keys=cluster.keys, timeout=20)
    for room in ROOMS[:2]:
        control.add(room, array="triangle")
    with pytest.raises(RefusedError, match="already"):
        control.add("north", array="triangle")
    with pytest.raises(RefusedError, match="is configured"):
        control.remove("west")
    stray = Sender("east", at["send"], keys=cluster.keys)
    with stray, pytest.raises(RefusedError, match="no room 'east'"):
        stray.wait(20)

    def on(host):
        return [room for room in ROOMS if f'"{room}"' in (cluster.page(host, "/metrics") or "")]

    def people():
        states = control.rooms()
        return {
            room: (state.roster, [(talker.id, talker.name) for talker in state.talkers])
            for room, state in states.items()
        }

    def moved(rooms, since):
        until(lambda: all(traffic.gaps(room, since) for room in rooms))
        assert people() == before
        assert not any(traffic.gaps(room, since) for room in {*ROOMS} - {*rooms})
        return [gap for room in rooms for gap in traffic.gaps(room, since)]

    assert [len(on(host)) for host in HOSTS] == [1, 1, 1]
    with Traffic(NAME, cluster, ROOMS, pair.mix) as traffic:
        until(lambda: all(len(talkers) == 2 for _, talkers in people().values()))
        for room in ROOMS:
            control.name(room, 2, f"Ann of {room}")
        before = people()
        assert "Ann" not in str(cluster.items("leases"))

        rooms, since = on(HOSTS[0]), time.time()
        daemons[HOSTS[0]].terminate()
        assert moved(rooms, since) == [pytest.approx(0, abs=0.05)]
        assert daemons[HOSTS[0]].wait(30) == 0

        with Tap(f"tcp://{HOSTS[1]}:{cluster.ports['listen']}", cluster.keys) as frozen:
            until(lambda: len(frozen.messages) > 20)
            rooms, since = on(HOSTS[1]), time.time()
            daemons[HOSTS[1]].send_signal(signal.SIGSTOP)
            stopped = time.time()
            assert min(moved(rooms, since)) > 1
            daemons[HOSTS[1]].send_signal(signal.SIGCONT)
            cluster.until_ready(HOSTS[1])
            assert on(HOSTS[1]) == []
            assert max(hop.captured for room in rooms for hop in frozen.hops(room=room)) < stopped

        since = time.time()
        kill(daemons[HOSTS[2]])
        gaps = moved(ROOMS, since)
        lost = [
            event.seconds for at, event in traffic.events if at > since and event.kind == "lost"
        ]
        assert sorted(lost) == pytest.approx(sorted(gaps))

        since = time.time()
        cluster.api.suspend()
        until(lambda: not on(HOSTS[1]))
        cluster.api.resume()
        moved(ROOMS, since)

    def stored():
        return b"".join(b64decode(each["data"]["room.json"]) for each in cluster.items("secrets"))

    assert b"Ann of west" in stored()
    control.reset("west")
    assert (b"Ann of west" in stored(), len(cluster.items("secrets"))) == (False, 3)
    control.remove("north")
    assert (len(cluster.items("secrets")), sorted(control.rooms())) == (2, ROOMS[1:])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"rooms": {"a": {"array": "triangle", "device": "USB"}}}, "no device or input"),
        ({"workers": 0}, "needs workers"),
        ({"state": False}, "saves its rooms in Kubernetes"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        validate({"cluster": {}} | table, Config)


def test_a_service_name_needs_a_port_and_keys():
    with pytest.raises(ValueError, match="write cluster://NAME:PORT"):
        Sender("main", f"cluster://{NAME}")
    with pytest.raises(ValueError, match=f"cluster://{NAME}:7710 is beyond this machine"):
        next(iter(Subscriber(f"cluster://{NAME}:7710")))


def test_the_last_words_of_a_session_do_not_bring_it_back():
    def order(sessions, now):
        messages = [("main", None, State.model_construct(session=each)) for each in sessions]
        return "".join(body.session for *_, body in known.in_order(messages, now))

    known = Sessions()
    assert [order("a", 0), order("bbaa", 0), order("aab", 0)] == ["a", "aabb", "b"]
    assert order("a", DOUBT + 0.1) == "a"
