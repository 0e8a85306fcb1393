import re
import tomllib
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator

from rtbss import InputError, Settings, built_in
from rtbss.layout import BUILT_IN
from rtbss_daemon.config.arrays import ArrayFile, load_array
from rtbss_daemon.config.tomlfile import Table, load_toml, validate

MICS = "mics = [[0.02, 0, 0], [-0.01, 0.02, 0], [-0.01, -0.02, 0]]\n"
CLEAN = f"# Café\n{MICS}channels = [2, 0, 1]\nplayback_channel = 4\n"
PAGE = Path(__file__).parents[2] / "docs" / "arrays.md"


def load(folder, content):
    (folder / "array.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_array("array.toml", folder)


@pytest.mark.parametrize(
    ("name", "channels", "playback", "width"),
    [
        ("triangle", (0, 1, 2), None, 0.04),
        ("respeaker-usb", (1, 2, 3, 4), 5, 0.064),
        ("respeaker-4", (0, 1, 2, 3), None, 0.081),
        ("respeaker-6", (0, 1, 2, 3, 4, 5), 6, 0.0926),
        ("respeaker-xvf3800", (2, 3, 4, 5), None, 0.0933),
        ("respeaker-2", (0, 1), None, 0.058),
        ("respeaker-4-line", (0, 1, 2, 3), None, 0.1496),
        ("notsofar", (0, 1, 2, 3, 4, 5, 6), None, 0.085),
        ("uma-8", (0, 1, 2, 3, 4, 5, 6), None, 0.086),
        ("playstation-eye", (0, 1, 2, 3), None, 0.06),
        ("matrix-voice", (0, 1, 2, 3, 4, 5, 6, 7), None, 0.075),
    ],
)
def test_built_in_arrays(name, channels, playback, width):
    array = load_array(name)
    assert (array.channels, array.playback_channel) == (channels, playback)
    assert array.mics.spacing.max() == pytest.approx(width, abs=0.0005)


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_array_loads_by_name_in_python_and_its_text_loads_back_equal(tmp_path, name):
    assert built_in(name) == load_array(name) == load(tmp_path, built_in(name).text())


def test_the_page_lists_every_built_in_array_and_its_examples_load():
    page = PAGE.read_text()
    assert all(f"| `{name}` |" in page for name in BUILT_IN)
    examples = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert [len(validate(tomllib.loads(text), ArrayFile).mics) for text in examples] == [3]


def test_mics_and_playback_are_picked_out_of_a_block(tmp_path):
    array = load(tmp_path, CLEAN)
    mics, playback = array.split(np.arange(12, dtype=np.float32).reshape(2, 6))
    assert mics.tolist() == [[2, 0, 1], [8, 6, 7]]
    assert playback.tolist() == [4, 10]
    array.check_channels("it", 5)
    with pytest.raises(InputError, match=r"it has 4 channel.*needs 5.*playback on 4"):
        array.check_channels("it", 4)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n\n").rstrip(),
        CLEAN.replace("], [", "],\n\t[").replace("]]", "],\n]"),
        CLEAN.replace(", 0]", "]"),
        CLEAN.replace("0.02", "2e-2"),
    ],
    ids=["bom", "crlf", "spaces", "rows", "no z", "exponents"],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert repr(load(tmp_path, content)) == repr(load(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("mics = [[-20, 0, 0], [20, 0, 0]]", "40 m wide.*divide millimetres by 1000"),
        ("mics = [[0, 0, 0], [0.1, 0, 0], [0.1, 0, 0]]", "mics 1 and 2 are at one spot"),
        ("mics = [[0, 0, 0]]", "1 mic.*list 2 to 8"),
        (f"mics = {[[n / 50, 0] for n in range(9)]}", "9 mic.*list 2 to 8"),
        ("mics = [[0, 0, nan], [0.1, 0, 0]]", "not points"),
        ("mics = [0.1, 0.2]", r"mics\[0\] is not a list"),
        ("mics = [[0, 'a'], [0.1, 0]]", r"mics\[0\]\[1\] is 'a'; it should be a valid number"),
        ("", "mics is missing"),
        (MICS.replace("mics", "Mic"), "unknown key 'Mic'; did you mean 'mics'"),
        (MICS + "playback-chanel = 3", "did you mean 'playback_channel'"),
        (MICS + "colour = 3", "unknown key 'colour'; remove it, or use one of channels"),
        (MICS + "channels = [0, 1]", "lists 2 for 3 mics"),
        (MICS + "channels = [0, 1, 1]", "channel 1 is used twice"),
        (MICS + "channels = [0, 1, -1]", r"channels\[2\] is -1"),
        (MICS + "channels = [0, 1, 64]", "less than 64"),
        (MICS + "playback_channel = 2", "channel 2 is used twice"),
        (MICS + "playback_channel = true", "playback_channel is True"),
        ("mics = [[0, 0]\nchannels = 1", "not valid TOML.*line 2"),
        ("mics = " + "[" * 5000, "not valid TOML"),
        (MICS.encode("utf-16"), "save it as UTF-8"),
        (MICS + "#" * 2**20, "limit of 1 MiB"),
    ],
    ids=lambda value: f"{value!r:.30}",
)
def test_a_wrong_file_gets_one_line_with_cause_and_cure(tmp_path, refusal, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)
    line = refusal("separate", "any.wav", "--array", tmp_path / "array.toml", "--out", tmp_path)
    assert "array.toml" in line
    assert ";" in line


@pytest.mark.parametrize("name", ["respeaker", "", "~no-such-user/array.toml"])
def test_an_unknown_name_lists_the_built_in_arrays(name):
    with pytest.raises(InputError, match=rf"no array '{name}'.*respeaker-usb"):
        load_array(name)
    with pytest.raises(InputError, match=rf"no array '{name}'.*respeaker-usb"):
        built_in(name)


class Room(Table):
    array: str
    inputs: list[Annotated[str, AfterValidator(str.strip)]] | None = None
    settings: Settings = Settings()


class Service(Table):
    rooms: dict[str, Room]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("settings.talker = 2", "'rooms.a.settings.talker'; did you mean 'talkers'"),
        ("settings.rooom = 2", "'rooms.a.settings.rooom'; remove it, or use one of count_window"),
        ("settings.seats = [{name = 'a', azimut = 0}]", "did you mean 'azimuth'"),
        ("talkers = 2", "'rooms.a.talkers'; move it"),
        ("settings.hop = 1", "rooms.a.settings: hop is 1; use"),
        ("settings = 1", "rooms.a.settings is not a table"),
    ],
)
def test_errors_in_nested_tables_name_the_whole_key(tmp_path, line, message):
    (tmp_path / "service.toml").write_text(f"[rooms.a]\narray = 'triangle'\n{line}")
    with pytest.raises(InputError, match=message):
        load_toml(tmp_path / "service.toml", Service)


VALUES = st.recursive(st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=9)


@given(st.dictionaries(st.sampled_from([*ArrayFile.model_fields, "a\nb"]), VALUES))
def test_any_table_is_an_array_or_is_refused_in_one_line(table):
    try:
        array = validate(table, ArrayFile).array()
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert len(set(array.channels)) == len(array.mics)
