"""Put a room on a WebRTC call: `pip install aiortc`, then `python webrtc.py [ROOM]`.

It prints an offer as one line of JSON, and reads the answer in the same form. Carry those two by
your own signalling. The peer gets a track for all talkers, the main talker, and each slot.
"""

import asyncio
import json
import sys

from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription

from rtbss_client import Tracks


class Voice(MediaStreamTrack):
    kind = "audio"

    def __init__(self):
        super().__init__()
        self.frames = asyncio.Queue(15)

    def put(self, frame):
        if self.frames.full():  # not connected yet
            self.frames.get_nowait()
        self.frames.put_nowait(frame)

    async def recv(self):
        return await self.frames.get()


async def main(room="main"):
    tracks = Tracks(room=room, slots=4)
    voices = {name: Voice() for name in tracks.names}
    call = RTCPeerConnection(RTCConfiguration(iceServers=[]))  # list your STUN or TURN servers
    for voice in voices.values():
        call.addTransceiver(voice, "sendonly")
    await call.setLocalDescription()
    print(json.dumps({"type": "offer", "sdp": call.localDescription.sdp}), flush=True)
    answer = json.loads(await asyncio.to_thread(input))
    await call.setRemoteDescription(RTCSessionDescription(answer["sdp"], "answer"))
    try:
        async for frame in tracks:
            if call.connectionState in ("closed", "failed"):
                break
            for name, voice in voices.items():
                voice.put(frame.to_av(name))
    finally:
        await call.close()


asyncio.run(main(*sys.argv[1:]))
