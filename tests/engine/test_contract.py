"""What a caller can rely on, whatever is heard."""

import copy
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

import rtbss
from engine.runs import (
    decibels,
    ids,
    join,
    moving_unseen,
    play,
    resampled,
    separator,
    span,
    talker_at,
    trio,
)
from scenes import RATE, TRIANGLE, Source, simulate

RATES = [16_000, 44_100, 48_000]
FRAMINGS = [
    (16_000, {}),
    (44_100, {}),
    (48_000, {}),
    (8000, {}),
    (8000, {"engine_rate": 8000}),
    (16_000, {"engine_rate": 8000}),
    (44_100, {"engine_rate": 8000}),
    (16_000, {"frame": 512, "hop": 128}),
    (48_000, {"frame": 2048, "hop": 300}),
    (16_000, {"lookahead": 1}),
    (44_100, {"lookahead": 0.25}),
]


@cache
def talk(rate, seconds=1.5):
    return resampled(trio()[0].mix[span(0, seconds)], rate)


def through(blocks, rate):
    engine = separator(rate=rate)
    outputs = [engine.process(block) for block in blocks]
    assert [len(output.rest) for output in outputs] == [len(block) for block in blocks]
    return *join(outputs), engine.state()


@cache
def whole(rate):
    return through([talk(rate)], rate)


@pytest.mark.parametrize("rate", RATES)
@settings(max_examples=12)
@given(sizes=st.lists(st.integers(0, 3) | st.integers(0, 2000), min_size=1, max_size=40))
def test_the_output_does_not_depend_on_block_sizes(rate, sizes):
    voices, rest, state = through(np.split(talk(rate), np.cumsum(sizes)), rate)
    expected_voices, expected_rest, expected_state = whole(rate)
    assert voices
    assert (voices.keys(), state) == (expected_voices.keys(), expected_state)
    for talker, voice in voices.items():
        np.testing.assert_allclose(voice, expected_voices[talker], atol=1e-6)
    np.testing.assert_allclose(rest, expected_rest, atol=1e-6)


def test_the_default_delay_is_32_ms():
    assert separator().latency == 0.032 * RATE


@pytest.mark.parametrize(("rate", "framing"), FRAMINGS, ids=str)
def test_the_measured_delay_is_the_latency(rate, framing):
    engine, mix = separator(rate=rate, **framing), talk(rate, 3)
    output = engine.process(mix)
    spoken = sum(output.voices.values())
    for sound in spoken, spoken + output.rest:
        assert correlate(sound, mix[:, 0]).argmax() - (len(mix) - 1) == engine.latency


@pytest.mark.parametrize(
    "framing", [{}, {"frame": 512, "hop": 128}, {"hop": 300}, {"lookahead": 0.5}], ids=str
)
def test_voices_and_rest_add_up_to_the_first_mic(framing):
    run = play(separator(**framing), talk(RATE, 3))
    assert len(run.voices) > 1
    np.testing.assert_allclose(sum(run.voices.values()) + run.rest, talk(RATE, 3)[:, 0], atol=1e-6)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("leaving", ["evicted", "merged"])
def test_they_add_up_while_a_talker_is_dropped(rate, leaving):
    scene, room = dropping(leaving)
    mix = resampled(scene.mix, rate)
    run = play(separator(rate=rate, **room), mix)
    assert len(run.voices) > len(run.states[-1].talkers)
    nobody = play(separator(rate=rate), np.outer(mix[:, 0], [1, 0, 0]))  # one mic, resampled alike
    assert not nobody.voices
    np.testing.assert_allclose(sum(run.voices.values()) + run.rest, nobody.rest, atol=1e-6)


@cache
def dropping(leaving):
    if leaving == "evicted":
        sources = [Source(0, 30, spans=[(0, 1.5)]), Source(1, 150, spans=[(3, 5)])]
        return simulate(sources, 5), {"max_talkers": 1}
    return moving_unseen(), {}


@pytest.mark.parametrize("rate", RATES)
def test_hops_are_what_process_gives_without_the_delay(rate):
    engine = separator(rate=rate)
    hops = [hop for block in np.array_split(talk(rate), 37) for hop in engine.hops(block)]
    lengths = [len(hop.rest) for hop in hops]
    assert [hop.sample for hop in hops] == [0, *np.cumsum(lengths[:-1])]
    (voices, rest), (late_voices, late_rest, state) = join(hops), whole(rate)
    assert (voices.keys(), engine.state()) == (late_voices.keys(), state)
    for sound, late in (rest, late_rest), *((voices[k], late_voices[k]) for k in voices):
        late = resampled(late[engine.latency :], RATE, rate)[:RATE]
        assert decibels(sound[:RATE] - late) < decibels(late) - (100 if rate == RATE else 20)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("lost", [100, 12_345, 48_001])
