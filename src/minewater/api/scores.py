"""`score`: estimates from a trained score network."""

from typing import Unpack

from minewater.api.options import (
    FilePath,
    ReadingKeywords,
    Table,
    build_table_options,
    reject_unknown_keywords,
    to_table_source,
)
from minewater.api.result import Result, build_score_preview
from minewater.core.arguments import validate_path
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.jobs.inputs import InputLoader
from minewater.jobs.score import ScorePrediction, predict_file_scores
from minewater.report.views.score import build_scores_view


def score(
    data: Table,
    *,
    model: FilePath | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[ScorePrediction]:
    """Estimate each sample's quality score with a trained network. An estimate never changes the measured class.

    Parameters
    ----------
    data : path, DataFrame or Samples
        The analyses. For a mine file, its quality dataset.
        Concentrations are in mg/L unless a heading states another unit.
    model : path, optional
        A score model file, or a mine file in which a network was trained. By default `data`, if that is a mine file.
    confidence : float
        Coverage of the prediction intervals.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per sample: `estimated_score`, its interval from `estimate_low` to `estimate_high`, and the measured
        `class_best` and `class_worst`. A note says if a mine file's network is older than its data.

    Examples
    --------
    >>> import minewater as mw
    >>> try:
    ...     mw.score(mw.simulated_samples("quality"))
    ... except mw.InputError as error:
    ...     print(error.finding.code)
    score.needs_model
    >>> mw.score("today.xlsx", model="our.mine").to_frame()  # doctest: +SKIP
    """
    reject_unknown_keywords(score, reading)
    table = to_table_source(data, "data")
    model_path = None if model is None else validate_path(model, "model")
    details = predict_file_scores(InputLoader(build_table_options(reading, table)), table, model_path, confidence)
    return Result("score", details, build_scores_view, build_score_preview, lang, [data, model])
