import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from rtbss import Settings
from rtbss_daemon.cli import main
from rtbss_daemon.commands.separate import separate

CONTEXT = click.Context(main)
PAGE = Path(__file__).parents[2] / "docs" / "commands.md"


def test_help_lists_the_commands_without_loading_anything_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rtbss_daemon", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert {"demo", "serve", "separate", "devices", "check"} <= set(done.stdout.split())
    loaded = set(done.stderr.split())
    assert "click" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "pydantic", "zmq", "sounddevice", "rich"}


@pytest.mark.parametrize("name", main.list_commands(CONTEXT))
def test_the_page_has_every_command_and_option(name):
    words = set(re.findall(r"rtbss [\w-]+|--[\w-]+", PAGE.read_text()))
    command = main.get_command(CONTEXT, name)
    commands = [command, *getattr(command, "commands", {}).values()]
    options = [param for each in commands for param in each.params]
    flags = {flag for option in options for flag in option.opts if flag.startswith("--")}
    assert {f"rtbss {name}", *flags} <= words


@pytest.mark.parametrize("field", dataclasses.fields(Settings), ids=lambda field: field.name)
def test_every_setting_is_an_option_whose_help_gives_its_default(field):
    (option,) = (param for param in separate.params if param.name == field.name)
    defaults = re.findall(r"\[default: (.*)]", option.help)
    assert list(map(float, defaults)) == [field.default] * (type(field.default) in (int, float))


def test_an_error_is_one_line_unless_a_traceback_is_asked_for(cli, tmp_path):
    arguments = ("separate", tmp_path / "none.wav", "--array", "triangle", "--out", tmp_path)
    done = cli(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"Error: {tmp_path}/none.wav: No such file or directory; check the path\n"
    assert "Traceback" in cli("--traceback", *arguments).stderr


def test_a_misspelt_command_is_a_usage_error(invoke):
    result = invoke("seperate")
    assert result.exit_code == 2
    assert "No such command 'seperate'" in result.output


@pytest.mark.parametrize("name", ["", ".", "keys/.."])
def test_keys_need_a_name(invoke, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "add a name" in invoke("keys", name).output
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("options", [["--rate", 8000], ["--wav", "--device", "pulse"]])
def test_listen_refuses_an_option_that_would_do_nothing(cli, options):
    done = cli("listen", *options)
    assert done.returncode == 2 and "leave one out" in done.stderr


@pytest.mark.parametrize(
    "command",
    ["send --array triangle --connect", "rooms --connect", "listen --connect", "serve --bind"],
)
def test_a_second_endpoint_is_refused_and_not_passed_over(invoke, command):
    *words, option = command.split()
    result = invoke(*words, option, "ipc://a", option, "ipc://b", *["list"] * ("rooms" in words))
    assert result.exit_code == 2 and f"{option} is given twice" in result.output
