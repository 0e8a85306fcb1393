"""A publisher on a real socket that says what a test tells it to, faults included.

Talker n hums at 250 n Hz, so a test can tell whose voice it got and from where in the timeline.
"""

import threading
import time

import numpy as np
import zmq

from rtbss_client import protocol
from rtbss_client.access import default_endpoint

RATE, HOP = 16_000, 256
MICS = [[0.0231, 0.0, 0.0], [-0.0115, 0.02, 0.0], [-0.0115, -0.02, 0.0]]
REST = 12  # the rest hums as this talker would, but more quietly


def hum(talker, start, count, rate=RATE):
    phase = 2 * np.pi * 250 * talker * (start + np.arange(count)) / rate
    return ((0.02 if talker == REST else 0.2) * np.sin(phase)).astype(np.float32)


def hummers(samples, rate):
    """Who can be heard in the samples."""
    window = np.hanning(len(samples))
    spectrum = np.abs(np.fft.rfft(samples * window)) ** 2 * 4 / (len(window) * (window @ window))
    near = np.abs(np.fft.rfftfreq(len(samples), 1 / rate) / 250 - np.arange(13)[:, None]) < 0.1
    return {talker for talker in (1, 2, 3, 4, REST) if spectrum[near[talker]].sum() > 0.008**2}


class Scripted:
    """`talkers` maps each remembered id to whether they are speaking."""

    def __init__(self, endpoint=None, room="main", queue=0, secret=None):
        self.endpoint, self.room = endpoint or default_endpoint(), room
        self._context = zmq.Context()
        self.socket = self._context.socket(zmq.XPUB)
        self.socket.sndhwm, self.socket.xpub_verbose = queue, True
        if secret:
            self.socket.curve_server, self.socket.curve_secretkey = True, secret
        self.socket.bind(self.endpoint)
        self.endpoint = self.socket.last_endpoint.decode()
        self.talkers, self.names, self.merged = {}, {}, {}
        self.sounds = {}  # by talker, what to send over and over instead of their hum
        self.health = {"status": "live", "mics": ["ok"] * 3}
        self.lock = threading.Lock()
        self._thread, self._running = None, False
        self.restart()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self.pause()
        self._context.destroy(linger=0)

    def restart(self, same_people=False):
        with self.lock:
            self.roster = self.roster if same_people else f"people of {time.time_ns()}"
            self.session, self.sample, self._seqs = str(time.time_ns()), 0, {}
            self._began = time.time()

    def subscribed(self):
        while self.socket.poll(20_000):
            if self.socket.recv()[0]:
                return
        raise AssertionError("nobody subscribed")

    def send(self, *parts, lose=False, **fields):
        topic = protocol.topic(self.room, *parts)
        seq = self._seqs[topic] = self._seqs.get(topic, -1) + 1
        fields = {"session": self.session, "roster": self.roster, "seq": seq, "rate": RATE} | fields
        if not lose:
            self.socket.send_multipart([topic, protocol.pack(**fields)])

    def state(self, lose=False):
        talkers = [
            {
                "id": talker,
                "azimuth": 90.0 * (talker - 1) % 360,
                "speaking": speaking,
                "level_db": -17.0 if speaking else -120.0,
                "name": self.names.get(talker),
                "merged": self.merged.get(talker, []),
            }
            for talker, speaking in self.talkers.items()
        ]
        fields = {"time": self.sample / RATE, "count": len(talkers), "talkers": talkers}
        self.send("state", lose=lose, mics=MICS, health=self.health, **fields)

    def hop(self, lose=(), rest=REST):
        stamp = {"sample": self.sample, "captured": self._began + self.sample / RATE}
        talkers = dict(self.talkers)
        for talker, speaking in talkers.items():
            sound = hum(talker, self.sample, HOP)
            if talker in self.sounds:
                sound = self.sounds[talker].take(self.sample + np.arange(HOP), mode="wrap")
            pcm = (sound * speaking).tobytes()
            self.send("audio", talker, lose=talker in lose, pcm=pcm, **stamp)
        pcm = hum(rest, self.sample, HOP).tobytes()
        self.send("audio", "rest", lose="rest" in lose, pcm=pcm, talkers=list(talkers), **stamp)
        self.sample += HOP

    def play(self, hops, talkers=None, **options):
        """Send that many hops at once, with a state before every fifth."""
        self.talkers = self.talkers if talkers is None else talkers
        for index in range(hops):
            if index % 5 == 0:
                self.state()
            self.hop(**options)

    def merge(self):
        """Talker 3 speaks, turns out to be talker 1, and speaks on."""
        self.play(15, {1: False, 2: True, 3: True})
        self.merged = {1: [3]}
        self.play(15, {1: True, 2: True})

    def end(self):
        self.pause()
        self.health = self.health | {"status": "ended"}
        self.state()

    def perform(self, script):
        """Run `script()` from a thread once someone has subscribed, and then end the room."""

        def run():
            self.subscribed()
            script()
            self.health = self.health | {"status": "ended"}
            self.state()

        self._thread = threading.Thread(target=run)
        self._thread.start()

    def go_live(self, talkers=None, speed=1.0):
        """Send in real time from a thread, by a clock that runs at `speed`."""
        self.talkers = self.talkers if talkers is None else talkers

        def run():
            due = time.monotonic()
            while self._running:
                with self.lock:
                    if self.sample // HOP % 5 == 0:
                        self.state()
                    self.hop()
                due += HOP / RATE / speed
                time.sleep(max(0, due - time.monotonic()))

        self._running = True
        self._thread = threading.Thread(target=run)
        self._thread.start()

    def pause(self):
        self._running = False
        if self._thread:
            self._thread.join()
