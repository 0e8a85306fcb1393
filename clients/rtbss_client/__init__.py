"""Subscribe to an rtbss daemon, control it, and send to it."""

from rtbss_client.access import Keys, NoDaemonError
from rtbss_client.audio.formats import WEBRTC_10MS, WEBRTC_20MS, Format
from rtbss_client.audio.loudness import Leveller
from rtbss_client.audio.mixer import Mixer
from rtbss_client.calls.tracks import Frame, Tracks
from rtbss_client.control import Control
from rtbss_client.items import Block, Event, Item, State, Utterance
from rtbss_client.protocol import Health, RefusedError, Talker
from rtbss_client.recorder import Recorder
from rtbss_client.sender import Sender
from rtbss_client.subscriber import AsyncSubscriber, Subscriber

__all__ = [
    "WEBRTC_10MS",
    "WEBRTC_20MS",
    "AsyncSubscriber",
    "Block",
    "Control",
    "Event",
    "Format",
    "Frame",
    "Health",
    "Item",
    "Keys",
    "Leveller",
    "Mixer",
    "NoDaemonError",
    "Recorder",
    "RefusedError",
    "Sender",
    "State",
    "Subscriber",
    "Talker",
    "Tracks",
    "Utterance",
]
