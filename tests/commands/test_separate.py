import json
import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import soundfile
from pyannote.database.util import load_rttm
from scipy.signal import resample_poly

from rtbss_client.recording import Recording
from rtbss_daemon.commands.common import interrupts
from scenes import RATE, TRIANGLE, Source, degrees_apart, si_sdr, simulate, voice

SEATS = (40, 170)
RAW = ("-", "--raw", "f32le:16000:3")


@pytest.fixture(scope="module")
def scene():
    return simulate([Source(0, SEATS[0]), Source(1, SEATS[1], spans=[(2, 5)])], 6.123)


@pytest.fixture(scope="module")
def mix(scene, tmp_path_factory):
    return scene.write(tmp_path_factory.mktemp("scene"))[0]


@pytest.fixture(scope="module", params=[(), ("--live",)], ids=["whole", "live"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def separate(invoke, mode, tmp_path_factory):
    def run(*arguments, array="triangle"):
        out = tmp_path_factory.mktemp("out")
        result = invoke("separate", *mode, *arguments, "--array", array, "--out", out)
        assert result.exit_code == 0, result.output
        return out

    return run


@pytest.fixture(scope="module")
def result(separate, mix):
    return separate(mix)


def sounds(folder):
    return {path.stem: soundfile.read(path)[0] for path in sorted(folder.glob("*.wav"))}


def states(folder):
    return [json.loads(line) for line in (folder / "states.jsonl").read_text().splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*") if path.suffix != ".rttm"}


def test_the_voices_are_separated_and_add_up_to_the_first_mic(scene, separate, mix):
    found = sounds(separate(mix, "--keep-reverb"))
    assert list(found) == ["rest", "talker-1", "talker-2"]
    assert np.allclose(sum(found.values()), scene.mix[:, 0], atol=1e-5)
    assert scene.gains([found["talker-1"], found["talker-2"]]).min() > 6


def test_states_come_every_64_ms_to_the_end(scene, result):
    times = [state["time"] for state in states(result)]
    assert 0 < np.diff([0, *times]).min() <= np.diff([0, *times]).max() <= 0.1
    assert np.diff([0, *times[:-1]]) == pytest.approx(0.064)
    assert times[-1] == pytest.approx(len(scene.mix) / RATE, abs=0.02)
    last = states(result)[-1]
    assert last["count"] == 2
    assert degrees_apart(np.array([each["azimuth"] for each in last["talkers"]]), SEATS).max() < 10


def test_pyannote_opens_the_turns(result):
    turns = load_rttm(result / "talkers.rttm")["mix"]
    second = turns.label_timeline("talker-2").extent()
    assert (second.start, second.end) == pytest.approx((2, 5), abs=0.7)


def test_a_file_for_each_mic_gives_the_same(scene, separate, result, tmp_path):
    for mic in range(3):
        soundfile.write(tmp_path / f"mic {mic}.wav", scene.mix[:, mic], RATE, "FLOAT")
    assert contents(separate(*sorted(tmp_path.iterdir()))) == contents(result)


def test_a_channel_map_gives_the_same(scene, separate, result, tmp_path):
    soundfile.write(tmp_path / "wide.wav", scene.mix[:, [0, 2, 0, 1]] * [0, 1, 1, 1], RATE, "FLOAT")
    mics = "mics = [[0.0231, 0], [-0.0115, 0.02], [-0.0115, -0.02]]"
    (tmp_path / "array.toml").write_text(f"{mics}\nchannels = [2, 3, 1]")
    out = separate(tmp_path / "wide.wav", array=tmp_path / "array.toml")
    assert contents(out) == contents(result)


@pytest.mark.parametrize("raw", [True, False], ids=["raw", "wav"])
def test_standard_input_gives_the_same(cli, mode, scene, mix, result, tmp_path, raw):
    source, content = (RAW, scene.mix.tobytes()) if raw else (["-"], mix.read_bytes())
    cli(
        "separate",
        *mode,
        *source,
        "--array",
        "triangle",
        "--out",
        tmp_path,
        input=content,
        text=False,
    )
    assert contents(tmp_path) == contents(result)


def test_only_live_is_causal(mode, scene, separate, result, tmp_path):
    soundfile.write(tmp_path / "start.wav", scene.mix[: 3 * RATE], RATE, "FLOAT")
    start, whole = sounds(separate(tmp_path / "start.wav")), sounds(result)
    known = 3 * RATE - 512
    same = [np.array_equal(start[name][:known], whole[name][:known]) for name in whole]
    assert same == [bool(mode)] * 3


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_output_has_the_rate_and_length_of_the_input_and_is_aligned(
    scene, separate, tmp_path, rate
):
    mix = resample_poly(scene.mix, rate, RATE)
    soundfile.write(tmp_path / "fast.flac", mix, rate, "PCM_24")
    out = separate(tmp_path / "fast.flac")
    assert soundfile.info(out / "rest.wav").samplerate == rate
    assert len(sounds(out)) == 3
    assert si_sdr(sum(sounds(out).values()), mix[:, 0]) > 25


@pytest.mark.parametrize("samples", [1, 511, 1025])
def test_a_very_short_file(scene, separate, tmp_path, samples):
    soundfile.write(tmp_path / "short.wav", scene.mix[:samples], RATE, "FLOAT")
    total = sum(sounds(separate(tmp_path / "short.wav")).values())
    assert len(total) == samples
    assert np.allclose(total, scene.mix[:samples, 0], atol=1e-5)


def test_samples_that_are_not_numbers_reach_no_file(scene, separate, tmp_path):
    mix = scene.mix.copy()
    mix[[9000, 20_000, 40_000], [0, 1, 0]] = np.nan, np.inf, -np.inf
    soundfile.write(tmp_path / "broken.wav", mix, RATE, "FLOAT")
    found = sounds(separate(tmp_path / "broken.wav", "--keep-reverb"))
    assert np.isfinite(sum(found.values())).all()
    assert scene.gains(found.values()).min() > 6


def test_seats_ignored_directions_and_a_fixed_count(separate, mix):
    talkers = states(separate(mix, "--seat", "Door, left", 170, "--ignore", 40))[-1]["talkers"]
    assert [talker["name"] for talker in talkers] == ["Door, left"]
    assert states(separate(mix, "--talkers", 1))[-1]["count"] == 1


def test_a_playback_channel_keeps_the_loudspeaker_from_being_a_talker(separate, tmp_path):
    far = voice(2)[: 8 * RATE]
    mix = simulate([Source(0, 40, spans=[(5, 8)]), Source(far, 250, 0.6)], 8).mix
    soundfile.write(tmp_path / "call.wav", np.c_[mix, far], RATE, "FLOAT")
    (tmp_path / "array.toml").write_text(f"mics = {TRIANGLE.tolist()}\nplayback_channel = 3")
    result = separate(tmp_path / "call.wav", array=tmp_path / "array.toml")
    (talker,) = states(result)[-1]["talkers"]
    assert degrees_apart(talker["azimuth"], 40) < 10


def test_the_papers_rate(separate, mix):
    assert states(separate(mix, "--engine-rate", 8000))[-1]["count"] == 2


def test_a_dead_mic_is_reported(invoke, scene, tmp_path):
    soundfile.write(tmp_path / "dead.wav", scene.mix * [1, 0, 1], RATE)
    result = invoke("separate", tmp_path / "dead.wav", "--array", "triangle", "--out", tmp_path)
    assert "Mic 1 (channel 1) was left out while dead" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--array", "respeaker-usb"], "has 3 channel(s), and the array needs 6"),
        (["--talkers", "99"], "talkers is 99; use a value from 1 to"),
        (["--hop", "4000"], "hop is 4000"),
        (["--ignore", "nan"], "azimuth is nan"),
        (["--raw", "s16le:16000:3"], "has a header"),
    ],
)
def test_a_refusal_touches_nothing_even_with_overwrite(refusal, mix, tmp_path, options, message):
    (tmp_path / "rest.wav").write_text("earlier")
    common = ("--array", "triangle", "--out", tmp_path, "--overwrite")
    assert message in refusal("separate", mix, *common, *options)
    assert contents(tmp_path) == {"rest.wav": b"earlier"}


def test_an_earlier_result_is_replaced_whole_and_only_when_asked(
    invoke, refusal, mode, mix, result, tmp_path
):
    (tmp_path / "talker-7.wav").write_text("earlier")
    (tmp_path / "notes.txt").write_text("mine")
    arguments = ("separate", *mode, mix, "--array", "triangle", "--out", tmp_path)
    assert "--overwrite" in refusal(*arguments)
    assert contents(tmp_path) == {"talker-7.wav": b"earlier", "notes.txt": b"mine"}
    invoke(*arguments, "--overwrite")
    assert contents(tmp_path) == contents(result) | {"notes.txt": b"mine"}


def test_the_input_is_never_overwritten(refusal, mix, tmp_path):
    (tmp_path / "rest.wav").write_bytes(mix.read_bytes())
    options = ("--array", "triangle", "--out", tmp_path, "--overwrite")
    assert "would replace the input" in refusal("separate", tmp_path / "rest.wav", *options)
    assert contents(tmp_path) == {"rest.wav": mix.read_bytes()}


def test_the_input_is_never_overwritten_by_way_of_standard_input(cli, mix, tmp_path):
    (tmp_path / "rest.wav").write_bytes(mix.read_bytes())
    with (tmp_path / "rest.wav").open() as file:
        done = cli(
            "separate", "-", "--array", "triangle", "--out", tmp_path, "--overwrite", stdin=file
        )
    assert "would replace the input" in done.stderr
    assert contents(tmp_path) == {"rest.wav": mix.read_bytes()}


@pytest.mark.parametrize("share", [0.001, 0.7])
def test_a_damaged_file_does_not_cost_the_earlier_result(
    invoke, mode, scene, result, tmp_path, share
):
    out, damaged = shutil.copytree(result, tmp_path / "out"), tmp_path / "damaged.flac"
    soundfile.write(damaged, scene.mix, RATE)
    os.truncate(damaged, round(share * damaged.stat().st_size))
    done = invoke("separate", *mode, damaged, "--array", "triangle", "--out", out, "--overwrite")
    assert done.exit_code == 1
    unfinished = list(out.glob("unfinished-*"))
    assert len(unfinished) == (share > 0.5)
    for folder in unfinished:
        assert str(folder) in done.stderr and len(sounds(folder)["rest"]) > 3 * RATE
        shutil.rmtree(folder)
    assert contents(out) == contents(result)


def test_only_its_owner_can_read_the_result(cli, mix, tmp_path):
    cli("separate", mix, "--array", "triangle", "--out", tmp_path / "out", umask=0)
    modes = [path.stat().st_mode & 0o777 for path in sorted(tmp_path.rglob("*"))]
    assert modes == [0o700, *[0o600] * 6]


@pytest.mark.parametrize("command", ["separate {} --array triangle", "record", "demo"])
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_a_folder_in_use_is_refused(cli, scene, mix, tmp_path, command, options):
    with Recording(tmp_path, RATE) as running:
        running.write({}, scene.mix[:, 0])
        done = cli(*command.format(mix).split(), "--out", tmp_path, *options)
    assert done.returncode == 1 and "being written by another rtbss" in done.stderr
    assert np.array_equal(sounds(tmp_path)["rest"], scene.mix[:, 0])


LIVE = pytest.mark.parametrize("mode", [("--live",)], ids=["live"], indirect=True)


def assert_holds_the_start(folder, result):
    whole = sounds(result)
    for name, sound in sounds(folder).items():
        assert len(sound) >= RATE
        assert np.array_equal(sound, whole[name][: len(sound)])
    assert states(folder) == states(result)[: len(states(folder))] != []
    assert load_rttm(folder / "talkers.rttm")


@LIVE
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_an_interrupted_run_leaves_files_that_open(spawn, scene, result, tmp_path, stop):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = spawn("separate", "--live", *RAW, "--array", "triangle", "--out", tmp_path, **pipes)
    process.stdin.write(scene.mix.tobytes())
    while not (tmp_path / "talker-2.wav").exists() or states(tmp_path)[-1]["time"] < 3:
        time.sleep(0.05)
    process.send_signal(stop)
    assert process.wait(60) != 0
    assert b"Traceback" not in process.stderr.read()
    assert_holds_the_start(tmp_path, result)


@pytest.mark.parametrize("stop", interrupts.STOPS, ids=lambda stop: stop.name)
def test_a_pipe_that_is_stopped_gives_the_result_of_what_came(spawn, scene, tmp_path, stop):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = spawn("separate", *RAW, "--array", "triangle", "--out", tmp_path, **pipes)
    process.stdin.write(scene.mix.tobytes())  # which ends when all but a pipe's worth is read
    process.send_signal(stop)
    assert process.wait(60) != 0
    assert b"Traceback" not in process.stderr.read()
    found = sounds(tmp_path)
    assert len(found) == 3 and len(found["rest"]) > 4 * RATE
    assert np.allclose(sum(found.values()), scene.mix[: len(found["rest"]), 0], atol=1e-5)


@LIVE
def test_a_full_disk_leaves_files_that_open(cli, mix, result, tmp_path):
    done = cli(
        "separate", "--live", mix, "--array", "triangle", "--out", tmp_path, preexec_fn=shrink
    )
    assert done.returncode == 1
    assert done.stderr.endswith("make room, or use another disk\n")
    assert_holds_the_start(tmp_path, result)


def shrink():
    resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))


