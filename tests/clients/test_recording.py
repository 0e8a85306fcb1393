import json
import resource
import signal
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from pyannote.database.util import load_rttm
from scipy.io import wavfile

from meter import loudness, speech
from rtbss_client.audio.files import FORMATS
from rtbss_client.recording import Recording
from service.live import until

RATE = 8000
ENDLESS = """
import itertools, sys, numpy as np
from rtbss_client.recording import Recording
note = "x" * int(sys.argv[2])
sound = np.float32(np.sin(np.arange(800) * np.pi / 8) / 2)
with Recording(sys.argv[1], 8000, format=sys.argv[3]) as recording:
    for tick in itertools.count():
        ids = range(1, min(2 + tick // 7, 5))
        recording.write(dict.fromkeys(ids, sound), sound)
        talkers = [{"id": id, "speaking": True, "azimuth": 0, "note": note} for id in ids]
        recording.write_state({"time": tick / 10, "talkers": talkers})
"""


def state(time, **speaking):
    talkers = [
        {"id": int(key[1:]), "speaking": value, "azimuth": 0} for key, value in speaking.items()
    ]
    return {"time": time, "count": len(talkers), "talkers": talkers}


def turns(folder, name="main"):
    annotation = load_rttm(folder / "talkers.rttm")[name]
    tracks = annotation.itertracks(yield_label=True)
    return [(label, round(span.start, 3), round(span.end, 3)) for span, _, label in tracks]


def lengths(folder, format):
    """Of every sound file that the states call for, having checked that all files open."""
    states = [json.loads(line) for line in (folder / "states.jsonl").read_text().splitlines()]
    names = {f"talker-{talker['id']}" for state in states for talker in state["talkers"]}
    assert len(names) == 4 == len(turns(folder))
    sounds = [sf.read(folder / f"{name}.{format}")[0] for name in ("rest", *names)]
    assert all(sound[-64:].std() == pytest.approx(0.35, abs=0.07) for sound in sounds)
    return {len(sound) for sound in sounds}


