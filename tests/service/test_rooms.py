"""Many rooms, remote arrays, control and metrics."""

import json
import os
import signal
import threading
import time
import urllib.request
from contextlib import closing

import numpy as np
import psutil
import pytest
import soundfile
import zmq
from prometheus_client.parser import text_string_to_metric_families

import rtbss
from rtbss_client.access import connect, default_endpoint
from rtbss_client.control import Control
from rtbss_client.protocol import LARGEST_MESSAGE, RefusedError, accept, pack
from rtbss_client.sender import Sender
from rtbss_daemon.config.service import Config, RoomConfig
from rtbss_daemon.endpoints.publisher import Publisher
from rtbss_daemon.endpoints.sockets import Sockets
from rtbss_daemon.service.supervisor import HUNG_TICKS, Supervisor
from scenes import Source, simulate, voice
from service.live import HOP, RATE, free_port, in_this_process, noise, paced, until

REMOTE = '{array = "triangle", remote = true, buffer = 10}'


def feed(sender, audio):
    sender.wait()
    for _, block in paced(audio, 4 * HOP, speed=4):
        sender.send_mics(block, RATE)


def test_rooms_share_an_endpoint_and_fail_alone(serve_config, tap, hiss, pair, tmp_path):
    port = free_port()
    daemon = serve_config(f"""
        workers = 2
        endpoints.metrics = "127.0.0.1:{port}"
        rooms."Süd" = {{array = "triangle", input = "{hiss}", settings.engine_rate = 8000}}
        rooms."a b" = {{array = "triangle", remote = true, buffer = 10, settings = {{ignore = [200], seats = [{{name = "Window", azimuth = 40}}]}}}}
        rooms.broken = {{array = "triangle", input = "later.wav"}}
    """)  # noqa: E501
    tap.wait("broken", status="failed", where=lambda state: "later.wav" in state.health.detail)
    tap.wait("a b", status="waiting")
    with Sender("a b") as sender:
        feed(sender, pair.mix)
    before, _ = tap.wait("a b", where=lambda state: state.time == 4)
    assert [talker.name for talker in before.talkers] == ["Window"]
    assert (tap.hops(room="Süd")[0].rate, tap.states("Süd")[-1].count) == (8000, 0)

    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/metrics"
    ) as page:
        metrics = {
            (sample.name, *sorted(sample.labels.values())): sample.value
            for family in text_string_to_metric_families(page.read().decode())
            for sample in family.samples
        }
    assert metrics["rtbss_talkers", "a b"] == metrics["rtbss_status", "Süd", "live"] == 1
    assert metrics["rtbss_mic_ok", "2", "a b"] == 1
    assert metrics["rtbss_hop_seconds_count", "a b"] == before.health.hops > 240
    assert metrics["rtbss_hop_seconds_sum", "a b"] > metrics["rtbss_dropped_seconds_total", "a b"]
    assert metrics["rtbss_restarts_total", "broken"] > 0

    soundfile.write(tmp_path / "new.wav", noise(0.2), RATE)
    (tmp_path / "new.wav").rename(tmp_path / "later.wav")
    workers = psutil.Process(daemon.pid).children()
    (remote_worker,) = [w for w in workers if str(hiss) not in str(w.open_files())]
    remote_worker.kill()
    after, _ = tap.wait("a b", status="waiting", where=lambda state: state.health.restarts == 1)
    assert after.session != before.session
    assert (after.roster, [each.name for each in after.talkers]) == (before.roster, ["Window"])
    tap.ended("broken")
    assert len({state.session for state in tap.states("Süd")}) == 1
    assert not tap.gaps()

    workers = psutil.Process(daemon.pid).children()
    workers[0].send_signal(signal.SIGSTOP)
    daemon.terminate()
    assert daemon.wait(2) == 0
    assert not any(worker.is_running() for worker in workers)


