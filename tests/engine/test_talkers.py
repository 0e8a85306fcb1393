"""The count and the ids through what happens in a meeting, each on a scene of its own."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from engine.runs import (
    decibels,
    gain,
    ids,
    play,
    run,
    separator,
    span,
    talker_at,
    trio,
)
from rtbss import Seat
from scenes import LEVEL, RATE, Source, degrees_apart, si_sdr, simulate, voice

PLACES = range(20, 360, 60)


def noise(seconds, *band, seed=1):
    white = np.random.default_rng(seed).standard_normal(round(seconds * RATE))
    return sosfilt(butter(2, band, "bandpass", fs=RATE, output="sos"), white) if band else white


def knocks(times, decay, *band):
    """Six seconds with a burst of noise at each time, dying by `decay` seconds."""
    clock = np.arange(6 * RATE) / RATE
    return noise(6, *band) * sum(np.exp(-abs(clock - at) / decay) * (clock >= at) for at in times)


def powers(sound, size):
    return np.square(sound[: len(sound) // size * size]).reshape(-1, size).mean(axis=1)


def first_word(sound):
    return np.argmax(powers(sound, 160) > LEVEL**2 / 100) * 160 / RATE


@cache
def turns():
    """Three take two turns each. Nobody talks in the first and last seconds."""
    sources = [
        Source(k, 30 + 120 * k, spans=[(1 + 4 * k, 4 + 4 * k), (13 + 4 * k, 16 + 4 * k)])
        for k in range(3)
    ]
    scene = simulate(sources, 26)
    return scene, run(scene, keep_reverb=True)


def test_a_talker_is_found_within_300_ms_of_their_first_word():
    sources = [Source(k, at, spans=[(1 + 2 * k, 2.7 + 2 * k)]) for k, at in enumerate(PLACES)]
    scene = simulate(sources, 13)
    result = run(scene)
    found = [result.found(talker_at(result.states[-1], at).id) for at in PLACES]
    waits = np.subtract(found, [first_word(sound) for sound in scene.voices.T])
    assert list(result.voices) == [1, 2, 3, 4, 5, 6]
    assert waits.min() > 0
    assert np.median(waits) <= 0.3


def test_ids_and_models_last_through_ten_minutes_of_silence():
    scene, engine = trio()[0], separator(keep_reverb=True)
    unbroken = run(scene, keep_reverb=True)
    before = play(engine, scene.mix[span(0, 7)]).states[-1]
    hiss = simulate([], 59.8).mix
    for _ in range(10):
        engine.process(hiss)
    assert (engine.state().count, ids(engine.state())) == (0, ids(before))
    after = play(engine, np.r_[hiss[: RATE // 2], scene.mix[span(7, 10)]])
    assert list(after.voices) == ids(before)
    for talker in before.talkers:
        assert talker_at(after.states[-1], talker.azimuth).id == talker.id
    voices = [np.r_[np.zeros(7 * RATE), sound[RATE // 2 :]] for sound in after.voices.values()]
    assert scene.gains(voices, span(7, 10)).mean() > gain(scene, unbroken, span(7, 10)) - 1


def test_a_talker_is_forgotten_after_the_memory_and_their_id_is_not_reused():
    result = run(simulate([Source(0, 70, spans=[(0, 2), (8, 10)])], 10), count_window=2, memory=4)
    assert [ids(result.at(time)) for time in (5.5, 7, 10)] == [[1], [], [2]]


def test_the_count_is_of_those_heard_in_the_window():
    scene = simulate([Source(0, 70, spans=[(2, 6)]), Source(1, 200, spans=[(4, 10)])], 21)
    result = run(scene)
    for start, end, count in (0, 2, 0), (2.5, 4, 1), (4.5, 15.5, 2), (16.5, 19.5, 1), (20.5, 21, 0):
        assert {state.count for state in result.between(start, end)} == {count}
    assert ids(result.states[-1]) == [1, 2]


def test_leaning_keeps_the_id():
    poses = [(100, 1.0, 0.3), (110, 0.75, 0.2), (100, 1.0, 0.3), (90, 1.2, 0.35), (108, 0.9, 0.3)]
    sources = [
        Source(1, azimuth, distance, spans=[(3 * n, 3 * n + 2.5)], height=height)
        for n, (azimuth, distance, height) in enumerate(poses)
    ]
    assert list(run(simulate(sources, 15)).voices) == [1]


@cache
def walk(seconds):
    """A quarter of a circle at 1.5 m: the ids, and the degrees by which the first is off."""
    result = run(simulate([Source(0, (40, 130), 1.5)], seconds))
    states = result.between(1, seconds)
    errors = [degrees_apart(s.talkers[0].azimuth, 40 + 90 * s.time / seconds) for s in states]
    return list(result.voices), errors


@pytest.mark.parametrize("seconds", [12, 3], ids=["slowly", "briskly"])
def test_a_walker_keeps_their_id(seconds):
    talkers, errors = walk(seconds)
    assert talkers == [1]
    assert max(errors) < 20


@pytest.mark.parametrize("seconds", [12, 3])
def test_a_walker_is_followed_within_5_degrees(seconds):
    assert np.median(walk(seconds)[1]) <= 5


def test_a_walker_passes_a_seated_talker():
    result = run(simulate([Source(0, (40, 130), 1.5), Source(1, 85)], 12))
    first, last = result.at(2), result.states[-1]
    assert list(result.voices) == [1, 2]
    assert talker_at(last, 85).id == talker_at(first, 85).id
    assert talker_at(last, 128).id == talker_at(first, 52).id


def test_one_person_heard_from_two_places_that_converge_keeps_one_id():
    sources = [Source(0, 60, spans=[(0, 2)]), Source(0, (96, 60), spans=[(2.5, 16)])]
    last = run(simulate(sources, 16)).states[-1]
    assert (ids(last), last.count) == ([1], 1)


def test_in_a_full_room_the_longest_silent_gives_way():
    sources = [
        Source(0, 30, spans=[(0, 2), (4, 6)]),
        Source(1, 150, spans=[(2, 4)]),
        Source(2, 270, spans=[(8, 10)]),
    ]
    result = run(simulate(sources, 10), max_talkers=2)
    assert [ids(result.at(time)) for time in (7.5, 10)] == [[1, 2], [1, 3]]
    assert talker_at(result.states[-1], 270).id == 3


@pytest.mark.parametrize(
    "room", [{}, {"max_talkers": 1}, {"count_window": 1, "memory": 1}], ids=str
)
def test_voices_start_and_stop_without_a_click(room):
    """Where a voice leaves or reaches exact silence, its step is lost in the mics' own hiss."""
    scene, _ = turns()
    steps = []
    for sound in run(scene, **room).voices.values():
        edges = np.flatnonzero(np.diff(sound != 0))
        steps.extend(abs(sound[edges + 1] - sound[edges]))
    assert len(steps) >= 6
    assert max(steps) < scene.mix[:RATE, 0].std()


