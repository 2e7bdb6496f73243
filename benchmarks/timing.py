"""Time and memory measurement, and Markdown table output."""

import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

EXECUTABLE = Path(sys.executable).with_name("minewater")
_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Timing(NamedTuple):
    """Seconds of wall time, and of user and system CPU time including that of child processes."""

    wall: float
    cpu: float


def get_cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_timing(function):
    cpu_start = get_cpu_seconds()
    wall_start = time.perf_counter()
    function()
    return Timing(time.perf_counter() - wall_start, get_cpu_seconds() - cpu_start)


def measure_seconds(function, repeats=5, warm_up=True):
    """Return the median CPU time of `repeats` calls of `function`, after one untimed call if `warm_up`."""
    if warm_up:
        function()
    return statistics.median(measure_timing(function).cpu for _ in range(repeats))


def measure_command_seconds(*arguments):
    """Return the CPU time of one run of `minewater` with `arguments`."""
    return measure_timing(lambda: run_process(EXECUTABLE, *arguments)).cpu


def run_process(*command, **environment):
    redirections = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(list(map(str, command)), env=os.environ | environment, check=True, **redirections)


def measure_peak_gigabytes(*command):
    """Return the peak resident memory of `command`.

    It runs under a small parent, as a child inherits its parent's peak.
    """
    result = subprocess.run(
        [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *map(str, command)], capture_output=True, check=True
    )
    return int(result.stdout) / (1e9 if sys.platform == "darwin" else 1e6)


def format_duration(elapsed_seconds):
    if elapsed_seconds >= 0.1:
        return f"{elapsed_seconds:.2f} s"
    if elapsed_seconds >= 1e-3:
        return f"{elapsed_seconds * 1e3:.1f} ms"
    return f"{elapsed_seconds * 1e6:.0f} µs"


def print_header(*titles):
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
