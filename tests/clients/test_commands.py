"""record, listen and mic, each as a process of its own."""

import io
import json
import os
import pty
import signal
import subprocess
import time

import numpy as np
import pytest
import soundfile as sf
from pyannote.database.util import load_rttm

from meter import loudness, speech
from rtbss_client.access import default_endpoint
from scripted import HOP, RATE, REST, hum, hummers
from service.live import until
from soundcard import SoundCard

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def read(path):
    return sf.read(path, dtype="float32")[0]


def states(folder):
    return [json.loads(line) for line in (folder / "states.jsonl").read_text().splitlines()]


def capture(card, source, seconds=0.5):
    options = f"parec -d {source} --format=float32le --rate=48000 --channels=1 --latency-msec=30"
    with subprocess.Popen(options.split(), env=card.env, stdout=subprocess.PIPE) as recorder:
        pcm = recorder.stdout.read(4 * int(48_000 * seconds))
        recorder.kill()
    return np.frombuffer(pcm, "<f4")


def hears(card, source, talkers):
    return until(lambda: hummers(capture(card, source), 48_000) == talkers)


def devices(card):
    listed = card.pactl("list", "short", "sources") + card.pactl("list", "short", "sinks")
    return {line.split("\t")[1] for line in listed.splitlines()}


def test_without_a_daemon_each_says_where_it_looked(spawn, tmp_path):
    with SoundCard(2) as card:
        commands = ["record", "--out", tmp_path / "out"], ["listen"], ["mic"], ["monitor"]
        for process in [spawn(*command, env=card.env, **PIPES) for command in commands]:
            error = process.communicate(timeout=60)[1]
            assert process.returncode == 1 and "Traceback" not in error
            assert f"no daemon answers at {default_endpoint()}" in error
    assert not (tmp_path / "out").exists()


def test_record_starts_where_it_joins_and_keeps_gaps(cli, room, tmp_path):
    def script():
        room.sample = 625 * HOP
        room.play(25, {1: True})
        room.sample += 25 * HOP
        room.play(25, {1: False, 2: True})

    room.perform(script)
    done = cli("record", "--out", tmp_path)
    assert done.returncode == 0 and "lost 0.400 s" in done.stderr
    assert "Saved 1.2 s with 2 talkers" in done.stderr
    third, silence = 25 * HOP, np.zeros(50 * HOP)
    assert np.array_equal(read(tmp_path / "talker-1.wav"), [*hum(1, 25 * third, third), *silence])
    assert np.array_equal(read(tmp_path / "talker-2.wav"), [*silence, *hum(2, 27 * third, third)])
    assert [state["time"] for state in states(tmp_path)[:2]] == [0, 0.08]
    [turn] = load_rttm(tmp_path / "talkers.rttm")["main"].label_timeline("talker-2")
    assert (turn.start, turn.end) == pytest.approx((0.8, 1.2))


def test_record_never_puts_two_people_in_one_file(cli, room, tmp_path):
    def script():
        room.play(10, {1: True})
        time.sleep(0.5)
        room.restart()
        room.merged = {1: [2]}
        room.play(10, {1: True})

    room.perform(script)
    assert "saved as talker 2" in cli("record", "--out", tmp_path).stderr
    first, second = read(tmp_path / "talker-1.wav"), read(tmp_path / "talker-2.wav")
    assert len(first) == len(second) > 0.5 * RATE + 10 * HOP and not (first * second).any()
    assert np.array_equal(second[-10 * HOP :], first[: 10 * HOP])
    assert [states(tmp_path)[-1]["talkers"][0][key] for key in ("id", "merged")] == [2, [3]]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_record_leaves_files_that_open(spawn, room, tmp_path, number):
    room.go_live({1: True}, speed=4)
    process = spawn("record", "--out", tmp_path, **PIPES)
    until(lambda: (path := tmp_path / "talkers.rttm").exists() and path.stat().st_size)
    process.send_signal(number)
    assert process.wait(20) == (-number if number == signal.SIGKILL else 0)
    assert hummers(read(tmp_path / "talker-1.wav"), RATE) == {1}
    assert hummers(read(tmp_path / "rest.wav"), RATE) == {REST}
    assert states(tmp_path)[0]["count"] == 1
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.iterdir())


def test_record_takes_a_format_and_a_level_and_names_the_turns(cli, room, tmp_path):
    room.sounds, room.names = {1: speech(0, -48)}, {1: "Ana Lee"}
    room.perform(lambda: room.play(500, {1: True}))
    assert cli("record", "--out", tmp_path, "--format", "opus", "--level").returncode == 0
    sound = read(tmp_path / "talker-1.opus")
    assert len(sound) == 500 * HOP and loudness(sound) == pytest.approx(-20, abs=2)
    assert load_rttm(tmp_path / "talkers.rttm")["main"].labels() == ["Ana_Lee"]


def test_record_replaces_a_result_only_when_asked(cli, room, tmp_path):
    (tmp_path / "talker-9.wav").write_text("earlier")
    done = cli("record", "--out", tmp_path)
    assert done.returncode == 1 and "--overwrite" in done.stderr
    room.go_live({1: True})
    assert cli("record", "--out", tmp_path, "--overwrite", "--seconds", 0.32).returncode == 0
    assert sorted(path.name for path in tmp_path.glob("*.wav")) == ["rest.wav", "talker-1.wav"]
    assert len(read(tmp_path / "rest.wav")) == 0.32 * RATE


