"""A Kubernetes API server of our own with the manifests applied, and daemons that join it."""

import json
import multiprocessing
import secrets
import subprocess
import sys
import threading
import time
import tomllib
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import psutil
import zmq.auth

from rtbss_client import Block, Event, Keys, Sender, Subscriber
from service.live import HOP, RATE, free_port, in_hops, until

DEPLOY = Path(__file__).parents[2] / "deploy"
PROGRAMS = "etcd", "kube-apiserver", "kubectl", "openssl", "setpriv"
SPAWN = multiprocessing.get_context("spawn")
PORTS = {"listen": 7710, "send": 7711, "control": 7712, "metrics": 7713}


class Cluster(ExitStack):
    """`address` is the API server's. The daemons have only the rights that the manifests give."""

    def __init__(self, folder, address="127.0.0.1", ports=PORTS):
        super().__init__()
        self.folder, self.ports, self._address = Path(folder), ports, address

    def open(self):
        folder, token, port = self.folder, secrets.token_hex(16), free_port()
        client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", folder / "accounts.key"], check=True)
        self.start(
            "etcd",
            f"etcd --data-dir=etcd --listen-client-urls={client} --advertise-client-urls={client} "
            f"--listen-peer-urls={peer}".split(),
        )
        self.api = self.start(
            "kube-apiserver",
            f"kube-apiserver --etcd-servers={client} --cert-dir=certs --secure-port={port} "
            f"--bind-address={self._address} --advertise-address={self._address} "
            "--endpoint-reconciler-type=none --token-auth-file=tokens --authorization-mode=RBAC "
            "--service-account-key-file=accounts.key --service-account-issuer=https://localhost "
            "--service-account-signing-key-file=accounts.key "
            "--service-cluster-ip-range=10.96.0.0/24".split(),
        )
        self._server = f"https://{self._address}:{port}"
        self._kubeconfig("admin", token)
        until(lambda: self.kubectl("get", "--raw=/readyz", check=False).returncode == 0)
        self.applied = self.kubectl("apply", "-k", DEPLOY, "--warnings-as-errors").stdout
        self._kubeconfig("daemon", self.kubectl("create", "token", "rtbss").stdout.strip())
        daemon, _ = zmq.auth.create_certificates(folder, "daemon")
        self.keys = Keys.load(zmq.auth.create_certificates(folder, "backend")[1], daemon)
        return self

    def kubectl(self, *arguments, check=True):
        command = ["kubectl", "--kubeconfig=admin.json", "--cache-dir=cache", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=60)
        assert not (check and done.returncode), done.stderr
        return done

    def items(self, kind):
        return json.loads(self.kubectl("get", kind, "--output=json").stdout)["items"]

    def start(self, name, command):
        """In a session of its own, which Linux schedules apart, as if it had a machine."""
        command = ["setpriv", "--pdeathsig", "KILL", *command]
        log = self.enter_context((self.folder / f"{name}.log").open("a"))
        process = psutil.Popen(
            command, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
        )
        self.callback(kill, process)
        return process

    def daemon(self, host, *, settle=0, lease=2, more="", inside=()):
        """With the keys of the manifests' configuration, at an address of its own."""
        keys = tomllib.loads((DEPLOY / "rtbss.toml").read_text())["keys"]
        lines = [f"keys.{key} = {json.dumps(files)}" for key, files in keys.items()]
        lines += [
            f'endpoints.{right} = "{"tcp://" * (right != "metrics")}{host}:{port}"'
            for right, port in self.ports.items()
        ]
        lines += [f'cluster = {{kubeconfig = "daemon.json", settle = {settle}, lease = {lease}}}']
        config = self.folder / f"{host}.toml"
        config.write_text("\n".join([*lines, "workers = 1", more]).replace("/etc/rtbss-keys/", ""))
        command = [*inside, sys.executable, "-m", "rtbss_daemon", "serve", "--config", config]
        return self.start(host, command)

    def page(self, host, path):
        """The text at a daemon's metrics port, or None if it refuses."""
        url = f"http://{host}:{self.ports['metrics']}{path}"
        with suppress(URLError, OSError), build_opener(ProxyHandler({})).open(url, None, 2) as page:
            return page.read().decode()
        return None

    def until_ready(self, *hosts):
        until(lambda: time.sleep(0.1) or all(self.page(h, "/ready") == "" for h in hosts), 200)

    def _kubeconfig(self, user, token):
        server = {"server": self._server, "certificate-authority": "certs/apiserver.crt"}
        context = {"cluster": "ours", "user": user, "namespace": "rtbss"}
        config = {
            "current-context": "ours",
            "clusters": [{"name": "ours", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "ours", "context": context}],
        }
        (self.folder / f"{user}.json").write_text(json.dumps(config))


def kill(process):
    """With its workers."""
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


class Traffic(ExitStack):
    """Sends a scene to each room again and again, and notes what a subscriber gets of them.

    `runs` has for each room and session its roster, the `captured` at which it starts and ends,
    and the Unix time at which its first block came.
    """

    def __init__(self, name, cluster, rooms, mix, hops=1, runner=threading.Thread):
        super().__init__()
        self.runs, self.events = {room: {} for room in rooms}, []
        at, stop = f"cluster://{name}:{{}}".format, SPAWN.Event()
        self._subscriber = Subscriber(
            at(cluster.ports["listen"]), keys=cluster.keys, timeout=None, max_lag=60
        )
        blocks = in_hops(mix)[: len(mix) // HOP // hops * hops].reshape(-1, hops * HOP, 3)
        sending = at(cluster.ports["send"]), cluster.keys, rooms, blocks, stop
        for job in threading.Thread(target=self._listen), runner(target=send, args=sending):
            job.start()
            self.callback(job.join)
        self.callback(stop.set)
        self.callback(self._subscriber.close)

    def gaps(self, room, since):
        """The seconds of sound that are missing before each session that began after a time."""
        runs = list(self.runs[room].values())
        return [new["first"] - old["last"] for old, new in pairwise(runs) if new["came"] > since]

    def catch_up(self):
        """Return once the subscriber has had each room's sound up to now."""
        now = time.time()
        for runs in self.runs.values():
            until(lambda runs=runs: any(run.get("last", 0) > now for run in list(runs.values())))

    def _listen(self):
        for item in self._subscriber:
            if isinstance(item, Event):
                self.events.append((time.time(), item))
            elif isinstance(item, Block):
                first = {"roster": item.roster, "first": item.captured, "came": time.time()}
                run = self.runs[item.room].setdefault(item.session, first)
                run["last"] = item.captured + len(item.rest) / item.rate


def send(endpoint, keys, rooms, blocks, stop):
    with ExitStack() as stack:
        senders = [stack.enter_context(Sender(room, endpoint, keys=keys)) for room in rooms]
        began, size, number = time.time(), blocks.shape[1], 0
        while not stop.is_set():
            captured = began + number * size / RATE
            time.sleep(max(0, captured + size / RATE - time.time()))
            for sender in senders:
                block = blocks[number % len(blocks)]
                sender.send_mics(block, RATE, sample=number * size, captured=captured)
            number += 1
