from itertools import chain, repeat

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, lfilter, resample_poly

from geometry.talks import SHAPES, spacing_error, talk, xy
from rtbss import Array, InputError, Separator
from rtbss.geometry import refine, survey
from scenes import RATE, TRIANGLE, Source, degrees_apart, simulate, voice

CLOSE = 0.12  # of the array's width
NOISE = np.random.default_rng(0).standard_normal((len(talk()), 3), np.float32)


def find(sound, rate=RATE):
    array, notes = survey([np.float32(sound)], rate)
    return array, " ".join(notes)


@pytest.mark.parametrize(
    ("shape", "axes", "words"),
    [
        ("triangle", [True, True, False], "3 mics in a plane"),
        ("square", [True, True, False], "4 mics in a plane"),
        ("wide", [True, True, False], "3 mics in a plane"),
        ("pair", [True, False, False], "2 mics in a line"),
        ("shuffled line", [True, False, False], "4 mics in a line"),
        ("tetrahedron", [True, True, True], "4 mics in three dimensions"),
    ],
)
def test_the_shape_is_found_with_no_axis_too_many(shape, axes, words):
    array, notes = find(talk(shape))
    assert array.channels == tuple(range(len(SHAPES[shape])))
    assert spacing_error(array, SHAPES[shape]) < CLOSE * (1 + axes[2])  # heights sound less
    assert array.mics.positions.any(axis=0).tolist() == axes
    assert words in notes and "Directions are relative" in notes and "rough" not in notes


def test_the_engine_finds_everyone_with_it(kernels):
    array, _ = find(talk())
    azimuths = [each.azimuth for each in Separator(array.mics).process(talk()).talkers]
    # The triangle is drawn as a survey lays one down, so here the directions are the true ones.
    assert degrees_apart(np.array(azimuths), np.array([20, 150, 260, 100])).max() < 8


def test_an_array_on_a_wall_is_stood_up():
    mics = SHAPES["square"][:, [0, 2, 1]]
    turns = [Source(n, 30 + 40 * n, 1.8, spans=[(3 * n, 3 * n + 3)]) for n in range(4)]
    array, notes = find(simulate(turns, 12, mics=mics).mix)
    assert "upright" in notes and not array.mics.positions[:, 1].any()
    assert array.mics.positions[3, 2] > 0.005 > -0.005 > array.mics.positions[1, 2]


def test_of_too_many_mics_the_first_and_its_neighbours_stay():
    array, notes = find(talk("ten"))
    assert len(array.mics) == 8 and array.channels[0] == 0 and {1, 2, 8, 9} < {*array.channels}
    assert spacing_error(array, SHAPES["ten"][list(array.channels)]) < CLOSE
    assert "past the limit of 8 mics" in notes


def gated(sound):
    level = lfilter([0.005], [1, -0.995], sound**2)
    return sound * np.minimum(level / level.mean(), 1)


OTHERS = {
    "silent": (lambda mics: 0 * mics[:, 0] + 0.01, "is silent"),
    "hiss": (lambda mics: 0.01 * NOISE[:, 0], "does not hear the room"),
    "subwoofer": (
        lambda mics: lfilter(*butter(4, 100, fs=RATE), mics[:, 0]) + 1e-4 * NOISE[:, 0],
        "does not hear the room",
    ),
    "mix": (lambda mics: mics.mean(axis=1), "is a mix of other channels"),
    "late": (lambda mics: np.roll(mics.mean(axis=1), 900), "is out of step"),
    "gated": (lambda mics: gated(mics.mean(axis=1)), "is processed"),
    "other talk": (lambda mics: voice(5)[: len(mics)], "does not hear the room"),
}


@pytest.mark.parametrize("other", OTHERS)
def test_a_first_channel_that_is_no_mic_is_left_out(other):
    make, words = OTHERS[other]
    array, notes = find(np.c_[make(talk()), talk()])
    assert (array.channels, array.playback_channel) == ((1, 2, 3), None)
    assert f"channel 0 {words}" in notes and spacing_error(array, TRIANGLE) < CLOSE


def test_copies_and_an_inverted_mic_are_left_out():
    mics = talk("square") * [1, 0.3, -1, 2]
    array, notes = find(np.c_[mics, mics[:, 0], -0.5 * mics[:, 3]])
    assert array.channels == (0, 1, 3)
    assert "2 is inverted; channel 4 is a copy of channel 0; channel 5 is a copy of" in notes


def test_a_copy_with_noise_of_its_own_is_left_out():
    array, notes = find(np.c_[talk(), talk()[:, 1] + 2e-4 * NOISE[:, 0]])
    assert array.channels == (0, 1, 2) and "3 sounds the same as channel 1" in notes


