"""A room on a device, a file or a pipe. These make their reader wait, so it has a thread."""

from contextlib import ExitStack, closing

from rtbss_daemon.rooms.room import LOCK, Room
from rtbss_daemon.sources.audiofile import open_audio
from rtbss_daemon.sources.device import Device
from rtbss_daemon.sources.paced_file import PacedFile


class LocalRoom(Room):
    def start(self) -> None:
        super().start()
        self._in_thread(self._play)

    def _play(self) -> None:
        with ExitStack() as stack:
            source = self._open(stack)
            self._load(rate := source.rate)
            for block in stack.enter_context(closing(source.blocks())):
                if not isinstance(block, str):
                    rate = block.rate
                if rate != self._rate:
                    self._load(rate)
                with LOCK:
                    if self._stopped:
                        return
                    if isinstance(source, Device) and source.pinned != self._kept.get("device"):
                        self._keep(device=source.pinned)
                    if isinstance(block, str):
                        self._wait(block)
                    else:
                        self._take(block)
        with LOCK:
            frames = self._session.finish()
            self._emit("publish", self._state("live"), frames)
            self._emit("finished", None, False)

    def _open(self, stack: ExitStack) -> Device | PacedFile:
        config = self._config
        if config.device:
            return Device(
                config.device,
                config.array.channels_needed,
                config.settings,
                config.buffer,
                self._kept.get("device"),
            )
        audio = stack.enter_context(open_audio(config.input, config.raw))
        audio.check_for(config.array)
        return PacedFile(audio, config.settings, config.buffer)
