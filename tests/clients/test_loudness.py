import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meter import loudness, speech
from rtbss_client import Leveller
from rtbss_client.audio.loudness import CEILING, FIRST_GAIN
from scripted import HOP, RATE


def level(*voices, size=HOP):
    leveller, rows = Leveller(), np.float32(voices)
    blocks = np.split(rows, range(size, rows.shape[1], size), axis=1)
    return np.hstack([list(leveller.level(dict(enumerate(b)), RATE).values()) for b in blocks])


def gain(before, after):
    return 20 * np.log10(np.std(after) / np.std(before))


def noise(seconds, decibels):
    return np.random.default_rng(0).normal(0, 10 ** (decibels / 20), seconds * RATE)


@pytest.mark.parametrize(("voice", "lufs", "size"), [(0, -52, HOP), (1, -40, 4000), (2, -12, 160)])
def test_speech_comes_out_at_an_ordinary_loudness_and_on_time(voice, lufs, size):
    [out] = level(said := speech(voice, lufs), size=size)
    assert loudness(out) == pytest.approx(-20, abs=1.5)
    assert np.array_equal(np.sign(out), np.sign(said))


def test_a_near_and_a_far_talker_come_out_alike():
    near, far = speech(3, -30), speech(4, -50)
    outs = level([*near, *0 * far], [*0 * near, *far])
    assert [loudness(out) for out in outs] == pytest.approx([-20, -20], abs=1.5)


@pytest.mark.parametrize("change", [-15, 15])
def test_the_gain_follows_a_talker_who_changes(change):
    [out] = level([*speech(1, -40), *np.tile(speech(1, -40 + change), 3)])
    assert loudness(out[-10 * RATE :]) == pytest.approx(-20, abs=2)


def test_noise_in_a_long_pause_is_not_pumped_up():
    said, hiss = speech(0, -45), noise(40, -62)
    [out] = level(hiss + np.pad(said, (0, 30 * RATE)))
    assert gain(hiss[-RATE:], out[-RATE:]) < gain(said, out[: len(said)]) + 3
    assert gain(hiss, level(hiss)[0]) == pytest.approx(FIRST_GAIN, abs=0.1)


def test_leakage_is_not_pumped_up():
    own, other = speech(0, -45), np.tile(speech(1, -45), 3)
    out, _ = level([*own, *other / 5], [*0 * own, *other])
    assert gain(other[-len(own) :] / 5, out[-len(own) :]) < gain(own, out[: len(own)]) + 3


def test_a_knock_does_not_leave_the_talker_faint():
    said = speech(1, -50)
    [out] = level([*said, *noise(1, -10)[:1600], *said])
    assert loudness(out[len(said) + RATE :]) == pytest.approx(-20, abs=2.5)


@given(st.lists(st.integers(-450, 20), min_size=1, max_size=30), st.integers(1, 2000))
def test_nothing_clips(levels, size):
    sound = np.concatenate([noise(1, decibels)[:size] for decibels in levels])
    outs = level(sound, sound, sound[::-1], size=size)
    assert abs(np.vstack([outs, outs.sum(axis=0)])).max() <= 10 ** (CEILING / 20) + 1e-5