def test_a_room_whose_code_raises_restarts_alone(kernels, monkeypatch, tap, hiss):
    hops = rtbss.Separator.hops
    monkeypatch.setattr(
        rtbss.Separator,
        "hops",
        lambda self, *block: 1 / 0 if self.settings.talkers else hops(self, *block),
    )
    monkeypatch.setattr(rtbss.Separator, "name", lambda *_: 1 / 0)
    remote, faulty = {"remote": True}, {"settings": {"talkers": 1}}
    with in_this_process(
        sound=remote, asked=remote, sent=remote | faulty, played={"input": [hiss]} | faulty
    ):
        for room in ("sound", "asked", "sent"):
            tap.wait(room, status="waiting")
        with Sender("sound") as sound, Sender("sent") as sent:
            feed(sound, noise(0.2))
            feed(sent, noise(0.1))
            with pytest.raises(RefusedError, match="failed"):
                Control().name("asked", 1, "Door")
            for room in ("asked", "sent", "played"):
                until(lambda room=room: tap.states(room)[-1].health.restarts)
                details = {state.health.detail for state in tap.states(room)}
                assert "ZeroDivisionError: division by zero" in details
            feed(sound, noise(0.2))
        state, _ = tap.wait("sound", where=lambda state: state.time == 0.4)
    assert (state.session, state.health.restarts) == (tap.states("sound")[0].session, 0)


def test_a_room_that_loads_holds_up_no_other(kernels, monkeypatch, tap):
    make, loaded = rtbss.Separator.__init__, threading.Event()

    def slowly(self, array, rate, **options):
        if rate != RATE:
            loaded.wait(60)
        make(self, array, rate, **options)

    monkeypatch.setattr(rtbss.Separator, "__init__", slowly)
    with in_this_process(quick={"remote": True}, slow={"remote": True, "buffer": 0.1}):
        for room in ("quick", "slow"):
            tap.wait(room, status="waiting")
        with Sender("quick") as quick, Sender("slow") as slow:
            slow.wait()
            slow.send_mics(noise(0.05, rate=48_000), 48_000)
            feed(quick, noise(0.2))
            tap.wait("quick", where=lambda state: state.time == 0.2, timeout=30)
            assert not tap.hops(room="slow")
            loaded.set()
            until(lambda: tap.hops(room="slow"))
            slow.send_mics(noise(0.05, rate=48_000), 48_000)
        state, _ = tap.wait("slow", where=lambda state: state.time == 0.1)
    assert state.health.dropped == state.health.lost == 0


def test_a_worker_that_falls_behind_drops_the_oldest(serve_config, tap, tmp_path):
    room = '{array = "triangle", remote = true, buffer = 0.1, save_mics = "mics"}'
    daemon = serve_config(f"rooms.main = {room}")
    tap.wait(status="waiting")
    (worker,) = psutil.Process(daemon.pid).children()
    audio = noise(1.024)
    with Sender() as sender:
        feed(sender, audio[: 4 * HOP])
        until(tap.hops)
        worker.suspend()
        feed(sender, audio[4 * HOP :])
        worker.resume()
    state, _ = tap.wait(where=lambda state: state.time == 1.024)
    assert state.health.dropped > 0.5
    assert state.health.lost == 0
    daemon.terminate()
    assert daemon.wait(2) == 0
    saved, _ = soundfile.read(*(tmp_path / "mics").iterdir(), dtype="float32")
    assert len(saved) == len(audio)
    assert np.array_equal(saved[-4 * HOP :], audio[-4 * HOP :])


def test_a_worker_that_hangs_is_replaced():
    with closing(Sockets(Config())) as sockets:
        publisher = Publisher(sockets, 1)
        rooms = Supervisor(publisher, 1, reply=None, refuse=None, finished=lambda *_: False)
        with closing(rooms):
            rooms.add("main", RoomConfig(array="triangle", remote=True))
            rooms.start_due()
            (hung,) = rooms.workers
            hung.process.send_signal(signal.SIGSTOP)
            for _ in range(HUNG_TICKS + 1):
                rooms.tick()
            assert hung.process.wait(5) == -signal.SIGKILL
            assert "hung" in publisher.state("main")["health"]["detail"]
            until(lambda: rooms.start_due() or rooms.workers)
            assert publisher.state("main")["health"]["restarts"] == 1


