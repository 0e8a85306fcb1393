import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from rtbss_daemon.commands.common.options import keep_reverb_option, overwrite_option
lazy from rtbss_client.items import Item
lazy from rtbss_client.monitor import background, open_browser
lazy from rtbss_client.protocol import State
lazy from rtbss_client.recorder import Recorder
lazy from rtbss_client.subscriber import PATIENT, Subscriber
lazy from rtbss_daemon.commands.common.terminal import room_view

RECORDING = Path(__file__).parents[1] / "demo_recording" / "meeting.flac"
LONGEST_START = 600.0  # s; a small board compiles slowly
LAST_WORDS = 2.0  # s after the daemon's exit, in which its last messages are read


@click.command()
@click.option("--out", type=Path, metavar="DIR", help="Where to save.  [default: a new folder]")
@overwrite_option
@keep_reverb_option
@click.option("--web", is_flag=True, help="Open the monitor page too.")
def demo(out: Path | None, overwrite: bool, keep_reverb: bool, web: bool) -> None:
    """Run the whole service on a built-in recording.

    Four synthetic voices come in, overlap and leave, round three mics in a simulated room.
    With --web in a terminal, the recording plays again until Ctrl-C.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        private = stack.enter_context(tempfile.TemporaryDirectory(prefix="rtbss-"))
        endpoint = f"ipc://{private}/demo"
        if web:
            url = stack.enter_context(background(endpoint))
            click.echo(f"The monitor is at {url}")
            open_browser(url)
        recorder = Recorder(out or tempfile.mkdtemp(prefix="rtbss-demo-"), overwrite=overwrite)
        click.echo("Four synthetic voices, three mics 4 cm apart, and a simulated room.")

        def save_and_show(item: Item) -> None:
            recorder.add(item)
            if isinstance(item, State):
                show(item)

        with suppress(KeyboardInterrupt):
            try:
                with recorder, room_view() as show:
                    _play(endpoint, keep_reverb, save_and_show)
            finally:
                if recorder.recording:
                    count = len(recorder.recording.talkers)
                    click.echo(f"Saved {count} voice(s) in {recorder.folder}")
                    click.echo(f"Compare them with what the mics heard: {RECORDING}")
            while web and sys.stdout.isatty():
                click.echo("Playing again for the monitor; Ctrl-C ends it.")
                _play(endpoint, keep_reverb, lambda item: None)


def _play(endpoint: str, keep_reverb: bool, take: Callable[[Item], None]) -> None:
    """Serve the recording once, from a daemon in its own process, and subscribe to it."""
    serve = ["serve", "--array", "triangle", "--input", str(RECORDING), "--bind", endpoint]
    serve += ["--wait", "--log-level", "warning", *["--keep-reverb"] * keep_reverb]
    command = [sys.executable, "-P", "-m", "rtbss_daemon", *serve]
    with (
        Subscriber(endpoint, timeout=LONGEST_START, max_lag=PATIENT) as subscriber,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as daemon,
    ):

        def pass_on_messages() -> None:
            """Through our own standard error, which puts them above the picture and not in it."""
            for line in daemon.stderr or ():
                sys.stderr.write(line)

        def close_after_exit() -> None:
            daemon.wait()
            time.sleep(LAST_WORDS)
            subscriber.close()

        messages = threading.Thread(target=pass_on_messages, daemon=True)
        messages.start()
        threading.Thread(target=close_after_exit, daemon=True).start()
        try:
            for item in subscriber:
                take(item)
        except BaseException:
            daemon.terminate()
            raise
        finally:
            messages.join()
    if daemon.returncode < 0:
        number = -daemon.returncode
        raise click.ClickException(
            f"the daemon died of signal {number} ({signal.strsignal(number)}); unless it was "
            "killed or ran out of memory, that is a fault in rtbss, so please report it"
        )
    if daemon.returncode:
        raise click.ClickException("the daemon stopped early; its message is above")
