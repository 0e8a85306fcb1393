"""Live transcription, a line for each utterance of each talker.

pip install torch transformers
python transcribe.py [--model openai/whisper-base] [ENDPOINT ...]
"""

import argparse
import contextlib
import sys

import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

import rtbss_client

SHORTEST = 1.0  # s, lead-in included; Whisper makes up words for anything shorter


class Recogniser:
    def __init__(self, name: str, language: str) -> None:
        logging.set_verbosity_error()
        self._processor = WhisperProcessor.from_pretrained(name)
        self._model = WhisperForConditionalGeneration.from_pretrained(name, use_kernels=False)
        self._language = language

    def __call__(self, samples, rate: int) -> str:
        features = self._processor(samples, sampling_rate=rate, return_tensors="pt").input_features
        most_tokens = 10 + int(8 * len(samples) / rate)  # stops a model that repeats itself
        tokens = self._model.generate(features, language=self._language, max_new_tokens=most_tokens)
        return self._processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("endpoints", nargs="*", metavar="ENDPOINT", help="default: your own daemon")
    parser.add_argument("--room", default="main")
    parser.add_argument("--model", default="openai/whisper-base", help="a hub name, or a folder")
    parser.add_argument("--language", default="en")
    options = parser.parse_args()

    torch.set_num_threads(max(1, torch.get_num_threads() - 1))  # leaves the daemon a core
    recognise = Recogniser(options.model, options.language)
    print("Listening.", file=sys.stderr)
    with rtbss_client.Subscriber(*options.endpoints, room=options.room) as subscriber:
        for utterance in subscriber.utterances():
            if utterance.end - utterance.start >= SHORTEST:
                who = utterance.talker.name or f"talker {utterance.talker.id}"
                text = recognise(utterance.samples, utterance.rate)
                print(f"{utterance.start:6.1f} s  {who}: {text}", flush=True)


if __name__ == "__main__":
    try:
        with contextlib.suppress(KeyboardInterrupt):
            main()
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
