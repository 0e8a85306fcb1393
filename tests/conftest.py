"""What every test gets: a default endpoint of its own, and ways to run the `rtbss` command."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest
from hypothesis import settings

import rtbss

RTBSS = [sys.executable, "-m", "rtbss_daemon"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def runtime_folder(monkeypatch):
    """Keep tests away from a daemon of the user's. Its path is short, as a socket's has to be."""
    with tempfile.TemporaryDirectory(prefix="rtbss-") as folder:
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        monkeypatch.setenv("XDG_STATE_HOME", f"{folder}/state")
        yield folder


@pytest.fixture(scope="session")
def kernels():
    """Compile the engine once, so that no deadline of a process has to allow for it."""
    rtbss.Separator(rtbss.MicArray([[0, 0], [0.04, 0], [0, 0.04]]), rate=48_000, playback=True)


@pytest.fixture(scope="session")
def cli(kernels):
    """Run `rtbss` to its end, in a process of its own. Options go to `subprocess.run`."""

    def run(*arguments, **options):
        defaults = {"capture_output": True, "text": True, "timeout": 150}
        return subprocess.run([*RTBSS, *map(str, arguments)], **defaults | options)

    return run


@pytest.fixture
def spawn(kernels):
    """Start `rtbss`, and kill it after the test. Options go to `subprocess.Popen`."""
    processes = []

    def start(*arguments, **options):
        processes.append(subprocess.Popen([*RTBSS, *map(str, arguments)], **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_a_skip_in_ci((yield))


def fail_a_skip_in_ci(report):
    """CI installs every program that the tests need, so a skip there hides a fault."""
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips. {report.longrepr[2]}"
    return report