@pytest.mark.parametrize("first", [10, 100, 225])
@pytest.mark.parametrize("spans", [[(0, 3)], None], ids=["in turn", "at once"])
def test_talkers_20_degrees_apart_are_told_apart(first, spans):
    sources = [Source(0, first, spans=spans), Source(1, first + 20, spans=[(3, 8)])]
    result = run(simulate(sources, 8))
    assert [talker_at(result.states[-1], at).id for at in (first, first + 20)] == [1, 2]
    assert list(result.voices) == [1, 2]


def test_a_talker_12_db_quieter_than_their_neighbour_is_found():
    scene = simulate([Source(0, 60), Source(1, 120, level_db=-12, spans=[(2, 8)])], 8)
    result = run(scene)
    assert [talker_at(result.states[-1], at).id for at in (60, 120)] == list(result.voices)
    assert scene.gains(result.voices.values())[1] >= 6


SOUNDS = {
    "fan": lambda: Source(noise(6, 60, 1500), 200, 1.5, -10),
    "hiss": lambda: Source(noise(6), 80, 1.5, -10),
    "fan switched on": lambda: Source(noise(6, 60, 1500), 200, 1.5, -10, [(2, 6)]),
    "door slam": lambda: Source(knocks([2], 0.06, 40, 900), 310, 2.2),
    "claps": lambda: Source(knocks([1.5, 3, 3.4, 3.8], 0.008, 600, 5000), 120),
    "typing": lambda: Source(
        knocks(1 + np.random.default_rng(2).uniform(0.08, 0.25, 28).cumsum(), 0.004, 1000, 7000),
        azimuth=250,
        distance=0.6,
        level_db=-10,
        height=0,
    ),
}


