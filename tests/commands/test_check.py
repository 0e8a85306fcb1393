import re
from functools import cache
from subprocess import PIPE

import numpy as np
import pytest
import soundfile

from rtbss import MicArray
from rtbss.layout import BUILT_IN
from rtbss_daemon.check.geometry import judge
from rtbss_daemon.config.arrays import load_array
from scenes import RATE, Source, circle, degrees_apart, simulate
from soundcard import SoundCard

AZIMUTH = 20
SQUARE = load_array("respeaker-4").mics.positions
NOISE = np.random.default_rng(0).standard_normal((4 * RATE, 4)).astype(np.float32)


@cache
def hear(name="respeaker-4", azimuth=AZIMUTH, **place):
    mics = load_array(name).mics.positions
    return simulate([Source(1, azimuth, **place)], 4, mics=mics).mix


@pytest.fixture
def check(invoke, tmp_path):
    def run(sound, *options, array="respeaker-4"):
        soundfile.write(tmp_path / "sound.wav", sound, RATE, "FLOAT")
        result = invoke("check", "--array", array, "--input", tmp_path / "sound.wav", *options)
        problems = [line for line in result.stdout.splitlines() if line.startswith("problem")]
        assert result.exit_code == bool(problems)
        return " ".join(result.stdout.split()), len(problems)

    return run


def test_a_good_array(check):
    report, problems = check(hear() * [1, 0.5, 1, 1] + 0.1, "--azimuth", AZIMUTH)
    assert not problems
    levels = re.findall(r"Mic \d \(channel \d\): (-\d+) dB", report)
    assert list(map(int, levels)) == pytest.approx([-30.5, -36.5, -30.5, -30.5], abs=1)
    assert degrees_apart(int(re.search(r"1 talker\(s\), at (\d+)", report)[1]), AZIMUTH) < 10
    assert "fits the array file" in report


@pytest.mark.parametrize(
    ("channel", "fault", "message"),
    [
        (0, lambda mix: 0, "silent. It is dead"),
        (2, lambda mix: mix[:, 1], "It is a copy"),
        (3, lambda mix: 0.05 * NOISE[:, 0], "It gives noise"),
        (1, lambda mix: 0.15 * mix[:, 1], "dB below the loudest"),
    ],
    ids=["dead", "duplicated", "noise", "quiet"],
)
def test_a_faulty_mic_is_named_and_the_others_still_fit(check, channel, fault, message):
    sound = hear().copy()
    sound[:, channel] = fault(sound)
    report, problems = check(sound)
    assert problems == 1
    assert re.search(rf"problem Mic {channel} \(channel {channel}\)[^(]*{message}", report)
    assert "heard fits the array file" in report


@pytest.mark.parametrize(
    ("sound", "message"),
    [
        (lambda: np.clip(15 * hear(), -1, 1), "It clips"),
        (lambda: 0 * NOISE, "Every mic is silent"),
        (lambda: 0.001 * NOISE, "Heard no talker"),
        (
            lambda: np.c_[hear()[:, :2], hear(azimuth=200)[::-1, 2:]],
            "each of its channels is a raw mic",
        ),
        (lambda: np.where(NOISE > 4, np.nan, hear()), "samples are not numbers"),
    ],
    ids=["clipping", "silence", "nobody", "unrelated", "nan"],
)
def test_sound_that_is_not_right(check, sound, message):
    report, problems = check(sound())
    assert problems
    assert message in report


def test_the_suggested_channels_mend_a_swap(check, tmp_path):
    sound = np.c_[NOISE[:, 0], hear()[:, [1, 0, 2, 3]]]
    array = tmp_path / "array.toml"
    array.write_text(f"mics = {SQUARE.tolist()}\nchannels = [1, 2, 3, 4]")
    assert "Channels are swapped" in check(sound, array=array)[0]
    assert "channels = [2, 1, 3, 4]" in check(sound, "--azimuth", AZIMUTH, array=array)[0]
    array.write_text(f"mics = {SQUARE.tolist()}\nchannels = [2, 1, 3, 4]")
    assert check(sound, "--azimuth", AZIMUTH, array=array)[1] == 0


@pytest.mark.parametrize("error", [0.1, 0.5, 2.54, 10])
def test_wrong_spacing_is_found_with_the_real_width(check, tmp_path, error):
    (tmp_path / "array.toml").write_text(f"mics = {(error * SQUARE).tolist()}")
    report, _ = check(hear(), array=tmp_path / "array.toml")
    assert 55 < int(re.search(r"spacing is wrong.*about (\d+) mm", report)[1]) < 110


def test_too_short_a_file(refusal, tmp_path):
    soundfile.write(tmp_path / "short.wav", NOISE[:9], RATE)
    assert "too short" in refusal("check", "--array", "triangle", "--input", tmp_path / "short.wav")


def test_a_turned_array(check):
    assert "did not come from 65 degrees" in check(hear(), "--azimuth", 65)[0]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_array_fits_and_a_swap_in_it_is_found(name):
    array, sound = load_array(name).mics, hear(name, 65)
    assert judge(sound, RATE, array, 65)[:4] == (None, False, None, False)
    order = (2, 1, 0, *range(3, len(array))) if len(array) > 2 else (1, 0)
    assert judge(sound[:, order], RATE, array, 65).order == order


def test_a_swap_in_a_triangle_is_a_mirror_image():
    assert judge(hear("triangle")[:, [1, 0, 2]], RATE, load_array("triangle").mics).order is None


def test_a_swap_that_cannot_show_is_owned_up_to():
    assert judge(hear(azimuth=45)[:, [0, 2, 1, 3]], RATE, MicArray(SQUARE)).ambiguous
    assert not judge(hear(), RATE, MicArray(SQUARE)).ambiguous


def test_a_talker_above_the_array_is_no_wrong_spacing():
    assert judge(hear(distance=0.3, height=0.8), RATE, MicArray(SQUARE)).scale is None


def test_another_shape():
    assert judge(hear(), RATE, MicArray([[0, 0], *circle(3, 0.04)[:, :2]])).wrong_shape


def test_a_device(spawn):
    with SoundCard(channels=4) as card:
        card.play(np.tile(hear() * [1, 1, 1, 0], (15, 1)))
        options = ("--device", "mic", "--seconds", 3, "--azimuth", AZIMUTH)
        process = spawn("check", "--array", "respeaker-4", *options, env=card.env, stdout=PIPE)
        report = process.communicate()[0].decode()
    assert "3.0 s of 4 channels at 16000 Hz" in report
    assert re.findall("problem (.*?:)", report) == ["Mic 3 (channel 3):"]
    assert "heard fits the array file" in report


def test_a_missing_device_is_not_waited_for(cli):
    with SoundCard() as card:
        done = cli("check", "--array", "triangle", "--device", "nothing", env=card.env)
    assert done.returncode == 1
    assert re.fullmatch("Error: there is no input device 'nothing'; .*\n", done.stderr)
