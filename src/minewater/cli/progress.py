"""The progress bar that every command shows on stderr while it runs, if stderr is a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

DELAY_SECONDS = 1.0  # a command that ends sooner shows nothing, and does not import Rich for it

_current_display: ContextVar[ProgressDisplay | None] = ContextVar("progress_display", default=None)


class ProgressDisplay:
    """A transient bar with a label and elapsed time. A timer thread shows it `DELAY_SECONDS` after `start_timer`."""

    def __init__(self, label: str) -> None:
        self.label = label
        self._steps: tuple[int, int | None] = (0, None)  # completed, total
        self._start_time = time.monotonic()
        self._timer: threading.Timer | None = None
        self._bar: Progress | None = None
        self._lock = threading.Lock()

    def start_timer(self) -> None:
        self._timer = threading.Timer(DELAY_SECONDS, self._show_bar)
        self._timer.daemon = True
        self._timer.start()

    def hide_bar(self) -> None:
        """Cancel the timer, and erase the bar if it is shown."""
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._bar:
            self._bar.stop()
        self._timer = self._bar = None

    def set_stage(self, label: str, completed: int = 0, total: int | None = None) -> None:
        with self._lock:
            self.label, self._steps = label, (completed, total)
            if self._bar:
                self._replace_task(self._bar)

    def _show_bar(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        bar = Progress(
            *columns,
            console=Console(file=sys.stderr),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,  # Rich would send the results to stderr
            redirect_stderr=False,
        )
        with self._lock:
            self._replace_task(bar)
            self._bar = bar
            bar.start()

    def _replace_task(self, bar: Progress) -> None:
        """Replace the task of `bar`, because `Progress.update` cannot reset a total to None."""
        for task_id in bar.task_ids:
            bar.remove_task(task_id)
        completed, total = self._steps
        task_id = bar.add_task(self.label, start=False, completed=completed, total=total, visible=False)
        bar.tasks[0].start_time = self._start_time
        bar.update(task_id, visible=True)


@contextmanager
def display_progress(label: str) -> Iterator[None]:
    """Show a bar with `label` whenever the block has written nothing to the terminal for `DELAY_SECONDS`."""
    if not sys.stderr.isatty():
        yield
        return
    display = ProgressDisplay(label)
    with _current_display.set(display):
        display.start_timer()
        try:
            yield
        finally:
            display.hide_bar()


@contextmanager
def pause_progress() -> Iterator[None]:
    """Hide the bar during a block that writes to the terminal."""
    if (display := _current_display.get()) is None:
        yield
        return
    display.hide_bar()
    with _current_display.set(None):
        yield
    display.start_timer()


@contextmanager
def track_steps(label: str) -> Iterator[Callable[[int, int], None]]:
    """Give the bar `label` during the block, and yield a callback of (completed, total) steps."""
    if (display := _current_display.get()) is None:
        yield lambda completed, total: None
        return
    previous_label = display.label
    display.set_stage(label)
    yield partial(display.set_stage, label)
    display.set_stage(previous_label)
