"""The rooms' latest states as Prometheus metrics, and the answers to probes."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from socketserver import ThreadingTCPServer
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, MetricsHandler
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from rtbss import InputError
from rtbss_client.protocol import Status
from rtbss_daemon.endpoints.publisher import Publisher
from rtbss_daemon.rooms.room import LOCK

FAULTS = {
    "array": ("rtbss_array_wrong", "1 while the sound contradicts the array file."),
    "saving": ("rtbss_saving_stopped", "1 while the mics cannot be saved."),
}
COUNTERS = {
    "dropped": ("rtbss_dropped_seconds", "Input dropped because the room fell behind."),
    "lost": ("rtbss_lost_seconds", "Input that never came."),
    "rejected": ("rtbss_rejected_messages", "Malformed, oversized, late or repeated messages."),
    "restarts": ("rtbss_restarts", "Times that the room failed and was started again."),
}


class Rooms(Collector):
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher

    def collect(self) -> Iterator[Metric]:
        with LOCK:
            states = {room: self._publisher.state(room) for room in self._publisher.states}
        count = GaugeMetricFamily("rtbss_talkers", "The count.", labels=["room"])
        hop = SummaryMetricFamily("rtbss_hop_seconds", "Engine time per hop.", labels=["room"])
        status = GaugeMetricFamily("rtbss_status", "1 for the status.", labels=["room", "status"])
        mic = GaugeMetricFamily("rtbss_mic_ok", "0 for a mic left out.", labels=["room", "mic"])
        faults = {key: GaugeMetricFamily(*words, labels=["room"]) for key, words in FAULTS.items()}
        counters = {
            key: CounterMetricFamily(*words, labels=["room"]) for key, words in COUNTERS.items()
        }
        for room, state in states.items():
            health = state["health"]
            count.add_metric([room], state["count"])
            hop.add_metric([room], health["hops"], health["busy"])
            for each in get_args(Status):
                status.add_metric([room, each], health["status"] == each)
            for number, word in enumerate(health["mics"]):
                mic.add_metric([room, str(number)], word == "ok")
            for key, fault in faults.items():
                fault.add_metric([room], bool(health[key]))
            for key, counter in counters.items():
                counter.add_metric([room], health[key])
        yield from (count, hop, status, mic, *faults.values(), *counters.values())


def serve_metrics(
    address: str,
    publisher: Publisher,
    probes: Mapping[str, Callable[[], bool]],
    unplaced: Callable[[], float] | None,
) -> None:
    """From a thread that lasts as long as the process. `probes` answer for their paths."""
    registry = CollectorRegistry()
    registry.register(Rooms(publisher))
    if unplaced:
        words = "rtbss_unplaced_rooms", "Rooms of the cluster that have no daemon."
        Gauge(*words, registry=registry).set_function(unplaced)
    host, _, port = address.rpartition(":")

    class Handler(MetricsHandler):
        timeout = 10  # s

        def do_GET(self) -> None:
            if self.path in probes:
                self.send_response(200 if probes[self.path]() else 503)
                self.end_headers()
            else:
                super().do_GET()

    class Server(ThreadingTCPServer):  # an HTTPServer would wait for DNS
        allow_reuse_address = daemon_threads = True
        address_family = socket.AF_INET6 if "[" in host else socket.AF_INET

    Handler.registry = registry
    try:
        server = Server((host.strip("[]*"), int(port)), Handler)
    except OSError as error:
        raise InputError(f"cannot serve metrics at {address}: {error}; choose another") from None
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