@pytest.mark.parametrize("sound", SOUNDS)
@pytest.mark.parametrize("zeros", [0, 4000], ids=["at once", "after digital silence"])
def test_other_sounds_are_no_talker(sound, zeros):
    mix = np.pad(simulate([SOUNDS[sound]()], 6).mix, ((zeros, 0), (0, 0)))
    result = play(separator(), mix)
    assert not result.voices
    np.testing.assert_array_equal(result.rest, mix[:, 0])


def test_a_fan_beside_a_talker_goes_to_the_rest():
    scene = simulate([Source(0, 60, spans=[(2, 6)]), SOUNDS["fan"]()], 6)
    result = run(scene, keep_reverb=True)
    assert list(result.voices) == [talker_at(result.states[-1], 60).id]
    assert scene.gains(result.voices.values())[0] > 3


@pytest.mark.parametrize("how", ["lively room", "hard wall"])
def test_a_reflection_is_no_talker(how):
    if how == "lively room":
        scene = simulate([Source(3, 250, 2.0)], 12, rt60=0.6)
    else:  # the same words from elsewhere, 8 ms later and half as strong
        scene = simulate([Source(3, 250), Source(np.pad(voice(3), (128, 0)), 130, 1, -6)], 12)
    result = run(scene)
    assert list(result.voices) == [talker_at(result.states[-1], 250).id]


def test_speaking_is_right_at_each_moment():
    """As a diarisation error. Pauses under 0.3 s are speech, and 0.25 s at each edge is free."""
    scene, result = turns()
    times, wrong, spoken = np.array([state.time for state in result.states]), 0, 0
    for k, sound in enumerate(scene.voices.T):
        loud = np.flatnonzero(powers(sound, 160) > LEVEL**2 / 100) / 100
        breaks = np.flatnonzero(np.diff(loud) > 0.3)
        edges = np.sort(np.r_[loud[0], loud[breaks], loud[breaks + 1], loud[-1]])
        truth, scored = np.searchsorted(edges, times) % 2, abs(times[:, None] - edges).min(1) > 0.25
        said = [any(t.speaking and t.id == k + 1 for t in s.talkers) for s in result.states]
        wrong, spoken = wrong + (truth != said)[scored].sum(), spoken + truth[scored].sum()
    assert list(result.voices) == [1, 2, 3]
    assert wrong / spoken <= 0.04


@pytest.mark.parametrize("k", range(3))
def test_a_lone_voice_is_untouched_and_the_others_are_quiet(k):
    (scene, result), turn = turns(), span(13 + 4 * k, 16 + 4 * k)
    own, truth = result.voices[k + 1][turn], scene.voices[turn, k]
    assert si_sdr(own, truth) >= 25
    assert decibels(own) == pytest.approx(decibels(truth), abs=0.5)
    for other in result.voices.keys() - {k + 1}:
        assert decibels(result.voices[other][turn]) <= decibels(own) - 33


def test_voices_are_exact_zeros_in_a_silent_room():
    assert not np.any([sound[span(25.3, 26)] for sound in turns()[1].voices.values()])


def test_seats_name_those_found_there_unless_they_are_given_a_name():
    engine = separator(seats=(Seat("Window", 20), Seat("Door", 155), Seat("Screen", 215)))

    def names():
        return [talker_at(engine.state(), azimuth).name for azimuth in (30, 150, 270)]

    engine.process(trio()[0].mix[span(0, 4)])
    assert names() == ["Window", "Door", None]
    engine.name(talker := talker_at(engine.state(), 30).id, "Chair")
    assert names() == ["Chair", "Door", None]
    engine.name(talker, None)
    assert names() == ["Window", "Door", None]


def test_sound_from_an_ignored_direction_goes_to_the_rest():
    scene = simulate([Source(0, 60, spans=[(3, 10)]), Source(1, 200, 2.0)], 10)
    result = run(scene, ignore=(200,))
    assert list(result.voices) == [talker_at(result.states[-1], 60).id]
    assert result.at(2.9).count == 0
    assert scene.gains(result.voices.values(), span(3, 10))[0] >= 6
    assert scene.gains([result.rest], span(3, 10))[1] >= 6