def test_a_remote_timeline_stays_true(cli, serve_config, tap, tmp_path):
    serve_config(f"workers = 1\nrooms.main = {REMOTE}")
    tap.wait(status="waiting")
    audio = noise(1.6)
    with Sender() as sender:
        sender.wait()
        for start, block in paced(audio):
            number = start // HOP
            if not 30 <= number < 40:
                sender.send_mics(block, RATE, sample=start)
            if number in (10, 50):  # once repeated, once late
                sender.send_mics(block, RATE, sample=start if number == 10 else 35 * HOP)
    state, _ = tap.wait(status="waiting", where=lambda state: state.time == 1.6)
    assert (state.health.lost, state.health.rejected) == (10 * HOP / RATE, 2)
    heard = sum(tap.sound().values())
    for span in (slice(0, 27 * HOP), slice(44 * HOP, 95 * HOP)):
        np.testing.assert_allclose(heard[span], audio[span, 0], atol=1e-5)

    soundfile.write(tmp_path / "more.wav", audio[: RATE // 2], RATE)
    assert cli("send", "--array", "triangle", "--input", tmp_path / "more.wav").returncode == 0
    assert tap.wait(status="waiting")[0].session == state.session
    first, last = tap.hops()[5], tap.hops()[-1]
    assert last.sample > 2.5 * RATE
    assert (last.sample - first.sample) / RATE == pytest.approx(
        last.captured - first.captured, abs=0.1
    )
    refused = cli("send", "--array", "triangle", "--input", tmp_path / "more.wav", "--room", "x")
    assert "there is no room 'x'" in refused.stderr
    assert refused.returncode == 1


@pytest.mark.parametrize("way", ["channel", "sent"])
def test_the_far_end_is_removed(serve_config, tap, way):
    far = np.float32(0.1 * voice(2)[: 6 * RATE] / voice(2).std())
    scene = simulate([Source(np.pad(far, (RATE // 20, 0)), 100, level_db=6)], seconds=6)
    channel = ", playback_channel = 3" * (way == "channel")
    serve_config(f"""
        workers = 0
        [rooms.main]
        array = {{mics = {scene.mics.tolist()}{channel}}}
        remote = true
        buffer = 10
        playback = {str(way == "sent").lower()}
    """)
    tap.wait(status="waiting")
    with Sender() as sender:
        sender.wait()
        began = time.time()
        for start, block in paced(np.c_[scene.mix, far], 320, speed=1 if way == "sent" else 4):
            place = {"sample": start, "captured": began + start / RATE}
            if way == "sent":
                sender.send_playback(block[:, 3], RATE, **place)
            sender.send_mics(block if way == "channel" else block[:, :3], RATE, **place)
    tap.wait(where=lambda state: state.time == 6)
    span = slice(4 * RATE, 5 * RATE + RATE // 2)
    assert sum(tap.sound().values())[span].std() < scene.mix[span, 0].std() / 3
    assert tap.states()[-1].count == 0


def test_control(cli, serve_config, tap, pair, hiss, tmp_path):
    (tmp_path / "hidden.toml").write_text("mics = [[0, 0], [0.04, 0]]")
    os.mkfifo(tmp_path / "blocks-whoever-opens-it")
    serve_config(f'workers = 1\nmax_rooms = 2\nallow.inputs = ["{hiss}"]')
    control = Control(timeout=30)
    assert control.rooms() == {}
    assert cli("rooms", "add", "main", "--array", "triangle", "--memory", 60).returncode == 0
    tap.wait(status="waiting")
    with Sender() as sender:
        feed(sender, pair.mix[:RATE])  # until the second joins, whom a count of 1 keeps out
        assert cli("rooms", "name", "main", 1, "[bold]Door").returncode == 0
        assert cli("rooms", "count", "main", 1).returncode == 0
        feed(sender, pair.mix[RATE : 3 * RATE])
        assert tap.wait(where=lambda state: state.time >= 3)[0].count == 1
        assert "1 [bold]Door" in cli("rooms", "list").stdout
        control.fix_count("main", None)
        control.name("main", 1, None)
        feed(sender, pair.mix[3 * RATE :])
        before, _ = tap.wait(where=lambda state: state.time >= 4)
        assert (before.count, before.talkers[0].name) == (2, None)

    for call, words in [
        (lambda: control.name("main", 99, "Door"), "99"),
        (lambda: control.fix_count("main", 99), "99"),
        (lambda: control.reset("other"), "no room 'other'"),
        (lambda: control.add("main", array="triangle"), "already"),
        (lambda: control.add("a/b", array="triangle"), "cannot name a room"),
        (lambda: control.add("x", array="hidden.toml"), "allow.arrays"),
        (lambda: control.add("x", array="blocks-whoever-opens-it"), "allow.arrays"),
        (lambda: control.add("x", array="triangle", device="no-such-device"), "allow.devices"),
        (lambda: control.add("x", array="triangle", input=[str(hiss), "b.wav"]), "allow.inputs"),
        (lambda: control.add("x", array="triangle", save_mics=str(tmp_path)), "save_mics"),
        (lambda: control.add("x", array="triangle", settings={"hopp": 1}), "did you mean 'hop'"),
    ]:
        with pytest.raises(RefusedError, match=words):
            call()
    control.add("file", array={"mics": [[0, 0], [0.04, 0]]}, input=str(hiss))
    with pytest.raises(RefusedError, match="at most 2"):
        control.add("x", array="triangle")
    tap.wait("file", status="live")

    assert cli("rooms", "reset", "main").returncode == 0
    after, _ = tap.wait(where=lambda state: state.session != before.session)
    assert (after.time, after.talkers) == (0, [])
    assert cli("rooms", "remove", "file").returncode == 0
    assert tap.ended("file").health.detail == "removed"
    assert list(json.loads(cli("rooms", "list", "--json").stdout)) == ["main"]
    assert not tap.gaps()


def test_bad_messages_are_dropped_and_counted(spawn, tap):
    spawn("serve", "--array", "triangle", "--remote")
    tap.wait(status="waiting")
    mics = {"session": "s", "rate": RATE, "sample": 0, "captured": time.time(), "channels": 3}
    messages = [
        ("send", [b"main/mics/", b"\xc1"], "msgpack"),
        ("send", [b"\xff"], "topic"),
        ("send", [b"main/mics/", pack(**mics, pcm=bytes(LARGEST_MESSAGE + 8))], "limit"),
        ("send", [b"main/mics/", pack(**mics, pcm=bytes(12 * RATE))], "shorter"),
        ("send", [b"main/mics/", pack(**mics | {"channels": 2}, pcm=bytes(8))], "2 channel"),
        ("send", [b"main/playback/", pack(**mics, pcm=bytes(8))], "playback = true"),
        ("control", [pack(request="explode")], "request"),
        ("control", [bytes(LARGEST_MESSAGE + 1)], "limit"),
    ]
    with zmq.Context() as context:
        for right, frames, words in messages:
            with connect(context.socket(zmq.DEALER), default_endpoint(right)) as socket:
                socket.send_multipart(frames)
                with pytest.raises(RefusedError, match=words):
                    accept(socket.recv())
        with connect(context.socket(zmq.XSUB), default_endpoint()) as socket:
            socket.send(b"not a subscription")
            tap.wait(where=lambda state: state.health.rejected == len(messages) + 1)
    with Sender() as sender:
        feed(sender, noise(0.3))
    until(tap.hops)


@pytest.mark.parametrize("command", ["rooms list", "send --array triangle --input {hiss}"])
def test_with_no_daemon_a_command_says_where_it_looked(cli, hiss, command):
    result = cli(*command.format(hiss=hiss).split())
    assert result.returncode == 1
    assert f"no daemon answers at {default_endpoint()}" in result.stderr
