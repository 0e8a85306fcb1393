"""Where one voice can go: to a loudspeaker, or into a stream."""

import fcntl
import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, BinaryIO

from rtbss_client.audio import wav
from rtbss_client.audio.playout import RATE, Playout
from rtbss_client.items import Block, pcm16


def play(blocks: Iterable[Block], device: str | None = None) -> None:
    """Play the blocks' voices, summed, on a PortAudio device."""
    try:
        import sounddevice
    except OSError:
        raise OSError("playing needs PortAudio; install libportaudio2, or use --wav") from None
    playout = Playout(1)

    def fill(out: Any, count: int, *_: object) -> None:
        out[:] = playout.pull(count)

    with ExitStack() as stack:
        stream = None
        for block in blocks:
            try:
                stream = stream or stack.enter_context(
                    sounddevice.OutputStream(
                        RATE, RATE // 100, device, channels=1, dtype="float32", callback=fill
                    )
                )
            except (sounddevice.PortAudioError, ValueError) as error:
                cause = error.args[0].partition(":\n")[0]
                raise OSError(
                    f"cannot play on {device or 'the default device'} ({cause}); give --device "
                    "a name from `python -m sounddevice`, or use --wav"
                ) from None
            if not stream.active:
                raise OSError("the loudspeaker went away; plug it in and start again")
            playout.push(block.clean[None], block.rate)
        sounddevice.sleep(300)  # ms, for what is still in hand


def stream(blocks: Iterable[Block], out: BinaryIO, *, header: bool) -> None:
    """Write the blocks' voices, summed, as 16-bit PCM, which a `header` makes WAV.

    A file keeps gaps as silence, and gets its true length at the end. A pipe gets neither: its
    reader may be playing, and would stay late by every gap.
    """
    is_file = out.seekable() and not fcntl.fcntl(out, fcntl.F_GETFL) & os.O_APPEND
    start = out.tell() if is_file else 0
    rate = 0
    try:
        for block in blocks:
            if not rate:
                rate = block.rate
                if header:
                    out.write(wav.header(rate, None, wav.PCM16))
            if block.rate != rate:
                raise ValueError(f"the room came back at {block.rate} Hz; fix one with --rate")
            if is_file:
                out.seek(block.lost * wav.PCM16.itemsize, os.SEEK_CUR)
            out.write(pcm16(block.clean).astype(wav.PCM16).tobytes())
            out.flush()
    finally:
        if is_file and rate and header:
            samples = (out.tell() - start - wav.HEADER_BYTES) // wav.PCM16.itemsize
            os.pwrite(out.fileno(), wav.header(rate, max(samples, 0), wav.PCM16), start)
