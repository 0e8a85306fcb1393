"""What a lookahead and a whole recording add to the live engine."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtbss
from engine.runs import decibels, join, play, resampled, run, separator, span, trio
from rtbss.whole.hearing import LOOK
from rtbss.whole.timeline import FADE, LATE, REACH, Timeline
from scenes import RATE, TRIANGLE, Source, circle, degrees_apart, si_sdr, simulate

ARRAY, REVERB = rtbss.MicArray(TRIANGLE), rtbss.Settings(keep_reverb=True)


@cache
def newcomer():
    return simulate([Source(0, 40, spans=[(0.5, 4)]), Source(1, 200, spans=[(3, 7)])], 7.5)


def first_word(voice):
    """The dB that it has of the second talker's first quarter of a second."""
    truth = newcomer().voices[:, 1]
    start = np.argmax(abs(truth) > 0.1 * abs(truth).max())
    word = slice(start, start + RATE // 4)
    return decibels(voice[word]) - decibels(truth[word])


def test_foresight_saves_a_first_word():
    live, ahead = (run(newcomer(), keep_reverb=True, lookahead=each) for each in (0, 1))
    whole = rtbss.separate(newcomer().mix, RATE, ARRAY, settings=REVERB)
    assert min(first_word(ahead.voices[2]), first_word(whole.voices[2])) > -3
    assert first_word(live.voices[2]) < first_word(ahead.voices[2]) - 2


def test_with_a_lookahead_a_state_tells_of_the_voices_that_come_with_it():
    live, ahead = (run(newcomer(), lookahead=each) for each in (0, 0.512))
    for time in np.arange(1.024, 7, 0.32):
        now, then = (
            {each.id for each in it.at(time).talkers if each.speaking} for it in (live, ahead)
        )
        assert now == then


def test_foresight_does_not_lose_someone_who_walks():
    scene = simulate([Source(0, (20, 160)), Source(1, 270)], 8)
    live, ahead = (run(scene, keep_reverb=True, lookahead=each) for each in (0, 1))
    assert (scene.gains(ahead.voices.values()) > scene.gains(live.voices.values()) - 0.5).all()


def test_what_was_said_while_muted_does_not_come_out_later():
    engine, mix = separator(lookahead=1), trio()[0].mix
    before = engine.hops(mix[span(0, 3)])
    engine.mute(1)
    muted = engine.hops(mix[span(3, 5)])
    engine.mute(1, False)
    voice = join(before + muted + engine.hops(mix[span(5, 8)]))[0][1]
    assert not voice[span(3, 4.95)].any()
    assert voice[span(5.1, 6)].any()


def test_a_lookahead_outlasts_a_lost_mic():
    scene = simulate([Source(0, 40), Source(1, 200)], 8, mics=circle(4, 0.032))
    scene.mix[span(3, 8), 2] = 0
    found = play(separator(scene.mics, keep_reverb=True, lookahead=1), scene.mix)
    assert found.states[-1].faults == {2: "dead"}
    assert scene.gains(found.voices.values(), span(5, 8)).min() > 6


@pytest.mark.parametrize("rate", [8000, RATE, 44_100])
def test_a_whole_recording_gives_aligned_voices_and_their_turns(rate):
    mix = resampled(newcomer().mix, rate)
    result = rtbss.separate(mix, rate=rate, array="triangle")
    assert si_sdr(sum(result.voices.values()) + result.rest, mix[:, 0]) > 20
    assert degrees_apart(np.array([result.azimuths[1], result.azimuths[2]]), [40, 200]).max() < 6
    for talker, spoken in (1, (0.5, 4)), (2, (3, 7)):
        turns = [turn for turn in result.turns if turn.talker == talker]
        assert (turns[0].start, turns[-1].end) == pytest.approx(spoken, abs=0.45)


def test_people_who_swap_seats_have_every_word_of_their_own():
    before, after = [(0, 6)], [(16, 22)]
    seats = [(0, 40, before), (1, 200, [(6, 12)]), (0, 200, after), (1, 40, [(22, 28)])]
    scene = simulate([Source(k, at, spans=spans) for k, at, spans in seats], 28, seed=3)
    voices = rtbss.separate(scene.mix, RATE, ARRAY, settings=REVERB).voices
    assert list(voices) == [1, 2]
    for talker, voice in voices.items():
        assert si_sdr(voice, scene.voices[:, talker - 1 :: 2].sum(axis=1)) > 15


def test_a_newcomer_after_a_break_is_not_taken_for_someone_known():
    scene = simulate([Source(0, 40, spans=[(0, 7)]), Source(1, 200, spans=[(12, 19)])], 19)
    assert list(rtbss.separate(scene.mix, RATE, ARRAY).voices) == [1, 2]


@pytest.mark.parametrize("samples", [0, 1, RATE])
def test_silence_has_no_talker(samples):
    result = rtbss.separate(np.zeros((samples, 3)), array=ARRAY)
    assert (result.voices, result.turns, len(result.rest)) == ({}, [], samples)


@pytest.mark.parametrize(
    ("shape", "array", "cause"),
    [
        ((RATE,), None, "mono"),
        ((RATE, 3), None, "too little sound"),
        ((3, RATE), ARRAY, r"give \(samples, channels\)"),
        ((RATE, 2), ARRAY, "2 channel"),
        ((RATE, 3), "square", "triangle"),
    ],
)
def test_a_recording_that_cannot_be_used_is_refused(shape, array, cause):
    with pytest.raises(rtbss.InputError, match=cause):
        rtbss.separate(np.zeros(shape), array=array)


@settings(max_examples=40)
@given(st.dictionaries(st.integers(0, 400), st.integers(0, 3), min_size=1))
def test_a_source_is_its_talkers_when_they_speak_and_never_given_out_twice(heard):
    steps, talkers = np.transpose(sorted(heard.items()))
    looks = np.zeros(len(steps), LOOK)
    looks["time"], looks["speech"] = 0.032 * steps + LATE, 1
    times, shares = np.arange(15_000) / 1000, np.zeros((4, 15_000))
    for talker, share in Timeline(looks, talkers, rtbss.Settings()).shares(0, times):
        shares[talker] = share
    assert shares.min() > -1e-6 and shares.sum(axis=0).max() < 1 + 1e-6
    np.testing.assert_allclose(shares[talkers, 32 * steps], talkers > 0, atol=1e-6)
    assert not shares[:, times > 0.032 * steps[-1] + REACH + FADE].round(6).any()
