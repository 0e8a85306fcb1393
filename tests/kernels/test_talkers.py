"""What is heard of a source, and how it is matched to people, each against its equation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kernels.equations import BINS, as_complex, callable_from_python, chance, network_outputs
from rtbss import Settings
from rtbss.kernels.network import WEIGHTS
from rtbss.location import evidence
from rtbss.location.directions import CELL, Directions, degrees_apart
from rtbss.location.sources import Sources
from rtbss.signal import levels
from rtbss.talkers import features, identity, neighbours, people, speech, voiceprints
from rtbss.talkers.roster import Roster
from scenes import TRIANGLE

describe, listen, match, nearness = map(
    callable_from_python, (features.describe, speech.listen, voiceprints.match, people.nearness)
)
SOURCES = np.array([1, 2])


def described(stages):
    part, state = stages.separation, stages.speech.features
    describe(
        state,
        part.voices,
        stages.levels.rows,
        part.combs,
        stages.evidence.windows,
        stages.clusters,
        SOURCES,
    )
    return state.rows[SOURCES, : features.SIZE].copy()


def test_a_source_is_described_by_its_mel_bands_its_pitch_and_its_rival(stages):
    state, part, rows = stages.speech.features, stages.separation, described(stages)
    bands = np.add.reduceat(abs(as_complex(part.voices[SOURCES])) ** 2, state.edges, axis=1)[:, :-1]
    shape = np.log2(bands / bands.mean(axis=1, keepdims=True) + features.FAINTEST)
    assert_allclose(rows[:, : features.BANDS], shape, atol=0.005)

    peaks = np.maximum.reduceat(part.combs.transform.signals[:2], state.lags, axis=1)[:, :-1]
    assert_allclose(rows[:, features.BANDS : features.SHARES], np.sqrt(peaks), atol=1e-5)

    mix = np.add.reduceat(stages.levels.rows[levels.POWER], state.edges)[:-1]
    share = bands.reshape(2, features.GROUPS, -1).sum(-1) / mix.reshape(features.GROUPS, -1).sum(-1)
    found = rows[:, features.SHARES : features.CLEARNESS]
    assert_allclose(found, np.log2(share.clip(max=1) + 1e-3), atol=1e-3)

    moment, powers = (
        features.Moment(*2.0 ** rows[0, features.MOMENT : features.NEIGHBOUR]),
        bands.sum(axis=1),
    )
    gap = degrees_apart(*stages.clusters["bearing"][SOURCES])
    cosine = np.sqrt(peaks[0] * peaks[1]).sum() / np.sqrt(np.prod(peaks.sum(axis=1) + 1e-3))
    assert_allclose(
        [moment.rival_gap, moment.rival_power, moment.same_pitch, moment.sources],
        [gap + 2, min(powers[1] / powers[0], 1e3) + 1e-3, 2**cosine, 2],
        rtol=1e-3,
    )


@pytest.mark.parametrize(("first", "second"), [(100, 130), (10, 340)])
def test_the_dip_to_a_neighbour_is_the_fewest_votes_on_the_way(stages, rng, first, second):
    stages.clusters["bearing"][SOURCES], stages.clusters["heard"][SOURCES] = (first, second), 2
    ring = stages.evidence.windows[evidence.RECENT, evidence.ALL, BINS]
    ring[:] = rng.uniform(1, 9, len(ring))
    start = round(second / CELL)
    way = ring[(start + np.arange(17) * (1 if first - second == -330 else -1)) % len(ring)]
    found = neighbours.Neighbour(*2.0 ** described(stages)[0, features.NEIGHBOUR :])
    dip = (way.min() + evidence.FAINT) / (way[[0, -1]].min() + 30 * evidence.FAINT)
    assert stages.speech.features.neighbours[1] == 2
    assert_allclose([found.neighbour_gap, found.middle_dip], [32, dip], rtol=1e-4)


@pytest.mark.parametrize("pause", [0, speech.BREAK])
def test_a_verdict_is_the_networks_and_a_voice_starts_afresh_after_a_break(stages, pause):
    heard, inputs = stages.speech, described(stages)[:1].T
    heard.verdicts["pause"][1] = pause
    judging, embedding = heard.states[1].copy()
    memory = {2: judging[: heard.networks[0].memory, None]}
    chances = chance(network_outputs(WEIGHTS / "speech.npz", inputs, memory))[:, 0]
    voice = network_outputs(WEIGHTS / "voice.npz", inputs, {2: embedding[:, None] * (not pause)})

    listen(heard, stages.clusters, SOURCES[:1])
    assert_allclose(heard.verdicts[list(speech.OUTPUTS)][1].tolist(), chances, atol=2e-3)
    assert chances[0] > speech.VOICED
    assert_allclose(heard.verdicts["voice"][1], voice[:, 0], atol=0.01 * abs(voice).max())
    assert heard.verdicts["speech"][2] == 0


def test_a_match_goes_by_the_cosine_and_by_how_much_was_heard(rng):
    prints, matcher = voiceprints.blank(3), voiceprints.Matcher.create(WEIGHTS)
    prints[:2, :-1], prints[:2, -1] = 1 + rng.standard_normal((2, speech.DIMENSIONS)), (0.5, 20)
    lengths = np.linalg.norm(prints[:2, :-1], axis=1)
    cosine = prints[0, :-1] @ prints[1, :-1] / lengths.prod()
    inputs = np.r_[cosine, np.log2([0.5, voiceprints.ENOUGH, *lengths / prints[:2, -1]])]
    expected = network_outputs(WEIGHTS / "match.npz", inputs[:, None]).item()
    assert match(matcher, prints[0], prints[1]) == pytest.approx(expected, abs=1e-3)
    assert match(matcher, prints[0], prints[2]) == 0


@given(st.floats(0, 360), st.floats(0, 40))
def test_nearness_is_a_density_round_the_ring_that_peaks_at_the_place(place, roaming):
    person = np.zeros(1, people.PERSON)
    person["place"], person["roaming"] = place, roaming
    ring = [nearness(person, 0, float(bearing), 1.0) for bearing in range(360)]
    assert np.mean(ring) == pytest.approx(1, abs=0.01)
    assert degrees_apart(np.argmax(ring), place) <= 0.51


def room(azimuths, **settings):
    """A roster, and a source at each azimuth."""
    sources = Sources(Settings(**settings), directions := Directions(TRIANGLE))
    for azimuth in azimuths:
        sources.add(directions.direction(azimuth), 0.0)
    return Roster(Settings(**settings), sources, WEIGHTS)


def speak(roster, time, voices):
    """One look, at which each of these clusters is surely a person with that embedding."""
    verdicts = roster.identity.verdicts
    verdicts[:] = 0
    for k, voice in voices.items():
        verdicts[k]["voice"], roster.identity.clusters["heard"][k] = voice, time
        for field in "speech", "nearest", "person", "awake":
            verdicts[k][field] = 1
    roster.update(time)


def test_what_fades_from_a_sources_voiceprint_goes_to_its_owners(rng):
    roster, voice = room([40]), rng.standard_normal(speech.DIMENSIONS) / 3
    for look in range(1, 101):
        speak(roster, look * features.STEP, {1: voice})
    kept, whole = np.exp(-features.STEP / identity.SPEECH_TIME), np.r_[voice, 1] * features.STEP
    recent, known = roster.identity.recent[1], roster.identity.prints[roster.talkers[1]]
    assert_allclose(recent, whole * (1 - kept**100) / (1 - kept), rtol=1e-3)
    assert_allclose(recent + known, 100 * whole, rtol=5e-3)


@given(
    st.integers(1, 3), st.lists(st.dictionaries(st.integers(1, 5), st.integers(0, 3)), max_size=12)
)
def test_whoever_speaks_ids_rise_and_each_source_is_a_known_persons_or_nobodys(most, turns):
    roster, time, gone = room([0, 20, 120, 200, 290], max_talkers=most), 0.0, set()
    voices = np.random.default_rng(0).standard_normal((4, speech.DIMENSIONS)) / 3
    for turn in turns:
        for _ in range(40):
            before, time = set(roster.talkers), time + features.STEP
            speak(roster, time, {k: voices[who] for k, who in turn.items()})
            gone |= before - roster.talkers.keys()
            assert len(roster.talkers) <= most and not gone & roster.talkers.keys()
            assert set(roster.identity.clusters["owner"]) <= {0, *roster.talkers.values()}
    assert np.isfinite(roster.identity.prints).all()
