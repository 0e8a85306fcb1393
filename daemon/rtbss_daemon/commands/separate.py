import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
lazy import numpy as np

from rtbss_daemon.commands.common import interrupts
from rtbss_daemon.commands.common.options import (
    ARRAY_HELP,
    make_settings,
    overwrite_option,
    raw_option,
    settings_options,
)
from rtbss_daemon.commands.common.sound import saving_options
lazy from rtbss import Settings, Talker
lazy from rtbss.geometry import Survey, survey
lazy from rtbss.layout import Array
lazy from rtbss.results import Floats
lazy from rtbss.whole.passes import Passes
lazy from rtbss_client.recording import Recording, check_folder, earlier_result
lazy from rtbss_daemon.check.watch import ArrayWatch
lazy from rtbss_daemon.config.arrays import load_array
lazy from rtbss_daemon.config.raw import Raw
lazy from rtbss_daemon.offline import STATE_EVERY, run_engine, start_engine, warn_of_compiling
lazy from rtbss_daemon.sources.audiofile import AudioFile, open_audio

STEPS_A_READ = 15  # an interrupted pipe loses at most these
STEPS_A_LOOK = 7  # at the mics' faults, which last longer than that
TRUSTED = 3  # pieces that fit the array, after which one that does not is only warned of
HEARING = 10  # times as long as writing, for the progress bar
FOUND_ARRAY = "array.toml"


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option("--array", metavar="ARRAY", help=f"{ARRAY_HELP}  [default: found from the sound]")
@click.option("--out", required=True, type=Path, metavar="DIR", help="Where to save the result.")
@click.option("--live", is_flag=True, help="Give just what the daemon would, as the sound comes.")
@overwrite_option
@saving_options
@raw_option
@settings_options
def separate(
    files: tuple[Path, ...],
    array: str | None,
    out: Path,
    live: bool,
    overwrite: bool,
    format: str,
    level: bool,
    raw: Raw | None,
    **options: Any,
) -> None:
    """Separate a recording into a file for each talker.

    FILES is one audio or video file, a file for each mic, or - for standard input.
    """
    layout, settings = None if array is None else load_array(array), make_settings(**options)
    if settings.lookahead and not live:
        raise click.UsageError("without --live all of the file is used; leave --lookahead out")
    if not layout and (settings.seats or settings.ignore):
        raise click.UsageError("--seat and --ignore need true directions; give --array as well")
    check_folder(out, overwrite=overwrite)
    if not layout and not overwrite and (out / FOUND_ARRAY).exists():
        raise click.ClickException(
            f"{out} already holds an {FOUND_ARRAY}; give it as --array, or pass --overwrite"
        )
    with open_audio(files, raw) as audio, ExitStack() as stack:
        earlier = [path.stat() for path in earlier_result(out) if path.exists()]
        if any(os.path.samestat(file, old) for file in audio.files for old in earlier):
            raise click.ClickException(f"the result would replace the input in {out}; change --out")
        blocks, notes = audio.blocks(STEPS_A_READ * round(STATE_EVERY * audio.rate)), audio.notes
        if layout:
            notes += (layout.choice_among(audio.channels),)
        else:
            (layout, found), blocks = stack.enter_context(_surveyed(blocks, audio.rate))
            notes += found
        audio.check_for(layout)
        for note in filter(None, notes):
            click.echo(note, err=True)
        saving = {"overwrite": overwrite, "format": format, "level": level}
        with _result(out, audio.rate, name=files[0].stem.strip("-"), **saving) as saved:
            job = _Job(layout, settings, saved, ArrayWatch(layout, audio.rate) if array else None)
            with _progress(audio) as advance:
                (job.live if live else job.whole)(job.watched(blocks), advance)
    if not array:
        (out / FOUND_ARRAY).touch(0o600)
        (out / FOUND_ARRAY).write_text(
            f"# Found from the sound, so directions are relative.\n{layout.text()}"
        )
        click.echo(f"Saved the array as {out / FOUND_ARRAY}", err=True)
    job.report(out)


class ContradictionError(click.ClickException):
    """What was made of the sound so far is worthless."""


