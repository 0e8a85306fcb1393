"""Three daemons on test hosts of their own lose a host, are cut off, and are upgraded in turn.

The hosts are network namespaces. With a Kubernetes API server, the senders and a subscriber, they
live inside a namespace that this script makes, so nothing of the machine's network changes. It
needs util-linux, ip, openssl, etcd, kube-apiserver and kubectl.
"""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from itertools import count, pairwise
from pathlib import Path

import click
import msgpack
import numpy as np
import psutil
import zmq

from rtbss_client import Control
from rtbss_client.access import connect
from rtbss_client.discovery.daemons import LOOK_EVERY
from rtbss_client.protocol import topic

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scenes import Source, simulate
from service.kube import PORTS, SPAWN, Cluster, Traffic, kill
from service.live import until

NAME, NETWORK = "rtbss.rtbss.svc", "10.77.0"
CLIENTS, API = f"{NETWORK}.1", f"{NETWORK}.2"
BACK_WITHIN, UPGRADE_LOSS = 3.0, 0.5  # s; the targets
CUT_FOR, STEADY = 6.0, 10.0  # s


def run(command):
    subprocess.run(command.split(), check=True)


class Host:
    """As a pod, it has a new address. A witness inside it notes when each room is published."""

    numbers = count(10)

    def __init__(self, trial):
        self.name = f"host{(number := next(self.numbers))}"
        self.address, self._trial = f"{NETWORK}.{number}", trial
        for command in (
            f"netns add {self.name}",
            f"link add {self.name} type veth peer name eth0 netns {self.name}",
            f"link set {self.name} master hub up",
            f"-n {self.name} address add {self.address}/24 dev eth0",
            f"-n {self.name} link set eth0 up",
            f"-n {self.name} link set lo up",
        ):
            run(f"ip {command}")
        inside = "ip", "netns", "exec", self.name
        self.daemon = trial.cluster.daemon(self.address, settle=LOOK_EVERY + 2, inside=inside)
        threading.Thread(target=self._witness, daemon=True).start()

    def rooms(self):
        page = self._trial.cluster.page(self.address, "/metrics")
        return {room for room in self._trial.rooms if f'"{room}"' in page}

    def plug(self, plugged):
        """Packets vanish without a word."""
        run(f"ip link set {self.name} {'master hub' if plugged else 'nomaster'}")

    def reach_api(self, reached):
        wrong = f"{API} lladdr 02:00:00:00:00:01 dev eth0"
        run(f"ip -n {self.name} neighbour {'delete' if reached else 'replace'} {wrong}")

    def _witness(self):
        with Path("/run/netns", self.name).open() as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
        socket = zmq.Context().socket(zmq.SUB)
        for room in self._trial.rooms:
            socket.subscribe(topic(room, "state"))
        connect(socket, f"tcp://{self.address}:{PORTS['listen']}", self._trial.cluster.keys)
        while True:
            name, state = socket.recv(), msgpack.unpackb(socket.recv())
            spans, now = self._trial.spans[name], time.time()
            spans.setdefault(state["session"], [now, now])[1] = now


