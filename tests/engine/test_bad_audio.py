"""Broken samples and broken mics."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from engine.runs import gain, ids, play, resampled, run, separator, span, talker_at, trio
from scenes import LEVEL, RATE, Source, circle, simulate

AZIMUTHS = 30, 150, 270


def finite(result):
    numbers = [(t.azimuth, t.level_db) for state in result.states for t in state.talkers]
    return all(np.isfinite(x).all() for x in (numbers, result.rest, *result.voices.values()))


def who_is_where(state):
    return [talker_at(state, azimuth).id for azimuth in AZIMUTHS]


SPOILED = {
    "digital silence": np.zeros_like,
    "clipping": lambda sound: np.clip(100 * sound, -1, 1),
    "NaN": lambda sound: np.full_like(sound, np.nan),
    "NaN on one mic": lambda sound: sound * [np.nan, 1, 1],
    "infinity": lambda sound: np.copysign(np.inf, sound),
    "huge": lambda sound: 1e30 * sound,
    "subnormal": lambda sound: 1e-38 * sound,
}


@pytest.mark.parametrize("how", SPOILED)
def test_a_spoiled_second_poisons_nothing(how):
    scene, clean = trio()
    mix = scene.mix.copy()
    mix[span(4, 5)] = SPOILED[how](mix[span(4, 5)])
    result = play(separator(), mix)
    assert finite(result)
    assert list(result.voices) == list(clean.voices)
    assert who_is_where(result.states[-1]) == who_is_where(clean.states[-1])
    assert not result.states[-1].faults
    assert gain(scene, result, span(7, 10)) > gain(scene, clean, span(7, 10)) - 1


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_a_start_without_sound_poisons_nothing(value):
    (scene, clean), engine = trio(), separator()
    nothing = play(engine, np.full((2 * RATE, 3), value))
    assert not nothing.voices
    assert not nothing.rest.any()
    result = play(engine, scene.mix)
    assert len(result.voices) == 3
    assert gain(scene, result) > gain(scene, clean) - 1


def hum(mix, hertz):
    phase = 2 * np.pi * hertz * np.arange(len(mix))[:, None] / RATE
    return mix + LEVEL * sum(np.sin(n * phase) / n for n in (1, 2, 3))


def a_few_nan(mix):
    mix = mix.copy()
    mix.flat[np.random.default_rng(0).integers(mix.size, size=20)] = np.nan
    return mix


FLAWS = {
    "DC offset": lambda mix: np.add(mix, [0.1, -0.05, 0.02]),
    "50 Hz hum": lambda mix: hum(mix, 50),
    "60 Hz hum": lambda mix: hum(mix, 60.04),
    "a few NaN": a_few_nan,
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_costs_under_1_db(flaw):
    scene, clean = trio()
    result = play(separator(), FLAWS[flaw](scene.mix))
    assert len(result.voices) == 3
    assert not any(state.faults for state in result.states)
    assert gain(scene, result) > gain(scene, clean) - 1


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_another_rate_costs_under_1_db(rate):
    scene, clean = trio()
    result = play(separator(rate=rate), resampled(scene.mix, rate))
    voices = {k: resampled(voice, RATE, rate) for k, voice in result.voices.items()}
    assert len(voices) == 3
    assert gain(scene, replace(result, voices=voices)) > gain(scene, clean) - 1


@cache
def square():
    scene = simulate([Source(*source) for source in enumerate(AZIMUTHS)], 12, mics=circle(4, 0.032))
    return scene, run(scene)


def broken(fault, mics, during):
    """The square's scene with bad mics. Its voices are as the first good mic hears them."""
    scene, _ = square()
    mix = scene.mix.copy()
    for mic in mics:
        hiss = np.random.default_rng(mic).normal(0, 0.1, len(mix))
        mix[during, mic] = {"dead": 0 * hiss, "noise": hiss, "duplicated": mix[:, 0]}[fault][during]
    return replace(scene, mix=mix)


FAULTS = [("dead", 0), ("dead", 2), ("noise", 0), ("noise", 3), ("duplicated", 1)]


@pytest.mark.parametrize(("fault", "mic"), FAULTS)
def test_a_bad_mic_is_reported_and_taken_back_with_the_same_ids(fault, mic):
    (scene, clean), result = square(), run(broken(fault, [mic], span(3, 6)))
    for start, end, faults in (0, 3, {}), (4, 6, {mic: fault}), (7.5, 12, {}):
        assert all(state.faults == faults for state in result.between(start, end))
    assert len(result.voices) == 3
    assert who_is_where(result.at(3)) == who_is_where(result.at(6)) == who_is_where(result.at(12))
    assert gain(scene, result, span(9, 12)) > gain(scene, clean, span(9, 12)) - 3


@pytest.mark.parametrize(("fault", "mic"), FAULTS)
@pytest.mark.parametrize("start", [0, 4])
def test_one_of_four_mics_lost_costs_under_3_db(fault, mic, start):
    (scene, clean), result = square(), run(broken(fault, [mic], span(start, 12)))
    heard, after = scene, span(start + 1, 12)
    if mic == 0:  # voices are now as the second mic hears them
        sources = [Source(*source) for source in enumerate(AZIMUTHS)]
        heard = simulate(sources, 12, mics=scene.mics[1:])
    assert result.states[-1].faults == {mic: fault}
    assert len(result.voices) == 3
    assert gain(heard, result, after) > gain(scene, clean, after) - 3


def test_with_one_mic_left_its_sound_goes_to_the_rest_and_the_ids_wait():
    scene = broken("dead", [0, 1, 3], span(3, 6))
    result = run(scene)
    assert finite(result)
    assert result.at(5).faults == {0: "dead", 1: "dead", 3: "dead"}
    np.testing.assert_array_equal(result.rest[span(4, 5.9)], scene.mix[span(4, 5.9), 2])
    assert not result.states[-1].faults
    assert list(result.voices) == ids(result.at(3))
    assert who_is_where(result.states[-1]) == who_is_where(result.at(3))
