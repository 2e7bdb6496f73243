"""`identify`, `watch` and `mix`: the functions that compare new samples with a ledger or a model."""

from functools import partial
from typing import TYPE_CHECKING, Literal, Unpack

from minewater.api.options import (
    FilePath,
    Names,
    ReadingKeywords,
    Table,
    build_model_options,
    build_table_options,
    build_training_options,
    reject_unknown_keywords,
    to_table_source,
)
from minewater.api.result import Result, build_identify_preview, build_mix_preview, build_watch_preview
from minewater.core.arguments import validate_integer, validate_name, validate_names, validate_number
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.jobs import identify as identify_job
from minewater.jobs import mix as mix_job
from minewater.jobs import watch as watch_job
from minewater.jobs.inputs import InputLoader, select_samples
from minewater.report.views.identify import build_identify_view
from minewater.report.views.mix import build_mix_view
from minewater.report.views.watch import build_watch_view

if TYPE_CHECKING:
    from minewater.identification.estimators import SourceClassifier

# A type alias is evaluated lazily, so `inspect.signature` works without importing scikit-learn.
type Model = FilePath | SourceClassifier


def identify(
    data: Table,
    ledger: Table | None = None,
    *,
    model: Model | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    sample: Names = None,
    rule_out: Names = None,
    explain: int = 10,
    method: Literal["default", "paper"] | None = None,
    inputs: Names = None,
    knowledge: FilePath | None = None,
    hazardous: Names = None,
    use_place: bool = True,
    seed: int = 0,
    ledger_sheet: str | None = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[identify_job.Identification]:
    """Identify the most likely source of each sample, its candidate sources and the level of each hazard.

    Parameters
    ----------
    data : path, DataFrame or Samples
        The new samples.
        Concentrations are in mg/L unless a heading states another unit.
    ledger : path, DataFrame or Samples, optional
        Past analyses with their sources, or a mine file. Pass either `ledger` or `model`.
    model : path or SourceClassifier, optional
        A model file or a fitted classifier. Of the training options, only `hazardous` and `use_place` then apply.
    confidence : float
        Target coverage of the conformal prediction set (the candidates), between 0 and 1.
    sample : str or list of str, optional
        Ids of the samples to include.
    rule_out : str or list of str, optional
        Non-hazardous sources that the geology excludes at the sampling location.
    explain : int
        Number of samples whose explanation is included in a saved document.
    method : {"default", "paper"}, optional
        Training method. The default is a mine file's own setting, or else "default".
    inputs : str or list of str, optional
        Analytes to use in addition to the six major ions or, if a major ion is listed, instead of them.
    knowledge : path, optional
        A knowledge file: labels to merge, expert rules and hazard indicators.
    hazardous : str or list of str, optional
        The hazardous sources. By default they are inferred from their names; an empty list flags none.
    use_place : bool
        Whether to use a sample's mine, district, panel or coordinates as evidence.
    seed : int
        Random seed for training.
    ledger_sheet : str, optional
        The worksheet that holds the ledger.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per sample. `hazard_<source>` is "indicated", "possible" or "unlikely", and `share_high_<source>`
        is the upper bound of that source's mixing fraction. `source` is missing where the model abstains, and
        `no_verdict` gives the reason. `candidates` are the sources not excluded. Fractions and `belief_<source>`
        range from 0 to 1.

    Examples
    --------
    >>> import minewater as mw
    >>> result = mw.identify(mw.simulated_samples("inrush"), mw.simulated_samples("ledger"))
    >>> result.to_frame().loc[2, ["source", "hazard_Goaf water"]].tolist()
    ['Goaf water', 'indicated']
    """
    reject_unknown_keywords(identify, reading)
    confidence = validate_number(confidence, "confidence")
    model_options = build_model_options(ledger, model, ledger_sheet, method)
    training_options = build_training_options(inputs, knowledge, hazardous, use_place, seed)
    table = to_table_source(data, "data", model)
    loader = InputLoader(build_table_options(reading, table, model_options.ledger), training_options, model_options)
    build_view = partial(build_identify_view, max_explained=validate_integer(explain, "explain"))
    samples, training = loader.load_samples_and_model(table)
    samples = select_samples(samples, validate_names(sample, "sample"))
    details = identify_job.identify_samples(samples, training, confidence, validate_names(rule_out, "rule_out"))
    return Result("identify", details, build_view, build_identify_preview, lang, [data, ledger, model, knowledge])


def watch(
    data: Table,
    ledger: Table | None = None,
    *,
    model: Model | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    site: str | None = None,
    baseline: Names = None,
    method: Literal["default", "paper"] | None = None,
    inputs: Names = None,
    knowledge: FilePath | None = None,
    hazardous: Names = None,
    use_place: bool = True,
    seed: int = 0,
    ledger_sheet: str | None = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[watch_job.MonitoringResult]:
    """Detect changes from each site's baseline, and identify the source that the water has moved toward.

    Parameters
    ----------
    data : path, DataFrame or Samples
        Samples with their sites and dates. For a mine file, its monitored samples.
        Concentrations are in mg/L unless a heading states another unit.
    ledger : path, DataFrame or Samples, optional
        Past analyses with their sources, or a mine file. Pass either `ledger` or `model`.
    model : path or SourceClassifier, optional
        A model file or a fitted classifier. Of the training options, only `hazardous` and `use_place` then apply.
    confidence : float
        Confidence level of the intervals of the mixing fractions, between 0 and 1.
    site : str, optional
        Include only the samples of this site.
    baseline : str or list of str, optional
        A fixed baseline period for a site, as "SITE=START..END" with dates or sample ids.
    method : {"default", "paper"}, optional
        Training method. The default is a mine file's own setting, or else "default".
    inputs : str or list of str, optional
        Analytes to use in addition to the six major ions or, if a major ion is listed, instead of them.
    knowledge : path, optional
        A knowledge file: labels to merge, expert rules and hazard indicators.
    hazardous : str or list of str, optional
        The hazardous sources. By default they are inferred from their names; an empty list flags none.
    use_place : bool
        Whether to use a sample's mine, district, panel or coordinates as evidence.
    seed : int
        Random seed for training.
    ledger_sheet : str, optional
        The worksheet that holds the ledger.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per sample; the table "sites" has one row per site, most severe first. `alarm` is
        "hazard", "change", "none" or "no_baseline". `estimate_<source>`, `low_<source>` and `high_<source>` are
        the fraction of a hazardous source mixed into the site's baseline water, from 0 to 1. With flows and water
        levels, `drawdown_aquifers` and `drawdown_m` give the drawdown that accompanies a rise in flow.

    Examples
    --------
    >>> import minewater as mw
    >>> result = mw.watch(mw.simulated_samples("monitoring"), mw.simulated_samples("ledger"))
    >>> result.to_frame("sites").loc[0, ["site", "alarm", "toward"]].tolist()
    ['F3102', 'hazard', 'Ordovician limestone']
    """
    reject_unknown_keywords(watch, reading)
    confidence = validate_number(confidence, "confidence")
    model_options = build_model_options(ledger, model, ledger_sheet, method)
    training_options = build_training_options(inputs, knowledge, hazardous, use_place, seed)
    table = to_table_source(data, "data", model)
    loader = InputLoader(build_table_options(reading, table, model_options.ledger), training_options, model_options)
    samples, training, periods = loader.prepare_watch(
        table, validate_name(site, "site"), validate_names(baseline, "baseline")
    )
    details = watch_job.detect_changes(samples, training, confidence, periods, loader.load_response_actions())
    return Result(
        "watch",
        details,
        build_watch_view,
        build_watch_preview,
        lang,
        [data, ledger, model, knowledge],
        details.warnings,
    )


def mix(
    data: Table,
    ledger: Table | None = None,
    *,
    model: Model | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    sample: Names = None,
    site: str | None = None,
    only: Names = None,
    method: Literal["default", "paper"] | None = None,
    inputs: Names = None,
    knowledge: FilePath | None = None,
    hazardous: Names = None,
    use_place: bool = True,
    seed: int = 0,
    ledger_sheet: str | None = None,
    lang: str = "en",
    **reading: Unpack[ReadingKeywords],
) -> Result[mix_job.MixingResult]:
    """Estimate the mixing fraction of each source in each sample.

    Parameters
    ----------
    data : path, DataFrame or Samples
        Samples of mixed water.
        Concentrations are in mg/L unless a heading states another unit.
    ledger : path, DataFrame or Samples, optional
        Past analyses with their sources, or a mine file. Pass either `ledger` or `model`.
    model : path or SourceClassifier, optional
        A model file or a fitted classifier. Of the training options, only `hazardous` and `use_place` then apply.
    confidence : float
        Confidence level of the intervals of the mixing fractions, between 0 and 1.
    sample : str or list of str, optional
        Ids of the samples to include. The other samples still serve as their sites' history.
    site : str, optional
        Include only the samples of this site.
    only : str or list of str, optional
        The sources that a mixture may contain. This does not affect the hazard levels.
    method : {"default", "paper"}, optional
        Training method. The default is a mine file's own setting, or else "default".
    inputs : str or list of str, optional
        Analytes to use in addition to the six major ions or, if a major ion is listed, instead of them.
    knowledge : path, optional
        A knowledge file: labels to merge, expert rules and hazard indicators.
    hazardous : str or list of str, optional
        The hazardous sources. By default they are inferred from their names; an empty list flags none.
    use_place : bool
        Whether to use a sample's mine, district, panel or coordinates as evidence.
    seed : int
        Random seed for training.
    ledger_sheet : str, optional
        The worksheet that holds the ledger.
    lang : {"en", "zh"}
        Language of the repr, the text columns and saved documents.
    **reading
        Parser options: `sheet`, `encoding`, `columns`, `decimal` and `date_order`, as for `read_samples`;
        `id_column`, `source_column`, `site_column` and `date_column`, each a column heading;
        `default_date` and `default_site`, for samples that have none; `template`, the path of a template file.

    Returns
    -------
    Result
        One row per sample. `estimate_<source>`, `low_<source>` and `high_<source>` are mixing fractions from 0 to 1.
        They are missing where `fits` is false, and `remark` gives the reason. The hazards are as for `identify`.

    Examples
    --------
    >>> import minewater as mw
    >>> fractions = mw.mix(mw.simulated_samples("monitoring"), mw.simulated_samples("ledger")).to_frame()
    >>> print(fractions.filter(like="estimate_").iloc[0].idxmax())
    estimate_Roof sandstone
    """
    reject_unknown_keywords(mix, reading)
    confidence = validate_number(confidence, "confidence")
    model_options = build_model_options(ledger, model, ledger_sheet, method)
    training_options = build_training_options(inputs, knowledge, hazardous, use_place, seed)
    table = to_table_source(data, "data", model)
    loader = InputLoader(build_table_options(reading, table, model_options.ledger), training_options, model_options)
    samples, training, mask, periods = loader.prepare_mix(
        table, validate_name(site, "site"), validate_names(sample, "sample")
    )
    details = mix_job.estimate_mixtures(samples, training, confidence, mask, validate_names(only, "only"), periods)
    return Result(
        "mix",
        details,
        build_mix_view,
        build_mix_preview,
        lang,
        [data, ledger, model, knowledge],
        details.monitoring.warnings,
    )
