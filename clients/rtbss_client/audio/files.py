"""Sound files that grow, and open at every moment. Only their owner can read them."""

import os
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
lazy import av

from rtbss_client.audio import wav
from rtbss_client.items import Floats

# Ctrl-C is raised in the main thread alone, so here it cannot come between encoder and muxer.
ENCODING = ThreadPoolExecutor(1)


class WavFile:
    """32-bit float, with holes for silence."""

    def __init__(self, path: Path, rate: int) -> None:
        wav.create(path, rate)
        self._path, self._rate = path, rate

    def write(self, length: int, start: int, pcm: bytes | bytearray) -> None:
        """Put float samples at `start`, with silence before them and on to `length`."""
        if pcm:
            wav.write(self._path, self._rate, length, start, pcm)

    def close(self, length: int) -> None:
        wav.write(self._path, self._rate, length)


class _Encoded(ABC):
    """Muxed in memory, and added to the file in whole frames or pages. The first makes the file."""

    def __init__(self, path: Path, rate: int, kind: str, **options: str) -> None:
        self._path, self._rate = path, rate
        self._muxed = bytearray()
        sink: Any = SimpleNamespace(write=self._muxed.extend)
        self._container = av.open(sink, "w", kind, options={"flush_packets": "1", **options})
        name, own_rate, format, settings = self._codec()
        self._stream = cast("av.AudioStream", self._container.add_stream(name, own_rate))
        codec = self._stream.codec_context
        codec.layout, codec.format, codec.options = "mono", format, {**settings}
        self._container.start_encoding()
        self._frames = av.AudioResampler(codec.format, "mono", codec.rate, codec.frame_size)
        self._taken = 0  # samples

    def write(self, length: int, start: int, pcm: bytes | bytearray) -> None:
        """As for a `WavFile`. What has been taken already is passed over."""
        ENCODING.submit(self._write, length, start, bytes(pcm)).result()

    def close(self, length: int) -> None:
        ENCODING.submit(self._close, length).result()

    def _write(self, length: int, start: int, pcm: bytes) -> None:
        samples = np.frombuffer(pcm, wav.FLOAT)
        while self._taken < length:
            piece: Floats = np.zeros(min(length - self._taken, 10 * self._rate), np.float32)
            first = self._taken - start
            sound = samples[max(first, 0) : max(first + len(piece), 0)]
            piece[max(-first, 0) :][: len(sound)] = sound
            frame = av.AudioFrame.from_ndarray(piece[None], "flt", "mono")
            frame.sample_rate, frame.pts = self._rate, self._taken
            frame.time_base = Fraction(1, self._rate)
            for each in self._frames.resample(frame):
                self._encode(each)
            self._taken += len(piece)
            self._save()

    def _close(self, length: int) -> None:
        with self._container:
            self._write(length, 0, b"")
            for frame in (*self._frames.resample(None), None):
                self._encode(frame)
        self._save()

    @abstractmethod
    def _codec(self) -> tuple[str, int, str, dict[str, str]]:
        """FFmpeg's name for it, and its rate, sample format and options."""

    @abstractmethod
    def _encode(self, frame: av.AudioFrame | None) -> None:
        """Mux a frame, or with None what the encoder still holds."""

    def _save(self) -> None:
        self._path.touch(0o600)
        size = self._path.stat().st_size
        try:
            with self._path.open("ab") as file:
                file.write(self._muxed)
        except OSError:
            os.truncate(self._path, size)
            if not size:
                self._path.unlink()
            raise
        self._muxed.clear()


class FlacFile(_Encoded):
    """24-bit. What is past full scale is clipped."""

    LENGTH_AT = 18  # bytes; the low 36 bits of the eight from there count the samples

    def __init__(self, path: Path, rate: int) -> None:
        self._length = 0  # samples that are muxed
        super().__init__(path, rate, "flac", metadata_header_padding="0")

    def _codec(self) -> tuple[str, int, str, dict[str, str]]:
        return "flac", self._rate, "s32", {"bits_per_raw_sample": "24"}

    def _encode(self, frame: av.AudioFrame | None) -> None:
        self._container.mux(self._stream.encode(frame))
        self._length += frame.samples if frame else 0

    def _save(self) -> None:
        """The muxer leaves the length unknown, which libsndfile cannot read."""
        super()._save()
        if self._length:
            with self._path.open("r+b") as file:
                fields = int.from_bytes(os.pread(file.fileno(), 8, self.LENGTH_AT)) >> 36 << 36
                os.pwrite(file.fileno(), (fields | self._length).to_bytes(8), self.LENGTH_AT)


class OpusFile(_Encoded):
    """In Ogg. A long silence repeats one packet, so a latecomer's file soon catches up."""

    RATES = 8000, 12_000, 16_000, 24_000, 48_000  # Hz; any other is raised to the next of these
    SETTLED = 10  # silent frames, after which the encoder has nothing more to say

    def __init__(self, path: Path, rate: int) -> None:
        self._silent = 0  # frames in a row
        self._last = b""  # packet
        self._next: int | None = None  # the next packet's time, in samples
        super().__init__(path, rate, "opus", page_duration="250000")

    def _codec(self) -> tuple[str, int, str, dict[str, str]]:
        rate = min((rate for rate in self.RATES if rate >= self._rate), default=self.RATES[-1])
        return (
            "libopus",
            rate,
            "flt",
            {"b": "32k", "frame_duration": "60", "compression_level": "5"},
        )

    def _encode(self, frame: av.AudioFrame | None) -> None:
        size = self._stream.codec_context.frame_size
        is_silent = frame and frame.samples == size and not frame.to_ndarray().any()
        self._silent = self._silent + 1 if is_silent else 0
        if self._silent > self.SETTLED:
            packets: list[av.Packet[Any]] = [av.Packet(self._last)]
            packets[0].stream, packets[0].duration = self._stream, size
            packets[0].time_base = Fraction(1, self._stream.codec_context.rate)
        else:
            packets = self._stream.encode(frame)
        for packet in packets:
            packet.pts = packet.dts = packet.pts if self._next is None else self._next
            self._last, self._next = bytes(packet), (packet.pts or 0) + (packet.duration or 0)
            self._container.mux(packet)


SoundFile = WavFile | FlacFile | OpusFile
FORMATS: dict[str, type[SoundFile]] = {"wav": WavFile, "flac": FlacFile, "opus": OpusFile}
