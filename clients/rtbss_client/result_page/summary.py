"""What a result's page shows, read from the result's files."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

VOICE = re.compile(r"(?:rest|talker-(\d+))\.(?:wav|flac|opus)")
STATE_HOLDS = 1.0  # s; across a longer gap between states, nobody is taken to have spoken


class Sentence(BaseModel):
    """An entry of transcript.json."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    start: float
    end: float
    talker: int | None = None
    name: str | None = None
    text: str


@dataclass
class Trace:
    """What the states say of one id."""

    name: str | None = None
    azimuths: Counter[int] = field(default_factory=Counter)  # states, by where they spoke from
    turns: list[list[float]] = field(default_factory=list)


def summarise(folder: Path) -> dict[str, Any]:
    """Ids that turned out to be one person are one talker here, with all their files."""
    traces, merged, length = _read_states(folder / "states.jsonl")
    transcript = _read_transcript(folder / "transcript.json")

    def first(talker: int) -> int:
        return first(merged[talker]) if merged.get(talker, talker) < talker else talker

    files: dict[int | None, list[str]] = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if match := VOICE.fullmatch(path.name):
            files[first(int(match[1])) if match[1] else None].append(path.name)
    people: dict[int, list[Trace]] = defaultdict(list)
    for talker in sorted(traces):
        people[first(talker)].append(traces[talker])
    for sentence in transcript:
        sentence.talker = sentence.talker and first(sentence.talker)
    names = {sentence.talker: sentence.name for sentence in transcript if sentence.name}
    return {
        "length": max([length, *(sentence.end for sentence in transcript)]),
        "talkers": [
            {
                "id": talker,
                "name": next(filter(None, (each.name for each in own)), names.get(talker)),
                "azimuth": sum((each.azimuths for each in own), Counter[int]()).most_common(1)[0][
                    0
                ],
                "turns": _union([turn for each in own for turn in each.turns]),
                "files": files[talker],
            }
            for talker, own in people.items()
        ],
        "files": [name for own in files.values() for name in own],
        "transcript": [sentence.model_dump() for sentence in transcript],
    }


def _read_states(path: Path) -> tuple[dict[int, Trace], dict[int, int], float]:
    """Each id's trace, the earlier id of those that were merged, and the last time."""
    traces: dict[int, Trace] = {}
    merged: dict[int, int] = {}
    speaking: dict[int, list[float]] = {}  # the turns that go on
    time = 0.0
    with path.open("rb") as lines:
        for state in map(json.loads, filter(bytes.strip, lines)):
            before = speaking if state["time"] - time <= STATE_HOLDS else {}
            speaking, time = {}, round(state["time"], 3)
            for turn in before.values():
                turn[1] = time
            for talker in state["talkers"]:
                number, azimuth = talker["id"], round(talker["azimuth"]) % 360
                if number not in traces:
                    traces[number] = Trace(azimuths=Counter([azimuth]))
                trace = traces[number]
                trace.name = talker.get("name")
                merged |= dict.fromkeys(talker.get("merged", ()), number)
                if talker["speaking"]:
                    trace.azimuths[azimuth] += 1
                    if number not in before:
                        trace.turns.append([time, time])
                    speaking[number] = trace.turns[-1]
    return traces, merged, time


def _read_transcript(path: Path) -> list[Sentence]:
    if not path.exists():
        return []
    try:
        sentences = TypeAdapter(list[Sentence]).validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"[{key!r}]" for key in first["loc"])
        raise ValueError(f"{path}{where} is wrong: {first['msg']}; mend or remove it") from None
    return sorted(sentences, key=lambda sentence: sentence.start)


def _union(turns: list[list[float]]) -> list[list[float]]:
    union: list[list[float]] = []
    for start, end in sorted(turns):
        if union and start <= union[-1][1]:
            union[-1][1] = max(union[-1][1], end)
        elif end > start:
            union.append([start, end])
    return union
