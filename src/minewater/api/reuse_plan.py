"""`plan`: the least-cost reuse of a mine's water."""

import os
from collections.abc import Mapping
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
from minewater.api.result import MAX_PREVIEW_SOURCES, Result, ResultPreview
from minewater.core.arguments import make_type_error, validate_bool, validate_name, validate_path
from minewater.core.storage import File
from minewater.io.dataframes import to_csv_upload
from minewater.io.options import ReadOptions
from minewater.jobs.inputs import InputLoader
from minewater.jobs.plan import ReusePlan
from minewater.jobs.plan_request import PlanRequest, run_plan_request
from minewater.report.blocks import View
from minewater.report.views.plan import build_plan_view


def plan(
    data: Table,
    demands: FilePath | pd.DataFrame | None = None,
    *,
    standard: FilePath | list[FilePath] | None = None,
    streams: FilePath | pd.DataFrame | None = None,
    flow: float | str | Mapping[str, float | str] | None = None,
    treatments: FilePath | pd.DataFrame | None = None,
    no_treatment: bool = False,
    discharge: FilePath | list[FilePath] | None = None,
    period: int | str | None = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[ReusePlan]:
    """Allocate streams to uses, through treatment trains and in blends, to meet the most demand at least cost.

    Parameters
    ----------
    data : path, DataFrame or Samples
        The analyses of each stream, with `site` and optionally `flow` and `cost` for each m³ taken.
        Concentrations are in mg/L and flows in m³/h, unless a heading states another unit.
        A mine file also supplies the inputs of its Reuse page; each argument below replaces one of them.
    demands : path or DataFrame, optional
        `use`, `flow`, and a `standard`, or analyte columns that hold maxima, or both.
    standard : str, path or a list of them, optional
        Give the blend ratios that meet these standards. No flows are needed.
    streams : path or DataFrame, optional
        `stream` and `flow`, and optionally `cost` and design results, for streams whose analyses have none.
    flow : float, str or dict, optional
        Flows by stream name, such as `{"Shaft": 120}`, or the flow of the only stream, such as "2400 m3/d".
    treatments : path or DataFrame, optional
        `treatment`, `cost` for each m³ of feed, `recovery`, and analyte columns that hold the fraction removed.
        By default, the bundled table of typical removals and relative costs.
    no_treatment : bool
        Only blend. An existing plant, with inlet and outlet results in `data`, is still used.
    discharge : str, path or a list of them, optional
        The standards that surplus water and concentrate must meet to be discharged.
    period : int or str, optional
        Design on the results of this period only, such as 2024 or "2024Q1".
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per allocation: `stream`, `treatment`, `use`, and the delivered `flow` and its `feed` in m³/h. With
        `standard` alone, one row per component of each blend. `warnings` lists unmet demand, scaling and the limits
        that could not be verified. `details.plan` has `cost` for each hour and `reuse_rate`.

    Examples
    --------
    >>> import minewater as mw
    >>> import pandas as pd
    >>> waters = pd.DataFrame({"site": ["Shaft", "Well"], "flow": [100, 100], "cost": [0, 3], "Cl": [400, 100]})
    >>> uses = pd.DataFrame({"use": ["Cooling"], "flow": [60], "Cl": [250]})
    >>> mw.plan(waters, uses, no_treatment=True).to_frame()[["stream", "use", "flow"]]
      stream      use  flow
    0   Well  Cooling  30.0
    1  Shaft  Cooling  30.0
    """
    reject_unknown_keywords(plan, reading)
    table = to_table_source(data, "data")
    flows = flow if isinstance(flow, Mapping) else {} if flow is None else {"": flow}
    request = PlanRequest(
        demands=_to_file(demands, "demands"),
        standards=_to_standard_names(standard, "standard"),
        streams=_to_file(streams, "streams"),
        flows=[(str(name), str(value)) for name, value in flows.items()],
        treatments=_to_file(treatments, "treatments"),
        no_treatment=validate_bool(no_treatment, "no_treatment"),
        discharge=_to_standard_names(discharge, "discharge"),
        period=validate_name(period, "period"),
    )
    details = run_plan_request(InputLoader(build_table_options(reading, table)), table, request)
    inputs = [data, demands, streams, treatments]
    return Result("plan", details, build_plan_view, _build_preview, lang, inputs, details.warnings)


def _to_file(value: object, name: str) -> File | None:
    if isinstance(value, pd.DataFrame):
        return to_csv_upload(value, ReadOptions(), f"DataFrame “{name}”")
    if value is not None and not isinstance(value, str | os.PathLike):
        raise make_type_error(name, value, "plan.expected_table")
    return None if value is None else validate_path(value, name)


def _to_standard_names(value: object, name: str) -> list[str]:
    entries = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [entry if isinstance(entry, str) else str(validate_path(entry, name)) for entry in entries]


def _build_preview(result: ReusePlan, view: View) -> ResultPreview:
    sheet = view.sheets[0]
    rows = pd.DataFrame(dict(sheet.to_columns(slice(MAX_PREVIEW_SOURCES)))).fillna("–")
    return ResultPreview(result.samples, rows, sheet.row_count)