@pytest.mark.parametrize("lookahead", [0, 0.32])
def test_skip_keeps_the_ids_and_a_true_timeline(rate, lost, lookahead):
    engine, mix = separator(rate=rate, lookahead=lookahead), talk(rate, 7)
    engine.hops(mix[: 3 * rate])
    before = engine.state()
    engine.skip(lost)
    hops = engine.hops(mix[3 * rate + lost :])[-30:]
    after = engine.state()
    assert after.time == pytest.approx(7 - lookahead)
    assert ids(after) == ids(before)
    for azimuth in 30, 150, 270:
        assert talker_at(after, azimuth).id == talker_at(before, azimuth).id
    voices, rest = join(hops)
    match = correlate(talk(RATE, 7)[:, 0], sum(voices.values()) + rest, "valid")
    assert abs(match.argmax() - hops[0].sample) <= (rate != RATE)


@pytest.mark.parametrize("rate", RATES)
def test_later_input_changes_nothing_earlier(rate):
    cut, mix = rate + 77, talk(rate).copy()
    mix[cut:] = 3 * mix[cut:, ::-1]
    (voices, rest, _), (first_voices, first_rest, _) = through([mix], rate), whole(rate)
    assert not np.array_equal(rest, first_rest)
    np.testing.assert_array_equal(rest[:cut], first_rest[:cut])
    for talker in voices.keys() & first_voices.keys():
        np.testing.assert_array_equal(voices[talker][:cut], first_voices[talker][:cut])


def test_an_output_and_the_callers_block_stay_as_they_were():
    engine, block = separator(), talk(RATE).copy()
    block[100] = np.nan
    given = block.copy()
    output = engine.process(block)
    rest, talkers = output.rest.copy(), output.talkers
    engine.process(np.zeros((RATE, 3)))
    np.testing.assert_array_equal(block, given)
    np.testing.assert_array_equal(output.rest, rest)
    assert output.talkers == talkers != engine.state().talkers


@pytest.mark.parametrize(
    ("positions", "cause"),
    [
        ([[0, 0]], "1 mic"),
        (0.01 * np.c_[range(9), range(9)], "9 mic"),
        (1000 * TRIANGLE, "millimetres"),
        ([[0, 0], [0.04, 0], [0, 0]], "mics 0 and 2 are at one spot"),
        ([[0, 0, 0], [0, 0, 0.04]], "above one another"),
        ([[0, 0], [np.nan, 0]], "not points"),
        ([[0, 0], [0.04]], "not points"),
        ("triangle", "not points"),
    ],
)
def test_a_bad_array_is_refused(positions, cause):
    with pytest.raises(rtbss.InputError, match=cause):
        rtbss.MicArray(positions)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate": 4000}, "sample rate"),
        ({"rate": 384_000}, "sample rate"),
        ({"engine_rate": 16}, "engine_rate"),
        ({"engine_rate": 11_025}, "multiple of 500"),
        ({"frame": 1000}, "multiple of 64"),
        ({"frame": 16_384}, "frame"),
        ({"hop": 1024}, "hop"),
        ({"talkers": 0}, "talkers"),
        ({"talkers": 17}, "raise max_talkers"),
        ({"max_talkers": 33}, "max_talkers"),
        ({"count_window": np.nan}, "count_window"),
        ({"lookahead": 1.5}, "lookahead"),
        ({"memory": 5}, "count_window"),
        ({"ignore": (400,)}, "azimuth"),
        ({"ignore": (0, 60, 120, 180, 240)}, "ignored directions"),
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_with_a_cure(options, cause):
    with pytest.raises(rtbss.InputError, match=cause) as refusal:
        separator(**options)
    assert "; " in str(refusal.value)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda engine: engine.process(np.zeros(256)), r"give \(samples, 3\)"),
        (lambda engine: engine.process(np.zeros((3, 256))), r"give \(samples, 3\)"),
        (lambda engine: engine.hops(np.zeros((256, 2))), r"give \(samples, 3\)"),
        (lambda engine: engine.process(np.zeros((9, 3)), np.zeros(9)), "playback=True"),
        (lambda engine: engine.fix_count(0), "talkers is 0"),
        (lambda engine: engine.name(7, "Door"), "no talker 7"),
    ],
)
def test_a_bad_call_is_refused_and_does_no_harm(call, cause):
    engine = separator()
    with pytest.raises(rtbss.InputError, match=cause):
        call(engine)
    np.testing.assert_array_equal(engine.process(talk(RATE)).rest, whole(RATE)[1])


