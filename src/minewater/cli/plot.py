"""The `plot` command. Each kind of figure runs the job that it needs, and rejects the options that it does not use."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from minewater.cli.options import CliModelOptions, CliTrainingOptions, Group, OutputFile
from minewater.cli.output import Terminal
from minewater.core.diagnostics import MAX_LISTED_ITEMS, InputError, make_finding
from minewater.jobs.inputs import (
    FilterOptions,
    InputLoader,
    ModelOptions,
    TableOptions,
    reject_options,
    select_samples,
    select_site,
    split_names,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FigureKind = Literal[
    "piper", "durov", "stiff", "schoeller", "gibbs", "beliefs", "evidence", "layers", "ranking", "confusion",
    "shares", "trend", "watch", "hydrograph", "classes", "scree", "fitness", "predicted",
    "boxes", "ratios", "chloro-alkaline", "saturation", "isotopes", "correlations", "clusters", "limits",
    "ussl", "wilcox", "fisher",
]  # fmt: skip

# Function names in `report.figures`, by kind.
_DESCRIPTION_FIGURES = {
    "boxes": "box_plots",
    "ratios": "ion_ratios",
    "chloro-alkaline": "chloro_alkaline",
    "saturation": "saturation",
    "isotopes": "isotopes",
    "correlations": "correlations",
    "clusters": "cluster_tree",
}
# The options that each figure of a model's results accepts, in addition to those that all of them accept.
_RESULT_FIGURE_OPTIONS = {
    "beliefs": ["no_place"],
    "evidence": ["hazardous", "no_hazardous", "no_place"],
    "fisher": [],
    "layers": [],
    "shares": [],
    "trend": ["site", "hazardous", "no_hazardous"],
    "watch": ["site", "hazardous", "no_hazardous", "baseline"],
    "hydrograph": ["site", "hazardous", "no_hazardous", "baseline"],
}


@dataclass(frozen=True)
class _PlotRequest:
    kind: str
    file: Path
    sample: list[str] | None
    site: str | None
    baseline: list[str] | None
    standard: list[str] | None
    analytes: list[str] | None
    filters: FilterOptions
    loader: InputLoader
    terminal: Terminal

    @property
    def lang(self) -> str:
        return self.terminal.language

    def validate_options(self, *allowed: str, reads_table: bool = True) -> None:
        """Reject each provided option that is not in `allowed`. The table options are allowed if `reads_table`."""
        groups = [self.loader.model_options, self.filters, self.loader.training_options]
        provided = [name for group in groups for name in group.list_provided()]
        provided += [] if reads_table else self.loader.table_options.list_provided()
        provided += [name for name in ("sample", "site", "baseline", "standard", "analytes") if getattr(self, name)]
        reject_options([name for name in provided if name not in allowed], "error.not_with", other=f"plot {self.kind}")


def plot_figure(
    kind: FigureKind,
    file: Path,
    *,
    output: OutputFile,
    model_options: Group[CliModelOptions],
    sample: list[str] | None = None,
    site: str | None = None,
    baseline: list[str] | None = None,
    standard: list[str] | None = None,
    analytes: list[str] | None = None,
    filters: Group[FilterOptions],
    training_options: Group[CliTrainingOptions],
    terminal: Group[Terminal],
    table_options: Group[TableOptions],
) -> None:
    from minewater.report import figures
    from minewater.report.figures.canvas import infer_figure_format

    infer_figure_format(output)
    loader = InputLoader(table_options, training_options, model_options)
    request = _PlotRequest(kind, file, sample, site, baseline, standard, analytes, filters, loader, terminal)
    figures.save(_DRAW_FUNCTIONS.get(kind, _draw_hydrochemical_diagram)(request), output)
    terminal.report_written(output)


def _draw_hydrochemical_diagram(request: _PlotRequest) -> Axes:
    """Draw the samples over an untrained ledger or a model. With neither, the knowledge file relabels the samples."""
    from minewater.identification.knowledge import read_knowledge
    from minewater.identification.labels import apply_label_mapping
    from minewater.report import figures

    if request.filters.list_provided():
        return _draw_description(request)
    request.validate_options("sample", "ledger", "ledger_sheet", "model", "knowledge")
    loader = request.loader
    ledger = loader.load_model_ledger()
    samples = loader.load_samples(request.file, ledger=ledger)
    background: object = None
    if ledger:
        background = ledger.samples
    elif loader.model_options.model:
        background = loader.load_saved_model().model
    else:
        reject_options(loader.model_options.list_provided(), "error.needs_ledger")
        if knowledge := loader.training_options.knowledge:
            if not samples.has_sources:
                reject_options(["knowledge"], "error.needs_ledger")
            relabelled = apply_label_mapping(samples, read_knowledge(knowledge))
            is_ignored = (relabelled.sources == "") & (samples.sources != "")
            samples = relabelled[~is_ignored]
    axes: Axes = getattr(figures, request.kind)(select_samples(samples, request.sample), background, lang=request.lang)
    return axes


def _draw_description(request: _PlotRequest) -> Axes:
    """Draw the samples that `describe` selects."""
    from minewater.report import figures

    request.validate_options("knowledge", "mine", "years")
    description = request.loader.describe_samples(request.file, request.filters)
    exclusion_notes = [note for note in description.notes if note not in description.samples.notes]
    request.terminal.print_notes([*description.filter_notes, *exclusion_notes])
    data = description if request.kind in _DESCRIPTION_FIGURES else description.samples
    axes: Axes = getattr(figures, _DESCRIPTION_FIGURES.get(request.kind, request.kind))(data, lang=request.lang)
    return axes


def _draw_model_result(request: _PlotRequest) -> Axes:
    """Draw a result of `identify`, `mix` or `watch`."""
    from minewater.jobs.identify import identify_samples
    from minewater.jobs.mix import estimate_mixtures
    from minewater.jobs.watch import detect_changes
    from minewater.report import figures

    kind, loader = request.kind, request.loader
    if kind == "watch" and not (loader.model_options.ledger or loader.model_options.model):
        request.terminal.print_notes([make_finding("quarterly.chart_without_ledger")])
        return _draw_limit_trends(request)
    common_options = ["sample", "inputs", "knowledge", "seed", *loader.model_options.list_provided()]
    request.validate_options(*common_options, *_RESULT_FIGURE_OPTIONS[kind])
    if kind in ("watch", "hydrograph"):
        samples, training, periods = loader.prepare_watch(request.file, request.site, request.baseline)
        result = detect_changes(select_samples(samples, request.sample), training, baselines=periods)
        return (figures.site_course if kind == "watch" else figures.hydrograph)(result, lang=request.lang)
    samples, training = loader.load_samples_and_model(request.file)
    samples = select_samples(select_site(samples, request.site), request.sample)
    if kind == "beliefs":
        return figures.belief_bars(identify_samples(samples, training), lang=request.lang)
    if kind == "fisher":
        return figures.canonical_scores(identify_samples(samples, training), lang=request.lang)
    if kind == "shares":
        return figures.blend_shares(estimate_mixtures(samples, training), lang=request.lang)
    if kind == "trend":
        return figures.share_trend(estimate_mixtures(samples, training), lang=request.lang)
    if len(samples) > 1:
        raise InputError("error.one_sample", samples=samples.ids[:MAX_LISTED_ITEMS].tolist())
    draw = figures.evidence if kind == "evidence" else figures.belief_path
    return draw(identify_samples(samples, training), lang=request.lang)


def _draw_feature_ranking(request: _PlotRequest) -> Axes:
    from minewater.report import figures

    if request.file.suffix.lower() == ".json":
        request.validate_options(reads_table=False)
        training = replace(request.loader, model_options=ModelOptions(model=request.file)).load_saved_model()
    else:
        request.validate_options("method", "inputs", "knowledge", "seed")
        training = request.loader.train_model(request.loader.load_ledger(request.file), request.file)
    return figures.ranking(training.model, lang=request.lang)


def _draw_confusion_matrix(request: _PlotRequest) -> Axes:
    from minewater.identification.validation.cross_validation import Plan
    from minewater.jobs.evaluate import evaluate
    from minewater.report import figures

    request.validate_options("method", "inputs", "knowledge", "seed")
    loader = request.loader
    plan = Plan(repeats=1, methods=(loader.resolve_method(request.file),), seed=loader.training_options.seed, jobs=1)
    return figures.confusion(evaluate(loader.load_ledger(request.file), plan), lang=request.lang)


def _draw_grading(request: _PlotRequest) -> Axes:
    from minewater.jobs.grade import grade_samples
    from minewater.report import figures

    request.validate_options("sample")
    samples = select_samples(request.loader.load_quality_samples(request.file), request.sample)
    draw = {"classes": figures.class_map, "ussl": figures.ussl, "wilcox": figures.wilcox}[request.kind]
    return draw(grade_samples(samples, uses=()), lang=request.lang)


def _draw_limit_trends(request: _PlotRequest) -> Axes:
    from minewater.jobs.quarterly import assess_all_dates
    from minewater.report import figures

    request.validate_options("site", "standard", "analytes")
    standards, _ = request.loader.load_standards(request.file, request.standard or ())
    report = assess_all_dates(request.loader.load_quality_samples(request.file), standards)
    request.terminal.print_notes(report.list_undated_notes(report.select_point(request.site)))
    return figures.limit_trends(report, request.site, split_names(request.analytes), lang=request.lang)


def _draw_score_model(request: _PlotRequest) -> Axes:
    from minewater.jobs.score import open_score_model
    from minewater.report import figures

    request.validate_options(reads_table=False)
    draw = {"scree": figures.scree, "fitness": figures.fitness_curve, "predicted": figures.predicted_actual}
    return draw[request.kind](open_score_model(request.file).model, lang=request.lang)


_DRAW_FUNCTIONS = {
    **dict.fromkeys(_DESCRIPTION_FIGURES, _draw_description),
    **dict.fromkeys(_RESULT_FIGURE_OPTIONS, _draw_model_result),
    **dict.fromkeys(("scree", "fitness", "predicted"), _draw_score_model),
    "ranking": _draw_feature_ranking,
    "confusion": _draw_confusion_matrix,
    **dict.fromkeys(("classes", "ussl", "wilcox"), _draw_grading),
    "limits": _draw_limit_trends,
}
