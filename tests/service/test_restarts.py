"""Rooms keep their people through restarts, and only for as long as they may."""

import json
import logging
import os
import signal
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile

import rtbss
from rtbss_client import Control, Event, Recorder, RefusedError, Sender, Subscriber
from rtbss_daemon.config.service import Config
from rtbss_daemon.rooms.saved import Saved, key_of
from rtbss_daemon.service.store import Folder, open_store
from scenes import TRIANGLE, Source, degrees_apart, simulate
from scripted import Scripted
from service.live import RATE, in_this_process, paced, until
from soundcard import SoundCard

SAMPLE = Path(__file__).with_name("saved-room-1.json")


def speak(room, mix):
    with Sender(room) as sender:
        sender.wait(30)
        for _, block in paced(mix, speed=4):
            sender.send_mics(block, RATE)


def people(state):
    return [(talker.id, talker.name, talker.muted) for talker in state.talkers]


def files():
    return list(Path(os.environ["XDG_STATE_HOME"]).glob("rtbss/*/*"))


def sample(ago=0.0, **fields):
    return Saved.read(SAMPLE.read_bytes()).but(time=time.time() - ago, **fields)


def test_an_added_room_outlasts_its_worker_a_kill_and_a_stop(serve_config, cli, tap, pair):
    daemon, control = serve_config("workers = 1"), Control(timeout=30)
    control.add("north", array="triangle")
    tap.wait("north", status="waiting")
    speak("north", pair.mix)
    control.name("north", 1, "Ann")
    control.fix_count("north", 2)
    control.set_seats("north", {"Door": 200})
    assert cli("rooms", "ignore", "north", 300).returncode == 0
    control.mute("north", 2)
    first = tap.states("north")[-1]

    def back():
        before = tap.states("north")[-1].session
        state, _ = tap.wait("north", status="waiting", where=lambda new: new.session != before)
        assert people(state) == [(1, "Ann", False), (2, "Door", True)]
        assert (state.count, state.count_fixed, state.ignored) == (2, True, [300])
        assert {state.roster for state in tap.states("north")} == {first.roster}

    psutil.Process(daemon.pid).children()[0].kill()
    back()
    for number in signal.SIGKILL, signal.SIGTERM:
        daemon.send_signal(number)
        daemon.wait()
        daemon = serve_config("workers = 1")
        back()
    tap.messages.clear()
    speak("north", pair.mix[:RATE])
    until(lambda: len(tap.hops(room="north")) > 60)
    sound = tap.sound("north")
    assert np.square(sound[1]).sum() > 0.5 * np.square(pair.mix[:RATE, 0]).sum()

    (file,) = files()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    control.reset("north")
    assert "Ann" not in file.read_text() and "voiceprint" not in file.read_text()
    state, _ = tap.wait("north", status="waiting", where=lambda new: new.roster != first.roster)
    assert (people(state), state.count) == ([], 2)
    control.remove("north")
    assert files() == []


def test_a_recording_of_a_device_goes_on_through_a_kill(spawn, tap, pair, tmp_path):
    """Talker 2 speaks first the second time, and is talker 2 still."""
    serve = "serve", "--array", "triangle", "--device", "mic"
    later = simulate([Source(1, 200)], seconds=2).mix
    with SoundCard() as card:
        daemon, record = spawn(*serve, env=card.env), spawn("record", "--wait", "--out", tmp_path)
        tap.wait(status="live")
        until((tmp_path / "rest.wav").exists)
        card.play(pair.mix[: 3 * RATE]).wait()
        Control().name("main", 2, "Bob")
        daemon.kill()
        daemon.wait()
        before = tap.states()[-1].session
        spawn(*serve, env=card.env)
        tap.wait(status="live", where=lambda state: state.session != before)
        card.play(later).wait()
        record.terminate()
        assert record.wait(30) == 0
    assert people(tap.states()[-1]) == [(1, None, False), (2, "Bob", False)]
    voices = [soundfile.read(path)[0][-RATE:] for path in sorted(tmp_path.glob("talker-*"))]
    assert [np.std(voice) > 0.1 * np.std(later) for voice in voices] == [False, True]


