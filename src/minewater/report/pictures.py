"""Render the figures of a document, in parallel processes if there are many."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, chain

from minewater.core.processes import create_process_pool
from minewater.report.blocks import Block, Picture

MIN_COST_PER_PROCESS = 8  # starting a process costs as much as drawing about four typical figures
MAX_PROCESSES = 4  # each holds a copy of the result that the figures show


def render_pictures(blocks: Sequence[Block], output_format: str) -> Iterator[bytes]:
    """Return the image of each `Picture` in `blocks`, in order. Worker processes start drawing at once.

    They are used only if each `draw` is a `partial` of a module-level function, as a closure cannot be pickled.
    """
    pictures = [block for block in blocks if isinstance(block, Picture)]
    total_cost = sum(picture.cost for picture in pictures)
    process_count = min(int(total_cost / MIN_COST_PER_PROCESS), os.process_cpu_count() or 1, MAX_PROCESSES)
    if process_count < 2 or not all(isinstance(picture.draw, partial) for picture in pictures):
        return iter(_render_batch(pictures, output_format))
    from joblib import delayed

    # One batch for each process, so that the result is pickled once for it.
    batches = batched(pictures, math.ceil(len(pictures) / process_count), strict=False)
    tasks = [delayed(_render_batch)(batch, output_format) for batch in batches]
    return chain.from_iterable(create_process_pool(process_count)(tasks))


def _render_batch(pictures: Sequence[Picture], output_format: str) -> list[bytes]:
    if not pictures:
        return []
    from minewater.report.figures import canvas, raster  # slow import

    if output_format != "png":
        return [canvas.render_figure(picture.draw, output_format) for picture in pictures]
    with ThreadPoolExecutor(1) as encoder:  # compresses each image while this thread draws the next
        return list(encoder.map(raster.encode_png, (canvas.render_pixels(picture.draw) for picture in pictures)))
