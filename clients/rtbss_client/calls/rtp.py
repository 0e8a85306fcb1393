"""Tracks as Opus over RTP or SRTP (RFC 3550, 3711 and 7587), each to a port of its own."""

import base64
import ipaddress
import math
import secrets
import socket
import struct
import time
from collections.abc import Mapping
from typing import Self

import av
import numpy as np
import pylibsrtp
from numpy.typing import NDArray

from rtbss_client.audio.playout import RATE
from rtbss_client.calls.tracks import Frame
from rtbss_client.items import FULL_SCALE
from rtbss_client.receive.feed import log

SUITE = "AES_CM_128_HMAC_SHA1_80"
LEVEL_ID = 1  # of the audio-level extension
SILENT = 127  # -dBov
REPORT_EVERY = 5 * RATE  # samples
NTP_EPOCH = 2_208_988_800  # s before Unix time's
EXPEDITED = 46 << 2  # the DSCP for voice, as a TOS byte
SENDER_REPORT, DESCRIPTION, BYE = 200, 202, 203
OPUS = {
    "application": "voip",
    "frame_duration": "20",
    "vbr": "off",  # the sizes of encrypted packets would give words away (RFC 6562)
    "fec": "1",
    "packet_loss": "5",  # per cent, which the FEC allows for
    "compression_level": "5",  # of 10, at a little over half the cost
}


class RtpSender:
    """Sends each track in `ports` to that port of `host`, and its RTCP to the next.

    `key` is SRTP's master key and salt. Without one, `host` has to be this machine.
    """

    def __init__(
        self,
        host: str,
        ports: Mapping[str, int],
        *,
        key: bytes | None,
        bitrate: int = 32_000,
        payload_type: int = 111,
    ) -> None:
        taken = {port + step for port in ports.values() for step in (0, 1)}
        if len(taken) < 2 * len(ports) or not all(0 < port < 65536 for port in taken):
            raise ValueError(
                "each track needs a port of its own and the next one, from 1 to 65535; "
                "choose other ports"
            )
        try:
            family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_DGRAM)[0]
        except socket.gaierror, UnicodeError:
            raise OSError(f"cannot find the host {host!r}; check its name") from None
        self._address = ipaddress.ip_address(address[0])
        if key is None and not self._address.is_loopback:
            raise ValueError(
                f"{host} is beyond loopback, where plain RTP could be overheard; use SRTP"
            )
        self._key, self._ports, self._payload_type = key, dict(ports), payload_type
        cname = secrets.token_urlsafe(12).encode()  # the same for all: they share a clock
        self._streams = {name: _Stream(cname, key, bitrate, payload_type) for name in ports}
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        if family == socket.AF_INET:
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, EXPEDITED)
        else:
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, EXPEDITED)
        self._zero: float | None = None  # the monotonic time of sample 0
        self._report_at = 0  # sample
        self._warned: set[int | None] = set()

    def sdp(self) -> str:
        """What a receiver needs to know, the key included."""
        version, kind = self._address.version, self._payload_type
        origin = "127.0.0.1" if version == 4 else "::1"
        lines = ["v=0", f"o=- {int(time.time())} 1 IN IP{version} {origin}", "s=rtbss"]
        lines += [f"c=IN IP{version} {self._address}", "t=0 0"]
        for name, port in self._ports.items():
            lines += [
                f"m=audio {port} RTP/{'SAVP' if self._key else 'AVP'} {kind}",
                f"i={name}",
                f"a=mid:{name}",
                f"a=rtpmap:{kind} opus/48000/2",
                f"a=fmtp:{kind} sprop-stereo=0; useinbandfec=1",
                f"a=extmap:{LEVEL_ID} urn:ietf:params:rtp-hdrext:ssrc-audio-level",
                "a=ptime:20",
                "a=recvonly",
            ]
            if self._key:
                lines.append(f"a=crypto:1 {SUITE} inline:{base64.b64encode(self._key).decode()}")
        return "\r\n".join([*lines, ""])

    def send(self, frame: Frame) -> None:
        if self._zero is None:
            self._zero = time.monotonic() - frame.sample / RATE
        if frame.sample >= self._report_at:
            self._report_at = frame.sample + REPORT_EVERY
            self._report(bye=False)
        for name, stream in self._streams.items():
            self._put(stream.packet(frame, name), self._ports[name])

    def close(self) -> None:
        self._report(bye=True)
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _report(self, *, bye: bool) -> None:
        if self._zero is not None:
            now, sample = time.time(), round((time.monotonic() - self._zero) * RATE)
            for name, stream in self._streams.items():
                self._put(stream.report(now, sample, bye), self._ports[name] + 1)

    def _put(self, packet: bytes, port: int) -> None:
        try:
            self._socket.sendto(packet, (str(self._address), port))
        except OSError as error:  # a network that is down may come back
            if error.errno not in self._warned:
                self._warned.add(error.errno)
                log.warning("cannot send to %s: %s; still trying", self._address, error.strerror)


