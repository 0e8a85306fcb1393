"""What is done to the audio once it has come: formats, utterances, slots and playout."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss_client import Block, Event, Format, Health, State, Talker
from rtbss_client.audio.formats import Converter
from rtbss_client.audio.playout import CUSHION, EXCESS, Playout
from rtbss_client.audio.slots import Slots
from rtbss_client.receive.utterances import Cutter
from scripted import HOP, RATE, hum

WHERE = {"endpoint": "ipc://room", "room": "main"}
ENDED = Event(kind="ended", time=0, **WHERE)


def block(sample, voices, rest=None, rate=RATE, lost=0):
    rest = np.zeros(HOP, np.float32) if rest is None else rest
    stamp = {"session": "a", "rate": rate, "sample": sample, "captured": 100 + sample / rate}
    return Block(voices=voices, rest=rest, lost=lost, **stamp, **WHERE)


def convert(format, blocks):
    converter = Converter(None, format)
    return [out for item in (*blocks, ENDED) for out in converter(item)]


@settings(max_examples=30)
@given(
    rates=st.tuples(*[st.sampled_from([8000, 16_000, 44_100, 48_000])] * 2),
    block_ms=st.sampled_from([10, 20]),
    sizes=st.lists(st.integers(1, 900), min_size=1, max_size=8),
    start=st.integers(0, 2**33),
)
def test_a_format_keeps_the_sound_and_its_time(rates, block_ms, sizes, start):
    (rate, wanted), edges = rates, (start + np.cumsum([0, *sizes, 900])).tolist()
    blocks = [
        block(a, {3: hum(3, a, b - a, rate)}, hum(1, a, b - a, rate), rate)
        for a, b in pairwise(edges)
    ]
    out = convert(Format(rate=wanted, block_ms=block_ms), blocks)
    size = wanted * block_ms // 1000
    assert [(b.sample, len(b.rest)) for b in out] == [
        (out[0].sample + n * size, size) for n in range(len(out))
    ]
    assert out[0].time <= start / rate and out[-1].end / wanted >= edges[-1] / rate
    assert out[-1].captured == pytest.approx(100 + out[-1].time, abs=1e-6)
    voice = np.concatenate([b.voice(3) for b in out])
    times = (out[0].sample + np.arange(len(voice))) / wanted
    inner = (times > start / rate + 0.004) & (times < edges[-1] / rate - 0.004)
    expected = hum(3, out[0].sample, len(voice), wanted)
    np.testing.assert_allclose(voice[inner], expected[inner], atol=2e-4)


@given(st.lists(st.sampled_from([0, 0, 1, 100, 256, 5000]), min_size=1, max_size=12))
def test_gaps_are_told_and_blocks_never_overlap(gaps):
    ends = np.cumsum(np.add([0, *gaps], HOP)).tolist()
    sound = np.ones(HOP, np.float32)
    blocks = [block(e - HOP, {}, sound, lost=gap) for e, gap in zip(ends, [0, *gaps], strict=True)]
    out = convert(Format(rate=48_000, block_ms=20), blocks)
    assert all(a.end <= b.sample for a, b in pairwise(out))
    assert all(b.lost for a, b in pairwise(out) if a.end < b.sample)
    assert sum(b.lost for b in out) <= 3 * sum(gaps)
    assert sum(b.lost for b in out) >= 3 * (sum(gaps) - sum(gaps[-2:]))


def test_going_down_in_rate_lets_no_alias_through():
    blocks = [block(n, {}, hum(20, n, HOP)) for n in range(0, 20 * HOP, HOP)]  # 5 kHz
    out = np.concatenate([b.rest for b in convert(Format(rate=8000), blocks)])
    assert len(out) == 10 * HOP and abs(out[100:-100]).max() < 0.2 * 10 ** (-70 / 20)


def test_pcm16_clips_and_never_wraps():
    loud = np.float32([0.75, -0.75, 2, -2])
    [out] = convert(Format(pcm16=True), [block(0, {1: loud, 2: loud}, 0 * loud)])
    assert out.voices[1].tolist() == [24576, -24576, 32767, -32768]
    assert out.clean.tolist() == [32767, -32768] * 2


@pytest.mark.parametrize("options", [{"rate": 48}, {"block_ms": 0.02}, {"block_ms": np.nan}])
def test_senseless_formats_are_refused(options):
    with pytest.raises(ValueError, match="use"):
        Format(**options)


def utterances(spans, seconds, *, late=0.2, gap=(0, 0), quiet=None, **options):
    """Talker 1 says ones in `spans`. As with the engine, the first `late` s go to the rest."""
    cutter, items, end = Cutter(**{"pause": 0.5, "longest": 30.0} | options), [], 0
    for sample in range(0, seconds * RATE, HOP):
        time = sample / RATE
        if gap[0] <= time < gap[1]:
            continue
        level = any(a <= time < b for a, b in spans) * (0.1 if time == quiet else 1)
        sound = np.full(HOP, level, np.float32)
        noticed = any(a + late <= time < b for a, b in spans)
        if sample // HOP % 6 == 0:
            talker = Talker(id=1, azimuth=0, speaking=noticed, level_db=0)
            fields = {"time": time, "talkers": [talker], "health": Health(status="live")}
            items.append(State.model_construct(**fields))
        voice = sound * noticed
        items.append(block(sample, {1: voice}, sound - voice, lost=sample - end))
        end = sample + HOP
    items.append(State.model_construct(health=Health(status="ended")))
    return [utterance for item in items for utterance in cutter(item)]


def said(utterance):
    times = utterance.start + np.flatnonzero(utterance.samples) / RATE
    return pytest.approx((times[0], times[-1], len(times) / RATE), abs=0.04)


def test_utterances_hold_the_first_syllable_and_end_at_a_pause():
    first, second = utterances([(1, 3), (5, 6)], 8)
    assert [said(first), said(second)] == [(1, 3, 2), (5, 6, 1)]
    assert first.end < 3.7 and second.start > 4.7


def test_a_talker_who_was_slow_to_be_found_loses_nothing():
    assert [said(u) for u in utterances([(1, 3)], 4, late=0.8)] == [(1, 3, 2)]


def test_a_breath_does_not_end_an_utterance_but_the_rooms_end_does():
    assert [said(u) for u in utterances([(1, 2), (2.3, 9)], 4, late=0)] == [(1, 4, 2.7)]


def test_a_monologue_is_cut_where_it_is_quietest():
    parts = utterances([(0, 12)], 12, longest=5, quiet=4.48)
    assert parts[0].end == pytest.approx(4.496) and max(len(p.samples) for p in parts) <= 5 * RATE
    assert sum(len(part.samples) for part in parts) == 12 * RATE


def test_a_short_gap_is_filled_and_told_and_a_long_one_cuts():
    [whole] = utterances([(1, 5)], 6, gap=(2, 2.2))
    assert said(whole) == (1, 5, 3.8) and whole.lost == pytest.approx(0.2, abs=0.02)
    assert [said(u) for u in utterances([(1, 5)], 6, gap=(2, 4))] == [(1, 2, 1), (4, 5, 1)]


def test_slots_stay_put_and_the_longest_silent_gives_way():
    slots = Slots(2)

    def step(time, **sounding):
        voices = {int(k[1]): np.full(HOP, int(k[1]) * on, np.float32) for k, on in sounding.items()}
        return slots(block(int(time * RATE), voices))[:, 0].tolist()

    assert step(0, t1=True) == [1, 0]
    assert step(1, t1=False, t2=True) == [0, 2]
    assert step(2, t1=True, t2=True, t3=True) == [1, 2]
    assert step(2.5, t1=True, t2=False, t3=True) == [1, 0]
    assert step(4, t1=True, t2=False, t3=True) == [1, 3]
    assert step(9, t2=False, t3=True) == [0, 3]


@pytest.mark.parametrize("ppm", [-3000, 3000])
def test_playout_absorbs_drift_without_a_click(ppm):
    """Left alone, this drift would empty or overfill the buffer within the 100 s."""
    playout, random = Playout(1), np.random.default_rng(0)
    pushed, due, out = 0, 0.0, []
    for tick in range(5000):
        while due <= tick / 50:
            playout.push(hum(1, pushed, HOP)[None], RATE)
            pushed += HOP
            due = pushed / RATE / (1 + ppm / 1e6) + random.uniform(0, 0.01)
        out.append(playout.pull(960)[:, 0])
    sound = np.concatenate(out)[48_000:]
    assert abs(np.diff(sound, 2)).max() < 0.2 * (2 * np.pi * 250 / 48_000) ** 2 * 2
    cycles = np.count_nonzero(np.diff(np.signbit(sound[-50 * 48_000 :]))) / 2
    assert cycles == pytest.approx(50 * 250 * (1 + ppm / 1e6), abs=2)


def test_playout_drops_a_backlog_and_is_silent_when_dry():
    playout = Playout(2)
    for level in range(300):
        playout.push(np.full((2, HOP), level, np.float32), RATE)
    sound = np.concatenate([playout.pull(480) for _ in range(100)])[:, 1]
    assert sound[0] > 299 - (CUSHION + EXCESS) * RATE / HOP - 1
    assert sound.max() > 298 and not sound[24_000:].any()


def test_playout_takes_a_surplus_out_of_a_silence_and_never_out_of_speech():
    playout, ahead = Playout(1), round((CUSHION + 0.2) * RATE)
    sound = np.concatenate([hum(1, 0, 2 * RATE), np.zeros(RATE), np.ones(RATE)], dtype=np.float32)
    out = []
    for chunk in np.split(sound, range(ahead, len(sound), RATE // 50)):
        playout.push(chunk[None], RATE)
        out.append(playout.pull(960)[:, 0])
    heard = abs(np.concatenate(out))
    onset = np.argmax(heard > 0.5)
    assert np.flatnonzero(heard[: onset - 480])[-1] / 48_000 == pytest.approx(2, abs=0.02)
    assert onset / 48_000 == pytest.approx(2.8, abs=0.04)
