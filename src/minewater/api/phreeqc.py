"""`export_phreeqc`: samples as PHREEQC input."""

from pathlib import Path
from typing import Literal, Unpack, get_args

from minewater.api.options import (
    FilePath,
    Names,
    ReadingKeywords,
    Table,
    build_table_options,
    reject_unknown_keywords,
    to_table_source,
)
from minewater.core.arguments import validate_choice, validate_name, validate_names, validate_path
from minewater.core.diagnostics import InputError, Translator
from minewater.core.storage import write_file
from minewater.jobs.inputs import InputLoader
from minewater.jobs.phreeqc import export_solutions, load_export_samples
from minewater.report.phreeqc_input import format_phreeqc_input, validate_phreeqc_suffix

_Dataset = Literal["ledger", "monitoring", "quality"]


def export_phreeqc(
    data: Table,
    path: FilePath | None = None,
    *,
    sample: Names = None,
    site: str | None = None,
    book: _Dataset | None = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> str:
    """Convert samples to PHREEQC input for the database wateq4f.dat, with one SOLUTION for each sample.

    Parameters
    ----------
    data : path, DataFrame or Samples
        The analyses, or a mine file.
        Concentrations are in mg/L unless a heading states another unit.
    path : str or path, optional
        A file to write, in UTF-8: .pqi, .phr, .inp or .txt. An input is never overwritten.
    sample : str or list of str, optional
        Ids of the samples to include.
    site : str, optional
        Include only the samples of this site.
    book : {"ledger", "monitoring", "quality"}, optional
        The dataset of a mine file. By default, its ledger.
    lang : {"en", "zh"}
        Language of the comments.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    str
        The input text, in mmol/L. Its comments state each non-detect, omitted result and assumed value.

    Examples
    --------
    >>> import minewater as mw
    >>> text = mw.export_phreeqc(mw.simulated_samples("inrush"))
    >>> [line for line in text.splitlines() if line.startswith("SOLUTION")]
    ['SOLUTION 1 SIM-N1', 'SOLUTION 2 SIM-N2', 'SOLUTION 3 SIM-N3']
    """
    reject_unknown_keywords(export_phreeqc, reading)
    translator = Translator(lang)
    table = to_table_source(data, "data")
    if book is not None:
        validate_choice(book, "book", get_args(_Dataset))
    if target := None if path is None else validate_path(path, "path"):
        validate_phreeqc_suffix(target)
        if isinstance(table, Path) and target.is_file() and table.is_file() and target.samefile(table):
            raise InputError("python.overwrite", file=str(target))
    loader = InputLoader(build_table_options(reading, table))
    samples = load_export_samples(loader, table, book, validate_name(site, "site"), validate_names(sample, "sample"))
    text = format_phreeqc_input(export_solutions(samples), translator)
    if target:
        write_file(target, text.encode())
    return text
