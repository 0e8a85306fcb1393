import numpy as np
import pytest
import soundfile

from geometry.talks import SEATS, SHAPES, spacing_error, talk
from rtbss import Separator
from rtbss_daemon.config.arrays import load_array
from scenes import RATE, degrees_apart
from soundcard import SoundCard


@pytest.fixture
def arguments(tmp_path):
    def write(sound):
        soundfile.write(tmp_path / "talk.wav", sound, RATE, "FLOAT")
        return "calibrate", "--input", tmp_path / "talk.wav", "--out", tmp_path / "array.toml"

    return write


@pytest.fixture
def calibrate(invoke, arguments, tmp_path):
    def run(sound, *options):
        done = invoke(*arguments(sound), *options)
        assert done.exit_code == 0, done.output
        return load_array(tmp_path / "array.toml"), done.stdout

    return run


def heard(array, sound):
    talkers = Separator(array.mics).process(array.split(sound)[0]).talkers
    return np.array([talker.azimuth for talker in talkers])


def test_check_passes_the_file_that_it_writes(calibrate, invoke, tmp_path):
    mics = talk("square")
    array, report = calibrate(np.c_[np.roll(mics.mean(axis=1), 900), mics, 0 * mics[:, 0]])
    assert array.channels == (1, 2, 3, 4) and spacing_error(array, SHAPES["square"]) < 0.12
    assert "channel 5 is silent" in report and "Directions are relative" in report
    checked = invoke("check", "--input", tmp_path / "talk.wav", "--array", tmp_path / "array.toml")
    assert checked.exit_code == 0


@pytest.mark.parametrize("order", [[1, 2, 0], [1, 0, 2]])
@pytest.mark.parametrize("given", [(), ("--array", "triangle")])
def test_two_azimuths_fix_every_direction(calibrate, order, given):
    sound = talk()[:, order]
    array, _ = calibrate(sound, "--azimuth", SEATS[0], "--azimuth", SEATS[-1], *given)
    assert degrees_apart(heard(array, sound), np.array(SEATS)).max() < 8


def test_one_azimuth_fixes_its_own_and_says_that_the_others_may_be_mirrored(calibrate):
    array, report = calibrate(sound := talk()[:, [1, 0, 2]], "--azimuth", SEATS[0])
    assert degrees_apart(heard(array, sound), 2 * SEATS[0] - np.array(SEATS)).max() < 8
    assert "may be mirrored" in report


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_line_reports_the_side_that_was_talked_from(calibrate, order):
    sound = talk("pair", seats := (50, 90, 130))[:, order]
    array, _ = calibrate(sound, "--azimuth", 250, "--azimuth", 330)
    assert degrees_apart(heard(array, sound), np.array(seats) + 200).max() < 10


def test_a_given_array_is_refined_in_place_only_when_told(calibrate, refusal, arguments, tmp_path):
    path = tmp_path / "array.toml"
    path.write_text(drawing := f"mics = {(0.6 * SHAPES['triangle']).tolist()}")
    assert "give --overwrite" in refusal(*arguments(talk()), "--array", path)
    assert path.read_text() == drawing
    array, report = calibrate(talk(), "--array", path, "--overwrite")
    assert array.mics.positions == pytest.approx(SHAPES["triangle"], abs=0.003)
    assert "and was 24 mm" in report


@pytest.mark.parametrize(
    ("channels", "options", "words"),
    [
        ([0], (), "is mono"),
        ([0, 1, 2], ("--azimuth", 20, "--azimuth", 200), "a quarter of a turn"),
        ([0, 1, 2], ("--azimuth", 20, "--azimuth", 160), "the azimuths are 140 apart"),
        ([0, 1, 2], ("--azimuth", 0) * 3, "over two azimuths"),
        ([0, 1, 2], ("--azimuth", "nan"), "--azimuth is nan"),
        ([0, 1, 2], ("--array", "respeaker-4"), "the array needs 4"),
        ([0, 1, 1], ("--array", "triangle"), "channel 2 is no working mic"),
        ([0, 1, 2], ("--out", "none/array.toml"), "there is no folder none"),
    ],
)
def test_a_refusal_writes_nothing(refusal, arguments, tmp_path, channels, options, words):
    assert words in refusal(*arguments(talk()[:, channels]), *options)
    assert not (tmp_path / "array.toml").exists()


def test_it_never_replaces_its_input(refusal, arguments, tmp_path):
    options = "--out", tmp_path / "talk.wav", "--overwrite"
    assert "would replace the input" in refusal(*arguments(talk()), *options)


@pytest.mark.parametrize("hidden", [False, True], ids=["sound server", "ALSA plugin"])
def test_a_device(cli, tmp_path, hidden):
    with SoundCard(channels=4, hidden=hidden) as card:
        card.play(np.tile(np.c_[0 * talk()[:, 0], talk()], (5, 1)))
        options = ["--device", "mic", "--seconds", 6] + ["--channels", 4] * hidden
        done = cli("calibrate", *options, env=card.env, cwd=tmp_path)
    assert done.returncode == 0 and "Talk now" in done.stderr, done.stderr
    array = load_array(tmp_path / "array.toml")
    assert array.channels == (1, 2, 3) and spacing_error(array, SHAPES["triangle"]) < 0.3
