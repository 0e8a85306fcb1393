"""A room on a fixed set of tracks, and on a steady clock."""

import asyncio
import subprocess
import sys
import threading
import time
from itertools import islice

import numpy as np
import pytest

from rtbss_client import Block, Mixer, NoDaemonError, State, Subscriber, Tracks
from scripted import HOP, RATE, hum, hummers
from service.live import until


def mixed(room, script, slots=2):
    """For each block, the ids on main and in the slots; and the tracks' audio."""
    mixer, ids, audio = Mixer(slots, level=False), [], []
    room.perform(script)
    for item in Subscriber(max_lag=60):
        if isinstance(item, State):
            mixer.follow(item)
        elif isinstance(item, Block):
            audio.append(mixer.mix(item))
            on = mixer.talkers
            ids.append([on[name].id if name in on else 0 for name in mixer.names[1:]])
    return ids, dict(zip(mixer.names, np.hstack(audio), strict=True))


def test_the_main_talker_keeps_the_floor_until_they_stop(room):
    def script():
        for talkers in {1: True}, {1: True, 2: True}, {1: False, 2: True}:
            room.play(30, talkers)

    ids, audio = mixed(room, script)
    assert [hummers(part, RATE) for part in np.split(audio["main"], 3)] == [{1}, {1}, {2}]
    assert [main for main, *_ in ids] == [1] * 60 + [2] * 30
    assert hummers(audio["clean"][30 * HOP : 60 * HOP], RATE) == {1, 2}


def test_a_much_louder_talker_takes_the_floor_without_a_click(room):
    room.sounds = {1: hum(1, 16, HOP) / 4}  # each hop starts on a crest
    ids, audio = mixed(room, lambda: (room.play(20, {1: True}), room.play(20, {1: True, 2: True})))
    assert (ids[19][0], ids[30][0]) == (1, 2) and abs(np.diff(audio["main"], 2)).max() < 0.01


@pytest.mark.parametrize("seated", [False, True])
def test_a_slot_follows_a_merged_talker(room, seated):
    def script():
        room.play(5, {4: True, 1: seated})
        room.play(5, {4: True, 1: False, 3: True})
        room.merged = {1: [3]}
        room.play(5, {1: True})

    ids, audio = mixed(room, script, 3)
    slot = ids[9][1:].index(3)
    assert slot > 0 and ids[-1] == [1, *(int(other == slot) for other in range(3))]
    assert hummers(audio[f"slot{slot + 1}"][-5 * HOP :], RATE) == {1}


@pytest.mark.parametrize(("same_people", "slots"), [(True, [2, 1]), (False, [1, 0])])
def test_slots_keep_their_people_when_a_restarted_room_does(room, same_people, slots):
    def script():
        room.play(5, {1: False, 2: True})
        room.play(5, {1: True, 2: True})
        room.restart(same_people=same_people)
        room.talkers, room.health = {}, {"status": "starting"}
        room.state()
        room.health = {"status": "live"}
        room.play(5, {1: True, 2: False})

    ids, _ = mixed(room, script)
    assert ids[9][1:] == [2, 1] and ids[-1] == [1, *slots]


def test_after_a_restart_the_longest_silent_still_gives_way(room):
    def script():
        room.sample = 10_000 * HOP
        room.play(5, {1: True, 2: True})
        room.restart(same_people=True)
        room.play(70, {1: True, 2: False, 3: True})

    assert mixed(room, script)[0][-1][1:] == [1, 3]


def test_frames_keep_to_the_clock_while_the_daemon_is_away_and_end_with_the_room(room):
    room.names = {2: "Door"}
    room.go_live({2: True})
    times, frames = [], []
    for frame in Tracks(slots=1):
        times.append(time.monotonic())
        frames.append(frame)
        if step := {40: room.pause, 80: room.go_live, 120: room.end}.get(len(frames)):
            step()
    early = np.array([frame.sample / 48_000 for frame in frames]) - times
    assert np.median(early[:40]) == pytest.approx(np.median(early[-40:]), abs=0.015)
    assert np.median(np.diff(times)) == pytest.approx(0.02, abs=0.003)
    sound = np.array([frame.audio["slot1"] for frame in frames]) / 32768
    assert sound.shape[1] == 960 and not sound[65:80].any()
    assert hummers(sound[:40].ravel(), 48_000) == hummers(sound[80:].ravel(), 48_000) == {2}
    assert frames[100].talkers["slot1"].name == "Door"


def test_a_program_that_was_held_up_goes_on_from_the_present(room):
    room.go_live({1: True})
    threads, frames = threading.active_count(), iter(Tracks())
    before = list(islice(frames, 5))[-1]
    time.sleep(0.6)
    assert next(frames).sample - before.sample >= 0.55 * 48_000
    frames.close()
    until(lambda: threading.active_count() == threads)


def test_without_a_daemon_there_is_an_error_and_no_frame():
    async def first():
        return await anext(aiter(Tracks(timeout=0.2)))

    with pytest.raises(NoDaemonError):
        asyncio.run(first())


def test_the_client_loads_nothing_heavy():
    heavy = "{'av', 'numba', 'pylibsrtp', 'scipy', 'sounddevice'}"
    code = f"import sys, rtbss_client; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