def test_two_processed_channels_do_not_outvote_two_mics():
    beams = [np.roll(gated(talk("pair") @ weights), 800) for weights in ([0.7, 0.3], [0.3, 0.7])]
    assert find(np.c_[*beams, talk("pair")])[0].channels == (2, 3)


@pytest.mark.parametrize("late", [0, 2400])
def test_playback_is_told_from_a_mic_at_someones_mouth(late):
    far = voice(4)[: 4 * RATE]
    echo = simulate([Source(far, 310, 0.5, spans=[(0, 4)])], 4, rt60=0.25).mix
    mics = np.r_[talk(), np.roll(echo, late, axis=0)]
    line = np.r_[np.zeros(len(talk())), far]
    array, notes = find(np.c_[mics, line])
    assert (array.channels, array.playback_channel) == ((0, 1, 2), 3) and "Left out" not in notes
    array, _ = find(np.c_[mics, line + 0.1 * np.roll(mics[:, 0], 30)])
    assert (array.channels, array.playback_channel) == ((0, 1, 2), None)


@pytest.mark.parametrize("rate", [8000, 44_100, 192_000])
def test_any_rate(rate, kernels):
    array, _ = find(resample_poly(talk(), rate, RATE), rate)
    assert spacing_error(array, TRIANGLE) < CLOSE


def test_lossy_sound(tmp_path):
    soundfile.write(tmp_path / "talk.ogg", talk("square"), RATE, "OPUS", compression_level=0.85)
    array, _ = find(soundfile.read(tmp_path / "talk.ogg")[0])
    assert spacing_error(array, SHAPES["square"]) < CLOSE


def test_damage_hum_and_level_change_little():
    hum = 0.2 * np.sin(2 * np.pi * 50 * np.arange(len(talk())) / RATE)[:, None]
    sound = 1e-3 * (talk() + hum + 0.3)
    sound[20_000:20_100], sound[50_000, 1], sound[90_000, 2] = np.nan, np.inf, 1e30
    assert spacing_error(find(sound)[0], TRIANGLE) < CLOSE


def test_it_waits_through_quiet_and_then_reads_no_more_than_it_needs():
    talks = iter([talk()] * 30)
    array, _ = survey(chain(repeat(1e-4 * NOISE, 20), talks), RATE)
    assert spacing_error(array, TRIANGLE) < CLOSE and len(list(talks)) >= 25


def test_it_reads_on_while_only_one_person_has_talked():
    alone = talk()[: 3 * RATE]
    assert "positions are rough" in " ".join(survey([alone] * 15, RATE).notes)
    assert "rough" not in " ".join(survey([alone] * 15 + [talk()], RATE).notes)


def test_the_result_does_not_depend_on_the_blocks():
    assert survey(np.array_split(talk(), 777), RATE) == survey([talk()], RATE)


@pytest.mark.parametrize(
    ("sound", "words"),
    [
        (lambda: talk()[:, :1], "is mono.*two mics or more"),
        (lambda: talk()[:, [0, 0]], "channel 1 is a copy of channel 0.*record two or more"),
        (lambda: talk()[:, :2] * [0, 1], "channel 0 is silent"),
        (lambda: np.c_[talk()[:, 0], np.roll(talk()[:, 1], 500)], "out of step.*on one device"),
        (xy, "at the same moment.*3 to 6 cm"),
        (lambda: talk()[:RATE], "too little sound.*1.0 s.*give 2 s"),
        (lambda: 0 * talk(), "too little sound"),
        (lambda: np.nan * talk(), "too little sound"),
        (lambda: NOISE, "too little sound"),
        (lambda: talk()[:0], "too little sound"),
    ],
)
def test_a_refusal_has_the_cause_and_the_cure(sound, words):
    with pytest.raises(InputError, match=words):
        find(sound())


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "ten"])
def test_a_right_drawing_is_kept(shape):
    drawn = Array.of(SHAPES[shape] + 0.00012345)
    assert refine(drawn, [talk(shape)], RATE).array == drawn


@pytest.mark.parametrize("stretch", [0.6, [1.5, 1, 1]])
def test_a_wrong_drawing_is_corrected_where_it_lies(stretch):
    mics = SHAPES["square"][:, [1, 0, 2]] + [0.2, 0, 0.7]  # the mirror image that the user drew
    drawn = Array.of((mics - [0.2, 0, 0.7]) * stretch + [0.2, 0, 0.7], [1, 2, 3, 4], 5, True)
    array, notes = refine(drawn, [np.c_[NOISE[:, 0], talk("square")]], RATE)
    assert array.mics.positions == pytest.approx(mics, abs=0.004) and "moved by" in notes[0]
    assert (array.channels, array.playback_channel, array.playback_optional) == (
        (1, 2, 3, 4),
        5,
        True,
    )
