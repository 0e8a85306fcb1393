"""`rtbss rtp` and the WebRTC example, by what FFmpeg, Janus and aiortc decode of them."""

import asyncio
import base64
import json
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile as sf
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.rtp import HeaderExtensionsMap, RtcpPacket, RtpPacket
from aiortc.sdp import SessionDescription

from janus import Janus
from rtbss_client import Frame
from rtbss_client.calls.private import srtp_key
from rtbss_client.calls.rtp import RtpSender
from scripted import hum, hummers
from service.live import until

EXAMPLE = Path(__file__).parents[2] / "clients/examples/webrtc.py"
TALKERS = {1: False, 2: True, 3: True}
HEARD = [{2, 3}, {2}, {2}, {3}, set()]  # on clean, main and three slots
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
needs_janus = pytest.mark.skipif(not shutil.which("janus"), reason="needs Janus")


@pytest.fixture(autouse=True)
def _in_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ports():
    """Ten neighbouring UDP sockets on loopback, from an even port on."""
    for first in range(20_000, 30_000, 10):
        with ExitStack() as stack:
            sockets = [
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(10)
            ]
            try:
                for step, each in enumerate(sockets):
                    each.bind(("127.0.0.1", first + step))
                    each.settimeout(30)
            except OSError:
                continue
            yield sockets
            return


def to(sockets):
    return "--to", "{}:{}".format(*sockets[0].getsockname())


async def listen(offer, answer):
    """As a WebRTC peer: who hums on each track, once it has settled."""
    peer, sounds = RTCPeerConnection(RTCConfiguration(iceServers=[])), []
    await peer.setRemoteDescription(RTCSessionDescription(offer["sdp"], "offer"))
    await peer.setLocalDescription()
    answer({"type": "answer", "sdp": peer.localDescription.sdp})
    try:
        async with asyncio.timeout(60):
            for receiver in peer.getReceivers():
                frames = [await receiver.track.recv() for _ in range(75)][25:]
                sounds.append(np.hstack([frame.to_ndarray()[0, ::2] for frame in frames]))
    finally:
        await peer.close()
    return [hummers(sound / 32768, 48_000) for sound in sounds]


def test_ffmpeg_decodes_every_track_from_the_sdp_file_and_ends_with_the_room(spawn, room, ports):
    address = to(ports)
    for each in ports:
        each.close()
    sender = spawn("rtp", *address, "--slots", 3, "--wait", "--json", **PIPES)
    until(Path("rtbss.sdp").exists)
    assert Path("rtbss.sdp").stat().st_mode & 0o777 == 0o600
    command = "ffmpeg -v warning -protocol_whitelist file,udp,rtp -localaddr 127.0.0.1 -i rtbss.sdp"
    command += "".join(f" -map 0:{n} -ac 1 -flush_packets 1 {n}.wav" for n in range(5))
    with subprocess.Popen(command.split(), stdin=subprocess.DEVNULL) as ffmpeg:
        try:
            room.names = {3: "Door"}
            room.go_live(TALKERS)
            until(lambda: Path("4.wav").exists() and Path("4.wav").stat().st_size > 200_000)
            room.end()
            who, notes = sender.communicate(timeout=30)
            assert json.loads(who.splitlines()[-1])["slot2"] == {"id": 3, "name": "Door"}
            assert "slot2: talker 3, Door" in notes
            assert sender.returncode == ffmpeg.wait(8) == 0  # without a BYE it would wait 10 s
        finally:
            ffmpeg.kill()
    assert [hummers(sf.read(f"{n}.wav")[0][48_000:96_000], 48_000) for n in range(5)] == HEARD


def test_packets_are_steady_and_carry_the_audio_level(spawn, room, ports):
    room.go_live(TALKERS)
    sender = spawn("rtp", *to(ports), "--slots", 3, "--plain", "--no-level", "--payload-type", 96)
    received = [[port.recv(1500) for _ in range(50)] for port in ports[::2]]
    sender.terminate()
    assert sender.wait(20) == 0
    extensions = HeaderExtensionsMap()
    [level] = SessionDescription.parse(Path("rtbss.sdp").read_text()).media[0].extmap
    extensions.configure(SimpleNamespace(headerExtensions=[level]))
    tracks = [[RtpPacket.parse(data, extensions) for data in track] for track in received]
    assert [track[-1].extensions.audio_level[0] for track in tracks] == [True] * 4 + [False]
    levels = [min(packet.extensions.audio_level[1] for packet in track) for track in tracks]
    assert levels == [14, 17, 17, 17, 127]
    assert len({track[0].ssrc for track in tracks}) == 5
    for track, control in zip(tracks, ports[1::2], strict=True):
        assert {(p.payload_type, len(p.payload)) for p in track} == {(96, 80)}
        assert {b.sequence_number - a.sequence_number for a, b in pairwise(track)} == {1}
        assert np.median([b.timestamp - a.timestamp for a, b in pairwise(track)]) == 960
        report, _ = RtcpPacket.parse(control.recv(1500))
        assert report.ssrc == track[0].ssrc
        assert report.sender_info.rtp_timestamp == pytest.approx(track[0].timestamp, abs=24_000)
        until(lambda: RtcpPacket.parse(control.recv(1500))[2:])  # noqa: B023


