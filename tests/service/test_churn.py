"""A real daemon among clients that come and go, and a system that runs short."""

import contextlib
import errno
import random
import resource
import socket
import subprocess
import threading
import time
from itertools import islice

import psutil
import pytest
import zmq

from rtbss import Settings
from rtbss_client import Control, RefusedError, Sender, Subscriber
from rtbss_client.access import connect, default_endpoint
from rtbss_daemon.link import Child
from rtbss_daemon.sources.device import Device
from service.live import HOP, RATE, Tap, in_this_process, noise, until

PREFIXES = b"", b"main/", b"main/state/", b"main/audio/rest/", b"a/", b"b/audio/"


@pytest.mark.parametrize(("workers", "with_keys"), [(0, False), (2, True)])
def test_it_serves_on_through_random_subscribing_sending_adding_and_removing(
    serve_config, keyed, hiss, workers, with_keys
):
    at = keyed.at if with_keys else {right: default_endpoint(right) for right in keyed.at}
    keys = keyed.keys["backend"] if with_keys else None
    room = f'rooms.main = {{array = "triangle", input = "{hiss}"}}'
    daemon = serve_config(f"workers = {workers}\n{keyed.config * with_keys}\n{room}")
    control, block = Control(at["control"], keys=keys, timeout=30), noise(HOP / RATE)

    def subscribe(rng, stack):
        subscriber = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
        connect(subscriber, at["listen"], keys).subscribe(prefix := rng.choice(PREFIXES))
        subscriber.poll(rng.choice([0, 2, 30]))
        if rng.random() < 0.3:
            subscriber.unsubscribe(prefix)

    def listen(rng, stack):
        blocks = Subscriber(at["listen"], room="main", keys=keys, timeout=30).audio()
        assert list(islice(blocks, rng.randint(1, 3)))

    def send(rng, stack):
        sender = stack.enter_context(Sender(rng.choice("ab"), at["send"], keys=keys))
        sender.wait(30)
        for _ in range(rng.randint(1, 9)):
            sender.send_mics(block, RATE)

    def ask(rng, stack):
        add = lambda room: control.add(room, array="triangle")  # noqa: E731
        rng.choice([add, add, control.remove, control.reset])(rng.choice("ab"))

    def client(seed):
        rng = random.Random(seed)
        for _ in range(40):
            with contextlib.ExitStack() as stack:
                for _ in range(rng.randint(1, 5)):
                    with contextlib.suppress(RefusedError):
                        rng.choice([subscribe, subscribe, listen, send, ask])(rng, stack)
        done.append(seed)

    with Tap(at["listen"], keys, b"main/") as tap:
        tap.wait(status="live")
        done, clients = (
            [],
            [threading.Thread(target=client, args=[n], daemon=True) for n in range(4)],
        )
        for each in clients:
            each.start()
        until(lambda: daemon.poll() is not None or not any(each.is_alive() for each in clients))
        assert (daemon.poll(), len(done)) == (None, 4)
        assert tap.wait(status="live")[0].health.restarts == 0
    assert not tap.gaps()


def test_more_clients_than_the_usual_limit_of_open_files(spawn, tap):
    def few_files():
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )

    spawn("serve", "--array", "triangle", "--remote", preexec_fn=few_files)
    tap.wait(status="waiting")
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            client = stack.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(default_endpoint().removeprefix("ipc://"))
        time.sleep(0.2)
        tap.wait(timeout=5)


@pytest.mark.parametrize("right", ["send", "control"])
def test_a_message_of_many_large_frames_is_cut_off_unread(spawn, tap, right):
    daemon = psutil.Process(spawn("serve", "--array", "triangle", "--remote").pid)
    tap.wait(status="waiting")
    with zmq.Context() as context, context.socket(zmq.DEALER) as sender:
        closed = sender.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        connect(sender, default_endpoint(right)).send_multipart([bytes(3 << 20)] * 150, copy=False)
        assert closed.poll(10_000) and not sender.poll(0)
        closed.close()
    assert daemon.is_running() and tap.wait()


@pytest.fixture
def no_processes(monkeypatch):
    """Until it is cleared, no process can be started."""
    short, start = threading.Event(), subprocess.Popen

    def popen(*arguments, **options):
        if short.is_set():
            raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
        return start(*arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", popen)
    short.set()
    return short


def test_a_worker_that_cannot_be_started_is_tried_again(kernels, tap, no_processes):
    with in_this_process(workers=1, main={"remote": True}):
        tap.wait(
            status="failed", where=lambda state: "cannot start" in state.health.detail, timeout=9
        )
        no_processes.clear()
        tap.wait(status="waiting")


def test_a_capture_that_cannot_be_started_is_waited_for(no_processes):
    blocks = Device("mic", 3, Settings()).blocks()
    assert all("cannot start a process" in reason for reason in islice(blocks, 2))


def test_killing_a_child_does_not_wait_for_it(monkeypatch):
    child = Child("rtbss_daemon.rooms.worker")
    with monkeypatch.context() as patch:
        patch.setattr(child.process, "wait", lambda *_: pytest.fail("it waited"))
        child.kill()
    assert child.process.wait(10) == -9


def test_a_fixed_count_outlasts_a_restart(serve_config, tap):
    daemon = serve_config('rooms.main = {array = "triangle", remote = true}')
    tap.wait(status="waiting")
    Control().fix_count("main", 3)
    psutil.Process(daemon.pid).children()[0].kill()
    assert tap.wait(status="waiting", where=lambda state: state.health.restarts)[0].count == 3
