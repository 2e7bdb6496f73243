"""Run with `make bench`, or `python -m benchmarks [PART ...] [--data DIRECTORY]`."""

import argparse
import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = (
    "targets",
    "peers",
    "interfaces",
    "app",
    "growth",
    "accuracy",
    "spatial",
    "hazards",
    "watch",
    "flow",
    "plan",
    "trends",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
parser.add_argument("--data", type=Path, help="a directory of real data; see docs/accuracy.md")
arguments = parser.parse_args()
print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
for part in arguments.parts:
    print(f"\n## {part}\n")
    with tempfile.TemporaryDirectory() as temporary_directory:
        import_module(f"benchmarks.{part}").run_benchmark(Path(temporary_directory), arguments.data)
