"""`check`, `describe` and `grade`: the functions that need no ledger or model."""

from typing import Unpack

from minewater.api.options import (
    FilePath,
    Names,
    ReadingKeywords,
    Table,
    build_table_options,
    build_training_options,
    reject_unknown_keywords,
    to_table_source,
)
from minewater.api.result import Result, build_check_preview, build_describe_preview, build_grade_preview
from minewater.core.arguments import validate_name, validate_names, validate_path
from minewater.core.diagnostics import Translator
from minewater.jobs import check as check_job
from minewater.jobs.describe import Description
from minewater.jobs.grade import Grading, grade_selection
from minewater.jobs.inputs import FilterOptions, InputLoader, build_selection_mask
from minewater.report.views.check import build_check_view
from minewater.report.views.describe import build_describe_view
from minewater.report.views.grade import build_grade_view


def check(
    data: Table, *, sample: Names = None, lang: str = "en", **reading: Unpack[ReadingKeywords]
) -> Result[check_job.CheckResult]:
    """Report the parsed values, the consistency checks and the water type of each analysis.

    Parameters
    ----------
    data : path, DataFrame or Samples
        The analyses. For a mine file, its ledger.
        Concentrations are in mg/L unless a heading states another unit.
    sample : str or list of str, optional
        Ids of the samples to include.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per sample: the parsed values, `charge_balance_pct` (%), `water_type`,
        `share_<ion>` (meq%), ion ratios, and the outcome of each check. `warnings` lists the validation issues.

    Examples
    --------
    >>> import minewater as mw
    >>> import pandas as pd
    >>> water = pd.DataFrame([{"Na": 12, "Ca": 80, "Mg": 6, "Cl": 18, "SO4": 24, "HCO3": 244}])
    >>> mw.check(water).to_frame().loc[0, ["water_type", "check_charge_balance"]].tolist()
    ['HCO3-Ca', 'pass']
    """
    reject_unknown_keywords(check, reading)
    table = to_table_source(data, "data")
    loader = InputLoader(build_table_options(reading, table))
    details = check_job.check_table(loader, table, validate_names(sample, "sample"))
    return Result("check", details, build_check_view, build_check_preview, lang, [data], details.issue_findings)


def describe(
    data: Table,
    *,
    mine: str | None = None,
    years: int | str | tuple[int, int] | None = None,
    knowledge: FilePath | None = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[Description]:
    """Summarise the hydrochemistry of each source. The saved document is laid out as a report chapter.

    Parameters
    ----------
    data : path, DataFrame or Samples
        Analyses, with their sources if known. For a mine file, its ledger.
        Concentrations are in mg/L unless a heading states another unit.
    mine : str, optional
        Include only the samples of this mine.
    years : int, str or pair of int, optional
        Include only these years: 2018, "2015-2020" or (2015, 2020), both ends included.
    knowledge : path, optional
        A knowledge file, whose `merge` and `ignore` entries are applied to the source labels.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per source and indicator, with statistics in the row's `unit`; `variation` is the coefficient of
        variation. The table "samples" has each sample's water type, ion ratios and saturation indices, and
        `tables` lists the other tables.

    Examples
    --------
    >>> import minewater as mw
    >>> statistics = mw.describe(mw.simulated_samples("ledger")).to_frame()
    >>> print(statistics.query("indicator == 'SO4'").set_index("source")["median"].idxmax())
    Goaf water
    """
    reject_unknown_keywords(describe, reading)
    table = to_table_source(data, "data")
    filters = FilterOptions(mine=validate_name(mine, "mine"), years="-".join(validate_names(years, "years")) or None)
    loader = InputLoader(build_table_options(reading, table), build_training_options(knowledge=knowledge))
    details = loader.describe_samples(table, filters)
    return Result("describe", details, build_describe_view, build_describe_preview, lang, [data, knowledge])


def grade(
    data: Table,
    *,
    standard: FilePath | list[FilePath] | None = None,
    sample: Names = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[Grading]:
    """Grade each sample by GB/T 14848, and report its governing indicators and its exceedances for each use.

    Parameters
    ----------
    data : path, DataFrame or Samples
        The analyses. For a mine file, its quality dataset, with its permits.
        Concentrations are in mg/L unless a heading states another unit.
    standard : str, path or a list of them, optional
        Permits to check against: the name of a bundled standard, such as "gb5749", or a file of limits.
    sample : str or list of str, optional
        Ids of the samples to include.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per sample. `class_best` and `class_worst` range from "I" to "V", and differ where a censored
        result such as "<0.01" spans several classes. `governing` lists the indicators that determine the class, and
        `class_<indicator>` is each indicator's class. `<use> fails` lists the indicators outside a use's limits.

    Examples
    --------
    >>> import minewater as mw
    >>> import pandas as pd
    >>> wells = pd.DataFrame({"sample": ["W1", "W2"], "SO4": [200, 400], "Fe": [0.05, 0.25]})
    >>> mw.grade(wells).to_frame()[["sample", "class_worst", "governing"]]
      sample class_worst governing
    0     W1         III       SO4
    1     W2           V       SO4
    """
    reject_unknown_keywords(grade, reading)
    table = to_table_source(data, "data")
    loader = InputLoader(build_table_options(reading, table))
    permits = standard if isinstance(standard, list | tuple) else [] if standard is None else [standard]
    standards, uses = loader.load_standards(
        table, [str(validate_path(permit, "standard")) for permit in permits], Translator(lang).language
    )
    samples = loader.load_quality_samples(table)
    details = grade_selection(samples, build_selection_mask(samples, validate_names(sample, "sample")), standards, uses)
    return Result("grade", details, build_grade_view, build_grade_preview, lang, [data, *standards])
