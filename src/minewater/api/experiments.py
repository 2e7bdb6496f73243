"""`evaluate` and `study`: cross-validation of the source models, and the two papers' case studies."""

from dataclasses import asdict
from typing import Literal, Unpack

import pandas as pd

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
from minewater.api.result import Result, ResultPreview
from minewater.core.arguments import (
    validate_bool,
    validate_choice,
    validate_integer,
    validate_name,
    validate_names,
    validate_number,
)
from minewater.core.defaults import DEFAULT_CONFIDENCE, DEFAULT_REPEATS
from minewater.core.diagnostics import LANGUAGES
from minewater.identification.validation.cross_validation import ALL_METHODS, MAX_REPEATS, SCHEMES, Plan
from minewater.jobs import evaluate as evaluate_job
from minewater.jobs import studies
from minewater.jobs.inputs import InputLoader, split_names
from minewater.report.blocks import View
from minewater.report.views.evaluate import build_evaluate_view

PREVIEW_DECIMALS = 3


def evaluate(
    ledger: Table,
    *,
    scheme: Literal["site", "loo", "split", "time"] = "site",
    repeats: int = DEFAULT_REPEATS,
    methods: Names = None,
    tune: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    jobs: int = -1,
    inputs: Names = None,
    knowledge: FilePath | None = None,
    hazardous: Names = None,
    use_place: bool = True,
    seed: int = 0,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[evaluate_job.Evaluation]:
    """Cross-validate the rule bases and the conventional classifiers on a ledger.

    Parameters
    ----------
    ledger : path, DataFrame or Samples
        Past analyses with their sources, or a mine file.
        Concentrations are in mg/L unless a heading states another unit.
    scheme : {"site", "loo", "split", "time"}
        The test sets: five folds of whole sampling sites, each single sample, a random 30%, or the latest 30%.
    repeats : int
        The number of repetitions of "site" or "split".
    methods : str or list of str, optional
        Any of "default", "paper", "fisher", "bpnn", "knn", "random_forest" and "xgboost". By default, all. When
        "paper" is fitted more than once, its CMA-ES has a diagonal covariance matrix, and `notes` says so.
    tune : bool
        Whether to run the paper's leave-one-out grid search for the conventional classifiers. It can take an hour.
    confidence : float
        Target coverage of the default method's prediction sets, between 0 and 1.
    jobs : int
        The number of processes. -1 uses every core.
    inputs : str or list of str, optional
        Analytes to use in addition to the six major ions or, if a major ion is listed, instead of them.
    knowledge : path, optional
        A knowledge file: labels to merge, expert rules and hazard indicators.
    hazardous : str or list of str, optional
        The hazardous sources. By default they are inferred from their names; an empty list flags none.
    use_place : bool
        Whether the default method uses a sample's mine, district, panel or coordinates as evidence.
    seed : int
        Random seed for the splits and for training.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options, as for `identify`.

    Returns
    -------
    Result
        One row per method: `accuracy` and the macro-averaged `precision`, `recall` and `f1`, from 0 to 1, each with a
        95% interval in `<metric>_low` and `<metric>_high`. `details.scores` has each method's `confusion` matrix, in
        the order of `details.ledger.sources`.

    Examples
    --------
    >>> import minewater as mw
    >>> result = mw.evaluate(mw.simulated_samples("ledger"), methods=["fisher", "knn"], jobs=1)
    >>> result.to_frame()["method"].tolist()
    ['fisher', 'knn']
    """
    reject_unknown_keywords(evaluate, reading)
    validate_choice(lang, "lang", LANGUAGES)
    training_options = build_training_options(inputs, knowledge, hazardous, use_place, seed)
    plan = Plan(
        scheme=validate_choice(scheme, "scheme", SCHEMES),
        repeats=validate_integer(repeats, "repeats", 1, MAX_REPEATS),
        methods=split_names(validate_names(methods, "methods")) or ALL_METHODS,
        tune=validate_bool(tune, "tune"),
        confidence=validate_number(confidence, "confidence"),
        seed=training_options.seed,
        jobs=validate_integer(jobs, "jobs", minimum=-1),
    )
    evaluate_job.reject_unused_options(plan, training_options)
    table = to_table_source(ledger, "ledger")
    loader = InputLoader(build_table_options(reading, table), training_options)
    details = evaluate_job.evaluate(loader.load_ledger(table), plan)
    return Result("evaluate", details, build_evaluate_view, _build_scores_preview, lang, [ledger, knowledge])


def study(
    paper: Literal["rules", "network"],
    data: Table,
    *,
    inputs: Names = None,
    knowledge: FilePath | None = None,
    tune: bool = False,
    target: str | None = None,
    seed: int = 0,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[studies.RulesStudy | studies.NetworkStudy]:
    """Repeat the case study of either paper on one train-test split. `save` writes its numbered tables and figures.

    Parameters
    ----------
    paper : {"rules", "network"}
        The deep belief rule base for water sources, or the PCA-PSO-BP network for a quality score.
    data : path, DataFrame or Samples
        For "rules", analyses with their sources. For "network", water quality analyses. Either may be a mine file.
    inputs : str or list of str, optional
        For "rules", analytes to add to the major ions. For "network", all the inputs.
    knowledge : path, optional
        For "rules", a knowledge file.
    tune : bool
        For "rules", whether to run the paper's leave-one-out grid search for the conventional classifiers.
    target : str, optional
        For "network", the column of scores to learn. By default, minewater's 0 to 10 score.
    seed : int
        Random seed for the split and for training.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options, as for `identify`.

    Returns
    -------
    Result
        One row per sample; `tested` marks the test set. For "rules", its rows have each method's prediction in
        `named_<method>` and each layer's output in `output_<layer>`, and a second table lists the trained rules.
        For "network", the scores are `actual`, `predicted_network` and `predicted_bp`.

    Examples
    --------
    >>> import minewater as mw
    >>> result = mw.study("network", mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> result.to_frame().columns[-3:].tolist()
    ['actual', 'predicted_network', 'predicted_bp']
    """
    # These views import matplotlib, which is slow.
    from minewater.report.views.study_network import build_network_study_view
    from minewater.report.views.study_rules import build_rules_study_view

    reject_unknown_keywords(study, reading)
    validate_choice(lang, "lang", LANGUAGES)
    validate_choice(paper, "paper", ("rules", "network"))
    table = to_table_source(data, "data")
    loader = InputLoader(build_table_options(reading, table), build_training_options(inputs, knowledge, seed=seed))
    details = studies.run_study(
        paper, loader, table, validate_bool(tune, "tune"), validate_name(target, "target") or ""
    )
    if isinstance(details, studies.RulesStudy):
        return Result("study", details, build_rules_study_view, _build_scores_preview, lang, [data, knowledge])
    return Result("study", details, build_network_study_view, _build_errors_preview, lang, [data])


def _build_scores_preview(result: evaluate_job.Evaluation | studies.RulesStudy, view: View) -> ResultPreview:
    records = []
    for score in result.scores:
        accuracy = score.metrics["accuracy"]
        records.append(
            {
                "method": score.method,
                "accuracy": accuracy.value,
                "accuracy_low": accuracy.low,
                "accuracy_high": accuracy.high,
            }
        )
    return ResultPreview(result.ledger.samples, pd.DataFrame(records).round(PREVIEW_DECIMALS), len(records))


def _build_errors_preview(result: studies.NetworkStudy, view: View) -> ResultPreview:
    records = [{"method": name, **asdict(errors)} for name, errors in result.model.errors.items()]
    return ResultPreview(result.table.samples, pd.DataFrame(records).round(PREVIEW_DECIMALS), len(records))
