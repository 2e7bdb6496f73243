"""Downloads of samples as PHREEQC input."""

from collections.abc import Sequence
from dataclasses import replace

from fastapi import Response

from minewater.core.diagnostics import InputError
from minewater.jobs.phreeqc import export_solutions
from minewater.project.analysis import DatasetKind
from minewater.report.phreeqc_input import format_phreeqc_input
from minewater.samples.table import Samples
from minewater.web.context import RequestContext, send_file


def send_phreeqc_input(context: RequestContext, stem: str, samples: Samples) -> Response:
    return send_file(f"{stem}.pqi", format_phreeqc_input(export_solutions(samples), context.translator).encode())


def send_dataset_solutions(context: RequestContext, dataset: DatasetKind, numbers: Sequence[int]) -> Response:
    """Send the active analyses among `numbers` as PHREEQC input, with notes on the inactive ones."""
    snapshot = context.snapshot
    active_numbers = sorted(set(numbers) & set(snapshot.list_active_numbers(dataset)))
    if not active_numbers:
        raise InputError("phreeqc.no_rows")
    samples = snapshot.select_samples(active_numbers)
    samples = replace(samples, notes=(*samples.notes, *snapshot.describe_omitted_rows(dataset, numbers)))
    return send_phreeqc_input(context, f"{context.project.name}_{context.translator(f'mine.{dataset}')}", samples)