def test_a_stop_saves_the_last_moment_and_a_slow_disk_holds_up_no_hop(
    kernels, monkeypatch, tap, pair
):
    disk = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait())
    with in_this_process(main={"remote": True}):
        tap.wait(status="waiting")
        speak("main", pair.mix)
        until(lambda: len(tap.hops()) == len(pair.mix) // 256 - 1)
        disk.set()
        ended = time.time()
    (file,) = files()
    saved = Saved.read(file.read_bytes())
    assert [person.known_for > 2 for person in saved.memory.people] == [True, True]
    assert saved.memory.people[0].known_for - saved.memory.people[0].silent_for > 3
    assert saved.time == pytest.approx(ended, abs=1)


def test_a_file_is_not_saved_and_nothing_is_with_no_state(cli, spawn, tap, pair, tmp_path):
    mix, _ = replace(pair, mix=pair.mix[:RATE]).write(tmp_path)
    assert cli("serve", "--array", "triangle", "--input", mix).returncode == 0
    spawn("serve", "--array", "triangle", "--remote", "--no-state")
    tap.wait(status="waiting")
    Control().fix_count("main", 2)
    assert files() == []


def test_a_room_saved_in_format_1_opens(kernels):
    saved, array = sample(), rtbss.MicArray(TRIANGLE)
    separator = rtbss.Separator(array, settings=saved.applied(rtbss.Settings()))
    separator.recall(saved.memory, saved.away())
    state = separator.state()
    assert people(state) == [(1, "Ann", False), (2, "Door", True)]
    assert max(map(degrees_apart, (40, 200), (t.azimuth for t in state.talkers), strict=True)) < 5
    assert (state.count, saved.added) == (2, {"array": "triangle", "remote": True})


def test_a_request_holds_until_the_configuration_changes_that_setting():
    settings = rtbss.Settings(ignore=(10,), memory=60)
    changed = sample().under(settings).applied(settings)
    assert (changed.talkers, changed.seats[0].name, changed.ignore) == (2, "Door", (10,))
    assert sample().under(rtbss.Settings(max_talkers=1)).adjusted.talkers is None


def test_people_expire_on_disk_in_a_room_that_does_not_run(tmp_path):
    file = tmp_path / f"{key_of('north')}.json"
    file.write_bytes(sample(ago=100, keep=99).text())
    with closing(Folder(tmp_path)) as store:
        store.tidy()
    assert json.loads(file.read_text())["memory"]["people"] == []
    assert json.loads(file.read_text())["memory"]["last_id"] == 2


def test_the_wait_for_the_first_sound_counts_too(kernels, tap, pair):
    with closing(open_store(Config())) as store:
        store.put(sample(room="main", added=None))
    with in_this_process(main={"remote": True, "settings": {"memory": 3, "count_window": 1}}):
        assert len(tap.wait(status="waiting")[0].talkers) == 2
        time.sleep(3)
        speak("main", pair.mix[:4096])
        assert until(tap.hops)[0].talkers == []


def test_bad_files_and_folders(tmp_path, caplog):
    file = tmp_path / f"{key_of('north')}.json"
    file.write_text(later := SAMPLE.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(rtbss.InputError, match="format 2, of a later release"):
        Folder(tmp_path)
    assert file.read_text() == later
    file.write_text(later[:500])
    with closing(open_store(Config(state=str(tmp_path)))) as store:
        assert (store.rooms, "is damaged" in caplog.text) == ({}, True)
        with pytest.raises(rtbss.InputError, match="another daemon saves its rooms"):
            open_store(Config(state=str(tmp_path)))


def test_a_failed_write_is_logged_once_and_tried_again(tmp_path, caplog):
    (blocked := tmp_path / "state").touch()
    with closing(Folder(blocked)) as store, caplog.at_level(logging.WARNING):
        assert [store.put(sample()).result(5) for _ in range(2)] == [None, None]
        assert caplog.text.count("not saved") == 1
        blocked.unlink()
        store.tidy()
    assert len(list(blocked.iterdir())) == 1


def test_a_room_that_is_no_longer_allowed_stays_away_and_can_be_erased(serve_config, tmp_path):
    (folder := tmp_path / "rooms").mkdir()
    added = sample(added={"array": "triangle", "device": "USB"})
    (folder / f"{key_of('north')}.json").write_bytes(added.text())
    serve_config('state = "rooms"')
    control = Control(timeout=30)
    assert control.rooms() == {}
    with pytest.raises(RefusedError, match="no room"):
        control.reset("north")
    control.remove("north")
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("same", [True, False], ids=["the same people", "others"])
def test_a_recording_goes_on_in_the_same_files_only_with_the_same_people(tmp_path, same):
    def script():
        daemon.play(20, {1: True, 2: False})
        time.sleep(1)
        daemon.restart(same_people=same)
        daemon.play(20)

    with Scripted() as daemon, Recorder(tmp_path) as recorder:
        daemon.perform(script)
        for item in (items := list(Subscriber(max_lag=60))):
            recorder.add(item)
    assert recorder.recording.talkers == ([1, 2] if same else [1, 2, 3, 4])
    events = [item for item in items if isinstance(item, Event)]
    assert [event.same_people for event in events if event.kind == "restarted"] == [same]
    gaps = [event.seconds for event in events if event.kind == "lost"]
    assert gaps == [pytest.approx(0.9, abs=0.3)] * same