def test_a_disk_that_fills_between_the_passes_is_named(cli, mix, tmp_path):
    done = cli("separate", mix, "--array", "triangle", "--out", tmp_path, preexec_fn=shrink)
    assert done.returncode == 1
    assert done.stderr.endswith("make room, or use another disk\n")


@LIVE
def test_lookahead_leaves_the_files_and_the_turns_aligned(scene, separate, mix, result):
    ahead = separate(mix, "--lookahead", 1)
    assert np.allclose(sum(sounds(ahead).values()), scene.mix[:, 0], atol=1e-5)
    assert states(ahead)[-1]["time"] == pytest.approx(len(scene.mix) / RATE, abs=0.02)
    first, second = (
        load_rttm(each / "talkers.rttm")["mix"].label_timeline("talker-2").extent()
        for each in (ahead, result)
    )
    assert tuple(first) == pytest.approx(tuple(second), abs=0.1)


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
def test_without_an_array_file_one_is_found_and_saved(cli, invoke, mode, tmp_path, piped):
    turns = [Source(0, 40, spans=[(0, 5), (10, 14)]), Source(1, 170, spans=[(5, 10), (13, 18)])]
    heard = simulate(turns, 18, rt60=0.4).mix
    soundfile.write(mix := tmp_path / "mix.wav", np.c_[0 * heard[:, 0], heard], RATE, "FLOAT")
    found, again = tmp_path / "found", tmp_path / "again"
    source = {"input": mix.read_bytes()} if piped else {}
    done = cli("separate", *mode, "-" if piped else mix, "--out", found, text=False, **source)
    assert done.returncode == 0 and b"relative" in done.stderr
    assert list(sounds(found)) == ["rest", "talker-1", "talker-2"]
    assert np.allclose(sum(sounds(found).values()), heard[:, 0], atol=1e-5)
    invoke("separate", *mode, mix, "--array", found / "array.toml", "--out", again)
    assert np.array_equal(sounds(again)["talker-2"], sounds(found)["talker-2"])


def test_what_needs_an_array_file_is_refused_without_one(invoke, refusal, scene, mix, tmp_path):
    out = tmp_path / "out"
    soundfile.write(tmp_path / "mono.wav", scene.mix[:, 0], RATE)
    assert "mono" in refusal("separate", tmp_path / "mono.wav", "--out", out)
    assert "give --array" in invoke("separate", mix, "--ignore", 40, "--out", out).stderr
    assert not out.exists()
    (tmp_path / "array.toml").write_text("mine")
    assert "give it as --array" in refusal("separate", mix, "--out", tmp_path)
