"""Sound that contradicts its array file, in `separate`, `check` and a live room."""

import subprocess
from functools import cache

import numpy as np
import pytest
import soundfile

from geometry.talks import xy
from rtbss_client import Sender
from rtbss_daemon.check.watch import LiveWatch
from rtbss_daemon.config.arrays import load_array
from scenes import RATE, Source, simulate
from service.live import Tap, noise, paced


@cache
def talk(array, size=1.0):
    turns = [Source(n, 20 + 100 * n, spans=[(2.5 * n, 2.5 * n + 3)]) for n in range(3)]
    return simulate(turns, 8.5, mics=size * load_array(array).mics.positions).mix


def usb():
    """A ReSpeaker's processed channel, which is late, its mics, and silent playback."""
    mics = talk("respeaker-usb")
    return np.c_[np.roll(mics.mean(axis=1), 900), mics, np.zeros(len(mics))]


def hat(along):
    return np.roll(np.c_[talk("respeaker-6"), noise(8.5, 2) / 1000], along, axis=1)


@pytest.fixture
def separate(invoke, tmp_path):
    def run(sound, array):
        soundfile.write(tmp_path / "in.wav", sound, RATE, "FLOAT")
        return invoke("separate", tmp_path / "in.wav", "--array", array, "--out", tmp_path / "out")

    return run


@pytest.mark.parametrize(
    ("sound", "array", "words"),
    [
        (lambda: talk("respeaker-4")[:, [1, 0, 2, 3]], "respeaker-4", "Channels are swapped"),
        (
            usb,
            "respeaker-4",
            "on channels [1, 2, 3, 4], and the array file says [0, 1, 2, 3]. Use respeaker-usb",
        ),
        (
            lambda: hat(2),
            "respeaker-6",
            "start it again. For this sound, write channels = [2, 3, 4, 5, 6, 7]",
        ),
        (lambda: hat(-2), "respeaker-6", "write channels = [6, 7, 0, 1, 2, 3]"),
        (lambda: talk("triangle", 4), "triangle", "The spacing is wrong"),
        (
            xy,
            "respeaker-2",
            "XY recorder. rtbss tells directions by the delay between mics, so it cannot",
        ),
    ],
    ids=["swapped", "processed", "two along", "two back", "size", "XY"],
)
def test_separate_stops_with_the_diagnosis_that_check_gives(
    separate, invoke, tmp_path, sound, array, words
):
    done = separate(sound(), array)
    assert done.exit_code == 1 and words in done.stderr
    assert not list((tmp_path / "out").iterdir())
    checked = invoke("check", "--array", array, "--input", tmp_path / "in.wav")
    report = " ".join(checked.stdout.split())
    assert checked.exit_code == 1 and words in report and "heard fits" not in report


@pytest.mark.parametrize("array", ["triangle", "respeaker-4", "respeaker-2", "notsofar"])
@pytest.mark.parametrize("size", [0.8, 1.25])
def test_an_array_that_is_a_fifth_off_its_drawing_runs(separate, array, size):
    assert separate(talk(array, size), array).exit_code == 0


@pytest.mark.parametrize(
    ("sound", "array", "words"),
    [
        (
            usb,
            "respeaker-usb",
            "Of its 6 channels, [1, 2, 3, 4] are taken for the mics, and channel 5",
        ),
        (
            lambda: usb() * [1, 1, 0, 1, 1, 1],
            "respeaker-usb",
            "(channel 2) was left out while dead",
        ),
        (lambda: hat(0), "respeaker-6", "and channel 6 for the playback"),
        (lambda: hat(0)[:, :6], "respeaker-6", "Found 3 talker(s)"),
    ],
    ids=["usb", "dead mic", "hat", "hat's mics alone"],
)
def test_the_channels_in_use_are_named_and_run(separate, sound, array, words):
    done = separate(sound(), array)
    assert done.exit_code == 0 and words in done.output


def test_a_live_room_says_so_in_its_health_and_log_until_it_is_mended(spawn):
    daemon = spawn("serve", "--array", "respeaker-4", "--remote", stderr=subprocess.PIPE, text=True)
    right = talk("respeaker-4")
    with Tap() as tap, Sender() as sender:
        tap.wait(status="waiting")
        for sound, wrong in (right[:, [1, 0, 2, 3]], True), (right, False):
            for _, block in paced(np.tile(sound, (20, 1)), 1024, speed=4):
                sender.send_mics(block, RATE)
                if ("swapped" in tap.states()[-1].health.array) == wrong:
                    break
            else:
                pytest.fail(f"the array's health stayed {tap.states()[-1].health.array!r}")
    daemon.terminate()
    assert "main: Channels are swapped" in daemon.stderr.read()


def test_live_rooms_take_turns(monkeypatch):
    monkeypatch.setattr(LiveWatch, "_next_turn", 0.0)
    watches, sound = [LiveWatch(load_array("triangle"), RATE) for _ in range(9)], talk("triangle")
    for block in np.array_split(sound, 100):
        for watch in watches:
            watch.hear(block.tobytes(), 3)
    LiveWatch._thread.submit(int).result()
    assert [watch.fits for watch in watches] == [1] + [0] * 8
