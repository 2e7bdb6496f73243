"""`quarterly`: the monitoring report on one period."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

import pandas as pd

from minewater.api.options import (
    FilePath,
    ReadingKeywords,
    Table,
    build_table_options,
    reject_unknown_keywords,
    to_table_source,
)
from minewater.api.result import MAX_PREVIEW_ROWS, Result, ResultPreview
from minewater.core.arguments import validate_name, validate_path
from minewater.core.storage import is_project_file
from minewater.jobs.inputs import InputLoader
from minewater.jobs.quarterly import QuarterlyReport, prepare_report
from minewater.report.blocks import View
from minewater.report.views.quarterly import build_quarterly_view


def quarterly(
    data: Table,
    *,
    period: str | int | None = None,
    standard: FilePath | list[FilePath] | None = None,
    flow: float | Mapping[str, float] | None = None,
    mine: str | None = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[QuarterlyReport]:
    """Assess one period's results against their limits. The saved document is the quarterly monitoring report.

    Parameters
    ----------
    data : path, DataFrame or Samples
        The analyses, with sites and dates. For a mine file, its quality dataset, with its permits.
        Concentrations are in mg/L unless a heading states another unit.
    period : str or int, optional
        Such as "2024Q1", "2024-03", 2024 or "2024-01-15..2024-02-15". By default, the latest quarter with samples.
    standard : str, path or a list of them, optional
        Permits: the name of a bundled standard, such as "gb3838:IV", or a file of limits. A site that none of them
        covers is assessed by its type: a well by GB/T 14848 class III, and an outfall by GB 20426.
    flow : float or dict, optional
        The mean discharge in m³/h of the only outfall, or of each outfall by name. By default, the samples' flows.
    mine : str, optional
        The name in the report's title.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per site and indicator: `mean`, `lowest`, `highest` and the limits `min` and `max`, all in the row's
        `unit`; `max_index`, the highest standard index; counts of outcomes, and `compliance_rate` from 0 to 1.
        `tables` lists the other tables, such as "results", "removal" and "loads".

    Examples
    --------
    >>> import minewater as mw
    >>> import pandas as pd
    >>> outfall = pd.DataFrame({"site": "Outfall 1", "date": ["2024-01-10", "2024-02-10"], "SS": [20, 80]})
    >>> mw.quarterly(outfall, period="2024Q1").to_frame()[["indicator", "mean", "max_index", "compliance_rate"]]
      indicator  mean  max_index  compliance_rate
    0        SS  50.0        1.6              0.5
    """
    reject_unknown_keywords(quarterly, reading)
    table = to_table_source(data, "data")
    loader = InputLoader(build_table_options(reading, table))
    permits = standard if isinstance(standard, list | tuple) else [] if standard is None else [standard]
    standards, _ = loader.load_standards(table, [str(validate_path(permit, "standard")) for permit in permits])
    flows = flow if isinstance(flow, Mapping) else {} if flow is None else {"": flow}
    details = prepare_report(
        loader.load_quality_samples(table),
        standards,
        validate_name(period, "period"),
        {str(site): str(value) for site, value in flows.items()},
        validate_name(mine, "mine") or (Path(table.name).stem if is_project_file(table) else ""),
    )
    return Result("quarterly", details, build_quarterly_view, _build_preview, lang, [data, *standards])


def _build_preview(report: QuarterlyReport, view: View) -> ResultPreview:
    """Return the statistics with the most exceedances, and then the highest standard indices."""
    columns = ["site", "indicator", "mean", "unit", "max_index", "fails", "uncertain"]
    frame = pd.DataFrame(dict(view.sheets[0].to_columns(slice(None))))[columns]
    rows = frame.sort_values(["fails", "uncertain", "max_index"], ascending=False).head(MAX_PREVIEW_ROWS)
    return ResultPreview(report.samples[report.rows], rows, len(frame))
