"""Carry a source's blocks to a room on a daemon."""

import logging
import time
from collections.abc import Iterable

from rtbss.layout import Array
from rtbss_client.access import NoDaemonError
from rtbss_client.protocol import RefusedError
from rtbss_client.sender import Sender
from rtbss_daemon.sources.buffer import RawBlock

GRACE = 1.0  # s for the first connection, and without trouble before all is called well

log = logging.getLogger(__name__)


def relay(
    blocks: Iterable[RawBlock | str], sender: Sender, array: Array, *, keep_trying: bool
) -> None:
    """Trouble is logged once. Unless `keep_trying`, a refusal raises."""
    said, last_trouble = "", time.monotonic()
    channels, offered = None if array.playback_optional else array.channels_needed, 0
    for block in blocks:
        now = time.monotonic()
        trouble = block if isinstance(block, str) else None
        if isinstance(block, RawBlock):
            if offered != (offered := block.channels) and (choice := array.choice_among(offered)):
                log.info("%s", choice)
            captured = time.time() - now + block.captured
            audio = block.audio[:, :channels]
            try:
                if not sender.send_mics(audio, block.rate, sample=block.sample, captured=captured):
                    trouble = str(NoDaemonError(sender.endpoint, "send"))
            except RefusedError as error:
                if not keep_trying:
                    raise
                trouble = str(error)
        if trouble and (said or now - last_trouble > GRACE):
            last_trouble = now
            if trouble != said:
                log.warning("%s", said := trouble)
        elif not trouble and now - last_trouble > GRACE and said != "sending":
            said = "sending"
            log.info("sending to the room %r at %s", sender.room, sender.endpoint)