@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 1), st.sets(st.integers(1, 3)))))
def test_every_file_is_aligned_exact_and_full_length(blocks):
    random = np.random.default_rng(0)
    expected = np.zeros((4, sum(size + 5000 * gap for size, gap, _ in blocks)), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        with Recording(folder, RATE) as recording:
            for size, gap, ids in blocks:
                start = recording.length + 5000 * gap
                block = expected[:, start : start + size]
                block[[0, *ids]] = 3 * random.standard_normal((1 + len(ids), size))
                recording.write({id: block[id] for id in ids}, block[0], sample=start)
            recording.write_state(state(0.0, t1=False, t2=False, t3=False))
        for name, samples in zip(["rest", *(f"talker-{i}" for i in "123")], expected, strict=True):
            written, rate = sf.read(Path(folder, f"{name}.wav"), dtype="float32")
            assert rate == RATE
            np.testing.assert_array_equal(written, samples)


@pytest.mark.parametrize("rate", [16_000, 44_100])
@pytest.mark.parametrize("format", ["flac", "opus"])
def test_compressed_files_are_small_aligned_and_full_length(tmp_path, format, rate):
    said, gap = speech(0, -30), 60 * rate + 7
    with Recording(tmp_path, rate, format=format) as recording:
        for talker, start in (1, 0), (2, len(said) + gap):
            for at in range(0, len(said), 1000):
                block = said[at : at + 1000]
                recording.write({talker: block}, block / 2, sample=start + at)
    quiet = np.zeros(len(said) + gap)
    one, two = np.r_[said, quiet], np.r_[quiet, said]
    for name, expected in {"talker-1": one, "talker-2": two, "rest": (one + two) / 2}.items():
        path = tmp_path / f"{name}.{format}"
        assert path.stat().st_mode & 0o777 == 0o600 and path.stat().st_size < len(expected)
        command = f"ffmpeg -v error -xerror -i {path} -ar {rate} -f f32le -".split()
        decoded = np.frombuffer(subprocess.check_output(command), "<f4")
        assert sf.info(path).duration == pytest.approx(len(expected) / rate, abs=1e-4)
        if format == "flac":
            np.testing.assert_allclose([decoded, sf.read(path)[0]], [expected] * 2, atol=2**-22)
        assert abs(len(decoded) - len(expected)) <= 2
        assert np.corrcoef(decoded[: len(expected) - 2], expected[:-2])[0, 1] > 0.9


def test_flac_clips_and_never_wraps(tmp_path):
    with Recording(tmp_path, RATE, format="flac") as recording:
        recording.write({}, np.float32([0.5, -2, 2] * 20))
    assert sf.read(tmp_path / "rest.flac")[0][:3] == pytest.approx([0.5, -1, 1])


def test_level_evens_the_voices_and_leaves_the_rest(tmp_path):
    near, far = speech(0, -35), speech(1, -52)
    with Recording(tmp_path, 16_000, level=True) as recording:
        recording.write({1: near, 2: 0 * far}, far)
        recording.write({1: 0 * near, 2: far}, far)
    found = [loudness(sf.read(path)[0]) for path in sorted(tmp_path.glob("*.wav"))]
    assert found == pytest.approx([-52, -20, -20], abs=1.5)


def test_a_result_in_another_format_counts_as_an_earlier_one(tmp_path):
    Recording(tmp_path, RATE, format="opus").close()
    Recording(tmp_path, RATE, format="flac", overwrite=True, when_whole=True).close()
    assert [path.name for path in tmp_path.glob("rest.*")] == ["rest.flac"]


def test_a_name_labels_all_of_a_talkers_turns(tmp_path):
    with Recording(tmp_path, RATE) as recording:
        for tick in range(40):
            now = state(tick / 10, t1=tick < 5, t2=10 <= tick < 15, t3=20 <= tick < 25)
            now["talkers"][1]["name"] = "a name that is taken away again" if tick < 30 else None
            if tick >= 30:
                now["talkers"].pop()
                now["talkers"][0] |= {"name": 'Zoë "Z"\nLi', "merged": [3]}
            recording.write({}, np.zeros(800, np.float32))
            recording.write_state(now)
    assert turns(tmp_path) == [("Zoë_Z_Li", 0, 0.5), ("talker-2", 1, 1.5), ("Zoë_Z_Li", 2, 2.5)]


def test_a_second_reader_agrees(tmp_path):
    with Recording(tmp_path, RATE) as recording:
        recording.write({}, np.float32([0.5, -2]))
    assert wavfile.read(tmp_path / "rest.wav")[1].tolist() == [0.5, -2]


def test_files_pass_four_gigabytes(tmp_path):
    with Recording(tmp_path, 48_000) as recording:
        recording.write({1: np.float32([0.5])}, np.float32([0.5]))
        recording.write({}, np.float32([0.25]), sample=2**30 + 5)  # a hole, which takes no room
    for name, last in ("rest.wav", 0.25), ("talker-1.wav", 0):
        with sf.SoundFile(tmp_path / name) as file:
            assert (file.format, file.frames, file.read(1)[0]) == ("RF64", 2**30 + 6, 0.5)
            file.seek(-1, sf.SEEK_END)
            assert file.read()[0] == last
        (tmp_path / name).unlink()


def test_pyannote_reads_the_turns(tmp_path):
    with Recording(tmp_path, RATE, name='team "a" #2') as recording:
        for tick in [*range(40), *range(70, 80)]:  # no states for three seconds
            recording.write({}, np.zeros(800, np.float32), sample=800 * tick)
            recording.write_state(state(tick / 10, t1=5 <= tick < 25, t2=tick >= 20))
    assert turns(tmp_path, "team_a_2") == [
        ("talker-1", 0.5, 2.5),
        ("talker-2", 2.0, 3.9),
        ("talker-2", 7.0, 8.0),
    ]


def test_pyannote_reads_a_recording_without_turns(tmp_path):
    Recording(tmp_path, RATE).close()
    assert load_rttm(tmp_path / "talkers.rttm") == {}


def test_an_earlier_result_is_kept_unless_asked_and_never_mixed(tmp_path):
    for name in "talker-7.wav", "transcript.json", "notes.txt", "talker-7-edited.wav":
        (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        Recording(tmp_path, RATE)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"] * 4
    Recording(tmp_path, RATE, overwrite=True).close()
    left = {"notes.txt", "talker-7-edited.wav", "rest.wav", "states.jsonl", "talkers.rttm"}
    assert {path.name for path in tmp_path.iterdir()} == {*left, "index.html"}


def test_going_back_is_refused(tmp_path):
    with Recording(tmp_path, RATE) as recording:
        recording.write({}, np.ones(9, np.float32))
        with pytest.raises(ValueError, match="written already"):
            recording.write({}, np.ones(9, np.float32), sample=3)


def test_nothing_written_is_kept_in_memory(tmp_path):
    sound = np.ones(800, np.float32)
    with Recording(tmp_path, RATE) as recording:
        tracemalloc.start()
        for tick in range(2000):
            recording.write({1: sound}, sound)
            recording.write_state(state(tick / 10, t1=tick % 2 == 0))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < (tmp_path / "rest.wav").stat().st_size / 10


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_files_open_after_a_signal(tmp_path, number, format):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, tmp_path, "1", format],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as writer:
        until(lambda: (path := tmp_path / "states.jsonl").exists() and path.stat().st_size > 30_000)
        writer.send_signal(number)
    most = RATE if format == "wav" else 1.5 * RATE  # the others are written in whole frames
    found = lengths(tmp_path, format)
    assert max(found) - min(found) <= (most if number == signal.SIGKILL else 0)


@pytest.mark.parametrize("name_length", [1, 2000], ids=["audio", "states"])
def test_files_open_when_a_write_finds_no_room(tmp_path, name_length):
    done = subprocess.run(
        [sys.executable, "-c", ENDLESS, tmp_path, str(name_length), "wav"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_001, 300_001)),
        capture_output=True,
        text=True,
    )
    assert "File too large" in done.stderr
    assert len(lengths(tmp_path, "wav")) == 1


@pytest.mark.parametrize("format", ["flac", "opus"])
def test_compressed_files_open_when_a_write_finds_no_room(tmp_path, format):
    code = ENDLESS.replace('{"time": tick / 10, "talkers": talkers}', '{"time": 0, "talkers": []}')
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path, "1", format],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_001, 50_001)),
        capture_output=True,
        text=True,
    )
    seconds = [len(sf.read(path)[0]) / RATE for path in tmp_path.glob(f"*.{format}")]
    assert "File too large" in done.stderr and len(seconds) == 5 and min(seconds) > 3
