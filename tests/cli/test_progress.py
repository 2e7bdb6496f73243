"""A slow command shows progress on a terminal, and nowhere else."""

import io
import json
import sys
import threading
import time

import pytest
from messages import format_message

from minewater.cli import progress
from minewater.cli.main import main
from minewater.jobs import check

TIMEOUT_SECONDS = 30
SHOW_CURSOR = "\x1b[?25h"


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for_text(self, text):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while text not in self.getvalue():
            assert time.monotonic() < deadline, f"expected {text!r}, got {self.getvalue()!r}"
            time.sleep(0.01)


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    """Return a function that runs `check` with `stderr`, and calls `callback` during the job."""
    path = tmp_path / "samples.csv"
    path.write_text("id,Ca,Mg,Cl\nW1,80,20,35\n")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.01)
    check_table = check.check_table

    def run_command(stderr, callback, *options):
        monkeypatch.setattr(check, "check_table", lambda *arguments: callback() or check_table(*arguments))
        monkeypatch.setattr(sys, "stderr", stderr)
        return main(["check", str(path), *options])

    return run_command


@pytest.mark.parametrize("language", ["en", "zh"])
def test_slow_command_shows_progress_on_stderr_and_leaves_json_intact(run_check, capsys, language):
    terminal = FakeTerminal()
    label = format_message("word.working", language)
    assert run_check(terminal, lambda: terminal.wait_for_text(label), "--format", "json", "--lang", language) == 0
    assert json.loads(capsys.readouterr().out)
    assert label not in terminal.getvalue().rpartition(SHOW_CURSOR)[2]


def test_bar_is_erased_before_an_error_is_printed(run_check):
    terminal = FakeTerminal()
    label = format_message("word.working")
    assert run_check(terminal, lambda: terminal.wait_for_text(label), "--sample", "absent") == 2
    assert "minewater: " in terminal.getvalue().rpartition(SHOW_CURSOR)[2]


def test_redirected_stderr_has_no_progress(run_check, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    stderr = io.StringIO()
    assert run_check(stderr, lambda: time.sleep(0.3), "--format", "json") == 0
    assert stderr.getvalue() == ""


def test_quick_command_shows_nothing_and_leaves_no_timer(run_check, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 600)
    terminal = FakeTerminal()
    assert run_check(terminal, lambda: None, "--format", "json") == 0
    assert terminal.getvalue() == ""
    assert not any(isinstance(thread, threading.Timer) for thread in threading.enumerate())


def test_bar_shows_the_steps_of_a_stage_and_returns_after_a_pause(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.01)
    monkeypatch.setattr(sys, "stderr", terminal := FakeTerminal())
    with progress.display_progress("outer"):
        with progress.track_steps("inner") as report_steps:
            report_steps(1, 4)
            terminal.wait_for_text("25%")
        with progress.pause_progress():
            terminal.truncate(terminal.seek(0))
            time.sleep(0.3)
            assert terminal.getvalue() == ""
        terminal.wait_for_text("outer")
        assert "%" not in terminal.getvalue()
