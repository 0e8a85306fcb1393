"""The stages of training, in their order. Each runs the engine on the weights made before it."""

from functools import partial

from rtbss import InputError
from rtbss.location import evidence, votes
from rtbss.separation import context, envelopes
from rtbss.talkers import features, speech, voiceprints
from training import filtering, listening, locating, shaping, takes, voices
from training.networks import Network, Recurrent

# The hidden layers of each network. A number is a rectified layer, and `Recurrent(n)` a GRU.
LAYERS = {
    "votes": (16, 12),
    "source": (96, 32),
    "band-digest": (16,),
    "spectrum": (96, Recurrent(96)),
    "band-part": (24,),
    "low": (48, 20),
    "middle": (24, 12),
    "high": (12, 8),
    "speech": (96, Recurrent(64)),
    "voice": (192, Recurrent(128), 128),
    "match": (16, 8),
}
# The share of the rooms, the steps and the rate: of the context, and then of the envelopes.
ROUNDS = [
    [(0.05, 400, 0.012)],
    [(0.12, 1200, 0.008), (1.1, 14_000, 0.005)],
    [(0.15, 2500, 0.005)],
    [(0.35, 5000, 0.003)],
]
DRAWS = 20  # of scenes; after a short run, the engine finds the sources of few
NEUTRAL = 0, -2, -3, 3  # a context that changes no variance, learns a little and keeps the voice
# How the saved context differs from the fitted one, by `keep_reverb`. Fitted to recorded inputs, a
# wrong update does not feed on itself as it does live, so one set has half the odds of updating.
# The other has gentler factors and less masking, as a filter that flutters costs words.
CAUTION = {
    True: {"offsets": (0, -1, 0, 0)},
    False: {"gains": (0.65, 1, 1, 1), "offsets": (0, 0, -3, 0)},
}
NEVER = -20  # log2 of the odds of a source or of speech, before anything is known


def start(run, rng):
    """Networks that know nothing, on which the engine can run."""
    run.networks = {
        "votes": Network(votes.Inputs._fields, LAYERS["votes"], votes.OUTPUTS),
        "source": Network(evidence.INPUTS, (), evidence.OUTPUTS, start=NEVER),
        "speech": Network(features.INPUTS, (), speech.OUTPUTS, start=NEVER),
        "voice": Network(features.INPUTS, (), speech.EMBEDDING),
        "match": Network(voiceprints.Pair._fields, (), voiceprints.OUTPUTS),
    }
    for name, (inputs, outputs) in envelopes.NETWORKS.items():
        run.networks[name] = Network(inputs, LAYERS[name], outputs, None)
    for keep_reverb in False, True:
        for name, region in zip(context.names(keep_reverb), context.REGIONS, strict=True):
            layers = LAYERS[region]
            run.networks[name] = Network(
                context.INPUTS, layers, context.OUTPUTS, NEUTRAL, **CAUTION[keep_reverb]
            )


def fit_votes(run, rng):
    samples = run.gather(locating.sample_votes, rng, 0.3)
    locating.fit_votes(run.networks["votes"], samples, run.steps(4000))


def fit_source(run, rng):
    samples = run.gather(locating.sample_peaks, rng, 3)
    run.networks["source"] = net = Network(evidence.INPUTS, LAYERS["source"], evidence.OUTPUTS)
    locating.fit_source(net, samples, rng, run.steps(4000))


def fit_envelopes(share, steps, rate, run, rng):
    recorded = _some(run, shaping.record, rng, share, fewest=1, noisy=0.3)
    nets = [run.networks[name] for name in envelopes.NETWORKS]
    shaping.fit_envelopes(nets, recorded, run.steps(steps), rate)


def fit_context(share, steps, rate, run, rng):
    """Their outputs shape their inputs, so these are recorded afresh for each round."""
    both = _some(run, takes.record_both, rng, share, fewest=1, restless=0, noisy=0.3)
    for keep_reverb, recorded in zip((False, True), zip(*both, strict=True), strict=True):
        nets = [run.networks[name] for name in context.names(keep_reverb)]
        filtering.fit_context(nets, recorded, keep_reverb, rng, run.steps(steps), rate)


def fit_talkers(run, rng):
    """Voiceprints are matched on talkers whom the voice network has not heard."""
    heard = _some(run, listening.record, rng, 2.5, aside=False, noisy=0.6, restless=0.2)
    heard += _some(run, listening.record, rng, 2, aside=False, most=0)
    aside = _some(run, listening.record, rng, 0.3, aside=True, fewest=2, noisy=0.3)
    run.networks |= {
        "speech": (judge := Network(features.INPUTS, LAYERS["speech"], speech.OUTPUTS)),
        "voice": (embedder := Network(features.INPUTS, LAYERS["voice"], speech.EMBEDDING, None)),
        "match": (
            matcher := Network(voiceprints.Pair._fields, LAYERS["match"], voiceprints.OUTPUTS)
        ),
    }
    listening.fit_speech(judge, [life for lives in heard for life in lives], rng, run.steps(9000))
    voices.fit_voice(embedder, voices.stretches(judge, heard), run.steps(14_000))
    pairs = voices.pairs(embedder, voices.stretches(judge, aside), rng)
    voices.fit_match(matcher, *pairs, run.steps(2000))


def _some(run, job, rng, share, **kind):
    """What a job makes of those scenes in which the engine finds a source."""
    for _ in range(DRAWS):
        if made := list(filter(None, run.gather(job, rng, share, **kind))):
            return made
    raise InputError("the engine found no source in any scene; raise --rooms and --effort")


STAGES = {
    "start": start,
    "votes": fit_votes,
    "source": fit_source,
    **{
        f"{name}, round {n}": partial(stage, *plan)
        for n, plans in enumerate(ROUNDS, 1)
        for name, stage, plan in zip(
            ("context", "envelopes"), (fit_context, fit_envelopes), plans, strict=False
        )
    },
    "talkers": fit_talkers,
}
