"""The language, format and destination of a command's output."""

import io
import os
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

from typer import Option

from minewater.cli.progress import pause_progress, track_steps
from minewater.core.diagnostics import SIMULATED_DATA_CODE, Finding, InputError, Translator, to_printable
from minewater.core.storage import UTF8_BOM, open_atomic_writer
from minewater.jobs.inputs import FORMAT_BY_SUFFIX, infer_output_format

if TYPE_CHECKING:
    from rich.console import Console

    from minewater.report.blocks import View

# Suffixes of formats that no view is written in. Another program would fail to open such a file.
_UNSUPPORTED_SUFFIXES = {".pdf", ".png", ".svg", ".htm", ".tsv"}
_UNSUPPORTED_SUFFIXES |= {".xls", ".xlsm", ".ods", ".et", ".doc", ".odt", ".rtf", ".wps"}


@dataclass(frozen=True, kw_only=True)
class Terminal:
    """Prints to stdout and stderr in the language of --lang."""

    lang: Literal["en", "zh"] | None = None

    @property
    def language(self) -> str:
        return self.lang or ("zh" if os.environ.get("MINEWATER_LANG") == "zh" else "en")

    @property
    def translator(self) -> Translator:
        return Translator(self.language)

    def print_view(self, view: View, output_format: str = "table") -> None:
        """Print `view` to stdout, and its notes to stderr unless the format is JSON, which includes them."""
        from minewater.report.documents import build_document_blocks, write_view

        try:
            if output_format == "table":
                from minewater.report.terminal import print_blocks

                blocks = build_document_blocks(view, self.translator, with_notes=False)
                with _pause_for_stdout():
                    print_blocks(blocks, _create_console(sys.stdout))
                    sys.stdout.flush()
            else:
                if output_format == "csv" and _is_stdout_empty_file():
                    sys.stdout.buffer.write(UTF8_BOM)
                with _pause_for_stdout():
                    write_view(view, output_format, self.translator, sys.stdout.buffer)
                    sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too
            if not isinstance(error, BrokenPipeError):
                raise InputError("error.cannot_write", file="stdout", reason=error.strerror) from error
        if output_format != "json":
            self.print_notes(
                [note for note in view.notes if output_format != "table" or note.code != SIMULATED_DATA_CODE]
            )

    def print_notes(self, notes: Sequence[Finding]) -> None:
        with pause_progress():
            for note in notes:
                text = to_printable(self.translator.format_finding(note))
                print(self.translator("word.note", text=text), file=sys.stderr)

    def report_written(self, path: Path) -> None:
        with pause_progress():
            print(self.translator("word.written", file=str(path)), file=sys.stderr)

    def show_progress(self, code: str) -> AbstractContextManager[Callable[[int, int], None]]:
        """Label the progress bar with the message `code`, and yield a callback of (completed, total)."""
        return track_steps(self.translator(code))


@dataclass(frozen=True, kw_only=True)
class Output(Terminal):
    """Writes to the file of --output, or else to the terminal."""

    format: Literal["table", "json", "csv"] | None = None
    output: Annotated[Path | None, Option("-o", "--output")] = None

    def __post_init__(self) -> None:
        if self.output:
            validate_suffix(self.output, self.resolved_format)

    @property
    def resolved_format(self) -> str:
        """The value of --format, or else the format that the output file's suffix implies."""
        return self.format or (infer_output_format(self.output) if self.output else "table")

    @property
    def translator(self) -> Translator:
        return Translator(self.language, on_terminal=self.resolved_format in ("table", "json", "csv"))

    def write_view(self, view: View) -> None:
        from minewater.report.documents import write_view

        if self.output is None:
            self.print_view(view, self.resolved_format)
            return
        with open_atomic_writer(self.output) as stream:
            if self.resolved_format == "csv":
                stream.write(UTF8_BOM)
            write_view(view, self.resolved_format, self.translator, stream)
        if self.resolved_format == "csv":
            self.print_notes(view.notes)
        self.report_written(self.output)


def validate_suffix(path: Path, output_format: str) -> None:
    """Raise `InputError` if the suffix of `path` implies a format other than `output_format` or plain text."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES or FORMAT_BY_SUFFIX.get(suffix, "table") not in ("table", output_format):
        raise InputError("error.ending_belies", file=str(path), form=output_format)


def find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    """Return the first of "stem", "stem (2)", ... that does not exist, so that a signed memo is never overwritten."""
    paths = (directory / f"{stem}{f' ({number})' if number > 1 else ''}{suffix}" for number in count(1))
    return next(path for path in paths if not path.exists())


def _get_stdout_file_size() -> int | None:
    """Return the size of the file that stdout is redirected to, or None for a terminal or a pipe."""
    try:
        status = os.fstat(sys.stdout.fileno())
    except io.UnsupportedOperation:  # stdout is captured in memory
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _is_stdout_empty_file() -> bool:
    """Return whether stdout is redirected by `>`. A pipe's reader would take a BOM for part of the first heading."""
    return _get_stdout_file_size() == 0


def _pause_for_stdout() -> AbstractContextManager[None]:
    """Hide the progress bar unless stdout is a file. The reader of a pipe may print to the same terminal."""
    return pause_progress() if _get_stdout_file_size() is None else nullcontext()


def _create_console(stream: TextIO) -> Console:
    from rich.console import Console

    from minewater.report.documents import TEXT_WIDTH

    class PipeAwareConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # Rich would exit with status 1, although the job succeeded

    return PipeAwareConsole(file=stream, width=None if stream.isatty() else TEXT_WIDTH)
