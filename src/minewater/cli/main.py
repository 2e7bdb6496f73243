"""The entry point of the `minewater` command: process setup, error reporting and exit codes."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise
from types import FrameType

from minewater import __version__
from minewater.core.diagnostics import LANGUAGES, InputError, Translator, to_printable

EXIT_INTERNAL_ERROR = 1
EXIT_INVALID_INPUT = 2
EXIT_SIGNAL_BASE = 128  # shells add the signal number
MALLOC_THRESHOLD_BYTES = 30 * 2**20  # glibc's dynamic threshold is at most 32 MiB


def run() -> None:
    """Configure the process, run the command in `sys.argv` and exit."""
    atexit.register(gc.freeze)  # garbage collection of the imported libraries at exit takes half a second
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are too small to benefit from a thread pool
    gc.set_threshold(100_000)  # parsing allocates millions of short-lived lists, and no reference cycles
    # Freeing a large block raises glibc's thresholds for returning memory to the system. NumPy's temporary arrays are
    # then reused, where each one caused page faults. The block's pages are never touched.
    bytes(MALLOC_THRESHOLD_BYTES)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # On Windows a file or pipe defaults to the local code page, which lacks either Chinese or µ.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    signal.signal(signal.SIGTERM, _handle_sigterm)
    sys.exit(main(sys.argv[1:]))


def main(arguments: Sequence[str]) -> int:
    """Run the command in `arguments`, and return its exit code."""
    tokens = [token for argument in arguments for token in argument.split("=", 1)]
    translator = Translator(_detect_language(tokens))
    try:
        if list(arguments) == ["--version"]:
            print(f"minewater {__version__}")
            return 0
        from minewater.cli.application import build_application
        from minewater.cli.progress import display_progress

        has_no_command = set(tokens) <= {"-h", "--help", "--lang", *LANGUAGES}
        application = build_application(translator, *arguments[:1])
        with display_progress(translator("word.working")):
            application(["--help"] if has_no_command else list(arguments), prog_name="minewater")
    except SystemExit as exit_request:
        return exit_request.code if isinstance(exit_request.code, int) else 0
    except InputError as error:
        values = dict(error.finding.values)
        if "options" in values:
            values["options"] = [f"--{name.replace('_', '-')}" for name in values["options"]]
        return _report_error(translator(error.finding.code, **values), EXIT_INVALID_INPUT)
    except MemoryError:
        return _report_error(translator("error.memory"), EXIT_INVALID_INPUT)
    except Exception as error:
        if os.environ.get("MINEWATER_DEBUG"):
            raise
        return _report_error(translator("error.internal", reason=repr(error)), EXIT_INTERNAL_ERROR)
    return 0


def _handle_sigterm(signal_number: int, frame: FrameType | None) -> None:
    """Exit by raising `SystemExit`, so that a partly written file is removed."""
    sys.exit(EXIT_SIGNAL_BASE + signal_number)


def _report_error(message: str, exit_code: int) -> int:
    print(f"minewater: {to_printable(message)}", file=sys.stderr)
    return exit_code


def _detect_language(tokens: Sequence[str]) -> str:
    """Return the language of the help text, which is needed before the arguments are parsed."""
    requested = [value for option, value in pairwise(tokens) if option == "--lang"]
    return next((name for name in (*reversed(requested), os.environ.get("MINEWATER_LANG")) if name in LANGUAGES), "en")