class Trial:
    def __init__(self, cluster, rooms):
        self.cluster, self.rooms, self.hosts = cluster, rooms, []
        self.spans = defaultdict(dict)  # by topic and session: when it was first and last published
        self.control = Control(
            f"cluster://{NAME}:{PORTS['control']}", keys=cluster.keys, timeout=20
        )
        self.passed = True

    def replace(self, old=(), new=1):
        """What a StatefulSet and a headless service would do."""
        self.hosts = [host for host in self.hosts if host not in old]
        self.hosts += [Host(self) for _ in range(new)]
        Path("/etc/hosts").write_text("".join(f"{host.address} {NAME}\n" for host in self.hosts))
        self.cluster.until_ready(*(host.address for host in self.hosts))

    def people(self):
        return {
            room: (state.roster, [(talker.id, talker.name) for talker in state.talkers])
            for room, state in self.control.rooms().items()
        }

    def say(self, passed, text):
        self.passed &= bool(passed)
        print(f"{'ok    ' if passed else 'MISSED'} {text}", flush=True)

    def costs(self):
        def read():
            threads = np.zeros(2)  # the main one, and the others, of which ZeroMQ's is most
            for daemon in (host.daemon for host in self.hosts):
                for thread in daemon.threads():
                    threads[int(thread.id != daemon.pid)] += thread.user_time + thread.system_time
            workers = [worker for host in self.hosts for worker in host.daemon.children()]
            links = [psutil.net_io_counters(pernic=True)[host.name][:2] for host in self.hosts]
            busy = sum(sum(worker.cpu_times()[:2]) for worker in workers)
            return np.r_[threads, busy, np.sum(links, axis=0)]

        before = read()
        time.sleep(STEADY)
        *cores, received, sent = (read() - before) / STEADY / len(self.rooms)
        memory = [
            each.memory_info().rss / 1e6
            for each in (self.hosts[0].daemon, *self.hosts[0].daemon.children())
        ]
        saved = np.mean([len(each["data"]["room.json"]) for each in self.cluster.items("secrets")])
        print(
            "Each room: {:.4f} cores in the daemon's main thread, {:.4f} in its others, and "
            "{:.4f} in a worker;".format(*cores),
            f"{8e-6 * received:.2f} Mbit/s in and {8e-6 * sent:.2f} out; {0.75e-3 * saved:.1f} kB "
            "saved. A daemon: {:.0f} MB, and its worker {:.0f} MB.".format(*memory),
        )

    def lose(self, what, harm, heal=None):
        host = max(self.hosts, key=lambda host: len(host.rooms()))
        rooms, before, since, traffic = host.rooms(), self.people(), time.time(), self.traffic
        harm(host)
        until(lambda: all(traffic.gaps(room, since) for room in rooms))
        back = max(list(traffic.runs[room].values())[-1]["came"] for room in rooms) - since
        if heal:
            time.sleep(max(since + CUT_FOR - time.time(), 0))
            heal(host)
            self.cluster.until_ready(host.address)
            time.sleep(2)
        traffic.catch_up()
        gaps = {room: sum(traffic.gaps(room, since)) for room in rooms}
        told, touched = self.told(since), self.touched(since) - rooms
        self.say(
            back < BACK_WITHIN, f"{what}: the last of {len(rooms)} rooms is back after {back:.2f} s"
        )
        self.say(self.people() == before, "  with the same ids and names")
        self.say(
            all(abs(gap - told[room]) < 0.06 for room, gap in gaps.items()),
            f"  and with its gap reported, which is {max(gaps.values()):.2f} s at most",
        )
        self.say(not touched, f"  {len(touched)} other rooms are touched")
        return host

    def upgrade(self):
        before, since = self.people(), time.time()
        for host in self.hosts[::-1]:
            host.daemon.terminate()
            self.say(host.daemon.wait(30) == 0, f"Upgrade: {host.name} has drained")
            self.replace([host])
        (traffic := self.traffic).catch_up()
        told = self.told(since)
        lost = max(max(sum(traffic.gaps(room, since)), told[room]) for room in self.rooms)
        moves = [
            run for runs in traffic.runs.values() for run in runs.values() if run["came"] > since
        ]
        late = max(run["came"] - run["first"] for run in moves)
        self.say(
            lost < UPGRADE_LOSS, f"  in {len(moves)} moves no room loses more than {lost:.3f} s"
        )
        self.say(
            self.people() == before, f"  with the same ids and names, at most {late:.2f} s late"
        )

    def told(self, since):
        told = dict.fromkeys(self.rooms, 0.0)
        for at, event in list(self.traffic.events):
            if at > since and event.kind == "lost":
                told[event.room] += event.seconds
        return told

    def touched(self, since):
        trouble = "lost", "silent", "restarted"
        return {e.room for at, e in list(self.traffic.events) if at > since and e.kind in trouble}

    def play(self, light):
        self.replace(new=3)
        for room in self.rooms:
            self.control.add(
                room, array="triangle", settings={"engine_rate": 8000} if light else {}
            )
        mix = simulate([Source(n, 30 + 120 * n) for n in range(3)], seconds=16).mix
        with Traffic(NAME, self.cluster, self.rooms, mix, 1 + light, SPAWN.Process) as self.traffic:
            until(lambda: time.sleep(1) or all(len(t) >= 3 for _, t in self.people().values()))
            for room in self.rooms:
                self.control.name(room, 2, f"Ann of {room}")
            self.costs()
            self.traffic.catch_up()
            self.replace([self.lose("A host dies", lambda h: (h.plug(False), kill(h.daemon)))])
            self.lose("A host is cut off", lambda h: h.plug(False), lambda h: h.plug(True))
            self.lose(
                "A host is cut off from Kubernetes alone",
                lambda host: host.reach_api(False),
                lambda host: host.reach_api(True),
            )
            self.upgrade()
        between = [
            later[0] - earlier[1]
            for spans in self.spans.values()
            for earlier, later in pairwise(sorted(spans.values()))
        ]
        self.say(
            min(between) > 0,
            f"No room is on two daemons at once: {min(between):.3f} s at least lie between the "
            f"two in {len(between)} moves",
        )


@click.command(help=__doc__)
@click.option("--rooms", default=30, show_default=True)
@click.option("--light", is_flag=True, help="Run the engines at 8 kHz, for a busy machine.")
@click.option("--logs", type=Path, help="An empty folder in which to keep the logs.")
@click.option("--inside", is_flag=True, hidden=True)
def main(rooms, light, logs, inside):
    if not inside:
        unshare = ["unshare", "--map-root-user", "--net", "--mount"]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--inside"])
    if list(psutil.net_if_stats()) != ["lo"]:
        raise click.UsageError("leave out --inside")
    logging.getLogger("rtbss_client").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, Cluster(logs or folder, API) as cluster:
        Path(folder, "hosts").touch()
        for command in (
            "mount -t tmpfs none /run",
            f"mount --bind {folder}/hosts /etc/hosts",
            "ip link set lo up",
            "ip link add hub address 02:00:00:00:00:02 up type bridge",
            f"ip address add {CLIENTS}/24 dev hub",
            f"ip address add {API}/24 dev hub",
        ):
            run(command)
        trial = Trial(cluster.open(), [f"room{number}" for number in range(rooms)])
        trial.play(light)
    sys.exit(not trial.passed)


if __name__ == "__main__":
    main()
