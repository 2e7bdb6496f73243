"""Export samples as a PHREEQC input file."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from minewater.chemistry.ions import extract_major_ions
from minewater.chemistry.phreeqc_export import ExportedSolution, iter_solutions
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, InputError, make_finding
from minewater.jobs.inputs import InputLoader, TableSource, reject_options, select_samples, select_site
from minewater.project.analysis import DatasetKind
from minewater.samples.table import Samples

MAX_EXPORTED_SAMPLES = 20_000  # each is solved by PHREEQC


@dataclass(frozen=True, eq=False)
class PhreeqcExport:
    """One of `solutions` for each of `samples`. `notes` are those of the reader, and a summary of the remarks."""

    samples: Samples
    solutions: tuple[ExportedSolution, ...]
    notes: tuple[Finding, ...]


def load_export_samples(
    loader: InputLoader, file: TableSource, dataset: DatasetKind | None, site: str | None, ids: Sequence[str] | None
) -> Samples:
    """Return the selected samples of a table or of a mine file's `dataset`, which by default is its ledger."""
    if opened := loader.open_data_project(file):
        samples = opened[1].get_samples(dataset or "ledger")
    else:
        reject_options(["book"] if dataset else [], "error.not_with", other=file.name)
        samples = loader.load_samples(file)
    return select_samples(select_site(samples, site, ids), ids)


def export_solutions(samples: Samples, progress: Callable[[int, int], None] | None = None) -> PhreeqcExport:
    """Convert `samples` to PHREEQC solutions. `progress` receives (completed, total) samples."""
    if len(samples) > MAX_EXPORTED_SAMPLES:
        raise InputError("phreeqc.too_many", count=len(samples), limit=MAX_EXPORTED_SAMPLES)
    if extract_major_ions(samples).percent:
        raise InputError("phreeqc.percent", file=samples.name)
    solutions = []
    for solution in iter_solutions(samples):
        solutions.append(solution)
        if progress:
            progress(len(solutions), len(samples))
    summary = _summarize_remarks(samples, solutions)
    if not any(solution.block for solution in solutions):
        raise InputError("phreeqc.nothing", file=samples.name, reasons=summary)
    return PhreeqcExport(samples, tuple(solutions), (*samples.notes, *summary))


def _summarize_remarks(samples: Samples, solutions: Sequence[ExportedSolution]) -> list[Finding]:
    """Return a note for each kind of remark, with its samples and all its analytes. Omitted samples are first."""
    groups: dict[str, list[tuple[str, Finding]]] = {}
    for name, solution in sorted(
        zip(samples.names.tolist(), solutions, strict=True), key=lambda pair: bool(pair[1].block)
    ):
        for remark in solution.remarks:
            groups.setdefault(remark.code, []).append((name, remark))
    notes = []
    for code, group in groups.items():
        values = dict(group[0][1].values)
        for field, first in values.items():
            if isinstance(first, list):
                items = [item for _, remark in group for item in remark.values[field]]
                if field == "results":
                    counts = Counter(item.values["analyte"] for item in items).items()
                    values[field] = [make_finding("phreeqc.analyte", analyte=key, count=count) for key, count in counts]
                else:
                    values[field] = list(dict.fromkeys(items))
        names = [name for name, _ in group]
        remark = Finding(code, values)
        notes.append(make_finding("phreeqc.summary", count=len(names), samples=names[:MAX_LISTED_ITEMS], remark=remark))
    return notes
