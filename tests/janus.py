"""A real Janus, which is spoken to over HTTP on loopback."""

import json
import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from service.live import free_port, until


class Janus:
    """One handle to one plugin. All is as installed, but that no other plugin or port is opened."""

    def __init__(self, plugin):
        self._plugin, self._transactions, self._path = plugin, count(), []
        self._port = free_port()

    def __enter__(self):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="janus-")))
            for library in f"plugins/libjanus_{self._plugin}.so", "transports/libjanus_http.so":
                [installed] = Path("/usr/lib").glob(f"*/janus/{library}")
                (folder / library).parent.mkdir()
                (folder / library).symlink_to(installed)
            general = {
                "janus": f'plugins_folder = "{folder}/plugins"\n'
                f'transports_folder = "{folder}/transports"',
                "janus.transport.http": f'http = true\nip = "127.0.0.1"\nport = {self._port}',
                f"janus.plugin.{self._plugin}": 'local_ip = "127.0.0.1"',
            }
            for name, text in general.items():
                (folder / f"{name}.jcfg").write_text(f"general: {{\n{text}\n}}\n")
            command = ["janus", "-F", folder, "-C", folder / "janus.jcfg", "--debug-level=3"]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
            until(self._is_up)
            self._path.append(self._ask("create")["data"]["id"])
            attached = self._ask("attach", plugin=f"janus.plugin.{self._plugin}")
            self._path.append(attached["data"]["id"])
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._exit.close()

    def request(self, request, jsep=None, **body):
        """The plugin's reply, with its `jsep` if it has one."""
        extra = {"jsep": jsep} if jsep else {}
        reply = self._ask("message", body={"request": request, **body}, **extra)
        assert "error" not in reply["plugindata"]["data"], reply
        return reply["plugindata"]["data"] | {"jsep": reply.get("jsep")}

    def _ask(self, verb, **fields):
        transaction = str(next(self._transactions))
        message = {"janus": verb, "transaction": transaction, **fields}
        reply = self._http("POST", self._path, json.dumps(message))
        while reply["janus"] == "ack" or reply.get("transaction") != transaction:
            reply = self._http("GET", self._path[:-1])  # the session's next event
        assert reply["janus"] != "error", reply
        return reply

    def _http(self, method, path, body=None):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=40)) as connection:
            connection.request(method, "/".join(["/janus", *map(str, path)]), body)
            return json.load(connection.getresponse())

    def _is_up(self):
        with suppress(ConnectionError):
            return self._http("GET", ["info"])
