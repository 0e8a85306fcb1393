"""That training fits what the engine runs, and that a run can be repeated and resumed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

torch = pytest.importorskip("torch")

from engine.runs import decibels  # noqa: E402
from rtbss import MicArray, Settings  # noqa: E402
from rtbss.engine import Engine  # noqa: E402
from rtbss.kernels.network import WEIGHTS  # noqa: E402
from rtbss.location.directions import CELL, degrees_apart  # noqa: E402
from rtbss.separation import context, envelopes  # noqa: E402
from scenes import RATE, TRIANGLE, VOICES, Source, circle, simulate  # noqa: E402
from training import filtering, locating, networks, recipe, shaping, simulation, takes  # noqa: E402
from training.corpus import Corpus  # noqa: E402
from training.run import Run  # noqa: E402

PROJECT = Path(__file__).parents[2]


def at_random(*arguments, **options):
    net = networks.Network(*arguments, **options)
    net.layers[-1].weight.data.normal_(0, 1)
    net.standardise(4 * torch.randn(9, len(net.inputs)))
    return net


@pytest.mark.parametrize(
    ("mics", "hidden", "keep_reverb"),
    [
        (TRIANGLE, (16, 8), True),
        (TRIANGLE, (7, networks.Recurrent(5), 6, networks.Recurrent(4)), False),
        (circle(6, 0.04), (networks.Recurrent(3),), False),
    ],
    ids=["plain", "deep and recurrent", "six mics"],
)
def test_training_makes_the_voices_that_the_engine_makes(tmp_path, mics, hidden, keep_reverb):
    """One talker walks, one pauses, and the noise is loud enough for its floor to count."""
    torch.manual_seed(0)
    net = at_random(context.INPUTS, hidden, context.OUTPUTS, start=(0, -1, -1, 2))
    shutil.copytree(WEIGHTS, tmp_path, dirs_exist_ok=True)
    for name in context.names(keep_reverb):
        net.save(tmp_path / f"{name}.npz")
    sources = [Source(0, (30, 42)), Source(1, 200, spans=[(1, 2.5), (5, 16)])]
    heard, always = simulate(sources, 16, mics=mics, noise_db=-20), np.ones(simulation.HOPS, bool)
    sounds = [
        simulation.Sound(voice, voice, np.outer(always, [np.cos(turn), np.sin(turn), 0]), always, 0)
        for voice, turn in zip(heard.voices.T, np.radians([42, 200]), strict=True)
    ]
    scene = simulation.Scene(mics, heard.mix, sounds)
    take = takes.record(scene, keep_reverb, tmp_path, np.random.default_rng(0))
    take = takes.Take(*map(torch.tensor, take))

    frames = torch.arange(take.share.shape[1]).expand(len(take.share), -1)
    with torch.no_grad():
        voices = filtering.voices(filtering.run([net] * 3, take), take, frames)
    counted = take.weight > 0
    assert counted.float().mean() > 0.7
    assert (take.survival[:, :-1, 1] < 1).sum() > len(take.share)
    missed, made = ((part[counted].abs().numpy()) for part in (voices - take.voices, take.voices))
    assert decibels(missed) < decibels(made) - 60


def test_training_gives_the_envelopes_that_the_engine_gives(tmp_path):
    torch.manual_seed(0)
    shutil.copytree(WEIGHTS, tmp_path, dirs_exist_ok=True)
    nets = []
    for name, (inputs, outputs) in envelopes.NETWORKS.items():
        nets.append(at_random(inputs, recipe.LAYERS[name], outputs))
        nets[-1].save(tmp_path / f"{name}.npz")
    engine, seen = Engine(MicArray(TRIANGLE), Settings(), weights=tmp_path), []
    for hop in simulate([Source(0, 40)], 2).mix.reshape(-1, simulation.HOP, 3):
        engine.input[:] = hop.T
        engine.step()
        if engine.stages.counters["awake"] == 2:
            own = engine.stages.separation.envelopes
            seen.append(
                [
                    own.inputs[1].reshape(envelopes.SIZE, -1).T.copy(),
                    own.facts[1].copy(),
                    own.parts[1].copy(),
                ]
            )
    inputs, facts, parts = (torch.tensor(np.array(each))[None] for each in zip(*seen, strict=True))
    assert len(seen) > 80 and parts.std() > 0.05
    torch.testing.assert_close(shaping.parts(nets, inputs, facts), parts, atol=5e-3, rtol=0)


def test_a_simulated_sound_comes_from_where_its_scene_says(data):
    corpora, errors = (Corpus([data / "speech"]), Corpus([data / "noise"])), []
    for seed in range(4):
        scene = simulation.draw(
            np.random.default_rng(seed), *corpora, fewest=1, noisy=0, restless=0
        )
        pooled = sum(stages.evidence.recent().copy() for _, stages in locating.hear(scene, WEIGHTS))
        errors.append(degrees_apart(pooled.argmax() * CELL, scene.bearings()[:, -1]).min())
        for sound in scene.sounds:
            assert decibels(sound.whole) - 12 < decibels(sound.early) < decibels(sound.whole) + 0.5
    assert np.median(errors) < 5


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    shutil.copytree(VOICES, folder / "speech")
    (folder / "speech" / "README.md").rename(folder / "speech" / "CREDITS")
    (folder / "noise").mkdir()
    (folder / "noise" / "CREDITS").write_text("Synthetic hiss.")
    soundfile.write(folder / "noise" / "hiss.wav", np.random.default_rng(0).random(RATE), 22_050)
    return folder


@pytest.mark.timeout(400)
def test_a_short_run_makes_every_weight_and_goes_on_after_a_kill(kernels, data, tmp_path):
    shipped = {path.name: path.read_bytes() for path in WEIGHTS.iterdir()}
    options = ["--speech", data / "speech", "--noise", data / "noise", "--out", tmp_path]
    command = [sys.executable, "-m", "training", *options, "--rooms", "3", "--effort", "0.01"]
    with subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True) as first:
        assert any("round 1" in line for line in first.stdout)
        first.kill()
    assert not (tmp_path / "manifest.json").exists()
    second = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert second.returncode == 0, second.stderr
    assert second.stdout.startswith("Stage 4 of")

    assert {path.name for path in tmp_path.glob("*.*")} == shipped.keys()
    assert {path.name: path.read_bytes() for path in WEIGHTS.iterdir()} == shipped
    Engine(MicArray(TRIANGLE), Settings(), weights=tmp_path).step()
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["command"].endswith("--rooms 3 --effort 0.01")
    assert (manifest["seed"], manifest["speech"][0]["files"]) == (0, 6)
    assert manifest["noise"][0]["credits"] == "Synthetic hiss."


def test_a_resumed_run_gives_the_weights_of_an_unbroken_one(data, tmp_path):
    def train(name, stages, seed=1):
        corpora = Corpus([data / "speech"]), Corpus([data / "noise"])
        Run(tmp_path / name, *corpora, seed, 1, 0).complete(
            dict(list(recipe.STAGES.items())[:stages])
        )
        return np.load(tmp_path / name / "votes.npz")["layer0"]

    before = train("resumed", 1)
    assert np.array_equal(train("resumed", 2), unbroken := train("unbroken", 2))
    assert not np.array_equal(before, unbroken)
    with pytest.raises(ValueError, match="another seed"):
        train("resumed", 2, seed=2)


def test_data_without_credits_is_refused():
    with pytest.raises(ValueError, match="no CREDITS"):
        Corpus([VOICES])
