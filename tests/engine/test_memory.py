"""People pass from one Separator to the next, and a room changes while it runs."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from engine.runs import decibels, ids, join, separator, span, talker_at
from rtbss import InputError, Seat
from scenes import Source, simulate

PLACES = 30, 150, 270


@cache
def round_of(places, seed=0):
    """Each speaks for 6 s."""
    sources = [Source(k, at, spans=[(6 * k, 6 * k + 6)]) for k, at in enumerate(places)]
    return simulate(sources, 6 * len(places), seed=seed).mix


@cache
def _met():
    engine = separator(seats=(Seat("Window", 30),))
    engine.hops(round_of(PLACES))
    engine.name(2, "Bob")
    return engine


def met():
    return copy.copy(_met())


def loudest(engine, mix, turn, start=3, end=6):
    """Whose voice, or with 0 the rest, has most of that part of a turn."""
    voices, rest = join(engine.hops(mix[span(6 * turn, 6 * turn + 6)]))
    voices[0] = rest
    return max(voices, key=lambda talker: decibels(voices[talker][span(start, end)]))


def test_people_are_on_their_own_channels_from_the_first_second():
    engine = separator(seats=(Seat("Window", 30),))
    engine.recall(met().remember(), away=2)
    state = engine.state()
    assert [(t.id, t.name) for t in state.talkers] == [(1, "Window"), (2, "Bob"), (3, None)]
    assert [t.counted for t in state.talkers] == [False, True, True]
    assert [talker_at(state, azimuth).id for azimuth in PLACES] == [1, 2, 3]
    mix = round_of((*PLACES, 90), seed=1)
    assert [loudest(engine, mix, turn, 0, 1) for turn in (2, 0, 1)] == [3, 1, 2]
    assert loudest(engine, mix, 3) == 4


def test_voiceprints_find_people_who_changed_seats_meanwhile():
    engine = separator()
    engine.recall(met().remember(), away=3600)
    mix = round_of((150, 30, 270), seed=1)
    assert [loudest(engine, mix, turn) for turn in range(3)] == [1, 2, 3]
    assert ids(engine.state()) == [1, 2, 3]


def test_with_another_voice_model_people_are_known_by_place_and_learned_anew():
    engine = separator()
    engine.recall(replace(met().remember(), voice_model="another"), away=3600)
    assert [person.speech for person in engine.remember().people] == [0, 0, 0]
    engine.skip(600 * 16_000)
    assert [loudest(engine, round_of(PLACES, seed=1), turn) for turn in (2, 0, 1)] == [3, 1, 2]
    assert all(person.speech > 3 for person in engine.remember().people)
    assert ids(engine.state()) == [1, 2, 3]


def test_people_expire_while_away_and_their_ids_are_not_given_again():
    engine = separator(memory=100)
    engine.recall(met().remember(), away=97)
    assert ids(engine.state()) == [3]
    engine.recall(met().remember(), away=101)
    assert loudest(engine, round_of(PLACES), 0) == 4


def test_a_smaller_room_keeps_the_named_and_the_last_heard():
    engine = separator(max_talkers=2)
    engine.recall(met().remember())
    assert ids(engine.state()) == [2, 3]


def test_a_muted_talker_is_in_no_output_and_stays_muted():
    engine, other, turn = met(), met(), round_of(PLACES, seed=1)[span(12, 14)]
    engine.mute(3)
    (voices, rest), (heard, usual) = join(engine.hops(turn)), join(other.hops(turn))
    assert heard[3][256:].any() and not voices[3][256:].any()
    assert np.array_equal(rest, usual)
    assert [(t.muted, t.speaking) for t in engine.state().talkers][2] == (True, False)
    later = separator()
    later.recall(engine.remember())
    assert not join(later.hops(turn))[0][3].any()
    later.mute(3, False)
    assert join(later.hops(turn))[0][3].any()
    with pytest.raises(InputError, match="no talker 9"):
        later.mute(9)


def test_seats_and_ignored_directions_change_while_it_runs():
    engine, mix = met(), round_of(PLACES, seed=1)
    engine.set_seats([Seat("Door", 270)])
    assert [talker.name for talker in engine.state().talkers] == [None, "Bob", "Door"]
    engine.ignore([150, 90])
    assert [loudest(engine, mix, turn) for turn in (0, 1)] == [1, 0]
    engine.hops(mix[span(7, 9)])
    assert [source.azimuth for source in engine.state().sources] == [150]
    engine.ignore([])
    assert loudest(engine, mix, 1) == 2
    assert engine.state().sources == ()
    with pytest.raises(InputError, match="ignored azimuth"):
        engine.ignore([400])