@pytest.mark.parametrize(("kind", "offset"), [(np.int16, 0), (np.int32, 0), (np.uint16, 1)])
def test_integers_are_scaled_to_their_full_range(kind, offset):
    half = 2 ** (np.iinfo(kind).bits - 1)
    integers = ((talk(RATE) + offset) * half).astype(kind)
    floats = integers / half - offset
    found, expected = (
        rtbss.Separator(rtbss.MicArray(TRIANGLE), playback=True).process(sound, sound[::-1, 0])
        for sound in (integers, floats)
    )
    assert found.talkers and found.talkers == expected.talkers
    np.testing.assert_array_equal(found.rest, expected.rest)


def test_integers_of_no_known_range_are_refused():
    with pytest.raises(rtbss.InputError, match=r"int64.*give floats"):
        separator().process([[1000, 2000, 3000]])


@pytest.mark.parametrize("rate", [RATE, 48_000])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))]
)
def test_a_copy_goes_on_as_the_original_does_and_leaves_it_alone(rate, clone):
    played, ahead = talk(rate, 6)[::-1, 0], rtbss.Settings(lookahead=0.2 * (rate != RATE))
    mix = talk(rate, 6) + np.outer(np.roll(played, rate // 20), [0.5, 0.4, 0.3])
    engine, untouched = (
        rtbss.Separator(rtbss.MicArray(TRIANGLE), rate, settings=ahead, playback=True) for _ in "ab"
    )
    for each in engine, untouched:
        each.process(mix[: rate + 77], played[: rate + 77])
    *others, expected = (
        each.process(mix[rate + 77 :], played[rate + 77 :])
        for each in (clone(engine), engine, untouched)
    )
    for output in others:
        assert output.talkers and output.talkers == expected.talkers
        np.testing.assert_array_equal(output.rest, expected.rest)


@pytest.mark.parametrize(("first", "then"), [("hops", "process"), ("process", "hops")])
def test_hops_and_process_do_not_mix(first, then):
    engine = separator()
    getattr(engine, first)(talk(RATE))
    with pytest.raises(rtbss.InputError, match=f"fed through {first}"):
        getattr(engine, then)(talk(RATE))


NO_COMPILING = """
import sys
import numpy as np
from numba.core import event
import rtbss

sound = np.load(sys.argv[1])
array, settings = rtbss.MicArray(sound["mics"]), rtbss.Settings(ignore=(330,), lookahead=0.1)
engine, live = (rtbss.Separator(array, 48_000, settings=settings, playback=True) for _ in range(2))
with event.install_recorder("numba:compiler_lock") as recorder:  # held to compile, and to load
    mix = sound["mix"]
    played = np.random.default_rng(0).normal(0, 0.03, len(mix))
    engine.process(mix[:48_000], played[:48_000])
    engine.process(mix[48_000:])
    engine.process(np.asfortranarray(mix[:96_000] * [0, 1, 1]))
    live.skip(1000)
    live.hops(mix[:96_000:2])
    odd = rtbss.Settings(engine_rate=8000, frame=256, hop=100, max_talkers=1)
    for mics in range(2, 9):
        array = rtbss.MicArray(np.random.default_rng(mics).uniform(0, 0.1, (mics, 3)))
        rtbss.Separator(array, settings=odd).process(np.ones((999, mics)))
    print(engine.state().count > 0, len(recorder.buffer))
"""


def test_no_kernel_is_compiled_or_loaded_after_construction(kernels, tmp_path):
    """In a process of its own, where no other test has run a kernel."""
    path = Path(tmp_path, "sound.npz")
    np.savez(path, mics=TRIANGLE, mix=resampled(np.r_[moving_unseen().mix, talk(RATE, 3)], 48_000))
    result = subprocess.run([sys.executable, "-c", NO_COMPILING, path], capture_output=True)
    assert result.stdout.split() == [b"True", b"0"], result.stderr.decode()
