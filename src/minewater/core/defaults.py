"""Default values that several layers share. This module imports nothing, so that `--help` stays fast."""

DEFAULT_CONFIDENCE = 0.9  # coverage of prediction sets and intervals
DEFAULT_REPEATS = 2  # of a cross-validation