@needs_janus
def test_janus_passes_srtp_on_to_a_webrtc_peer_also_from_a_second_run(spawn, room, ports):
    address, first = to(ports), ports[0].getsockname()[1]
    for each in ports:
        each.close()
    room.go_live(TALKERS)
    stream = {"type": "audio", "pt": 111, "codec": "opus", "iface": "127.0.0.1"}
    media = [stream | {"mid": f"a{n}", "port": first + 2 * n} for n in range(5)]
    command = "rtp", *address, "--slots", 3, "--srtp-key", "call.key"
    with Janus("streaming") as janus:
        earlier = spawn(*command)
        until(Path("rtbss.sdp").exists)
        key = Path("call.key").read_text().strip()
        janus.request("create", type="rtp", id=1, media=media, srtpsuite=80, srtpcrypto=key)
        until(lambda: janus.request("info", id=1)["info"]["media"][4].get("age_ms", 99) < 30)
        earlier.kill()
        spawn(*command)
        offer = janus.request("watch", id=1)["jsep"]
        assert asyncio.run(listen(offer, lambda jsep: janus.request("start", jsep))) == HEARD
    assert Path("call.key").stat().st_mode & 0o777 == 0o600


@needs_janus
def test_a_janus_audio_bridge_mixes_one_track_in(spawn, room, ports):
    def heard():
        packets = (av.Packet(RtpPacket.parse(ports[2].recv(1500)).payload) for _ in range(25))
        frames = [frame.to_ndarray()[0] for packet in packets for frame in opus.decode(packet)]
        return hummers(np.hstack(frames), 48_000)

    room.go_live(TALKERS)
    opus = av.CodecContext.create("opus", "r")
    host, mix = ports[2].getsockname()
    with Janus("audiobridge") as janus:
        janus.request("create", room=1, allow_rtp_participants=True)
        janus.request("rtp_forward", room=1, host=host, port=mix)
        joined = janus.request("join", room=1, rtp={"payload_type": 111})
        spawn("rtp", "--plain", "--track", f"slot2:{joined['rtp']['port']}")
        until(lambda: heard() == {3}, 30)


def test_the_webrtc_example_carries_every_track(room):
    room.go_live(TALKERS)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, EXAMPLE], **pipes) as bridge:
        try:
            offer = json.loads(bridge.stdout.readline())
            heard = listen(
                offer, lambda jsep: print(json.dumps(jsep), file=bridge.stdin, flush=True)
            )
            assert asyncio.run(heard) == [*HEARD, set()]
            assert bridge.wait(40) == 0
        finally:
            bridge.kill()


def test_what_is_sent_by_default_does_not_hold_the_sound(ports):
    pcm = np.int16(hum(1, 0, 960, 48_000) * 32768)
    host, port = ports[0].getsockname()
    for key in None, None, srtp_key():
        with RtpSender(host, {"main": port}, key=key) as sender:
            sender.send(Frame(sample=0, audio={"main": pcm}, talkers={}))
    plain, again, secret = (RtpPacket.parse(ports[0].recv(1500)).payload for _ in range(3))
    assert plain == again and plain[:8] not in secret


def test_plain_rtp_stays_on_loopback():
    """Making a sender sends nothing."""
    with pytest.raises(ValueError, match="use SRTP"):
        RtpSender("0.0.0.0", {"main": 5004}, key=None)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--to", "localhost"], "HOST:PORT"),
        (["--to", "127.0.0.1:65530"], "choose other ports"),
        (["--track", "slot5"], "add --slots"),
        (["--track", "main:6000", "--track", "clean:6001"], "a port of its own"),
        (["--sdp", "notes"], "is no SDP file"),
        (["--srtp-key", "notes"], "is no SRTP key"),
        (["--srtp-key", "shared.key"], "chmod 600"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_lost(cli, options, said):
    Path("notes").write_text("mine")
    Path("shared.key").write_bytes(base64.b64encode(bytes(30)))
    Path("shared.key").chmod(0o644)
    done = cli("rtp", *options)
    assert done.returncode in (1, 2) and said in done.stderr and "Traceback" not in done.stderr
    assert Path("notes").read_text() == "mine" and not Path("rtbss.sdp").exists()
