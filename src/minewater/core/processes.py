"""The pool of worker processes, for cross-validation and for drawing many figures."""

import os
from typing import Any


def create_process_pool(jobs: int) -> Any:
    """Return a joblib pool that yields task results in order. If `jobs` is 0 or -1, it uses every core."""
    from joblib import Parallel

    # joblib fails on a non-ASCII temporary directory, as under a Chinese user name. With memory mapping disabled it
    # never creates the directory, so the drive root is a safe value.
    root = os.environ.get("SYSTEMDRIVE", "") + os.sep
    return Parallel(jobs or -1, return_as="generator", max_nbytes=None, temp_folder=root)