class _Stream:
    """One track's encoder and counters. Its SSRC is random, so no two share a keystream."""

    def __init__(self, cname: bytes, key: bytes | None, bitrate: int, payload_type: int) -> None:
        self._cname, self._payload_type = cname, payload_type
        self._ssrc, self._origin = secrets.randbits(32), secrets.randbits(32)
        # Low, as an SRTP receiver can join only until the sequence number first wraps.
        self._first = secrets.randbelow(256)
        self._packets = self._octets = 0
        policy = pylibsrtp.Policy(key, pylibsrtp.Policy.SSRC_ANY_OUTBOUND)
        self._srtp = pylibsrtp.Session(policy) if key else None
        self._opus = av.AudioCodecContext.create("libopus", "w")
        self._opus.sample_rate, self._opus.layout, self._opus.format = RATE, "mono", "s16"
        self._opus.bit_rate, self._opus.options = bitrate, dict(OPUS)

    def packet(self, frame: Frame, track: str) -> bytes:
        """It names no contributing source: Janus 1.1 cannot pass such a packet on."""
        [opus] = self._opus.encode(frame.to_av(track))
        level = audio_level(frame.audio[track])
        packet = struct.pack(
            "!BBHIIHHBBxx",
            0x90,  # version 2, with an extension
            0x80 * (not self._packets) | self._payload_type,
            (self._first + self._packets) % 2**16,
            (self._origin + frame.sample) % 2**32,
            self._ssrc,
            0xBEDE,  # extensions with one-byte headers (RFC 8285), one word of them
            1,
            LEVEL_ID << 4,
            0x80 * (level < SILENT) | level,  # a voice is zeros while its talker is silent
        ) + bytes(opus)
        self._packets, self._octets = self._packets + 1, self._octets + opus.size
        return self._srtp.protect(packet) if self._srtp else packet

    def report(self, now: float, sample: int, bye: bool) -> bytes:
        """RTCP, by which a receiver lines the tracks up, and learns of their end."""
        counts = (count % 2**32 for count in (self._origin + sample, self._packets, self._octets))
        clock = round((now + NTP_EPOCH) * 2**32) % 2**64
        packet = self._rtcp(SENDER_REPORT, 0, struct.pack("!QIII", clock, *counts))
        packet += self._rtcp(DESCRIPTION, 1, bytes([1, len(self._cname), *self._cname, 0]))
        packet += self._rtcp(BYE, 1, b"") * bye
        return self._srtp.protect_rtcp(packet) if self._srtp else packet

    def _rtcp(self, kind: int, count: int, body: bytes) -> bytes:
        words = math.ceil(len(body) / 4)
        return struct.pack(f"!BBHI{4 * words}s", 0x80 | count, kind, 1 + words, self._ssrc, body)


def audio_level(pcm: NDArray[np.int16]) -> int:
    """In dB below overload, as RFC 6464 has it."""
    power = float(np.mean((pcm / FULL_SCALE) ** 2))
    return min(round(-10 * math.log10(power)), SILENT) if power else SILENT
