"""One id for each person, wherever they go, and none for anything else. Voices are synthetic."""

from functools import cache

import numpy as np
import pytest

from engine.runs import (
    decibels,
    ids,
    moving_unseen,
    play,
    resampled,
    run,
    separator,
    span,
    talker_at,
)
from rtbss import Seat
from scenes import RATE, Source, simulate, voice

CLOCK = np.arange(12 * RATE) / RATE
NAMES = Seat("Ann", 30), Seat("Bob", 150), Seat("Cy", 270)


def speakers(result, start, end):
    """The ids that speak in most states of that time."""
    states = result.between(start, end)
    said = [talker.id for state in states for talker in state.talkers if talker.speaking]
    return {talker for talker in said if said.count(talker) > len(states) / 2}


@cache
def round_of(azimuths, seed=0):
    """Three speak for 6 s each."""
    sources = [Source(k, at, spans=[(6 * k, 6 * k + 6)]) for k, at in enumerate(azimuths)]
    return simulate(sources, 18.5, seed=seed).mix


@pytest.mark.parametrize("pause", [8, 3 * 3600], ids=["a short break", "hours"])
@pytest.mark.parametrize(
    "places",
    [(150, 30, 270), (90, 150, 330), (110, 230, 350)],
    ids=["swap", "move", "turned array"],
)
def test_ids_and_names_follow_people_to_other_seats(places, pause):
    engine = separator(seats=NAMES)
    engine.hops(round_of((30, 150, 270)))
    engine.skip(pause * RATE)
    for turn, (azimuth, seat) in enumerate(zip(places, NAMES, strict=True)):
        hops = engine.hops(round_of(places, seed=1)[span(6 * turn, 6 * turn + 6)])[-150:]
        talker = talker_at(engine.state()._replace(talkers=heard_in(hops, engine)), azimuth)
        assert (talker.id, talker.name) == (turn + 1, seat.name)
    assert ids(engine.state()) == [1, 2, 3]


def heard_in(hops, engine):
    """The talkers whose voices have a tenth or more of these hops' power."""
    power = {
        t: sum(np.square(hop.voices[t.id]).sum() for hop in hops) for t in engine.state().talkers
    }
    return tuple(talker for talker in power if power[talker] > 0.1 * sum(power.values()))


def test_someone_who_moves_unseen_is_merged_into_their_first_id():
    engine, mix = separator(), moving_unseen().mix
    engine.process(mix[span(0, 6)])
    assert ids(engine.state()) == [1, 2]
    engine.name(2, "Di")
    later = play(engine, mix[span(6, 16)])
    assert later.states[-1].talkers == (talker := talker_at(later.states[-1], 220),)
    assert (talker.id, talker.name, talker.merged) == (1, "Di", (2,))
    assert decibels(later.voices[1][span(7, 10)]) > decibels(later.rest[span(7, 10)]) + 6


def test_a_stranger_in_someones_seat_gets_an_id_of_their_own():
    sources = [Source(0, 60, spans=[(0, 8), (36, 42)]), Source(1, 60, spans=[(18, 26)])]
    result = run(simulate(sources, 42))
    assert [speakers(result, *turn) for turn in ((4, 8), (22, 26), (39, 42))] == [{1}, {2}, {1}]


def test_someone_who_sways_keeps_one_id():
    poses = [(100, 125), (125, 75), (75, 125), (125, 75), (75, 100)]
    scene = np.concatenate(
        [simulate([Source(2, pose)], 1.6, seed=1 + n).mix for n, pose in enumerate(poses * 2)]
    )
    result = play(separator(), scene)
    assert list(result.voices) == [1]
    assert decibels(result.voices[1]) > decibels(result.rest) + 3


def test_sixteen_seats_are_remembered_by_default():
    """The six voices at three paces stand in for more people."""
    engine, people = (
        separator(),
        [(k % 6, (20, 23, 17)[k // 6], 22.5 * (7 * k % 16)) for k in range(16)],
    )
    for seed in 1, 2:
        for number, (who, pace, azimuth) in enumerate(people, 1):
            sound = resampled(voice(who), pace, 20)[seed * 4 * RATE :]
            engine.process(simulate([Source(sound, azimuth, spans=[(0, 3)])], 3.4).mix)
            assert talker_at(engine.state(), azimuth).id == number
    assert len(engine.state().talkers) == 16


NOISES = {
    "beeper": lambda: np.sin(2 * np.pi * 880 * CLOCK) * (CLOCK % 1 > 0.5),
    "motor": lambda: (
        sum(np.sin(n * 2 * np.pi * (130 * CLOCK + 4 * np.sin(CLOCK))) / n for n in range(1, 20))
        * (CLOCK % 4 > 1.5)
    ),
    "melody": lambda: (
        sum(
            np.sin(n * 2 * np.pi * 220 * 2 ** (CLOCK // 0.4 * 7 % 12 / 12) * CLOCK) / n**2
            for n in range(1, 9)
        )
        * np.exp(-5 * (CLOCK % 0.4))
    ),
}


@pytest.mark.parametrize("told", [None, 1])
@pytest.mark.parametrize("noise", NOISES)
def test_a_noise_gets_no_id_takes_no_place_and_is_kept_out_of_the_voice(noise, told):
    scene = simulate([Source(4, 60, spans=[(6, 12)]), Source(NOISES[noise](), 200, 1.2, -3)], 12)
    result = run(scene, talkers=told, keep_reverb=True)
    assert not result.at(5.9).talkers
    assert list(result.voices) == [talker_at(result.states[-1], 60).id]
    assert scene.gains(result.voices.values(), span(7, 12))[0] > 6


def test_a_forgotten_voice_is_erased():
    engine = separator(count_window=1, memory=2)
    state = engine.engine.roster.identity
    engine.process(simulate([Source(0, 60)], 4).mix)
    assert state.prints.any() and state.recent.any()
    engine.process(simulate([], 3).mix)
    assert not (engine.state().talkers or state.prints.any() or state.recent.any())
    assert not (state.scratch.any() or state.verdicts["voice"].any())
    assert not engine.engine.stages.speech.states[:, 1].any()


def test_the_voiceprint_of_a_source_that_was_dropped_is_erased():
    engine = separator()
    engine.process(simulate([Source(0, 60, spans=[(0, 3)])], 5).mix)
    (k,), state = engine.engine.sources.found, engine.engine.roster.identity
    assert state.recent[k].any()
    engine.engine.sources.drop(k)
    engine.process(simulate([], 0.1).mix)
    assert not state.recent[k].any()