class _Job:
    """One recording on its way into `saved`."""

    def __init__(
        self, array: Array, settings: Settings, saved: Recording, watch: ArrayWatch | None
    ) -> None:
        self._array, self._settings, self._saved, self._watch = array, settings, saved, watch
        self._faults: dict[int, str] = {}
        self._merged: dict[int, int] = {}  # a later id, to the person's first

    def live(self, blocks: Iterable[Floats], advance: Callable[[int], None]) -> None:
        separator = start_engine(self._array, self._saved.rate, self._settings)
        steps = run_engine(separator, self._array, blocks, self._saved.rate)
        for step, (output, time) in enumerate(steps):
            self._saved.write(output.voices, output.rest)
            if time:
                self._write_state(time, output.count, output.talkers)
            if step % STEPS_A_LOOK == 0:
                self._leave_out(separator.state().faults)
            advance((HEARING + 1) * len(output.rest))

    def whole(self, blocks: Iterable[Floats], advance: Callable[[int], None]) -> None:
        """If the input fails or is interrupted, what was heard of it is still written."""
        saved = self._saved
        warn_of_compiling()
        with tempfile.TemporaryFile(dir=saved.folder) as spool:
            passes, failure = Passes(self._array, saved.rate, self._settings, spool), None
            try:
                with interrupts.between(blocks) as guarded:
                    for block in guarded:
                        passes.hear(block)
                        self._leave_out(passes.faults)
                        advance(HEARING * len(block))
            except (KeyboardInterrupt, ValueError) as error:
                failure = error
            for moment in passes.moments(passes.decide(), round(STATE_EVERY * saved.rate)):
                saved.write(moment.voices, moment.rest)
                self._write_state(moment.time, moment.count, moment.talkers)
                advance(len(moment.rest))
        if failure:
            raise failure

    def watched(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        for block in blocks:
            yield block
            if self._watch and self._watch.add(block.tobytes(), block.shape[1]):
                _judge(self._watch)
        if self._watch:
            _judge(self._watch)

    def report(self, out: Path) -> None:
        for mic, fault in sorted(self._faults.items()):
            channel = self._array.channels[mic]
            click.echo(f"Mic {mic} (channel {channel}) was left out while {fault}.", err=True)
        for later, first in sorted(self._merged.items()):
            click.echo(f"Talker {later} turned out to be talker {first}.")
        saved = self._saved
        count, seconds = len(set(saved.talkers) - self._merged.keys()), saved.length / saved.rate
        click.echo(f"Found {count} talker(s) in {seconds:.1f} s, and saved them in {out}")
        click.echo(f"Open {out / 'index.html'} to see and hear them.", err=True)

    def _write_state(self, time: float, count: int, talkers: tuple[Talker, ...]) -> None:
        self._merged |= {later: each.id for each in talkers for later in each.merged}
        maps = [talker._asdict() for talker in talkers]
        self._saved.write_state({"time": time, "count": count, "talkers": maps})

    def _leave_out(self, faults: dict[int, Any]) -> None:
        self._faults |= faults
        if self._watch:
            self._watch.leave_out(faults)


def _judge(watch: ArrayWatch) -> None:
    before = watch.verdict
    watch.judge()
    if watch.verdict and watch.fits < TRUSTED:
        raise ContradictionError(f"the sound contradicts the array. {watch.verdict}")
    if watch.verdict and not before:
        click.echo(f"\nA part of the sound contradicts the array. {watch.verdict}", err=True)


@contextmanager
def _surveyed(blocks: Iterator[Floats], rate: int) -> Iterator[tuple[Survey, Iterator[Floats]]]:
    """What the sound says of the array, and all the blocks again: a pipe can be read only once."""
    with tempfile.TemporaryFile() as copy:

        def copied() -> Iterator[Floats]:
            for block in blocks:
                np.save(copy, block)
                yield block

        def again(end: int) -> Iterator[Floats]:
            copy.seek(0)
            while copy.tell() < end:
                yield np.load(copy)
            yield from blocks

        yield survey(copied(), rate), again(copy.tell())


@contextmanager
def _progress(audio: AudioFile) -> Iterator[Callable[[int], None]]:
    length = audio.samples and (HEARING + 1) * audio.samples
    with click.progressbar(
        itertools.count(),
        length,
        "Separating",
        file=sys.stderr,
        update_min_steps=HEARING * audio.rate,
    ) as bar:
        yield bar.update
        bar.update_min_steps = 0
        bar.update(length or 0)


@contextmanager
def _result(out: Path, rate: int, **options: Any) -> Iterator[Recording]:
    """An earlier result stays until this one is whole."""
    with Recording(out, rate, when_whole=True, **options) as saved:
        try:
            yield saved
        except ContradictionError:
            saved.discard()
            raise
        except BaseException:
            if saved.folder != out and saved.length:
                click.echo(f"\n{out} is as it was. What was done is in {saved.folder}", err=True)
            raise
