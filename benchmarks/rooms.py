"""How many live rooms a daemon holds: 3 mics and 3 talkers each, fed over loopback TCP.

The senders and a subscriber to every voice run on the same cores as the daemon.
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import click
import msgpack
import numpy as np
import psutil
import zmq

from rtbss_client import Control, Sender

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scenes import Source, simulate
from service.live import HOP, RATE, cpu_seconds, free_port, in_hops, until

LIMIT = 0.06  # s, for the 99th percentile of the delay
WARM_UP = 3  # s, in which the talkers are found
PHASES = 4  # groups of rooms, whose blocks come evenly spaced within a hop
STEP, TRIAL = 4, 15  # rooms and seconds, in the search for the most


def feed(rooms, endpoint, mix):
    """Every room hears the scene from another point in it."""
    senders = [Sender(room, endpoint) for room in rooms]
    for sender in senders:
        sender.wait()
    blocks = in_hops(mix)
    began = time.time()
    for turn in range(sys.maxsize):
        number, phase = divmod(turn, PHASES)
        captured = began + turn / PHASES * HOP / RATE
        time.sleep(max(0, captured + HOP / RATE - time.time()))
        for index in range(phase, len(rooms), PHASES):
            block = blocks[(number + 37 * index) % len(blocks)]
            senders[index].send_mics(block, RATE, sample=number * HOP, captured=captured)


def listen(endpoint, seconds):
    """The delay of each hop's last message after the warm-up, and the gaps in seq."""
    delays, gaps, last = [], 0, {}
    with zmq.Context.instance().socket(zmq.SUB) as socket:
        socket.subscribe(b"")
        socket.connect(endpoint)
        start = time.time() + WARM_UP
        while (now := time.time()) < start + seconds:
            topic, body = socket.recv(), msgpack.unpackb(socket.recv())
            gaps += body["seq"] != last.get(topic, body["seq"] - 1) + 1
            last[topic] = body["seq"]
            if topic.endswith(b"/rest/") and now > start:
                delays.append(time.time() - body["captured"])
    return delays, gaps


def steal():
    return getattr(psutil.cpu_times(), "steal", 0)


def holds(count, seconds, mix):
    rooms = [f"room{number}" for number in range(count)]
    at = {right: f"tcp://127.0.0.1:{free_port()}" for right in ("listen", "send", "control")}
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        print("state = false", file=config)
        config.writelines(f'endpoints.{right} = "{at[right]}"\n' for right in at)
        print(f"max_rooms = {count}", file=config, flush=True)
        options = ["serve", "--config", config.name, "--log-level", "error"]
        daemon = psutil.Popen([sys.executable, "-m", "rtbss_daemon", *options])
        feeder = multiprocessing.get_context("spawn").Process(
            target=feed, args=(rooms, at["send"], mix)
        )
        try:
            return measure(daemon, feeder, rooms, at, seconds)
        finally:
            if feeder.is_alive():
                feeder.kill()
            daemon.terminate()
            daemon.wait()


def measure(daemon, feeder, rooms, at, seconds):
    control = Control(at["control"], timeout=30)

    def memory():
        return sum(each.memory_info().rss for each in (daemon, *daemon.children())) / 1e6

    def add(names):
        for name in names:
            control.add(name, array="triangle")
        until(lambda: all(each.health.status == "waiting" for each in control.rooms().values()))

    first = min(psutil.cpu_count(), len(rooms) - 1)  # these start the workers
    add(rooms[:first])
    base = memory()
    add(rooms[first:])
    feeder.start()
    until(lambda: all(each.time for each in control.rooms().values()))
    began, before = time.time(), np.array([cpu_seconds(daemon), cpu_seconds(psutil.Process())])
    stolen = steal()
    delays, gaps = listen(at["listen"], seconds)
    took = time.time() - began
    cpu, in_all = ([cpu_seconds(daemon), cpu_seconds(psutil.Process())] - before) / took
    stolen = (steal() - stolen) / took
    states = control.rooms().values()
    dropped, lost = np.sum([(state.health.dropped, state.health.lost) for state in states], axis=0)
    median, p99, worst = np.percentile(delays, [50, 99, 100])
    held = p99 < LIMIT and not dropped and not lost and not gaps
    print(
        f"{len(rooms)} rooms for {seconds} s: {'held' if held else 'NOT held'}\n"
        f"  delay: median {1000 * median:.1f}, 99% {1000 * p99:.1f}, worst {1000 * worst:.1f} ms\n"
        f"  {dropped:.2f} s of input dropped, {lost:.2f} s lost, {gaps} gaps in seq, "
        f"mean count {np.mean([state.count for state in states]):.2f}\n"
        f"  the daemon takes {cpu:.2f} of {psutil.cpu_count()} cores and {memory():.0f} MB, "
        f"{(memory() - base) / (len(rooms) - first):.1f} MB for each further room\n"
        f"  senders and subscriber take {in_all - cpu:.2f}, and a hypervisor {stolen:.2f}",
        flush=True,
    )
    return held


def search(rooms, held, seconds, mix):
    """Short trials climb from what is known to hold. What they find has to last the full time."""
    known = rooms if held else 0
    while held and holds(rooms + STEP, min(TRIAL, seconds), mix):
        rooms += STEP
    for count in range(rooms if held else rooms - STEP, known, -STEP):
        if (held or holds(count, min(TRIAL, seconds), mix)) and holds(count, seconds, mix):
            return count
    return known


@click.command(help=__doc__)
@click.option("--rooms", default=48, show_default=True)
@click.option("--seconds", default=300, show_default=True)
@click.option("--most", is_flag=True, help="Then find the most rooms that it holds.")
def main(rooms, seconds, most):
    mix = simulate([Source(n, 30 + 120 * n) for n in range(3)], seconds=30).mix
    held = holds(rooms, seconds, mix)
    if most:
        print(f"The most rooms held for {seconds} s: {search(rooms, held, seconds, mix)}")


if __name__ == "__main__":
    main()