@pytest.mark.parametrize(("who", "expected"), [(["2"], {2}), (["Door"], {1}), ([], {1, 2})])
def test_listen_pipes_wav(cli, room, who, expected):
    room.names = {1: "Door"}
    room.perform(lambda: room.play(25, {1: True, 2: True}))
    done = cli("listen", *who, "--wav", text=False)
    sound, rate = sf.read(io.BytesIO(done.stdout))
    assert (done.returncode, rate, len(sound)) == (0, RATE, 25 * HOP)
    assert hummers(sound, rate) == expected


def test_listen_pipes_raw_pcm_and_can_leave_the_level_alone(cli, room):
    room.perform(lambda: room.play(25, {1: True, 2: True}))
    pcm = cli("listen", 2, "--raw", "--no-level", text=False).stdout
    assert np.array_equal(np.frombuffer(pcm, "<i2"), np.rint(hum(2, 0, 25 * HOP) * 32768))


def test_listen_brings_a_faint_voice_to_an_ordinary_loudness(cli, room):
    room.sounds = {1: speech(0, -48)}
    room.perform(lambda: [(room.play(25, {1: True}), time.sleep(0.05)) for _ in range(20)])
    sound, _ = sf.read(io.BytesIO(cli("listen", "--wav", text=False).stdout))
    assert loudness(sound) == pytest.approx(-20, abs=2)


def test_listen_follows_a_talker_who_is_merged(cli, room):
    room.perform(room.merge)
    sound, _ = sf.read(io.BytesIO(cli("listen", "3", "--wav", text=False).stdout))
    assert [hummers(half, RATE) for half in np.split(sound, 2)] == [{3}, {1}]


def test_listen_into_a_file_keeps_gaps_and_gives_the_true_length(spawn, room, tmp_path):
    room.perform(lambda: (room.play(5, {}), room.hop(lose=["rest"]), room.play(5, {1: True})))
    with (tmp_path / "one.wav").open("wb") as file:
        process = spawn("listen", 1, "--wav", "--rate", 48_000, **PIPES | {"stdout": file})
        assert "Waiting for talker 1" in process.communicate(timeout=60)[1]
    data = (tmp_path / "one.wav").read_bytes()
    assert int.from_bytes(data[4:8], "little") == len(data) - 8
    sound, rate = sf.read(io.BytesIO(data))
    assert (rate, len(sound)) == (48_000, 33 * HOP) and hummers(sound[-15 * HOP :], rate) == {1}


def test_listen_ends_quietly_with_its_reader(spawn, room):
    room.go_live({1: True})
    process = spawn("listen", "--wav", **PIPES | {"text": False})
    assert process.stdout.read(4) == b"RIFF"
    process.stdout.close()
    assert process.stderr.read() == b""


def test_listen_writes_no_audio_to_a_terminal(spawn):
    ends = pty.openpty()
    process = spawn("listen", "--wav", **PIPES | {"stdout": ends[1]})
    assert "pipe it" in process.communicate(timeout=60)[1]
    for end in ends:
        os.close(end)


def test_listen_plays_one_talker(spawn, cli, room):
    room.go_live({1: True, 2: True})
    with SoundCard(2, 48_000) as card:
        # This card does not remix, so the sink has to be mono to hear a mono stream.
        card.pactl("load-module", "module-null-sink", "sink_name=ear channels=1 norewinds=1")
        card.pactl("set-default-sink", "ear")
        process = spawn("listen", 2, "--device", "pulse", env=card.env)
        assert hears(card, "ear.monitor", {2})
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
        done = cli("listen", "--device", "no such", env=card.env)
        assert done.returncode == 1 and "no such" in done.stderr and "Traceback" not in done.stderr


def test_mic_offers_the_sum_and_the_slots_and_removes_them(spawn, cli, room):
    room.go_live({2: True, 3: True}, speed=1.002)
    with SoundCard(2) as card:
        before = devices(card)
        process = spawn("mic", "--slots", 3, "--no-level", env=card.env, **PIPES)
        assert "rtbss_clean, rtbss_main, rtbss_slot1, rtbss_slot2," in process.stderr.readline()
        for name, talkers in {"clean": {2, 3}, "slot1": {2}, "slot2": {3}, "slot3": set()}.items():
            assert hears(card, f"rtbss_{name}", talkers)

        def is_smooth():  # a dropped or repeated chunk is a sharp bend in the hum
            sound = capture(card, "rtbss_slot1", 1)
            return sound.max() > 0.19 and abs(np.diff(sound, 2)).max() < 0.002

        assert until(is_smooth, 60)
        assert "another --name" in cli("mic", env=card.env).stderr
        assert "rtbss_clean" in devices(card)
        process.terminate()
        assert process.wait(20) == 0 and devices(card) == before


def test_mic_clears_up_after_a_killed_run_and_tells_of_a_lost_server(spawn, room):
    room.go_live({1: True})
    with SoundCard(2) as card:
        for slots in 2, 1:
            process = spawn("mic", "--slots", slots, env=card.env, **PIPES)
            process.stderr.readline()
            if slots == 2:
                process.kill()
        assert {name for name in devices(card) if "slot" in name} == {"rtbss_slot1"}
        assert hears(card, "rtbss_slot1", {1})
        card.stop()
        assert "sound server" in process.communicate(timeout=30)[1] and process.returncode == 1


def test_mic_refuses_a_name_that_would_be_read_as_options(cli):
    assert "cannot name a device" in cli("mic", "--name", "a master=b").stderr
